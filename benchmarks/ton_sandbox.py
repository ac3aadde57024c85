"""Measures TON tests in Python against their targets. Exits with 1 if one is missed.

Needs Node and npm, and Linux for its figures of memory.
"""

import argparse
import base64
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, Scratch, both_sides, in_turns, is_long_run, plot, report
from ton_work import EXAMPLE, SENDS, Token, work

from chainjig.ton.packages import sandbox_package


class Node:
    """The same messages to the same code, on @ton/sandbox."""

    def __init__(self, folder, name):
        script = shutil.copy(HERE / "node_sends.js", folder)
        codes = [base64.b64encode(code.code.to_boc()) for code in work(name).codes]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(["node", script, name, *codes], **pipes)
        self._each = work(name).send(1)
        # V8 optimises the emulator as it runs.
        self.rate(5 * SENDS)

    def rate(self, count=SENDS):
        """By the smaller of its two times: its helper threads add CPU, and other jobs add delay."""
        print(count, file=self.process.stdin, flush=True)
        done, *seconds = map(float, self.process.stdout.readline().split())
        assert done == self._each * count
        return done / min(seconds)


def against_node(folder, rounds):
    sandbox = sandbox_package(EXAMPLE)
    packages = f"{sandbox.name}@{sandbox.version}", "@ton/core", "@ton/crypto"
    Scratch(folder).run("npm", "install", "--ignore-scripts", "--prefix", ".", *packages)
    for name, target in ("token", 5), ("counter", 4.5):
        node = Node(folder, name)
        with node.process:
            ours, theirs, ratio = in_turns(work(name).rate, node.rate, rounds)
        plot(f"TON transactions of a {name}, against @ton/sandbox", ratio)
        figure = f"{ours:,.0f} a second, {ratio:.1f} times @ton/sandbox's {theirs:,.0f}"
        label = f"TON transactions of the {name}"
        yield report(label, figure, f"{target} times", ratio >= target, headline=True)


def against_the_release(rounds):
    with both_sides("ton_work") as sides:

        def compare(function, *arguments):
            calls = [lambda side=side: getattr(side, function)(*arguments) for side in sides]
            new, old, ratio = in_turns(*calls, rounds)
            return f"{new * 1e6:,.1f} µs, {ratio:.2f} of the release's {old * 1e6:,.1f}", ratio

        for name in "token", "counter":
            figure, ratio = compare("get_seconds", name)
            label = f"a get-method of the {name}"
            yield report(label, figure, "a third", ratio <= 1 / 3, headline=True)
        for label, function in (
            ("a transaction that loops 400 times", "long_transaction_seconds"),
            ("a snapshot and two reverts", "snapshot_seconds"),
        ):
            figure, ratio = compare(function)
            yield report(label, figure, "no slower", ratio <= 1.05)


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def at_scale(rounds):
    accounts, transactions = 10_000, 100_000 if is_long_run() else 30_000
    small, before, done = work("token"), megabytes(), 0
    while done < transactions:
        done += small.send(SENDS)
    after = megabytes()
    figure = f"from {before:.1f} MB to {after:.1f} MB"
    yield report(f"memory over {done:,} transactions", figure, "5 MB more", after - before <= 5)

    # Each holder is a treasury and a token wallet, and all take turns to send.
    large = Token(accounts // 2)
    many, _, ratio = in_turns(large.rate, small.rate, rounds)
    figure = f"{many:,.0f} a second, {ratio:.2f} of the rate with 4"
    yield report(f"transactions among {accounts:,} accounts", figure, "0.9", ratio >= 0.9)
    many, _, ratio = in_turns(large.snapshot_seconds, small.snapshot_seconds, rounds)
    figure = f"{many * 1e6:.1f} µs, {ratio:.2f} times that with 4"
    label = f"a snapshot and two reverts among {accounts:,} accounts"
    yield report(label, figure, "at most 2 times", ratio <= 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=11, help="turns on each side")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        met = [*against_node(folder, rounds), *against_the_release(rounds), *at_scale(rounds)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
