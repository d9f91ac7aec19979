"""Array sizes as terms. Each variable of `jax.export.symbolic_shape` becomes a parameter."""

import functools
from collections.abc import Iterable
from typing import Any

from gridproof._jax import compat
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, Table, Term

_OPERATIONS = {"floordiv": "//", "mod": "%", "min": "min", "max": "max"}


class Sizes:
    def __init__(self) -> None:
        self.parameters: dict[str, Table] = {}
        #: What the user's constraints and JAX's int32 sizes say of the parameters.
        self.facts: dict[Term, None] = {}
        self._scopes: set[Any] = set()

    def shape(self, sizes: Iterable[Any]) -> tuple[Term, ...]:
        return tuple(map(self.term, sizes))

    def term(self, size: Any) -> Term:
        if not compat.is_symbolic(size):
            return build.const(size)
        if size.scope not in self._scopes:
            self._scopes.add(size.scope)
            for left, op, right in compat.size_constraints(size):
                self.facts[build.binary(op, self._exact(left), self._exact(right))] = None
        term = self._exact(size)
        if term.args[0].op != "read":
            self.facts[build.binary("<=", term, INT_MAX)] = None
        return term

    def _exact(self, size: Any) -> Term:
        return build.unary("size", self._polynomial(size))

    def _polynomial(self, size: Any) -> Term:
        if not compat.is_symbolic(size):
            return build.const(size)
        total = build.ZERO
        for coefficient, factors in compat.monomials(size):
            product = functools.reduce(build.mul, map(self._factor, factors), build.const(abs(coefficient)))
            total = build.binary("+" if coefficient > 0 else "-", total, product)
        return total

    def _factor(self, factor: Any) -> Term:
        if factor.var is None:
            return build.binary(_OPERATIONS[factor.operation], *map(self._polynomial, factor.operands))
        if factor.var not in self.parameters:
            self.parameters[factor.var] = Table((), factor.var, build.ONE, build.const(INT_MAX), is_size=True)
        return build.read(self.parameters[factor.var])
