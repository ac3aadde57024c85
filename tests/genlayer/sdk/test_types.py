"""The types that editors read for `genlayer`, held against the SDK itself."""

import inspect
import os
from pathlib import Path

import pytest
from mypy import build
from mypy.modulefinder import BuildSource
from mypy.nodes import FuncDef, OverloadedFuncDef, TypeInfo, Var
from mypy.options import Options

from chainjig.genlayer.sdk.host import V02, V03
from chainjig.genlayer.sdk.layouts import early_v03_root, embeddings_module, modules_of

STUBS = Path(__file__).parents[3] / "src" / "genlayer-stubs"
CORRECT = {
    "old": """
from dataclasses import dataclass
from genlayer import *

@gl.evm.contract_interface
class Wallet:
    class View: ...
    class Write: ...

@allow_storage
@dataclass
class Bet:
    owner: Address
    tags: DynArray[str]

class Bets(gl.Contract):
    bets: TreeMap[str, Bet]
    names: DynArray[str]
    total: u256

    def __init__(self) -> None:
        self.names = ["first"]

    @gl.public.write.payable
    def run(self) -> str:
        def leader() -> str:
            return gl.nondet.web.get("https://a.com").body.decode()

        def validator(result: gl.vm.Result[str]) -> bool:
            return isinstance(result, gl.vm.Return) and result.calldata == leader()

        self.total += gl.message.value + len(self.names[0].upper())
        self.bets["a"] = Bet(gl.message.sender_address, self.names)
        Wallet(self.bets["a"].owner).emit_transfer(value=u256(0))
        return gl.vm.run_nondet(leader, validator).upper()
""",
    "new": """
import genlayer as gl
from genlayer.types import *

@gl.contract.interface
class Other:
    class View:
        def run(self) -> str: return ""
    class Write: ...

class Notes(gl.contract.Contract):
    notes: gl.storage.TreeMap[Address, str]

    def __init__(self) -> None: ...

    @gl.public.write
    def run(self) -> str:
        page = gl.eq_principle.strict_eq(lambda: gl.nondet.web.render("https://a.com"))
        self.notes[gl.message.sender_address] = page + gl.message.raw["datetime"]
        if not Other(self.address).balance:
            return self.notes[gl.message.sender_address][:2].upper()
        raise gl.vm.UserError({"code": 1})
""",
}
WRONG = {
    "from genlayer import *": [
        "gl.block.timestamp",
        "gl.message.timestamp",
        "gl.message.datetime",
        "gl.chain.Account",
        "gl.vm.UserError('a').data",
        "gl.nondet.exec_prompt('a').get('b')",
        "gl.get_contract_at('0x00')",
    ],
    "import genlayer as gl": [
        "gl.Contract",
        "gl.message_raw",
        "gl.vm.run_nondet_unsafe",
        "gl.storage.allow_storage",
        "gl.nondet.web.render('a', mode='pdf')",
    ],
}


def stubbed_modules():
    paths = (path.relative_to(STUBS).with_suffix("") for path in STUBS.rglob("*.pyi"))
    names = (".".join(["genlayer", *path.parts]).removesuffix(".__init__") for path in paths)
    return [*sorted(name for name in names if "._" not in name), "genlayer_embeddings"]


@pytest.fixture(scope="module")
def checked():
    """One run of mypy, over the stubs and over every sample."""
    sources = CORRECT | {
        f"wrong{number}": "\n".join([opening, *lines])
        for number, (opening, lines) in enumerate(WRONG.items())
    }
    sources["stubs"] = f"import {', '.join(stubbed_modules())}"
    options = Options()
    options.incremental, options.cache_dir = False, os.devnull
    options.mypy_path = [str(STUBS.parent)]
    options.config_file, options.plugins = __file__, ["chainjig.genlayer.mypy_plugin"]
    return build.build(
        [BuildSource(f"{name}.py", name, text) for name, text in sources.items()], options
    )


def public_names(checked, module):
    names = checked.files[module].names
    return {name for name in names if name[0] != "_" and not names[name].module_hidden}


def sdk_modules(name):
    if name == "genlayer_embeddings":
        pytest.importorskip("numpy")
        return [embeddings_module()]
    found = [modules[name] for modules in map(modules_of, (V02, V03)) if name in modules]
    if name == "genlayer":
        found.append(early_v03_root())
    return found or [modules_of(V03)["_genlayer_wasi"]]


@pytest.mark.parametrize("name", CORRECT)
def test_the_correct_contracts_run(name, direct_vm, project, source):
    direct_vm.mock_web("a.com", {"body": "hi"})
    header = source("", v03=name == "new").partition("\n")[0]
    assert direct_vm.deploy(project("c.py", header + "\n" + CORRECT[name])).run() == "HI"


def test_only_the_wrong_lines_are_flagged(checked):
    flagged = sorted({tuple(error.split(":")[:2]) for error in checked.errors})
    expected = [
        (f"wrong{number}.py", str(line))
        for number, lines in enumerate(WRONG.values())
        for line in range(2, len(lines) + 2)
    ]
    assert flagged == expected, checked.errors


@pytest.mark.parametrize("module", stubbed_modules())
def test_a_stub_has_the_names_of_its_module(checked, module):
    real, stubbed = sdk_modules(module), public_names(checked, module)
    needed = {name for sdk in real for name in (*sdk.__all__, *sdk.__live__)}
    known = {name for sdk in real for name in (*dir(sdk), *sdk.__unmodelled__)}
    assert needed - stubbed == set()
    assert stubbed - known == ({"contract"} if module == "genlayer.gl" else set())


@pytest.mark.parametrize("module", stubbed_modules())
def test_a_stub_has_the_parameters_of_its_functions(checked, module):
    sdk = sdk_modules(module)[0]
    for name in public_names(checked, module) & vars(sdk).keys():
        node = checked.files[module].names[name].node
        if isinstance(node, Var) and hasattr(vars(sdk)[name], "lazy"):
            node = node.type.type.get_method("__call__")
        if isinstance(node, OverloadedFuncDef):
            node = node.items[0].func
        if isinstance(node, FuncDef):
            parameters = inspect.signature(vars(sdk)[name]).parameters.values()
            named = {
                p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
            }
            variadic = {p.name for p in parameters if p.kind is p.VAR_POSITIONAL}
            stubbed = set(node.arg_names) - {"self", None} - variadic
            takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
            assert named <= stubbed if takes_any else named == stubbed, name


@pytest.mark.parametrize("module", stubbed_modules())
def test_a_stub_has_the_members_of_its_classes(checked, module):
    sdk = sdk_modules(module)[0]
    for name in public_names(checked, module) & vars(sdk).keys():
        node, real = checked.files[module].names[name].node, vars(sdk)[name]
        if isinstance(node, TypeInfo) and not node.typeddict_type:
            ours = [base for base in real.__mro__ if base.__module__.startswith("chainjig")]
            members = {member for base in ours for member in vars(base) if member[0] != "_"}
            assert {member for member in members if node.get(member) is None} == set(), name
