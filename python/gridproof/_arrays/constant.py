"""Values that are fixed at trace time. They are computed only if a kernel's checks need them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gridproof._arrays.array import Array, Concrete, Index, as_number, is_followed, typed, unknown_table
from gridproof._jax import compat
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, INT_MIN, Table, Term

_MOST_ENTRIES = 1 << 24


class Constant:
    """Either a value, or result number `position` of `eqn` on other constants."""

    def __init__(self, aval: Any, value: Any = None, eqn: Any = None, args: Sequence[Constant] = (), position: int = 0):
        self.aval, self.value, self.eqn, self.args, self.position = aval, value, eqn, args, position
        self.failure: str | None = None
        self.concrete: frozenset[Concrete] = frozenset().union(*(arg.concrete for arg in args))

    @staticmethod
    def argument(name: str, aval: Any, value: Any) -> Constant:
        constant = Constant(aval, value)
        constant.concrete = frozenset([Concrete(name, value if hasattr(value, "dtype") else np.asarray(value))])
        return constant

    @functools.cached_property
    def array(self) -> Array:
        """For a type that is followed. Asking for an element is what computes the value."""
        shape = tuple(map(build.const, self.aval.shape))
        array = Array(shape, self.aval.dtype, self._element)
        array.concrete = self.concrete
        return array

    @functools.cached_property
    def operand(self) -> Array:
        """For an equation to compute with. The likes of `jnp.zeros` and `jnp.arange` need no table there."""
        if self.concrete:
            return self.array
        made = functools.cache(lambda: _as_a_line(self.computed) or self.computed.at)
        return Array(self.array.shape, self.aval.dtype, lambda index: made()(index))

    def _element(self, index: Index) -> Term:
        return self.computed.at(index)

    @functools.cached_property
    def computed(self) -> Array:
        compute([self])
        shape, dtype = self.array.shape, self.aval.dtype
        if self.failure is not None:
            return unknown_table(shape, dtype, unfollowed=f"could not be computed on the CPU ({self.failure})")
        values = np.asarray(self.value).astype(dtype, copy=False)
        values = values.astype(np.int32) if values.dtype == np.uint32 else values
        low, high = (int(values.min()), int(values.max())) if values.size else (0, 0)
        if low < INT_MIN or high > INT_MAX:
            return unknown_table(shape, dtype, unfollowed="has entries that do not fit int32")
        if not shape:
            return Array.scalar(typed(as_number(build.const(low)), dtype), dtype)
        if not 0 < values.size <= _MOST_ENTRIES:
            ends = {"min": build.const(low), "max": build.const(high), "wide": False}
            how = f"has {values.size} entries, and gridproof knows only the range of more than {_MOST_ENTRIES}"
            return unknown_table(shape, dtype, unfollowed=how if values.size else "has no entries", **ends)
        return Array.of_table(
            Table(shape, values=values.astype(np.int32, order="C"), unsigned=dtype == np.uint32), dtype
        )


def _as_a_line(array: Array) -> Callable[[Index], Term] | None:
    if array.table is None or (values := array.table.values) is None:
        return None
    first = build.const(int(values.flat[0]))
    if (values == values.flat[0]).all():
        return lambda _: typed(first, array.dtype)
    if values.ndim == 1 and len(steps := np.unique(np.diff(values))) == 1:
        return lambda index: typed(build.add(build.mul(index[0], int(steps[0])), first), array.dtype)
    return None


def compute(wanted: Iterable[Constant]) -> None:
    """Computes them in one compiled program, which is much quicker than an equation at a time."""
    pending = [constant for constant in wanted if constant.value is None and constant.failure is None]
    pending = [constant for constant in pending if not _filled(constant)]
    if not pending:
        return
    order = in_order(pending)
    given = [constant for constant in order if constant.value is not None]

    def program(*values: Any) -> list[Any]:
        known = dict(zip(given, values, strict=True))
        results: dict[int, list[Any]] = {}
        for constant in order:
            if constant not in known:
                # The results of one equation share their `args` list.
                if id(constant.args) not in results:
                    results[id(constant.args)] = compat.bind(constant.eqn, [known[arg] for arg in constant.args])
                known[constant] = results[id(constant.args)][constant.position]
        return [known[constant] for constant in pending]

    try:
        values = compat.run_on_cpu(program, [(constant.value, constant.aval) for constant in given])
    except Exception as error:  # JAX has no one type for what cannot run here.
        for constant in pending:
            constant.failure = f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
    else:
        for constant, value in zip(pending, values, strict=True):
            constant.value = value


def _filled(constant: Constant) -> bool:
    """Computes the likes of `jnp.zeros` without the compiler, which takes 50 ms to start."""
    if constant.eqn.primitive.name == "broadcast_in_dim":
        [scalar] = constant.args
        if scalar.value is not None and not scalar.aval.shape and is_followed(scalar.aval):
            constant.value = np.broadcast_to(np.asarray(scalar.value, scalar.aval.dtype), constant.aval.shape)
    elif constant.eqn.primitive.name == "iota" and constant.aval.dtype == np.int32 and len(constant.aval.shape) == 1:
        constant.value = np.arange(constant.aval.shape[0], dtype=np.int32)
    return constant.value is not None


def in_order(roots: list[Constant]) -> list[Constant]:
    order: dict[Constant, None] = {}
    stack = [(root, False) for root in roots]
    while stack:
        constant, ready = stack.pop()
        if ready or constant.value is not None:
            order[constant] = None
        elif constant not in order:
            stack += [(constant, True), *((arg, False) for arg in constant.args)]
    return list(order)
