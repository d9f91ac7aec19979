import pytest

from gridproof._jax import release
from helpers import HAS_TRITON

from .compare import TURNS, compare
from .rules import RULES


@pytest.mark.parametrize("rule", RULES)
def test_jax_agrees(rule):
    if rule == "barrier-single" and not release.has("WholeBarrierArrayRefused"):
        pytest.skip("this JAX has no such rule")
    if rule.startswith("triton") and not HAS_TRITON:
        pytest.skip("this JAX has no Triton back end")
    trials = list(compare(rule, 2 + TURNS.count(rule), seed=0))
    assert [str(trial) for trial in trials if trial.outcome() == "disagreement"] == []
    assert any(trial.agrees() for trial in trials)
