"""Where in a body something happens: the loops and guards around it, and the variables they bring."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gridproof._arrays.array import narrow_range, typed
from gridproof._terms import build
from gridproof._terms.term import Term, Variable, walk


@dataclass(eq=False)
class Ranged(Variable):
    """Really takes each value of `range(start, stop)`: a lane, a thread, or the counter of a loop."""

    start: Term = build.ZERO
    stop: Term = build.ZERO
    #: A loop's counter means nothing outside that loop.
    of_loop: bool = False


@dataclass(eq=False)
class Unknown(Variable):
    """A value that is not followed. `low` and `high` are inclusive."""

    reason: str = ""
    low: int | None = None
    high: int | None = None
    #: It may not even fit int32.
    wide: bool = False
    origin: Origin | None = None


@dataclass(eq=False)
class Loop:
    counter: Ranged
    guard: Term = build.TRUE


#: Outermost first. A term is a guard.
Scope = tuple[Loop | Term, ...]


@dataclass(frozen=True, eq=False)
class Fact:
    """A claim about a value, which may also use the number of iterations that led to it."""

    claim: Callable[[Term, Term], Term]
    low: int | None = None
    high: int | None = None


@dataclass
class Source:
    """One place that gives an unknown its value."""

    scope: Scope
    value: Term
    iterations: Term = build.ZERO


@dataclass(eq=False)
class Origin:
    """All the places that a loop's carry, its result or a memory cell can take a value from."""

    sources: list[Source]
    #: Variables with a lower serial are the same at the sources and where the value is used.
    fixed_below: int
    #: The value exists only where these guards hold.
    guards: tuple[Term, ...] = ()
    iterations: Term = build.ZERO
    initial: Term | None = None
    #: Closed forms that may be right, as functions of the number of iterations.
    guesses: list[Callable[[Term], Term]] = field(default_factory=list)
    #: For a loop: its counter, and the value that this had in the iteration that set the unknown.
    set_at: tuple[Variable, Term] | None = None
    facts: list[Fact] = field(default_factory=list)


def guards(scope: Scope) -> tuple[Term, ...]:
    return tuple(frame.guard if isinstance(frame, Loop) else frame for frame in scope)


def scope_terms(scope: Scope) -> list[Term]:
    counters = (frame.counter for frame in scope if isinstance(frame, Loop))
    return [*guards(scope), *(end for counter in counters for end in (counter.start, counter.stop))]


def lanes(shape: tuple[Term, ...]) -> tuple[Term, ...]:
    """An index that stands for every element."""
    return tuple(build.ZERO if size is build.ONE else build.var(Ranged("lane", stop=size)) for size in shape)


def unknown(reason: str, dtype: Any, hint: str = "unknown", origin: Origin | None = None) -> Term:
    low, high = narrow_range(dtype) or (None, None)
    variable = Unknown(hint, reason=reason, low=low, high=high, wide=dtype.itemsize > 4, origin=origin)
    return typed(build.var(variable), dtype)


def is_wide(term: Term) -> bool:
    """Whether it uses a value that may not fit int32."""
    return any(getattr(part.leaf, "wide", False) for part in walk([build.resolve(term)]))


def maybe(reason: str) -> Term:
    """A condition that is not followed."""
    return build.binary("!=", build.var(Unknown("maybe", reason=reason, low=0, high=1)), 0)
