"""Runs one test of a file, plain or fuzzed."""

import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from chainjig.core.errors import InputError, UnsupportedError, place
from chainjig.core.meter import Cost
from chainjig.core.run import current_run
from chainjig.core.settings import FuzzSettings
from chainjig.fuzz.campaign import Finding, Outcome, Plan, Tally, run_campaign
from chainjig.fuzz.failures import SavedFailures
from chainjig.fuzz.shrink import shrink
from chainjig.ton.runner.driver import MAX_GAS, Driver, Run
from chainjig.ton.runner.explain import Explainer, show_prints
from chainjig.ton.runner.file import TolkFile
from chainjig.ton.runner.scan import TolkTest
from chainjig.ton.runner.types import TolkType, record
from chainjig.ton.runner.verdict import judge
from chainjig.ton.tvm.emulator import Context
from chainjig.ton.tvm.exit_codes import OUT_OF_GAS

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
    try:
        runner = _Runner(file, test)
    except UnsupportedError as error:
        raise UnsupportedError(f"{where}: {error}") from None
    return runner.fuzz(options or FuzzSettings(), shard) if test.parameters else runner.once()


class _Runner:
    def __init__(self, file: TolkFile, test: TolkTest) -> None:
        toolchain = file.toolchain
        self._file, self._test, self._settings = file, test, toolchain.settings
        self._types: dict[str, TolkType] = {}
        if test.parameters:
            # Reading the ABI is a visible part of a run of plain tests.
            from chainjig.ton.runner.parameters import parameter_types

            self._types = parameter_types(test, toolchain.compiler.generation, file.compiled.abi)
        self._inputs = record(None, self._types)
        self._gas_limit = test.annotations.gas_limit or self._settings.ton.gas_limit
        self._gas = min(self._gas_limit, MAX_GAS)
        context = Context(int(time.time()))
        self._driver = Driver(
            toolchain.emulator, file.compiled.code, test.name, self._inputs.slots, context
        )

    def once(self) -> Result:
        run = self._run((), self._gas)
        if current_run().coverage.on:
            self._cover([()])
        match self._judge(run):
            case Outcome.PASSED:
                name = f"{self._file.path.name.removesuffix('.tolk')}.{self._test.name}"
                current_run().meter.note(Cost("TON", name, {"gas": run.gas_used}))
                return Result(prints=show_prints(run, self._file))
            case Outcome.REJECTED:
                return Result(skipped="test.assume was given false")
        return Result(self._explain((), run))

    def fuzz(self, options: FuzzSettings, shard: tuple[int, int]) -> Result:
        test, generator, result = self._test, self._inputs.generator, Result()
        plan = Plan.choose(options, test.annotations.runs, self._settings.fuzz).shard(*shard)
        root = self._settings.root
        saved = SavedFailures(root, self._file.path, test.name, generator)
        earlier = saved.load()
        for value, outcome in zip(earlier, self._check(earlier), strict=True):
            if not isinstance(outcome, Outcome):
                result.failure = self._report(value, f"Replayed from {place(str(saved.path))}.")
                return result
        # Loading the TVM can take seconds, which must not come out of the campaign's time.
        _ = self._file.toolchain.emulator.process
        tally = run_campaign(test.name, generator, self._check, plan, self._file.constants)
        result.tally = tally
        if tally.finding:
            result.failure = self._shrink_and_save(tally.finding, tally.passed + 1, plan, saved)
        elif tally.starved:
            result.failure = (
                f"test.assume rejected {tally.rejected:,} of {tally.rejected + tally.passed:,} "
                f"inputs, so too little was tested (--fuzz-seed {plan.seed})\n"
                f"{place(str(self._file.path), test.line)}: in {test.name}\n"
                "Use a narrower type, or bring an input into range, as in `x % 100`."
            )
        return result

    def _shrink_and_save(self, finding: Finding, run: int, plan: Plan, saved: SavedFailures) -> str:
        value = shrink(self._inputs.generator, self._check, finding)
        kept = saved.keep(value, plan.seed)
        shrunk = "" if value == finding.value else ", then shrunk"
        return self._report(
            value, f"Found on run {run:,} with --fuzz-seed {plan.seed}{shrunk}.\n{kept}"
        )

    def _report(self, value: tuple[Any, ...], origin: str) -> str:
        parts = zip(self._types.items(), value, strict=True)
        inputs = [f"  {name} = {kind.show(part)}" for (name, kind), part in parts]
        explanation = self._explain(value, self._run(value, self._gas))
        return "\n".join([explanation, "", "Failing inputs:", *inputs, origin])

    def _explain(self, value: tuple[Any, ...], run: Run) -> str:
        explainer = Explainer(self._file, self._test, lambda *how: self._run(value, *how))
        return explainer.explain(run, self._gas_limit)

    def _run(self, value: tuple[Any, ...], gas: int, locate: bool = False) -> Run:
        return next(self._driver.run([self._inputs.flatten(value)], gas, locate=locate))

    def _check(self, values: Sequence[tuple[Any, ...]]) -> Iterator[Hashable]:
        if current_run().coverage.on:
            self._cover(values)
        return map(
            self._judge, self._driver.run(list(map(self._inputs.flatten, values)), self._gas)
        )

    def _cover(self, values: Sequence[tuple[Any, ...]]) -> None:
        from chainjig.ton.coverage.follower import Follower

        if self._file.compiled.abi is not None:
            inputs, reader = list(map(self._inputs.flatten, values)), Follower(self._file.path)
            for _ in self._driver.run(inputs, self._gas, locate=True, reader=reader):
                pass

    def _judge(self, run: Run) -> Hashable:
        # With all of its gas the test might have ended, so this cannot count as the expected -14.
        if run.exit_code == OUT_OF_GAS and self._gas < self._gas_limit:
            return _BEYOND_OUR_GAS
        return judge(run, self._file.marks)
