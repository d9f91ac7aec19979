"""Traces a function on abstract arguments, as it would be traced for a device."""

import contextlib
import enum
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


class Traced(enum.Enum):
    """Which of the arguments are traced. The others reach the function as they are."""

    ARRAYS = enum.auto()
    #: With the numbers that are given by position, which `assume` can then name.
    NUMBERS_TOO = enum.auto()
    #: Without NumPy's, which the function may read on the host.
    JAX_ARRAYS = enum.auto()

    def takes(self, leaf: Any, *, by_position: bool) -> bool:
        if isinstance(leaf, int | float | complex | np.generic) or jax.export.is_symbolic_dim(leaf):
            return self is Traced.NUMBERS_TOO and by_position
        if isinstance(leaf, np.ndarray):
            return self is not Traced.JAX_ARRAYS
        return hasattr(leaf, "shape") and hasattr(leaf, "dtype") and not isinstance(leaf, type)


def ways_to_trace(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Traced]:
    """Those that differ, from the one that is nearest to a real call. There, only `jit` traces a number."""
    is_jitted = isinstance(fn, jax.stages.Wrapped)
    ways = [Traced.NUMBERS_TOO, Traced.ARRAYS] if is_jitted else [Traced.ARRAYS, Traced.NUMBERS_TOO]
    distinct: dict[int, Traced] = {}
    for way in (*ways, Traced.JAX_ARRAYS):
        distinct.setdefault(len(jax.tree.leaves(_held_back(args, kwargs, way))), way)
    return list(distinct.values())


def trace(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], way: Traced, device: Device | None
) -> tuple[Any, list[Any]]:
    """The jaxpr, and the argument that each of its inputs stands for."""
    given = _held_back(args, kwargs, way)
    abstract = _in_order(jax.tree.map(_abstract, given), (tuple(args), dict(kwargs)))
    with compat.unobserved(), pretend.to_be(device), backward.OWN_LINES:
        return compat.with_symbolic_blocks(lambda: _trace(fn, *abstract)), jax.tree.leaves(given)


def _held_back(args: Sequence[Any], kwargs: Mapping[str, Any], way: Traced) -> Any:
    def argument(tree: Any, *, by_position: bool) -> Any:
        takes = functools.partial(way.takes, by_position=by_position)
        try:
            leaves = jax.tree.leaves(tree)
        except ValueError:  # A dictionary whose keys have no order is no pytree.
            leaves = []
        if not any(map(takes, leaves)):
            return _Static(tree)
        return jax.tree.map(lambda leaf: leaf if takes(leaf) else _Static(leaf), tree)

    named = {name: argument(value, by_position=False) for name, value in kwargs.items()}
    return tuple(argument(value, by_position=True) for value in args), named


def _in_order(tree: Any, model: Any) -> Any:
    """JAX sorts the keys of a dictionary, and a plain call does not."""
    if type(tree) is dict:
        return {key: _in_order(tree[key], each) for key, each in model.items()}
    return type(tree)(map(_in_order, tree, model)) if type(tree) in (list, tuple) else tree


def _released(tree: Any) -> Any:
    """With each static argument in its place, and untouched."""
    if isinstance(tree, _Static):
        return tree.value
    if type(tree) is dict:
        return {key: _released(each) for key, each in tree.items()}
    children, structure = jax.tree.flatten(tree, is_leaf=lambda each: each is not tree)
    return tree if children and children[0] is tree else jax.tree.unflatten(structure, map(_released, children))


def _abstract(leaf: Any) -> Any:
    struct: Any = jax.ShapeDtypeStruct
    return struct(leaf.shape, leaf.dtype) if isinstance(leaf, Ints) else leaf


def _trace(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    # JAX keeps the traces of a function, and they are stale if it reads a global that has changed since.
    @functools.wraps(fn, updated=())
    def afresh(*values: Any, **named: Any) -> Any:
        values, named = _released(_in_order((values, named), (args, kwargs)))
        return fn(*values, **named)

    # The primitive form of `emit_pipeline` lacks some features of the inlined one, which is the default.
    for marked in (False, True) if release.has("PipelineTakesStep") else (False,):
        with contextlib.suppress(Exception), compat.whole_pipelines(marked=marked):
            return compat.without_hijax(jax.make_jaxpr(afresh)(*args, **kwargs))
    return compat.without_hijax(jax.make_jaxpr(afresh)(*args, **kwargs))
