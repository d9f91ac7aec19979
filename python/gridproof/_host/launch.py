"""One place where a program launches a kernel."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gridproof._arrays.array import Array, Axis, Concrete, is_followed, unknown_table
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._jax import compat, taint
from gridproof._terms import build
from gridproof._terms.term import Term


@dataclass(eq=False)
class Data:
    """An array that is not followed. Its recipe's leaves with no value are floats that the caller may choose."""

    recipe: Constant


@dataclass(eq=False)
class Cell:
    """A ref outside any kernel. `value` is None once something may have changed it."""

    value: "Constant | Array | Data | Whole | None"


@dataclass(eq=False)
class Whole:
    """float32 values that are these int32, converted. None of them is further from 0 than `most`."""

    array: Array
    most: float


HostValue = Constant | Array | Cell | Data | Whole | None


class Condition(NamedTuple):
    """A test that a launch runs under, which may be what makes it safe."""

    #: None if it is not followed.
    term: Term | None
    #: What to tell the user if it cannot be relied on.
    doubt: str
    concrete: frozenset[Concrete] = frozenset()
    #: If it depends on floats alone: how to compute it, and the value that leads to the launch.
    sampled: tuple[Constant, int] | None = None


@dataclass(eq=False)
class Frame:
    """One walk through a jaxpr."""

    jaxpr: Any
    values: dict[Any, HostValue]
    #: For each result, whether anything reads it.
    read: Sequence[bool]
    #: The variables that those depend on.
    live: set[Any]
    #: The equation whose results are made of this jaxpr's, if there is one.
    caller: "tuple[Frame, Any] | None" = None
    #: The values known while tracing that the masks in and under it are made from.
    concrete: frozenset[Concrete] = frozenset()

    def value(self, atom: Any) -> HostValue:
        if not compat.is_literal(atom):
            return self.values[atom]
        doubt = taint.distrust(atom.val)
        return distrusted(atom.aval, doubt) if doubt else Constant(atom.aval, atom.val)

    def consumers(self, variable: Any) -> list[tuple[Any, int]]:
        """The equations that matter and take it, with its position among their arguments."""
        return self._consumers.get(variable, [])

    @functools.cached_property
    def _consumers(self) -> dict[Any, list[tuple[Any, int]]]:
        found: dict[Any, list[tuple[Any, int]]] = {}
        for eqn in self.jaxpr.eqns:
            if eqn.effects or eqn.primitive.name in compat.KERNEL_PRIMITIVES or not self.live.isdisjoint(eqn.outvars):
                for position, atom in enumerate(eqn.invars):
                    if compat.is_variable(atom):
                        found.setdefault(atom, []).append((eqn, position))
        return found

    @functools.cached_property
    def makers(self) -> dict[Any, Any]:
        return {variable: eqn for eqn in self.jaxpr.eqns for variable in eqn.outvars}

    def outermost(self) -> "Frame":
        return self.caller[0].outermost() if self.caller else self

    def rest_on(self, array: Array) -> None:
        self.outermost().concrete |= array.concrete


@dataclass
class Launch:
    eqn: Any
    frame: Frame
    args: list[HostValue]
    #: For each result, whether anything reads it.
    read: list[bool]
    #: The axes of the device mesh.
    named_axes: dict[Hashable, Axis]
    conditions: tuple[Condition, ...]
    #: "tpu" or "gpu", if `lax.platform_dependent` keeps it to one.
    platform: str | None


def distrusted(aval: Any, doubt: str, name: str | None = None) -> HostValue:
    """In the place of a concrete value that may come from a stand-in."""
    if not is_followed(aval):
        return None
    return unknown_table(tuple(map(build.const, aval.shape)), aval.dtype, name=name, unfollowed=doubt)


def forget(args: Sequence[HostValue]) -> None:
    """Something may have written the refs among `args`."""
    for arg in args:
        if isinstance(arg, Cell):
            arg.value = None


def as_array(value: HostValue, aval: Any, sizes: Sizes) -> Array | None:
    """The integers in a value or a ref of the type `aval`."""
    aval, value = getattr(aval, "inner_aval", aval), value.value if isinstance(value, Cell) else value
    if not is_followed(aval):
        return None
    if value is None or isinstance(value, Data | Whole):
        return unknown_table(sizes.shape(aval.shape), aval.dtype, unfollowed="is in a ref that may have been written")
    return value.array if isinstance(value, Constant) else value


def operands(eqn: Any, args: Sequence[HostValue], sizes: Sizes) -> list[Array | None]:
    """The integers in each argument of an equation."""
    return [
        arg.operand if isinstance(arg, Constant) and is_followed(atom.aval) else as_array(arg, atom.aval, sizes)
        for arg, atom in zip(args, eqn.invars, strict=True)
    ]
