"""What reading a body and reading an index map have in common: running a jaxpr over terms."""

import abc
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gridproof._arrays.array import Array, Axis, axis_index, is_followed
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._code.refs import Ref
from gridproof._code.statements import Local
from gridproof._jax import compat
from gridproof._terms.term import Term

#: Integers are an `Array`, and any other array is the `Local` that holds it. None depends on no memory.
Value = Array | Local | Ref | None
QUERIES = ("program_id", "num_programs", "axis_index")


class Unreadable(Exception):
    """Something that a program cannot express. The message completes "gridproof does not follow ..."."""


@dataclass
class Position:
    """What the code that is being read can ask about where it runs."""

    #: What `program_id` and `num_programs` see.
    grid: list[Axis] = field(default_factory=list)
    named_axes: dict[Hashable, Axis] = field(default_factory=dict)
    #: The program's name for each axis of the cluster.
    cluster_names: dict[Hashable, str] = field(default_factory=dict)
    #: The axes of the device mesh.
    devices: list[Hashable] = field(default_factory=list)
    #: The axes on which each index is a core of the device. The last is its subcores, if there are two.
    cores: list[Hashable] = field(default_factory=list)
    #: The axis of the innermost threads or warps that run this at once.
    threads: Hashable | None = None
    in_a_warp: bool = False
    #: How many warpgroups a block has.
    thread_count: int = 1

    def owner_of_subcores(self) -> str:
        """The `owner` of what the subcores of one SparseCore share."""
        return "cluster" if self.cores and self.named_axes[self.cores[0]][1].value != 1 else "device"

    def cluster_groups(self, barrier: Any) -> list[list[Hashable]]:
        """The collective axes of a barrier's type. Those of one group count as one axis."""
        groups = (axes if isinstance(axes, tuple) else (axes,) for axes in getattr(barrier, "collective_axes", ()))
        return [[axis for axis in group if axis in self.cluster_names] for group in groups]

    def answer(self, eqn: Any) -> list[Value] | None:
        """To one of `QUERIES`."""
        if eqn.primitive.name == "axis_index":
            index = axis_index(self.named_axes, eqn.params["axis_name"])
            return None if index is None else [Array.scalar(index)]
        # With a cluster, these count CUDA's blocks, and the grid counts clusters.
        if self.cluster_names or not 0 <= eqn.params["axis"] < len(self.grid):
            return None
        return [Array.scalar(self.grid[eqn.params["axis"]][eqn.primitive.name == "num_programs"])]


class Evaluator(abc.ABC):
    def __init__(self, sizes: Sizes, position: Position) -> None:
        self.sizes, self.position = sizes, position

    @abc.abstractmethod
    def equation(self, eqn: Any, args: list[Value]) -> Sequence[Value]: ...

    def run(self, jaxpr: Any, args: Sequence[Value]) -> list[Value]:
        """`args` may start with values for the jaxpr's constants."""
        binders = compat.binders(jaxpr)
        own = zip(binders[: len(binders) - len(args)], compat.consts(jaxpr), strict=False)
        values = dict(zip(binders, [*(_constant(v.aval, value) for v, value in own), *args], strict=True))

        def look_up(atom: Any) -> Value:
            return _constant(atom.aval, atom.val) if compat.is_literal(atom) else values[atom]

        for eqn in compat.own_equations(jaxpr):
            results = self.equation(eqn, [look_up(atom) for atom in eqn.invars])
            for variable, result in zip(eqn.outvars, results, strict=True):
                # Working a scalar out now keeps recursion shallow.
                is_scalar = isinstance(result, Array) and not result.shape
                values[variable] = Array.scalar(scalar(result), variable.aval.dtype) if is_scalar else result
        return [look_up(atom) for atom in compat.opened(jaxpr).outvars]


def _constant(aval: Any, value: Any) -> Value:
    return Constant(aval, value).array if is_followed(aval) else None


def scalar(value: object) -> Term:
    if not isinstance(value, Array) or value.shape:
        raise Unreadable("a condition or bound that is not an integer scalar")
    return value.at()


def touches_refs(eqn: Any) -> bool:
    inner = (each for jaxpr in compat.inner_jaxprs(eqn) for each in compat.equations(jaxpr))
    return any(compat.is_ref(atom.aval) for each in (eqn, *inner) for atom in (*each.invars, *each.outvars))
