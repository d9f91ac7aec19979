"""Works out the `loops` and `when` of a site from its scope and the variables that it uses."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from gridproof._body.scope import Loop, Ranged, Scope, Unknown
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, INT_MIN, Term, Variable, variables


class Inexpressible(Exception):
    """A spec cannot describe a site. The message says why."""


class Header(NamedTuple):
    """One entry of `loops`. The bounds are half-open, and absent for any int32."""

    variable: Variable
    bounds: tuple[Term, ...]


class Placement:
    """Each condition may rely on those before it, as the parts of a lazy `and` do."""

    def __init__(
        self, scope: Scope, terms: Iterable[Term], axes: Collection[Variable], resolve: build.Substitution
    ) -> None:
        self.loops: list[Header] = []
        self.conditions: list[Term] = []
        self.resolve = resolve
        self._declared = set(axes)
        self._counters = {frame.counter for frame in scope if isinstance(frame, Loop)}
        for frame in scope:
            # A loop that surely runs matters only to terms that use its counter.
            if isinstance(frame, Loop) and not self._surely_runs(frame.counter):
                self._declare(frame.counter)
            self._require(frame.guard if isinstance(frame, Loop) else frame)
        self._declare_all(*terms)

    def _surely_runs(self, counter: Ranged) -> bool:
        start, stop = self.resolve(counter.start).value, self.resolve(counter.stop).value
        return start is not None and stop is not None and start < stop

    def _require(self, condition: Term) -> None:
        condition = self.resolve(condition)
        self._declare_all(condition)
        if condition is not build.TRUE and condition not in self.conditions:
            self.conditions.append(condition)

    def _declare_all(self, *terms: Term) -> None:
        for variable in variables(*map(self.resolve, terms)):
            self._declare(variable)

    def _declare(self, variable: Variable) -> None:
        if variable in self._declared:
            return
        self._declared.add(variable)
        if isinstance(variable, Unknown):
            self._declare_unknown(variable)
        elif isinstance(variable, Ranged) and (variable in self._counters or not variable.of_loop):
            bounds = self.resolve(variable.start), self.resolve(variable.stop)
            self._declare_all(*bounds)
            # A spec evaluates bounds before `when`, and the kernel evaluates them only under its guards.
            reached = build.every(self.conditions if any(bound.partial for bound in bounds) else ())
            self.loops.append(Header(variable, tuple(build.choose(reached, bound, build.ZERO) for bound in bounds)))
        else:
            raise Inexpressible("it uses the counter of a loop that it is not in")

    def _declare_unknown(self, unknown: Unknown) -> None:
        origin = unknown.origin
        facts = origin.facts if origin else []
        low = max(n for n in (INT_MIN, unknown.low, *(fact.low for fact in facts)) if n is not None)
        high = min(n for n in (INT_MAX, unknown.high, *(fact.high for fact in facts)) if n is not None)
        # Facts contradict each other only if the value never exists. An empty range would then hide the whole site.
        high = max(low, high)
        if high < INT_MAX:
            self.loops.append(Header(unknown, (build.const(low), build.const(high + 1))))
        else:
            self.loops.append(Header(unknown, ()))
            if low > INT_MIN:
                self._require(build.binary(">=", build.var(unknown), low))
        claims = [fact for fact in facts if fact.low is None and fact.high is None]
        if origin and claims:
            holds = build.every(fact.claim(build.var(unknown), origin.iterations) for fact in claims)
            exists = [guard for guard in map(self.resolve, origin.guards) if guard not in self.conditions]
            self._require(build.choose(build.every(exists), holds, build.TRUE))

    def terms(self) -> list[Term]:
        return [*(bound for header in self.loops for bound in header.bounds), *self.conditions]
