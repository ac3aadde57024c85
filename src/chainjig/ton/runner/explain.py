"""Words for a failed run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from chainjig.core.errors import place, printable, shorten
from chainjig.fuzz.campaign import Outcome
from chainjig.ton.cells.raw import show_address
from chainjig.ton.cells.vm_stack import Entry
from chainjig.ton.runner.driver import MAX_GAS, Attempt, Driver
from chainjig.ton.runner.file import TolkFile, TolkTest
from chainjig.ton.runner.library import Assertion, judge, read_log, user_prints
from chainjig.ton.tvm import log
from chainjig.ton.tvm.exit_codes import OUT_OF_GAS, show_exit_code
from chainjig.ton.tvm.log import MAX_TEXT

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


@dataclass
class Explainer:
    """Explains the failure of one input, which it may run again."""

    file: TolkFile
    test: TolkTest
    driver: Driver
    entries: Sequence[Entry]

    def explain(self, run: Attempt, gas_limit: int) -> str:
        """The first line says what went wrong, as pytest's summary shows no more."""
        if run.exit_code == OUT_OF_GAS:
            lines, run = self._out_of_gas(run, gas_limit)
        else:
            lines = self._failure(run, min(gas_limit, MAX_GAS))
        if printed := show_prints(run, self.file):
            lines += ["", "Debug prints:", *(f"  {line}" for line in printed)]
        return "\n".join(lines)

    def _out_of_gas(self, run: Attempt, limit: int) -> tuple[list[str], Attempt]:
        """Also gives the run that got furthest."""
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
        if not isinstance(judge(further, signals), Outcome):
            lines += ["", "With that gas it fails too:", *self._failure(further, ample)]
        return lines, further

    def _failure(self, run: Attempt, gas: int) -> list[str]:
        assertion, _, expected = read_log(run.log, self.file.signals)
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
        name, message = assertion.name, printable(shorten(assertion.message, MAX_TEXT))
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


def show_prints(run: Attempt, file: TolkFile) -> list[str]:
    return log.last_prints(user_prints(run.log, file.signals)) if "#DEBUG#" in run.log else []


def _operand(assertion: str, dump: str) -> str:
    if assertion in ("isTrue", "isFalse"):
        return "false" if dump == "0" else "true"
    if assertion == "isNull" and dump == "()":
        return "an empty map, or a struct that holds null"
    if "Address" in assertion and (slices := log.slices_in(dump)):
        return show_address(slices[0])
    return shorten(log.show_dump(dump), MAX_TEXT)
