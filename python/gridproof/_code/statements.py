"""Statements, and the pieces that their text is made of."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field

from gridproof._arrays.array import Index, lanes
from gridproof._jax.source import Line
from gridproof._terms.term import Term, Variable


@dataclass(eq=False)
class Local(Variable):
    """A variable of the body."""

    shape: Index = ()


@dataclass(eq=False)
class Shape:
    """Sizes, whose arithmetic is exact."""

    sizes: Index


@dataclass(eq=False)
class Lambda:
    """A function of an array's indices. It is worked out only if its statement is kept."""

    rank: int
    function: Callable[[Index], Index]

    @functools.cached_property
    def results(self) -> Index:
        return self.function(lanes(self.rank))


Piece = str | Term | Variable | Shape | Lambda
#: Pieces of text, one after another.
Code = Piece | tuple["Code", ...]


@dataclass(eq=False)
class Statement:
    code: Code = ()
    line: Line | None = None
    #: What it assigns. With `body`, the counters of a loop.
    targets: list[Local] = field(default_factory=list)
    #: For an assignment, in place of `code`: one for each target.
    values: list[Code] = field(default_factory=list)
    #: Its code if nothing uses its targets, and it can do without them.
    alone: Code | None = None
    #: It is dropped unless something uses its targets, or something inside it is kept.
    pure: bool = False

    body: list[Statement] | None = None
    otherwise: list[Statement] = field(default_factory=list)
    #: The variables that a loop assigns at the end of its body.
    carries: list[Local] = field(default_factory=list)

    #: Its indices, guards, bounds and masks. None stands for all of `code`.
    steering: Code | None = None
    #: The values and refs that its targets, and the ref `into`, get their elements from.
    flows: Code = ()
    into: Variable | None = None
    #: Its targets are not integers that are followed.
    forgets: bool = False
    #: The mask of a `select`.
    selector: Code = ()

    def terms(self, used: Container[Variable]) -> Iterator[Term]:
        """Those that it is printed with, if only these variables are used."""
        values = (value for target, value in zip(self.targets, self.values, strict=False) if target in used)
        return terms((self.code, *values))


@dataclass(eq=False)
class While(Statement):
    """Its body has one `Leave`."""


@dataclass(eq=False)
class Leave(Statement):
    """Ends the loop unless its code holds."""


def every(block: Iterable[Statement]) -> Iterator[Statement]:
    """Each before those inside it."""
    for statement in block:
        yield statement
        yield from every([*(statement.body or ()), *statement.otherwise])


def listed(items: Iterable[Code]) -> Code:
    return tuple(piece for item in items for piece in (", ", item))[1:]


def bracketed(items: Iterable[Code | int]) -> Code:
    return "[", listed(str(item) if isinstance(item, int) else item for item in items), "]"


def quoted(text: str) -> str:
    """The language's strings have no escapes."""
    return "'" + " ".join(text.replace("\\", "/").replace("'", "").splitlines()) + "'"


def call(function: str, /, *args: Code | int, **keywords: Code | int | None) -> Code:
    """Keywords that are None are left out."""

    def spelt(value: Code | int) -> Code:
        return str(value) if isinstance(value, int) else value

    named = ((f"{key}=", spelt(value)) for key, value in keywords.items() if value is not None)
    return f"{function}(", listed([*map(spelt, args), *named]), ")"


def pieces(code: Code) -> Iterator[Piece]:
    pending = [code]
    while pending:
        if isinstance(code := pending.pop(), tuple):
            pending += reversed(code)
        else:
            yield code


def terms(code: Code) -> Iterator[Term]:
    for piece in pieces(code):
        if isinstance(piece, Term):
            yield piece
        elif isinstance(piece, Shape | Lambda):
            yield from piece.sizes if isinstance(piece, Shape) else piece.results
