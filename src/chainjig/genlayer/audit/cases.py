"""Cases, which are the blocks in a tape, and what follows when a probe changes one."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from chainjig.core.errors import shown
from chainjig.genlayer.audit.player import Change, Ending, Player
from chainjig.genlayer.audit.sources import Line, Words, line_of
from chainjig.genlayer.audit.values import (
    MISSING,
    OPENED,
    Attribute,
    Difference,
    Path,
    differences,
    last_name,
)
from chainjig.genlayer.direct.settings import NAMES
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.wire import VM_ERROR, Outcome
from chainjig.genlayer.vm.execution import describe
from chainjig.report.audit import RANKS

#: How far a replay goes on from a block. Tests that share a chain make one long tape.
_MOST_STEPS = 50
#: An address that no test uses.
STRANGER = Address(b"\x77" * Address.SIZE)
#: A field with such a name describes a decision. Storing it uncompared is GenLayer's own style.
_DESCRIPTIVE = re.compile(
    r"(?i)confiden|certainty|reason|rational|summary|explan|analysis|note|comment|feedback|excerpt"
    r"|quote|detail|descri|justif|message|error|evidence|relevant|categor"
)


class Site(NamedTuple):
    """The method and the file that a finding is about, whatever their lines."""

    file: str
    method: str


class Effect(NamedTuple):
    """The difference between a replay with a change and the honest replay."""

    #: One of RANKS, or "text", "refused", "unknown" or "none".
    rank: str
    #: What changed, in words.
    words: str
    ending: Ending
    #: The stored values, messages and results that changed and are not prose.
    decided: tuple[Difference, ...] = ()
    #: How much more each address was sent.
    gains: tuple[tuple[Address, int], ...] = ()

    def vagueness(self) -> tuple[bool, ...]:
        """Give a key that sorts first the effect whose words say most."""
        return () if self.gains or not self.decided else _vagueness(self.decided[0])


class Observation(NamedTuple):
    """The gravest thing that a probe saw for one field."""

    probe: str
    case: "Case"
    field: str
    #: One of RANKS for a finding, or else the kind of note.
    rank: str
    value: str = ""
    change: str = ""
    #: A function that gives the line at fault and a test. That takes time, so it is put off.
    witness: Callable[[], tuple[Line, str]] | None = None
    #: Whether it is about the validator as a whole, and its field is only an example.
    is_blind: bool = False
    effect: Effect | None = None
    #: Whether the forged value was stored, and changed nothing else.
    is_copy: bool = False

    def weight(self) -> tuple[int, int, bool, bool]:
        """Give a key that is higher for the graver of two observations."""
        moved = sum(abs(gain) for _, gain in self.effect.gains) if self.effect else 0
        is_telling = self.rank not in ("text", "none", "unknown")
        return gravity(self.rank), moved, is_telling, self.rank in RANKS and not self.is_copy


def is_descriptive(path: Path) -> bool:
    """Tell whether a field's name says that it only describes a decision."""
    return _DESCRIPTIVE.search(last_name(path)) is not None


def gravity(rank: str) -> int:
    """Give a number that is higher for a graver rank, and 0 for what is no finding."""
    return len(RANKS) - RANKS.index(rank) if rank in RANKS else 0


class Log:
    """Keeps the gravest observation for each probe, method and field."""

    def __init__(self) -> None:
        self.observations: dict[tuple[str, Site, str], Observation] = {}

    def add(self, new: Observation) -> None:
        """Keep an observation, unless one as grave is known."""
        key = new.probe, new.case.site, "*" if new.is_blind else new.field
        old = self.observations.get(key)
        if old is None or new.weight() > old.weight():
            self.observations[key] = new

    def rank(self, probe: str, site: Site, field: str) -> str:
        """Give the gravest rank so far."""
        known = self.observations.get((probe, site, field))
        return known.rank if known else "none"


class Case:
    """One run of a block, in a step that the contract accepted or refused."""

    def __init__(self, player: Player, at: int, index: int, site: Site, words: Words) -> None:
        self.player, self.site, self.words = player, site, words
        #: The step's position in the tape, and the block's in the step.
        self.at, self.index = at, index
        self.step, self.played = player.tape.steps[at], player.honest[at]
        self.block = self.played.blocks[index]
        self.line = line_of(self.block)
        #: What the leader asked in this block.
        self.asked = [asked for asked in self.played.asked if asked.block == index]
        #: The step before which a replay ends, and the methods that are called until then.
        self.end = min(len(player.honest), at + _MOST_STEPS)
        self.later = [step.request.call.method for step in player.tape.steps[at : self.end]]
        self.leads_to_payment = any(played.has_sent for played in player.honest[at : self.end])
        self.honest = functools.cache(lambda until: player.play(at, until, Change()))

    def effect(
        self,
        change: Change,
        counts: Callable[[Difference], bool] = lambda difference: True,
        until: int | None = None,
    ) -> Effect:
        """Play the rest of the test with a change. `counts` may rule out a change of state."""
        until = until or self.end
        ending = self.player.play(self.at, until, change)
        first = ending.played[0]
        if first.status not in ("ok", self.played.status):
            return Effect(first.status, _failure(first.status, first.error), ending)
        for position, played in enumerate(ending.played, self.at):
            if played.status == "unknown" != self.player.honest[position].status:
                # What follows would rest on an answer that the test does not have.
                return self.effect(change, counts, until=position)
        honest = self.honest(until)
        changed = list(differences(honest.state, ending.state))
        decided = tuple(sorted(filter(counts, filter(self._decides, changed)), key=_vagueness))
        gains = tuple(
            (address, gain)
            for address in {**honest.paid, **ending.paid}
            if (gain := ending.paid[address] - honest.paid[address])
        )
        if gains:
            words = ", ".join(self._gain(address, gain) for address, gain in gains[:4])
            return Effect("money", words, ending, decided, gains)
        if decided:
            return Effect("decision", self._difference(decided[0]), ending, decided)
        if first.status != self.played.status:
            return Effect("decision", "the call succeeds, where it was refused", ending)
        return Effect("text" if changed else "none", "", ending)

    def _decides(self, difference: Difference) -> bool:
        path, old, new = difference
        if is_descriptive(path) or str(old).lower() == str(new).lower():
            return False
        value = new if old in (MISSING, None, "") else old
        return value not in (MISSING, None) and not self.words.is_prose(value)

    def name_of(self, address: Address) -> str:
        """Name an account as tests do, and a contract by its class."""
        account = self.player.world.accounts.get(address.as_bytes)
        if account is not None and account.program.contract_class is not None:
            return account.program.contract_class.__name__
        return NAMES.get(address.as_bytes) or address.as_hex

    def _gain(self, address: Address, gain: int) -> str:
        return f"{self.name_of(address)} is sent {abs(gain):,} {'more' if gain > 0 else 'less'}"

    def _difference(self, difference: Difference) -> str:
        (root, *keys), old, new = difference
        if isinstance(root, Address):
            name = self.name_of(root)
        elif root == "results":
            step = self.player.tape.steps[int(str(keys.pop(0)))]
            name = f"{step.request.call.method}()"
        else:
            name = str(root)
        for key in keys:
            if isinstance(key, Attribute):
                name += f".{key}"
            elif key is not OPENED:
                name += f"[{self.name_of(key) if isinstance(key, Address) else shown(key, 40)}]"
        return f"{name} is {shown(new, 60)}, not {shown(old, 60)}"


def _vagueness(difference: Difference) -> tuple[bool, bool, bool]:
    """Put a stored choice or flag before a number, and before what came or went."""
    path, old, new = difference
    return not isinstance(path[0], Address), MISSING in (old, new), type(old) is int


def _failure(status: str, error: Exception | None) -> str:
    if status == "consensus":
        return "the validators reject the leader's result"
    return f"the call {describe(Outcome(VM_ERROR, None, error))}"
