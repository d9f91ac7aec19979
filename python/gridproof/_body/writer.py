"""Adds statements to a transcript, in the block that is open, and gives values their variables."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gridproof._arrays.array import Array, Index, is_followed, narrow_range, typed
from gridproof._arrays.sizes import Sizes
from gridproof._body.evaluator import Value
from gridproof._code.refs import Ref
from gridproof._code.statements import Code, Lambda, Local, Shape, Statement, bracketed, call, listed, quoted
from gridproof._code.transcript import Note, Transcript
from gridproof._jax import source
from gridproof._terms import build
from gridproof._terms.term import Term


class Writer:
    def __init__(self, sizes: Sizes) -> None:
        self.sizes, self.transcript = sizes, Transcript()
        #: The tests of the `if` statements that are open.
        self.guards: list[Term] = []
        #: The equations that are being written, outermost first.
        self.equations: list[Any] = []
        self._open = [self.transcript.statements]
        self._newborn: list[Ref] = []

    def add(self, statement: Statement) -> None:
        self._open[-1].append(statement)

    def do(self, eqn: Any, code: Code, **fields: Any) -> None:
        """A statement with an effect. `fields` are those of `Statement`."""
        self.add(Statement(code, self.line_of(eqn), **fields))

    def line_of(self, eqn: Any) -> source.Line | None:
        """What JAX's helpers do inside their loops has no line of the user's, so it gets that of the helper's call."""
        return next(filter(None, map(source.of_equation, [eqn, *reversed(self.equations)])), None)

    def opaque(self, eqn: Any, reason: str, args: Sequence[object] = (), *, optional: bool = False) -> None:
        refs = dict.fromkeys(arg for arg in args if isinstance(arg, Ref))
        self.do(eqn, call("opaque", quoted(reason), *refs, optional=optional or None))

    def unordered(self, eqn: Any, what: str) -> None:
        """For something that bears only on the order rules, and that no statement can say."""
        self.opaque(eqn, f"gridproof does not follow {what}", optional=True)

    def doubt(self, eqn: Any, rules: Sequence[str], reason: str) -> None:
        """A fault of these rules that the program shows is real, but the kernel may have others."""
        if all(note.text != reason for note in self.transcript.notes):
            line = source.of_equation(eqn)
            self.transcript.notes += [Note("order", rule, reason, line, kind="optional") for rule in rules]

    def may_be_dropped(self) -> bool:
        """Whether a constant decides if the open block runs, so that lowering may never look at it."""
        lengths = (eqn.params["length"] for eqn in self.equations if eqn.primitive.name == "scan")
        return any(test.value is not None for test in self.guards) or 0 in lengths

    def refuse(self, eqn: Any, name: str, rule: str, text: str, *, is_certain: bool = True) -> None:
        """For something that lowering refuses, and that no statement shows."""
        note = Note(name, rule, text, self.line_of(eqn), "rejected")
        if self.may_be_dropped() or not is_certain:
            note = note._replace(text=f"lowering may refuse this: {text}", section="unchecked", kind="optional")
        if note not in self.transcript.notes:
            self.transcript.notes.append(note)

    def steer_by(self, eqn: Any, values: Sequence[Value]) -> None:
        """For integers that steer the hardware in a way that no statement has, so that garbage in one is found."""
        for term in (value.at() for value in values if isinstance(value, Array) and not value.shape):
            if term.value is None:
                self.add(Statement(("if ", build.binary("==", term, 0)), source.of_equation(eqn), body=[]))

    # Blocks

    @contextlib.contextmanager
    def into(self, block: list[Statement]) -> Iterator[None]:
        self._open.append(block)
        try:
            yield
        finally:
            self._open.pop()

    def open_blocks(self) -> list[Statement]:
        """Their statements, which have every definition that can be used here."""
        return [statement for block in self._open for statement in block]

    def starts_a_thread(self) -> bool:
        """Whether only the outermost `threads` is open, and nothing with an effect has been written in it."""
        return len(self._open) == 2 and all(each.pure and each.body is None for each in self._open[-1])

    @contextlib.contextmanager
    def lifetime(self) -> Iterator[None]:
        """The refs that `bear` is given meanwhile get a scope around all that is written meanwhile."""
        before, first = self._newborn, len(self._open[-1])
        self._newborn = refs = list[Ref]()
        try:
            yield
        finally:
            self._newborn = before
            if refs:
                self._open[-1][first:] = [Statement(("scope ", listed(refs)), body=self._open[-1][first:])]

    def bear(self, refs: Sequence[Ref]) -> None:
        self._newborn += refs

    @contextlib.contextmanager
    def inside(self, statement: Statement) -> Iterator[None]:
        statement.body = []
        self.add(statement)
        with self.into(statement.body), self.lifetime():
            yield

    @contextlib.contextmanager
    def branch(self, test: Term, block: list[Statement]) -> Iterator[None]:
        self.guards.append(test)
        try:
            with self.into(block), self.lifetime():
                yield
        finally:
            self.guards.pop()

    def when(self, test: Term) -> contextlib.AbstractContextManager[None]:
        if test is build.TRUE:
            return contextlib.nullcontext()
        self.add(Statement(("if ", test), pure=True, body=(block := list[Statement]())))
        return self.branch(test, block)

    # Values

    def define(self, shape: Index, function: str, *args: Code, selector: Code = (), **keywords: Code) -> Local:
        local, code = Local("v", shape), call(function, Shape(shape), *args, **keywords)
        forgets = function != "integers"
        self.add(
            Statement(code, targets=[local], pure=True, steering=(), flows=args, forgets=forgets, selector=selector)
        )
        return local

    def named(self, array: Array) -> Array:
        """The same integers, read from a variable."""
        if array.variable or not array.shape:
            return array
        element = Lambda(len(array.shape), lambda index: (array.at(index),))
        return elements(self.define(array.shape, "integers", element), array.dtype)

    def spelt(self, value: Value) -> Code:
        """As an operand of a statement."""
        if isinstance(value, Array):
            return self.named(value).variable or value.at()
        return value if isinstance(value, Local) else build.ZERO

    def operands(self, values: Sequence[object]) -> list[Code]:
        """Those that can depend on something."""
        spelt = (self.spelt(value) for value in dict.fromkeys(values) if isinstance(value, Array | Local))
        return [each for each in spelt if not isinstance(each, Term) or each.value is None]

    def havoc(self, eqn: Any, reason: str, shape: Index = (), of: Sequence[Code] = (), **more: Any) -> Local:
        local, sizes = Local("u", shape), Shape(shape) if shape else None
        code = call("unknown", quoted(reason), **more, shape=sizes, of=bracketed(of) if of else None)
        self.do(eqn, code, targets=[local], pure=True, steering=(), flows=tuple(of), forgets=True)
        return local

    def unknown(
        self, eqn: Any, aval: Any, reason: str, of: Sequence[object] = (), *, each: bool = False, opaque: bool = False
    ) -> Value:
        """A value of the type `aval`, of which it is only known that it is made from `of`.

        With `each`, an element is made from the same element of those. With `opaque`, it may hold garbage anyway.
        """
        if not hasattr(aval, "dtype") or hasattr(aval, "inner_aval"):
            return None
        shape, operands = self.sizes.shape(aval.shape), self.operands(of)
        if opaque and not is_followed(aval):
            return self.havoc(eqn, reason, shape, operands, opaque=True)
        if not is_followed(aval):
            return self.define(shape, "blend", *operands) if operands else None
        if aval.dtype == np.int64:
            return Array(shape, aval.dtype, lambda _: build.WIDE)
        bounds = dict(zip(("low", "high"), narrow_range(aval.dtype) or (), strict=False))
        return elements(
            self.havoc(eqn, reason, shape, operands, **bounds, each=each or None, opaque=opaque or None), aval.dtype
        )

    def variables(self, hint: str, avals: Sequence[Any]) -> list[Local]:
        return [Local(hint, self.sizes.shape(getattr(aval, "shape", ()))) for aval in avals]

    def assign(self, targets: Sequence[Local], values: Sequence[Value]) -> None:
        """All at once."""
        spelt = [
            self.define(target.shape, "mix") if target.shape and value is None else self.spelt(value)
            for target, value in zip(targets, values, strict=True)
        ]
        if targets:
            self.add(Statement(targets=list(targets), values=spelt, pure=True))

    def declare(self, results: Sequence[Local], avals: Sequence[Any]) -> None:
        """For the results of a block, which would end with it if it were the first to assign them."""
        self.assign(results, [_zeros(r.shape, aval) for r, aval in zip(results, avals, strict=True)])


def _zeros(shape: Index, aval: Any) -> Value:
    return Array(shape, aval.dtype, lambda _: typed(build.ZERO, aval.dtype)) if is_followed(aval) else None


def elements(local: Local, dtype: Any) -> Array:
    array = Array(local.shape, dtype, lambda index: typed(build.var(local, index), dtype))
    array.variable = local if local.shape else None
    return array


def held_by(local: Local, aval: Any) -> Value:
    """The value of a variable that `assign` sets."""
    if not is_followed(aval):
        return local
    is_condition = aval.dtype == np.bool_ and not local.shape
    return Array.scalar(build.var(local, boolean=True)) if is_condition else elements(local, aval.dtype)
