"""Whole runs of the command: start-up, memory, many specs and long tables."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import maps
from .measure import ROOT

NATIVE = str(ROOT / "target/release/gridproof")
EVERYDAY = ROOT / "specs/kernels/tpu_matmul.toml"


class Run(NamedTuple):
    seconds: float
    megabytes: float


def run(*command: object, repeats: int = 3) -> Run:
    """The best wall time, and the peak resident memory."""

    def once() -> Run:
        began = time.perf_counter()
        # A child's peak starts at its parent's, so a small shell stands between them and reports it.
        process = subprocess.run(
            ["time", "-qf", "%M", *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        assert process.returncode in (0, 1), process.stderr
        return Run(time.perf_counter() - began, int(process.stderr.split()[-1]) / 1000)

    return min(once() for _ in range(repeats))


def many_specs(folder: Path, count: int) -> Path:
    """The shipped examples that need no solver to start, and those that do, in turn."""
    folder.mkdir()
    examples = sorted((ROOT / "specs/examples").glob("*.toml"))
    for number in range(count):
        shutil.copy(examples[number % len(examples)], folder / f"{number}.toml")
    return folder


def long_table(path: Path, length: int) -> Path:
    values = random.Random(0).sample(range(length), length)
    path.write_text(
        f"grid = [{length}]\n[[tables]]\nname = 't'\nvalues = {values}\n"
        f"[[outputs]]\nshape = [{8 * length}, 128]\nblock_shape = [8, 128]\nindex_map = 'lambda i: (t[i], 0)'"
    )
    return path


def figures() -> Iterator[tuple[str, str, str]]:
    """Each is some work, its target, and what was measured."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        flatten = next(index_map for index_map in maps.classic(30) if index_map.name == "flatten")
        (folder / "walk.toml").write_text(flatten.to_toml())
        walk = run(NATIVE, "check", "--engine=reference", "--only=revisit", folder / "walk.toml", repeats=1)
        yield "Reference engine, 2^30 steps", "under 512 MB", f"{walk.megabytes:.0f} MB, in {walk.seconds:.1f} s"

        few, many = (many_specs(folder / str(count), count) for count in (1000, 10_000))
        tenth, one, two = (
            run(NATIVE, "check", "-j", jobs, specs, repeats=1) for jobs, specs in [(1, few), (1, many), (2, many)]
        )
        yield (
            "10,000 specs in one call (`specs/examples`, repeated)",
            "linear, under 300 MB, 1.7x on two cores",
            f"{one.seconds:.1f} s, which is {one.seconds / tenth.seconds:.1f}x the time of 1,000; "
            f"{two.megabytes:.0f} MB; {one.seconds / two.seconds:.2f}x",
        )

        short, long = (run(NATIVE, "check", long_table(folder / f"{n}.toml", n)) for n in (100_000, 1_000_000))
        measured = f"{long.seconds:.2f} s, which is {long.seconds / short.seconds:.1f}x the time of 100,000"
        yield "A known table of 1,000,000 entries, all rules", "under 1 s, and linear", measured

    for name, program in [("native", NATIVE), ("installed by pip", os.path.join(sys.prefix, "bin/gridproof"))]:
        idle, whole = (run(program, *args, repeats=10).seconds * 1000 for args in (["--version"], ["check", EVERYDAY]))
        yield (
            f"`{EVERYDAY.name}`, whole process, {name}",
            "under 50 ms",
            f"{whole:.0f} ms, of which {idle:.0f} is start-up",
        )
