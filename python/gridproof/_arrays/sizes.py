"""Array sizes as terms. Each variable of `jax.export.symbolic_shape` becomes a parameter."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

from gridproof._jax import compat
from gridproof._jax.names import fresh
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, INT_MIN, Table, Term

_OPERATIONS = {"floordiv": "//", "mod": "%", "min": "min", "max": "max"}


class Sizes:
    def __init__(self) -> None:
        self.parameters: dict[str, Table] = {}
        #: What the user's constraints say of the parameters, and that the axes of arrays fit int32.
        self.facts: dict[Term, None] = {}
        #: Two scopes may each have a variable of one name.
        self._variables: dict[tuple[Any, str], Table] = {}
        self._scopes: set[Any] = set()

    def shape(self, sizes: Iterable[Any]) -> tuple[Term, ...]:
        """For the lengths of axes that the program really has. Only those are taken to fit int32."""
        terms = tuple(map(self.term, sizes))
        self.facts |= {_fits(term): None for term in terms if term.value is None and not _always_fits(term)}
        return terms

    def term(self, size: Any) -> Term:
        """Its exact value, which may be of any magnitude."""
        if not compat.is_symbolic(size):
            return build.const(size)
        if size.scope not in self._scopes:
            self._scopes.add(size.scope)
            for left, op, right in compat.size_constraints(size):
                self.facts[build.binary(op, self.term(left), self.term(right))] = None
        return build.unary("size", self._polynomial(size))

    def value(self, size: Any, bits: int) -> Term | None:
        """What a program gets when it turns a size into an integer of that many bits. None if int32 cannot say."""
        term = self.term(size)
        if _always_fits(term) or _fits(term) in self.facts:
            return term
        return build.unary("int32", term) if bits == 32 else None

    def _polynomial(self, size: Any) -> Term:
        if not compat.is_symbolic(size):
            return build.const(size)
        total = build.ZERO
        for coefficient, factors in compat.monomials(size):
            terms = [self._factor(factor, size.scope) for factor in factors]
            product = functools.reduce(build.exact("*"), terms, build.const(abs(coefficient)))
            total = build.exact("+" if coefficient > 0 else "-")(total, product)
        return total

    def _factor(self, factor: Any, scope: Any) -> Term:
        if factor.var is None:
            return build.exact(_OPERATIONS[factor.operation])(*map(self._polynomial, factor.operands))
        if (scope, factor.var) not in self._variables:
            name = fresh(factor.var, self.parameters)
            self.parameters[name] = Table((), name, build.ONE, build.const(INT_MAX), is_size=True)
            self._variables[scope, factor.var] = self.parameters[name]
        return build.read(self._variables[scope, factor.var])


def _fits(size: Term) -> Term:
    return build.binary("<=", size, INT_MAX)


def _always_fits(size: Term) -> bool:
    low, high = _range(size)
    return low >= INT_MIN and high <= INT_MAX


def _range(size: Term) -> tuple[int, int]:
    """Bounds on an exact size, whatever its variables are."""
    if size.value is not None:
        return size.value, size.value
    if size.op in ("read", "size"):
        return (1, INT_MAX) if size.op == "read" else _range(size.args[0])
    left, right = map(_range, size.args)
    if size.op == "%" or (size.op == "//" and right[0] < 1):
        most = max(map(abs, (*left, *right)))
        return -most, most
    corners = list(itertools.starmap(build.BINARY[size.op], itertools.product(left, right)))
    return min(corners), max(corners)
