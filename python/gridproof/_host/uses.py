"""Which elements of a kernel's result its caller goes on to use.

A result is followed forward through slices, masks, reshapes and elementwise operations. Anything else uses all of it.
"""

from collections.abc import Callable
from typing import Any

from gridproof._arrays import elementwise, primitives
from gridproof._arrays.array import Index, as_number, reshaped
from gridproof._arrays.sizes import Sizes
from gridproof._host.launch import Frame, as_array
from gridproof._jax import compat
from gridproof._jax.recognised import unrecognised
from gridproof._terms import build
from gridproof._terms.term import Term

#: Whether the element at an index is used.
Use = Callable[[Index], Term]

_FURTHEST = 16


def everything(_: Index) -> Term:
    return build.TRUE


class Uses:
    def __init__(self, sizes: Sizes, enter: Callable[[Frame, Any], Frame | None]) -> None:
        """`enter` gives the frame of what an equation calls, if that is all it does."""
        self._sizes, self._enter = sizes, enter
        self._known: dict[tuple[Frame, Any], Use] = {}

    def of(self, frame: Frame, variable: Any, distance: int = 0) -> Use:
        if (frame, variable) not in self._known:
            self._known[frame, variable] = everything if distance > _FURTHEST else self._all(frame, variable, distance + 1)
        return self._known[frame, variable]

    def _all(self, frame: Frame, variable: Any, distance: int) -> Use:
        found: list[Use] = []
        for position, atom in enumerate(frame.jaxpr.outvars):
            if atom is variable and frame.read[position]:
                outer, call = frame.caller or (None, None)
                found.append(self.of(outer, call.outvars[position], distance) if outer and call else everything)
        for eqn, position in frame.consumers(variable):
            if everything not in found:
                found.append(self._through(frame, eqn, position, distance))
        if everything in found or not found:
            return everything
        return lambda index: build.negate(build.every(build.negate(use(index)) for use in found))

    def _through(self, frame: Frame, eqn: Any, position: int, distance: int) -> Use:
        """What `eqn` uses of its argument at `position`."""
        if unrecognised(eqn) or eqn.effects or not eqn.outvars:
            return everything
        if primitives.passes_through(eqn):
            return self.of(frame, eqn.outvars[position], distance)
        if (inner := self._enter(frame, eqn)) is not None:
            return self.of(inner, inner.jaxpr.invars[position], distance)
        name, aval, result = compat.operation(eqn), eqn.invars[position].aval, eqn.outvars[0].aval
        is_alike = name in elementwise.ON_ANY_TYPE and aval.shape == result.shape
        if not is_alike and (position or name not in ("slice", "dynamic_slice", "reshape", "squeeze", "transpose")):
            return everything
        later, shape = self.of(frame, eqn.outvars[0], distance), self._sizes.shape(result.shape)
        if name == "select_n" and position:
            return self._chosen(frame, eqn, position - 1, later)
        if name in ("slice", "dynamic_slice"):
            return self._sliced(frame, eqn, later)
        if is_alike or later is everything:
            return later
        if name == "transpose":
            return lambda index: later(tuple(index[axis] for axis in eqn.params["permutation"]))
        if eqn.params.get("dimensions") is not None and name == "reshape":
            return everything
        return lambda index: later(reshaped(index, self._sizes.shape(aval.shape), shape))

    def _chosen(self, frame: Frame, eqn: Any, case: int, later: Use) -> Use:
        which = as_array(frame.value(eqn.invars[0]), eqn.invars[0].aval, self._sizes)
        if which is None or len(eqn.invars) != 3 or which.dtype != bool:
            return later
        frame.rest_on(which)
        return lambda index: build.every(
            [build.binary("==", as_number(primitives.broadcast(which, index)), case), later(index)]
        )

    def _sliced(self, frame: Frame, eqn: Any, later: Use) -> Use:
        whole, shape = (self._sizes.shape(atom.aval.shape) for atom in (eqn.invars[0], eqn.outvars[0]))
        if eqn.primitive.name == "slice":
            if any(stride != 1 for stride in eqn.params["strides"] or ()):
                return everything
            starts = list(self._sizes.shape(eqn.params["start_indices"]))
        else:
            starts = []
            for atom, extent, size in zip(eqn.invars[1:], whole, shape, strict=False):
                if atom.aval.dtype != "int32" or not (start := as_array(frame.value(atom), atom.aval, self._sizes)):
                    return everything
                frame.rest_on(start)
                # JAX moves a slice that overhangs back inside.
                starts.append(build.binary("max", build.binary("min", start.at(), build.sub(extent, size)), 0))

        def use(index: Index) -> Term:
            inner = tuple(map(build.sub, index, starts))
            cut = ((at, size) for at, size, extent in zip(inner, shape, whole, strict=True) if size is not extent)
            inside = (build.every([build.binary(">=", at, 0), build.binary("<", at, size)]) for at, size in cut)
            return build.choose(build.every(inside), later(inner), build.FALSE)

        return use


def made_for(frame: Frame, eqn: Any, position: int) -> tuple[Frame, Any] | None:
    """The result that a ref becomes, if `run_state` makes it from `empty` for the kernel `eqn` alone."""
    (outer, call), ref = frame.caller or (None, None), eqn.invars[position]
    if not outer or not call or call.primitive.name != "run_state" or ref not in frame.jaxpr.invars:
        return None
    number = frame.jaxpr.invars.index(ref)
    is_empty = any(call.invars[number] in each.outvars and _is_empty(each) for each in outer.jaxpr.eqns)
    return (outer, call.outvars[number]) if is_empty and len(frame.consumers(ref)) == 1 else None


def _is_empty(eqn: Any) -> bool:
    return eqn.primitive.name in ("empty", "empty2")
