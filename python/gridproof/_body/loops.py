"""`scan` and `while`, read once for all their iterations.

The body runs on stand-ins for the integer scalars that it carries. A carry with a closed form in the
iteration number gets it. Any other is its initial value in the first iteration and an unknown after
that, for which `invariants` later proves what it can. A loop is taken to end within 2**31 iterations.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from gridproof._arrays.array import Array
from gridproof._body import induction
from gridproof._body.control import scalar
from gridproof._body.induction import Carry
from gridproof._body.interpreter import Handler, Interpreter, at
from gridproof._body.record import Record, Value
from gridproof._body.scope import Loop, Origin, Ranged, Source, Unknown, guards, maybe, scope_terms, unknown
from gridproof._body.views import Unreadable
from gridproof._jax import compat
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, Term, Variable, variables

_MOST_UNROLLED = 256


class _Reading:
    """One loop, from before its body is read until its results are known."""

    def __init__(
        self, body: Interpreter, eqn: Any, initial: list[Value], inputs: Sequence[Any], outputs: Sequence[Any]
    ):
        self.body, self.initial, self.place = body, initial, f"the loop{at(eqn)}"
        self.loop = Loop(Ranged("step", of_loop=True))
        self.iteration = Variable("iteration")
        self.first_site, self.first_term = len(body.record.sites), len(body.record.loop_terms)
        self.carries: dict[int, Carry] = {}
        #: Carries that are read as the program's own indices, which is right only inside the loop.
        self.as_own: list[Carry] = []
        self.state: list[Value] = []
        self.unchanged = [before is after for before, after in zip(inputs, outputs, strict=False)]
        for position, (value, variable) in enumerate(zip(initial, inputs, strict=False)):
            if self.unchanged[position]:
                self.state.append(value)
            elif isinstance(value, Array) and not value.shape:
                self.carries[position] = carry = Carry(Variable("carry"), value.at(), value.dtype)
                self.state.append(Array.scalar(carry.term, value.dtype))
            else:
                self.state.append(
                    body.unknown(variable.aval, f"gridproof does not follow arrays that {self.place} carries")
                )

    def close_forms(self, updates: list[Value]) -> None:
        for position, carry in self.carries.items():
            carry.update = scalar(updates[position])
        inner = (*self.body.scope, self.loop) if self.loop not in self.body.scope else self.body.scope
        for scope, values in ((self.body.scope, self.initial), (inner, updates)):
            self.body.record.lost += [(scope, value) for value in values if isinstance(value, Array) and value.shape]
        induction.close_forms(list(self.carries.values()), self.iteration, self.loop.counter.serial)

    def results(self, entered: Term, continues: Term, trips: Term) -> list[Value]:
        """Defines the carries that have no closed form. `trips` means something only if the loop is `entered`."""
        counter, k = self.loop.counter, build.var(self.iteration)
        after, inner = build.add(k, 1), (*self.body.scope, self.loop)
        reason = f"gridproof knows only bounds for a value that {self.place} carries"
        results = [value if same else None for value, same in zip(self.initial, self.unchanged, strict=True)]
        for position, carry in self.carries.items():
            if carry.variable.definition is not None:
                last = build.Substitution({self.iteration: trips})(carry.term)
            else:
                origin = functools.partial(
                    Origin, fixed_below=counter.serial, initial=carry.initial, guesses=carry.guesses
                )
                later = (*guards(inner), build.binary("!=", k, 0))
                running = origin([Source((*inner, continues), carry.update, after)], guards=later, iterations=k)
                ending = Source((*inner, build.binary("==", after, trips)), carry.update, trips)
                final = origin([ending], guards=(*guards(self.body.scope), entered), iterations=trips)
                running.set_at = counter, build.sub(build.var(counter), 1)
                final.set_at = counter, build.add(counter.start, build.sub(trips, 1))
                value = unknown(reason, carry.dtype, "carry", running)
                carry.variable.definition = build.choose(build.binary("==", k, 0), carry.initial, value)
                last = unknown(reason, carry.dtype, "result", final)
            results[position] = Array.scalar(build.choose(entered, last, carry.initial), carry.dtype)
            self.body.record.loop_terms += [carry.initial, carry.update]
        self.iteration.definition = build.sub(build.var(counter), counter.start)
        self.body.record.loop_terms += scope_terms((self.loop,))
        return results


def _row(array: Value, position: Term) -> Value:
    if not isinstance(array, Array):
        return None
    return Array(array.shape[1:], array.dtype, lambda index: array.at((position, *index)), array.depth + 1)


def _scan(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value]:
    jaxpr, length = eqn.params["jaxpr"], body.sizes.term(eqn.params["length"])
    fixed, carried = compat.scan_counts(eqn)
    state, stacked = args[fixed : fixed + carried], [None] * (len(eqn.outvars) - carried)

    def step(state: list[Value], k: Term) -> list[Value]:
        position = build.sub(build.sub(length, 1), k) if eqn.params["reverse"] else k
        return body.run(jaxpr, [*args[:fixed], *state, *(_row(x, position) for x in args[fixed + carried :])])[:carried]

    if body.unroll and length.value is not None and length.value <= _MOST_UNROLLED:
        return [*functools.reduce(step, map(build.const, range(length.value)), state), *stacked]
    inner = compat.opened(jaxpr)
    reading = _Reading(body, eqn, state, inner.invars[fixed : fixed + carried], inner.outvars)
    reading.loop.counter.stop, k = length, build.var(reading.iteration)
    with body.inside(reading.loop):
        reading.close_forms(step(reading.state, k))
    continues = build.binary("<", build.add(k, 1), length)
    return [*reading.results(build.binary(">", length, 0), continues, length), *stacked]


def _parallel_loop(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value]:
    """SparseCore's `for` loop."""
    *bounds, consts, state = eqn.params["tree"].unflatten(args)
    (start, stop, stride), jaxpr = map(scalar, bounds), eqn.params["jaxpr"]
    if (stride.value or 0) <= 0:
        raise Unreadable("a `parallel_loop` whose step is not a positive constant")
    inner = compat.opened(jaxpr)
    reading = _Reading(body, eqn, state, inner.invars[len(inner.invars) - len(state) :], inner.outvars)
    trips, k = build.add(build.binary("udiv", build.sub(build.sub(stop, start), 1), stride), 1), reading.iteration
    entered = build.binary("<", start, stop)
    reading.loop.counter.stop, reading.loop.guard = trips, entered
    with body.inside(reading.loop):
        index = Array.scalar(build.add(start, build.mul(build.var(k), stride)))
        reading.close_forms(body.run(jaxpr, [*consts, index, *reading.state]))
    return reading.results(entered, build.binary("<", build.add(build.var(k), 1), trips), trips)


def _while(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value]:
    params = eqn.params
    tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

    def test(state: list[Value]) -> Term:
        return scalar(body.run(params["cond_jaxpr"], [*args[:tested], *state])[0])

    entered, inner = test(args[fixed:]), compat.opened(params["body_jaxpr"])
    reading = _Reading(body, eqn, args[fixed:], inner.invars[fixed - tested :], inner.outvars)
    with body.inside(reading.loop):
        # Its sites are those of the test on entry and after each iteration, which are recorded.
        with body.changed(record=dataclasses.replace(body.record, sites=[], notes=[])):
            holds = test(reading.state)
        updates = body.run(params["body_jaxpr"], [*args[tested:fixed], *reading.state])
        continues = test(updates)
    reading.close_forms(updates)
    most = _take_over_work(reading, holds, body.record)
    results = reading.results(entered, continues, _count_trips(reading, entered, build.resolve(holds), most))
    return [None if reading.carries.get(n) in reading.as_own else result for n, result in enumerate(results)]


def _count_trips(reading: _Reading, entered: Term, holds: Term, most: Term) -> Term:
    """Sets the loop's range and guard from its test, and returns the number of iterations."""
    loop, k = reading.loop, build.var(reading.iteration)
    reason = f"gridproof does not follow how often {reading.place} runs"
    bound = induction.bound(holds, k, loop.counter.serial)
    if bound and bound.counter and bound.alone:
        loop.counter.start, loop.counter.stop = bound.counter
        return bound.trips
    some = build.var(Unknown("trips", reason=reason, low=1, high=most.value or INT_MAX))
    reached = build.either(build.binary("==", k, 0), build.every([maybe(reason), holds]))
    if bound is None:
        loop.counter.stop, loop.guard = most, build.every([entered, reached])
        return some
    exact = bound.valid if bound.alone else build.FALSE
    loop.counter.stop = build.choose(bound.valid, bound.trips, most)
    loop.guard = build.every([entered, build.either(exact, reached)])
    return build.choose(exact, bound.trips, build.binary("min", some, loop.counter.stop))


def _take_over_work(reading: _Reading, holds: Term, record: Record) -> Term:
    """Recognises a loop that takes over cancelled programs, and returns a limit on the iterations of any loop.

    Each program's work is then done exactly once, by someone. So if the loop knows which program runs it
    only through its carries, they can be read as that program's own indices.
    """
    carries = list(reading.carries.values())
    going_on = next((carry for carry in carries if carry.term is holds), None)
    taken = record.steals.get(build.resolve(going_on.update)) if going_on else None
    if taken is None:
        return build.const(INT_MAX)
    indices = [c for c in carries if (build.resolve(c.initial), build.resolve(c.update)) in taken]
    terms = [term for site in record.sites[reading.first_site :] for term in site.terms()]
    terms += record.loop_terms[reading.first_term :]
    terms += [term for carry in carries if carry not in indices for term in (carry.initial, carry.update)]
    own, outer = [index for index, _ in taken], reading.loop.counter.serial
    outside = [v for v in variables(*map(build.resolve, terms)) if v.serial < outer]
    inside_a_loop = any(isinstance(frame, Loop) for frame in reading.body.scope)
    tells = inside_a_loop or any(build.var(v) in own or isinstance(v, Unknown) for v in outside)
    if len(indices) == len(taken) and not tells and len(record.steals) == 1:
        reading.as_own = indices
        for carry in indices:
            carry.variable.definition = carry.initial
    sizes = (size for index, size in reading.body.named_axes.values() if index in own)
    return functools.reduce(build.mul, sizes, build.ONE)


HANDLERS: dict[str, Handler] = {"scan": _scan, "while": _while, "parallel_loop": _parallel_loop}
