"""Follows integers through the equations around the kernels, from a program's arguments and constants."""

import abc
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gridproof._arrays import elementwise, primitives
from gridproof._arrays.array import Array, Axis, axis_index, is_followed, lanes, unknown_table
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._host import computing
from gridproof._host.launch import Cell, Frame, HostValue, Whole, distrusted, forget, operands
from gridproof._host.samples import Recipes
from gridproof._host.survey import Survey, live_variables
from gridproof._host.tables import Tables
from gridproof._jax import compat, source, taint
from gridproof._jax.recognised import unrecognised
from gridproof._terms.term import tables

_KEEP_A_RANGE = elementwise.PRIMITIVES | {"reshape", "squeeze", "broadcast_in_dim", "transpose", "slice"}


class Follower(abc.ABC):
    def __init__(self, sizes: Sizes, tables: Tables | None) -> None:
        """Without `tables`, only what is an expression for each element is followed."""
        self._sizes, self._tables, self._survey = sizes, tables, Survey()
        self._recipes = Recipes(self._survey)
        self._named_axes: dict[Hashable, Axis] = {}
        self._frames: list[Frame] = []
        #: Arrays that depend on something which was not followed.
        self._inexact: set[Array] = set()

    @abc.abstractmethod
    def _with_kernels(self, eqn: Any, args: list[HostValue], read: list[bool]) -> Sequence[HostValue] | None:
        """Is given each equation that is a kernel, or has one inside and is more than a call."""

    def run(
        self, jaxpr: Any, args: Sequence[HostValue], read: Sequence[bool] | None = None, call: Any = None
    ) -> list[HostValue]:
        """`read` says which results are used. By default all are. `call` is the equation that returns them."""
        frame = self._walked(jaxpr, args, read, (self._frames[-1], call) if call else None)
        return list(map(frame.value, frame.jaxpr.outvars))

    def _walked(
        self, jaxpr: Any, args: Sequence[HostValue], read: Sequence[bool] | None, caller: tuple[Frame, Any] | None
    ) -> Frame:
        inner, binders = compat.opened(jaxpr), compat.binders(jaxpr)
        own = zip(binders[: len(binders) - len(args)], compat.consts(jaxpr), strict=False)
        values = dict(zip(binders, [*(self.given(v.aval, value) for v, value in own), *args], strict=True))
        frame = Frame(inner, values, read or [True] * len(inner.outvars), live_variables(inner, read), caller)
        uses = Counter(atom for eqn in inner.eqns for atom in set(filter(compat.is_variable, eqn.invars)))
        self._frames.append(frame)
        for eqn in inner.eqns:
            given = list(map(frame.value, eqn.invars))
            results = self._equation(eqn, given, [v in frame.live for v in eqn.outvars])
            for variable, result in zip(eqn.outvars, results or [None] * len(eqn.outvars), strict=True):
                if self._tables and uses[variable] > 1 and isinstance(result, Array) and result not in self._inexact:
                    result = self._tables.shared(result)
                values[variable] = result or self.opaque(variable.aval, f"is computed by `{eqn.primitive.name}`", eqn)
            values |= self._recipes.note(eqn, given, [values[variable] for variable in eqn.outvars])
        return self._frames.pop()

    def enter(self, frame: Frame, eqn: Any) -> Frame | None:
        """Walks what `eqn` calls, after the walk of its own frame has ended. None if it is more than a plain call."""
        callee = compat.callee(eqn) if compat.operation(eqn) == eqn.primitive.name else None
        if callee is None or self._survey.has_kernel(callee) or len(compat.opened(callee).invars) != len(eqn.invars):
            return None
        read = [variable in frame.live for variable in eqn.outvars]
        return self._walked(callee, list(map(frame.value, eqn.invars)), read, (frame, eqn))

    def given(self, aval: Any, value: Any) -> HostValue:
        """A value that a jaxpr closes over."""
        if compat.is_ref(aval) or isinstance(value, compat.core.Tracer):
            return self.opaque(aval, "comes from outside the traced function")
        doubt = taint.distrust(value)
        return distrusted(aval, doubt) if doubt else Constant(aval, value)

    def opaque(self, aval: Any, how: str, eqn: Any = None) -> HostValue:
        if not is_followed(aval):
            return Cell(None) if compat.is_ref(aval) else None
        how = f"{how}{source.at(eqn) if eqn else ''}, which gridproof does not follow"
        array = unknown_table(self._sizes.shape(aval.shape), aval.dtype, unfollowed=how)
        self._inexact.add(array)
        return array

    def _equation(self, eqn: Any, args: list[HostValue], read: list[bool]) -> Sequence[HostValue] | None:
        constants, strange = [arg for arg in args if isinstance(arg, Constant)], unrecognised(eqn)
        if not strange and primitives.passes_through(eqn):
            return args
        if len(constants) == len(args) and self._survey.can_fold(eqn):
            return [Constant(v.aval, None, eqn, constants, position) for position, v in enumerate(eqn.outvars)]
        has_cells = any(isinstance(arg, Cell) for arg in args)
        if self._tables and not strange and not has_cells and (results := self._computed(self._tables, eqn, args)):
            return results
        if not strange and compat.operation(eqn) == eqn.primitive.name and (callee := compat.callee(eqn)) is not None:
            matters = has_cells or self._survey.has_kernel(callee) or any(is_followed(v.aval) for v in eqn.outvars)
            return self.run(callee, args, read, eqn) if matters else None
        if self._survey.leads_to_a_kernel(eqn):
            results = self._with_kernels(eqn, args, read)
            forget(args)
            return results
        if not strange and (results := self._plain(eqn, args, has_cells)) is not None:
            return results
        forget(args)
        return None

    def _computed(self, tables: Tables, eqn: Any, args: list[HostValue]) -> Sequence[HostValue] | None:
        may_matter = any(map(is_followed, (atom.aval for atom in (*eqn.invars, *eqn.outvars))))
        if not (may_matter or any(isinstance(arg, Whole) for arg in args)):
            return None
        # A term is an int32, so it cannot say what comes of a value that is not.
        if any(isinstance(arg, Array) and arg.dtype == np.int64 and _reads_a_wide_table(arg) for arg in args):
            return None
        return computing.Equation(tables, self._sizes, eqn, args).results()

    def _plain(self, eqn: Any, args: list[HostValue], has_cells: bool) -> Sequence[HostValue] | None:
        name = eqn.primitive.name
        if name == "new_ref" and not isinstance(args[0], Cell):
            return [Cell(args[0])]
        if name in ("get", "freeze") and len(args) == 1 and isinstance(args[0], Cell):
            is_whole = eqn.outvars[0].aval.shape == eqn.invars[0].aval.shape and _has_no_index(eqn)
            return [args[0].value if is_whole else None]
        if name == "axis_index":
            index = axis_index(self._named_axes, eqn.params["axis_name"])
            return None if index is None else [Array.scalar(index)]
        return None if has_cells else self._follow(eqn, args)

    def _follow(self, eqn: Any, args: list[HostValue]) -> list[Array] | None:
        if not all(is_followed(variable.aval) for variable in eqn.outvars):
            return None
        arrays = operands(eqn, args, self._sizes)
        # A term is an int32, so it cannot say what comes of a value that is not.
        if any(array and array.dtype == np.int64 and _reads_a_wide_table(array) for array in arrays):
            return None
        inexact = any(array in self._inexact for array in arrays)
        # Wherever a slice starts, it has the range of its array.
        sliced = eqn.primitive.name == "dynamic_slice" and arrays[0] not in self._inexact
        if inexact and not sliced and compat.operation(eqn) not in _KEEP_A_RANGE:
            return None
        results = primitives.follow(eqn, arrays, self._sizes)
        if inexact:
            self._inexact.update(results or ())
        return results


def _has_no_index(eqn: Any) -> bool:
    return "tree" not in eqn.params or eqn.params["tree"].num_nodes == 1


def _reads_a_wide_table(array: Array) -> bool:
    return any(table.wide for table in tables(array.at(lanes(len(array.shape)))))
