"""Turns each equation of a body into a statement or an expression.

Integer scalars stay terms, and are printed where they are used. Nothing is guessed: a value that is not followed is
an `unknown`, and an effect that is not modelled is an `opaque`.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from gridproof._arrays import elementwise, primitives
from gridproof._arrays.array import Array
from gridproof._arrays.sizes import Sizes
from gridproof._body import choices, lineage
from gridproof._body.evaluator import QUERIES, Evaluator, Position, Unreadable, Value, touches_refs
from gridproof._body.writer import Writer
from gridproof._code.refs import Ref, jax_space, space_of
from gridproof._code.transcript import Note
from gridproof._devices import Device
from gridproof._jax import compat, source, unions
from gridproof._jax.recognised import unrecognised

#: One that returns None leaves the results unknown.
Handler = Callable[["Transcriber", Any, list[Value]], Sequence[Value] | None]

#: A short chain of these is written as one lambda.
_INLINED, _LONGEST_CHAIN = elementwise.PRIMITIVES | {"iota", "broadcast_in_dim"}, 3


class Transcriber(Evaluator):
    def __init__(
        self, target: str, device: Device | None, sizes: Sizes, position: Position, handlers: dict[str, Handler]
    ) -> None:
        super().__init__(sizes, position)
        self.target, self.device, self.out, self._handlers = target, device, Writer(sizes), handlers
        #: The barrier semaphore of each tag, which is the same however often it is asked for.
        self.barrier_semaphores: dict[Hashable, Ref] = {}
        #: The hardware's own barriers, by what reports call them.
        self.named_barriers: dict[str, Ref] = {}

    @contextlib.contextmanager
    def moved(self, **fields: Any) -> Iterator[None]:
        """With other answers to the questions of `Position`."""
        before, self.position = self.position, dataclasses.replace(self.position, **fields)
        try:
            yield
        finally:
            self.position = before

    def ref(self, name: str, variable: Any, *, space: str | None = None, **fields: Any) -> Ref:
        """`space` is where it is if its type does not say."""
        aval, members = unions.as_plain_ref(variable.aval)
        ref = Ref(name, aval, self.sizes.shape(aval.shape), space_of(aval) or space, members=members, **fields)
        if jax_space(aval) == "vmem_shared":
            ref.owner = self.position.owner_of_subcores()
        if hasattr(aval.dtype, "num_arrivals"):
            ref.barrier, ref.led_on = _barrier_keys(aval.dtype, self.position)
        self.out.transcript.refs.append(ref)
        return ref

    def equation(self, eqn: Any, args: list[Value]) -> Sequence[Value]:
        if self.target == "triton":
            self._note_shapes(eqn)
        strange = unrecognised(eqn)
        self.out.equations.append(eqn)
        try:
            results = self._unrecognised(eqn, args, strange) if strange else self._recognised(eqn, args)
        finally:
            self.out.equations.pop()
        if results is not None or not eqn.outvars:
            return results or []
        reason = f"gridproof does not follow {strange or f'the result of `{eqn.primitive.name}`'}{source.at(eqn)}"
        opaque = _may_give_garbage(eqn, args)
        return [self.out.unknown(eqn, variable.aval, reason, args, opaque=opaque) for variable in eqn.outvars]

    def _note_shapes(self, eqn: Any) -> None:
        values = self.out.transcript.values
        for aval in (variable.aval for variable in eqn.outvars if not compat.is_ref(variable.aval)):
            if (shape := self.sizes.shape(getattr(aval, "shape", ()))) and shape not in values:
                values[shape] = source.of_equation(eqn)

    def _unrecognised(self, eqn: Any, args: list[Value], what: str) -> Sequence[Value] | None:
        if (has_refs := touches_refs(eqn)) or eqn.effects:
            self.out.opaque(eqn, f"gridproof does not know {what}", args, optional=not has_refs)
        if eqn.effects and not has_refs:
            # It may do more than put things in order, so it is listed.
            note = Note(
                "operation", "ref-bounds", f"gridproof does not know {what}", source.of_equation(eqn), kind="optional"
            )
            self.out.transcript.notes.append(note)
        return None

    def _recognised(self, eqn: Any, args: list[Value]) -> Sequence[Value] | None:
        name = compat.operation(eqn)
        if primitives.passes_through(eqn):
            return args
        if name == "prng_seed":
            self.out.steer_by(eqn, args)
        if name in ("empty", "empty2"):
            return None
        if name in QUERIES:
            return self.position.answer(eqn)
        # A SparseCore's `gather` and `scatter` take a ref, and share their names with those of `lax`.
        if name in ("gather", "scatter") and "tree" in eqn.params and eqn.params.keys() <= {"tree", "add"}:
            name = f"sparse_core_{name}"
        if name in self._handlers:
            try:
                return self._handlers[name](self, eqn, args)
            except Unreadable as what:
                self.out.opaque(eqn, f"gridproof does not follow {what}", args)
                return None
        if name == eqn.primitive.name and (callee := compat.callee(eqn)) is not None:
            return self.run(callee, args)
        if name not in _INLINED and touches_refs(eqn):
            self.out.opaque(eqn, f"gridproof does not know what `{name}` does with its refs", args)
            return None
        if (arrays := primitives.follow(eqn, args, self.sizes)) is None:
            return choices.of_results(self.out, eqn, args) or lineage.of_results(self.out, eqn, args)
        return [array if _is_inlined(name, array) else self.out.named(array) for array in arrays]


def _barrier_keys(dtype: Any, position: Position) -> tuple[dict[str, Any], Hashable | None]:
    """And the axis on which the first block gets every arrival, if there is one."""
    keys = {"arrivals": dtype.num_arrivals, "orders_tensor_core": dtype.orders_tensor_core}
    axes = [axis for group in position.cluster_groups(dtype) for axis in group]
    if getattr(dtype, "leader_tracked", False) and len(axes) == 1:
        return keys | {"arrivals": dtype.num_arrivals * position.named_axes[axes[0]][1].value}, axes[0]
    return keys | {"collective_axes": [position.cluster_names[axis] for axis in axes]}, None


def _may_give_garbage(eqn: Any, args: list[Value]) -> bool:
    """Whatever its other arguments are."""
    refs = [arg for arg in args if isinstance(arg, Ref)]
    reads_data = any(ref.kind in ("data", "accumulator") for ref in refs) if refs else touches_refs(eqn)
    return reads_data or eqn.primitive.name in ("empty", "empty2")


def _is_inlined(name: str, array: Array) -> bool:
    return name in _INLINED and array.depth <= _LONGEST_CHAIN
