"""Presburger relations. A result is wrapped to int32 only where its range allows overflow."""

import functools
from collections.abc import Callable
from typing import Any

import islpy as isl

from ..index_map import AXES, LOW, IndexMap, Inexpressible, Node

MOST_DIVISORS = 16
TESTS = {"Eq": "eq_set", "NotEq": "ne_set", "LtE": "le_set"}


def prepare(index_map: IndexMap) -> Callable[[], bool]:
    if index_map.largest_n:
        raise Inexpressible
    names, results = ", ".join(AXES[: len(index_map.grid)]), index_map.trees()
    box = " and ".join(f"0 <= {axis} < {size}" for axis, size in zip(AXES, index_map.grid, strict=False))
    span, may_wrap = functools.cache(index_map.range), functools.cache(index_map.may_wrap)

    def decide() -> bool:
        grid = isl.Set(f"{{ [{names}] : {box} }}")

        @functools.cache
        def leaf(text: object) -> Any:
            return isl.PwAff(f"{{ [{names}] -> [({text})] }}").intersect_domain(grid)

        def divide(node: Node, a: Any, b: Any) -> Any:
            low, high = span(node.args[1])
            if low < 1 or high - low > MOST_DIVISORS or (node.op in ("div", "rem") and span(node.args[0])[0] < 0):
                raise Inexpressible

            def by(divisor: int) -> Any:
                quotient = node.op in ("FloorDiv", "div")
                part = a.div(leaf(divisor)).floor() if quotient else a.mod_val(isl.Val(str(divisor)))
                return part if low == high else part.intersect_domain(b.eq_set(leaf(divisor)))

            return functools.reduce(isl.PwAff.union_add, map(by, range(low, high + 1)))

        @functools.cache
        def term(node: Node) -> Any:
            if node.op in ("int", "name"):
                return leaf(node.value)
            if node.op == "where" and node.args[0].op in TESTS:
                test, yes, no = node.args
                chosen = getattr(term(test.args[0]), TESTS[test.op])(term(test.args[1]))
                return term(yes).intersect_domain(chosen).union_add(term(no).subtract_domain(chosen))
            if node.op in ("FloorDiv", "Mod", "div", "rem"):
                return divide(node, *map(term, node.args))
            if node.op not in ("Add", "Sub", "Mult", "min", "max"):
                raise Inexpressible
            a, b = map(term, node.args)
            if node.op == "Mult" and not (a.is_cst() or b.is_cst()):
                raise Inexpressible
            result = getattr(a, node.op[:3].lower())(b)
            return result.sub(leaf(LOW)).mod_val(isl.Val(str(2**32))).add(leaf(LOW)) if may_wrap(node) else result

        block = functools.reduce(isl.Map.flat_range_product, (isl.Map.from_pw_aff(term(node)) for node in results))
        before = grid.lex_lt_set(grid)
        same = block.apply_range(block.reverse()).intersect(before)
        return bool(same.is_empty() or before.subtract(same).apply_range(before).intersect(same).is_empty())

    return decide
