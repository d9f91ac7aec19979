"""The pure primitives that are followed exactly, in kernels and around them."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridproof._arrays import elementwise
from gridproof._arrays.array import Array, Index, is_followed, reshaped
from gridproof._arrays.sizes import Sizes
from gridproof._jax import compat
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, Term

Element = Callable[[Index], Term]
_IDENTITIES = frozenset(
    {"copy", "copy_p", "stop_gradient", "pvary", "reshard", "sharding_constraint", "device_put", "name"}
    | {"optimization_barrier", "with_memory_space_constraint", "layout_cast", "max_contiguous", "mesh_cast"}
)
_REDUCTIONS = {"reduce_sum": "add", "reduce_max": "max", "reduce_min": "min", "reduce_and": "and", "reduce_or": "or"}
_DEEPEST, _MOST_SUMMANDS = 80, 32


def passes_through(eqn: Any) -> bool:
    """Whether each result is the argument at the same position."""
    if eqn.primitive.name == "convert_element_type":
        return bool(eqn.invars[0].aval.dtype == eqn.outvars[0].aval.dtype)
    return eqn.primitive.name in _IDENTITIES and len(eqn.invars) == len(eqn.outvars)


def follow(eqn: Any, args: Sequence[object], sizes: Sizes) -> list[Array] | None:
    """The results of `eqn`, if they are known."""
    arrays = [arg for arg in args if isinstance(arg, Array) and is_followed(arg)]
    depth = 1 + max((array.depth for array in arrays), default=0)
    if len(arrays) != len(args) or depth > _DEEPEST or not all(is_followed(v.aval) for v in eqn.outvars):
        return None
    results = []
    for position, aval in enumerate(variable.aval for variable in eqn.outvars):
        if (element := result(eqn, position, arrays, sizes)) is None:
            return None
        results.append(array := Array(sizes.shape(aval.shape), aval.dtype, element, depth))
        array.concrete = frozenset().union(*(each.concrete for each in arrays))
    return results


def result(eqn: Any, position: int, arrays: list[Array], sizes: Sizes) -> Element | None:
    name, aval = compat.operation(eqn), eqn.outvars[position].aval
    if name in elementwise.PRIMITIVES:
        return _elementwise(name, eqn.params, arrays, aval.dtype)
    if name in ("split", "unstack"):
        return _piece(name, eqn.params, arrays[0], position, sizes)
    return _structural(name, eqn.params, arrays, sizes.shape(aval.shape), aval.dtype, sizes)


def on_integers(eqn: Any, arrays: list[Array], sizes: Sizes) -> Element | None:
    """The result of an equation on floats, if its arguments were these int32."""
    name, dtype = eqn.primitive.name, np.dtype("int32")
    if name in elementwise.PRIMITIVES:
        return _elementwise(name, {}, arrays, dtype)
    return _structural(name, eqn.params, arrays, sizes.shape(eqn.outvars[0].aval.shape), dtype, sizes)


def broadcast(array: Array, index: Index) -> Term:
    """The element that NumPy's broadcasting puts at `index`."""
    own = index[len(index) - len(array.shape) :]
    return array.at(tuple(build.ZERO if size is build.ONE else i for i, size in zip(own, array.shape, strict=True)))


def _elementwise(name: str, params: dict[str, Any], arrays: list[Array], dtype: Any) -> Element | None:
    if params.get("out_dtype") is not None:
        # JAX casts the arguments first.
        if dtype == np.bool_:
            return None
        arrays = [_converted(array, dtype) for array in arrays]
    source = arrays[-1].dtype
    fits = elementwise.stays_in_int32(name, source) if dtype == np.int64 else None
    if dtype == np.int64 and fits is None:
        return None

    def element(index: Index) -> Term:
        args = [broadcast(array, index) for array in arrays]
        value = elementwise.apply(name, args, source, np.dtype(dtype), params)
        return build.choose(fits(*args), value, build.WIDE) if fits else value

    return element


def _converted(array: Array, dtype: Any) -> Array:
    element = _elementwise("convert_element_type", {}, [array], dtype)
    assert element is not None, "every conversion is followed"
    return Array(array.shape, dtype, element)


def _structural(
    name: str, params: dict[str, Any], arrays: list[Array], shape: Index, dtype: Any, sizes: Sizes
) -> Element | None:
    if name == "iota" and dtype != np.bool_:
        return lambda index: elementwise.convert(index[params["dimension"]], np.dtype("int32"), np.dtype(dtype))
    if name == "dim_as_value":
        value = sizes.value(params["dim"], 8 * dtype.itemsize)
        return None if value is None else lambda _: value
    if not arrays:
        return None
    x = arrays[0]
    if name == "broadcast_in_dim":
        return lambda index: broadcast(x, tuple(index[axis] for axis in params["broadcast_dimensions"]))
    if name == "broadcast_to":
        return functools.partial(broadcast, x)
    if name in ("squeeze", "reshape"):
        ordered = x if name == "squeeze" or params["dimensions"] is None else _transposed(x, params["dimensions"])
        return lambda index: ordered.at(reshaped(index, shape, ordered.shape))
    if name == "transpose":
        return _transposed(x, params["permutation"]).at
    if name == "bitcast_convert_type" and x.dtype.itemsize == dtype.itemsize:
        return lambda index: elementwise.convert(x.at(index), x.dtype, dtype)
    if name == "slice":
        starts, strides = map(sizes.shape, (params["start_indices"], params["strides"] or [1] * len(shape)))
        return lambda index: x.at(tuple(map(build.add, map(build.mul, index, strides), starts)))
    if name == "dynamic_slice" and all(start.dtype.kind == "i" for start in arrays[1:]):
        return functools.partial(_dynamic_slice, x, arrays[1:], shape)
    if name == "gather" and params["mode"].name == "CLIP" and arrays[1].dtype.kind == "i":
        return functools.partial(
            gathered, x, arrays[1], params["dimension_numbers"], sizes.shape(params["slice_sizes"])
        )
    if name == "rev":
        last = {axis: build.sub(shape[axis], 1) for axis in params["dimensions"]}
        return lambda index: x.at(tuple(build.sub(last[a], i) if a in last else i for a, i in enumerate(index)))
    if name == "concatenate" and len(arrays) == 2 and arrays[1] is x:
        return functools.partial(_twice, x, params["dimension"])
    if name == "concatenate" and len(arrays) <= _MOST_SUMMANDS:
        return functools.partial(_concatenated, arrays, params["dimension"])
    if name == "stack" and len(arrays) <= _MOST_SUMMANDS:
        return functools.partial(_stacked, arrays, params["axis"])
    if name == "tile":
        return lambda index: x.at(tuple(build.binary("%", i, size) for i, size in zip(index, x.shape, strict=True)))
    if name == "pad" and not any(between for _, _, between in params["padding_config"]):
        return functools.partial(
            _padded, x, arrays[1], tuple(sizes.term(low) for low, _, _ in params["padding_config"])
        )
    if name in _REDUCTIONS and dtype == x.dtype:
        return _reduction(_REDUCTIONS[name], x, params["axes"])
    if name == "cumsum" and not params["reverse"]:
        return _running_sum(x, params["axis"])
    return None


def _transposed(x: Array, order: Sequence[int]) -> Array:
    shape = tuple(x.shape[axis] for axis in order)
    return Array(shape, x.dtype, lambda index: x.at(tuple(index[axis] for axis in np.argsort(order))))


def _dynamic_slice(x: Array, starts: list[Array], shape: Index, index: Index) -> Term:
    lasts = map(build.sub, x.shape, shape)
    clamped = (build.binary("min", build.binary("max", s.at(), 0), last) for s, last in zip(starts, lasts, strict=True))
    return x.at(tuple(map(build.add, index, clamped)))


def gathered(x: Array, starts: Array, axes: Any, window: Index, index: Index) -> Term:
    """A slice for each start, which is what `vmap` makes of `dynamic_slice`."""
    batch = tuple(i for axis, i in enumerate(index) if axis not in axes.offset_dims)
    dropped, offsets = (*axes.collapsed_slice_dims, *axes.operand_batching_dims), iter(axes.offset_dims)
    within = tuple(build.ZERO if axis in dropped else index[next(offsets)] for axis in range(len(window)))
    first = {axis: starts.at((*batch, build.const(n))) for n, axis in enumerate(axes.start_index_map)}
    first |= {
        axis: batch[n] for axis, n in zip(axes.operand_batching_dims, axes.start_indices_batching_dims, strict=True)
    }
    return _dynamic_slice(x, [Array.scalar(first.get(axis, build.ZERO)) for axis in range(len(window))], window, within)


def _with(index: Index, axis: int, value: Term) -> Index:
    return (*index[:axis], value, *index[axis + 1 :])


def _concatenated(arrays: list[Array], axis: int, index: Index) -> Term:
    first, *rest = arrays
    if not rest:
        return first.at(index)
    later = _concatenated(rest, axis, _with(index, axis, build.sub(index[axis], first.shape[axis])))
    return build.choose(build.binary("<", index[axis], first.shape[axis]), first.at(index), later)


def _twice(x: Array, axis: int, index: Index) -> Term:
    """`jnp.roll` slices this. With one read of `x` in place of two, a proof about it is half the size."""
    at, size = index[axis], x.shape[axis]
    return x.at(_with(index, axis, build.choose(build.binary("<", at, size), at, build.sub(at, size))))


def _stacked(arrays: list[Array], axis: int, index: Index) -> Term:
    inner = (*index[:axis], *index[axis + 1 :])
    chosen = arrays[0].at(inner)
    for number, array in enumerate(arrays[1:], 1):
        chosen = build.choose(build.binary("==", index[axis], number), array.at(inner), chosen)
    return chosen


def _padded(x: Array, padding: Array, lows: Index, index: Index) -> Term:
    inner = tuple(map(build.sub, index, lows))
    inside = build.every(build.between(0, i, build.sub(size, 1)) for i, size in zip(inner, x.shape, strict=True))
    return build.choose(inside, x.at(inner), padding.at())


def _piece(name: str, params: dict[str, Any], x: Array, position: int, sizes: Sizes) -> Element:
    axis = params["axis"]
    if name == "unstack":
        return lambda index: x.at((*index[:axis], build.const(position), *index[axis:]))
    start = sizes.term(sum(params["sizes"][:position]))
    return lambda index: x.at(_with(index, axis, build.add(index[axis], start)))


def _combine(name: str, terms: Sequence[Term], dtype: Any) -> Term:
    combined = functools.reduce(lambda a, b: elementwise.apply(name, [a, b], dtype, dtype, {}), terms)
    if dtype != np.int64 or name != "add":
        return combined
    return build.choose(build.every(elementwise.small(t, INT_MAX // len(terms)) for t in terms), combined, build.WIDE)


def _reduction(name: str, x: Array, axes: Sequence[int]) -> Element | None:
    counts = [x.shape[axis].value or 0 for axis in axes]
    if not 0 < math.prod(counts) <= _MOST_SUMMANDS:
        return None

    def summand(index: Index, position: tuple[int, ...]) -> Term:
        reduced, kept = dict(zip(axes, map(build.const, position), strict=True)), iter(index)
        return x.at(tuple(reduced.get(axis) or next(kept) for axis in range(len(x.shape))))

    positions = list(itertools.product(*map(range, counts)))
    return lambda index: _combine(name, [summand(index, at) for at in positions], x.dtype)


def _running_sum(x: Array, axis: int) -> Element | None:
    count = x.shape[axis].value or 0
    if not 0 < count <= _MOST_SUMMANDS:
        return None

    def summand(index: Index, k: int) -> Term:
        return build.choose(build.binary(">=", index[axis], k), x.at(_with(index, axis, build.const(k))), build.ZERO)

    return lambda index: _combine("add", [summand(index, k) for k in range(count)], x.dtype)
