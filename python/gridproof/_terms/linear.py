"""Splits a term into a multiple of one variable and the rest. Exact in wrapping arithmetic."""

from gridproof._terms import build
from gridproof._terms.term import Term, walk


def split(root: Term, x: Term) -> tuple[int, Term]:
    """`(slope, rest)` with `root == slope * x + rest`. Any use of `x` that is not linear stays in `rest`."""
    parts: dict[Term, tuple[int, Term]] = {}
    for term in walk([root]):
        parts[term] = (1, build.ZERO) if term is x else (0, term)
        if term.op not in ("+", "-", "*"):
            continue
        (left_slope, left), (right_slope, right) = (parts[arg] for arg in term.args)
        if term.op != "*":
            slope = left_slope + right_slope if term.op == "+" else left_slope - right_slope
        elif not left_slope and left.value is not None:
            slope = left.value * right_slope
        elif not right_slope and right.value is not None:
            slope = left_slope * right.value
        else:
            continue
        parts[term] = build.wrap(slope), build.binary(term.op, left, right)
    return parts[root]
