"""The caller's `assume` strings, and which of them speak of a given kernel."""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from gridproof._native import SpecError
from gridproof._terms.term import Table


@dataclass(eq=False)
class Assumption:
    text: str
    #: None if it is for every kernel that has its names.
    kernel: str | None
    names: list[str]
    applied: bool = False

    def rendered(
        self, tables: Mapping[str, Table], leaf_text: Callable[[Table], str], sizes: Callable[[Table], list[int | str]]
    ) -> str:
        """With the spec's own name for each table."""

        class Rename(ast.NodeTransformer):
            def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
                scalar = (
                    isinstance(node.value, ast.Name) and node.value.id in tables and not tables[node.value.id].shape
                )
                return (
                    self.visit_Name(node.value)
                    if scalar and isinstance(node.value, ast.Name)
                    else self.generic_visit(node)
                )

            def visit_Name(self, node: ast.Name) -> ast.AST:
                return _expression(leaf_text(tables[node.id])) if node.id in tables else node

        unsigned = {name: sizes(table) for name, table in tables.items() if table.unsigned}
        return ast.unparse(Rename().visit(_Unsigned(unsigned).visit(ast.parse(self.text, mode="eval"))))


class _Unsigned(ast.NodeTransformer):
    """A spec holds the bit patterns of a uint32 table, and an assumption is about its values."""

    def __init__(self, shapes: Mapping[str, Sequence[int | str]]) -> None:
        self._shapes = shapes
        #: The index of the entry that a whole table stands for, in a comparison.
        self._entry = ""

    def _is_table(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id in self._shapes

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if not self._is_table(node):
            return node
        return _expression(f"{node.id}{self._entry if self._shapes[node.id] else ''} % {2**32}")

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.slice = self.visit(node.slice)
        return _expression(f"{ast.unparse(node)} % {2**32}") if self._is_table(node.value) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        sides = (side.id for side in (node.left, *node.comparators) if isinstance(side, ast.Name))
        shape = next(filter(None, map(self._shapes.get, sides)), ())
        if not shape:
            return self.generic_visit(node)
        self._entry = f"[{', '.join(f'_{axis}' for axis in range(len(shape)))}]"
        loops = "".join(f" for _{axis} in range({size})" for axis, size in enumerate(shape))
        each, self._entry = ast.unparse(self.generic_visit(node)), ""
        return _expression(f"all({each}{loops})")

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        if name == "is_sorted" and any(self._is_table(getattr(arg, "value", arg)) for arg in node.args):
            raise SpecError(
                f"{ast.unparse(node)!r} cannot be assumed of a uint32 table; "
                "compare neighbours, as in all(t[k] <= t[k + 1] for k in range(n - 1))"
            )
        return node if name in ("is_sorted", "is_distinct") else self.generic_visit(node)


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _parse(text: object, kernel: str | None) -> Assumption:
    if not isinstance(text, str):
        raise TypeError(f"an assumption is a string, such as 'is_sorted(t)', not {text!r}")
    try:
        nodes = list(ast.walk(ast.parse(text.strip(), mode="eval")))
    except SyntaxError as error:
        raise ValueError(f"the assumption {text!r} is not an expression: {error.msg}") from None
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    called = {part for node in nodes if isinstance(node, ast.Call) for part in ast.walk(node.func)}
    free = dict.fromkeys(name.id for name in names if name.id not in bound and name not in called)
    return Assumption(text.strip(), kernel, list(free))


class Assumptions:
    def __init__(self, given: str | Sequence[str] | Mapping[str, Sequence[str]]) -> None:
        groups = given.items() if isinstance(given, Mapping) else [(None, given)]
        self._all = [
            _parse(t, kernel) for kernel, texts in groups for t in ([texts] if isinstance(texts, str) else texts)
        ]
        self._offered: dict[str, list[str]] = {}

    def mention(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for each in self._all for name in each.names)

    def about(self, kernel: str, names: Collection[str]) -> list[Assumption]:
        """Those that a kernel has all the names for."""
        self._offered[kernel] = list(names)
        found = [each for each in self._all if each.kernel in (None, kernel) and set(each.names) <= set(names)]
        for assumption in found:
            assumption.applied = True
        return found

    def require_all_applied(self) -> None:
        """A misspelt name would otherwise leave the caller with a check of something else."""
        for assumption in self._all:
            if not assumption.applied:
                offered = "".join(f"\n  {k}: {', '.join(names) or 'nothing'}" for k, names in self._offered.items())
                raise ValueError(f"the assumption {assumption.text!r} fits no kernel. Each kernel can name:{offered}")
