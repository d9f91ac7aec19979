"""Traces a function on abstract arguments, and extracts its kernels."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from gridproof._arrays.array import is_followed, narrow_range, unknown_table
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._host.launch import Cell, HostValue
from gridproof._host.samples import Data
from gridproof._host.survey import Survey
from gridproof._ints import Ints
from gridproof._jax import compat, pretend, rejections
from gridproof._jax.names import fresh, given_names, identifier
from gridproof._kernel import specs
from gridproof._kernel.translation import Program
from gridproof._spec.document import Keys
from gridproof._terms import build

_DEVICE_QUERIES = ("device kind", "device_kind", "core_count", "num_cores", "compute_capability", "cuda_versions")


def extract(fn: Callable[..., Any], args: Sequence[Any], program: Program) -> list[Keys]:
    if not callable(fn):
        raise TypeError(f"the first argument must be a function, not {type(fn).__name__}")
    name = getattr(getattr(fn, "func", fn), "__name__", "the function")
    abstract = jax.tree.map(_abstract, args)
    try:
        with compat.unobserved(), pretend.to_be(program.device):
            jaxpr = compat.with_symbolic_blocks(lambda: _trace(fn, abstract))
    except Exception as error:
        if spec := of_rejection(error, name, program):
            return [spec]
        said = "".join(traceback.format_exception(error, limit=-1))
        if program.device is None and any(word in said for word in _DEVICE_QUERIES):
            error.add_note('gridproof: if the kernel asks about its device, name one, as in device="TPU v6e".')
        raise
    found = of_jaxpr(jaxpr, jax.tree.leaves(args), program)
    if not found:
        raise ValueError(f"`{name}` launches no Pallas kernel with these arguments, so there is nothing to check")
    program.assumptions.require_all_applied()
    return found


def _abstract(leaf: Any) -> Any:
    struct: Any = jax.ShapeDtypeStruct
    return struct(leaf.shape, leaf.dtype) if isinstance(leaf, Ints) else leaf


def of_rejection(error: BaseException, name: str, program: Program) -> Keys | None:
    note = rejections.as_note(error)
    return note and specs.only_a_note(program, name, note)


def _trace(fn: Callable[..., Any], args: Sequence[Any]) -> Any:
    # JAX keeps the traces of a function, and they are stale if it reads a global that has changed since.
    @functools.wraps(fn, updated=())
    def afresh(*values: Any) -> Any:
        return fn(*values)

    # The primitive form of `emit_pipeline` lacks some features of the inlined one, which is the default.
    with contextlib.suppress(Exception), compat.whole_pipelines():
        return compat.without_hijax(jax.make_jaxpr(afresh)(*args))
    return compat.without_hijax(jax.make_jaxpr(afresh)(*args))


def of_jaxpr(jaxpr: Any, leaves: Sequence[Any] | None, program: Program) -> list[Keys]:
    """Without `leaves`, nothing is known about the arguments."""
    jaxpr = compat.without_hijax(jaxpr)
    if not Survey().has_kernel(jaxpr):
        return []
    return specs.of_program(program, jaxpr, functools.partial(_arguments, jaxpr, leaves, program))


def _arguments(jaxpr: Any, leaves: Sequence[Any] | None, program: Program) -> list[HostValue]:
    variables = compat.opened(jaxpr).invars
    given = given_names(jaxpr)[len(compat.binders(jaxpr)) - len(variables) :]
    written = compat.opened(jaxpr).debug_info.arg_names or ()
    if leaves is None or len(leaves) != len(variables):
        leaves = [None] * len(variables)
    for variable in variables:
        program.sizes.shape(getattr(variable.aval, "shape", ()))
    values = []
    for position, (variable, leaf, own) in enumerate(zip(variables, leaves, given, strict=True)):
        taken = [*program.arguments, *program.sizes.parameters]
        default = identifier(written[position]) if len(written) == len(variables) else f"argument_{position}"
        name = fresh(own, taken) if own else fresh(default, [*taken, *filter(None, given)])
        values.append(value := _argument(leaf, variable.aval, name, program.sizes, named=bool(own)))
        if is_followed(variable.aval):
            program.arguments[name] = value
    return values


def _argument(leaf: Any, aval: Any, label: str, sizes: Sizes, *, named: bool) -> HostValue:
    """A table that the user did not name is called after the operand that it feeds."""
    name = label if named else None
    if compat.is_ref(aval):
        return Cell(None)
    if not (leaf is None or isinstance(leaf, Ints | jax.ShapeDtypeStruct | compat.core.Tracer)):
        return Constant.argument(label, aval, leaf)
    if not is_followed(aval):
        is_float = hasattr(aval, "dtype") and jax.numpy.issubdtype(aval.dtype, np.floating)
        return Data(Constant(aval)) if is_float else None
    shape = sizes.shape(aval.shape)
    if not isinstance(leaf, Ints):
        return unknown_table(shape, aval.dtype, name=name, unstated=True)
    low, high = (None if end is None else sizes.term(end) for end in (leaf.min, leaf.max))
    if room := narrow_range(aval.dtype):
        # A symbolic bound can lie beyond what the type holds.
        low, high = low and build.binary("max", low, room[0]), high and build.binary("min", high, room[1])
    facts = {"min": low, "max": high, "sorted": leaf.sorted, "distinct": leaf.distinct}
    return unknown_table(shape, np.dtype(leaf.dtype), name=name, **facts)
