"""Contracts that misbehave, and tests of many times the usual size."""

import gc
import subprocess
import sys
import time
from traceback import extract_tb

import pytest

from chainjig.genlayer import MockNotFoundError, TimeLimitError

ASK = "return gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(arg))"


def test_endless_recursion_reverts_with_a_short_traceback(contract):
    c = contract("self.depth += 1\nself.run()", "depth: u32")
    with pytest.raises(RecursionError) as failure:
        c.run()
    assert (c.depth, len(extract_tb(failure.tb)) < 60) == (0, True)


@pytest.mark.skipif(sys.platform == "win32", reason="memory is not watched there")
def test_a_call_that_eats_memory_is_ended_and_undone(project, source):
    hog = """
        class C(gl.Contract):
            n: u32
            def __init__(self): pass
            @gl.public.write
            def run(self):
                self.n, pile = 1, []
                while len(pile) < 10_000:
                    try: pile.append(b"x" * 100_000), sum(range(2000))
                    except BaseException: pass
    """
    project("hog.py", source(hog))
    # A process of its own, as a peak never comes down.
    script = """if True:
        from chainjig.genlayer import MemoryLimitError, direct
        from chainjig.genlayer.vm import watchdog
        watchdog.MEMORY_LIMIT, vm = 2**27, direct.DirectVM()
        vm.time_limit, c = 60, vm.deploy("hog.py")
        try: c.run()
        except MemoryLimitError as error: print(c.n, error)
    """
    # Linux starts a child's peak at its parent's size, so a small one goes between.
    between = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]])"
    shown = subprocess.check_output([sys.executable, "-c", between, script], text=True)
    assert shown.startswith(
        "0 The call took this process past 0.125 GB of memory. It was at hog.py"
    )


@pytest.mark.parametrize("at_top", [False, True])
def test_the_interpreters_settings_last_for_one_call(contract, at_top):
    def settings():
        return sys.getrecursionlimit(), sys.get_int_max_str_digits(), gc.isenabled()

    before = settings()
    change = (
        "import gc, sys; sys.setrecursionlimit(7777); sys.set_int_max_str_digits(0); gc.disable()"
    )
    read = "return sys.getrecursionlimit()"
    c = contract(read, top=change) if at_top else contract(f"{change}\n{read}")
    assert (c.run(), c.run(), settings()) == (7777, 7777, before)


def test_the_time_limit_spares_the_finaliser_of_a_tests_object(contract, direct_vm, request):
    # Hypothesis leaves a callback, in which a loop that only collects would always be found.
    request.addfinalizer(lambda left=list(gc.callbacks): gc.callbacks.extend(left))
    gc.callbacks.clear()

    class Slow:
        def __del__(self):
            until = time.process_time() + 0.3
            while time.process_time() < until:
                pass
            finished.append(True)

    c, finished = contract("import gc\nwhile True: gc.collect()"), []
    direct_vm.time_limit = 0.01
    gc.collect()
    cycle = Slow()
    cycle.itself, cycle = cycle, None
    with pytest.raises(TimeLimitError):
        c.run()
    assert finished == [True]


def test_a_call_prints_a_megabyte_at_most(contract, capsys):
    c = contract("for _ in range(arg): print('x' * 1023)")
    c.run(5000)
    assert len(capsys.readouterr().out) == 2**20 + 1024
    c.run(1)
    assert len(capsys.readouterr().out) == 1024


def test_many_copies_of_a_contract_get_their_own_addresses(project, source, direct_vm):
    path = project("c.py", source("class C(gl.Contract):\n    def __init__(self): pass"))
    first = [direct_vm.deploy(path).address for _ in range(5)]
    saved = direct_vm.snapshot()
    later = [direct_vm.deploy(path).address for _ in range(100)]
    direct_vm.revert(saved)
    assert (len({*first, *later}), direct_vm.deploy(path).address) == (105, later[0])


def test_a_long_prompt_meets_wildcards_and_many_mocks(contract, direct_vm):
    c, page = contract(ASK), "word " * 40_000
    for number in range(200):
        direct_vm.mock_llm(f"{'(?s)' * (number % 2)}.*question {number};.*", str(number))
    assert c.run(f"{page}question 199;") == "199"
    with pytest.raises(MockNotFoundError, match=r"nearest is .*question 198;.*\(\?i\) in front"):
        c.run(f"{page}QUESTION 198;")


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [(".*", True), (".*?b", True), (".*+b", False), (".*c", False), ("(?i).*B", True)],
)
def test_a_leading_wildcard_keeps_its_meaning(direct_vm, pattern, matches):
    direct_vm.mock_llm(pattern, "yes")
    assert (direct_vm._match_llm_mock("ab") == "yes") is matches
