"""Times `pytest --audit` beside plain pytest, on the example project and on a larger suite."""

import shutil
import sys
import tempfile

from harness import HERE, Scratch, report

ROUNDS = 3
MOST_SECONDS = 10
TESTS = """
import pytest

@pytest.mark.parametrize("score", range(100))
@pytest.mark.parametrize("verdict", ["APPROVE", "REJECT"])
def test_deal(direct_vm, direct_deploy, direct_bob, verdict, score):
    escrow = direct_deploy("contracts/judged_escrow.py")
    escrow.open.with_value(100)("Write the docs")
    direct_vm.sender = direct_bob
    escrow.deliver("Here are the docs")
    direct_vm.mock_llm("Judge", {"verdict": verdict, "score": score, "reason": "It is all there"})
    escrow.judge()
    escrow.settle()
    assert direct_vm.balance_of(direct_bob) == (100 if verdict == "APPROVE" else 0)
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Scratch(folder)
        for part in ("contracts", "tests"):
            shutil.copytree(HERE.parent / "examples/genlayer" / part, scratch.folder / part)
        shutil.copy(HERE / "contracts/judged_escrow.py", scratch.folder / "contracts")
        scratch.write("test_escrow.py", TESTS)
        suites = {
            "The example bounty": "tests/test_bounty.py",
            "200 escrow tests": "test_escrow.py",
        }
        for name, file in suites.items():
            command = sys.executable, file
            audited, plain, _ = scratch.compare((*command, "--audit"), command, ROUNDS)
            figure = f"{audited:.1f} s, against {plain:.1f} s without"
            report(f"{name}, with --audit", figure, f"{MOST_SECONDS} s", audited <= MOST_SECONDS)


if __name__ == "__main__":
    main()
