"""Rewrites the installed JAX's part of `shipped_counts.toml`. `make pin-counts` runs it on each line's newest."""

import contextlib
import tomllib
from collections import Counter
from pathlib import Path

import jax

from helpers import checks
from shipped_kernels import KERNELS, NotShipped

FILE = Path(__file__).with_name("shipped_counts.toml")
VERDICTS = ("proved", "refuted", "unknown", "waived")


def read():
    return tomllib.loads(FILE.read_text())


def of(report):
    counts = Counter(check["verdict"] for check in checks(report))
    return [counts[verdict] for verdict in VERDICTS]


def main():
    counts = {}
    for name, kernel in KERNELS.items():
        with contextlib.suppress(NotShipped):
            counts[name] = of(kernel.check())
    lines = [f"# The checks of each shipped kernel: {', '.join(VERDICTS)}. Written by `make pin-counts`."]
    for release, rows in sorted((read() | {jax.__version__: counts}).items()):
        lines += ["", f'["{release}"]', *(f"{name} = {row}" for name, row in rows.items())]
    FILE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
