import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from chainjig.ton import Sandbox, TransactionFailed
from chainjig.ton.sandbox.chain import harness_of
from chainjig.ton.threads import in_turn

COUNTER = Path(__file__).parents[2] / "examples/ton/contracts/counter.tolk"
SPINNER = """
fun onInternalMessage(in: InMessage) {}
get fun spin(n: int): int { var sum = 0; repeat (n) { sum += 1; } return sum; }
"""


def together(work, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def count_to_ten(ton, name):
    owner = ton.treasury(name)
    counter = ton.deploy(COUNTER, {"owner": owner, "count": 0})
    for expected in range(1, 11):
        trace = owner.send(counter, counter.messages.Increase(by=1))
        assert (counter.get.current(), trace.transactions[0].message.by) == (expected, 1)
    return counter.storage.count


def test_threads_share_a_chain(ton):
    assert together(lambda n: count_to_ten(ton, f"owner {n}")) == [10] * 4


def test_no_message_to_one_contract_is_lost(ton):
    alice = ton.treasury("alice")
    counter = ton.deploy(COUNTER, {"owner": alice, "count": 0})

    def work(n):
        for _ in range(25):
            alice.send(counter, counter.messages.Increase(by=1))
        return ton.history()

    assert all("Increase(by=1)" in history for history in together(work))
    assert counter.get.current() == 100


def test_each_thread_may_have_a_chain_and_a_compiler_of_its_own(project):
    def work(n):
        with Sandbox() as ton:
            source = project(f"c{n}.tolk", f"{SPINNER}get fun own() {{ return {n}; }}")
            return ton.deploy(source).get.own(), count_to_ten(ton, "alice")

    assert together(work) == [(n, 10) for n in range(4)]


def test_threads_read_one_failure_at_once(ton):
    counter = ton.deploy(COUNTER, {"owner": ton.treasury("alice")})
    with pytest.raises(TransactionFailed) as caught:
        ton.treasury("bob").send(counter, counter.messages.Reset())
    limit = sys.getrecursionlimit()
    (text,) = set(together(lambda n: str(caught.value), 8))
    assert "counter.tolk:" in text
    assert sys.getrecursionlimit() == limit


def test_closing_neither_waits_for_a_call_nor_harms_it(ton, project):
    spinner = ton.deploy(project("c.tolk", SPINNER))
    inside, closed = threading.Event(), threading.Event()
    emulator = harness_of(ton).network.emulator

    def work():
        process = emulator.process

        def hold():
            inside.set()
            assert closed.wait(60)
            return process.memory.read_string(process.new_string(b"alive"))

        return in_turn(hold), spinner.get.spin(1000)

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        assert inside.wait(60)
        ton.close()
        closed.set()
    assert result.result() == (b"alive", 1000)


def test_a_small_stack_is_enough_for_the_engines(project):
    project("deep.tolk", f"fun main() {{ return {'(' * 50_000}1{')' * 50_000}; }}")
    script = """
import threading
from chainjig.ton import CompileError, Sandbox

def work():
    try:
        ton.compile("deep.tolk")
    except CompileError as error:
        print(error, threading.stack_size())

ton = Sandbox()
threading.stack_size(2**18)
(thread := threading.Thread(target=work)).start()
thread.join()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "nests too deeply" in done.stdout
    assert done.stdout.split()[-1] == str(2**18)


def test_a_thread_may_go_on_after_its_script_has_ended(project):
    script = """
import threading
from chainjig.ton import Sandbox

def work():
    threading.main_thread().join()
    print(alice.send(alice).transactions[0].success)

alice = Sandbox().treasury("alice")
alice.send(alice)
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
