"""The report as one HTML page, drawn from the JSON report's data. It loads nothing else."""

import base64
import hashlib
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, Context
from importlib.resources import files
from typing import NamedTuple, NotRequired, TypedDict

import jinja2
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from chainjig.core.errors import counted, printable
from chainjig.report.audit import Finding, explain

#: Pygments has no lexer for Tolk, whose keywords, comments and annotations are much like Kotlin's.
_LEXERS = {"py": "python", "tolk": "kotlin"}
#: A chart's plot, in the units of its SVG.
_WIDTH, _HEIGHT = 560, 160


class _Arrow(TypedDict):
    sender: str
    receiver: str
    label: str
    time: int


class _Call(TypedDict):
    arrow: NotRequired[_Arrow]
    failed: NotRequired[bool]
    file: NotRequired[str]
    line: NotRequired[int]
    children: NotRequired[list["_Call"]]


class _Chain(TypedDict):
    calls: list[_Call]


class _Test(TypedDict):
    outcome: str
    chains: list[_Chain]


class _OnALine(TypedDict):
    file: str
    line: int


class _Chart(TypedDict):
    steps: list[int]
    lines: dict[str, list[float | None]]


class Message(NamedTuple):
    """An arrow of a sequence diagram, between the columns of two accounts. The first is 1."""

    start: int
    end: int
    arrow: _Arrow
    failed: bool


class Line(NamedTuple):
    """A line of a chart."""

    name: str
    #: An SVG path, in which a single point shows as a dot.
    path: str
    last: float | None


def render_page(data: Mapping[str, object]) -> str:
    """Give the page. Jinja escapes all text, and the page's policy lets only our own script run."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "highlighted": _highlighted,
        "failing_lines": _failing_lines,
        "by_line": _by_line,
        "dedented": textwrap.dedent,
        "explained": lambda finding: explain(Finding(**finding)),
        "sequence": _sequence,
        "plotted": _plotted,
        "printable": printable,
        "figure": "{:,}".format,
    }
    style = (files(__name__) / "page.css").read_text("utf-8")
    script = (files(__name__) / "page.js").read_text("utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        environment.get_template("page.html")
        .render(data, style=Markup(style), script=Markup(script), script_hash=script_hash)
        .lstrip()
    )


def _highlighted(text: str, file: str) -> list[Markup]:
    """Give a source's lines as HTML."""
    lexer = get_lexer_by_name(_LEXERS.get(file.rpartition(".")[2], "text"), stripnl=False)
    html = highlight(text, lexer, HtmlFormatter(nowrap=True))
    return list(map(Markup, html.removesuffix("\n").split("\n")))


def _every_call(calls: Sequence[_Call]) -> Iterator[_Call]:
    for call in calls:
        yield call
        yield from _every_call(call.get("children", ()))


def _failing_lines(tests: Sequence[_Test]) -> dict[tuple[str, int], list[int]]:
    """Give the positions of the failed tests in which a call failed, by its file and line."""
    found: defaultdict[tuple[str, int], dict[int, None]] = defaultdict(dict)
    for position, test in enumerate(tests):
        if test["outcome"] in ("failed", "error"):
            for chain in test["chains"]:
                for call in _every_call(chain["calls"]):
                    if "file" in call:
                        found[call["file"], call["line"]][position] = None
    return {place: list(positions) for place, positions in found.items()}


def _by_line(entries: Sequence[_OnALine]) -> dict[tuple[str, int], list[_OnALine]]:
    """Group mutants or findings by their file and line."""
    groups: defaultdict[tuple[str, int], list[_OnALine]] = defaultdict(list)
    for entry in entries:
        groups[entry["file"], entry["line"]].append(entry)
    return dict(groups)


def _sequence(root: _Call) -> tuple[list[str], list[Message]]:
    """Give a cascade's accounts, and its messages in the order that they were delivered."""
    calls = [call for call in _every_call([root]) if "arrow" in call]
    columns: dict[str, int] = {}
    messages = []
    for call in sorted(calls, key=lambda call: call["arrow"]["time"]):
        arrow = call["arrow"]
        start = columns.setdefault(arrow["sender"], len(columns) + 1)
        end = columns.setdefault(arrow["receiver"], len(columns) + 1)
        messages.append(Message(start, end, arrow, call.get("failed", False)))
    return list(columns), messages


def _plotted(chart: _Chart) -> tuple[float, list[Line]]:
    """Give the value at a chart's top, and its lines. The bottom is 0."""
    first, span = chart["steps"][0], chart["steps"][-1] - chart["steps"][0]
    most = max((value or 0 for values in chart["lines"].values() for value in values), default=0)
    # The top is a round figure, with one significant digit.
    top = float(Context(prec=1, rounding=ROUND_CEILING).create_decimal(f"{most or 1:.3g}"))
    lines = []
    for name, values in chart["lines"].items():
        path, is_drawing = [], False
        for step, value in zip(chart["steps"], values, strict=True):
            if value is not None:
                x = _WIDTH * (step - first) / span if span else _WIDTH / 2
                point = f"{x:.1f} {_HEIGHT * (1 - value / top):.1f}"
                path.append(f"L{point}" if is_drawing else f"M{point}h0")
            is_drawing = value is not None
        lines.append(Line(name, "".join(path), values[-1]))
    return top, lines
