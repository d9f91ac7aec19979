"""Shows that a launch can happen, when the tests around it depend on floats.

gridproof does not follow floats, so it cannot tell whether `lax.cond(x.sum() > 0, ...)` ever takes a branch, and a
fault in a kernel there would stay unknown. But one input that takes the branch is enough, so a few are tried.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridproof._arrays.constant import Constant, compute, in_order
from gridproof._jax import compat

_FILLS = (0, 1, -1)
_MOST_ELEMENTS = 1 << 24


@dataclass(eq=False)
class Data:
    """An array that is not followed. Its recipe's leaves with no value are floats that the caller may choose."""

    recipe: Constant


def can_all_hold(tests: Sequence[tuple[Constant, int]]) -> bool:
    """Whether one choice of the free floats gives each recipe the value beside it."""
    steps = in_order([recipe for recipe, _ in tests])
    if sum(map(_cost, steps)) > _MOST_ELEMENTS:
        return False
    for fill in _FILLS:
        copies: dict[Constant, Constant] = {}
        for step in steps:
            if step.value is not None:
                copies[step] = step
            elif step.eqn is None:
                copies[step] = Constant(step.aval, np.full(step.aval.shape, fill, step.aval.dtype))
            else:
                copies[step] = Constant(step.aval, None, step.eqn, [copies[arg] for arg in step.args], step.position)
        compute(copies[recipe] for recipe, _ in tests)
        if all(copies[recipe].failure is None and int(copies[recipe].value) == value for recipe, value in tests):
            return True
    return False


def _cost(step: Constant) -> float:
    equations = list(_within(step.eqn)) if step.eqn and step.value is None else []
    if any(eqn.primitive.name in ("while", "scan") for eqn in equations):
        return math.inf
    return sum(map(int, (step.aval.size, *(v.aval.size for eqn in equations for v in eqn.outvars))))


def _within(eqn: Any) -> Iterator[Any]:
    yield eqn
    for jaxpr in compat.inner_jaxprs(eqn):
        for inner in compat.opened(jaxpr).eqns:
            yield from _within(inner)
