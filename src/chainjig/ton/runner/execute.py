"""Runs one test of a file, plain or fuzzed, and explains a failure."""

import functools
import re
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from chainjig.core.errors import InputError, UnsupportedError, place, printable, shorten
from chainjig.core.meter import Cost
from chainjig.core.run import current_run, notice
from chainjig.core.settings import FuzzSettings
from chainjig.fuzz.campaign import Outcome, Plan, Tally, run_campaign, shrink
from chainjig.fuzz.failures import SavedFailures
from chainjig.ton.cells.raw import show_address
from chainjig.ton.cells.vm_stack import Entry
from chainjig.ton.runner.driver import MAX_GAS, Attempt, Driver, Paths, Slot
from chainjig.ton.runner.file import TolkFile, TolkTest
from chainjig.ton.runner.library import Assertion, judge, read_log, user_prints
from chainjig.ton.tvm import log
from chainjig.ton.tvm.emulator import Context
from chainjig.ton.tvm.exit_codes import OUT_OF_GAS, show_exit_code

if TYPE_CHECKING:
    from chainjig.ton.runner.inputs import Drawn, Inputs

#: The most that an ordinary account may spend in one transaction.
_TRANSACTION_GAS = 1_000_000
_AMPLE_GAS = 10 * _TRANSACTION_GAS
_EXPECTED = {
    "equal": "{}",
    "notEqual": "anything but {}",
    "equalAddress": "{}",
    "isNull": "null",
    "notNull": "anything but null",
    "isTrue": "true",
    "isFalse": "false",
    "greaterThan": "greater than {}",
    "greaterThanOrEqual": "at least {}",
    "lessThan": "less than {}",
    "lessThanOrEqual": "at most {}",
    "size": "{}",
    "isInternalAddress": "an internal address",
    "isExternalAddress": "an external address",
    "isNoneAddress": "addr_none",
    "consumesLessThan": "at most {} gas",
}
_DROPPED_CALLS = (
    "The compiler drops a pure call whose result is unused. If that call should have thrown, use "
    "its result or mark the function @noinline."
)
_THROWN_ZERO = "The rest of the test did not run. If that is meant, call test.expectExitCode(0)."
_BEYOND_OUR_GAS = "beyond our gas"


@dataclass
class _Explainer:
    """What explains the failure of one input, which it may run again."""

    file: TolkFile
    test: TolkTest
    driver: Driver
    entries: Sequence[Entry]

    def explain(self, run: Attempt, gas_limit: int) -> str:
        """Describe a failure. The first line says what went wrong, as a summary shows no more."""
        if run.exit_code == OUT_OF_GAS:
            lines, run = self._out_of_gas(run, gas_limit)
        else:
            lines = self._failure(run, min(gas_limit, MAX_GAS))
        if printed := _show_prints(run, self.file):
            lines += ["", "Debug prints:", *(f"  {line}" for line in printed)]
        return "\n".join(lines)

    def _out_of_gas(self, run: Attempt, limit: int) -> tuple[list[str], Attempt]:
        """Give the lines for a run that used up its gas, and the run that got furthest."""
        signals = self.file.signals
        ample = _TRANSACTION_GAS if limit < _TRANSACTION_GAS else _AMPLE_GAS
        ample = max(ample, min(limit, MAX_GAS))
        further = self.driver.run_one(self.entries, ample) if limit < ample else run
        if read_log(run.log, signals).assertion:
            return self._failure(further, ample), further
        where = self._source(None)
        if further.exit_code == OUT_OF_GAS and further.gas_used <= ample:
            headline = f"Out of gas (exit code -14) after {further.gas_used:,}"
            return [f"{headline}, at a limit that the code set itself", *where], further
        if further.exit_code == OUT_OF_GAS:
            ceiling = f", and chainjig can give no more than {MAX_GAS:,}" if limit > MAX_GAS else ""
            headline = f"Out of gas (exit code -14): the limit is {limit:,}{ceiling}"
            hint = f"It does not end within {ample:,} gas: is a loop endless?"
            return [headline, *where, hint], run
        needed = further.gas_used
        headline = f"the test needs {needed:,}, and the limit is {limit:,}"
        hint = f"Put `// @gasLimit {needed}` above it, or raise the setting ton.gas_limit."
        lines = [f"Out of gas (exit code -14): {headline}", *where, hint]
        if not isinstance(judge(further, signals, self.test.annotations.expected_exit), Outcome):
            lines += ["", "With that gas it fails too:", *self._failure(further, ample)]
        return lines, further

    def _failure(self, run: Attempt, gas: int) -> list[str]:
        annotated = self.test.annotations.expected_exit
        assertion, _, expected = read_log(run.log, self.file.signals, annotated)
        if assertion:
            return self._assertion(assertion)
        if not run.exit_code and expected is not None:
            headline = f"Expected exit code {self._code(expected)}, but it ended with 0"
            return [headline, *self._source(None), _DROPPED_CALLS]
        headline = f"Exit code {self._code(run.exit_code)}"
        if expected is not None:
            headline += f", but expected {self._code(expected)}"
        lines = [headline, *self._source(self._thrown_at(gas))]
        if not run.exit_code:
            lines.append(_THROWN_ZERO)
        if cause := log.uncaught_cause(run.log):
            lines.append(f"  the TVM says: {cause}")
        return lines

    def _assertion(self, assertion: Assertion) -> list[str]:
        name, message = assertion.name, printable(shorten(assertion.message, log.MAX_TEXT))
        at = re.fullmatch(r"(.*):(\d+):\d+", assertion.at)
        headline = f"Assert.{name}" + ("" if name == "fail" else " failed")
        lines = [f"{headline}: {message}" if message else headline]
        lines += self._source((at[1], int(at[2])) if at else None)
        if name not in _EXPECTED:
            code = printable(log.text_of(assertion.actual))
            return [*lines, f"  code: {code}"] if code else lines
        actual, expected = _operand(name, assertion.actual), _operand(name, assertion.expected)
        return [*lines, f"  actual:   {actual}", f"  expected: {_EXPECTED[name].format(expected)}"]

    def _code(self, code: int | str) -> str:
        names = self.file.compiled.exit_code_names
        return code if isinstance(code, str) else show_exit_code(code, names)

    def _thrown_at(self, gas: int) -> tuple[str, int] | None:
        from chainjig.ton.tolk.source_map import source_map_of

        if isinstance(source_map := source_map_of(self.file.compiled), str):
            return None
        return source_map.last_line(self.driver.run_one(self.entries, gas, locate=True).log)

    def _source(self, at: tuple[str, int] | None) -> list[str]:
        sources = self.file.compiled.sources
        if at is None or at[0] not in sources:
            return [f"{place(str(self.file.path), self.test.line)}: in {self.test.name}"]
        return [f"{place(*at)}:", f"    {self.file.compiled.line(*at)}"]


def _show_prints(run: Attempt, file: TolkFile) -> list[str]:
    return log.last_prints(user_prints(run.log, file.signals)) if "#DEBUG#" in run.log else []


def _operand(assertion: str, dump: str) -> str:
    if assertion in ("isTrue", "isFalse"):
        return "false" if dump == "0" else "true"
    if assertion == "isNull" and dump == "()":
        return "an empty map, or a struct that holds null"
    if "Address" in assertion and (slices := log.slices_in(dump)):
        return show_address(slices[0])
    return shorten(log.show_dump(dump), log.MAX_TEXT)


@dataclass
class Result:
    """How a test ended. It passed if it has no `failure` and was not `skipped`."""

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
    """Run a test, or one `shard` of a fuzz test. `options` are the command line's.

    It raises ChainjigError for a test that cannot be run.
    """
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
    if test.returns_bool:
        notice("a Tolk test passes even if it returns false: check the value with Assert.isTrue")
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
        self._explainer = functools.partial(_Explainer, file, test, self._driver)

    def once(self) -> Result:
        run = self._driver.run_one((), self._gas)
        self._cover([()])
        match self._judge(run):
            case Outcome.PASSED:
                name = f"{self._file.path.name.removesuffix('.tolk')}.{self._test.name}"
                current_run().meter.note(Cost("TON", name, {"gas": run.gas_used}))
                return Result(prints=_show_prints(run, self._file))
            case Outcome.REJECTED:
                return Result(skipped="test.assume was given false")
        return Result(self._explainer(()).explain(run, self._gas_limit))

    def fuzz(self, inputs: "Inputs", options: FuzzSettings, shard: tuple[int, int]) -> Result:
        paths = Paths() if self._is_measured else None

        def check(values: Sequence["Drawn"]) -> Iterator[Hashable]:
            batch = list(map(inputs.entries, values))
            runs: Iterable[Attempt] = self._driver.run(batch, self._gas, brief=True, paths=paths)
            if paths:
                runs = list(runs)
                self._cover(
                    [entries for entries, run in zip(batch, runs, strict=True) if run.is_new]
                )
            return map(self._judge, runs)

        def report(value: "Drawn", origin: str) -> str:
            entries = inputs.entries(value)
            run = self._driver.run_one(entries, self._gas)
            explanation = self._explainer(entries).explain(run, self._gas_limit)
            lines = (f"  {line}" for line in inputs.show(value))
            return "\n".join([explanation, "", "Failing inputs:", *lines, origin])

        test, generator = self._test, inputs.generator
        if options.seed is None:
            options = replace(options, seed=test.annotations.seed)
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

    @property
    def _is_measured(self) -> bool:
        return current_run().coverage.on and self._file.compiled.abi is not None

    def _cover(self, batch: Sequence[Sequence[Entry]]) -> None:
        if self._is_measured:
            from chainjig.ton.coverage.tracer import Follower

            reader = Follower(self._file.compiled)
            for _ in self._driver.run(batch, self._gas, locate=True, reader=reader):
                pass

    def _judge(self, run: Attempt) -> Hashable:
        # With all of its gas the test might have ended, so this cannot count as the expected -14.
        if run.exit_code == OUT_OF_GAS and self._gas < self._gas_limit:
            return _BEYOND_OUR_GAS
        return judge(run, self._file.signals, self._test.annotations.expected_exit)
