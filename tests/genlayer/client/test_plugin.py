"""Studio mode in whole pytest runs."""

import itertools
import json
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from chainjig.genlayer import MissingExtraError
from chainjig.genlayer.extra import require

ROOT = Path(__file__).parents[3]
GLTEST = Path(sys.executable).with_name("gltest")


@pytest.fixture(autouse=True, scope="module")
def clients():
    """pytester unloads what a test imports, and these do not survive a second import."""
    with suppress(MissingExtraError):
        require("genlayer_py"), require("openai")


@pytest.fixture
def example(pytester):
    shutil.copytree(ROOT / "examples/genlayer", pytester.path, dirs_exist_ok=True)
    return pytester


def test_the_example_the_fixtures_and_unsent_writes(needs, example):
    needs("genlayer_py")
    example.makefile(".yaml", **{"gltest.config": "networks:\n  default: testnet_asimov\n"})
    kept = example.mkdir("artifacts") / "mine.json"
    kept.touch()
    example.makepyfile(
        test_more="""
        import pytest
        from gltest import get_contract_factory
        from gltest.fixtures import accounts

        @pytest.fixture(scope="module")
        def bounty():
            return get_contract_factory("Bounty").deploy(args=["Write"])

        @pytest.fixture
        def forgetful(bounty):
            yield
            bounty.pledge()

        def test_fixtures(bounty, gl_client, default_account, accounts):
            assert (len(accounts), accounts[0].address) == (10, default_account.address)
            assert gl_client.read_contract(bounty.address, "status")["open"]

        def test_unsent(bounty):
            bounty.pledge(args=[])

        def test_unsent_in_teardown(forgetful):
            pass

        def test_crash(bounty):
            assert bounty.claim(args=[]).transact()["status_name"] == "FINALIZED"

        def test_unread(bounty):
            assert bounty.status() is not None
        """
    )
    result = example.run(GLTEST, "--network", "embedded", "-W", "error")
    result.assert_outcomes(passed=13, failed=3, errors=1)
    result.stdout.fnmatch_lines(
        [
            "test_more.py:12: Bounty.pledge was built and never sent. Add .transact() to it.",
            "test_more.py:19: Bounty.pledge was built and never sent. Add .transact() to it.",
            "*GenLayer Studio calls*",
            "accounts[[]0[]] -> Bounty.claim()  ACCEPTED, failed: exit_code 1",
            "test_more.py:28: Bounty.status was built and never called. Add .call() to it.",
            "*a transaction failed before its method began*",
        ]
    )
    assert kept.exists()


def test_the_commands_options_and_the_fixtures_over_http(served, example):
    network, url = served
    (example.path / "contracts").rename(example.mkdir("custom") / "path")
    example.makefile(".yaml", **{"gltest.config": "networks:\n  default: testnet_asimov\n"})
    example.makepyfile(
        test_one="""
        from gltest import get_contract_factory
        from gltest.assertions import tx_execution_succeeded

        def test_workflow(gl_client, default_account, accounts):
            bounty = get_contract_factory("Bounty").deploy(args=["Write"], account=default_account)
            receipt = bounty.pledge(account=accounts[1]).transact(value=5)
            assert tx_execution_succeeded(receipt)
            assert (receipt["sender"], receipt["leader_only"]) == (accounts[1].address, True)
            assert gl_client.get_balance(bounty.address) == 5
        """
    )
    where = "--network", "studionet", "--rpc-url", url, "--chain-type", "localnet"
    how = "--contracts-dir", "custom/path", "--leader-only", "-v"
    example.run(GLTEST, "test_one.py", *where, *how).assert_outcomes(passed=1)
    assert len(network.state.accounts) == 1


def test_direct_tests_read_no_configuration_and_load_no_client(example):
    example.makefile(".yaml", **{"gltest.config": "not: [valid"})
    example.makeconftest("def pytest_addoption(parser): parser.addoption('--network')")
    example.makepyfile(
        test_zz="""
        import sys
        from gltest import get_contract_factory, get_validator_factory
        from gltest.assertions import tx_execution_succeeded
        from gltest.types import MockedLLMResponse

        def test_modules(request):
            assert not {"genlayer_py", "openai", "yaml", "requests", "rlp"} & set(sys.modules)
            assert request.config.getoption("--network") == "finney"
        """
    )
    result = example.runpytest_subprocess("tests/test_bounty.py", "test_zz.py", "--network=finney")
    result.assert_outcomes(passed=8)


def test_a_fixtures_error_is_one_line(pytester):
    pytester.makepyfile("def test_it(accounts): pass")
    result = pytester.runpytest_subprocess("--showlocals", "--rpc-url", "me:hunter2@127.0.0.1")
    result.stdout.fnmatch_lines(
        ["*ERROR at setup*", "InputError: --rpc-url must be a URL*", "*short test summary*"],
        consecutive=True,
    )
    result.stdout.no_fnmatch_line("*hunter2*")


def test_a_bad_option_is_a_usage_error(pytester):
    result = pytester.runpytest_inprocess("--nondet-samples", "0")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--nondet-samples: must be a whole number from 1 up*"])


def test_workers_record_together_and_lose_nothing(example, llm, site, monkeypatch):
    numbers = itertools.count()
    # Slow, so that the workers meet at each file. Each answer is unique, so a lost one would show.
    model = llm(lambda _: time.sleep(0.05) or json.dumps({"done": True, "n": next(numbers)}))
    pages = site(lambda request: (200, {}, request.path))
    monkeypatch.chdir(example.path)
    example.makepyfile(
        **{
            "tests/test_real": f"""
        import pytest

        @pytest.mark.parametrize("page", "abcd")
        def test_claim(direct_deploy, page):
            direct_deploy("contracts/bounty.py", "Write").claim("{pages.url}/" + page)
        """
        }
    )
    recording = "--nondet", "record", "--nondet-samples", "3", "-n", "3", "--dist", "each"
    example.runpytest_subprocess("tests/test_real.py", *recording).assert_outcomes(passed=12)
    files = [json.loads(path.read_text()) for path in (example.path / "tests/recordings").iterdir()]
    answers = [answer for file in files if file["kind"] == "prompt" for answer in file["answers"]]
    assert (len(files), sorted(json.loads(text)["n"] for text in answers)) == (8, [*range(12)])
    example.runpytest_subprocess("tests/test_real.py").assert_outcomes(passed=4)
    assert (len(model.requests), len(pages.requests)) == (12, 12)


def test_a_project_is_found_from_outside_it(needs, pytester):
    needs("genlayer_py")
    shutil.copytree(ROOT / "examples/genlayer", pytester.path / "app")
    outcome = pytester.runpytest("app", "--ignore", "app/tests/test_invariants.py")
    assert (outcome.ret, outcome.parseoutcomes()["passed"]) == (0, 10)
    (pytester.path / "app/gltest.config.yaml").write_text("networks:\n  default: nowhere\n")
    outcome = pytester.runpytest("app/tests/test_consensus.py")
    outcome.stdout.fnmatch_lines(["*gltest.config.yaml: networks.default names the unknown*"])
