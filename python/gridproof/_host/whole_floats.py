"""Floats that hold integers. `jnp.histogram` counts in float32, and grouped matmul takes its tiles from that."""

import math
from typing import Any

import numpy as np

from gridproof._arrays.array import Array, as_number, narrow_range
from gridproof._arrays.constant import Constant, compute
from gridproof._host.launch import HostValue, Whole
from gridproof._host.tables import Inexpressible, mapped
from gridproof._jax import compat
from gridproof._terms import build

#: Below this, float32 holds every integer. Rounding keeps order, so a larger one compares with a smaller as it should.
EXACT = 1 << 24


def converted(array: Array) -> Whole:
    room = narrow_range(array.dtype)
    return Whole(mapped(array, as_number), max(map(abs, room)) if room else math.inf)


def of(value: HostValue, aval: Any) -> Whole | None:
    """Of the constants, only those that are one number throughout, which takes no computing to see."""
    if isinstance(value, Whole):
        return value
    while isinstance(value, Constant) and value.value is None and value.eqn.primitive.name == "broadcast_in_dim":
        value = value.args[0]
    if not isinstance(value, Constant) or value.value is None or value.aval.shape or aval.dtype != np.float32:
        return None
    number = float(value.value)
    if not (number.is_integer() and abs(number) < EXACT):
        return None
    return Whole(Array(tuple(map(build.const, aval.shape)), np.int32, lambda _: build.const(int(number))), abs(number))


def thresholds(edges: Constant, *, strictly: bool) -> Array:
    """For each float, the least integer that is at least that, or above it."""
    compute([edges])
    values = np.asarray(np.nan if edges.failure else edges.value, np.float64)
    if not (np.abs(values) < EXACT - 1).all():
        raise Inexpressible("by comparing with floats that are large or not known")
    least = (np.floor(values) + 1 if strictly else np.ceil(values)).astype(np.int32)
    if not least.shape:
        return Array.scalar(build.const(int(least)))
    return Constant(compat.core.ShapedArray(least.shape, least.dtype), least).operand
