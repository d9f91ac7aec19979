"""The equations around a kernel that need more than an expression for each element."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridproof._arrays import elementwise, primitives
from gridproof._arrays.array import Array, Index, is_followed
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._host import orders, scatters, searches, sums, whole_floats
from gridproof._host.launch import HostValue, Whole, operands
from gridproof._host.tables import Inexpressible, Tables, lazily, mapped, ordered, positions, reads_a_computed_table
from gridproof._jax import source
from gridproof._terms import build
from gridproof._terms.term import Term

Results = Sequence[HostValue] | None
_EXTREMES = {"reduce_max": True, "reduce_or": True, "reduce_min": False, "reduce_and": False}
_MOVES = ("slice", "reshape", "squeeze", "broadcast_in_dim", "transpose", "rev")
#: With the whole float on the left: whether it needs the threshold above the constant, and how it compares with that.
_COMPARED = {"lt": (False, "<"), "le": (True, "<"), "gt": (True, ">="), "ge": (False, ">=")}


class Equation:
    def __init__(self, tables: Tables, sizes: Sizes, eqn: Any, args: list[HostValue]) -> None:
        self.tables, self.sizes, self.eqn, self.args, self.params = tables, sizes, eqn, args, eqn.params
        self.name, self.avals = eqn.primitive.name, [variable.aval for variable in eqn.outvars]
        self.arrays = operands(eqn, args, sizes)

    def results(self) -> Results:
        """None if it is not one of these. A single result is None if it is not followed."""
        if any(0 in getattr(atom.aval, "shape", ()) for atom in (*self.eqn.invars, *self.eqn.outvars)):
            return None
        if self.name == "jit":
            return self._search()
        if self.name in ("sort", "top_k", "argmax", "argmin"):
            return self._order()
        if not self.avals:
            return None
        if not self.arrays or not all(self.arrays) or not all(map(is_followed, self.avals)):
            return self._on_whole_floats()
        make = self._on_integers(*(array for array in self.arrays if array))
        return make and [self._lazily(make)]

    def _how(self) -> str:
        return f"is computed by `{self.params['name'] if self.name == 'jit' else self.name}`{source.at(self.eqn)}"

    def _shape(self, number: int = 0) -> Index:
        return self.sizes.shape(self.avals[number].shape)

    def _lazily(self, make: Callable[[], Array], number: int = 0, dtype: Any = None) -> Array:
        wholes = [arg.array for arg in self.args if isinstance(arg, Whole)]
        sources = [*filter(None, self.arrays), *wholes]
        return lazily(self._shape(number), dtype or self.avals[number].dtype, make, sources, self._how())

    def _on_integers(self, x: Array, *rest: Array) -> Callable[[], Array] | None:
        tables, name, params, is_wide = self.tables, self.name, self.params, self.avals[0].dtype == np.int64
        if name == "cumsum" and not is_wide and x.dtype != np.bool_:
            return lambda: sums.running(tables, x, params["axis"], reverse=params["reverse"])
        if name == "reduce_sum" and params["axes"] and x.dtype == self.avals[0].dtype:
            return lambda: self._sum(x)
        if (
            name in _EXTREMES
            and params["axes"]
            and self._is_long()
            and (x.dtype == np.bool_) == name.endswith(("or", "and"))
        ):
            return lambda: orders.extreme(tables, x, params["axes"], self._how(), greatest=_EXTREMES[name])
        if name in ("cummax", "cummin"):
            return lambda: orders.along(x, params["axis"], positions(x.shape, x.shape[params["axis"]], self._how()))
        if name == "dynamic_update_slice" and all(start.dtype.kind == "i" for start in rest[1:]):
            return lambda: scatters.window(x, rest[0], tuple(it.at() for it in rest[1:]), lambda _, new: new, clip=True)
        if name == "scatter" or (name == "scatter-add" and not is_wide and x.dtype != np.bool_):
            is_plain = name != "scatter" or params["update_jaxpr"] is None
            return (
                (lambda: scatters.scatter(tables, x, rest[0], rest[1], params, add=name != "scatter"))
                if is_plain
                else None
            )
        if (
            name == "gather"
            and rest[0].dtype.kind == "i"
            and params["mode"].name in ("FILL_OR_DROP", "PROMISE_IN_BOUNDS")
        ):
            return lambda: self._gathered(x, rest[0])
        return None

    def _is_long(self) -> bool:
        return primitives.follow(self.eqn, self.arrays, self.sizes) is None

    def _sum(self, x: Array) -> Array:
        written = primitives.follow(self.eqn, self.arrays, self.sizes)
        if written and not reads_a_computed_table(x):
            return written[0]
        if x.dtype == np.int64 and not sums.is_a_count(x):
            raise Inexpressible("in 64 bits")
        return sums.total(self.tables, x, self.params["axes"], x.dtype)

    def _gathered(self, x: Array, starts: Array) -> Array:
        """XLA moves a slice that would not fit, whatever was promised. JAX's fill mode then masks it."""
        axes, window = self.params["dimension_numbers"], self.sizes.shape(self.params["slice_sizes"])

        def element(index: Index) -> Term:
            value = primitives.gathered(x, starts, axes, window, index)
            if self.params["mode"].name != "FILL_OR_DROP":
                return value
            batch = tuple(at for axis, at in enumerate(index) if axis not in axes.offset_dims)
            fits = build.every(
                build.between(0, starts.at((*batch, build.const(n))), build.sub(x.shape[axis], window[axis]))
                for n, axis in enumerate(axes.start_index_map)
            )
            return build.choose(fits, value, _literal(self.params["fill_value"], x.dtype))

        return Array(self._shape(), x.dtype, element, max(x.depth, starts.depth) + 1)

    def _order(self) -> Results:
        keys, params, given = self.arrays[0], self.params, self.sizes.shape(self.eqn.invars[0].aval.shape)
        if self.name == "sort":
            axis, moved = params["dimension"], self.arrays
            # Which of two equal keys comes first is open, unless the sort is stable or nothing tells them apart.
            keys = keys if params["num_keys"] == 1 and (params["is_stable"] or len(moved) == 1) else None
        else:
            axis, moved = params["axes"][0] if "axes" in params else params.get("axis", -1) % len(given), [keys]
            keys = keys if params.get("is_stable", True) else None
        descending, shape = self.name in ("top_k", "argmax"), self._shape()

        def make() -> Array:
            return orders.order(self.tables, keys, given, shape, axis, self._how(), descending=descending)

        places = self._lazily(make, dtype=np.int32)
        values = [array and orders.along(array, axis, places) for array in moved if self.name in ("sort", "top_k")]
        indices = [] if self.name == "sort" else [_as(places, self.avals[-1])]
        for array in filter(None, values):
            array.concrete |= places.concrete
        return [*values, *indices]

    def _search(self) -> Results:
        if (search := searches.recognised(self.eqn)) is None:
            return None
        (keys, queries), (edges, whole) = self.arrays, self.args

        def make() -> Array:
            if keys and queries and keys.dtype == queries.dtype:
                return self.tables.count(search.form, ordered(keys), ordered(queries), strictly=search.strictly)
            if isinstance(edges, Constant) and isinstance(whole, Whole) and edges.aval.dtype == np.float32:
                return self.tables.count(
                    search.form, whole_floats.thresholds(edges, strictly=search.strictly), whole.array
                )
            return positions(self._shape(), self.sizes.term(self.eqn.invars[0].aval.shape[0] + 1), self._how())

        found = self._lazily(make)
        found.concrete |= getattr(edges, "concrete", frozenset())
        return [found]

    def _on_whole_floats(self) -> Results:
        name, first, avals = self.name, next(iter(self.arrays), None), [atom.aval for atom in self.eqn.invars]
        if len(self.avals) != 1 or any(type(size) is not int for aval in avals for size in getattr(aval, "shape", ())):
            return None
        dtype = getattr(self.avals[0], "dtype", None)
        if name == "convert_element_type" and first and dtype == np.float32 and first.dtype not in ("uint32", "int64"):
            return [whole_floats.converted(first)]
        if name != "scatter-add" and not any(isinstance(arg, Whole) for arg in self.args):
            return None
        x, *rest = map(whole_floats.of, self.args, avals)
        if x and name == "convert_element_type" and dtype == np.int32 and x.most < whole_floats.EXACT:
            return [self._lazily(lambda: x.array)]
        if x and name in (*_COMPARED, "eq") and isinstance(edge := self.args[1], Constant) and not avals[1].shape:
            compared = self._lazily(lambda: _compared(name, x.array, edge))
            compared.concrete |= edge.concrete
            return [compared]
        if x and name == "scatter-add" and (starts := self.arrays[1]) and (updates := rest[1]):
            most = x.most + math.prod(avals[2].shape) * updates.most
            array = self._lazily(
                lambda: scatters.scatter(self.tables, x.array, starts, updates.array, self.params, add=True),
                dtype=np.int32,
            )
            return [Whole(array, most)] if most < whole_floats.EXACT else None
        wholes = [each for each in (x, *rest) if each]
        most = sum(each.most for each in wholes)
        if len(wholes) == len(avals) and (name in _MOVES or (name in ("add", "sub") and most < whole_floats.EXACT)):
            element = primitives.on_integers(self.eqn, [each.array for each in wholes], self.sizes)
            return element and [
                Whole(self._lazily(lambda: Array(self._shape(), np.int32, element), dtype=np.int32), most)
            ]
        return None


def _as(places: Array, aval: Any) -> Array | None:
    if not is_followed(aval):
        return None
    converted = mapped(places, lambda at: elementwise.convert(at, places.dtype, aval.dtype), aval.dtype)
    converted.concrete = places.concrete
    return converted


def _literal(value: Any, dtype: Any) -> Term:
    if dtype == np.bool_:
        return build.truth(value)
    number = int(np.asarray(value).astype(dtype))
    return build.WIDE if dtype == np.int64 and number != build.wrap(number) else build.const(build.wrap(number))


def _compared(name: str, x: Array, edge: Constant) -> Array:
    at_least, above = (whole_floats.thresholds(edge, strictly=strictly).at() for strictly in (False, True))
    if name == "eq":
        return mapped(x, lambda it: build.FALSE if at_least is above else build.binary("==", it, at_least), np.bool_)
    strictly, op = _COMPARED[name]
    return mapped(x, lambda it: build.binary(op, it, above if strictly else at_least), np.bool_)
