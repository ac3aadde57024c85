import threading

import pytest

from chainjig.ton import TransactionFailed, builds
from chainjig.ton.errors import CompileError
from chainjig.ton.packages import tolk_package
from chainjig.ton.tolk.compiler import Compiler

CHILD = "fun onInternalMessage(in: InMessage) {{}}\nget fun number() {{ return {}; }}"
PARENT = """import "{}"
    fun onInternalMessage(in: InMessage) {{}}
    get fun child() {{ return {}(); }}"""
MANIFEST = """
[contracts.NFTItemV2]
src = "contracts/child.tolk"
[contracts.Parent]
src = "contracts/parent.tolk"
depends = [{}]
[contracts.Uncle]
src = "contracts/uncle.tolk"
depends = [{{ name = "NFTItemV2", function = "forTheUncle" }}]
[import-mappings]
gen = "gen"
"""


@pytest.fixture
def family(project):
    """The project is below the working folder, as in a repository of several."""

    def write(depends='"NFTItemV2"', file="@gen/NFTItemV2.code", function="nftItemV2CompiledCode"):
        project("app/Acton.toml", MANIFEST.format(depends))
        child = project("app/contracts/child.tolk", CHILD.format(1))
        return project("app/contracts/parent.tolk", PARENT.format(file, function)), child

    return write


def test_a_dependency_is_its_present_source_and_never_a_stale_build(ton, project, family):
    parent, child = family()
    project("app/gen/NFTItemV2.code.tolk", "fun nftItemV2CompiledCode() { return 0; }")
    for number in (1, 2):
        child.write_text(CHILD.format(number))
        assert ton.deploy(parent).get.child() == ton.compile(child).code
    assert ton.compile(parent) is ton.compile(parent)


def test_a_dependency_is_known_by_name_wherever_it_is_deployed(ton, family):
    parent, _ = family()
    assert ton.deploy(ton.deploy(parent).get.child()).name == "child"


def test_a_library_dependency_must_be_published_as_on_the_chain(ton, family):
    depends = '{ name = "NFTItemV2", kind = "library_ref", function = "ref", path = "out/a.tolk" }'
    parent, child = family(depends, "../out/a", "ref")
    code = ton.deploy(parent).get.child()
    with pytest.raises(TransactionFailed, match="missing library cell"):
        ton.deploy(code, workchain=-1)
    assert ton.add_library(child) == code
    assert ton.deploy(code).get.number() == 1


def test_a_dependency_may_be_a_boc_and_have_another_folder(ton, project, family):
    parent, child = family(file="../made/NFTItemV2.code")
    project("app/contracts/child.boc", (code := ton.compile(child).code).to_boc())
    manifest = MANIFEST.format('"NFTItemV2"').replace("child.tolk", "child.boc")
    project("app/Acton.toml", f'\ufeff{manifest}[build]\ngen-dir = "made"'.replace("\n", "\r\n"))
    assert ton.deploy(parent).get.child() == code
    project("app/contracts/child.boc", code.to_boc()[:-3])
    with pytest.raises(CompileError, match=r"child\.boc is not a usable BOC: it is cut short"):
        ton.compile(parent)


@pytest.mark.parametrize(
    ("depends", "message"),
    [
        ('"NFTItem"', "Acton.toml: Parent depends on 'NFTItem', .* Did you mean 'NFTItemV2'"),
        ("5", "Acton.toml: name must be text in quotes"),
        ('{ name = "Uncle", kind = "lib" }', "kind is embed_code or library_ref, not 'lib'"),
        ("oops", "Acton.toml is not TOML in UTF-8: .*line 6"),
        ('{ name = "Parent", path = "gen/NFTItemV2.code.tolk" }', "depends on its own code"),
        ('{ name = "Uncle", path = "gen/NFTItemV2.code.tolk" }', r"Cannot read .*uncle\.tolk"),
    ],
)
def test_a_bad_manifest_is_named(ton, family, depends, message):
    with pytest.raises(CompileError, match=message):
        ton.compile(family(depends)[0])


def test_a_fault_in_a_dependency_has_its_own_place(ton, family):
    parent, child = family()
    child.write_text(CHILD.format("oops"))
    with pytest.raises(CompileError, match=r"child\.tolk:2:\d+: error: undefined symbol `oops`"):
        ton.compile(parent)


def test_two_workers_on_a_cycle_do_not_wait_for_each_other(ton, project):
    pairs = ("A", "B"), ("B", "A")
    entry = '[contracts.{0}]\nsrc = "{0}.tolk"\ndepends = ["{1}"]\n'
    project("Acton.toml", "".join(entry.format(*pair) for pair in pairs))
    errors = []

    def work(source):
        try:
            Compiler(tolk_package(source.parent)).compile(source)
        except CompileError as error:
            errors.append(str(error))

    sources = [
        project(f"{name}.tolk", PARENT.format(f"gen/{other}.code", f"{other.lower()}CompiledCode"))
        for name, other in pairs
    ]
    threads = [threading.Thread(target=work, args=[one], daemon=True) for one in sources]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(20)

    assert ["depends on its own code" in error for error in errors] == [True, True]


def test_no_entry_is_locked_while_a_dependency_compiles(compiler, family, monkeypatch):
    """Two processes could otherwise each hold the lock that the other waits for."""
    events, real = [], builds.cached_json

    def recording(*arguments, **options):
        events.append("enter")
        try:
            return real(*arguments, **options)
        finally:
            events.append("leave")

    monkeypatch.setattr(builds, "cached_json", recording)
    compiler.compile(family()[0])
    assert events == ["enter", "leave"] * 2
