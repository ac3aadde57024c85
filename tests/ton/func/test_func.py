import pytest

from chainjig.ton import Cell, CompileError, Sandbox, TransactionFailed, begin_cell
from chainjig.ton.func.compiler import Compiler

LIBRARY = """
int slice_empty?(slice s) asm "SEMPTY";
const int error::odd = 0x65;
const unused = 102;
int error::large() asm "102 PUSHINT";
"""
MAIN = """
() recv_internal(slice body) impure {
    if (body.slice_empty?()) { return (); }
    int number = body~load_uint(8);
    throw_if(error::odd, number % 2);
    throw_unless(error::large(), number < 10);
}
int answer(int more) method_id { return 40 + more; }
"""


@pytest.fixture
def source(project):
    project("lib/é parts.fc", LIBRARY)
    return project("src/main.fc", f'#include "../lib/é parts.fc";{MAIN}')


def test_a_contract_runs_and_its_exit_codes_have_names(ton, source):
    contract, alice = ton.deploy(source, Cell.empty()), ton.treasury("alice")
    assert (contract.name, contract.get.answer(2)) == ("main", 42)
    with pytest.raises(TransactionFailed, match=r"exit code 102 \(error::large\)"):
        alice.send(contract, begin_cell().store_uint(12, 8))
    with ton.expect_exit("error::odd"):
        alice.send(contract, begin_cell().store_uint(1, 8))


def test_files_may_be_given_in_order(ton, project, source):
    alone = project("alone.func", MAIN)
    with pytest.raises(CompileError, match=r"(?s)^alone\.func:\d+:\d+: error.*files in order"):
        ton.compile(alone)
    assert ton.compile(["lib/é parts.fc", alone]).code == ton.compile(source).code


def test_a_build_is_cached_until_an_include_changes(ton, project, source, monkeypatch):
    first = ton.compile(source)
    project("lib/é parts.fc", LIBRARY.replace("0x65", "200"))
    assert ton.compile(source).exit_code_names[200] == ["error::odd"]
    project("lib/é parts.fc", LIBRARY)
    monkeypatch.setattr(Compiler, "_compile", None)
    assert Sandbox().compile(source).code == first.code


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('#include "gone.fc";', r"(?s)bad\.fc:1.*gone\.fc"),
        ("int f() { return 1 }", r"^bad\.fc:1:\d+: error"),
        ("", "main"),
        ('() f() impure asm "NOSUCH"; () main() { f(); }', "NOSUCH"),
        ("\0", "NUL"),
        (b"\xff\xfe", "not UTF-8"),
        ("#pragma version >=9.0.0;", "version"),
    ],
)
def test_a_bad_source_is_refused_in_words(ton, project, text, words):
    with pytest.raises(CompileError, match=words):
        ton.compile(project("bad.fc", text))


def test_costs_name_the_source(ton, source):
    assert ton.compile(source).cost[1::2] == ("main", str(source))
