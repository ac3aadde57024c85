"""Failures that the first release saved, with a value of every type that it could draw."""

import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored/format_1"


@pytest.fixture
def restore(pytester):
    pytester.makeini("[pytest]")

    def restore(file, *tests):
        folder = pytester.path / ".chainjig/failures" / file
        folder.mkdir(parents=True)
        for test in tests:
            shutil.copy(STORED / f"{test}.json", folder)

    return restore


def test_saved_tolk_inputs_reach_the_test_as_they_did(pytester, restore):
    # The first release gave these, and each is a hash of all that the test was given.
    codes = {"testFuzz_numbers": 55872, "testFuzz_addresses": 7370, "testFuzz_parts": 21885}
    shutil.copy(STORED / "inputs.tolk", pytester.path)
    restore("inputs.tolk", *codes)
    result = pytester.runpytest_subprocess("inputs.tolk")
    for test, code in codes.items():
        result.stdout.fnmatch_lines(
            [f"*_ {test} _*", f"Exit code {code}", f"Replayed*{test}.json."]
        )


def test_a_saved_sequence_is_replayed(pytester, restore):
    shutil.copy(STORED / "contract.tolk", pytester.path)
    pytester.makepyfile(
        test_trap="""
        def test_trap(ton, explore):
            trap = ton.deploy("contract.tolk")
            explore(trap, invariant=lambda: not trap.storage.sprung, runs=1, steps=1)
        """
    )
    restore("test_trap.py", "test_trap")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["Replayed*test_trap.json*", "*Ask(a=0, b=*True, deployer*d='Blue'*"]
    )
