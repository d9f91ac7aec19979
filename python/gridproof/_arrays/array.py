"""An integer or boolean array, known one element at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridproof._jax import compat
from gridproof._terms import build
from gridproof._terms.term import Table, Term, Variable

Index = tuple[Term, ...]
#: A position along an axis, and the axis's size.
Axis = tuple[Term, Term]
_FOLLOWED = frozenset(map(np.dtype, ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"]))
_MOST_SHOWN = 8
#: The arguments of every lambda. Lambdas do not nest, so they can share them.
LANES = tuple(Variable("lane") for _ in range(32))


@dataclass(frozen=True, eq=False)
class Concrete:
    """An argument that was given by its values. A proof that reads them holds for no others."""

    name: str
    value: Any

    def __str__(self) -> str:
        if not is_followed(values := self.value if compat.is_extended(self.value.dtype) else np.asarray(self.value)):
            return f"this {values.dtype} array"
        if values.size <= _MOST_SHOWN:
            return str(values.tolist())
        low, high = values.min(), values.max()
        return f"[{low} (x{values.size})]" if low == high else f"{values.size} entries from {low} to {high}"


class Array:
    """Unsigned 32-bit elements are held as their int32 bit patterns."""

    def __init__(self, shape: Index, dtype: Any, element: Callable[[Index], Term], depth: int = 0) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        #: The longest chain of arrays that working out an element recurses through.
        self.depth = depth
        #: Set if the array is exactly this table.
        self.table: Table | None = None
        #: Set if it is exactly this variable of a body.
        self.variable: Variable | None = None
        #: The values, known while tracing, that it is made from.
        self.concrete: frozenset[Concrete] = frozenset()
        self._element = element
        self._known: dict[Index, Term] = {}

    def at(self, index: Index = ()) -> Term:
        if index not in self._known:
            self._known[index] = self._element(index)
        return self._known[index]

    @staticmethod
    def scalar(term: Term, dtype: Any = np.int32) -> Array:
        return Array((), np.bool_ if term.boolean else dtype, lambda _: term)

    def part(self, shape: Index, place: Callable[[Index], Index]) -> Array:
        """The array whose element at `index` is this one's at `place(index)`."""
        part = Array(shape, self.dtype, lambda index: self.at(place(index)), self.depth + 1)
        part.concrete = self.concrete
        return part

    def row(self, position: Term) -> Array:
        return self.part(self.shape[1:], lambda index: (position, *index))

    @staticmethod
    def of_table(table: Table, dtype: Any) -> Array:
        array = Array(table.shape, dtype, lambda index: typed(build.read(table, index), dtype))
        array.table = table
        return array


def lanes(rank: int) -> Index:
    """An index that stands for every element."""
    return tuple(map(build.var, LANES[:rank]))


def is_followed(aval: Any) -> bool:
    """Whether values of this type become terms."""
    return getattr(aval, "dtype", None) in _FOLLOWED and not hasattr(aval, "inner_aval")


def typed(number: Term, dtype: Any) -> Term:
    return build.binary("!=", number, 0) if dtype == np.bool_ else number


def as_number(term: Term) -> Term:
    return build.unary("int32", term) if term.boolean else term


def narrow_range(dtype: Any) -> tuple[int, int] | None:
    """The inclusive range of a type that is narrower than int32."""
    if dtype == np.bool_:
        return 0, 1
    return (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) if np.dtype(dtype).itemsize < 4 else None


def unknown_table(shape: Index, dtype: Any, **facts: Any) -> Array:
    """A table that holds any values of its type, unless `facts` say more."""
    ends = dict(zip(("min", "max"), map(build.const, narrow_range(dtype) or ()), strict=False))
    stated = {key: fact for key, fact in facts.items() if fact is not None}
    kind = {"wide": np.dtype(dtype).itemsize > 4, "unsigned": dtype == np.uint32}
    return Array.of_table(Table(shape, **{**ends, **kind, **stated}), dtype)


def flatten(index: Sequence[Term], shape: Sequence[Term]) -> Term:
    flat = build.ZERO
    for i, size in zip(index, shape, strict=True):
        flat = i if flat is build.ZERO else build.add(build.mul(flat, size), i)
    return flat


def axis_index(named_axes: Mapping[Hashable, Axis], name: Any) -> Term | None:
    """`name` may be a tuple of names, whose axes are then flattened."""
    axes = [named_axes.get(each) for each in (name if isinstance(name, tuple) else (name,))]
    known = [axis for axis in axes if axis is not None]
    return flatten([i for i, _ in known], [size for _, size in known]) if len(known) == len(axes) else None


def reshaped(index: Index, shape: Index, original: Index) -> Index:
    """Where an element of a reshaped array was in the `original` shape."""
    kept = [(i, size) for i, size in zip(index, shape, strict=True) if size is not build.ONE]
    sizes = [size for size in original if size is not build.ONE]
    if sizes == [size for _, size in kept]:
        found = [i for i, _ in kept]
    else:
        flat, found = flatten(index, shape), []
        for axis, size in enumerate(sizes):
            above = build.binary("//", flat, functools.reduce(build.mul, sizes[axis + 1 :], build.ONE))
            found.append(build.binary("%", above, size) if axis else above)
    remaining = iter(found)
    return tuple(build.ZERO if size is build.ONE else next(remaining) for size in original)
