"""JAX's elementwise integer primitives, on one element, for each width and signedness."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridproof._arrays.array import as_number, narrow_range
from gridproof._terms import build
from gridproof._terms.build import binary, unary
from gridproof._terms.term import INT_MAX, INT_MIN, Term

_ARITHMETIC = {"add": "+", "add_any": "+", "sub": "-", "mul": "*", "div": "div", "rem": "rem"}
_BITWISE = {"and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_SHIFTS = {"shift_left": "<<", "shift_right_arithmetic": ">>", "shift_right_logical": "shift_right_logical"}
_OTHERS = {"min", "max", "clamp", "neg", "abs", "sign", "not", "select_n", "convert_element_type", "integer_pow"}
#: `floor_divide` and `remainder` are functions of `jax.numpy`, which are kept whole so that they read as written.
_FLOORED = {"floor_divide": "//", "remainder": "%"}
PRIMITIVES = frozenset({*_ARITHMETIC, *_BITWISE, *_COMPARISONS, *_SHIFTS, *_OTHERS, *_FLOORED, "square"})
#: Those, and the ones that only floats have.
ON_ANY_TYPE = PRIMITIVES | frozenset(
    """
    acos acosh asin asinh atan atan2 atanh cbrt ceil complex conj cos cosh erf erf_inv erfc exp exp2 expm1 floor imag
    is_finite log log1p log2 logistic nextafter pow real reciprocal reduce_precision round rsqrt sin sinh sqrt
    stochastic_round tan tanh
    """.split()  # noqa: SIM905
)


def _cast(term: Term, dtype: Any) -> Term:
    return unary(dtype.name, term) if dtype.itemsize < 4 else term


def convert(term: Term, source: Any, target: Any) -> Term:
    if target == np.bool_:
        return term if term.boolean else binary("!=", term, 0)
    have, room = narrow_range(source), narrow_range(target)
    fits = room is None or (have is not None and room[0] <= have[0] and have[1] <= room[1])
    return as_number(term) if fits else _cast(term, target)


def _compare(op: str, a: Term, b: Term, dtype: Any) -> Term:
    if dtype == np.uint32 and op not in ("==", "!="):
        a, b = binary("^", a, INT_MIN), binary("^", b, INT_MIN)
    return binary(op, as_number(a), as_number(b))


def _extreme(name: str, a: Term, b: Term, dtype: Any) -> Term:
    if dtype == np.bool_:
        return binary("&" if name == "min" else "|", a, b)
    if dtype == np.uint32:
        return binary("^", binary(name, binary("^", a, INT_MIN), binary("^", b, INT_MIN)), INT_MIN)
    return binary(name, a, b)


def _select(which: Term, cases: Sequence[Term]) -> Term:
    if which.boolean and len(cases) == 2:
        return build.where(which, cases[1], cases[0])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = build.where(binary(">=", which, number), case, chosen)
    return chosen


def _shift(name: str, a: Term, count: Term, dtype: Any) -> Term:
    if dtype.itemsize < 4 and name != "shift_left":
        a = unary(f"{'' if name == 'shift_right_arithmetic' else 'u'}int{8 * dtype.itemsize}", a)
    return _cast(binary(_SHIFTS[name], a, count), dtype)


def apply(name: str, args: Sequence[Term], source: Any, target: Any, params: dict[str, Any]) -> Term:
    """`source` is the type of the last argument, and `target` that of the result."""
    a = args[0]
    if name == "convert_element_type":
        return convert(a, source, target)
    if name == "select_n":
        return _select(a, args[1:])
    if name in _COMPARISONS:
        return _compare(_COMPARISONS[name], a, args[1], source)
    if name in _BITWISE:
        return binary(_BITWISE[name], a, args[1])
    if name in ("min", "max"):
        return _extreme(name, a, args[1], source)
    if name == "clamp":
        return _extreme("min", _extreme("max", args[1], a, source), args[2], source)
    if name in _SHIFTS:
        return _shift(name, a, args[1], source)
    if name == "not":
        return build.negate(a) if a.boolean else _cast(unary("~", a), source)
    if name == "sign":
        return as_number(binary("!=", a, 0)) if source.kind == "u" else unary("sign", a)
    if name in ("neg", "abs"):
        return _cast(unary(name, a), source)
    if name in ("integer_pow", "square"):
        return _cast(functools.reduce(build.mul, [a] * params.get("y", 2), build.ONE), source)
    op = {**_ARITHMETIC, **_FLOORED}[name]
    if source == np.uint32:
        op = {"div": "udiv", "//": "udiv", "rem": "urem", "%": "urem"}.get(op, op)
    return _cast(binary(op, *args), target)


def promised(term: Term, dtype: Any, divisor: int) -> Term:
    """An int32 that `divisor` divides exactly if it divides the value. A uint32's bits will do for a power of two."""
    return binary("urem", term, divisor) if dtype == np.uint32 and divisor.bit_count() > 1 else term


def small(term: Term, limit: int = INT_MAX // 2) -> Term:
    return build.between(-limit, term, limit)


def _small_product(a: Term, b: Term) -> Term:
    a, b = (b, a) if a.value is not None else (a, b)
    if b.value is not None:
        return small(a, INT_MAX // max(abs(b.value), 1))
    return build.every([small(a, 2**15), small(b, 2**15)])


def stays_in_int32(name: str, source: Any) -> Callable[..., Term] | None:
    """For an int64 result: a condition on the arguments under which int32 gives the same, if one is known."""
    if name == "convert_element_type" and source == np.uint32:
        return lambda a: binary(">=", a, 0)
    if name == "mul":
        return _small_product
    if name in (*_ARITHMETIC, *_FLOORED, "neg", "abs"):
        return lambda *args: build.every(map(small, args))
    return None if name in (*_SHIFTS, "integer_pow", "square") else lambda *_: build.TRUE
