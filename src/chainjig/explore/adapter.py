"""What the search needs of a chain."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from chainjig.fuzz.generators import Generator

if TYPE_CHECKING:
    from chainjig.explore.script import Script

KeyT = TypeVar("KeyT", bound=Hashable)
AccountT = TypeVar("AccountT")

#: Fields of a step that are no parameter of its method.
SENDER, VALUE = "@sender", "@value"
#: The step that moves the clock, and its one field.
WARP, SECONDS = "warp", "seconds"
#: PAUSE is the field that says after how many transactions a step's cascade waits, if at all.
#: DELIVER is the step that delivers a waiting message. Its fields are that message's number, and
#: whether the rest follow, the newest first.
PAUSE, DELIVER = "@pause", "deliver"


class Method(NamedTuple):
    """A kind of step: a target's method, or something that the chain itself can do."""

    #: The target's name, or empty for a step of the chain's own, such as `warp`.
    owner: str
    name: str
    #: A maker of each field's generator. It may raise UnsupportedError, so it is called only if
    #: the user supplies no values.
    fields: Mapping[str, Callable[[], Generator]]
    #: The chain's own description of it.
    detail: Any = None
    #: Whether it is a bare payment or a wait, which is drawn less and whose success shows nothing.
    minor: bool = False
    #: A test of whether the step can be taken in a saved state. With None it always can.
    is_possible: Callable[[Any], bool] | None = None
    #: Whether it is a step only if `arguments` has values for it.
    on_request: bool = False
    #: Whether a campaign has tested something even if the chain always refuses it, as a replay.
    is_attack: bool = False

    @property
    def full_name(self) -> str:
        """The name with its target's before it, such as `Token.mint`."""
        return f"{self.owner}.{self.name}" if self.owner else self.name


class Effect(NamedTuple):
    """What a step did."""

    #: Why the chain refused it, if it did.
    revert: str | None = None
    #: Whether the state may have changed. False promises that the step could be left out.
    changed: bool = True
    #: The branches, events and errors that it reached.
    reached: Sequence[Hashable] = ()
    #: Each place in storage that it wrote, with the value.
    written: Sequence[tuple[Hashable, object]] = ()
    #: Other values that it gave.
    seen: Sequence[object] = ()
    #: Each comparison, with how far apart its sides were.
    near: Sequence[tuple[Hashable, int]] = ()
    #: What failed after the call itself had succeeded.
    later: str | None = None
    #: What the chain needs to print the step.
    detail: Any = None
    #: Whether it succeeded and did nothing, as when a guard returns early.
    ignored: bool = False
    #: Each failure that no guard meant, in words that are the same for all of its kind.
    crashes: Sequence[str] = ()
    #: How each transaction of its cascade ended, if it was let in and ran to its end.
    course: Sequence[Hashable] = ()
    #: The number of hops at which that cascade could have paused.
    pauses: int = 0


class Name(NamedTuple):
    """An account, by a name that lasts from run to run, or else by its address."""

    text: str


class AccountNames(Generic[KeyT, AccountT]):
    """A campaign's accounts. A saved sequence has their names, as an address may change."""

    def __init__(self) -> None:
        #: The name of the account at each address.
        self.names: dict[KeyT, str] = {}
        #: The account of each name, as a step takes it.
        self.accounts: dict[str, AccountT] = {}

    def add(self, key: KeyT, name: str, account: AccountT) -> str:
        """Give an account's lasting name. The second that asks for `Token` gets `Token#2`."""
        if key not in self.names:
            unique, twins = name, 1
            while unique in self.accounts:
                twins += 1
                unique = f"{name}#{twins}"
            self.names[key], self.accounts[unique] = unique, account
        return self.names[key]

    def add_all(self, entries: Iterable[tuple[KeyT, str, AccountT]]) -> list[str]:
        """Add each, and give their names, once each."""
        return list(dict.fromkeys(self.add(*entry) for entry in entries))


class Chain(ABC):
    """A chain's adapter for the search."""

    #: How many calls a campaign makes by default: a few seconds' worth.
    default_calls: int
    #: What `comparisons` takes, in steps.
    cost_of_comparisons = 0
    #: Errors of a step that are no revert, and so fail the campaign.
    faults: tuple[type[Exception], ...]
    #: The faults that take seconds to happen, and depend on how fast the machine is.
    timeouts: tuple[type[Exception], ...] = ()

    # The adapter sets the rest, from the state that the campaign starts in.
    methods: list[Method]
    senders: list[str]
    #: The accounts that arguments are drawn from, the senders first.
    accounts: list[str]
    #: The numbers, texts and bytes in the sources.
    constants: Sequence[object]
    #: The numbers, texts and bytes in storage.
    stored: Sequence[object]
    #: Whether any target reads the clock.
    reads_time: bool = True
    #: The seconds by which time is worth moving even if none does, as rent falls due.
    seconds_of_rent = 0

    @abstractmethod
    def account(self, name: str) -> object:
        """Give the account of a name, as a call's argument. Raises ValueError if there is none."""

    @abstractmethod
    def name_of(self, value: object) -> str | None:
        """Give an account's lasting name, or None if the value is no account."""

    @abstractmethod
    def now(self) -> int:
        """Give the chain's time, in Unix seconds."""

    @abstractmethod
    def save(self) -> object:
        """Give the present state, for `restore`."""

    @abstractmethod
    def restore(self, state: Any) -> None:
        """Go to a state that `save` gave. States may be restored in any order."""

    @abstractmethod
    def run(self, method: Method, fields: dict[str, object]) -> Effect:
        """Take a step in the present state, and give what it did. It may raise one of `faults`."""

    @abstractmethod
    def watching(self) -> AbstractContextManager[None]:
        """Have steps tell what they reached, and leave nothing in the test's trace, for a while."""

    def settle(self) -> bool:
        """End what is under way, so that invariants can be checked. Tell whether anything was."""
        return False

    def for_function(self, method: Method, fields: dict[str, object]) -> dict[str, object]:
        """Give some of a step's fields in the form in which the user's function gets them."""
        if SENDER in fields:
            return fields | {SENDER: self.account(str(fields[SENDER]))}
        return fields

    def comparisons(self) -> Sequence[tuple[Hashable, object, object]]:
        """Give each place where the last step compared two values, with them. It may be slow."""
        return ()

    def advice(self, fault: Exception) -> str | None:
        """Give the remedy for a fault of the test's set-up, or None for one of the contract."""
        return None

    @abstractmethod
    def spell(
        self, script: "Script", method: Method, fields: dict[str, object], effect: Effect
    ) -> None:
        """Add the lines of a test that take this step."""

    def end_script(self, script: "Script") -> None:  # noqa: B027
        """Add what must come between the last step and the invariant."""
