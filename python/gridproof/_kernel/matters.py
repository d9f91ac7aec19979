"""The caller's `matters` strings, such as `"out[:sum(sizes)]"`: the part of an output that has to be right."""

import ast
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gridproof._arrays.array import Array, Index, as_number
from gridproof._host import sums
from gridproof._host.tables import Tables
from gridproof._host.uses import Use
from gridproof._native import SpecError
from gridproof._terms import build
from gridproof._terms.term import Term

_OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%"}
_LONGEST = 400
_EXAMPLE = "such as 'out[:sum(sizes)]'"


@dataclass(eq=False)
class _Part:
    text: str
    #: None if it is for every kernel that has an output of its name.
    kernel: str | None
    output: str
    slices: list[ast.Slice]
    applied: bool = False


def _parse(text: object, kernel: str | None) -> _Part:
    if not isinstance(text, str):
        raise TypeError(f"an entry of `matters` is a string, {_EXAMPLE}, not {text!r}")
    if len(text) > _LONGEST:
        raise ValueError(f"an entry of `matters` has {len(text)} characters, and may have at most {_LONGEST}")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"{text!r} in `matters` is not an expression: {error.msg}") from None
    if isinstance(tree, ast.Subscript) and isinstance(tree.value, ast.Name):
        items = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
        if len(slices := [item for item in items if isinstance(item, ast.Slice) and not item.step]) == len(items):
            return _Part(text.strip(), kernel, tree.value.id, slices)
    raise ValueError(f"{text!r} in `matters` must be an output's name and slices with no step, {_EXAMPLE}")


class Matters:
    def __init__(self, given: str | Sequence[str] | Mapping[str, Sequence[str]] = ()) -> None:
        if not isinstance(given, Iterable):
            raise TypeError(f"`matters` is a list of strings, {_EXAMPLE}, not {given!r}")
        groups = given.items() if isinstance(given, Mapping) else [(None, given)]
        self._all = [
            _parse(t, kernel) for kernel, texts in groups for t in ([texts] if isinstance(texts, str) else texts)
        ]
        self._offered: dict[str, dict[str, None]] = {}

    def mention(self, name: str) -> bool:
        return any(name in part.text for part in self._all)

    def of(
        self, kernel: str, output: str, shape: Index, look_up: Callable[[str], Array | None], tables: Tables
    ) -> Use | None:
        """None if nothing is said of this output."""
        self._offered.setdefault(kernel, {})[output] = None
        boxes = []
        for part in (each for each in self._all if each.kernel in (None, kernel) and each.output == output):
            if len(part.slices) > len(shape):
                raise SpecError(f"{part.text!r} in `matters` has more slices than `{output}` has axes")
            part.applied, bounds = True, _Bounds(part.text, look_up, tables)
            boxes.append([bounds.of(each, size) for each, size in zip(part.slices, shape, strict=False)])

        def use(index: Index) -> Term:
            def outside(box: list[tuple[Term, Term]]) -> Term:
                ends = zip(box, index, strict=False)
                tests = ((build.binary(">=", at, low), build.binary("<", at, high)) for (low, high), at in ends)
                return build.negate(build.every(test for pair in tests for test in pair))

            return build.negate(build.every(map(outside, boxes)))

        return use if boxes else None

    def unapplied(self) -> list[tuple[str, str | None]]:
        """Each one's text, and the kernel that it is for."""
        return [(each.text, each.kernel) for each in self._all if not each.applied]

    def require_all_applied(self) -> None:
        for part in (each for each in self._all if not each.applied):
            offered = "".join(f"\n  {kernel}: {', '.join(names)}" for kernel, names in self._offered.items())
            raise ValueError(f"{part.text!r} in `matters` names no output. The kernels have:{offered}")


@dataclass
class _Bounds:
    text: str
    look_up: Callable[[str], Array | None]
    tables: Tables

    def of(self, part: ast.Slice, size: Term) -> tuple[Term, Term]:
        """As in Python, a negative end counts from the back."""

        def end(node: ast.expr) -> Term:
            at = self._number(node)
            return build.choose(build.binary("<", at, 0), build.add(at, size), at)

        return end(part.lower) if part.lower else build.ZERO, end(part.upper) if part.upper else size

    def _array(self, node: ast.expr) -> Array:
        if isinstance(node, ast.Subscript) and (rows := self._array(node.value)).shape:
            for item in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
                if not rows.shape:
                    raise self._refusal(node, "has too many indices")
                at = self._number(item)
                if at.value is not None and (size := rows.shape[0].value) is not None and not -size <= at.value < size:
                    raise self._refusal(node, "is out of range")
                rows = rows.row(build.choose(build.binary("<", at, 0), build.add(at, rows.shape[0]), at))
            return rows
        if isinstance(node, ast.Name) and (array := self.look_up(node.id)) and array.dtype not in ("int64", "uint32"):
            return array
        raise self._refusal(node, "is no int32 argument of the function or the kernel")

    def _number(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(int(value)) if value < 2**31:
                return build.const(value)
            case ast.UnaryOp(ast.USub(), operand):
                return build.sub(0, self._number(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._operation(node, _OPERATORS[type(op)], self._number(left), self._number(right))
            case ast.Call(ast.Name("sum"), [summands], []) if (array := self._array(summands)).shape:
                return sums.total(self.tables, array, range(len(array.shape)), "int32").at()
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as operands, []):
                return functools.reduce(functools.partial(build.binary, name), map(self._number, operands))
            case ast.Name() | ast.Subscript() if not (array := self._array(node)).shape:
                return as_number(array.at())
        raise self._refusal(node, "is not an integer made with + - * // %, `sum`, `min` and `max`")

    def _operation(self, node: ast.expr, op: str, left: Term, right: Term) -> Term:
        if op in ("//", "%") and (right.value or 0) <= 0:
            raise self._refusal(node, "must divide by a positive constant")
        result = build.binary(op, left, right)
        if (
            left.value is not None
            and right.value is not None
            and build.BINARY[op](left.value, right.value) != result.value
        ):
            raise self._refusal(node, "does not fit in an int32")
        return result

    def _refusal(self, node: ast.expr, why: str) -> SpecError:
        return SpecError(f"{self.text!r} in `matters`: `{ast.unparse(node)}` {why}")
