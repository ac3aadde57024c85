"""Saved failures, seeds and workers, through whole runs of pytest."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SUPPLY = """
    def test_supply(direct_deploy, explore):
        token = direct_deploy("contracts/ledger.py")
        explore(token, invariant=lambda: token.held() == token.total())
"""
SAVED = Path(".chainjig/failures/test_it.py/test_supply.json")
FORMAT_1 = {
    "format": 1,
    "failures": [
        {
            "seed": 7,
            "inputs": [
                {"Ledger.mint": {"@sender": "owner", "to": "bob", "amount": 9}},
                {"Ledger.transfer": {"@sender": "bob", "to": "bob", "amount": 4}},
            ],
        }
    ],
}


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def test_a_saved_failure_through_its_life(run):
    SAVED.parent.mkdir(parents=True)
    SAVED.write_text(json.dumps(FORMAT_1))
    run(SUPPLY).stdout.fnmatch_lines([f"Replayed from {SAVED}.", "*token.transfer(bob, 4)"])

    edit("contracts/ledger.py", "theirs + amount", "self.balances.get(to, 0) + amount")
    mended = run(None, "--fuzz-runs=2")
    assert "no longer fits" not in mended.stdout.str()
    mended.assert_outcomes(passed=1)

    edit("contracts/ledger.py", "def transfer", "def send")
    renamed = run(None, "--fuzz-runs=2")
    renamed.stdout.fnmatch_lines([f"*{SAVED} has a sequence that no longer fits*", "*1 passed*"])
    assert json.loads(SAVED.read_text()) == FORMAT_1

    SAVED.write_text('{"format": 1, "fail')
    run().stdout.fnmatch_lines([f"*Cannot read {SAVED}*", "*1 failed*"])


def test_a_saved_time_still_fails_on_another_day_and_in_another_folder(run, pytester):
    text = """
        import os

        def test_vesting(direct_vm, direct_deploy, explore):
            direct_vm.skip(int(os.environ.get("LATER", 0)))
            vesting = direct_deploy("contracts/vesting.py")
            explore(vesting, invariant=lambda: vesting.claimed <= vesting.granted)
    """
    run(text).assert_outcomes(failed=1)
    moved = shutil.copytree(pytester.path, pytester.path.with_name("moved"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(moved)
        patch.setenv("LATER", str(10**8))
        done = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert "Replayed from" in done.stdout


def test_the_same_seed_gives_the_same_campaign_in_another_process(run, monkeypatch):
    text = """
        import hashlib

        def test_it(direct_deploy, explore):
            deal, coupons = map(direct_deploy, ["contracts/escrow.py", "contracts/coupons.py"])
            seen = hashlib.sha256()
            def note():
                seen.update(repr((deal.stage, deal.price, deal.seller, coupons.credit)).encode())
            explore(deal, coupons, invariant=note, runs=60)
            print("digest", seen.hexdigest())
    """

    def campaign(seed, hash_seed):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        return re.findall(r"digest \w+|  Escrow\..*", run(text, "-s", seed).stdout.str())

    first = campaign("--fuzz-seed=5", "1")
    assert len(first) == 8
    assert first == campaign("--fuzz-seed=5", "2") != campaign("--fuzz-seed=6", "1")


def test_the_settings(run, pytester):
    pytester.makepyprojecttoml("[tool.chainjig.fuzz]\nsteps = 1\nruns = 70\nseed = 4")
    run(SUPPLY).stdout.fnmatch_lines(["*test_supply: 70 calls in * with seed 4", "*1 passed*"])


def test_shards_share_a_budget_a_summary_and_a_file(run):
    text = """
        import pytest

        def test_holds(direct_deploy, explore):
            explore(direct_deploy("contracts/ledger.py"), invariant=lambda: True, runs=8)

        @pytest.mark.parametrize("amount", [5])
        def test_supply(direct_deploy, explore, amount, request):
            token = direct_deploy("contracts/ledger.py")
            # Each shard has a failure of its own, and cannot replay another's.
            own = {"mint": {"amount": [amount + request.node.callspec.params["explore"][0]]}}
            explore(token, invariant=lambda: token.total() == 0, arguments=own)
    """
    result = run(text, "-n2", "--fuzz-shards=4", "--fuzz-seed=10")
    result.assert_outcomes(passed=4, failed=4)
    result.stdout.fnmatch_lines(["*::test_holds: 400 calls in * with seeds 10, 11, 12, 13"])
    (path,) = SAVED.parent.iterdir()
    assert path.name == "test_supply%5B5%5D.json"
    assert sorted(one["seed"] for one in json.loads(path.read_text())["failures"]) == [
        10,
        11,
        12,
        13,
    ]


def test_a_worker_with_its_own_checkout_sends_its_failure_home(run, pytester):
    run(SUPPLY, "--collect-only")
    remote = shutil.copytree(pytester.path, pytester.path.with_name("remote"))
    run(None, "-d", "--tx", f"popen//chdir={remote}").assert_outcomes(failed=1)
    assert SAVED.read_text() == (remote / SAVED).read_text()


def test_processes_that_save_at_once_lose_nothing(own_cache, tmp_path):
    code = """if True:
        import pathlib, sys
        from chainjig.fuzz.failures import add_entry
        for n in range(40):
            add_entry(pathlib.Path(sys.argv[1]), {"seed": 0, "inputs": [sys.argv[2], n]})
    """
    path = tmp_path / "saved.json"
    workers = [subprocess.Popen([sys.executable, "-c", code, path, name]) for name in "abc"]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert len(json.loads(path.read_text())["failures"]) == 120


def test_a_tolk_campaign_is_split_too(run, pytester):
    source = "get fun testFuzz_a(x: uint8) { assert (x < 9) throw 7; }\nget fun test_b() {}"
    pytester.makefile(".tolk", a_test=source)
    result = run(None, "--fuzz-shards=2", "--fuzz-seed=3", "-k", "shard2of2 or test_b")
    result.assert_outcomes(passed=1, failed=1, deselected=1)
    result.stdout.fnmatch_lines(
        ["Found on run * with --fuzz-seed 4*", "Saved in *testFuzz_a.json*"]
    )
