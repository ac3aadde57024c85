"""Measures `explore` on planted bugs, guided and blind, and its speed. Exits with 1 on a miss."""

import argparse
import contextlib
import io
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import HERE, Scratch, in_turns, is_long_run, medians, plot, report
from hypothesis import HealthCheck, Phase, settings, stateful
from hypothesis import strategies as st
from planted import cases

from chainjig import ExplorationError
from chainjig.core.run import current_run
from chainjig.explore.campaign import Campaign
from chainjig.fuzz.campaign import Plan
from chainjig.genlayer.direct import DirectVM
from chainjig.genlayer.direct.settings import address_bytes
from chainjig.genlayer.explore.adapter import GenLayerChain
from chainjig.genlayer.sdk.address import Address
from chainjig.ton import Sandbox
from chainjig.ton.explore.adapter import TonChain

#: Each miss takes the whole time, so blind search is given up if it starts with this many.
BLIND_MISSES = 3


def campaign_on(chain, case, path, seed):
    targets, invariant, senders = case.deploy(chain, path)
    adapter = GenLayerChain if isinstance(chain, DirectVM) else TonChain
    return Campaign(adapter(targets, senders), invariant, seed)


def hunt(campaign, plan, guided=True):
    """The length of the shrunk failure, or None."""
    try:
        campaign.run(plan, guided=guided)
    except ExplorationError as error:
        if not error.steps:
            raise
        return len(error.steps)
    return None


def planted(name, new_chain, case, options):
    words, met = [], True
    for guided in (True, False) if options.blind else (True,):
        times, calls, least = [], [], 0
        for seed in range(tries := options.seeds):
            if not guided and not times and seed == BLIND_MISSES:
                tries = seed
                break
            campaign = campaign_on(new_chain(), case, cases.CONTRACTS / case.file, seed)
            if length := hunt(campaign, Plan(seed, seconds=options.seconds), guided):
                times.append(campaign.summary.seconds)
                calls.append(campaign.summary.calls)
                least += length == case.fewest
        text = f"{'guided' if guided else 'blind'} {len(times)}/{tries}"
        if times:
            text += f", {least} least, median {statistics.median(calls):,.0f} calls"
            text += f" in {statistics.median(times):.2f} s, longest {max(times):.2f} s"
        words.append(text)
        met &= not guided or least >= 0.9 * options.seeds
    with tempfile.TemporaryDirectory() as folder:
        mended = campaign_on(new_chain(), case, case.mended(folder), 0)
        passes = (
            hunt(mended, Plan(0, seconds=options.seconds / (3 if is_long_run() else 15))) is None
        )
    words.append(f"the mended one {'passes' if passes else 'FAILS'}")
    target = f"9 in 10 within {options.seconds:g} s, in {case.fewest} steps"
    return report(f"{name}, {case.bug}", "; ".join(words), target, met and passes)


def rate(work):
    start = time.process_time()
    return work() / (time.process_time() - start)


def hypothesis_steps(path):
    """The same contract, methods, senders and invariant, as a careful user would write them."""
    vm, taken = DirectVM(), [0]
    (token,), holds, _ = cases.ledger(vm, path)
    start = vm.snapshot()
    people = [Address(address_bytes(name)) for name in ("default_sender", "alice", "bob")]
    senders, amounts = st.sampled_from(people), st.integers(0, 2**256 - 1)
    accounts = st.sampled_from([*people, token.address, Address(bytes(20))])

    def call(sender, method, *arguments):
        taken[0] += 1
        vm.sender = sender
        with contextlib.suppress(Exception):
            method(*arguments)

    class Machine(stateful.RuleBasedStateMachine):
        @stateful.rule(sender=senders, to=accounts, amount=amounts)
        def mint(self, sender, to, amount):
            call(sender, token.mint, to, amount)

        @stateful.rule(sender=senders, to=accounts, amount=amounts)
        def transfer(self, sender, to, amount):
            call(sender, token.transfer, to, amount)

        @stateful.rule(sender=senders, amount=amounts)
        def burn(self, sender, amount):
            call(sender, token.burn, amount)

        @stateful.invariant()
        def supply_is_conserved(self):
            assert holds()

        def teardown(self):
            vm.revert(start)

    chosen = settings(
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    stateful.run_state_machine_as_test(Machine, settings=chosen)
    return taken[0]


def genlayer_speed(folder, rounds):
    """Each side with its default budget."""
    case = cases.GENLAYER[0]
    path = case.mended(folder)

    seeds = iter(range(rounds))

    def ours():
        seed = next(seeds)
        return rate(lambda: campaign_on(DirectVM(), case, path, seed).run(Plan(seed, 500)).calls)

    fast, slow, ratio = in_turns(ours, lambda: rate(lambda: hypothesis_steps(path)), rounds)
    figure = f"{fast:,.0f} steps a second, {ratio:.1f} times a Hypothesis machine's {slow:,.0f}"
    plot("Exploring a GenLayer token, against Hypothesis", ratio)
    return report("steps on a GenLayer token", figure, "3 times", ratio >= 3)


def ton_speed(folder, rounds):
    """Run the same three campaigns with this commit and the released one, with a seed a round."""
    sides = Scratch(Path(folder, "ours")), Scratch(Path(folder, "released"), released=True)
    for side in sides:
        shutil.copytree(HERE.parent / "examples/ton/contracts/token", side.folder / "token")
        shutil.copy(HERE / "ton_campaigns.py", side.folder)
        for case in cases.TON:
            case.mended(side.folder)
    rates = {name: [] for name in ("token", "ledger", "escrow")}
    for seed in range(rounds):
        for name, pairs in rates.items():
            for side in sides:
                side.pytest(sys.executable, f"ton_campaigns.py::test_{name}", f"--fuzz-seed={seed}")
            pairs.append([float((side.folder / f"test_{name}.rate").read_text()) for side in sides])
    for name, pairs in rates.items():
        new, old, ratio = medians(pairs)
        figure = f"{new:,.0f} a second, {ratio:.1f} times the release's {old:,.0f}"
        yield report(
            f"`explore` steps on TON's {name}", figure, "2 times", ratio >= 2, headline=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=30, help="for each campaign")
    parser.add_argument("--rounds", type=int, default=7, help="turns on each side of a speed")
    parser.add_argument(
        "--blind", action="store_true", default=is_long_run(), help="also search with no guidance"
    )
    parser.add_argument("--only", default="", help="a part of a line's name, such as TON or speed")
    options = parser.parse_args()
    current_run().terminal = io.StringIO()
    met = []
    with Sandbox() as ton, tempfile.TemporaryDirectory() as folder:

        def empty_ton():
            ton.reset()
            return ton

        if options.only in "GenLayer speed":
            met.append(genlayer_speed(folder, options.rounds))
        if options.only in "TON speed":
            met += ton_speed(folder, options.rounds if is_long_run() else 3)
        chains = ("GenLayer", DirectVM, cases.GENLAYER), ("TON", empty_ton, cases.TON)
        for name, new_chain, planted_cases in chains:
            for case in planted_cases:
                if options.only in f"{name}, {case.bug}":
                    met.append(planted(name, new_chain, case, options))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
