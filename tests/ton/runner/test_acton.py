"""Acton's annotations on our tests, and Acton's own tests."""

import pytest

from chainjig.core.errors import InputError
from chainjig.core.settings import FuzzSettings
from chainjig.ton.runner.acton import is_actons_own
from chainjig.ton.runner.execute import run_test


def test_annotations_take_effect(results):
    found = results("""
        @test.fail_with(42)
        get fun test_throws() { throw 42; }
        @test.fail_with(0x2a)
        get fun test_returns() {}
        @test.fail_with(42)
        get fun test_throws_another() { throw 43; }
        @test.gas_limit(10)
        get fun test_costly() { contract.setData(beginCell().endCell()); }
        @test.skip("not yet")
        get fun test_skipped() { throw 1; }
        @test.todo
        get fun test_later() { throw 1; }
        @test.fuzz(7)
        @test.fail_with(9)
        get fun test_fuzzed(x: int) { throw 9; }
    """)
    assert found["test_throws"].failure is None
    assert found["test_returns"].failure.startswith("Expected exit code 42")
    assert found["test_throws_another"].failure.startswith("Exit code 43, but expected 42")
    assert "the limit is 10" in found["test_costly"].failure
    assert found["test_skipped"].skipped == "@test.skip not yet"
    assert found["test_later"].skipped == "@test.todo"
    assert (found["test_fuzzed"].failure, found["test_fuzzed"].tally.passed) == (None, 7)


def test_an_annotation_gives_the_seed(tolk_file):
    file = tolk_file("@test.fuzz({ runs: 5, seed: 42 })\nget fun test_a(x: int) { throw 9; }")
    assert "--fuzz-seed 42" in run_test(file, file.tests[0], FuzzSettings()).failure


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("@test.failwith(1)\nget fun test_a() {}", "Did you mean '@test.fail_with'"),
        ('@test("skip")\nget fun test_a() {}', "is none of @test.skip"),
        ("const E = 1\n@test.fail_with(E)\nget fun test_a() {}", "cannot honour"),
        ("@test.gas_limit(0)\nget fun test_a() {}", "cannot honour"),
        ("@test.fuzz({ max_test_rejects: 5 })\nget fun test_a(x: int) {}", "cannot honour"),
        ("@test.fuzz\nget fun test_a() {}", "has no parameters"),
        ("// @gasLimit 5\n@test.gas_limit(6)\nget fun test_a() {}", "contradicts"),
        ("@test.skip\nget fun sum() {}\nget fun test_a() {}", "a_test.tolk:2: .* no effect"),
        ("@test.fail_with (1)\nget fun test_a() {}", "no space before its bracket"),
    ],
)
def test_what_cannot_be_honoured_is_refused(result, text, words):
    with pytest.raises(InputError, match=words):
        result(text)


@pytest.mark.parametrize(
    ("text", "is_own"),
    [
        ('import "@acton/testing/expect"\nget fun test_a() {}', True),
        ('import "../.acton/testing/expect"\nget fun test_a() {}', True),
        ('import "@lib/helpers"\nget fun test_a() {}', True),
        ("get fun `test a`() {}", True),
        ('import "@chainjig/testing"\nget fun `test a`() {}', False),
        ('import "../lib/cycle"\nimport "missing"\nget fun test_a() {}', False),
        ('// import "@acton/io"\nget fun test_a() {}', False),
    ],
)
def test_whose_file_it_is(project, text, is_own):
    project("Acton.toml", '[import-mappings]\nacton = ".acton"\nlib = "lib"')
    project("lib/helpers.tolk", 'import "network"')
    project("lib/network.tolk", 'import "@acton/emulation/network"')
    project("lib/cycle.tolk", 'import "../tests/a.test"')
    assert is_actons_own(project("tests/a.test.tolk", text)) is is_own
