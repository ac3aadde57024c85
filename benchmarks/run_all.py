"""Runs every benchmark, and draws docs/speed.svg from their comparisons with other tools.

Its arguments go to genlayer_direct.py.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from html import escape
from pathlib import Path

from harness import SPEEDUPS

HERE = Path(__file__).parent
BENCHMARKS = (
    "explore",
    "genlayer_direct",
    "genlayer_studio",
    "tolk",
    "ton_sandbox",
    "substrate_offline",
    "substrate_node",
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ[SPEEDUPS] = str(log := Path(folder, "speedups"))
        log.touch()
        failed = []
        for name in BENCHMARKS:
            print(f"\n{name}", flush=True)
            options = sys.argv[1:] if name == "genlayer_direct" else []
            if subprocess.run([sys.executable, HERE / f"{name}.py", *options]).returncode:
                failed.append(name)
        if speedups := list(map(json.loads, log.read_text().splitlines())):
            (HERE.parent / "docs/speed.svg").write_text(chart(speedups))
    sys.exit(f"Missed a target, or did not run: {', '.join(failed)}" if failed else 0)
