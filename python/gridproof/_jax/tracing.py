"""Traces a function on abstract arguments, as it would be traced for a device."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from gridproof._devices import Device
from gridproof._ints import Ints
from gridproof._jax import backward, compat, pretend, release


@jax.tree_util.register_static
class _Static:
    """An argument that reaches the function as it is."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _is_array(leaf: Any) -> bool:
    return hasattr(leaf, "shape") and hasattr(leaf, "dtype") and not isinstance(leaf, type | np.generic)


def _is_number(leaf: Any) -> bool:
    return isinstance(leaf, int | float | complex | np.number | np.bool_) or jax.export.is_symbolic_dim(leaf)


def trace(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], device: Device | None
) -> tuple[Any, list[Any]]:
    """The jaxpr, and the argument that each of its inputs stands for.

    A number that is given by position is traced, so that `assume` can name it, unless `fn` needs its value.
    """

    def attempt(*, numbers: bool) -> tuple[Any, list[Any]]:
        given = _held_back(args, numbers=numbers), _held_back(dict(kwargs), numbers=False)
        abstract = jax.tree.map(_abstract, given)
        with compat.unobserved(), pretend.to_be(device), backward.OWN_LINES:
            return compat.with_symbolic_blocks(lambda: _trace(fn, *abstract)), jax.tree.leaves(given)

    if any(_is_number(leaf) and not _is_array(leaf) for leaf in jax.tree.leaves(args)):
        with contextlib.suppress(Exception):
            return attempt(numbers=True)
    return attempt(numbers=False)


def _held_back(tree: Any, *, numbers: bool) -> Any:
    return jax.tree.map(lambda leaf: leaf if _is_array(leaf) or (numbers and _is_number(leaf)) else _Static(leaf), tree)


def _abstract(leaf: Any) -> Any:
    struct: Any = jax.ShapeDtypeStruct
    return struct(leaf.shape, leaf.dtype) if isinstance(leaf, Ints) else leaf


def _trace(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    def is_static(leaf: Any) -> bool:
        return isinstance(leaf, _Static)

    # JAX keeps the traces of a function, and they are stale if it reads a global that has changed since.
    @functools.wraps(fn, updated=())
    def afresh(*values: Any, **named: Any) -> Any:
        values, named = jax.tree.map(lambda x: x.value if is_static(x) else x, (values, named), is_leaf=is_static)
        return fn(*values, **named)

    # The primitive form of `emit_pipeline` lacks some features of the inlined one, which is the default.
    for marked in (False, True) if release.has("PipelineTakesStep") else (False,):
        with contextlib.suppress(Exception), compat.whole_pipelines(marked=marked):
            return compat.without_hijax(jax.make_jaxpr(afresh)(*args, **kwargs))
    return compat.without_hijax(jax.make_jaxpr(afresh)(*args, **kwargs))
