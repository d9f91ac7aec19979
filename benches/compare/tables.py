"""The comparison as Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean

from . import maps
from .measure import Result
from .race import OURS, PEERS, REFERENCE, SMT_ONLY, Row


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f}" if seconds >= 0.01 else f"{seconds * 1000:.2g}"


def attempted(row: Row, tool: str) -> Result | None:
    result = row.results.get(tool)
    return result if result and result.verdict != "inexpressible" else None


def lead(rows: list[Row], peer: str, ours: str = OURS) -> str:
    pairs = [
        (r.results[ours].seconds, theirs.seconds) for r in rows if (theirs := attempted(r, peer)) and ours in r.results
    ]
    if not pairs:
        return "not run"
    mean, total = geometric_mean(b / a for a, b in pairs), sum(b for _, b in pairs) / sum(a for a, _ in pairs)
    return f"{mean:.0f}x; {total:.1f}x in total; slower on {sum(a > b for a, b in pairs)} of {len(pairs)}"


def figures(rows: list[Row], large: list[Row]) -> Iterator[tuple[str, str, str]]:
    baseline = [row.results[OURS] for row in rows if row.is_classic and row.index_map.bits < 40]
    slowest = milliseconds(max(result.seconds for result in baseline))
    decided = sum(result.decided for result in baseline)
    yield (
        "The 72 classic instances up to 2^30",
        "all right, none over 250 ms",
        f"{decided} right; the slowest takes {slowest} ms",
    )
    yield "Against isl, on what it can express", "10x, and faster in total", lead(rows, "isl")
    yield "Against plain Z3 Int", "20x", lead(rows, "Z3 Int")
    seconds = {(row.index_map.name, row.index_map.bits): row.results[OURS].seconds for row in rows if row.is_classic}
    growth = geometric_mean(time / seconds[name, 10] for (name, bits), time in seconds.items() if bits == 40)
    yield "2^40 steps against 2^10, same classic map", "at most 2x", f"{growth:.2f}x"
    decided = sum(row.results[OURS].decided for row in large)
    yield f"{len(large)} more generated maps, at 2^30 and 2^40", "99% decided", f"{decided / len(large):.1%}"
    walked = [row for row in rows if row.index_map.bits == 20]
    yield "Reference engine against the Python loop, 2^20 steps", "50x", lead(walked, "Python loop", REFERENCE)


def by_tool(rows: list[Row]) -> str:
    def line(tool: str) -> list[object]:
        tried = [(row, result) for row in rows if (result := attempted(row, tool))]
        wrong = sum(row.is_wrong(tool) for row, _ in tried)
        undecided = sum(not result.decided for _, result in tried)
        times = [result.seconds for _, result in tried] or [float("nan")]
        return [tool, len(tried), undecided, wrong, milliseconds(geometric_mean(times)), milliseconds(max(times))]

    header = ["Tool", f"Tried, of {len(rows)}", "Undecided", "Wrong", "Geometric mean, ms", "Slowest, ms"]
    return table(header, map(line, [OURS, SMT_ONLY, REFERENCE, *(peer for peer in PEERS if peer in rows[0].results)]))


def by_map(rows: list[Row]) -> str:
    def cell(row: Row, tool: str) -> str:
        result = attempted(row, tool)
        return (
            "-"
            if not result
            else "T"
            if not result.decided
            else milliseconds(result.seconds) + "!" * row.is_wrong(tool)
        )

    tools = [OURS, "isl", "Z3 Int", "Z3 BV32"]
    lines = []
    for index_map in maps.classic(10):
        own = [row for row in rows if row.index_map.name == index_map.name]
        methods = dict.fromkeys(row.results[OURS].method for row in own)
        lines.append(
            [index_map.name, ", ".join(methods), *(" / ".join(cell(row, tool) for row in own) for tool in tools)]
        )
    return table(["Map", "Decided by", *tools], lines)
