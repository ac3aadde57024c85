"""Reads a run's log: the library's marks, and what the test printed."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from chainjig.fuzz.campaign import Outcome
from chainjig.ton.runner.driver import Run
from chainjig.ton.runner.library import Marks
from chainjig.ton.tvm.log import prints, text_of

_THREW_ZERO = "terminating vm with exit code 0\n"
_MARK = "execute DEBUGSTR "


@dataclass(frozen=True)
class Assertion:
    """One that failed. Its fields are empty where the gas ran out before they were logged."""

    name: str
    #: `file:line:column`, from Tolk 1.3.
    at: str
    message: str
    actual: str
    expected: str


class Reading(NamedTuple):
    assertion: Assertion | None = None
    rejected: bool = False
    #: Text where the test gave null or NaN, which no exit code equals.
    expected_exit: int | str | None = None


_NOTHING_MARKED = Reading()


def read_log(log: str, marks: Marks) -> Reading:
    if marks.nonce not in log:
        return _NOTHING_MARKED
    _, failed, details = log.partition(f"{_MARK}{marks.failure}\n")
    if failed:
        fields = [prints(field) for field in details.split(f"{_MARK}{marks.field}\n")] + [[]] * 4
        name, at, message = (text_of(" ".join(field)) for field in fields[:3])
        return Reading(Assertion(name, at, message, *(" ".join(one) for one in fields[3:5])))
    if f"{_MARK}{marks.rejection}\n" in log:
        return Reading(rejected=True)
    if not (codes := re.findall(_expectation(marks), log)):
        return _NOTHING_MARKED
    last = codes[-1].replace("()", "null")
    return Reading(expected_exit=int(last) if last.lstrip("-").isdigit() else last)


def judge(run: Run, marks: Marks) -> Hashable:
    """An `Outcome`, or what makes this failure the same as another."""
    assertion, rejected, expected_exit = read_log(run.log, marks)
    if assertion:
        return assertion.name, assertion.at, assertion.message
    if rejected:
        return Outcome.REJECTED
    # `throw 0` is a success to the TVM, but it skips the rest of the test.
    returned = not run.exit_code and not run.log.endswith(_THREW_ZERO)
    passed = returned if expected_exit is None else run.exit_code == expected_exit
    return Outcome.PASSED if passed else (run.exit_code, expected_exit)


def _expectation(marks: Marks) -> str:
    return rf"{_MARK}{marks.expectation}\n(?:[^#\n].*\n){{0,3}}#DEBUG#: s0 = (.*)\n"


def user_prints(log: str, marks: Marks) -> list[str]:
    return prints(re.sub(_expectation(marks), "", log.partition(f"{_MARK}{marks.failure}\n")[0]))
