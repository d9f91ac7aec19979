"""Makes the tables that a program says how to compute, and those of which it knows only a range."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridproof._arrays.array import LANES, Array, Index, as_number, lanes, reshaped, unknown_table
from gridproof._terms import build
from gridproof._terms.term import (
    DIVISIONS,
    INT_MIN,
    SHIFTS,
    Computation,
    Table,
    Term,
    tables,
    variables,
    walk,
    with_sources,
)

_MOST_ENTRIES = 1 << 18
#: Past this depth an array is worked out at once, which keeps recursion shallow.
_DEEPEST_LAZY = 24


class Inexpressible(Exception):
    """The message completes "it is computed ..."."""


class Tables:
    """Equal computations are one table, so that the prover sees them to be equal."""

    def __init__(self) -> None:
        self._made: dict[tuple[Index, Computation], Table] = {}

    def _table(self, shape: Index, computation: Computation) -> Table:
        if math.prod(size.value or 1 for size in shape) > _MOST_ENTRIES:
            raise Inexpressible(f"from more than {_MOST_ENTRIES} entries")
        own = Table(shape, computation.form or "computed", computed=computation)
        # Of two updates to one place either may win, and not the same one each time.
        return own if computation.form == "writer" else self._made.setdefault((shape, computation), own)

    def of(self, array: Array) -> Table:
        """A table with the array's elements."""
        return self.with_entry(array.shape, _entry(array))

    def with_entry(self, shape: Index, entry: Term) -> Table:
        """`entry` is written in lanes."""
        if isinstance(entry.leaf, Table) and entry.args == lanes(len(shape)) and entry.leaf.shape == shape:
            return entry.leaf
        return self._table(shape, Computation("", entry))

    def running_sum(self, summands: Array) -> Array:
        return Array.of_table(self._table(summands.shape, Computation("cumsum", _entry(summands))), np.int32)

    def call(self, form: str, shape: Index, *arguments: Array) -> Array:
        computation = Computation(form, None, tuple(map(self.of, arguments)))
        return Array.of_table(self._table(shape, computation), np.int32)

    def count(self, form: str, keys: Array, limits: Array, *, strictly: bool = False) -> Array:
        """`tally` or `bisect`: how many keys are at most each limit, or are below it."""
        if not limits.shape:
            return self.count(form, keys, flat(limits), strictly=strictly).row(build.ZERO)
        if not strictly:
            return self.call(form, limits.shape, keys, limits)
        below = self.count(form, keys, mapped(limits, lambda limit: build.sub(limit, 1)))

        def element(index: Index) -> Term:
            return build.choose(build.binary("==", limits.at(index), INT_MIN), build.ZERO, below.at(index))

        return Array(limits.shape, np.int32, element)

    def summarised(self, array: Array) -> Array:
        """The same elements. If they come from computed tables they get one too, whose range and order are proved once.

        Words with several fields packed into them have no order, and are best taken apart where they are read.
        """
        return self._named(array, lambda parts: reads_a_computed_table(array) and all(it.op != "|" for it in parts))

    def shared(self, array: Array) -> Array:
        """For one that several equations use. A solver is slow to see that two copies of a long quotient are equal."""

        def is_worth_it(parts: list[Term]) -> bool:
            is_long = reads_a_computed_table(array) or sum(part.op == "read" and bool(part.args) for part in parts) > 1
            return is_long and any(part.op in DIVISIONS and LANES[0] in variables(part) for part in parts)

        return self._named(array, is_worth_it)

    def _named(self, array: Array, is_worth_it: Callable[[list[Term]], bool]) -> Array:
        if len(array.shape) != 1 or array.dtype != np.int32 or array.table:
            return array

        def make() -> Array:
            with contextlib.suppress(Inexpressible):
                if is_worth_it(list(walk([array.at(lanes(1))]))):
                    return Array.of_table(self.of(array), array.dtype)
            return array

        return make() if array.depth > _DEEPEST_LAZY else lazily(array.shape, array.dtype, make, [array], "")


def _entry(array: Array) -> Term:
    entry = as_number(array.at(lanes(len(array.shape))))
    for part in walk([entry], into_sizes=False):
        if part is build.WIDE or getattr(part.leaf, "wide", False):
            raise Inexpressible("in 64 bits")
        if part.op in DIVISIONS | SHIFTS and part.args[1].op != "size" and not _is_defined(part):
            raise Inexpressible("by a division or a shift that may be undefined")
        assert part.op != "var" or part.leaf in LANES
    return entry


def _is_defined(operation: Term) -> bool:
    right = operation.args[1].value
    return bool(right) if operation.op in DIVISIONS else right in range(32)


def reads_a_computed_table(array: Array) -> bool:
    return any(table.computed for table in with_sources(tables(array.at(lanes(len(array.shape))))))


def lazily(shape: Index, dtype: Any, make: Callable[[], Array], sources: Sequence[Array], how: str) -> Array:
    """An array that is made when an element is first asked for. `how` is as in "is computed by `sort`"."""

    @functools.cache
    def made() -> Array:
        try:
            return make()
        except Inexpressible as why:
            return unknown_table(shape, dtype, unfollowed=f"{how} {why}, which gridproof does not follow")

    depth = 2 + max((source.depth for source in sources), default=0)
    if depth > _DEEPEST_LAZY:
        depth = made().depth + 1
    array = Array(shape, dtype, lambda index: made().at(index), depth)
    array.concrete = frozenset().union(*(source.concrete for source in sources))
    return array


def positions(shape: Index, count: Term, how: str, *, distinct: bool = False) -> Array:
    """Indices below `count`, which are not followed."""
    most = build.const(count.value - 1) if count.value else build.unary("size", build.exact("-")(count, build.ONE))
    reason = f"{how}, and gridproof knows only its range"
    return unknown_table(shape, np.int32, min=build.ZERO, max=most, distinct=distinct, unfollowed=reason)


def mapped(array: Array, change: Callable[[Term], Term], dtype: Any = np.int32) -> Array:
    return Array(array.shape, dtype, lambda index: change(array.at(index)), array.depth + 1)


def count_of(shape: Index) -> Term:
    sizes = [size for size in shape if size is not build.ONE]
    if len(sizes) > 1 and any(size.value is None for size in sizes):
        return build.unary("size", functools.reduce(build.exact("*"), sizes))
    return sizes[0] if len(sizes) == 1 else build.const(math.prod(size.value or 0 for size in sizes))


def flat(array: Array) -> Array:
    shape = (count_of(array.shape),)
    return array.part(shape, lambda index: reshaped(index, shape, array.shape))


def ordered(array: Array, *, descending: bool = False) -> Array:
    """int32 keys that are in the order of the array's own type."""

    def key(element: Term) -> Term:
        number = build.binary("^", element, INT_MIN) if array.dtype == np.uint32 else as_number(element)
        return build.unary("~", number) if descending else number

    return mapped(array, key)
