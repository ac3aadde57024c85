"""The test's side of `FakeSubstrate`: what it seeds and queues, and what it reads back."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from chainjig.bittensor.loose import LooseRules, Params, Table
from chainjig.bittensor.sdk import DEFAULT_FEE, failure_result, sdk
from chainjig.bittensor.typed import TypedRules
from chainjig.core.errors import InputError, nearest, shown
from chainjig.core.harness import Harness, Restore, detached
from chainjig.core.trace import TraceNode, render_trace
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.base import block_count
from chainjig.substrate.nodes.harness import SubstrateHarness
from chainjig.substrate.sources import SourceName

if TYPE_CHECKING:
    from bittensor.balance import Balance
    from bittensor.result import ExtrinsicResult

T = TypeVar("T")

_FIRST_BLOCK = 100
_TRACED_SUBMISSIONS = 50
#: Each thread may run an event loop on one fake. No fake owns the lock, so a fake can be copied.
LOCK = threading.RLock()
#: The attributes that a snapshot leaves out, or copies in a quicker way.
_APART = ("harness", "_tables")


class Submission(NamedTuple):
    """A call that the program sent, or only signed."""

    call: Any
    signer: str
    options: dict[str, Any]


@dataclass(frozen=True)
class FakeSnapshot:
    """All of a fake's attributes at one moment, for `revert`."""

    attributes: dict[str, object] = field(repr=False)
    tables: dict[tuple[str, str], Table] = field(repr=False)


def _copied(attributes: Mapping[str, object]) -> dict[str, object]:
    return {name: detached(part) for name, part in attributes.items() if name not in _APART}


class SeededChain:
    """The state of a `FakeSubstrate`, and the methods that a test changes it with."""

    def __init__(
        self, metadata: Metadata | SourceName | None = None, *, check_names: bool = False
    ) -> None:
        """Start at block 100. With no metadata, `check_names` holds names to the SDK's bindings."""
        self.fee: Balance = sdk("balance").Balance.from_rao(DEFAULT_FEE)
        self.metadata = None if metadata is None else Metadata.load(metadata)
        self._rules = (
            TypedRules(self.metadata) if self.metadata else LooseRules(check_names=check_names)
        )
        self._tables: dict[tuple[str, str], Table] = {}
        #: The head when the test first seeded or advanced.
        self._first_block: int | None = None
        self._constants: dict[tuple[str, str], object] = {}
        self._results: dict[tuple[str, str], object] = {}
        self._events: dict[int, list[object]] = {}
        #: The nonces that each address has used, which may have gaps.
        self._nonces: dict[str, frozenset[int]] = {}
        self._prepared: dict[bytes, object] = {}
        self.token_symbols: dict[int, str] = {}
        self.connected = self.closed = False
        self.block = self.finalized = _FIRST_BLOCK
        self.runtime_spec_version = self._rules.spec_version
        self.weight = {"ref_time": 1_000_000, "proof_size": 3_593}
        self.mev_key: bytes | None = None
        self.submissions: list[Submission] = []
        #: Calls that were signed but not sent, such as the one inside a shielded submission.
        self.signed: list[Submission] = []
        #: The results of the next submissions, and of `find_extrinsic`. After those, both succeed.
        self.pending_results: list[ExtrinsicResult] = []
        self.inner_results: list[ExtrinsicResult] = []
        #: The side that chainjig's plugin uses. A test has no need of it.
        self.harness: Harness = _FakeHarness(self)

    def _table(self, module: str, item: str) -> Table:
        if (module, item) not in self._tables:
            # Of two threads that get here together, the first one's table stays.
            self._tables.setdefault((module, item), self._rules.table(module, item))
        return self._tables[module, item]

    def _since(self) -> float:
        """Give the block from which a seed holds. Until the chain moves, that is all of them."""
        if self._first_block is None:
            self._first_block = self.block
        return float("-inf") if self.block == self._first_block else self.block

    def seed(self, module: str, item: str, params: Params, value: object) -> None:
        """Set one storage entry, from the present block on. `params` is the list of its keys."""
        with LOCK:
            self._table(module, item).seed(params, value, self._since())

    def seed_default(self, module: str, item: str, value: object) -> None:
        """Set the value of every key that has none of its own."""
        self._table(module, item).seed_default(value)

    def seed_map(
        self,
        module: str,
        item: str,
        pairs: Mapping[T, object] | Iterable[tuple[T, object]],
        params: Sequence[object] = (),
    ) -> None:
        """Set a map's entries, in place of the last call's. `params` come before each key."""
        entries = pairs.items() if isinstance(pairs, Mapping) else pairs
        with LOCK:
            self._table(module, item).seed_map(entries, params, self._since())

    def seed_constant(self, module: str, name: str, value: object) -> None:
        """Set a pallet's constant, at every block."""
        self._constants[module, name] = self._rules.constant(module, name, value)

    def seed_runtime(self, api: str, method: str, value: object) -> None:
        """Set a runtime call's result, or a function that gives it from the list of arguments."""
        self._rules.check_method(api, method)
        if not callable(value):
            value = self._rules.result(api, method, value)
        self._results[api, method] = value

    def seed_events(self, block: int, events: Sequence[object]) -> None:
        """Set the event records of the block with this number."""
        self._events[int(block)] = self._rules.events(events)

    def queue_result(self, result: "ExtrinsicResult") -> None:
        """Have the next submission give this `ExtrinsicResult`, after any that are queued."""
        self.pending_results.append(result)

    def queue_error(self, error: str, name: str | None = None) -> None:
        """Make the next submission fail, as `Balances.Expendability` or `BadOrigin`."""
        words = self._rules.error(f"{error}.{name}" if name else error)
        self.queue_result(failure_result(*words, self.block + len(self.pending_results) + 1))

    def advance(self, blocks: int = 1) -> None:
        """Move the head and the finalized block on."""
        blocks = block_count(blocks)
        with LOCK:
            self._since()
            self.block += blocks
            self.finalized += blocks

    @property
    def last_call(self) -> Any:
        """The latest submitted call. It raises AssertionError if there is none."""
        if not self.submissions:
            raise AssertionError("Nothing was submitted to the fake.")
        return self.submissions[-1][0]

    def trace(self) -> str:
        """Give the latest submissions, a line for each."""
        return render_trace(self.harness.calls())

    def snapshot(self) -> FakeSnapshot:
        """Save all that was seeded, queued and submitted, for `revert`."""
        with LOCK:
            return FakeSnapshot(
                _copied(vars(self)), {k: t.copy() for k, t in self._tables.copy().items()}
            )

    def revert(self, snapshot: FakeSnapshot) -> None:
        """Go back to a snapshot. Each can be used any number of times, and in any order."""
        if not isinstance(snapshot, FakeSnapshot):
            raise InputError(f"revert takes what snapshot() gave, not {shown(snapshot)}.")
        with LOCK:
            tables = {item: table.copy() for item, table in snapshot.tables.items()}
            kept = {"harness": self.harness, "_tables": tables}
            self.__dict__ = _copied(snapshot.attributes) | kept

    def load_fixture(self, setup: Callable[..., T]) -> T:
        """Run `setup(fake)` once. After that, restores what it seeded and gives its result."""
        return self.harness.load_fixture(setup, self)


class _FakeHarness(SubstrateHarness):
    fixtures = ("fake_substrate",)

    def __init__(self, fake: SeededChain) -> None:
        super().__init__()
        self._fake = fake
        #: The fake's own attributes, and those of a test's that have been looked at.
        self._own = self._seen = {*vars(fake), "harness"}

    def calls(self) -> list[TraceNode]:
        latest = self._fake.submissions[-_TRACED_SUBMISSIONS:]
        return [TraceNode(f"{signer}: {shown(call, 400)}") for call, signer, _ in latest]

    def save(self) -> Restore:
        snapshot = self._fake.snapshot()
        return lambda: self._fake.revert(snapshot)

    def fingerprint(self) -> object:
        return self._fake.snapshot()

    def take_unmet(self) -> list[str]:
        # Suites hang their own attributes on a fake, but a misspelt setting would check nothing.
        names = {*vars(self._fake)}
        added, self._seen = sorted(names - self._seen), names
        slips = [
            f"The test set fake_substrate.{name}, which nothing reads. Did you mean {meant!r}?"
            for name in added
            if not (name.startswith("_") or hasattr(type(self._fake), name))
            and (meant := nearest(name, self._own, cutoff=0.85))
            and not meant.startswith("_")
        ]
        return slips + super().take_unmet()

    def end_test(self) -> None:
        super().end_test()
        self._seen = self._own

    def take_unused(self) -> list[str]:
        fake = self._fake
        with LOCK:
            queued = [*fake.pending_results, *fake.inner_results]
            failures = [result for result in queued if result is not None and not result.success]
            if failures:
                fake.pending_results, fake.inner_results = [], []
        return [f"the queued failure {shown(result.message)}" for result in failures]
