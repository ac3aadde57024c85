import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from chainjig.wasm.signals import interrupts_held


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGALRM])
def test_an_interrupt_waits_for_the_end_of_the_outer_block(number):
    events = []

    def handler(*_):
        events.append("handled")

    before = signal.signal(number, handler)
    try:
        with interrupts_held():
            with interrupts_held():
                signal.raise_signal(number)
            events.append("finished")
        assert (events, signal.getsignal(number)) == (["finished", "handled"], handler)
    finally:
        signal.signal(number, before)


def test_other_threads_may_hold_too():
    def work():
        with interrupts_held():
            return "done"

    with ThreadPoolExecutor() as pool:
        assert pool.submit(work).result() == "done"
