"""What the search reads from transactions: how far they got, and how they ended."""

import functools
from collections.abc import Hashable, Sequence
from pathlib import Path

from chainjig.ton.cells.raw import RawCell
from chainjig.ton.sandbox.accounts import DEFAULT_VALUE
from chainjig.ton.sandbox.layouts import AccountState, StateInit
from chainjig.ton.sandbox.transactions import Delivery, Transaction, cause_of, facts_of, receiver_of
from chainjig.ton.tvm import log
from chainjig.ton.tvm.exit_codes import OUT_OF_GAS

#: The largest account that is read, in characters of base64. Reading a larger one after each step
#: would cost more than the step.
_LARGEST_READ = 16_000
#: The exit codes that the TVM itself throws, such as that of an overflow.
_TVM_CODES = {*range(2, 15), OUT_OF_GAS}
_TOO_LITTLE_TO_SEND = 37, 40
_HOPS_TOLD_APART = 8


def reached(runs: Sequence[Delivery]) -> list[Hashable]:
    """Give the branches that some deliveries took, and the ways in which they failed."""
    found: list[Hashable] = []
    for hop, run in enumerate(runs):
        forks = log.forks_taken(facts_of(run).log)
        if run.exit_code == OUT_OF_GAS:
            # Gas can end at any instruction, so its place is no news.
            found += [*forks[:-1], (min(hop, _HOPS_TOLD_APART), OUT_OF_GAS)]
        else:
            found += forks
        if isinstance(run, Transaction) and (run.ignored_actions or not run.success):
            # A bounce that no code handles reaches nothing, and is still worth a look.
            found.append((found[-1] if found else None, run.bounce, _ending(run)))
    return found


def course(runs: Sequence[Transaction], *, first_wrote: bool) -> tuple[Hashable, ...]:
    """Give how each transaction of a cascade ended."""
    return (_ending(runs[0]), first_wrote), *map(_ending, runs[1:])


def _ending(run: Transaction) -> Hashable:
    return run.exit_code, run.action_code, run.skipped, run.ignored_actions, facts_of(run).sent


class Causes:
    """The words for one campaign's failures."""

    def __init__(self) -> None:
        self._worded: dict[Hashable, str] = {}

    def of(self, run: Delivery) -> str:
        """Say why a delivery failed. For an error of the TVM's own, add a line that had it.

        Finding a line takes another run, so it is found once for each receiver, message and error.
        """
        cause = cause_of(run)
        if run.exit_code not in _TVM_CODES or run.exit_code == OUT_OF_GAS:
            return cause
        kind = receiver_of(run), run.name, run.bounced, cause
        if kind not in self._worded:
            # The table cuts long words, so the line comes before the meaning of the code.
            if line := run._place():
                cause = cause.replace(" (", f", first at {Path(line[0]).name}:{line[1]} (", 1)
            self._worded[kind] = cause
        return self._worded[kind]

    def crashes(self, failed: Sequence[Delivery], value: object) -> list[str]:
        """Name the failures that the TVM or the action phase raised, and no `throw` did.

        Running short is no crash where the step's `value` was below the usual.
        """
        is_underpaid, found = isinstance(value, int) and value < DEFAULT_VALUE, {}
        for run in failed:
            is_short = run.exit_code == OUT_OF_GAS or run.action_code in _TOO_LITTLE_TO_SEND
            if (run.exit_code in _TVM_CODES or run.action_code) and not (is_underpaid and is_short):
                found[f"later, {self.of(run)}" if run.parent else self.of(run)] = True
        return list(found)


def wrote(run: Transaction, account_after: str | None) -> bool:
    """Tell whether a transaction changed its account's code or data. If unknown, it did."""
    before, after = code_and_data(facts_of(run).job.account), code_and_data(account_after)
    if before is None or after is None:
        return True
    if _differ(before.data, after.data):
        return True
    # Code is long, and a transaction that sends a message has had an effect whatever it set.
    return not facts_of(run).sent and _differ(before.code, after.code)


def _differ(old: RawCell | None, new: RawCell | None) -> bool:
    if old is None or new is None:
        return old is not new
    return list(map(_contents, old.tree())) != list(map(_contents, new.tree()))


def _contents(cell: RawCell) -> tuple[int, int, int]:
    return cell.bits, cell.size, len(cell.refs)


@functools.lru_cache(maxsize=256)
def code_and_data(account: str | None) -> StateInit | None:
    """Read an account's code and data. Give None if it has none, or is too large."""
    return AccountState.of(account).init if account and len(account) < _LARGEST_READ else None
