"""Puts every map to every tool, and checks the verdicts against each other."""

import dataclasses
import functools
import sys

from . import maps
from .index_map import IndexMap
from .measure import Peer, Result, Stopwatch, time_peer
from .peers import isl, plain_z3, python_loop, tpu_interpreter

GENERATED = 24
LIMIT = 3.0
PEERS: dict[str, tuple[Peer, float]] = {
    "isl": (isl.prepare, LIMIT),
    "Z3 Int": (functools.partial(plain_z3.prepare, vectors=False), LIMIT),
    "Z3 BV32": (functools.partial(plain_z3.prepare, vectors=True), LIMIT),
    "Python loop": (python_loop.prepare, 30),
    "TPU interpreter": (tpu_interpreter.prepare, 30),
}
OURS, SMT_ONLY, REFERENCE = "gridproof", "gridproof --engine smt", "gridproof --engine reference"


@dataclasses.dataclass
class Row:
    index_map: IndexMap
    results: dict[str, Result]

    @property
    def is_classic(self) -> bool:
        return self.index_map.shape is None

    def truth(self) -> str | None:
        """How the map was built, or else what the exact tools say."""
        if self.index_map.safe is not None:
            return "safe" if self.index_map.safe else "unsafe"
        exact = {result.verdict for tool, result in self.results.items() if result.decided and tool != "Z3 Int"}
        assert len(exact) <= 1, f"the tools disagree on {self}"
        return exact.pop() if exact else None

    def is_wrong(self, tool: str) -> bool:
        return self.results[tool].decided and self.truth() not in (None, self.results[tool].verdict)


def verify(row: Row) -> None:
    """gridproof is never wrong, and Python sees each of its counterexamples too."""
    assert not any(row.is_wrong(tool) for tool in row.results if tool != "Z3 Int"), f"a wrong verdict on {row}"
    if steps := row.results[OURS].steps:
        block_at = python_loop.compile_map(row.index_map)
        first, away, again = (block_at(*step) for step in steps)
        assert first == again != away and sorted(steps) == list(steps), f"a false alarm on {row}"


def run(stopwatch: Stopwatch, peers: list[str]) -> list[Row]:
    rows = []
    for bits in maps.SIZES:
        for index_map in [*maps.classic(bits), *maps.generated(stopwatch, bits, GENERATED)]:
            print(f"2^{bits} {index_map.name}", file=sys.stderr)
            row = Row(index_map, {OURS: stopwatch.time("auto", index_map), SMT_ONLY: stopwatch.time("smt", index_map)})
            if bits <= 20 and not index_map.largest_n and None not in index_map.tables.values():
                row.results[REFERENCE] = stopwatch.time("reference", index_map)
            for peer in peers:
                if peer != "TPU interpreter" or row.is_classic:
                    row.results[peer] = time_peer(PEERS[peer][0], index_map, PEERS[peer][1])
            verify(row)
            rows.append(row)
    return rows


def large_generated(stopwatch: Stopwatch, count: int) -> list[Row]:
    """Other generated maps, on grids that cannot be walked, for gridproof alone."""
    found = [index_map for bits in (30, 40) for index_map in maps.generated(stopwatch, bits, count // 2, seed=1)]
    rows = [Row(index_map, {OURS: Result(**stopwatch.ask({"auto": index_map.to_toml()}))}) for index_map in found]
    for row in rows:
        verify(row)
    return rows
