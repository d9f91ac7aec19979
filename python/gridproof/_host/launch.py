"""One place where a program launches a kernel."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from gridproof._arrays.array import Array, is_followed, unknown_table
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._body.interpreter import Axis


@dataclass(eq=False)
class Cell:
    """A ref outside any kernel. `value` is None once something may have changed it."""

    value: Constant | Array | None


HostValue = Constant | Array | Cell | None


@dataclass
class Launch:
    eqn: Any
    args: list[HostValue]
    #: For each result, whether anything reads it.
    read: list[bool]
    #: The axes of the device mesh.
    named_axes: dict[Hashable, Axis]
    #: Set if it runs only under a condition on values, which may be what makes it safe.
    doubt: str | None


def as_array(value: HostValue, aval: Any, sizes: Sizes) -> Array | None:
    """The integers in a value or a ref of the type `aval`."""
    aval, value = getattr(aval, "inner_aval", aval), value.value if isinstance(value, Cell) else value
    if not is_followed(aval):
        return None
    if value is None:
        return unknown_table(sizes.shape(aval.shape), aval.dtype, unfollowed="is in a ref that may have been written")
    return value.array if isinstance(value, Constant) else value
