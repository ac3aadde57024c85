"""What reaches the terminal from a test, whatever its chain."""

import json
import shutil
import sys
from pathlib import Path

import pytest

NOTICES = """
    import pytest
    from chainjig.core.run import notice

    @pytest.fixture(scope="module")
    def shared():
        notice("from a shared fixture")

    def test_a(shared): notice("its own")
    def test_b(request): request.getfixturevalue("shared")
    def test_c(shared): pass
    def test_quiet(): pass
"""
SAVED = Path(".chainjig/failures")


@pytest.fixture
def run(pytester):
    def run(text, *options):
        pytester.makepyfile(test_it=text)
        return pytester.runpytest_subprocess(*options)

    return run


def save_failure(name):
    (SAVED / name).parent.mkdir(parents=True, exist_ok=True)
    (SAVED / name).write_text(json.dumps({"format": 1, "failures": []}))


@pytest.mark.parametrize("options", [(), ("-n", "2")])
def test_a_notice_names_each_test_that_rests_on_it(run, options):
    result = run(NOTICES, *options)
    result.assert_outcomes(passed=4)
    lines = [
        "   3 x from a shared fixture",
        "       in test_it.py::test_a",
        "       in test_it.py::test_b",
        "       and in 1 more: -v names them",
        "   1 x its own",
        "       in test_it.py::test_a",
    ]
    result.stdout.fnmatch_lines(lines, consecutive=True)


def test_strict_notices_fail_those_tests_and_no_others(run, pytester):
    pytester.makepyfile(
        test_imports="from chainjig.core.run import notice\nnotice('at import')\n"
        "def test_d(): pass\ndef test_e(): pass"
    )
    result = run(NOTICES, "--strict-notices", "--junitxml=report.xml")
    result.assert_outcomes(passed=1, failed=5)
    result.stdout.no_fnmatch_line("FAILED *test_quiet*")
    assert Path("report.xml").read_text().count("from a shared fixture") >= 3


@pytest.mark.parametrize("options", [(), ("-n", "2")])
def test_a_saved_failure_with_no_test_is_reported(run, options):
    owned = "test_a.json", "test_a%232.json", "TestIt.test_b%5B1%5D.json"
    for name in (*owned, "test_old.json"):
        save_failure(f"test_it.py/{name}")
    save_failure("test_moved.py/test_a.json")
    text = """
        import pytest
        def test_a(): pass
        class TestIt:
            @pytest.mark.parametrize("n", [1])
            def test_b(self, n): pass
    """
    result = run(text, "-k", "test_a", *options)
    reported = [line.split()[2] for line in result.outlines if "belongs to no test" in line]
    orphans = "test_it.py/test_old.json", "test_moved.py/test_a.json"
    assert (result.ret, reported) == (0, [str(SAVED / name) for name in orphans])
    assert run(text, "--strict-notices", *options).ret == pytest.ExitCode.TESTS_FAILED


def test_a_saved_failure_is_no_orphan_when_its_test_was_only_not_collected(run, pytester):
    save_failure("test_it.py/test_b.json")
    save_failure("test_other.py/test_a.json")
    pytester.makepyfile(test_other="def test_a(): pass")
    result = run("def test_a(): pass\ndef test_b(): pass", "test_it.py::test_a", "--strict-notices")
    assert result.ret == 0


def test_a_stale_sequence_is_reported_beside_a_chains_own_notice(run, source, pytester):
    shutil.copy(Path(__file__).parents[2] / "benchmarks/planted/contracts/ledger.py", ".")
    (SAVED / "test_it.py").mkdir(parents=True)
    stale = {"format": 1, "failures": [{"seed": 1, "inputs": [{"Ledger.gone": {}}]}]}
    (SAVED / "test_it.py/test_it.json").write_text(json.dumps(stale))
    result = run("""
        from chainjig.core.run import notice

        def test_it(direct_deploy, explore):
            notice("another")
            explore(direct_deploy("ledger.py"), invariant=lambda: True, runs=2)
    """)
    result.stdout.fnmatch_lines_random(["*1 x another", "*1 x *no longer fits*", "*1 passed*"])


@pytest.mark.parametrize("options", [("--showlocals",), ("--tb=native",), ("-n", "1")])
def test_a_known_key_reaches_no_part_of_a_report(run, monkeypatch, options):
    monkeypatch.setenv("SERVICE", "https://service.example/v2/DUMMYKEY123")
    result = run(
        """
        import logging, os, warnings, pytest
        from chainjig.core.net import Url
        from chainjig.core.run import notice

        def test_fails(record_property):
            url = str.__str__(Url(os.environ["SERVICE"]))
            print(url), logging.error(url), notice(url), record_property("url", url)
            warnings.warn(url)
            raise ExceptionGroup(url, [ValueError(url)]) from KeyError(url)

        def test_skips():
            pytest.skip(Url(os.environ["SERVICE"]))

        def test_expected():
            pytest.xfail(Url(os.environ["SERVICE"]))
        """,
        *("-rA", "--junitxml=report.xml", "-o", "junit_logging=all", *options),
    )
    result.assert_outcomes(failed=1, skipped=1, xfailed=1)
    assert "DUMMY" not in result.stdout.str() + Path("report.xml").read_text()
    result.stdout.fnmatch_lines(["*service.example/v2/<hidden part of a URL>*"])


def test_a_known_key_is_hidden_in_objects_and_cut_values(run, monkeypatch):
    monkeypatch.setenv("SERVICE", "https://service.example/v2/DUMMYKEY-0123456789-ZZZ")
    result = run(
        """
        import collections, os, warnings
        from chainjig.core.net import Url

        def test_fails(record_property):
            url = str.__str__(Url(os.environ["SERVICE"]))
            record_property("error", ValueError(url))
            record_property("table", collections.defaultdict(list))
            warnings.warn(UserWarning(url.encode()))
            assert url == url.rpartition("/")[2] + "/and/a/long/ending"
        """,
        "--junitxml=report.xml",
    )
    result.assert_outcomes(failed=1)
    shown = result.stdout.str() + Path("report.xml").read_text()
    assert "DUMMY" not in shown
    assert "ZZZ" not in shown


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="subtests came with pytest 9")
@pytest.mark.parametrize("options", [(), ("-n", "1")])
def test_a_known_key_reaches_no_subtest_report(run, monkeypatch, options):
    monkeypatch.setenv("SERVICE", "https://service.example/v2/DUMMYKEY123")
    result = run(
        """
        import logging, os
        from chainjig.core.net import Url

        def test_fails(subtests):
            url = str.__str__(Url(os.environ["SERVICE"]))
            with subtests.test(url, url=url):
                print("printed", url), logging.error(url)
                assert False
        """,
        *options,
    )
    assert "DUMMY" not in result.stdout.str()
    result.stdout.fnmatch_lines(["printed *<hidden part of a URL>", "SUBFAILED*<hidden *"])


def test_the_saved_failure_of_a_file_with_no_test_left_is_reported(run):
    (SAVED / "test_it.py").mkdir(parents=True)
    (SAVED / "test_it.py/test_moved.json").write_text("{}")
    run("moved = True").stdout.fnmatch_lines(["*test_moved.json belongs to no test*"])


def test_calls_that_cannot_be_shown_do_not_end_the_run(run):
    result = run("""
        from unittest.mock import Mock
        from chainjig.core.run import current_run

        def test_fails():
            broken = {"calls.side_effect": ValueError("too large"), "take_unmet.return_value": []}
            current_run().watch(Mock(chain="Any", outlives_tests=False, **broken))
            assert not "this"

        def test_next(): pass
    """)
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["The calls cannot be shown:  ValueError('too large')"])


@pytest.mark.parametrize("options", [(), ("--cov",)])
def test_a_project_with_no_chain_meets_no_private_name(run, pytester, options):
    """A profiler sees each of our functions that runs."""
    pytester.makepyfile(
        watch="""
        import atexit, sys
        used = set()

        def note(frame, event, value):
            if event == "call" and str(frame.f_globals.get("__name__")).startswith("chainjig"):
                used.add(frame.f_globals["__name__"] + "." + frame.f_code.co_name)

        sys.setprofile(note)
        atexit.register(lambda: print("used", *used))
        """,
        test_it="""
        import hypothesis, hypothesis.strategies, pytest

        @pytest.fixture(scope="module")
        def shared(): return 1

        @hypothesis.settings(max_examples=2, deadline=None)
        @hypothesis.given(hypothesis.strategies.none())
        def test_given(shared, nothing): assert shared
        """,
    )
    script = "import watch, pytest, sys; sys.exit(pytest.main(sys.argv[1:]))"
    result = pytester.run(sys.executable, "-c", script, *options)
    used = result.outlines[-1].split()
    assert (result.ret, "chainjig.plugin.results.pytest_configure" in used) == (0, True)
    assert [name for name in used if "internals." in name and "<module>" not in name] == []
