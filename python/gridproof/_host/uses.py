"""Which elements of a kernel's result its caller goes on to use.

A result is followed forward through the operations that move or mask its elements. Where one that is not followed may
drop some, a table of which nothing is known decides. A proof then covers every element, and nothing is refuted.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from gridproof._arrays import elementwise, primitives
from gridproof._arrays.array import Array, Index, as_number, lanes, reshaped
from gridproof._arrays.sizes import Sizes
from gridproof._host.launch import Frame, as_array
from gridproof._jax import compat
from gridproof._jax.recognised import unrecognised
from gridproof._terms import build
from gridproof._terms.term import Table, Term, tables, walk, with_sources

#: Whether the element at an index is used.
Use = Callable[[Index], Term]

_FURTHEST, _STRIDE_OF_THE_UNFOLLOWED = 16, 5
_MAY_DROP = ("gather", "scatter", "dynamic_update_slice", "pad", "select_n", "slice", "dynamic_slice", "split")
_MOVES = {"slice", "dynamic_slice", "reshape", "squeeze", "transpose", "broadcast_in_dim"}
_MOVES |= {f"reduce_{op}" for op in ("sum", "max", "min", "prod")}
_UNSURE = Table(
    (), "is_used", build.ZERO, build.ONE, unfollowed="says what the caller uses, which gridproof does not follow"
)


def everything(_: Index) -> Term:
    return build.TRUE


def unsure(_: Index) -> Term:
    return build.binary("!=", build.read(_UNSURE), 0)


class Uses:
    def __init__(self, sizes: Sizes, enter: Callable[[Frame, Any], Frame | None]) -> None:
        """`enter` gives the frame of what an equation calls, if that is all it does."""
        self._sizes, self._enter = sizes, enter
        self._known: dict[tuple[Frame, Any], Use] = {}

    def of(self, frame: Frame, variable: Any, distance: int = 0) -> Use:
        if (frame, variable) not in self._known:
            self._known[frame, variable] = (
                everything if distance > _FURTHEST else self._all(frame, variable, distance + 1)
            )
        return self._known[frame, variable]

    def _all(self, frame: Frame, variable: Any, distance: int) -> Use:
        found: list[Use] = []
        for position, atom in enumerate(frame.jaxpr.outvars):
            if atom is variable and frame.read[position]:
                found.append(self._outside(frame, position, distance))
        for eqn, position in frame.consumers(variable):
            if everything not in found:
                found.append(self._through(frame, eqn, position, distance))
        if everything in found or not found:
            return everything
        return lambda index: build.negate(build.every(build.negate(use(index)) for use in found))

    def _outside(self, frame: Frame, position: int, distance: int) -> Use:
        if frame.caller is None:
            return everything
        outer, call = frame.caller
        if call.primitive.name not in ("scan", "shard_map"):
            return self.of(outer, call.outvars[position], distance)
        return self._if_any_is_narrowed(outer, [call.outvars[position]], distance)

    def _if_any_is_narrowed(self, frame: Frame, results: Sequence[Any], distance: int) -> Use:
        uses = (self.of(frame, each, distance + _STRIDE_OF_THE_UNFOLLOWED) for each in results if each in frame.live)
        return everything if all(use is everything for use in uses) else unsure

    def _through(self, frame: Frame, eqn: Any, position: int, distance: int) -> Use:
        """What `eqn` uses of its argument at `position`."""
        name = compat.operation(eqn)
        if unrecognised(eqn) or eqn.effects or not eqn.outvars or name in compat.KERNEL_PRIMITIVES:
            return everything
        if primitives.passes_through(eqn):
            return self.of(frame, eqn.outvars[position], distance)
        if (inner := self._enter(frame, eqn)) is not None:
            return self.of(inner, inner.jaxpr.invars[position], distance)
        if (use := self._exactly(frame, eqn, position, distance)) is not None:
            return use
        if name.startswith(_MAY_DROP) and (position == 0) != (name == "select_n"):
            return unsure
        return self._if_any_is_narrowed(frame, eqn.outvars, distance)

    def _exactly(self, frame: Frame, eqn: Any, position: int, distance: int) -> Use | None:
        name, params, aval = compat.operation(eqn), eqn.params, eqn.invars[position].aval
        if name == "split":
            return self._split(frame, eqn, distance)
        is_alike = name in elementwise.ON_ANY_TYPE and aval.shape == eqn.outvars[0].aval.shape
        if not is_alike and (position or name not in _MOVES) and name != "concatenate":
            return None
        later, shape = self.of(frame, eqn.outvars[0], distance), self._sizes.shape(eqn.outvars[0].aval.shape)
        if name == "select_n" and position:
            return self._chosen(frame, eqn, position - 1, later)
        if name in ("slice", "dynamic_slice"):
            return self._sliced(frame, eqn, later)
        if is_alike or later in (everything, unsure):
            return later
        own = self._sizes.shape(aval.shape)
        if name == "transpose":
            return lambda index: later(tuple(index[axis] for axis in params["permutation"]))
        if name == "concatenate":
            axis, before = params["dimension"], eqn.invars[:position]
            start = self._sizes.term(sum(atom.aval.shape[axis] for atom in before))
            return lambda index: later((*index[:axis], build.add(index[axis], start), *index[axis + 1 :]))
        if name.startswith("reduce_"):
            return lambda index: later(tuple(at for axis, at in enumerate(index) if axis not in params["axes"]))
        only_adds_ones = [size for size in own if size is not build.ONE] == [n for n in shape if n is not build.ONE]
        if params.get("dimensions") is not None if name == "reshape" else not only_adds_ones:
            return None
        return lambda index: later(reshaped(index, own, shape))

    def _split(self, frame: Frame, eqn: Any, distance: int) -> Use:
        axis, uses = eqn.params["axis"], [each in frame.live and self.of(frame, each, distance) for each in eqn.outvars]
        ends = self._sizes.shape(itertools.accumulate(eqn.params["sizes"], initial=0))

        def use(index: Index) -> Term:
            found = build.FALSE
            for own, start, end in reversed(list(zip(uses, ends, ends[1:], strict=False))):
                inner = (*index[:axis], build.sub(index[axis], start), *index[axis + 1 :])
                found = build.choose(build.binary("<", index[axis], end), own(inner) if own else build.FALSE, found)
            return found

        return everything if all(each is everything for each in uses) else use

    def _chosen(self, frame: Frame, eqn: Any, case: int, later: Use) -> Use:
        which = as_array(frame.value(eqn.invars[0]), eqn.invars[0].aval, self._sizes)
        if which is None or not _is_exact(which):
            return unsure
        frame.rest_on(which)
        return lambda index: build.every(
            [build.binary("==", as_number(primitives.broadcast(which, index)), case), later(index)]
        )

    def _sliced(self, frame: Frame, eqn: Any, later: Use) -> Use:
        whole, shape = (self._sizes.shape(atom.aval.shape) for atom in (eqn.invars[0], eqn.outvars[0]))
        if eqn.primitive.name == "slice":
            if any(stride != 1 for stride in eqn.params["strides"] or ()):
                return unsure
            starts = list(self._sizes.shape(eqn.params["start_indices"]))
        else:
            starts = []
            for atom, extent, size in zip(eqn.invars[1:], whole, shape, strict=False):
                if not (start := as_array(frame.value(atom), atom.aval, self._sizes)) or not _is_exact(start):
                    return unsure
                frame.rest_on(start)
                # JAX moves a slice that overhangs back inside.
                starts.append(build.binary("max", build.binary("min", start.at(), build.sub(extent, size)), 0))

        def use(index: Index) -> Term:
            inner = tuple(map(build.sub, index, starts))
            cut = ((at, size) for at, size, extent in zip(inner, shape, whole, strict=True) if size is not extent)
            inside = (build.every([build.binary(">=", at, 0), build.binary("<", at, size)]) for at, size in cut)
            return build.choose(build.every(inside), later(inner), build.FALSE)

        return use


def _is_exact(array: Array) -> bool:
    term = array.at(lanes(len(array.shape)))
    is_lost = any(table.unfollowed or table.wide for table in with_sources(tables(term)))
    return not is_lost and array.dtype != "uint32" and build.WIDE not in walk([term])
