import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from chainjig.genlayer import Address

LEDGER = """
    class Tally(gl.Contract):
        total: u32
        by: TreeMap[Address, u32]

        def __init__(self): pass

        @gl.public.write.payable
        def add(self, fail=False):
            self.total += 1000
            gl.eq_principle.strict_eq(lambda: sum(range(50)))
            assert not fail
            self.total -= 999
            sender = gl.message.sender_address
            self.by[sender] = self.by.get(sender, 0) + 1
            gl.advanced.emit_raw_event([], {})
"""
SENDERS = [Address(bytes([number]) * 20) for number in range(1, 5)]


@pytest.fixture
def in_threads():
    """Runs a function for each sender at once, with threads that switch often."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(len(SENDERS)) as pool:
        yield lambda work: list(pool.map(work, SENDERS))
    sys.setswitchinterval(interval)


def test_calls_from_threads_are_settled_in_turn(deploy, direct_vm, in_threads):
    tally = deploy(LEDGER)
    direct_vm.value = 2

    def work(sender):
        for turn in range(40):
            with direct_vm.prank(sender):
                tally.add()
                with direct_vm.expect_revert():
                    tally.add(fail=True)
            direct_vm.deal(sender, turn)
            direct_vm.mock_llm(f"{sender} {turn}", "answer")
            assert tally.total < 1000
            assert direct_vm.balance_of(sender) == turn

    in_threads(work)
    assert dict(tally.by) == dict.fromkeys(SENDERS, 40)
    assert (tally.total, tally.balance, len(direct_vm.events)) == (160, 640, 160)
    assert len(direct_vm._llm_mocks) == 160


def test_the_tests_prank_holds_for_its_threads(deploy, direct_vm, in_threads):
    tally = deploy(LEDGER)
    with direct_vm.prank(SENDERS[0]):
        in_threads(lambda _: tally.add())
    assert dict(tally.by) == {SENDERS[0]: 4}


def test_deploys_from_threads_get_addresses_of_their_own(project, source, direct_vm, in_threads):
    path = project("tally.py", source(LEDGER))
    made = in_threads(lambda _: [direct_vm.deploy(path).address for _ in range(10)])
    assert len({address for addresses in made for address in addresses}) == 40
