"""Shows that a launch can happen, when the tests around it depend on floats.

gridproof does not follow floats, so it cannot tell whether `lax.cond(x.sum() > 0, ...)` ever takes a branch, and a
fault in a kernel there would stay unknown. But one input that takes the branch is enough, so a few are tried.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridproof._arrays.array import Array
from gridproof._arrays.constant import Constant, compute, in_order
from gridproof._host.launch import Data, HostValue
from gridproof._host.survey import Survey
from gridproof._jax import compat

_FILLS = (0, 1, -1)
_MOST_ELEMENTS = 1 << 24


class Recipes:
    """How the values that are not followed come from floats."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._of_arrays = survey, dict[Array, Constant]()

    def of(self, value: HostValue) -> Constant | None:
        if isinstance(value, Array):
            return self._of_arrays.get(value)
        return value.recipe if isinstance(value, Data) else value if isinstance(value, Constant) else None

    def note(self, eqn: Any, args: list[HostValue], results: list[HostValue]) -> dict[Any, Data]:
        """Returns the results that are not integers, with their recipes."""
        recipes = [recipe for arg in args if (recipe := self.of(arg))]
        if len(recipes) < len(args) or all(map(self.of, results)) or not self._survey.can_fold(eqn):
            return {}
        made = {v: Constant(v.aval, None, eqn, recipes, position) for position, v in enumerate(eqn.outvars)}
        pairs = list(zip(eqn.outvars, results, strict=True))
        self._of_arrays |= {result: made[v] for v, result in pairs if isinstance(result, Array)}
        return {v: Data(made[v]) for v, result in pairs if result is None}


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
    inner = (eqn for jaxpr in compat.inner_jaxprs(step.eqn) for eqn in compat.equations(jaxpr)) if step.eqn else ()
    equations = [step.eqn, *inner] if step.eqn and step.value is None else []
    if any(eqn.primitive.name in ("while", "scan") for eqn in equations):
        return math.inf
    return sum(map(int, (step.aval.size, *(v.aval.size for eqn in equations for v in eqn.outvars))))
