"""Changes to the text of a file, and the ways to find what to change."""

import ast
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from gridproof._keys import Keys
from gridproof._source import file
from gridproof._source.file import Function

Item = TypeVar("Item")
_ATOMS = (ast.Name, ast.Constant, ast.Call, ast.Attribute, ast.Subscript)


class NotPlain(Exception):
    """The source does not show beyond doubt where the change goes."""


class Edit(NamedTuple):
    path: str
    start: int
    end: int
    text: str
    text_before: str


class Place:
    """A line that a program names, in its file."""

    def __init__(self, source: Keys | None) -> None:
        if not source:
            raise NotPlain
        self.path, self.line, self.file = source["file"], source["line"], file.as_saved(source["file"])
        # The file may have been edited since it was imported.
        require(
            [line.decode().rstrip() for line in self.file.lines[self.line - 1 : self.line]] == [source.get("text")]
            or "text" not in source
        )

    def replace(self, node: ast.expr | ast.stmt | ast.arg, text: str) -> Edit:
        return Edit(self.path, *self.file.span(node), text, self.file.text)

    def operand(self, node: ast.expr) -> str:
        """Its text, fit to stand beside any operator."""
        return self.file.segment(node) if isinstance(node, _ATOMS) else f"({self.file.segment(node)})"

    def scope(self, node: ast.AST) -> ast.AST:
        return next(each for each in self.file.around(node) if isinstance(each, ast.FunctionDef | ast.Module))

    def pallas(self) -> str:
        """What this file calls the module."""
        imports = (
            each for line in self.file.tree.body if isinstance(line, ast.Import | ast.ImportFrom) for each in line.names
        )
        return the({each.asname or each.name for each in imports if each.name.split(".")[-1] == "pallas"})


def the(items: Iterable[Item]) -> Item:
    """The only one."""
    found = list(items)
    require(len(found) == 1)
    return found[0]


def require(condition: object) -> None:
    if not condition:
        raise NotPlain


def kernel_of(program: Keys) -> tuple[Place, Function]:
    place = Place(program.get("definition"))
    return place, the(place.file.functions_at(place.line))


def uses(scope: ast.AST, name: str) -> list[ast.Name]:
    return [each for each in ast.walk(scope) if isinstance(each, ast.Name) and each.id == name]


def elements(node: ast.expr) -> list[ast.expr]:
    """Of an index, a grid or the result of a map, where one stands for a tuple of one."""
    found = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
    require(not any(isinstance(each, ast.Starred) for each in found))
    return found
