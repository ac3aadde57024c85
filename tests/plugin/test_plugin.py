"""Whole pytest runs, each in a process of its own."""

from textwrap import dedent

import pytest

VAULT = """
    class Vault(gl.Contract):
        funds: u8

        def __init__(self):
            self.funds = 5

        @gl.public.write
        def take(self, amount):
            self.funds -= amount

        @gl.public.write
        def check(self):
            def look():
                try:
                    return gl.nondet.web.render("https://down.example/")
                except gl.nondet.NondetException:
                    return "down"

            gl.eq_principle.prompt_comparative(look, "alike")
"""


@pytest.fixture
def run(pytester, source):
    (pytester.mkdir("contracts") / "vault.py").write_text(source(VAULT))

    def run(tests, *options):
        pytester.makepyfile(test_it=tests)
        return pytester.runpytest_subprocess(*options)

    return run


def test_a_failure_shows_the_contracts_line_and_the_calls(run):
    result = run(
        """
        def test_take(direct_vm, direct_deploy, direct_alice):
            vault = direct_deploy("vault.py")
            direct_vm.sender = direct_alice
            vault.take(3)
            vault.take(amount=3)
        """,
        "--tb=short",
    )
    error = "OverflowError: can't convert negative int to unsigned: -1 is out of range for u8"
    report = result.stdout.str().partition("_ test_take _")[2].splitlines()[1:]
    report = [line.strip("- ") for line in report if line.strip(" ^")]
    assert report[:9] == [
        "test_it.py:5: in test_take",
        "vault.take(amount=3)",
        "contracts/vault.py:11: in take",
        "self.funds -= amount",
        f"E   {error}",
        "GenLayer calls",
        "owner -> deploy Vault()  ok",
        "alice -> Vault.take(3)  ok",
        f"alice -> Vault.take(amount=3)  raised {error} at contracts/vault.py:11",
    ]


def test_no_failure_shows_a_frame_of_ours(run):
    result = run("""
        import pytest

        @pytest.fixture
        def vault(direct_deploy):
            return direct_deploy("vault.py")

        def test_file(direct_deploy): direct_deploy("nothing.py")
        def test_folder(direct_deploy): direct_deploy("contracts")
        def test_constructor(direct_deploy): direct_deploy("vault.py", 1)
        def test_method(vault): vault.tkae(1)
        def test_argument(vault): vault.take(1.5)
        def test_field(vault): vault.funds = 256
        def test_mock(direct_vm): direct_vm.mock_web("(", {})
        def test_sender(direct_vm):
            with direct_vm.prank("bob"): pass
        def test_other_revert(vault, direct_vm):
            with direct_vm.expect_revert("other"): vault.take(9)
        def test_consensus(vault, direct_vm):
            direct_vm.mock_judge("alike", False)
            vault.check()
        def test_missing_mock(vault, direct_vm):
            direct_vm.strict_mocks = True
            vault.check()
    """)
    result.assert_outcomes(failed=11)
    for module in ("chainjig/", "gltest/", "contextlib"):
        result.stdout.no_fnmatch_line(f"*{module}*.py:*")


@pytest.mark.parametrize("options", [(), ("-n", "2")])
def test_the_summary_says_what_was_taken_on_trust(run, options):
    result = run(
        """
        def test_one(direct_deploy): direct_deploy("vault.py").check()
        def test_two(direct_deploy): direct_deploy("vault.py").check()
        """,
        "--chain-trace",
        *options,
    )
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines_random(
        [
            "*calls of test_it.py::test_two*",
            "owner -> Vault.check()  ok",
            "* x no mock for GET https://down.example/, so it was unreachable",
            "   2 x assumed LLM judge verdicts*",
        ]
    )


def test_an_unused_strict_mock_fails_the_test_once(run):
    result = run("""
        import pytest

        @pytest.fixture(autouse=True)
        def strict(direct_vm):
            direct_vm.strict_mocks = True
            direct_vm.mock_llm("never", "")

        def test_unused(): pass
        def test_fails_anyway(): 1 / 0
        def test_skipped(): pytest.skip()
    """)
    result.assert_outcomes(failed=2, skipped=1)
    result.stdout.fnmatch_lines(["*mock_llm('never')", "*ZeroDivisionError*"])


def test_direct_tests_are_marked(run):
    tests = "def test_direct(direct_deploy): pass\ndef test_plain(): pass"
    run(tests, "-m", "direct", "--strict-markers").assert_outcomes(passed=1, deselected=1)


def test_a_run_without_contracts_imports_no_engine(run):
    result = run("""
        import sys

        def test_modules():
            heavy = ("chainjig.genlayer.", "gltest", "genlayer", "cloudpickle", "Crypto", "typer")
            heavy += ("chainjig.ton", "chainjig.fuzz", "wasmtime", "pytoniq_core", "rich")
            heavy += ("chainjig.substrate", "chainjig.bittensor", "aiohttp", "websockets")
            loaded = {name.split(".")[-1] for name in sys.modules if name.startswith(heavy)}
            assert loaded == {"errors", "finder", "options"}
    """)
    result.assert_outcomes(passed=1)


def test_tests_import_the_sdk_and_contracts_at_module_level(run, pytester):
    pytester.mkpydir("genlayer")
    pytester.makeconftest(
        "pytest_plugins = ['gltest.direct.pytest_plugin']\nfrom genlayer.py.types import Address"
    )
    result = run("""
        from genlayer import *
        from contracts.vault import Vault

        def test_both(direct_deploy):
            assert isinstance(direct_deploy("vault.py").address, Address)
            assert issubclass(Vault, gl.Contract)
    """)
    result.assert_outcomes(passed=1)


def test_a_run_touches_no_file_configuration_or_socket(run, pytester):
    files = {"artifacts/keep.json": "{}", "gltest.config.yaml": "${UNSET}: [", ".env": "\0"}
    pytester.mkdir("artifacts")
    for name, text in files.items():
        (pytester.path / name).write_text(text)
    pytester.makeconftest(
        dedent("""
        import sys

        def audit(event, args):
            assert not event.startswith("socket.")
            assert event != "open" or not str(args[0]).endswith((".yaml", ".env"))

        sys.addaudithook(audit)
        """)
    )
    run("def test_it(direct_deploy): direct_deploy('vault.py').check()").assert_outcomes(passed=1)
    assert {name: (pytester.path / name).read_text() for name in files} == files


def test_genlayer_test_alongside_stops_the_run(run, pytester):
    (pytester.mkdir("genlayer_test-0.29.2.dist-info") / "METADATA").write_text(
        "Name: genlayer-test"
    )
    result = run("def test_it(): pass")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*genlayer-test is installed alongside*pip uninstall*"])


def test_the_fixtures_need_no_gltest_package(run, pytester):
    pytester.mkpydir("gltest")
    run("""
        import sys

        def test_it(direct_vm, direct_deploy, direct_alice, direct_accounts):
            direct_deploy("vault.py")
            assert direct_vm._llm_mocks_hit == set()
            assert "gltest" not in sys.modules
    """).assert_outcomes(passed=1)


def test_our_own_error_fails_a_test_that_does_not_name_it(run, pytester, source):
    asker = """
        class Asker(gl.Contract):
            def __init__(self): pass

            @gl.public.write
            def ask(self):
                try: gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt("?"))
                except Exception: pass
    """
    pytester.makepyfile(asker=source(asker))
    result = run(
        """
        import contextlib, unittest
        from concurrent.futures import ThreadPoolExecutor

        import pytest
        import chainjig
        from chainjig import genlayer
        from chainjig.genlayer import ConsensusError, MockNotFoundError

        def disputed(vm):
            vm.mock_judge("alike", False)
            return vm.deploy("vault.py")

        def careless(vm):
            with contextlib.suppress(Exception): disputed(vm).check()

        @pytest.fixture
        def lose(direct_vm): return disputed(direct_vm).check

        @contextlib.contextmanager
        def outvoted():
            with pytest.raises(ConsensusError): yield

        def test_bad_exception(lose):
            with pytest.raises(Exception, match="No consensus"): lose()
        def test_bad_bare(lose):
            try: lose()
            except: pass
        def test_bad_other_class(lose):
            try: lose()
            except MockNotFoundError: raise
            except Exception: pass
        def test_bad_second(lose):
            with pytest.raises(ConsensusError): lose()
            with pytest.raises(BaseException): lose()
        def test_bad_in_a_handler(lose):
            with pytest.raises(Exception):
                try: lose()
                except ConsensusError: lose()
        def test_bad_thread(lose):
            with ThreadPoolExecutor() as pool: pool.submit(lose)
        def test_bad_path(direct_deploy):
            with pytest.raises(Exception): direct_deploy("valut.py")
        def test_bad_value_error(direct_vm, direct_deploy):
            direct_vm.mock_web("down", lambda request: 1 / 0)
            with pytest.raises(ValueError): direct_deploy("vault.py").check()
        @pytest.mark.parametrize("turn", [1, 2])
        def test_bad_set_up(direct_vm, turn): direct_vm.load_fixture(careless)
        def test_bad_inner(lose):
            with contextlib.suppress(ConsensusError), pytest.raises(Exception): lose()
        def test_bad_inner_helper(lose):
            with contextlib.suppress(ConsensusError): pytest.raises(Exception, lose)
        def test_bad_earlier_clause(lose):
            try: lose()
            except Exception: pass
            except ConsensusError: pass
        def test_bad_raised_again(lose):
            with pytest.raises(Exception):
                try: lose()
                except ConsensusError: raise
        def test_bad_search(direct_deploy, explore):
            with pytest.raises(Exception):
                explore(direct_deploy("asker.py"), invariant=lambda: True)
        def test_bad_choice(lose):
            with pytest.raises(Exception if lose else ConsensusError): lose()
        def test_bad_loop(lose):
            for kind in Exception, ConsensusError:
                with pytest.raises(kind): lose()
        @pytest.mark.parametrize("careless_turn", [0, 105])
        def test_bad_among_many(lose, careless_turn):
            for turn in range(106):
                if turn == careless_turn: pytest.raises(Exception, lose)
                else:
                    with outvoted(): lose()

        def test_good_raises(lose):
            with pytest.raises(genlayer.ConsensusError): lose()
        def test_good_function_form(lose): pytest.raises(ConsensusError, lose)
        def test_good_except(lose):
            try: lose()
            except (KeyError, chainjig.ChainjigError): pass
        def test_good_loop(lose):
            for kind, call in (ConsensusError, lose), (KeyError, {}.popitem):
                with pytest.raises(kind): call()
        @pytest.mark.parametrize("expected", [pytest.raises(ConsensusError)])
        def test_good_parameter(lose, expected):
            with expected: lose()
        def test_good_helper(lose):
            with outvoted(): lose()
        def test_good_unittest(lose):
            with unittest.TestCase().assertRaises(ConsensusError): lose()
        def test_good_thread(lose):
            with ThreadPoolExecutor() as pool, pytest.raises(ConsensusError):
                pool.submit(lose).result()
        def test_good_unittest_call(lose): unittest.TestCase().assertRaises(ConsensusError, lose)
        def test_good_search(direct_deploy, explore):
            with pytest.raises(chainjig.ExplorationError):
                explore(direct_deploy("asker.py"), invariant=lambda: True)
        def test_good_kept(lose):
            quietly = contextlib.suppress(ConsensusError)
            with quietly: lose()
        def test_good_maker(lose):
            def expecting(): return pytest.raises(ConsensusError)
            with expecting(): lose()
        def test_good_passed_on(lose):
            with pytest.raises(ConsensusError):
                try: lose()
                except Exception: raise
        def test_good_revert(direct_deploy):
            with pytest.raises(Exception): direct_deploy("vault.py").take(9)
        """,
        "-v",
    )
    result.assert_outcomes(passed=14, failed=19)
    result.stdout.no_fnmatch_line("*test_bad* PASSED*")
    result.stdout.fnmatch_lines(
        [
            "The test swallowed ConsensusError at test_it.py:24.*",
            "    No consensus on the nondet block*",
        ]
    )


def test_a_failed_assertion_names_the_method(run):
    result = run("def test_it(direct_deploy): assert direct_deploy('vault.py').take(1) == 4")
    result.stdout.fnmatch_lines(["*where None = take(1)"])


def test_a_notice_says_when_an_options_file_hid_the_projects_settings(pytester, tmp_path_factory):
    pytester.makepyprojecttoml("[tool.pytest.ini_options]")
    pytester.makepyfile("def test_it(): pass")
    report = tmp_path_factory.mktemp("elsewhere") / "run.json"
    report.touch()

    apart = pytester.runpytest("--chain-report", report)
    joined = pytester.runpytest(f"--chain-report={report}")

    apart.stdout.fnmatch_lines(
        [f"*did not read pyproject.toml: write it as --chain-report={report}"]
    )
    joined.stdout.no_fnmatch_line("*did not read*")

    pytester.makepyprojecttoml("[tool.chainjig.fuzz]\nruns = 5")
    refused = pytester.runpytest("--chain-report", report)
    assert refused.ret == pytest.ExitCode.USAGE_ERROR
    refused.stderr.fnmatch_lines(["*did not read pyproject.toml: write it as*"])
