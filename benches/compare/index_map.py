"""One index map on one grid, as text for gridproof and as a syntax tree for its peers."""

import ast
import dataclasses
import json
import math
import operator
from collections.abc import Callable
from typing import Any

LOW, HIGH = -(2**31), 2**31 - 1
AXES = "ijk"
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {"Add": operator.add, "Sub": operator.sub, "Mult": operator.mul}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {"Eq": operator.eq, "NotEq": operator.ne, "LtE": operator.le}


class Inexpressible(Exception):
    """The tool has no way to state this map."""


@dataclasses.dataclass(frozen=True)
class Node:
    op: str  # "int", "name", "read", a function's name, or the name that `ast` has for an operator
    args: tuple["Node", ...] = ()
    value: Any = None


def parse(node: ast.expr) -> Node:
    match node:
        case ast.Constant(value):
            return Node("int", value=value)
        case ast.UnaryOp(ast.USub(), operand):
            return Node("Sub", (Node("int", value=0), parse(operand)))
        case ast.Name(name):
            return Node("name", value=name)
        case ast.Subscript(ast.Name(table), index):
            return Node("read", (parse(index),), table)
        case ast.BinOp(left, ast.RShift(), ast.Constant(int(count))) if count < 31:
            return Node("FloorDiv", (parse(left), Node("int", value=2**count)))
        case ast.BinOp(left, ast.BitAnd(), ast.Constant(int(mask))) if mask & (mask + 1) == 0:
            return Node("Mod", (parse(left), Node("int", value=mask + 1)))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return Node(type(op).__name__, (parse(left), parse(right)))
        case ast.Call(ast.Name(function), args):
            return Node(function, tuple(map(parse, args)))
    raise Inexpressible


@dataclasses.dataclass
class IndexMap:
    name: str
    bits: int
    grid: list[int | str]
    results: str
    safe: bool | None  # None for a mutant, which may be either
    largest_n: int = 0  # if not 0, N is any size from 1 to this
    tables: dict[str, list[int] | None] = dataclasses.field(default_factory=dict)  # None is any sorted table
    shape: list[int] | None = None

    def trees(self, text: str | None = None) -> tuple[Node, ...]:
        body = ast.parse(f"[{self.results if text is None else text}]", mode="eval").body
        assert isinstance(body, ast.List)
        return tuple(map(parse, body.elts))

    def size_trees(self) -> tuple[Node, ...]:
        return self.trees(", ".join(map(str, self.grid)))

    def sizes(self) -> list[int]:
        """Of the largest grid."""
        return [eval(str(size), {"N": self.largest_n}) for size in self.grid]

    def steps(self) -> int:
        return math.prod(self.sizes())

    def unwrapped_range(self, node: Node) -> tuple[int, int]:
        ranges = [self.range(arg) for arg in node.args]
        match node.op:
            case "int":
                return node.value, node.value
            case "name":
                return (1, self.largest_n) if node.value == "N" else (0, self.sizes()[AXES.index(node.value)] - 1)
            case "read":
                values = self.tables[node.value] or [0, self.sizes()[-1]]
                return min(values), max(values)
            case "where":
                return min(ranges[1][0], ranges[2][0]), max(ranges[1][1], ranges[2][1])
            case "BitXor" | "BitAnd" | "BitOr" if min(ranges)[0] >= 0:
                return 0, 2 ** max(high for _, high in ranges).bit_length() - 1
            case "Mod" | "rem" if ranges[1][0] > 0 and (node.op == "Mod" or ranges[0][0] >= 0):
                return 0, ranges[1][1] - 1
            case "FloorDiv" | "div" if ranges[1][0] > 0 and (node.op == "FloorDiv" or ranges[0][0] >= 0):
                function = operator.floordiv
            case op if op in (*ARITHMETIC, "min", "max"):
                function = {**ARITHMETIC, "min": min, "max": max}[op]  # type: ignore[assignment]
            case _:
                return LOW, HIGH
        corners = [function(a, b) for a in ranges[0] for b in ranges[1]]
        return min(corners), max(corners)

    def may_wrap(self, node: Node) -> bool:
        low, high = self.unwrapped_range(node)
        return low < LOW or high > HIGH

    def range(self, node: Node) -> tuple[int, int]:
        low, high = self.unwrapped_range(node)
        return (LOW, HIGH) if low < LOW or high > HIGH else (low, high)

    def to_toml(self) -> str:
        shape = self.shape or [self.range(result)[1] + 1 for result in self.trees()]
        lines = [f"grid = {json.dumps(self.grid)}"]
        lines += [f"params.N = {{ min = 1, max = {self.largest_n} }}"] if self.largest_n else []
        lines += [f'assume = ["is_sorted({name})"]' for name, values in self.tables.items() if values is None]
        for name, values in self.tables.items():
            lines += [
                "[[tables]]",
                f'name = "{name}"',
                f"values = {values}" if values else f"shape = [{self.grid[-1]}]",
            ]
        lines += ["[[outputs]]", f"shape = {shape}", f"block_shape = {[1] * len(shape)}"]
        return "\n".join([*lines, f'index_map = "lambda {", ".join(AXES[: len(self.grid)])}: ({self.results})"'])
