"""Whole runs of `--mutate` on GenLayer contracts."""

import subprocess
from importlib.util import find_spec

import pytest

from chainjig.mutate.campaign import _CONTRACT

ADDS = """
def test_adds(direct_deploy):
    vault = direct_deploy("contracts/vault.py")
    vault.add(2)
    assert vault.get() == 2
"""
RESETS = """
def test_resets(direct_deploy):
    vault = direct_deploy("contracts/vault.py")
    vault.add(1)
    vault.reset()
    vault.get()
"""
ADD, SUM, CHECK, RESET = (12, "store"), (12, "arithmetic"), (17, "sender check"), (19, "store")


def files_in(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_survivors_are_listed_gravest_first_with_what_the_tests_saw(mutate, vault):
    before = vault.read_bytes(), vault.stat().st_mtime_ns
    run = mutate(ADDS + RESETS)

    assert run.exit == 0
    assert run.text.partition("= mutants =")[2].splitlines()[1:-1] == [
        "contracts/vault.py:17: sender check, survived",
        "  - if gl.message.sender_address != self.owner:",
        "  + if False:",
        "  reached by tests/test_it.py::test_resets",
        "",
        "contracts/vault.py:19: store, survived",
        "  - self.total = 0",
        "  + pass",
        "  tests/test_it.py::test_resets saw a different result and asserted nothing:",
        "    get() was 1, in place of 0",
        "  reached by tests/test_it.py::test_resets",
        "",
        "Mutation score 66.6%: 4 killed, 2 survived, 0 not covered.",
    ]
    assert "2 passed" in run.text
    assert (vault.read_bytes(), vault.stat().st_mtime_ns) == before


@pytest.mark.parametrize(("minimum", "status"), [("33", 0), ("34%", 1)])
def test_lines_that_no_test_runs_count_against_the_minimum(mutate, vault, minimum, status):
    run = mutate(ADDS, "--mutate-min", minimum)
    assert (run.statuses[ADD], run.statuses[CHECK]) == ("killed", "not covered")
    assert run.exit == status


def test_a_failing_suite_gets_no_score(mutate, vault):
    run = mutate(ADDS.replace("== 2", "== 3"))
    assert (run.exit, run.mutants) == (1, [])
    assert "No mutation score: the tests must pass" in run.text


def test_a_suite_with_no_contract_does_not_pass_the_gate(mutate):
    run = mutate("def test_nothing(): pass", "--mutate-min", "50")
    assert run.exit == 1
    assert "run no GenLayer or Tolk source" in run.text


def test_mutants_reach_the_tests_that_load_a_set_up(mutate, vault):
    run = mutate("""
        def filled(vm):
            vault = vm.deploy("contracts/vault.py")
            vault.add(2)
            return vault

        def test_first(direct_vm):
            direct_vm.load_fixture(filled)

        def test_second(direct_vm):
            assert direct_vm.load_fixture(filled).get() == 2
    """)
    (added,) = (mutant for mutant in run.mutants if (mutant.line, mutant.operator) == ADD)
    assert added.killed_by == "tests/test_it.py::test_second"


@pytest.mark.parametrize("scope", ["module", "session"])
def test_a_test_kills_through_what_another_left_in_a_wide_fixture(mutate, vault, scope):
    run = mutate(f"""
        import pytest
        from chainjig.genlayer import DirectVM

        @pytest.fixture(scope="{scope}")
        def vault():
            return DirectVM().deploy("contracts/vault.py")

        def test_works(vault):
            vault.add(5)
            vault.reset()

        def test_nothing_is_left(vault):
            assert vault.get() == 0
    """)
    assert (run.statuses[RESET], run.statuses[ADD]) == ("killed", "survived")


def test_a_test_that_rests_on_an_earlier_one_is_run_with_it(mutate, vault):
    run = mutate("""
        from chainjig.genlayer import DirectVM

        KEPT = {}

        def test_deploys():
            KEPT["vault"] = DirectVM().deploy("contracts/vault.py")
            KEPT["vault"].add(4)

        def test_reads():
            assert KEPT.pop("vault").get() == 4
    """)
    assert run.statuses[ADD] == "killed"


def test_a_contract_that_another_deploys_is_mutated(mutate, vault, write, source):
    factory = """
        class Factory(gl.Contract):
            def __init__(self): pass

            @gl.public.write
            def make(self, code: bytes) -> Address:
                return gl.deploy_contract(code=code, salt_nonce=1)

            @gl.public.write
            def fill(self, child: Address):
                gl.get_contract_at(child).emit().add(3)

            @gl.public.view
            def read(self, child: Address) -> int:
                return gl.get_contract_at(child).view().get()
    """
    write("factories/factory.py", source(factory))
    run = mutate("""
        from pathlib import Path

        def test_child(direct_deploy):
            factory = direct_deploy("factories/factory.py")
            child = factory.make(Path("contracts/vault.py").read_bytes())
            factory.fill(child)
            assert factory.read(child) == 3
    """)
    assert (run.statuses[ADD], run.statuses[CHECK]) == ("killed", "not covered")


def test_a_copy_that_a_test_builds_stands_for_its_source(mutate, vault):
    run = mutate("""
        from pathlib import Path

        def test_copy(direct_deploy, tmp_path):
            header, rest = Path("contracts/vault.py").read_text().split("\\n", 1)
            (tmp_path / "built.py").write_text(f"{header}\\n\\nBUILT = 1\\n{rest}")
            vault = direct_deploy(tmp_path / "built.py")
            assert vault.add(2) == 2
    """)
    assert {mutant.file for mutant in run.mutants} == {"contracts/vault.py"}
    assert (run.statuses[ADD], run.statuses[CHECK]) == ("killed", "not covered")


@pytest.mark.skipif(not find_spec("genlayer_py"), reason="needs genlayer-py")
def test_the_embedded_network_starts_over_for_each_mutant(pytester, vault, write):
    tests = """
        from gltest import get_contract_factory
        from gltest.helpers import load_fixture

        def deployed():
            return get_contract_factory("Vault").deploy()

        def test_adds(gl_client, default_account):
            vault = load_fixture(deployed)
            vault.add(args=[2]).transact()
            assert vault.get().call() == 2
            assert gl_client.get_current_nonce(default_account.address) == 2
    """
    write("tests/test_it.py", tests)
    result = pytester.runpytest_subprocess("--mutate")
    result.stdout.fnmatch_lines(["Mutation score 33.3%: 2 killed, 1 survived, 3 not covered."])


@pytest.mark.parametrize(
    ("tests", "problem"),
    [
        (
            """
            from chainjig.genlayer import DirectVM
            VAULT = DirectVM().deploy("contracts/vault.py")
            def test_shared(direct_deploy):
                direct_deploy("contracts/vault.py")
                VAULT.add(1)
            """,
            "test_shared runs a build of contracts/vault.py that was made earlier",
        ),
        (
            "RUNS = []" + ADDS + "    RUNS.append(1)\n    assert len(RUNS) == 1",
            "test_adds passed, and failed when it was run again with no mutant",
        ),
        (
            "RUNS = []" + ADDS + "    RUNS.append(1)\n    assert len(RUNS) < 4 or len(RUNS) % 2",
            "It may be flaky",
        ),
        (
            "BUSY = []"
            + ADDS.replace("    vault.add", "    assert not BUSY; BUSY.append(1); vault.add")
            + "    BUSY.clear()",
            "It may be flaky, or keep state outside its fixtures",
        ),
    ],
    ids=["deployed at import", "passes once", "flaky", "broken by a mutant"],
)
def test_tests_that_would_give_a_wrong_score_give_none(mutate, vault, tests, problem):
    run = mutate(tests)
    assert problem in run.text
    assert (run.summary.score, run.exit) == (None, 1)


@pytest.mark.parametrize("loop", ["vault.fill(2)", "while vault.add(1) < 2: pass"])
def test_a_mutant_that_loops_is_ended(mutate, vault, monkeypatch, loop):
    monkeypatch.setattr("chainjig.plugin.reruns._SPARE", (0.1, 30))
    fills = """
    @gl.public.write
    def fill(self, level: int):
        while self.total < level:
            try:
                self.add(1)
            except:
                pass
"""
    vault.write_text(vault.read_text() + fills)
    run = mutate(ADDS.replace("vault.add(2)", loop))
    (endless,) = (mutant for mutant in run.mutants if (mutant.line, mutant.operator) == ADD)
    assert (endless.status, endless.detail) == ("killed", "The test did not end.")
    assert run.summary.score is not None


def test_a_result_that_follows_the_clock_is_no_difference(mutate, vault):
    stamp = """
    @gl.public.view
    def record(self, serial: int) -> dict:
        return {"at": gl.message_raw["datetime"], "serial": serial, "total": self.total}
"""
    vault.write_text(vault.read_text() + stamp)
    run = mutate("import time" + RESETS.replace("get()", "record(time.time_ns())"))
    seen = {mutant.line: list(mutant.differences.values()) for mutant in run.mutants}
    assert (seen[17], seen[19]) == ([], ["record()['total'] was 1, in place of 0"])


@pytest.mark.parametrize(
    "tests",
    [
        """
        import unittest
        from chainjig.genlayer import DirectVM

        class Test(unittest.TestCase):
            def test_adds(self):
                self.assertEqual(DirectVM().deploy("contracts/vault.py").add(2), 2)
        """,
        """
        import pytest

        @pytest.mark.xfail(strict=True)
        def test_adds(direct_deploy):
            assert direct_deploy("contracts/vault.py").add(2) == 0
        """,
        """
        import pytest, warnings

        class TestIt:
            @pytest.mark.filterwarnings("error")
            def test_adds(self, direct_deploy):
                assert not vars(self)
                self.total = direct_deploy("contracts/vault.py").add(2)
                if self.total != 2:
                    warnings.warn("wrong")
        """,
        pytest.param(
            """
            def test_adds(direct_deploy, subtests):
                with subtests.test():
                    assert direct_deploy("contracts/vault.py").add(2) == 2
            """,
            marks=pytest.mark.skipif(pytest.version_tuple < (9,), reason="needs subtests"),
        ),
    ],
    ids=["unittest", "xfail", "warning", "subtest"],
)
def test_every_way_to_fail_kills_and_none_shows_in_the_runs_own_results(mutate, vault, tests):
    run = mutate(tests)
    assert (run.statuses[ADD], run.statuses[8, "store"]) == ("killed", "survived")
    assert run.exit == 0


def test_searches_kill_and_save_nothing(mutate, vault, write, pytester):
    tests = """
        from hypothesis import given, settings, strategies

        @settings(max_examples=5)
        @given(strategies.integers(1, 9))
        def test_given(direct_deploy, amount):
            assert direct_deploy("contracts/vault.py").add(amount) == amount

        def test_explores(direct_deploy, explore):
            vault = direct_deploy("contracts/vault.py")
            vault.add(1)
            explore(
                vault,
                invariant=lambda: vault.get() == 1,
                arguments={"add": {"amount": [0]}},
                senders=[bytes(20)],
                runs=1,
                steps=30,
            )
    """
    write("tests/test_it.py", tests)
    before = files_in(pytester.path)
    run = pytester.runpytest_subprocess("--mutate", "-v", "-p", "no:cacheprovider")

    run.stdout.no_fnmatch_line("*vault.py:1[27]: [sa]*")
    run.stdout.fnmatch_lines(["Mutation score *"])
    left = files_in(pytester.path).keys() - before.keys()
    assert not [path for path in left if {".chainjig", "examples", "patches"} & {*path.parts}]


def test_a_mutant_asks_nobody_and_records_nothing(mutate, write, source, pytester, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "chainjig.genlayer.answers.llm.ask", lambda *args: asked.append(args) or "a"
    )
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    oracle = """
        class Oracle(gl.Contract):
            def __init__(self): pass

            @gl.public.write
            def ask(self, number: int) -> str:
                prompt = str(number + 1)
                return gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(prompt))
    """
    write("contracts/oracle.py", source(oracle))
    tests = "def test_asks(direct_deploy): direct_deploy('contracts/oracle.py').ask(1)"
    run = mutate(tests, "--nondet=record", "--nondet-model=any", "--nondet-samples=1")

    assert run.statuses[8, "arithmetic"] == "killed"
    assert len(asked) == len(list(pytester.path.glob("tests/recordings/*"))) == 1


def test_ctrl_c_gives_the_verdicts_so_far(mutate, vault):
    run = mutate(
        RESETS.replace("vault.get()", "if vault.get(): raise KeyboardInterrupt"), "--mutate-min=1"
    )
    assert (run.statuses[CHECK], run.exit) == ("survived", pytest.ExitCode.INTERRUPTED)
    assert "No mutation score: the run was interrupted." in run.text


def test_comments_and_settings_choose_the_mutants(mutate, vault, write):
    text = vault.read_text().replace("+= amount", "+= amount  # pragma: no mutate (store): why")
    vault.write_text(text)
    write("pyproject.toml", '[tool.chainjig.mutate]\nenable = ["number"]\ndisable = ["equality"]')
    run = mutate(ADDS)
    assert run.statuses.keys() == {(8, "store"), SUM, CHECK, RESET, (19, "number")}
    assert "Not counted: 1 excused." in run.text


def test_contracts_among_the_tests_and_omitted_ones_are_left_alone(mutate, vault, write):
    for name in ("tests/stub.py", "contracts/old/vault.py"):
        write(name, vault.read_text())
    write("pyproject.toml", '[tool.chainjig.mutate]\nomit = ["contracts/old/*"]')
    run = mutate(
        ADDS + "    direct_deploy('tests/stub.py'), direct_deploy('contracts/old/vault.py')"
    )
    assert {mutant.file for mutant in run.mutants} == {"contracts/vault.py"}
    assert "Not mutated, as they lie among the tests: tests/stub.py." in run.text


def test_omitting_every_contract_gives_no_score(mutate, vault, write):
    write("pyproject.toml", '[tool.chainjig.mutate]\nomit = ["*"]')
    assert "No mutation score: the setting `mutate.omit` leaves out" in mutate(ADDS).text


def test_only_changed_lines_are_mutated(mutate, vault, pytester):
    def git(*arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    old = vault.rename(vault.with_name("old name.py"))
    git("init"), git("add", "."), git("commit", "-m", "First"), git("branch", "base")
    old.write_text(old.read_text().replace("self.total = 0", "self.total = u256(0)"))
    git("mv", str(old), str(vault)), git("commit", "-am", "Second")
    assert mutate(ADDS, "--mutate-since=base").statuses.keys() == {RESET}

    run = mutate(ADDS, "--mutate-since=HEAD", "--mutate-min=100")
    assert (run.exit, run.mutants) == (0, [])
    assert "There is nothing to mutate in the lines changed since HEAD." in run.text
    assert "git knows no revision '--bogus'" in mutate(ADDS, "--mutate-since=--bogus").text

    vault.with_name("new.py").write_text(vault.read_text())
    run = mutate(ADDS, "--mutate-since=HEAD", "--mutate-min=1")
    assert run.exit == 1
    assert "contracts/new.py has changed, and no selected test judges it." in run.text

    git("rm", "--cached", str(vault))
    run = mutate(ADDS, "--mutate-since=HEAD")
    assert (run.exit, len(run.mutants)) == (0, 6)
    assert "vault.py has changed" not in run.text


@pytest.mark.parametrize(
    ("option", "settings", "error"),
    [
        ("--mutate-min=0.8", "", "must be a percentage from 1 to 100"),
        ("--nondet=live", "", "--mutate asks no live model"),
        ("-q", 'enable = ["strings"]', "has no operator 'strings'. Did you mean 'string'?"),
    ],
)
def test_bad_input_is_refused_before_any_test(mutate, write, option, settings, error):
    write("pyproject.toml", f"[tool.chainjig.mutate]\n{settings}")
    run = mutate(None, option)
    assert error in run.text
    assert run.exit == pytest.ExitCode.USAGE_ERROR


def test_workers_share_the_mutants_and_give_the_same_verdicts(mutate, vault):
    alone, shared = mutate(ADDS + RESETS), mutate(None, "-n", "2")
    assert (shared.mutants, shared.summary) == (alone.mutants, alone.summary)


def test_a_contract_that_is_edited_during_the_run_gets_no_score(mutate, vault):
    edits = """
    if vault.get():
        with open("contracts/vault.py", "a") as file:
            file.write("# edited")
"""
    run = mutate(RESETS + edits)
    assert "No mutation score: contracts/vault.py changed during the run" in run.text


def test_wide_fixtures_may_fail_when_a_kill_cuts_their_tests_short(mutate, vault):
    fixtures = """
import pytest

@pytest.fixture(scope="module", autouse=True)
def done(request):
    done = []
    for _ in range(2):
        request.addfinalizer(lambda: done or pytest.fail("not done"))
    return done
"""
    run = mutate(fixtures + ADDS + "def test_last(direct_deploy, done): done.append(1)")
    assert (run.statuses[ADD], run.exit) == ("killed", 0)


def test_a_survivor_shows_no_credential_of_its_line(mutate, vault):
    links = """
    @gl.public.view
    def link(self) -> str:
        return "https://example.com/?api_key=hunter" if self.total > 0 else ""
"""
    vault.write_text(vault.read_text() + links)
    run = mutate(ADDS, "-v")
    assert '+ return "https://example.com/?api_key=<hidden api_key>" if' in run.text
    assert "hunter" not in run.text + repr(run.mutants)


@pytest.mark.parametrize(
    ("text", "is_contract"),
    [
        ("class Vault(Owned, gl.Contract):", True),
        ("class Vault(\r\n    gl.contract.Contract,\r\n):", True),
        ("\ufefffun onInternalMessage(in: InMessage) {}", True),
        ("class Helper(gl.ContractAt):", False),
        ("// fun onInternalMessage(in: InMessage) {}", False),
    ],
)
def test_a_contract_that_no_test_runs_is_known_however_it_is_written(text, is_contract):
    assert bool(_CONTRACT.search(text.encode())) is is_contract
