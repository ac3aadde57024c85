"""One call of `explore`: the saved failures, the search, and the report."""

import dis
import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from chainjig.core.errors import ExplorationError, InputError, counted, place, shorten, shown
from chainjig.core.progress import progress_bar
from chainjig.core.run import current_run
from chainjig.core.tracebacks import without_our_frames
from chainjig.explore.adapter import Chain, Effect, Method
from chainjig.explore.memory import Memory, numbers_in
from chainjig.explore.reduce import Reducer
from chainjig.explore.reprint import CallSite
from chainjig.explore.script import Script
from chainjig.explore.search import Search
from chainjig.explore.steps import StepKinds, Steps, needs_argument
from chainjig.explore.walk import Broken, FalseInvariantError, Invariant, Position, Walker
from chainjig.fuzz.campaign import Plan
from chainjig.fuzz.failures import SavedFailures
from chainjig.fuzz.generators import Generator
from chainjig.report.campaigns import Summary

DEFAULT_STEPS = 50
_COMPARISONS = "COMPARE_OP", "CONTAINS_OP", "IS_OP", "UNARY_NOT"
_Taken = tuple[Method, dict[str, object], Effect]


@dataclass
class RunnerContext:
    """What only a test runner knows: the test's name, its source and its saved failures."""

    label: str = "explore"
    site: CallSite | None = None
    saved: Callable[[Generator], SavedFailures] | None = None
    #: The errors by which an invariant may fail.
    failures: tuple[type[BaseException], ...] = (Exception,)


class Campaign:
    """A search of one chain for a sequence of steps that breaks an invariant."""

    def __init__(
        self,
        chain: Chain,
        invariant: object,
        seed: int,
        *,
        exclude: Sequence[str] = (),
        arguments: object = None,
        context: RunnerContext | None = None,
    ) -> None:
        self._chain, self._context = chain, context or RunnerContext()
        self._invariants = _invariants(invariant)
        codes = (getattr(function, "__code__", None) for function in self._invariants)
        own = [number for code in codes if code for number in numbers_in(code)]
        self._memory = Memory(seed, [*chain.constants, *own], chain.now(), chain.reads_time)
        self._kinds = StepKinds(
            chain, self._memory, exclude, {} if arguments is None else arguments
        )
        self._walker = Walker(chain, self._kinds, self._invariants, self._context.failures)
        self.summary: Summary | None = None

    def run(self, plan: Plan, longest: int = DEFAULT_STEPS, *, guided: bool = True) -> Summary:
        """Replay the saved failures, search, and give the counts, or raise ExplorationError.

        A sequence has at most `longest` steps. The chain is left as it was found, or as the failure
        left it.
        """
        walker, make_saved = self._walker, self._context.saved
        saved = make_saved(self._kinds) if make_saved else None
        self._check_start()
        for steps in saved.load() if saved else ():
            assert saved is not None
            self._replay(steps, f"Replayed from {place(str(saved.path))}.")
        search, found = Search(walker, self._memory, longest), None
        summary = self.summary = search.summary
        summary.seeds = [plan.seed]
        with self._watching(), progress_bar(self._context.label) as update:
            try:
                search.run(plan.runs * longest, plan.seconds, update, guided=guided)
            except Broken as broken:
                found, summary.cut_short = broken, True
            self._chain.restore(walker.start.state)
        if found is None:
            self._require_success(summary)
            return summary
        shrunk = found if current_run().trial else self._shrunk(found)
        origin = f"Found at call {summary.calls:,} with --fuzz-seed {plan.seed}"
        if len(shrunk.steps) < len(found.steps):
            origin += f", and shrunk from {len(found.steps)} steps"
        origin += "."
        if saved and (shrunk.invariant is not None or not self._advice(shrunk)):
            origin += f"\n{saved.keep(shrunk.steps, plan.seed)}"
        error = self._failure(shrunk, origin)
        if shrunk.invariant is None and self._advice(shrunk):
            # The test's set-up is at fault, so this must not pass for a bug that was found.
            current_run().must_be_named(error)
        raise error

    def _shrunk(self, found: Broken) -> Broken:
        with self._watching(), progress_bar(self._context.label) as update:
            again = self._walker.replay(found.steps, check_first=True)
            if again is None or (again.kind, again.steps) != (found.kind, found.steps):
                raise self._unrepeatable(found)
            return Reducer(self._walker, self._memory, found, update).reduce()

    def replay(self, data: object) -> None:
        """Take steps that are given as they are saved, and raise ExplorationError if they fail."""
        try:
            steps = self._kinds.from_json(data)
        except ValueError as error:
            raise InputError(
                f"The steps to replay do not fit the targets, at {shorten(str(error), 200)}."
            ) from None
        self._check_start()
        self._replay(steps, "These are the steps that explore.replay was given.")

    def _replay(self, steps: Steps, origin: str) -> None:
        with self._watching():
            broken = self._walker.replay(steps, check_first=not steps)
            self._chain.restore(self._walker.start.state)
        if broken is not None and not steps:
            text = f"{self._subject(broken)} fails before any step is taken."
            raise ExplorationError(text) from without_our_frames(broken.error)
        if broken is not None:
            raise self._failure(broken, origin)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        with current_run().searching(), self._chain.watching():
            yield

    def _check_start(self) -> None:
        self._replay((), "")

    def _unrepeatable(self, found: Broken) -> ExplorationError:
        steps = "".join(f"\n  {step}" for step in self._kinds.to_json(found.steps))
        error = ExplorationError(
            f"{self._subject(found)} failed, but not in the same way when the same steps were "
            "taken again. The search goes back and forth between states, so an invariant must go "
            f"by the chain alone, and remember nothing from its last call. The steps:{steps}"
        )
        error.__cause__ = without_our_frames(found.error)
        return error

    def _require_success(self, summary: Summary) -> None:
        methods = self._kinds.methods
        telling = [name for name, method in methods.items() if not method.minor]
        telling = telling or [name for name, method in methods.items() if method.owner]
        attacks = [name for name, method in methods.items() if method.is_attack]
        if any(summary.methods[name].reverts for name in attacks):
            return
        if all(summary.methods[name].calls == summary.methods[name].reverts for name in telling):
            raise ExplorationError(
                "No call succeeded, so the invariant was never put to the test. Give `senders` who "
                "have the right, set up the state that the methods need, or supply `arguments`."
                f"\n\n{summary}"
            )

    def _subject(self, broken: Broken) -> str:
        if broken.invariant is None:
            return broken.steps[-1][0]
        name = getattr(self._invariants[broken.invariant], "__name__", "<lambda>")
        return "The invariant" if name == "<lambda>" else name

    def _advice(self, broken: Broken) -> str | None:
        return self._chain.advice(broken.error) if isinstance(broken.error, Exception) else None

    def _failure(self, broken: Broken, origin: str) -> ExplorationError:
        taken, again = self._take_unwatched(broken.steps)
        if again is None or again.kind[:2] != broken.kind[:2]:
            return self._unrepeatable(broken)
        count = counted(len(taken), "step")
        check, saved = None, self._kinds.to_json(broken.steps)
        if broken.invariant is None:
            lines = [
                f"{self._subject(broken)} ended in {type(broken.error).__name__}, which is not a "
                f"revert, in a sequence of {count}.",
                *filter(None, [self._advice(broken)]),
            ]
        else:
            lines = [f"{self._subject(broken)} fails after {count}."]
            check = broken.invariant, isinstance(broken.error, FalseInvariantError)

        def spell(script: Script) -> None:
            for step in taken:
                self._chain.spell(script, *step)
            self._chain.end_script(script)

        site = self._context.site
        is_dated = any(self._kinds.may_hide_a_time(method, fields) for method, fields, _ in taken)
        spelling = None if is_dated else spell
        test = site.reprint(self._memory, spelling, check, saved) if site else None
        pasted = f"As a test, to paste beside this one:\n\n{test}" if test else None
        error = ExplorationError(
            "\n".join([*lines, origin, pasted or "\n".join(f"  {step}" for step in saved)])
        )
        error.steps, error.test, error.__cause__ = saved, test, without_our_frames(broken.error)
        return error

    def _take_unwatched(self, steps: Steps) -> tuple[list[_Taken], Broken | None]:
        """Take the steps as the printed test will: with no probes, and into the test's trace."""
        chain, taken = self._chain, []
        chain.restore(self._walker.start.state)
        for name, inputs in steps:
            method, fields = self._kinds.methods[name], self._kinds.records[name].build(inputs)
            try:
                taken.append((method, fields, chain.run(method, dict(fields))))
            except chain.faults as fault:
                return [*taken, (method, fields, Effect())], Broken(steps, fault, None)
        try:
            chain.settle()
        except chain.faults as fault:
            return taken, Broken(steps, fault, None)
        try:
            self._walker.check(Position.first(chain))
        except Broken as broken:
            return taken, broken
        return taken, None


def default_runs(chain: Chain, longest: int) -> int:
    """Give the number of sequences of `longest` steps that make the chain's default calls."""
    return math.ceil(chain.default_calls / longest)


def _invariants(given: object) -> list[Invariant]:
    found: list[Invariant] = []
    functions = given if isinstance(given, list | tuple) and given else [given]
    for function in functions:
        if not callable(function):
            raise InputError(
                f"`invariant` is a function, or a list of them, not {shown(function)}. "
                "Give the function itself, without calling it."
            )
        name = getattr(function, "__name__", "The invariant")
        lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
        if any(test(function) for test in lazy):
            raise InputError(f"{name} has `async` or `yield`, so calling it would check nothing.")
        if needs_argument(function):
            raise InputError(f"{name} must take no arguments. It can use the test's variables.")
        if line := _idle_comparison(function):
            raise InputError(
                f"{line}: {name} compares, and does nothing with the result. Add `assert`."
            )
        found.append(function)
    return found


def _idle_comparison(function: object) -> str | None:
    code = getattr(function, "__code__", None)
    if code is None:
        return None
    instructions = list(dis.get_instructions(code))
    # A call starts where the name of its function does.
    alls = {_start(op) for op in instructions if (op.opname, op.argval) == ("LOAD_GLOBAL", "all")}
    for first, second in itertools.pairwise(instructions):
        is_all = first.opname == "CALL" and _start(first) in alls
        if second.opname == "POP_TOP" and (is_all or first.opname in _COMPARISONS):
            return place(code.co_filename, _start(first)[0])
    return None


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    span = instruction.positions or dis.Positions()
    return span.lineno, span.col_offset
