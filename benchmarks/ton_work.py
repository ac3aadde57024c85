"""The work that ton_sandbox.py times. It uses only names that the released commit has too."""

import functools
import itertools
import time
from pathlib import Path

from harness import cpu_seconds

from chainjig.ton import Sandbox, to_nano

HERE = Path(__file__).parent
EXAMPLE = HERE.parent / "examples/ton"
SENDS, VALUE = 100, to_nano("0.1")


class Work:
    """Messages to some contracts. Each send has a transaction of the sender's treasury too."""

    def send(self, count):
        """Send this many messages, and give the number of transactions."""
        return sum(len(self.send_next().transactions) + 1 for _ in range(count))

    def rate(self):
        """Give the transactions in a second of CPU time."""
        start = time.process_time()
        return self.send(SENDS) / (time.process_time() - start)


class Token(Work):
    """The example's token. A transfer is four transactions."""

    def __init__(self, holders=2):
        ton = self.ton = Sandbox(EXAMPLE)
        code = ton.compile("contracts/token/wallet.tolk")
        people = [ton.treasury(f"holder {number}") for number in range(holders)]
        storage = {"admin": people[0], "walletCode": code}
        # It pays for the log of each mint.
        minter = ton.deploy("contracts/token/minter.tolk", storage, value=to_nano(100))
        wallets = []
        for person in people:
            trace = people[0].send(minter, minter.messages.Mint(to=person, amount=10**12))
            wallets.append(ton.at(trace.expect(message="Credit").to, code))
        self.codes, self.get = (minter.compiled, code), lambda: wallets[0].get.balance()
        self._turns = itertools.cycle(zip(people, wallets, people[1:] + people[:1], strict=True))

    def send_next(self):
        sender, wallet, to = next(self._turns)
        return sender.send(wallet, wallet.messages.Transfer(to=to, amount=1), value=VALUE)

    def snapshot_seconds(self):
        self.send(1)
        first = self.ton.snapshot()
        self.send(10)
        second, revert = self.ton.snapshot(), self.ton.revert
        return cpu_seconds(lambda: (self.ton.snapshot(), revert(first), revert(second)), 5000)


class Counter(Work):
    """The example's counter. An increase is two transactions."""

    def __init__(self):
        ton = Sandbox(EXAMPLE)
        self._alice = ton.treasury("alice")
        self._counter = ton.deploy("contracts/counter.tolk", {"owner": self._alice})
        self.codes, self.get = (self._counter.compiled,), lambda: self._counter.get.current()

    def send_next(self):
        return self._alice.send(self._counter, self._counter.messages.Increase(by=1), value=VALUE)


@functools.cache
def work(name):
    return {"token": Token, "counter": Counter}[name]()


def get_seconds(name):
    """Time a get-method. A message comes before each second call, and is not timed."""
    chosen = work(name)
    times = (chosen.send(1) and cpu_seconds(chosen.get, 2) for _ in range(SENDS))
    return sum(times) / SENDS


def snapshot_seconds():
    return work("token").snapshot_seconds()


@functools.cache
def _long_send():
    ton = Sandbox(HERE)
    alice, sums = ton.treasury("alice"), ton.deploy("contracts/sums.tolk", {"squares": {}})
    return lambda: alice.send(sums, sums.messages.Fill(count=400), value=to_nano(1))


def long_transaction_seconds():
    """Time a message that loops 400 times, and writes 40 entries of a map."""
    return cpu_seconds(_long_send(), 5)
