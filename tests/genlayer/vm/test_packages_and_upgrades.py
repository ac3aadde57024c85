import zipfile

import pytest
from genlayer import Address

from chainjig.core.errors import UnsupportedError
from chainjig.core.run import current_run
from chainjig.genlayer import InvalidContractError

FILES = {
    "__init__.py": """
from genlayer import *
import contract.rates
from . import rates as same
from .deep.words import WORD

class C(gl.Contract):
    def __init__(self): pass

    @gl.public.write
    def run(self):
        from . import late
        same.seen.append(1)
        in_block = gl.eq_principle.strict_eq(lambda: [late.triple(2), contract.rates.seen])
        return [same.seen, WORD, in_block, open("/contract/note.txt").read()]
""",
    "rates.py": "seen = []",
    "late.py": "def triple(n): return 3 * n",
    "deep/words.py": "WORD = 'deep'",
    "note.txt": "a note",
}
RUNNER = '{ "Depends": "py-genlayer-multi:a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1" }'


@pytest.mark.parametrize("name", ["app", "app/contract", "app/contract/__init__.py", "app.zip"])
def test_a_multi_file_contract(project, direct_deploy, name):
    files = {f"contract/{path}": text for path, text in FILES.items()} | {"runner.json": RUNNER}
    with zipfile.ZipFile("app.zip", "w") as archive:
        for path, text in files.items():
            project(f"app/{path}", text)
            archive.writestr(path, text)
    c = direct_deploy(name)
    assert c.run() == c.run() == [[1], "deep", [6, []], "a note"]
    assert current_run().take_notices() == {}


def test_a_folder_or_zip_without_a_package_is_refused(project, direct_deploy):
    project("app/notes.txt", "")
    project("broken.zip", b"PK\x03\x04 and no more")
    with pytest.raises(InvalidContractError, match=r"no __init__\.py"):
        direct_deploy("app")
    with pytest.raises(InvalidContractError, match="not a zip that holds"):
        direct_deploy("broken.zip")


UPGRADABLE = """
    class C(gl.Contract):
        {fields}

        def __init__(self, upgraders):
            gl.storage.Root.get().upgraders.get().extend(upgraders)
            self.count = 7

        @gl.public.write
        def upgrade(self, code, fail=False):
            stored = gl.storage.Root.get().code.get()
            stored.truncate()
            stored.extend(code)
            assert not fail

        @gl.public.view
        def {method}
"""
FIRST = UPGRADABLE.format(fields="count: u32", method="old(self): return self.count")
SECOND = UPGRADABLE.format(
    fields="total: u32; name: str", method="new(self): return [self.total, self.name]"
)


@pytest.fixture
def upgradable(direct_owner, deploy):
    return deploy(FIRST, [Address(direct_owner)])


def test_an_upgrade_keeps_storage_by_position(upgradable, source, direct_vm):
    snapshot = direct_vm.snapshot()
    upgradable.upgrade(source(SECOND).encode())
    assert upgradable.new() == [7, ""]
    assert not hasattr(upgradable, "old")
    direct_vm.revert(snapshot)
    assert upgradable.old() == 7


def test_only_an_upgrader_can_upgrade(upgradable, source, direct_vm, direct_bob):
    with direct_vm.prank(direct_bob), direct_vm.expect_revert("not among the upgraders"):
        upgradable.upgrade(source(SECOND).encode())
    assert upgradable.old() == 7


def test_a_failed_upgrade_keeps_the_code(upgradable, source, direct_vm):
    with direct_vm.expect_revert():
        upgradable.upgrade(source(SECOND).encode(), fail=True)
    assert upgradable.old() == 7


@pytest.mark.parametrize("read", [lambda c: c.new(), lambda c: c.total])
def test_an_upgrade_that_moves_a_field_is_refused(upgradable, source, read):
    upgradable.upgrade(
        source(SECOND.replace("total: u32; name: str", "name: str; total: u32")).encode()
    )
    with pytest.raises(UnsupportedError, match=r"C\.name: str lies where"):
        read(upgradable)


@pytest.mark.parametrize(("start", "why"), [(0, "SyntaxError"), (1, "no runner header")])
def test_an_upgrade_to_broken_code_succeeds_and_breaks_the_contract(upgradable, source, start, why):
    upgradable.upgrade(source("def broken(:").encode()[start:])
    with pytest.raises(InvalidContractError, match=why):
        upgradable.old()


def test_a_compressed_zip_is_refused_as_on_the_chain(project, direct_deploy):
    with zipfile.ZipFile("app.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("runner.json", RUNNER)
        for path, text in FILES.items():
            archive.writestr(f"contract/{path}", text)
    with pytest.raises(InvalidContractError, match="with no compression"):
        direct_deploy("app.zip")
