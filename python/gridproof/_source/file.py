"""One parsed file of Python."""

import ast
import functools
import linecache
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

Node = TypeVar("Node", bound=ast.AST)
Function = ast.FunctionDef | ast.Lambda


def text_of(path: str) -> str:
    """A notebook's cell has a name and no file."""
    return "".join(linecache.getlines(os.path.abspath(path)) or linecache.getlines(path))


class File:
    def __init__(self, text: str) -> None:
        self.text, self.lines = text, text.encode().splitlines(keepends=True)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(text)
        except (SyntaxError, ValueError):  # It was edited since it ran, or is a cell with magics.
            self.tree = ast.Module([], [])
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self._functions: dict[int, list[Function]] = {}
        for node in self._parents:
            if isinstance(node, Function):
                self._functions.setdefault(lines_of(node).start, []).append(node)

    def functions_at(self, line: int) -> list[Function]:
        """Those that start on this line, from left to right."""
        return sorted(self._functions.get(line, ()), key=lambda function: function.col_offset)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """From its parent outwards."""
        while parent := self._parents.get(node):
            yield (node := parent)

    def on_line(self, line: int, kind: type[Node]) -> list[Node]:
        """The nodes that reach over this line, outermost first."""
        return [node for node in ast.walk(self.tree) if isinstance(node, kind) and line in lines_of(node)]

    def span(self, node: ast.expr | ast.stmt | ast.arg) -> tuple[int, int]:
        """In bytes."""
        ends = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        start, end = (sum(map(len, self.lines[: line - 1])) + column for line, column in ends)
        return start, end

    def segment(self, node: ast.expr | ast.stmt | ast.arg) -> str:
        return self.text.encode()[slice(*self.span(node))].decode()


def lines_of(node: ast.AST) -> range:
    """With its decorators."""
    first = min(getattr(each, "lineno", 0) for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, getattr(node, "end_lineno", 0) + 1)


def is_set(name: ast.Name) -> bool:
    return not isinstance(name.ctx, ast.Load)


def called(node: ast.AST) -> str | None:
    """`pl.when(x)` calls `when`."""
    return getattr(node.func, "attr", getattr(node.func, "id", None)) if isinstance(node, ast.Call) else None


_parsed = functools.lru_cache(maxsize=32)(File)


def read(path: str) -> File:
    return _parsed(text_of(path))


def as_saved(path: str) -> File:
    """With its own line ends, which a patch has to match. It is empty unless it is UTF-8."""
    try:
        return _parsed(Path(path).read_bytes().decode())
    except UnicodeDecodeError:
        return _parsed("")
    except OSError:
        return read(path)
