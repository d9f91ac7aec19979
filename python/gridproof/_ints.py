"""Stands for every integer array of a shape that meets some conditions."""

import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

_RANGES = {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32)}
_RANGES |= {f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16)}


@dataclass(frozen=True)
class Ints:
    """An integer argument. A proof holds for every array that fits it, and a counterexample is one that does.

    Sizes and bounds may be symbolic, from `jax.export.symbolic_shape`.

    Args:
        shape: The array's shape. `()` is a scalar.
        min: The least value of any entry. By default, the least that the type has.
        max: The greatest value of any entry, inclusive.
        sorted: Entries never decrease along the last axis.
        distinct: No two entries are equal.
        dtype: `int32`, or a narrower integer type.
    """

    shape: Sequence[Any]
    min: Any = None
    max: Any = None
    _: KW_ONLY
    sorted: bool = False
    distinct: bool = False
    dtype: Any = "int32"

    def __post_init__(self) -> None:
        if not isinstance(self.shape, tuple | list):
            raise TypeError(f"Ints: the shape must be a tuple, such as (64,), not {self.shape!r}")
        dtype = getattr(self.dtype, "__name__", str(self.dtype))
        if dtype not in _RANGES:
            raise ValueError(f"Ints: the dtype must be one of {', '.join(_RANGES)}, not {dtype}")
        least, greatest = _RANGES[dtype]
        shape = tuple(_number("a size", size, 0, 2**31 - 1) for size in self.shape)
        low, high = (None if end is None else _number("a bound", end, least, greatest) for end in (self.min, self.max))
        if isinstance(low, int) and isinstance(high, int) and low > high:
            raise ValueError(f"Ints: min={low} is above max={high}")
        if (self.sorted or self.distinct) and not shape:
            raise ValueError("Ints: a scalar cannot be sorted or distinct")
        for field, value in {"shape": shape, "min": low, "max": high, "dtype": dtype}.items():
            object.__setattr__(self, field, value)


def _number(what: str, value: Any, least: int, greatest: int) -> Any:
    if hasattr(value, "dimension_as_value"):
        return value
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"Ints: {what} must be an integer, not {value!r}") from None
    if not least <= number <= greatest:
        raise ValueError(f"Ints: {what} must be from {least} to {greatest}, not {number}")
    return number
