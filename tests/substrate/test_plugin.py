import json
import shutil
from pathlib import Path

import pytest

from chainjig.substrate.sources import open_source

STORED = Path(__file__).parent / "stored/format_1"


@pytest.fixture
def run(pytester, own_cache):
    def run(text, *args, **settings):
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        pytester.makepyprojecttoml("[tool.chainjig.substrate]\n" + "".join(lines))
        pytester.makepyfile(test_it=text)
        return pytester.runpytest_subprocess(*args)

    return run


def test_each_test_starts_clean(run):
    text = """
        import pytest
        from chainjig.substrate.client import Client

        runs = []

        def funded(node):
            runs.append(node.set_balance("//Poor", 5))

        @pytest.mark.parametrize("again", [0, 1])
        def test_both(substrate_node, fake_node, substrate_url, again):
            for node in substrate_node, fake_node:
                assert (node.head.number, node.balance("//Poor")) == (0, 0)
            substrate_node.load_fixture(funded)
            fake_node.set_balance("//Poor", 5)
            fake_node.advance()
            with Client(substrate_url) as client:
                client.request("dev_newBlock")
            substrate_node.start_timer(0.001)
            assert (substrate_node.balance("//Poor"), len(runs)) == (5, 1)
    """
    run(text, "-W", "error", runtime="sample").assert_outcomes(passed=2)


def test_the_sdks_caches_stay_out_of_home(run, pytester, sdk_golden):
    text = """
        import asyncio
        import bittensor

        def test_it(fake_node):
            async def program():
                pools = {"fallback_endpoints": [], "archive_endpoints": []}
                async with bittensor.Client(fake_node.url, **pools) as client:
                    return await client.constant(("Balances", "ExistentialDeposit"))

            assert asyncio.run(program()) == 500
    """
    run(text, "--basetemp", "temp", metadata=str(sdk_golden)).assert_outcomes(passed=1)
    assert not (pytester.path / ".bittensor").exists()
    assert list(pytester.path.glob("temp/caches*/*/runtime/*"))


def test_failures_explain_themselves(run):
    text = """
        def test_trace(substrate_node):
            substrate_node.submit("//Dave", "Balances", "transfer", dest="//Poor", value=1)

        def test_unused(fake_node):
            fake_node.queue_error("BadOrigin")

        def test_name(fake_substrate):
            fake_substrate.seed("SubtensorModule", "Tempo", [1], 5)
    """
    result = run(text, runtime="sample")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(
        [
            "E*Balances.transfer failed with Balances.ExistentialDeposit*",
            "*#1 *Balances.transfer(dest=*failed: Balances.ExistentialDeposit, fee *",
            "The test asked for the queued BadOrigin, but*",
            "E*The chain has no pallet 'SubtensorModule'*",
        ]
    )


def test_with_no_settings(run):
    text = """
        import pytest

        def test_names(fake_substrate):
            fake_substrate.seed("SubtensorModule", "Tempo", [1], "anything")
            with pytest.raises(ValueError, match="Did you mean 'Tempo'"):
                fake_substrate.seed("SubtensorModule", "Tempi", [1], 5)

        def test_fake(fake_node): pass
        def test_real(substrate_node): pass
    """
    result = run(text)
    result.assert_outcomes(passed=1, errors=2)
    result.stdout.fnmatch_lines(["E*fake_node needs the chain's*", "E*substrate_node needs a run*"])
    result.stdout.no_fnmatch_line("*_pytest*")


def test_a_suite_runs_on_each_runtime(run, pytester):
    pytester.makefile(".json", other=json.dumps(open_source("sample").spec | {"name": "Other"}))
    text = "def test_it(substrate_node): assert substrate_node.name != 'Other'"
    result = run(text, "--runtime", "sample", "--runtime=other.json")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED test_it.py::test_it[[]other.json[]]*"])


def test_the_fakes_follow_the_option_in_place_of_the_setting(run):
    text = """
        def test_it(fake_node, fake_substrate):
            assert "Balances" in fake_node.metadata.pallets
    """
    run(text, "--runtime=sample", runtime="absent.wasm").assert_outcomes(passed=1)


def test_an_endpoint_takes_the_nodes_place(run, fake, monkeypatch):
    monkeypatch.setenv("E2E_ENDPOINT", fake.url)
    text = f"def test_it(substrate_url): assert substrate_url == {fake.url!r}"
    run(text).assert_outcomes(passed=1)


def test_fixtures_replay_as_tests(run, pytester):
    shutil.copytree(STORED, pytester.path / "data", ignore=shutil.ignore_patterns("chain"))
    pytester.makefile(".json", unrelated="{}")
    golden = pytester.path / "data/golden.json"
    golden.write_text(golden.read_text().replace("0x000010ff", "0x000010fe"))
    result = run("", golden="data/golden.json")
    result.assert_outcomes(passed=19, failed=1)
    result.stdout.fnmatch_lines(["calls[[]System.remark[]] *byte 3*", "  vector: *"])
    run("", "data/shape_corpus/corpus.json").assert_outcomes(passed=12)


def test_fixtures_in_a_linked_folder_replay_too(run, pytester, tmp_path):
    shutil.copytree(STORED, tmp_path / "data", ignore=shutil.ignore_patterns("chain"))
    (pytester.path / "data").symlink_to(tmp_path / "data")
    run("", golden="data/golden.json").assert_outcomes(passed=20)


def test_a_fake_nodes_set_up_brings_its_genesis_and_its_queued_failures(run):
    text = """
        import pytest
        from chainjig.substrate import NodeError
        from chainjig.substrate.client import Client

        runs, hashes = [], set()

        def flaky(node):
            runs.append(node.advance(2))
            node.fail_next("system_name")
            return node.genesis_hash

        @pytest.mark.parametrize("again", [0, 1])
        def test_it(fake_node, again):
            hashes.add(own := fake_node.genesis_hash)
            start = fake_node.snapshot()
            assert fake_node.load_fixture(flaky) == fake_node.genesis_hash
            with Client(fake_node.url) as client, pytest.raises(NodeError):
                client.request("system_name")
            fake_node.revert(start)
            assert (fake_node.genesis_hash, len(hashes), len(runs)) == (own, again + 1, 1)

        def test_a_client_keeps_the_genesis_that_it_was_told(fake_node):
            with Client(fake_node.url) as client:
                told = client.request("chain_getBlockHash", 0)
                assert fake_node.load_fixture(flaky) == told
                with pytest.raises(NodeError):
                    client.request("system_name")
    """
    run(text, runtime="sample").assert_outcomes(passed=3)
