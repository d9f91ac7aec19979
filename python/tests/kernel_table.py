"""Rewrites the table in docs/real-kernels.md, for the kernels whose names start with the argument, or for all."""

import re
import sys
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import jax

import gridproof
from gridproof._jax import tracing
from helpers import checks
from shipped_kernels import KERNELS, NotShipped

PAGE = Path(__file__).parents[2] / "docs" / "real-kernels.md"
TABLE = re.compile(r"^\| Kernel \| JAX \|.*?\n\n", re.MULTILINE | re.DOTALL)
VERDICTS = ("proved", "refuted", "unknown", "waived")


def measure(kernel):
    fn, args = kernel.build()
    trace, traced_at = tracing._trace, []

    def timed_trace(*given):
        jaxpr = trace(*given)
        traced_at.append(time.process_time())
        return jaxpr

    started = time.process_time()
    with mock.patch.object(tracing, "_trace", timed_trace):
        report = gridproof.check(fn, *args, device=kernel.device, assume=kernel.assume)
    seconds = traced_at[0] - started, time.process_time() - traced_at[0]
    counts = Counter(check["verdict"] for check in checks(report))
    return [jax.__version__, *(str(counts[verdict]) for verdict in VERDICTS), *(f"{each:.2f}" for each in seconds)]


def table(rows):
    totals = [sum(int(row[1 + column]) for row in rows.values()) for column in range(len(VERDICTS))]
    share = f"**{totals[0]}** ({totals[0] / sum(totals[:3]):.1%})"
    lines = [
        ["Kernel", "JAX", *map(str.capitalize, VERDICTS), "Trace, s", "Check, s"],
        ["---", "---", *["---:"] * 6],
        *([f"`{name}`", *rows[name]] for name in KERNELS if name in rows),
        [f"**All {len(rows)}**", "", share, *map(str, totals[1:]), "", ""],
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"


def main(prefix=""):
    page = PAGE.read_text()
    written = re.findall(r"^\| `(\w+)` \| (.*) \|$", TABLE.search(page)[0], re.MULTILINE)
    rows = {name: cells.split(" | ") for name, cells in written if name in KERNELS}
    for name in (name for name in KERNELS if name.startswith(prefix)):
        try:
            rows[name] = measure(KERNELS[name])
        except NotShipped:
            print(name, "is not in this JAX; its row is kept")
        else:
            print(name, *rows[name], flush=True)
    PAGE.write_text(TABLE.sub(table(rows), page))


if __name__ == "__main__":
    main(*sys.argv[1:])
