"""A loop over the grid, with a set of the blocks seen. It tries one instance: the largest N, and one sorted table."""

import itertools
from collections.abc import Callable

from ..index_map import AXES, IndexMap, Inexpressible, Node

LONGEST = 2**21
SYMBOLS = {"Add": "+", "Sub": "-", "Mult": "*", "BitXor": "^", "BitAnd": "&", "BitOr": "|"}
SYMBOLS |= {"Eq": "==", "NotEq": "!=", "LtE": "<=", "FloorDiv": "//", "Mod": "%"}
# With the results that a CPU gives for a zero divisor.
DIVISIONS: dict[str, Callable[[int, int], int]] = {
    "FloorDiv": lambda a, b: a // b if b else -1 - (a != 0),
    "Mod": lambda a, b: a % b if b else 0,
    "div": lambda a, b: int(a / b) if b else -1,
    "rem": lambda a, b: a - b * int(a / b) if b else a,
}


def compile_map(index_map: IndexMap) -> Callable[..., tuple[int, ...]]:
    def source(node: Node) -> str:
        args = [source(arg) for arg in node.args]
        match node.op:
            case "int" | "name":
                return str(node.value)
            case "read":
                values = index_map.tables[node.value]
                return f"{node.value}[max(0, min({args[0]}, {len(values) - 1}))]" if values else f"({args[0]} // 3)"
            case "where":
                return f"({args[1]} if {args[0]} else {args[2]})"
            case op if op in SYMBOLS and (op not in DIVISIONS or index_map.range(node.args[1])[0] > 0):
                text = f"({args[0]} {SYMBOLS[op]} {args[1]})"
                return f"(({text} + 2**31) % 2**32 - 2**31)" if index_map.may_wrap(node) else text
            case op if op in (*DIVISIONS, "min", "max"):
                return f"{op}({args[0]}, {args[1]})"
        raise Inexpressible

    text = f"lambda {', '.join(AXES[: len(index_map.grid)])}: ({', '.join(map(source, index_map.trees()))},)"
    return eval(text, {"N": index_map.largest_n, **index_map.tables, **DIVISIONS})  # type: ignore[no-any-return]


def prepare(index_map: IndexMap) -> Callable[[], bool]:
    if index_map.steps() > LONGEST:
        raise Inexpressible
    block_at = compile_map(index_map)

    def decide() -> bool:
        seen, previous = set(), None
        for block in itertools.starmap(block_at, itertools.product(*map(range, index_map.sizes()))):
            if block != previous:
                if block in seen:
                    return False
                seen.add(previous := block)
        return True

    return decide
