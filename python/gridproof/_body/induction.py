"""Closed forms for the values that a loop carries, and for how often it runs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gridproof._body.scope import Unknown
from gridproof._terms import build, linear
from gridproof._terms.term import INT_MAX, Term, Variable, variables, walk


@dataclass(eq=False)
class Carry:
    variable: Variable
    initial: Term
    dtype: Any
    update: Term = build.ZERO
    guesses: list[Callable[[Term], Term]] = field(default_factory=list)

    @property
    def term(self) -> Term:
        return build.var(self.variable, boolean=self.dtype == np.bool_)


def _is_fixed(term: Term, first_serial: int, *, but: Variable | None = None) -> bool:
    """Whether it is the same in every iteration of the loop whose variables start at `first_serial`."""
    return all(variable.serial < first_serial or variable is but for variable in variables(term))


def close_forms(carries: list[Carry], iteration: Variable, first_serial: int) -> None:
    """Defines each carry that has an evident closed form, and leaves guesses on the others."""
    k, pending = build.var(iteration), list(carries)
    while True:
        for carry in pending:
            update = build.resolve(carry.update)
            slope, step = linear.split(update, carry.term)
            if slope == 1 and _is_fixed(step, first_serial):
                grown = build.add(carry.initial, k if step is build.ONE else build.mul(k, step))
                if build.total(step) is not step:
                    # The first iteration does not use the step, which may be a division by zero.
                    grown = build.choose(build.binary("==", k, 0), carry.initial, grown)
                carry.variable.definition = carry.initial if step is build.ZERO else grown
            elif _is_fixed(update, first_serial, but=iteration):
                previous = build.Substitution({iteration: build.sub(k, 1)})(update)
                carry.variable.definition = build.choose(build.binary("==", k, 0), carry.initial, previous)
        left = [carry for carry in pending if carry.variable.definition is None]
        if len(left) == len(pending):
            break
        pending = left
    _guess_cycles([carry for carry in pending if carry.dtype != np.bool_], first_serial)


def _period(carry: Carry) -> int:
    """The constant at which it seems to go back to zero."""
    for term in walk([build.resolve(carry.update)]):
        wraps = term.op in ("==", "!=", ">=", "<", "rem", "%") and (term.args[1].value or 0) > 0
        if wraps and carry.variable in variables(term.args[0]):
            return (term.args[1].value or 0) + (term.args[0] is carry.term and term.op not in ("rem", "%"))
    return 2


def _guess_cycles(carries: list[Carry], first_serial: int) -> None:
    """Pipelines count through their grids as an odometer does, with one carry for each digit."""
    periods = {carry: _period(carry) for carry in carries}
    used = {carry: variables(build.resolve(carry.update)) for carry in carries}
    for carry in carries:
        if any(isinstance(variable, Unknown) and variable.serial > first_serial for variable in used[carry]):
            continue
        lower = [other for other in carries if other is not carry and other.variable in used[carry]]
        start, stride = build.ZERO, 1
        for digit in sorted(lower, key=lambda other: len(used[other])):
            start, stride = build.add(start, build.mul(digit.initial, stride)), stride * periods[digit]
        if stride <= INT_MAX and _is_fixed(build.resolve(start), first_serial):
            carry.guesses.append(functools.partial(_digit, carry.initial, start, stride, None))
            carry.guesses.append(functools.partial(_digit, carry.initial, start, stride, periods[carry]))


def _digit(initial: Term, start: Term, stride: int, period: int | None, k: Term) -> Term:
    count = build.add(initial, build.binary("//", build.add(k, start), stride))
    return count if period is None else build.binary("%", count, period)


class Bound(NamedTuple):
    """A part of a loop's test that fails after `trips` iterations, provided that `valid` holds."""

    trips: Term
    valid: Term
    #: It is the whole test.
    alone: bool
    #: The range of a counter that goes up by one, for which `valid` always holds.
    counter: tuple[Term, Term] | None = None


def _conjuncts(test: Term) -> list[Term]:
    return [part for arg in test.args for part in _conjuncts(arg)] if test.op == "&" else [test]


def bound(test: Term, k: Term, first_serial: int) -> Bound | None:
    parts = _conjuncts(test)
    for part in parts:
        if part.op not in ("<", "<=", ">", ">="):
            continue
        lesser, greater = part.args if part.op[0] == "<" else reversed(part.args)
        (rise, low), (fall, high) = linear.split(lesser, k), linear.split(greater, k)
        if (rise and fall) or not 0 < rise - fall < 2**30 or not _is_fixed(build.sub(high, low), first_serial):
            continue
        strict, gap = len(part.op) == 1, build.sub(high, low)
        if strict and rise == 1 and len(parts) == 1:
            return Bound(gap, build.TRUE, True, (low, high))
        # Between these, neither side wraps before the test fails.
        valid = build.every(build.between(1 - 2**30, end, 2**30 - 1) for end in (low, high))
        trips = build.add(build.binary("//", build.sub(gap, int(strict)), rise - fall), 1)
        return Bound(trips, valid, len(parts) == 1)
    return None
