"""Takes one step at a time, and checks the invariants after each."""

from collections.abc import Callable, Hashable, Sequence

from chainjig.core.errors import InputError, shown
from chainjig.core.tracebacks import entries, is_ours
from chainjig.explore.adapter import SECONDS, WARP, Chain, Effect
from chainjig.explore.memory import Pool
from chainjig.explore.steps import Step, StepKinds, Steps

Invariant = Callable[[], object]
_NO_EFFECT = Effect()
_TOO_LATE = Effect(changed=False, ignored=True)


class Position:
    """A state of the chain, and the steps that led to it."""

    __slots__ = ("depth", "effect", "now", "parent", "seen", "shape", "shape_key", "state", "step")

    def __init__(
        self, parent: "Position | None", step: Step, chain: Chain, effect: Effect = _NO_EFFECT
    ) -> None:
        self.parent, self.step = parent, step
        self.depth: int = parent.depth + 1 if parent else 0
        self.state, self.now = chain.save(), chain.now()
        #: What the step did. The search fills in the rest.
        self.effect = effect
        self.seen: Pool | None = None
        self.shape: dict[Hashable, object] = parent.shape if parent else {}
        self.shape_key: Hashable = None

    @classmethod
    def first(cls, chain: Chain) -> "Position":
        """Give the chain's present state, as one that no step led to."""
        return cls(None, ("", ()), chain)

    def line(self) -> list["Position"]:
        """Give the positions from the start to this one."""
        found = [self]
        while (parent := found[-1].parent) is not None:
            found.append(parent)
        return found[::-1]

    def steps(self) -> Steps:
        """Give the steps from the start to this position."""
        return tuple(position.step for position in self.line()[1:])


class FalseInvariantError(AssertionError):
    """An invariant returned False."""


class Broken(Exception):
    """An invariant failed after these steps, or the last of them ended in a fault."""

    def __init__(self, steps: Steps, error: BaseException, invariant: int | None) -> None:
        self.steps, self.error, self.invariant = steps, error, invariant
        trail = [entry for entry in entries(error.__traceback__) if not is_ours(entry)]
        lines = tuple((entry.tb_frame.f_code.co_filename, entry.tb_lineno) for entry in trail)
        #: A key that is equal for the same failure. A fault's has no lines, as timeouts hit any.
        self.kind = (
            (steps[-1][0], type(error), ())
            if invariant is None
            else (invariant, type(error), lines)
        )


class Walker:
    """The means to take any step from any position. `failures` are the errors of an invariant."""

    def __init__(
        self,
        chain: Chain,
        kinds: StepKinds,
        invariants: Sequence[Invariant],
        failures: tuple[type[BaseException], ...],
    ) -> None:
        """Take the chain's present state as the start."""
        self.chain, self.kinds = chain, kinds
        self._invariants, self._failures = invariants, failures
        self.start = Position.first(chain)

    def take(self, at: Position, step: Step) -> tuple[Position, Effect]:
        """Take a step and check the invariants. Give where it led and what it did, or raise Broken.

        A step that changed nothing leads to where it began.
        """
        chain, (name, inputs) = self.chain, step
        chain.restore(at.state)
        fields = self.kinds.records[name].build(inputs)
        wait = fields[SECONDS] if name == WARP else None
        if type(wait) is int and at.now + wait > self.kinds.horizon:
            return at, _TOO_LATE
        try:
            effect = chain.run(self.kinds.methods[name], fields)
            if not effect.changed:
                return at, effect
            here = Position(at, step, chain, effect)
            # Later steps go on from `here`, where messages may still be in flight.
            settled = Position(at, step, chain, effect) if chain.settle() else here
        except chain.faults as fault:
            raise Broken((*at.steps(), step), fault, None) from None
        self.check(settled)
        return here, effect

    def check(self, at: Position) -> None:
        """Check each invariant on a chain that is at this position, or raise Broken.

        No step and no other invariant sees an invariant's calls.
        """
        for index, invariant in enumerate(self._invariants):
            if index:
                self.chain.restore(at.state)
            try:
                if (result := invariant()) is False:
                    raise FalseInvariantError("The invariant returned False.")
            except self._failures as error:
                raise Broken(at.steps(), error, index) from None
            # A tuple of comparisons, or a method that was not called, would be true for ever.
            if result is not None and result is not True:
                raise InputError(
                    f"An invariant returned {shown(result)}. Have it use `assert`, "
                    "or return True or False."
                )

    def replay(self, steps: Steps, *, check_first: bool = False) -> Broken | None:
        """Take steps from the start, and give the first failure, if there is one."""
        at = self.start
        try:
            if check_first:
                self.chain.restore(at.state)
                self.check(at)
            for step in steps:
                at, _ = self.take(at, step)
        except Broken as broken:
            return broken
        return None
