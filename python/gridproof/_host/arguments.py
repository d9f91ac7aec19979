"""What is known of a traced function's arguments."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from gridproof._arrays.array import is_followed, narrow_range, unknown_table
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._host.launch import Cell, Data, HostValue, distrusted
from gridproof._ints import Ints
from gridproof._jax import compat, taint
from gridproof._jax.names import fresh, given_names, identifier
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, INT_MIN


def of_jaxpr(jaxpr: Any, leaves: Sequence[Any] | None, sizes: Sizes) -> tuple[list[HostValue], dict[str, HostValue]]:
    """All of them in order, and those that are integers by name. Without `leaves`, nothing is known of them."""
    variables = compat.opened(jaxpr).invars
    given = given_names(jaxpr)[len(compat.binders(jaxpr)) - len(variables) :]
    written = compat.opened(jaxpr).debug_info.arg_names or ()
    if leaves is None or len(leaves) != len(variables):
        leaves = [None] * len(variables)
    for variable in variables:
        sizes.shape(getattr(variable.aval, "shape", ()))
    values, integers = [], dict[str, HostValue]()
    for position, (variable, leaf, own) in enumerate(zip(variables, leaves, given, strict=True)):
        taken = [*integers, *sizes.parameters]
        default = identifier(written[position]) if len(written) == len(variables) else f"argument_{position}"
        name = fresh(own, taken) if own else fresh(default, [*taken, *filter(None, given)])
        values.append(value := _argument(leaf, variable.aval, name, sizes, named=bool(own)))
        if is_followed(variable.aval):
            integers[name] = value
    return values, integers


def _argument(leaf: Any, aval: Any, label: str, sizes: Sizes, *, named: bool) -> HostValue:
    """A table that the user did not name is called after the operand that it feeds."""
    name = label if named else None
    if compat.is_ref(aval):
        return Cell(None)
    if not (leaf is None or isinstance(leaf, Ints | jax.ShapeDtypeStruct | compat.core.Tracer)):
        if not (doubt := taint.distrust(leaf)):
            return Constant.argument(label, aval, leaf)
        return distrusted(aval, doubt, name)
    if not is_followed(aval):
        is_float = hasattr(aval, "dtype") and jax.numpy.issubdtype(aval.dtype, np.floating)
        return Data(Constant(aval)) if is_float else None
    shape = sizes.shape(aval.shape)
    if not isinstance(leaf, Ints):
        return unknown_table(shape, aval.dtype, name=name, unstated=True)
    low, high = (None if end is None else sizes.term(end) for end in (leaf.min, leaf.max))
    if room := narrow_range(aval.dtype) or (aval.dtype == np.int32 and not shape and (INT_MIN, INT_MAX)):
        # A symbolic bound can lie beyond what the type holds. Only a table of int32 is cut to fit anyway.
        low, high = low and build.binary("max", low, room[0]), high and build.binary("min", high, room[1])
    facts = {"min": low, "max": high, "sorted": leaf.sorted, "distinct": leaf.distinct}
    return unknown_table(shape, np.dtype(leaf.dtype), name=name, **facts)
