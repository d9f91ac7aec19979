"""Traces a function on abstract arguments, as it would be traced for a device."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from gridproof._devices import Device
from gridproof._ints import Ints
from gridproof._jax import backward, compat, pretend, release


def trace(fn: Callable[..., Any], args: Sequence[Any], device: Device | None) -> Any:
    abstract = jax.tree.map(_abstract, args)
    with compat.unobserved(), pretend.to_be(device), backward.OWN_LINES:
        return compat.with_symbolic_blocks(lambda: _trace(fn, abstract))


def _abstract(leaf: Any) -> Any:
    struct: Any = jax.ShapeDtypeStruct
    return struct(leaf.shape, leaf.dtype) if isinstance(leaf, Ints) else leaf


def _trace(fn: Callable[..., Any], args: Sequence[Any]) -> Any:
    # JAX keeps the traces of a function, and they are stale if it reads a global that has changed since.
    @functools.wraps(fn, updated=())
    def afresh(*values: Any) -> Any:
        return fn(*values)

    # The primitive form of `emit_pipeline` lacks some features of the inlined one, which is the default.
    for marked in (False, True) if release.has("PipelineTakesStep") else (False,):
        with contextlib.suppress(Exception), compat.whole_pipelines(marked=marked):
            return compat.without_hijax(jax.make_jaxpr(afresh)(*args))
    return compat.without_hijax(jax.make_jaxpr(afresh)(*args))
