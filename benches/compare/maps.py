"""The maps that are timed: 24 classic ones, and as many from the fuzzer's generator."""

import tomllib
from collections.abc import Iterator

from .index_map import IndexMap
from .measure import Stopwatch

SIZES = (10, 20, 30, 40)
# Sides avoid powers of two, which would flatter bit-vectors.
SQUARES = {10: (31, 33), 20: (1001, 1047), 30: (32003, 33001), 40: (1000003, 1099001)}
CUBES = {10: (10, 11, 9), 20: (100, 103, 101), 30: (1000, 1021, 1049), 40: (10007, 10331, 10601)}
STRIPS = {10: (1, 1001), 20: (1, 1000001), 30: (1049, 1000001), 40: (1099001, 1000001)}


def grouped(rows: int, columns: int | str, floor: str = "{}") -> str:
    first, within = f"i // ({columns} * 8) * 8", f"i % ({columns} * 8)"
    height = floor.format(f"min({rows} - {first}, 8)")
    return f"{first} + {within} % {height}, {within} // {height}"


def classic(bits: int) -> Iterator[IndexMap]:
    (m, n), cube, strip = SQUARES[bits], CUBES[bits], STRIPS[bits]
    flat, flat3, even = f"i * {n} + j", f"((i * {cube[1]} + j) * {cube[2]} + k)", n // 8 * 8
    rows: list[tuple[str, tuple[int | str, ...], str, bool]] = [
        ("identity", (m, n), "i, j", True),
        ("matmul_k_last", cube, "i, j", True),
        ("matmul_k_first", cube, "j, k", False),
        ("flatten", (m, n), flat, True),
        # One row's end and the next one's start are consecutive, which is legal.
        ("flatten_off1", (m, n), f"i * {n - 1} + j", True),
        ("flatten_off2", (m, n), f"i * {n - 2} + j", False),
        ("divmod", (m * n,), f"i // {n}, i % {n}", True),
        ("grouped", (m * n,), grouped(m, n), True),
        ("snake", (m, n), f"i, where(i % 2 <= 0, j, {n - 1} - j)", True),
        ("xor", (m, even), "i, j ^ (i % 8)", True),
        ("causal", (m, n), "i, where(j <= i, j, i)", True),
        ("mod_coprime", strip, f"i, (j * 1021 + 5) % {strip[1]}", True),
        ("mod_shared", strip, f"i, (j * 707 + 5) % {strip[1]}", False),
        ("last_only", (m, n), f"where({m * n - 1} <= {flat}, 0, {flat})", False),
        ("overflow", (m, n), f"i * {2 ** (33 - (m - 1).bit_length())} + j", False),
        ("sym_flatten", (m, "N"), "i * N + j", True),
        ("sym_divmod", (f"N * {m}",), "i // N, i % N", True),
        ("sorted_table", (m, n), "i, t[j]", True),
        ("xor_flatten", (m, even), f"i * {even} + (j ^ (i % 8))", True),
        ("retile", cube, f"{flat3} // 77 // 13, {flat3} // 77 % 13, {flat3} % 77", True),
        ("mod_twice", strip, f"i, ((j * 1021 + 5) % {strip[1]} * 733 + i) % {strip[1]}", True),
        ("sym_flatten3", (cube[0], "N", "N"), "(i * N + j) * N + k", True),
        ("sym_grouped", (f"N * {m}",), grouped(m, "N", "max({}, 1)"), True),
        ("sym_rotate", (m, "N"), "i, (i + j) % N", True),
    ]
    for name, grid, results, safe in rows:
        largest_n = 0 if "N" not in results else cube[1] if len(grid) == 3 else n
        found = IndexMap(name, bits, list(grid), results, safe, largest_n, {"t": None} if "t[" in results else {})
        # One int32 axis or result cannot span 2**40 steps.
        if bits < 40 or (len(grid) > 1 and len(found.trees()) > 1 and name != "retile"):
            yield found


def generated(stopwatch: Stopwatch, bits: int, count: int, seed: int = 0) -> Iterator[IndexMap]:
    """Even numbers are safe by construction, and odd ones have one mutation."""
    for number in range(count):
        spec = tomllib.loads(stopwatch.ask({"generate": [seed, number, bits]}))
        [output] = spec["outputs"]
        tables = {table["name"]: table["values"] for table in spec.get("tables", [])}
        results = output["index_map"].split(": ", 1)[1][1:-1]
        safe = None if number % 2 else True
        yield IndexMap(f"generated_{number}", bits, spec["grid"], results, safe, 0, tables, output["shape"])
