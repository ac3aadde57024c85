"""The testing library in each compiler's language, and the reading of what it leaves in the log."""

import re
from collections.abc import Hashable
from pathlib import Path
from string import Template
from typing import NamedTuple

from chainjig.core.cache import digest
from chainjig.fuzz.campaign import Outcome
from chainjig.ton.packages import Generation
from chainjig.ton.runner.driver import Attempt
from chainjig.ton.tvm.log import prints, text_of

PATH = "@chainjig/testing.tolk"
_IMPORTED_AS = PATH, "@tonkite/jest-tolk/testing.tolk"
_THREW_ZERO = "terminating vm with exit code 0\n"
_MARK = "execute DEBUGSTR "


class Signals(NamedTuple):
    """What the library writes into the log, in hex. Each starts with the nonce."""

    nonce: str
    failure: str
    field: str
    rejection: str
    expectation: str

    @classmethod
    def of(cls, source: str) -> "Signals":
        """Derive the signals from a file's hash.

        A file cannot hold its own hash, and the same file keeps its place in the cache.
        """
        nonce = digest(source)[:12].upper()
        return cls(nonce, *(f"{nonce}{number:02}" for number in range(4)))


def redirect(path: str) -> str | None:
    """Give the library's path for an import of it under any of its names, or else None."""
    return PATH if path.endswith(_IMPORTED_AS) else None


def library_source(generation: Generation, signals: Signals) -> str:
    """Give the library's text for a generation of the compiler."""
    words = signals._asdict()
    if generation >= (1, 3):
        words |= {
            "text": "string",
            "open_text": "CTOS",
            "imports": 'import "@stdlib/reflection"',
            "caller": ", at: string = reflect.sourceLocationAsString()",
            "at": "at",
        }
    else:
        words |= {"text": "slice", "open_text": "NOP", "imports": "", "caller": "", "at": '""'}
    return Template(Path(__file__).with_name("testing.tolk").read_text("utf-8")).substitute(words)


class Assertion(NamedTuple):
    """An assertion that failed. A field is empty if the gas ran out before it was logged."""

    name: str
    #: Its place as `file:line:column`, from Tolk 1.3.
    at: str
    message: str
    actual: str
    expected: str


class Reading(NamedTuple):
    """What the library wrote into the log of one run."""

    assertion: Assertion | None = None
    rejected: bool = False
    #: The exit code that is expected. It is text where the test gave null or NaN, which no exit
    #: code equals.
    expected_exit: int | str | None = None


_NOTHING_MARKED = Reading()


def read_log(log: str, signals: Signals, expected_exit: int | None = None) -> Reading:
    """Read the library's marks. `expected_exit` is an annotation's, which a call replaces."""
    if signals.nonce not in log:
        return _NOTHING_MARKED if expected_exit is None else Reading(expected_exit=expected_exit)
    _, failed, details = log.partition(f"{_MARK}{signals.failure}\n")
    if failed:
        fields = [prints(field) for field in details.split(f"{_MARK}{signals.field}\n")] + [[]] * 4
        name, at, message = (text_of(" ".join(field)) for field in fields[:3])
        return Reading(Assertion(name, at, message, *(" ".join(field) for field in fields[3:5])))
    if f"{_MARK}{signals.rejection}\n" in log:
        return Reading(rejected=True)
    if not (codes := re.findall(_expectation(signals), log)):
        return Reading(expected_exit=expected_exit)
    last = codes[-1].replace("()", "null")
    return Reading(expected_exit=int(last) if last.lstrip("-").isdigit() else last)


def judge(run: Attempt, signals: Signals, annotated_exit: int | None = None) -> Hashable:
    """Give a run's `Outcome`, or for a failure what makes it the same as another."""
    assertion, rejected, expected_exit = read_log(run.log, signals, annotated_exit)
    if assertion:
        return assertion.name, assertion.at, assertion.message
    if rejected:
        return Outcome.REJECTED
    # `throw 0` is a success to the TVM, but it skips the rest of the test.
    returned = not run.exit_code and not run.log.endswith(_THREW_ZERO)
    passed = returned if expected_exit is None else run.exit_code == expected_exit
    return Outcome.PASSED if passed else (run.exit_code, expected_exit)


def _expectation(signals: Signals) -> str:
    return rf"{_MARK}{signals.expectation}\n(?:[^#\n].*\n){{0,3}}#DEBUG#: s0 = (.*)\n"


def user_prints(log: str, signals: Signals) -> list[str]:
    """Give the test's own prints, without those of the library."""
    return prints(
        re.sub(_expectation(signals), "", log.partition(f"{_MARK}{signals.failure}\n")[0])
    )
