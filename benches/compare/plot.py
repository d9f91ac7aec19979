"""Time against grid size, on the classic maps."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from . import maps
from .race import OURS, PEERS, REFERENCE, Row
from .tables import attempted


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for tool, marker in zip([OURS, REFERENCE, *PEERS], "os^vDPX", strict=True):
        times: dict[int, list[float]] = {}
        for row in rows:
            if row.is_classic and (result := attempted(row, tool)):
                times.setdefault(row.index_map.bits, []).append(result.seconds * 1000)
        means = [geometric_mean(each) for each in times.values()]
        axes.plot(list(times), means, marker=marker, label=tool, linewidth=3 if tool == OURS else 1)
    axes.set(yscale="log", xlabel="grid steps", ylabel="CPU milliseconds, geometric mean")
    axes.set_xticks(maps.SIZES, [f"$2^{{{bits}}}$" for bits in maps.SIZES])
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gridproof"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
