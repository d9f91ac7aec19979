"""A kernel has one budget, and every way in can raise it."""

import subprocess
import sys

import pytest

import gridproof

SCRIPT = """
import jax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def kernel(ids, x, out):
    out[...] = x[...]

def launch(ids, x):
    block = pl.BlockSpec((8, 128), lambda i, ids: (ids[i], 0))
    grid = pltpu.PrefetchScalarGridSpec(1, (64,), [block], pl.BlockSpec((8, 128), lambda i, ids: (i, 0)))
    return pl.pallas_call(kernel, x, grid_spec=grid)(ids, x)

ARGS = jax.ShapeDtypeStruct((64,), "int32"), jax.ShapeDtypeStruct((512, 128), "float32")

def test_it():
    jax.eval_shape(launch, *ARGS)
"""


def test_check_and_assert_safe_take_a_budget():
    script = {}
    exec(SCRIPT, script)
    call = script["launch"], *script["ARGS"]
    assume = ["all(0 <= ids[k] and ids[k] <= k for k in range(64))"]
    assert gridproof.check(*call, assume=assume).verdict == "proved"
    assert gridproof.check(*call, assume=assume, budget=1e-6).verdict == "unknown"
    with pytest.raises(AssertionError, match="`budget=1`"):
        gridproof.assert_safe(*call, assume=assume, budget=1e-6)
    with pytest.raises(ValueError, match="must be above 0"):
        gridproof.check(*call, budget=-1)


@pytest.mark.parametrize("words", ["gridproof run --budget", "pytest --gridproof --gridproof-budget"])
def test_run_and_pytest_take_a_budget(tmp_path, words):
    (tmp_path / "test_it.py").write_text(SCRIPT + "\nif __name__ == '__main__':\n    test_it()\n")
    command = [sys.executable, "-m", *words.split(), "1e-6", "test_it.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "1 unknown" in done.stdout and "raise it with `--budget 1`" in done.stdout, done.stdout + done.stderr
