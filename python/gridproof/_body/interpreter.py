"""Runs a jaxpr over terms.

Integer values become terms over the grid axes, loop counters and tables. Whatever is not followed becomes
an unknown, which can take any value, so the sites that are recorded cover every real execution.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gridproof._arrays import primitives
from gridproof._arrays.array import Array, flatten, is_followed
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._body.record import Claim, Note, Record, Store, Value
from gridproof._body.scope import Loop, Scope, unknown
from gridproof._body.views import Buffer, Unreadable
from gridproof._jax import compat, source
from gridproof._terms import build
from gridproof._terms.term import Term

Handler = Callable[["Interpreter", Any, list[Value]], Sequence[Value] | None]
#: A position along an axis, and the axis's size.
Axis = tuple[Term, Term]


@dataclass
class Interpreter:
    target: str
    sizes: Sizes
    record: Record
    #: By primitive. A handler that returns None leaves the results unknown.
    handlers: dict[str, Handler]
    #: What `program_id` and `num_programs` see.
    grid: list[Axis] = field(default_factory=list)
    named_axes: dict[Hashable, Axis] = field(default_factory=dict)
    #: The spec's name for each cluster axis.
    cluster_names: dict[Hashable, str] = field(default_factory=dict)
    scope: Scope = ()
    #: An index map has no loops to put in a spec, so its own are written out.
    unroll: bool = False

    @contextlib.contextmanager
    def changed(self, **fields: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(before)

    def inside(self, *frames: Loop | Term) -> contextlib.AbstractContextManager[None]:
        return self.changed(scope=(*self.scope, *frames))

    def run(self, jaxpr: Any, args: Sequence[Value]) -> list[Value]:
        """`args` may start with values for the jaxpr's constants."""
        binders = compat.binders(jaxpr)
        own = zip(binders[: len(binders) - len(args)], compat.consts(jaxpr), strict=False)
        values = dict(zip(binders, [*(self._constant(v.aval, value) for v, value in own), *args], strict=True))

        def look_up(atom: Any) -> Value:
            return self._constant(atom.aval, atom.val) if compat.is_literal(atom) else values[atom]

        for eqn in compat.opened(jaxpr).eqns:
            given = [look_up(atom) for atom in eqn.invars]
            results = self._equation(eqn, given)
            self._note_losses(eqn, given, results)
            for variable, result in zip(eqn.outvars, results or [None] * len(eqn.outvars), strict=True):
                values[variable] = self._settled(eqn, variable.aval, result)
        return [look_up(atom) for atom in compat.opened(jaxpr).outvars]

    def _note_losses(self, eqn: Any, args: list[Value], results: Sequence[Value] | None) -> None:
        buffers = [arg for arg in args if isinstance(arg, Buffer)]
        if any(is_followed(variable.aval) for variable in eqn.outvars):
            self.record.loaded |= dict.fromkeys(buffers)
        if results is None and eqn.outvars and not buffers:
            self.record.lost += [(self.scope, arg) for arg in args if isinstance(arg, Array)]

    def _constant(self, aval: Any, value: Any) -> Value:
        return Constant(aval, value).array if is_followed(aval) else None

    def _settled(self, eqn: Any, aval: Any, result: Value) -> Value:
        if compat.is_ref(aval):
            return result
        if self.target == "triton" and hasattr(aval, "shape") and aval.shape:
            self.record.values.setdefault(self.sizes.shape(aval.shape), source.of_equation(eqn))
        if result is None and is_followed(aval):
            result = self.unknown(aval, f"gridproof does not follow the result of `{eqn.primitive.name}`{at(eqn)}")
        # Working a scalar out now keeps recursion shallow, and dates its unknowns to this loop.
        return Array.scalar(result.at(), result.dtype) if isinstance(result, Array) and not result.shape else result

    def _equation(self, eqn: Any, args: list[Value]) -> Sequence[Value] | None:
        name = compat.operation(eqn)
        if primitives.passes_through(eqn):
            return args
        if name in self.handlers:
            try:
                return self.handlers[name](self, eqn, args)
            except Unreadable as what:
                self.give_up(eqn, args, f"gridproof does not follow {what}")
                return None
        if name == eqn.primitive.name and (callee := compat.callee(eqn)) is not None:
            return self.run(callee, args)
        if _touches_refs(eqn):
            self.give_up(eqn, args, f"gridproof does not know what `{name}` does with its refs")
            return None
        if eqn in self.record.overflowing:
            reason = f"the 64-bit result of `{name}`{at(eqn)} may not fit int32"
            return [self.unknown(variable.aval, reason) for variable in eqn.outvars]
        return primitives.follow(eqn, args, self.sizes, functools.partial(self._require, eqn, self.scope))

    def _require(self, eqn: Any, scope: Scope, condition: Term) -> None:
        if condition is not build.TRUE:
            self.record.no_overflow.append((eqn, Claim(scope, condition)))

    def give_up(self, eqn: Any, args: Sequence[object], reason: str) -> None:
        """Reports that `eqn` is not checked, and forgets what its refs hold."""
        line, buffers = source.of_equation(eqn), [arg for arg in args if isinstance(arg, Buffer)]
        for buffer in buffers:
            self.record.stores.setdefault(buffer, []).append(Store(self.scope, None))
            rule = "barrier-bounds" if buffer.is_barrier else "ref-bounds"
            rules = [rule, "parallel-race"] if buffer.shared and not buffer.unread else [rule]
            self.record.notes += [Note(buffer.name, rule, reason, line) for rule in rules]
        if not buffers:
            self.record.notes.append(Note(eqn.primitive.name, "ref-bounds", reason, line))

    def unknown(self, aval: Any, reason: str) -> Array | None:
        if not is_followed(aval):
            return None
        return Array(self.sizes.shape(aval.shape), aval.dtype, lambda _: unknown(reason, aval.dtype))

    def buffer(self, name: str, variable: Any, **fields: Any) -> Buffer:
        return Buffer(name, variable.aval, self.sizes.shape(variable.aval.shape), variable, self.scope, **fields)


def axis_index(named_axes: dict[Hashable, Axis], name: Any) -> Term | None:
    """`name` may be a tuple of names, whose axes are then flattened."""
    axes = [named_axes.get(each) for each in (name if isinstance(name, tuple) else (name,))]
    known = [axis for axis in axes if axis is not None]
    return flatten([i for i, _ in known], [size for _, size in known]) if len(known) == len(axes) else None


def at(eqn: Any) -> str:
    line = source.of_equation(eqn)
    return f" at {line}" if line else ""


def _touches_refs(eqn: Any) -> bool:
    inner = (each for jaxpr in compat.inner_jaxprs(eqn) for each in compat.opened(jaxpr).eqns)
    return any(compat.is_ref(atom.aval) for atom in (*eqn.invars, *eqn.outvars)) or any(map(_touches_refs, inner))
