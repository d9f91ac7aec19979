"""Terms and their leaves. Equal terms are one object, so `is` compares them."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

INT_MIN, INT_MAX = -(2**31), 2**31 - 1
DIVISIONS = frozenset({"//", "%", "div", "rem", "udiv", "urem"})
SHIFTS = frozenset({"<<", ">>", "shift_right_logical"})
next_serial = itertools.count(1).__next__


@dataclass(eq=False)
class Table:
    """An integer array that is fixed while a kernel runs."""

    shape: tuple[Term, ...]
    name: str | None = None
    min: Term | None = None
    max: Term | None = None
    values: Any = None
    sorted: bool = False
    distinct: bool = False
    #: An argument about which nothing was stated.
    unstated: bool = False
    #: How it came about, if that was not followed: "is computed by `sort`".
    unfollowed: str | None = None
    #: Its entries may not fit int32.
    wide: bool = False
    #: It holds uint32 values, as their int32 bit patterns.
    unsigned: bool = False
    #: A variable of a symbolic shape.
    is_size: bool = False
    computed: Computation | None = None
    #: Tables are numbered as they are made. 0 is for one that is the same on every device, whenever it is made.
    serial: int = field(default_factory=next_serial)


class Computation(NamedTuple):
    """How a table follows from others: one of the forms of the key `computed`, or "" for a plain lambda."""

    form: str
    #: The lambda's result, for the forms that have one.
    entry: Term | None = None
    arguments: tuple[Table, ...] = ()

    def sources(self) -> list[Table]:
        return [*(tables(self.entry) if self.entry else ()), *self.arguments]


@dataclass(eq=False)
class Variable:
    """A grid axis, a lambda's index, or a variable or ref of the body. `hint` is the name that it would like."""

    hint: str


class Term:
    """An int32 or boolean expression. Make one with the functions of `build`."""

    __slots__ = ("__weakref__", "args", "boolean", "leaf", "op", "partial")
    op: str
    args: tuple[Term, ...]
    leaf: int | Table | Variable | None
    boolean: bool
    #: Evaluating it can be a fault: it reads an array, or may divide by zero or shift too far.
    partial: bool

    @property
    def value(self) -> int | None:
        return self.leaf if isinstance(self.leaf, int) else None


_interned: weakref.WeakValueDictionary[object, Term] = weakref.WeakValueDictionary()


def node(op: str, args: tuple[Term, ...] = (), leaf: int | Table | Variable | None = None, *, boolean: bool) -> Term:
    key = (op, args, leaf, boolean)
    if (term := _interned.get(key)) is None:
        term = Term()
        term.op, term.args, term.leaf, term.boolean = op, args, leaf, boolean
        term.partial = _can_fault(op, args) or any(arg.partial for arg in args)
        term = _interned.setdefault(key, term)
    return term


def _can_fault(op: str, args: tuple[Term, ...]) -> bool:
    if op in DIVISIONS:
        return not args[1].value
    if op in SHIFTS:
        return args[1].value not in range(32)
    return op == "multiple_of" or (op in ("read", "var") and bool(args))


def walk(roots: Iterable[Term], skip: Container[Term] = (), *, into_sizes: bool = True) -> Iterator[Term]:
    """Every subterm once, each after its arguments. Nothing in `skip` is entered."""
    seen: set[Term] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        term, ready = stack.pop()
        if ready:
            yield term
        elif term not in seen and term not in skip:
            seen.add(term)
            stack.append((term, True))
            if into_sizes or term.op != "size":
                stack.extend((arg, False) for arg in reversed(term.args))


def variables(*roots: Term) -> list[Variable]:
    return list(dict.fromkeys(term.leaf for term in walk(roots) if isinstance(term.leaf, Variable)))


def tables(*roots: Term) -> list[Table]:
    return list(dict.fromkeys(term.leaf for term in walk(roots) if isinstance(term.leaf, Table)))


def with_sources(given: Iterable[Table]) -> list[Table]:
    """Each after the tables that it is computed from."""
    order: dict[Table, None] = {}
    stack = [(table, False) for table in reversed(list(given))]
    while stack:
        table, ready = stack.pop()
        if ready or not table.computed:
            order[table] = None
        elif table not in order:
            stack += [(table, True), *((source, False) for source in reversed(table.computed.sources()))]
    return list(order)
