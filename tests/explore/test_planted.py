"""The benchmark's bugs, at one seed."""

import runpy
from pathlib import Path

import pytest

CASES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/planted/cases.py"))
EVERY_CASE = [
    pytest.param(fixture, case, id=case.file)
    for fixture, cases in (("direct_vm", CASES["GENLAYER"]), ("ton", CASES["TON"]))
    for case in cases
    # It takes thousands of transactions, so only the benchmark has it.
    if case.file != "escrow.tolk"
]


@pytest.mark.parametrize(("fixture", "case"), EVERY_CASE)
def test_it_is_found_and_shrunk_and_the_mend_passes(
    fixture, case, request, failure, search, tmp_path
):
    chain = request.getfixturevalue(fixture)
    targets, invariant, senders = case.deploy(chain, CASES["CONTRACTS"] / case.file)
    error = failure(targets, invariant=invariant, senders=senders, runs=300)
    assert len(error.steps) == case.fewest

    targets, invariant, senders = case.deploy(chain, case.mended(tmp_path))
    runs = 2 if fixture == "ton" else 20
    assert search(targets, invariant=invariant, senders=senders, runs=runs).calls == 50 * runs


def test_blind_search_misses_what_guidance_finds(direct_vm, search):
    case = next(case for case in CASES["GENLAYER"] if "magic" in case.bug)
    targets, invariant, _ = case.deploy(direct_vm, CASES["CONTRACTS"] / case.file)
    assert search(targets, invariant=invariant, guided=False, runs=40).calls == 2000
