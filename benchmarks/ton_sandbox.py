"""Measures TON tests in Python against their targets. Exits with 1 if one is missed.

Needs Node and npm, and Linux for its figures of memory.
"""

import argparse
import base64
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Scratch, plot, report

from chainjig.ton import Sandbox, to_nano
from chainjig.ton.packages import sandbox_package

EXAMPLE = Path(__file__).parent.parent / "examples/ton"
TRANSFERS, ACCOUNTS, TRANSACTIONS = 100, 10_000, 100_000
VALUE = to_nano("0.1")


class Token:
    """The example's. A transfer is four transactions, counting that of the sender's treasury."""

    def __init__(self, holders):
        ton = self.ton = Sandbox(EXAMPLE)
        self.code = ton.compile("contracts/token/wallet.tolk")
        people = [ton.treasury(f"holder {number}") for number in range(holders)]
        storage = {"admin": people[0], "walletCode": self.code}
        # It pays for the log of each mint.
        self.minter = ton.deploy("contracts/token/minter.tolk", storage, value=to_nano(100))
        wallets = []
        for person in people:
            trace = people[0].send(self.minter, self.minter.messages.Mint(to=person, amount=10**12))
            wallets.append(ton.at(trace.expect(message="Credit").to, self.code))
        self.wallet = wallets[0]
        self._turns = itertools.cycle(zip(people, wallets, people[1:] + people[:1], strict=True))

    def transfer(self, count):
        done = 0
        for sender, wallet, to in itertools.islice(self._turns, count):
            trace = sender.send(wallet, wallet.messages.Transfer(to=to, amount=1), value=VALUE)
            done += len(trace.transactions) + 1
        return done

    def rate(self):
        start = time.process_time()
        return self.transfer(TRANSFERS) / (time.process_time() - start)

    def microseconds(self, action, times=300):
        start = time.process_time()
        for _ in range(times):
            action()
        return (time.process_time() - start) / times * 1e6

    def snapshot_time(self):
        self.transfer(1)
        first = self.ton.snapshot()
        self.transfer(10)
        second, revert = self.ton.snapshot(), self.ton.revert
        return self.microseconds(lambda: (self.ton.snapshot(), revert(first), revert(second)), 2000)


class Node:
    def __init__(self, folder, token):
        sandbox = sandbox_package(EXAMPLE)
        packages = f"{sandbox.name}@{sandbox.version}", "@ton/core", "@ton/crypto"
        Scratch(folder).run("npm", "install", "--ignore-scripts", "--prefix", ".", *packages)
        script = shutil.copy(Path(__file__).with_name("node_transfers.js"), folder)
        codes = [base64.b64encode(one.code.to_boc()) for one in (token.minter.compiled, token.code)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(["node", script, *codes], **pipes)
        # V8 optimises the emulator as it runs.
        self.rate(5 * TRANSFERS)

    def rate(self, count=TRANSFERS):
        """By the smaller of its two times: its helper threads add CPU, and other jobs add delay."""
        print(count, file=self.process.stdin, flush=True)
        done, *seconds = map(float, self.process.stdout.readline().split())
        assert done == 4 * count
        return done / min(seconds)


def in_turns(first, second, rounds):
    rows = [(a, b, a / b) for a, b in ((first(), second()) for _ in range(rounds))]
    return map(statistics.median, zip(*rows, strict=True))


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure(folder, rounds):
    small = Token(2)
    node = Node(folder, small)
    with node.process:
        ours, theirs, ratio = in_turns(small.rate, node.rate, rounds)
    figure = f"{ours:,.0f} transactions a second, {ratio:.2f} times @ton/sandbox's {theirs:,.0f}"
    plot("TON token transfers, against @ton/sandbox", ratio)
    yield report("token transfers", figure, "2 times", ratio >= 2)
    print(f"       a get-method: {small.microseconds(small.wallet.get.balance):,.0f} µs")

    before, done = megabytes(), 0
    while done < TRANSACTIONS:
        done += small.transfer(TRANSFERS)
    after = megabytes()
    figure = f"from {before:.1f} MB to {after:.1f} MB"
    yield report(f"memory over {done:,} transactions", figure, "5 MB more", after - before <= 5)

    # Each holder is a treasury and a token wallet, and all take turns to send.
    large = Token(ACCOUNTS // 2)
    many, _, ratio = in_turns(large.rate, small.rate, rounds)
    figure = f"{many:,.0f} transactions a second, {ratio:.2f} of the rate with 4"
    yield report(f"{ACCOUNTS:,} accounts", figure, "0.9", ratio >= 0.9)
    many, few, ratio = in_turns(large.snapshot_time, small.snapshot_time, rounds)
    figure = f"{many:.1f} µs with {ACCOUNTS:,} accounts, {few:.1f} µs with 4"
    yield report("a snapshot and two reverts", figure, "at most 2 times", ratio <= 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=15, help="turns on each side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = list(measure(folder, options.rounds))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
