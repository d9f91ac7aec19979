"""The obvious query: three steps in order, of which only the outer two share a block.

Over the integers it ignores overflow, so it can be wrong.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import z3

from ..index_map import ARITHMETIC, AXES, COMPARISONS, IndexMap, Inexpressible, Node

BITWISE = {"BitXor": operator.xor, "BitAnd": operator.and_, "BitOr": operator.or_}
z3.main_ctx()  # Made before any timing starts.


def apply(op: str, a: Any, b: Any) -> Any:
    vectors = z3.is_bv(a)
    match op:
        case "min" | "max":
            return z3.If(a <= b, a, b) if op == "min" else z3.If(a <= b, b, a)
        case "Mod":
            return a % b
        case "FloorDiv":
            return z3.If(z3.And(z3.SRem(a, b) != 0, (a < 0) != (b < 0)), a / b - 1, a / b) if vectors else a / b
        case "div":
            return a / b if vectors else z3.If(a >= 0, a / b, -(-a / b))
        case "rem":
            return z3.SRem(a, b) if vectors else z3.If(a >= 0, a % b, -(-a % b))
        case _ if op in BITWISE:
            return BITWISE[op](a, b) if vectors else z3.BV2Int(BITWISE[op](z3.Int2BV(a, 32), z3.Int2BV(b, 32)), True)
        case _ if op in ARITHMETIC | COMPARISONS:
            return (ARITHMETIC | COMPARISONS)[op](a, b)
    raise Inexpressible


def prepare(index_map: IndexMap, *, vectors: bool) -> Callable[[], bool | None]:
    results, grid = index_map.trees(), index_map.size_trees()

    def decide() -> bool | None:
        solver, sort = z3.Solver(), z3.BitVecSort(32) if vectors else z3.IntSort()
        tables = {name: z3.Function(name, sort, sort) for name in index_map.tables}

        @functools.cache
        def term(node: Node, step: str) -> Any:
            args = [term(arg, step) for arg in node.args]
            match node.op:
                case "int":
                    return sort.cast(node.value)
                case "name":
                    return z3.Const(node.value if node.value == "N" else step + node.value, sort)
                case "read":
                    return tables[node.value](*args)
                case "where":
                    return z3.If(args[0] if z3.is_bool(args[0]) else args[0] != 0, *args[1:])
            return apply(node.op, *args)

        sizes = [term(size, "") for size in grid]
        steps = {step: [z3.Const(step + axis, sort) for axis in AXES[: len(grid)]] for step in "abc"}
        solver.add(
            [z3.And(at >= 0, at < size) for step in steps.values() for at, size in zip(step, sizes, strict=True)]
        )
        if index_map.largest_n:
            solver.add(z3.Const("N", sort) >= 1, z3.Const("N", sort) <= index_map.largest_n)
        for name, values in index_map.tables.items():
            table, at = tables[name], z3.Const("at", sort)
            is_sorted = z3.ForAll(at, z3.Implies(z3.And(at >= 0, at < sizes[-1] - 1), table(at) <= table(at + 1)))
            solver.add([table(sort.cast(at)) == value for at, value in enumerate(values)] if values else is_sorted)
        for earlier, later in ("ab", "bc"):
            before = z3.BoolVal(False)
            for x, y in reversed(list(zip(steps[earlier], steps[later], strict=True))):
                before = z3.Or(x < y, z3.And(x == y, before))
            solver.add(before)
        same_b, same_c = (z3.And([term(node, "a") == term(node, step) for node in results]) for step in "bc")
        solver.add(same_c, z3.Not(same_b))
        return {"unsat": True, "sat": False}.get(str(solver.check()))

    return decide
