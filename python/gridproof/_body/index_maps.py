"""Reads an index map as one expression for each axis. It has no statements, so it reads refs as it would tables."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from gridproof._arrays import primitives
from gridproof._arrays.array import Array, Index, is_followed, typed
from gridproof._arrays.elementwise import promised
from gridproof._body.evaluator import QUERIES, Evaluator, Unreadable, Value, scalar, touches_refs
from gridproof._body.views import Pick, View
from gridproof._code.transcript import Interval, Operand
from gridproof._jax import compat, source
from gridproof._jax.recognised import unrecognised
from gridproof._terms import build
from gridproof._terms.term import Term, Variable, variables

_MOST_ITERATIONS, _MOST_GATHERED = 256, 256


class _Lost(Variable):
    """A value that is not followed. Its `hint` says why."""


def read(around: Evaluator, operand: Operand, args: Sequence[Value]) -> None:
    """Fills in the operand's index. `args` are the map's constants if it has any, the grid indices, and the tables."""
    reader, mapping = _MapReader(around.sizes, around.position), operand.mapping
    operand.line = source.of_function(mapping.index_map_jaxpr) or operand.line
    try:
        results = mapping.index_map_out_tree.unflatten(reader.run(mapping.index_map_jaxpr, args))
    except Unreadable as what:
        operand.unchecked = f"gridproof does not follow {what} in an index map"
        return
    kinds = [type(dim).__name__ for dim in mapping.block_shape]
    if kinds.count("Indirect") == 1 and operand.of and isinstance(rows := results[kinds.index("Indirect")], Array):
        operand.lane = Variable("lane")
        results = [rows.row(build.var(operand.lane)) if each is rows and rows.shape else each for each in results]
        kinds.remove("Indirect")
    index = [reader.item(result) for result in results]
    operand.index = [item for item in index if item is not None]
    if len(operand.index) < len(index):
        operand.unchecked = "the index map returns something other than integers and plain slices"
    elif not set(kinds) <= {"Squeezed", "Blocked", "Element", "BoundedSlice"}:
        operand.unchecked = "gridproof does not follow `Indirect` blocks"
    else:
        used = variables(*operand.index_terms(), *reader.evaluated)
        operand.unchecked = next((each.hint for each in used if isinstance(each, _Lost)), None)
    if operand.unchecked:
        operand.index, operand.lane = [], None
    else:
        implied = _always_evaluated(operand.index_terms())
        operand.dropped = [term for term in reader.evaluated if term not in implied and term.value is None]


def _always_evaluated(roots: list[Term]) -> set[Term]:
    found, pending = set[Term](), list(roots)
    while pending:
        if (term := pending.pop()) not in found:
            found.add(term)
            pending += term.args[:1] if term.op == "if" else term.args
    return found


class _MapReader(Evaluator):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        #: Each read and promise, under the tests that lead to it.
        self.evaluated: dict[Term, None] = {}
        self._guard = build.TRUE

    def item(self, result: Any) -> Term | Interval | None:
        if not isinstance(result, compat.Slice):
            return self._scalar(result)
        start, size = self._scalar(result.start), self._scalar(result.size)
        return Interval(start, size) if start and size and result.stride == 1 else None

    def _scalar(self, value: Any) -> Term | None:
        if isinstance(value, Array):
            return None if value.shape else value.at()
        return self.sizes.term(value) if isinstance(value, int) or compat.is_symbolic(value) else None

    def equation(self, eqn: Any, args: list[Value]) -> Sequence[Value]:
        strange = unrecognised(eqn)
        if not strange and (results := self._results(eqn, args)) is not None:
            return results
        if touches_refs(eqn):
            raise Unreadable(strange or f"the `{eqn.primitive.name}`{source.at(eqn)}")
        reason = f"gridproof does not follow {strange or f'the result of `{eqn.primitive.name}`'}{source.at(eqn)}"
        return [self._lost(variable.aval, reason) for variable in eqn.outvars]

    def _lost(self, aval: Any, reason: str) -> Value:
        if not is_followed(aval):
            return None
        return Array(self.sizes.shape(aval.shape), aval.dtype, lambda _: typed(build.var(_Lost(reason)), aval.dtype))

    def _results(self, eqn: Any, args: list[Value]) -> Sequence[Value] | None:
        name = compat.operation(eqn)
        if primitives.passes_through(eqn):
            return args
        if name in QUERIES:
            return self.position.answer(eqn)
        if name == "get":
            return [self._load(View(args[0], eqn.params["tree"].unflatten(args[1:]), self.sizes), eqn.outvars[0].aval)]
        if name == "masked_load" and (given := eqn.params["args_tree"].unflatten(args))[2] is None:
            return [self._load(View(given[0], given[1], self.sizes), eqn.outvars[0].aval)]
        if name == "multiple_of":
            for divisor in eqn.params["values"]:
                value = promised(scalar(args[0]), eqn.invars[0].aval.dtype, int(divisor))
                self._evaluate(build.binary("multiple_of", value, divisor))
            return args
        if name in ("cond", "scan"):
            return self._cond(eqn, args) if name == "cond" else self._scan(eqn, args)
        if name == eqn.primitive.name and (callee := compat.callee(eqn)) is not None:
            return self.run(callee, args)
        return primitives.follow(eqn, args, self.sizes)

    def _evaluate(self, term: Term) -> None:
        self.evaluated[build.choose(self._guard, term, build.ZERO)] = None

    def _load(self, view: View, aval: Any) -> Value:
        picks = [step for step in view.steps if isinstance(step, Pick)]
        narrowing = [pick for pick in picks if not pick.is_whole]
        # An index that leaves an earlier slice may still be inside the ref, so a read of the ref would not show it.
        hidden = any(map(_cuts_an_axis, narrowing[:-1]))
        if hidden or len(picks) < len(view.steps) or view.remote is not None:
            raise Unreadable("a read through a view of a view")

        def element(index: Index) -> Term:
            return build.var(view.ref, functools.reduce(lambda at, pick: pick.source(at), reversed(picks), index))

        for index in _extremes(view) if narrowing else ():
            self._evaluate(element(index))
        if not is_followed(aval):
            return None
        return Array(view.shape, aval.dtype, lambda index: typed(element(index), aval.dtype))

    def _cond(self, eqn: Any, args: list[Value]) -> list[Value]:
        which, branches, before = scalar(args[0]), eqn.params["branches"], self._guard
        tests, outcomes = [build.binary("==", which, number) for number in range(len(branches) - 1)], []
        for branch, test in zip(branches, [*tests, build.every(map(build.negate, tests))], strict=True):
            self._guard = build.every([before, test])
            outcomes.append(self.run(branch, args[1:]))
        self._guard = before
        return [_merged(tests, results) for results in zip(*outcomes, strict=True)]

    def _scan(self, eqn: Any, args: list[Value]) -> list[Value] | None:
        """An expression has no loops, so a short one is written out."""
        length, (fixed, carried) = self.sizes.term(eqn.params["length"]).value, compat.scan_counts(eqn)
        if length is None or length > _MOST_ITERATIONS:
            return None
        state = args[fixed : fixed + carried]
        for k in range(length)[:: -1 if eqn.params["reverse"] else 1]:
            rows = (x.row(build.const(k)) if isinstance(x, Array) else None for x in args[fixed + carried :])
            state = self.run(eqn.params["jaxpr"], [*args[:fixed], *state, *rows])[:carried]
        reason = f"gridproof does not follow the result of `scan`{source.at(eqn)}"
        return [*state, *(self._lost(variable.aval, reason) for variable in eqn.outvars[carried:])]


def _cuts_an_axis(pick: Pick) -> bool:
    items = zip(pick.items, pick.extents, strict=True)
    return any(not isinstance(item, Term) and item != Interval(build.ZERO, extent) for item, extent in items)


def _extremes(view: View) -> list[Index]:
    """Elements that are all in bounds only if the whole view is."""
    sizes = [size.value for size in view.shape]
    if 0 in sizes:
        return []
    if not view.gathers:
        return [tuple(build.ZERO for _ in sizes), tuple(build.sub(size, 1) for size in view.shape)]
    if None in sizes or math.prod(filter(None, sizes)) > _MOST_GATHERED:
        raise Unreadable(f"a read at more than {_MOST_GATHERED} indices")
    return list(itertools.product(*([build.const(i) for i in range(size or 0)] for size in sizes)))


def _merged(tests: list[Term], results: Sequence[Value]) -> Array | None:
    arrays = [result for result in results if isinstance(result, Array)]
    if len(arrays) != len(results):
        return None

    def element(index: Index) -> Term:
        arms = reversed([(test, array.at(index)) for test, array in zip(tests, arrays, strict=False)])
        return functools.reduce(lambda rest, arm: build.choose(arm[0], arm[1], rest), arms, arrays[-1].at(index))

    return Array(arrays[0].shape, arrays[0].dtype, element, 1 + max(array.depth for array in arrays))
