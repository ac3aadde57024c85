"""A run's results in words, for the end of pytest's output."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from chainjig.core.errors import place, printable
from chainjig.core.trace import render_trace
from chainjig.report.record import Results

_MOST_NOTICES, _MOST_TESTS = 20, 2


class Section(NamedTuple):
    """A part of the summary, whose title stands in a line of `rule` characters."""

    title: str
    #: Each line with its colour, which is "red", "yellow" or empty.
    lines: list[tuple[str, str]]
    rule: str = "="


def sections(results: Results, root: Path, *, verbose: bool) -> Iterator[Section]:
    """Give the parts of the summary. One with no lines is not to be shown."""
    for test, calls in results.calls:
        yield Section(f"calls of {test}", [(render_trace(calls), "")], rule="-")
    campaigns = sorted(results.campaigns.items())
    yield Section("explore", [(f"{name}: {summary}", "") for name, summary in campaigns])
    # Most summaries have only notices, and these modules take longer to load than 50 tests to run.
    if results.verdict is not None:
        from chainjig.report.costs import verdict_lines

        yield Section("costs", list(verdict_lines(results.verdict, verbose=verbose)))
    if results.audit is not None:
        from chainjig.report.audit import audit_lines

        yield Section("audit", list(audit_lines(results.findings, results.audit, verbose=verbose)))
    coverage = [(line, "yellow") for line in _unmeasured(results.unmeasured, root)]
    if problem := results.coverage_problem():
        coverage.append((problem, "red"))
    yield Section("coverage", coverage)
    yield Section("workers' files", [(line, "red") for line in dict.fromkeys(results.lost_files)])
    yield Section("chainjig", [(line, "") for line in _notices(results.notices, verbose)])
    if results.mutation is not None:
        from chainjig.report.mutants import mutation_lines

        lines = mutation_lines(results.mutants, results.mutation, verbose=verbose)
        yield Section("mutants", list(lines))


def _notices(notices: Mapping[str, Counter[str]], verbose: bool) -> Iterator[str]:
    # A notice of no test is about the project, and no number of others may hide it.
    texts = sorted(notices, key=lambda text: ("" not in notices[text], -notices[text].total()))
    for text in texts if verbose else texts[:_MOST_NOTICES]:
        yield f"{notices[text].total():>4} x {printable(text)}"
        tests = sorted(filter(None, notices[text]))
        yield from (f"       in {test}" for test in (tests if verbose else tests[:_MOST_TESTS]))
        if len(tests) > _MOST_TESTS and not verbose:
            yield f"       and in {len(tests) - _MOST_TESTS:,} more: -v names them"
    if len(texts) > _MOST_NOTICES and not verbose:
        yield f"and {len(texts) - _MOST_NOTICES} more: -v shows them"


def _unmeasured(reasons: Mapping[str, str], root: Path) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        files = sorted(name for name, why in reasons.items() if why == reason)
        yield f"No coverage of {', '.join(place(str(root / name)) for name in files)}: {reason}."
