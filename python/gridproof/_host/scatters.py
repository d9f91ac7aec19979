"""`x.at[...].set` and `.add`, and `dynamic_update_slice`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gridproof._arrays import elementwise
from gridproof._arrays.array import Array, Index, as_number, flatten, lanes
from gridproof._host.tables import Inexpressible, Tables, count_of, flat
from gridproof._terms import build
from gridproof._terms.term import Term


def window(x: Array, update: Array, starts: Index, combine: Callable[[Term, Term], Term], *, clip: bool) -> Array:
    """One update, of the rank of `x`. If it does not fit it is moved, or else dropped."""
    lasts = tuple(map(build.sub, x.shape, update.shape))
    fits = build.TRUE if clip else build.every(map(build.between, [0] * len(starts), starts, lasts))
    starts = tuple(map(_clipped, starts, lasts)) if clip else starts

    def element(index: Index) -> Term:
        inner = tuple(map(build.sub, index, starts))
        inside = [build.between(0, at, build.sub(size, 1)) for at, size in zip(inner, update.shape, strict=True)]
        return build.choose(build.every([fits, *inside]), combine(x.at(index), update.at(inner)), x.at(index))

    return Array(x.shape, x.dtype, element)


def _clipped(start: Term, last: Term) -> Term:
    return build.binary("min", build.binary("max", start, 0), last)


def scatter(tables: Tables, x: Array, starts: Array, updates: Array, params: dict[str, Any], *, add: bool) -> Array:
    axes, clip, batch = params["dimension_numbers"], params["mode"].name == "CLIP", starts.shape[:-1]
    if axes.operand_batching_dims or starts.dtype.kind != "i":
        raise Inexpressible("with batch axes, or with unsigned indices")
    windowed = [axis for axis in range(len(x.shape)) if axis not in axes.inserted_window_dims]
    update_axis = dict(zip(windowed, axes.update_window_dims, strict=True))
    sizes = tuple(
        updates.shape[update_axis[axis]] if axis in update_axis else build.ONE for axis in range(len(x.shape))
    )

    def origin(which: Index) -> Index:
        given = {axis: starts.at((*which, build.const(n))) for n, axis in enumerate(axes.scatter_dims_to_operand_dims)}
        return tuple(given.get(axis, build.ZERO) for axis in range(len(x.shape)))

    def combine(old: Term, new: Term) -> Term:
        return elementwise.apply("add", [old, new], x.dtype, x.dtype, {}) if add else new

    if count_of(batch) is build.ONE:
        from_axis = {own: axis for axis, own in update_axis.items()}
        only = updates.part(
            sizes,
            lambda index: tuple(
                index[from_axis[n]] if n in from_axis else build.ZERO for n in range(len(updates.shape))
            ),
        )
        return window(x, only, origin((build.ZERO,) * len(batch)), combine, clip=clip)

    def place(index: Index) -> Term:
        """Where one element of `updates` lands in the flattened `x`. Past its end if it is dropped."""
        first = origin(tuple(at for n, at in enumerate(index) if n not in axes.update_window_dims))
        lasts = tuple(map(build.sub, x.shape, sizes))
        fits = build.TRUE if clip else build.every(map(build.between, [0] * len(first), first, lasts))
        first = tuple(map(_clipped, first, lasts)) if clip else first
        at = [
            build.add(start, index[update_axis[axis]]) if axis in update_axis else start
            for axis, start in enumerate(first)
        ]
        return build.choose(fits, flatten(at, x.shape), count_of(x.shape))

    places, values, shape = flat(Array(updates.shape, np.int32, place)), flat(updates), (count_of(x.shape),)
    changed = _added(tables, places, values, shape) if add else _written(tables, places, values, shape)
    return Array(x.shape, x.dtype, lambda index: changed(x.at(index), flatten(index, x.shape)))


def _added(tables: Tables, places: Array, values: Array, shape: Index) -> Callable[[Term, Term], Term]:
    """A histogram is the difference between one entry of a tally and the one before."""
    are_ones = as_number(values.at(lanes(1))) is build.ONE
    limits = Array(shape, np.int32, lambda index: index[0])
    tally = tables.call("tally", shape, places, limits, *([] if are_ones else [values]))

    def changed(old: Term, at: Term) -> Term:
        below = build.choose(build.binary(">", at, 0), tally.at((build.sub(at, 1),)), build.ZERO)
        return elementwise.apply("add", [old, build.sub(tally.at((at,)), below)], values.dtype, values.dtype, {})

    return changed


def _written(tables: Tables, places: Array, values: Array, shape: Index) -> Callable[[Term, Term], Term]:
    writer = tables.call("writer", shape, places)
    return lambda old, at: build.choose(build.binary(">=", writer.at((at,)), 0), values.at((writer.at((at,)),)), old)
