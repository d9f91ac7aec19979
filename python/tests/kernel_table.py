"""Rewrites a table in docs/real-kernels.md: that of JAX's own kernels, or that of the production libraries."""

import argparse
import logging
import re
import statistics
import sys
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import jax

import field_kernels
import gridproof
import shipped_kernels
from gridproof._jax import tracing
from helpers import CONTENT_RULES, ORDER_RULES, checks, undecided

PAGE = Path(__file__).parents[2] / "docs" / "real-kernels.md"
VERDICTS = ("proved", "refuted", "unknown", "waived")


def standing(report, rules):
    """The worst that became of the checks of these rules."""
    seen = {check["verdict"] for check in checks(report) if check["rule"] in rules}
    seen |= {"undecided" for rule in rules if rule in undecided(report)}
    return next((verdict for verdict in ("refuted", "undecided", "proved") if verdict in seen), "-")


def decided(cells):
    counts = Counter(cells)
    return f"**{counts['proved'] + counts['refuted']}** of {counts.total() - counts['-']}"


def measure(kernel):
    fn, args = kernel.build()
    trace, traced_at = tracing._trace, []

    def timed_trace(*given):
        jaxpr = trace(*given)
        traced_at.append(time.process_time())
        return jaxpr

    started = time.process_time()
    with mock.patch.object(tracing, "_trace", timed_trace):
        report = gridproof.check(fn, *args, device=kernel.device, assume=kernel.assume, matters=kernel.matters)
    seconds = traced_at[0] - started, time.process_time() - traced_at[0]
    counts = Counter(check["verdict"] for check in checks(report))
    families = (standing(report, rules) for rules in (CONTENT_RULES, ORDER_RULES))
    return [jax.__version__, *(str(counts[it]) for it in VERDICTS), *families, *(f"{each:.2f}" for each in seconds)]


def table(title, rows):
    totals = [sum(int(row[1 + column]) for row in rows.values()) for column in range(len(VERDICTS))]
    share = f"**{totals[0]}** ({totals[0] / sum(totals[:3]):.1%})"
    ratio = statistics.geometric_mean(max(float(row[-1]), 0.005) / max(float(row[-2]), 0.005) for row in rows.values())
    families = (decided(row[column] for row in rows.values()) for column in (-4, -3))
    lines = [
        [title, "JAX", *map(str.capitalize, VERDICTS), "Contents", "Order", "Trace, s", "Check, s"],
        ["---", "---", *["---:"] * 4, "---", "---", "---:", "---:"],
        *([f"`{name}`", *row] for name, row in rows.items()),
        [f"**All {len(rows)}**", "", share, *map(str, totals[1:]), *families, "", f"**{ratio:.2f}x** the trace"],
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", nargs="?", default="", help="only the kernels whose names start with this")
    parser.add_argument("--field", metavar="FOLDER", help="where field-requirements.txt is installed")
    given = parser.parse_args()
    # The libraries complain at length of the tuning caches that they cannot load.
    logging.disable(logging.ERROR)
    title, kernels = ("Library kernel", field_kernels.KERNELS) if given.field else ("Kernel", shipped_kernels.KERNELS)
    sys.path[:0] = [given.field] if given.field else []
    page = PAGE.read_text()
    old = re.search(rf"^\| {title} \| JAX \|.*?\n\n", page, re.MULTILINE | re.DOTALL)[0]
    rows = {name: cells.split(" | ") for name, cells in re.findall(r"^\| `(\w+)` \| (.*) \|$", old, re.MULTILINE)}
    for name in (name for name in kernels if name.startswith(given.prefix)):
        try:
            rows[name] = measure(kernels[name])
        except shipped_kernels.NotShipped:
            print(name, "is not in this JAX; its row is kept")
        else:
            print(name, *rows[name], flush=True)
    PAGE.write_text(page.replace(old, table(title, {name: rows[name] for name in kernels if name in rows})))


if __name__ == "__main__":
    main()
