"""Runs the benchmarks, and writes their figures into docs/performance.md and docs/speed.svg."""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from html import escape

from harness import HERE, LONG, shared_folder

DOCS = HERE.parent / "docs"
BENCHMARKS = (
    "explore",
    "genlayer_direct",
    "genlayer_peer",
    "genlayer_studio",
    "genlayer_audit",
    "mutation",
    "tolk",
    "ton_sandbox",
    "substrate_offline",
    "substrate_node",
    "substrate_release",
    "substrate_fork",
    "substrate_launch",
)
LEFT, DECADE, ROW = 380, 110, 24


def chart(speedups):
    """Bars on a logarithmic scale that starts at equal speed."""
    decades = max(1, math.ceil(math.log10(max(ratio for _, ratio in speedups))))
    width, bottom = LEFT + DECADE * decades + 50, ROW * (len(speedups) + 1.5)
    parts = [
        f'<rect width="{width}" height="{bottom + ROW}" fill="white"/>',
        f'<text x="10" y="{ROW - 4}" font-weight="bold">How many times as fast chainjig is</text>',
    ]
    for power in range(decades + 1):
        x = LEFT + DECADE * power
        parts.append(f'<path d="M{x} {ROW * 1.25}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x}" y="{bottom + 15}" text-anchor="middle">{10**power:,}</text>')
    for row, (label, ratio) in enumerate(speedups):
        y, length = ROW * (row + 1.5), round(DECADE * max(math.log10(ratio), 0))
        parts += (
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="17" fill="#2b6cb0"/>',
            f'<text x="{LEFT + length + 5}" y="{y + 13}">{ratio:.{int(ratio < 10)}f}</text>',
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + ROW}" '
        'font-family="sans-serif" font-size="12">\n' + "\n".join(parts) + "\n</svg>\n"
    )


def table(rows):
    """Give figures as a table in Markdown."""
    lines = ["| Measure | Figure | Target |", "|---|---|---|"]
    for row in rows:
        target = row["target"] if row["met"] else f"{row['target']}: missed"
        lines.append(f"| {row['name'][0].upper()}{row['name'][1:]} | {row['figure']} | {target} |")
    return "\n".join(lines)


def write_table(name, rows):
    """Replace the table under the page's `<!-- figures: name -->`, if the page has that mark."""
    page, mark = DOCS / "performance.md", f"<!-- figures: {name} -->\n"
    old_table = re.compile(rf"{mark}(?:\n?\|.*\n)*")
    page.write_text(old_table.sub(lambda _: f"{mark}\n{table(rows)}\n", page.read_text()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="BENCHMARK", help=", ".join(BENCHMARKS))
    parser.add_argument("--long", action="store_true", help="add the slowest measurements")
    options = parser.parse_args()
    if unknown := set(options.only) - set(BENCHMARKS):
        parser.error(f"{min(unknown)} is not one of {', '.join(BENCHMARKS)}")
    if options.long:
        os.environ[LONG] = "1"
    logs = shared_folder() / "figures", shared_folder() / "speedups"
    for log in logs:
        log.write_text("")
    failed = []
    for name in options.only or BENCHMARKS:
        print(f"\n{name}", flush=True)
        if subprocess.call([sys.executable, HERE / f"{name}.py"]):
            failed.append(name)
    figures, speedups = (list(map(json.loads, log.read_text().splitlines())) for log in logs)
    for name in {row["benchmark"] for row in figures}:
        write_table(name, [row for row in figures if row["benchmark"] == name])
    headlines = [row for row in figures if row["headline"]]
    print(f"\n{table(headlines)}")
    if not options.only:
        write_table("headlines", headlines)
        (DOCS / "speed.svg").write_text(chart(speedups))
    sys.exit(f"Missed a target, or did not run: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
