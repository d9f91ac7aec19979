"""Where JAX puts the members of a `RefUnion`."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from gridproof._jax.release import has, private

#: A member starts at a multiple of this many bytes of SMEM, or columns of TMEM.
_BYTES, _COLUMNS = 1024, 4
_TMEM_ROWS = 128


class Member(NamedTuple):
    aval: Any
    #: Where it starts on the union's last axis, and how much of that it takes: bytes of SMEM, or columns of TMEM.
    start: int
    size: int


def _size(member: Any, *, in_tmem: bool) -> int:
    shape, bits = tuple(member.shape), private("dtypes").itemsize_bits(member.dtype)
    if in_tmem:
        return int(member.layout.cols_in_shape((shape[-2], math.prod(shape[:-2]) * shape[-1]), bits))
    return int(-(-math.prod(shape) * bits // 8))


def member_at(transform: Any, *, in_tmem: bool) -> Member:
    """For a release whose transform says where the member is."""
    aval = private("core").ShapedArray(transform.shape, transform.dtype)
    return Member(aval, transform.offset, _size(transform, in_tmem=in_tmem))


def as_plain_ref(aval: Any) -> tuple[Any, list[Member]]:
    """A ref's type, and its members if it is a union that names them by position. A union becomes plain memory."""
    if not (has("UnionsListMembers") and isinstance(aval, private("pallas.core").AbstractRefUnion)):
        return aval, []
    in_tmem, members = str(aval.memory_space) == "tmem", list[Member]()
    for group in aval.refs:
        end = 0
        for each in jax.tree.leaves(group):
            start = end + -end % (_COLUMNS if in_tmem else _BYTES)
            members.append(Member(each, start, _size(each, in_tmem=in_tmem)))
            end = start + members[-1].size
    length = max(member.start + member.size for member in members)
    shape, dtype = ((_TMEM_ROWS, length), "int32") if in_tmem else ((length,), "int8")
    array = private("core").ShapedArray(shape, np.dtype(dtype))
    return private("state.types").AbstractRef(array, aval.memory_space), members
