"""The caller's `assume` strings, and which of them speak of a given kernel."""

import ast
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from gridproof._native import SpecError
from gridproof._terms.term import Table

#: Marks the variables of `for` clauses. The names of tables are ASCII, so none starts with it.
_COUNTER = "\N{GREEK SMALL LETTER KAPPA}"


@dataclass(eq=False)
class Assumption:
    text: str
    #: None if it is for every kernel that has its names.
    kernel: str | None
    names: list[str]
    applied: bool = False

    def rendered(
        self,
        tables: Mapping[str, Table],
        leaf_text: Callable[[Table], str],
        sizes: Callable[[Table], list[int | str]],
        counter_name: Callable[[str], str],
    ) -> str:
        """With the program's own name for each table, and names for its counters that hide none of those."""
        tree = ast.parse(self.text, mode="eval")
        free = _free_names(tree)
        counters = {
            node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        for node in _variables(tree):
            if node not in free and node.id in counters:
                node.id = _COUNTER + node.id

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
                if node.id.startswith(_COUNTER):
                    return ast.Name(counter_name(node.id.removeprefix(_COUNTER)))
                return _expression(leaf_text(tables[node.id])) if node.id in tables else node

        unsigned = {name: sizes(table) for name, table in tables.items() if table.unsigned}
        return ast.unparse(Rename().visit(_Unsigned(unsigned).visit(tree)))


class _Unsigned(ast.NodeTransformer):
    """A program holds the bit patterns of a uint32 table, and an assumption is about its values."""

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
        self._entry = f"[{', '.join(f'{_COUNTER}_{axis}' for axis in range(len(shape)))}]"
        loops = "".join(f" for {_COUNTER}_{axis} in range({size})" for axis, size in enumerate(shape))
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
        tree = ast.parse(text.strip(), mode="eval")
    except SyntaxError as error:
        raise ValueError(f"the assumption {text!r} is not an expression: {error.msg}") from None
    return Assumption(text.strip(), kernel, list(dict.fromkeys(name.id for name in _free_names(tree))))


def _variables(tree: ast.AST) -> list[ast.Name]:
    """Every name but those of functions."""
    called = {part for node in ast.walk(tree) if isinstance(node, ast.Call) for part in ast.walk(node.func)}
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called]


def _free_names(tree: ast.AST) -> list[ast.Name]:
    """The variables that no `for` clause binds. As in Python, a clause does not bind those in its own range."""
    bound: set[ast.AST] = set()
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.GeneratorExp)):
        for number, clause in enumerate(node.generators):
            counters = {name.id for name in _variables(clause.target)}
            inside = [node.elt, clause.target, *clause.ifs, *node.generators[number + 1 :]]
            bound.update(name for part in inside for name in _variables(part) if name.id in counters)
    return [name for name in _variables(tree) if name not in bound]


class Assumptions:
    def __init__(self, given: str | Sequence[str] | Mapping[str, Sequence[str]]) -> None:
        groups = given.items() if isinstance(given, Mapping) else [(None, given)]
        self._all = [
            _parse(t, kernel) for kernel, texts in groups for t in ([texts] if isinstance(texts, str) else texts)
        ]
        self._offered: dict[str, list[str]] = {}

    def mention(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for each in self._all for name in each.names)

    def mention_a_source(self) -> bool:
        return any(re.search(r"_source(_\d+)*$", name) for each in self._all for name in each.names)

    def about(self, kernel: str, names: Collection[str]) -> list[Assumption]:
        """Those that a kernel has all the names for."""
        self._offered[kernel] = list(names)
        found = [each for each in self._all if each.kernel in (None, kernel) and set(each.names) <= set(names)]
        for assumption in found:
            assumption.applied = True
        return found

    def unapplied(self) -> list[tuple[str, str | None]]:
        """Each one's text, and the kernel that it is for."""
        return [(each.text, each.kernel) for each in self._all if not each.applied]

    def require_all_applied(self) -> None:
        """A misspelt name would otherwise leave the caller with a check of something else."""
        for assumption in self._all:
            if not assumption.applied:
                offered = "".join(f"\n  {k}: {', '.join(names) or 'nothing'}" for k, names in self._offered.items())
                raise ValueError(f"the assumption {assumption.text!r} fits no kernel. Each kernel can name:{offered}")
