"""Makes terms. Folds constants, and never drops a part whose evaluation could be a fault."""

import functools
import operator
from collections.abc import Callable, Iterable

from gridproof._terms.term import Table, Term, Variable, node

COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def wrap(n: int, bits: int = 32) -> int:
    return (n + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "min": min,
    "max": max,
    "div": _truncated,
    "rem": lambda a, b: a - b * _truncated(a, b),
    "udiv": lambda a, b: (a % 2**32) // (b % 2**32),
    "urem": lambda a, b: (a % 2**32) % (b % 2**32),
    "shift_right_logical": lambda a, b: (a % 2**32) >> b,
    **COMPARISONS,
}
_UNARY: dict[str, Callable[[int], int]] = {
    "neg": operator.neg,
    "abs": abs,
    "sign": lambda a: (a > 0) - (a < 0),
    "~": operator.invert,
    "int32": int,
    "int16": lambda a: wrap(a, 16),
    "int8": lambda a: wrap(a, 8),
    "uint16": lambda a: a % 2**16,
    "uint8": lambda a: a % 2**8,
}
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "//": 1, "div": 1}


def const(n: int) -> Term:
    return node("const", leaf=int(n), boolean=False)


def truth(flag: object) -> Term:
    return node("const", leaf=int(bool(flag)), boolean=True)


ZERO, ONE, TRUE, FALSE = const(0), const(1), truth(True), truth(False)


def _term(x: Term | int) -> Term:
    return x if isinstance(x, Term) else const(x)


def var(variable: Variable, index: tuple[Term, ...] = (), *, boolean: bool = False) -> Term:
    return node("var", index, variable, boolean=boolean)


#: A 64-bit value that may not fit int32.
WIDE = var(Variable("wide"))


def read(table: Table, index: tuple[Term, ...] = ()) -> Term:
    if table.values is not None:
        at = tuple(term.value for term in index)
        if all(i is not None and 0 <= i < n for i, n in zip(at, table.values.shape, strict=True)):
            return const(table.values[at])
    return node("read", index, table, boolean=False)


def unary(op: str, a: Term) -> Term:
    """`size` marks a symbolic size, whose arithmetic is exact, and `traced` a value that JAX learns at run time."""
    if a.value is not None and op != "traced":
        return a if op == "size" else const(wrap(_UNARY[op](a.value)))
    return node(op, (a,), boolean=False)


def binary(op: str, left: Term | int, right: Term | int) -> Term:
    a, b = _term(left), _term(right)
    if op in ("==", "!=") and a.op == "int32" and a.args[0].boolean and b.value in (0, 1):
        return a.args[0] if (op == "==") == (b.value == 1) else negate(a.args[0])
    boolean = op in COMPARISONS or (op in "&|^" and a.boolean and b.boolean)
    term = node(op, (a, b), boolean=boolean)
    if a.value is not None and b.value is not None and op in BINARY and not term.partial:
        result = wrap(BINARY[op](a.value, b.value))
        return truth(result) if boolean else const(result)
    if op in _NEUTRAL and b.value == _NEUTRAL[op]:
        return a
    if op in ("+", "*") and a.value == _NEUTRAL[op]:
        return b
    if op == "+" and b.value is not None and a.op == "+" and a.args[1].value is not None:
        return add(a.args[0], wrap(a.args[1].value + b.value))
    return term


def exact(op: str) -> Callable[[Term, Term], Term]:
    """An operator for symbolic sizes, whose constants must not wrap as they are folded."""

    def apply(a: Term, b: Term) -> Term:
        return b if op in ("+", "*") and a.value == _NEUTRAL[op] else node(op, (a, b), boolean=False)

    return apply


add, sub, mul = (functools.partial(binary, op) for op in "+-*")


def negate(a: Term) -> Term:
    if a.value is not None:
        return truth(not a.value)
    if a.op in _OPPOSITES:
        return binary(_OPPOSITES[a.op], *a.args)
    return a.args[0] if a.op == "not" else node("not", (a,), boolean=True)


def where(test: Term, then: Term, otherwise: Term) -> Term:
    """Evaluates both arms, like `jnp.where`."""
    if test.value is not None and not (otherwise if test.value else then).partial:
        return then if test.value else otherwise
    return node("where", (test, then, otherwise), boolean=then.boolean and otherwise.boolean)


def choose(test: Term, then: Term, otherwise: Term) -> Term:
    """Evaluates one arm, like `lax.cond`."""
    if test.value is not None:
        return then if test.value else otherwise
    if then is otherwise and not test.partial:
        return then
    if then is TRUE and otherwise is FALSE:
        return test
    return node("if", (test, then, otherwise), boolean=then.boolean and otherwise.boolean)


def every(conditions: Iterable[Term]) -> Term:
    """Evaluates from the left, and stops at the first that is false."""
    return functools.reduce(lambda a, b: choose(a, b, FALSE), conditions, TRUE)


def between(low: Term | int, x: Term, high: Term | int) -> Term:
    """Inclusive."""
    return every([binary("<=", low, x), binary("<=", x, high)])
