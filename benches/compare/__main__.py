"""`make bench` runs this, which rewrites everything below the marker in docs/benchmarks.md."""

import argparse
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from . import plot, race, scale, tables
from .measure import ROOT, Stopwatch

MARKER = "<!-- `make bench` writes everything below. -->"
LARGE_MAPS = 400


def machine() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{package} {version(package)}" for package in ("z3-solver", "islpy", "jax"))
    processor = found[1] if found else platform.machine()
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=race.PEERS, help="run only these, and print the result")
    peers = parser.parse_args().peers
    stopwatch = Stopwatch()
    rows = race.run(stopwatch, list(race.PEERS) if peers is None else peers)
    figures = [*tables.figures(rows, race.large_generated(stopwatch, LARGE_MAPS)), *scale.figures()]
    sections = [
        f"## Results\n\nMeasured on {machine()}. A ratio is a geometric mean unless it says otherwise.",
        tables.table(["Work", "Target", "Measured"], figures),
        "![Time against grid size, for each tool on the classic maps that it can try](benchmarks.svg)",
        "### By tool",
        tables.by_tool(rows),
        "### By classic map",
        "Milliseconds at 2^10 / 2^20 / 2^30 / 2^40 steps. `T` is undecided, `!` is wrong, and `-` cannot be expressed.",
        tables.by_map(rows),
    ]
    if peers is not None:
        return print(*sections, sep="\n\n")
    page = ROOT / "docs/benchmarks.md"
    page.write_text("\n\n".join([page.read_text().partition(MARKER)[0] + MARKER, *sections]) + "\n")
    plot.draw(rows, page.with_suffix(".svg"))


if __name__ == "__main__":
    main()
