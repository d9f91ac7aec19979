"""Sorts, and the positions and values of extremes. Of those that floats decide, only the range is known."""

from collections.abc import Sequence

from gridproof._arrays.array import Array, Index, reshaped
from gridproof._host.tables import Inexpressible, Tables, count_of, flat, ordered, positions
from gridproof._terms import build


def order(
    tables: Tables, keys: Array | None, given: Index, shape: Index, axis: int, how: str, *, descending: bool
) -> Array:
    """The first positions of a stable sort along `axis`, as many as `shape` has. `given` is the shape of the keys."""
    if keys is not None and len(keys.shape) == 1:
        try:
            every = tables.call("argsort", keys.shape, ordered(keys, descending=descending))
        except Inexpressible:
            pass
        else:
            return every.part(shape, lambda index: index or (build.ZERO,))
    return positions(shape, given[axis], how, distinct=len(given) == len(shape) == 1)


def along(x: Array, axis: int, places: Array) -> Array:
    """As `jnp.take_along_axis`, for places that are in range."""
    return x.part(places.shape, lambda index: (*index[:axis], places.at(index), *index[axis + 1 :]))


def extreme(tables: Tables, x: Array, axes: Sequence[int], how: str, *, greatest: bool) -> Array:
    """The greatest or least along `axes` is one of the elements."""
    kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    reduced = tuple(x.shape[axis] for axis in axes)
    if kept:
        chosen = positions(kept, count_of(reduced), how)
    else:
        keys, axes, reduced = flat(x), range(len(x.shape)), x.shape
        chosen = order(tables, keys, keys.shape, (), 0, how, descending=greatest)

    def place(index: Index) -> Index:
        within = dict(zip(axes, reshaped((chosen.at(index),), (count_of(reduced),), reduced), strict=True))
        rest = iter(index)
        return tuple(within.get(axis) or next(rest) for axis in range(len(x.shape)))

    return x.part(kept, place)
