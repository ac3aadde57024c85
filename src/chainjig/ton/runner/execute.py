"""Runs one test of a file, plain or fuzzed."""

import functools
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from chainjig.core.errors import InputError, UnsupportedError, place
from chainjig.core.meter import Cost
from chainjig.core.run import current_run
from chainjig.core.settings import FuzzSettings
from chainjig.fuzz.campaign import Outcome, Plan, Tally, run_campaign, shrink
from chainjig.fuzz.failures import SavedFailures
from chainjig.ton.cells.vm_stack import Entry
from chainjig.ton.runner.driver import MAX_GAS, Attempt, Driver, Slot
from chainjig.ton.runner.explain import Explainer, show_prints
from chainjig.ton.runner.file import TolkFile, TolkTest
from chainjig.ton.runner.library import judge
from chainjig.ton.tvm.emulator import Context
from chainjig.ton.tvm.exit_codes import OUT_OF_GAS

if TYPE_CHECKING:
    from chainjig.ton.runner.inputs import Drawn, Inputs

_BEYOND_OUR_GAS = "beyond our gas"


@dataclass
class Result:
    failure: str | None = None
    skipped: str | None = None
    #: What a passing plain test printed. A failure has its prints in its text.
    prints: list[str] = field(default_factory=list)
    tally: Tally | None = None


def run_test(
    file: TolkFile,
    test: TolkTest,
    options: FuzzSettings | None = None,
    shard: tuple[int, int] = (0, 1),
) -> Result:
    """`options` are the command line's. Raises ChainjigError for a test that cannot be run."""
    if problems := test.annotations.problems:
        raise InputError("\n".join(f"{place(str(file.path), at)}: {text}" for at, text in problems))
    if test.annotations.skip:
        return Result(skipped=test.annotations.skip)
    where = place(str(file.path), test.line)
    if test.parameters and not test.is_fuzz:
        raise InputError(
            f"{where}: {test.name} has parameters ({', '.join(test.parameters)}), and only a fuzz "
            "test is given any. Name it testFuzz_*, or remove them."
        )
    if test.is_fuzz and not test.parameters:
        raise InputError(
            f"{where}: {test.name} has no parameters, so every run would be the same. "
            "Give it some, or name it test_*."
        )
    if not test.parameters:
        return _Runner(file, test, []).once()
    # Loading the types would be a visible part of a run of plain tests.
    from chainjig.ton.runner.inputs import Inputs

    try:
        inputs = Inputs(file, test)
    except UnsupportedError as error:
        raise UnsupportedError(f"{where}: {error}") from None
    return _Runner(file, test, inputs.slots).fuzz(inputs, options or FuzzSettings(), shard)


class _Runner:
    def __init__(self, file: TolkFile, test: TolkTest, slots: list[Slot]) -> None:
        toolchain = file.toolchain
        self._file, self._test, self._settings = file, test, toolchain.settings
        self._gas_limit = test.annotations.gas_limit or self._settings.ton.gas_limit
        self._gas = min(self._gas_limit, MAX_GAS)
        context = Context(int(time.time()))
        self._driver = Driver(toolchain.emulator, file.compiled.code, test.name, slots, context)
        self._explainer = functools.partial(Explainer, file, test, self._driver)

    def once(self) -> Result:
        run = self._driver.run_one((), self._gas)
        self._cover([()])
        match self._judge(run):
            case Outcome.PASSED:
                name = f"{self._file.path.name.removesuffix('.tolk')}.{self._test.name}"
                current_run().meter.note(Cost("TON", name, {"gas": run.gas_used}))
                return Result(prints=show_prints(run, self._file))
            case Outcome.REJECTED:
                return Result(skipped="test.assume was given false")
        return Result(self._explainer(()).explain(run, self._gas_limit))

    def fuzz(self, inputs: "Inputs", options: FuzzSettings, shard: tuple[int, int]) -> Result:
        def check(values: Sequence["Drawn"]) -> Iterator[Hashable]:
            self._cover(batch := list(map(inputs.entries, values)))
            return map(self._judge, self._driver.run(batch, self._gas))

        def report(value: "Drawn", origin: str) -> str:
            entries = inputs.entries(value)
            run = self._driver.run_one(entries, self._gas)
            explanation = self._explainer(entries).explain(run, self._gas_limit)
            lines = (f"  {line}" for line in inputs.show(value))
            return "\n".join([explanation, "", "Failing inputs:", *lines, origin])

        test, generator = self._test, inputs.generator
        plan = Plan.choose(options, test.annotations.runs, self._settings.fuzz).shard(*shard)
        saved = SavedFailures(self._settings.root, self._file.path, test.name, generator)
        earlier = saved.load()
        for value, outcome in zip(earlier, check(earlier), strict=True):
            if not isinstance(outcome, Outcome):
                return Result(report(value, f"Replayed from {place(str(saved.path))}."))
        # Loading the TVM can take seconds, which must not come out of the campaign's time.
        _ = self._file.toolchain.emulator.process
        tally = run_campaign(test.name, generator, check, plan, self._file.compiled.numbers)
        result = Result(tally=tally)
        if tally.finding:
            value = shrink(generator, check, tally.finding)
            kept = saved.keep(value, plan.seed)
            shrunk = "" if value == tally.finding.value else ", then shrunk"
            found = f"Found on run {tally.passed + 1:,} with --fuzz-seed {plan.seed}{shrunk}."
            result.failure = report(value, f"{found}\n{kept}")
        elif tally.starved:
            result.failure = (
                f"test.assume rejected {tally.rejected:,} of {tally.rejected + tally.passed:,} "
                f"inputs, so too little was tested (--fuzz-seed {plan.seed})\n"
                f"{place(str(self._file.path), test.line)}: in {test.name}\n"
                "Use a narrower type, or bring an input into range, as in `x % 100`."
            )
        return result

    def _cover(self, batch: Sequence[Sequence[Entry]]) -> None:
        if current_run().coverage.on and self._file.compiled.abi is not None:
            from chainjig.ton.coverage.follower import Follower

            reader = Follower(self._file.compiled)
            for _ in self._driver.run(batch, self._gas, locate=True, reader=reader):
                pass

    def _judge(self, run: Attempt) -> Hashable:
        # With all of its gas the test might have ended, so this cannot count as the expected -14.
        if run.exit_code == OUT_OF_GAS and self._gas < self._gas_limit:
            return _BEYOND_OUR_GAS
        return judge(run, self._file.signals)
