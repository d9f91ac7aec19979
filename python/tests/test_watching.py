"""`gridproof run` and `pytest --gridproof`, on code that does not mention gridproof."""

import importlib.metadata
import json
import re
import subprocess
import sys
import textwrap

import pytest

KERNELS = """
import jax, jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def copy(ids_ref, x_ref, o_ref):
    o_ref[...] = x_ref[...]

def gather(ids, x, shift=0, interpret=True):
    source = pl.BlockSpec((8, 128), lambda i, ids: (ids[i] + shift, 0))
    grid = pltpu.PrefetchScalarGridSpec(1, (2,), [source], pl.BlockSpec((8, 128), lambda i, _: (i, 0)))
    return pl.pallas_call(copy, jax.ShapeDtypeStruct(x.shape, x.dtype), grid_spec=grid, interpret=interpret)(ids, x)

ids, x = jnp.arange(2), jnp.ones((16, 128))
jitted = jax.jit(gather, static_argnums=(2, 3))

def overrun():
    pl.pallas_call(lambda o_ref: o_ref[pl.ds(4, 8)], jax.ShapeDtypeStruct((8, 128), jnp.float32))()
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def run(*words, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        done = subprocess.run([sys.executable, "-m", *words], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def test_run_passes_arguments_and_leaves_the_script_its_environment(python, tmp_path):
    script = """
        import os, sys
        os.environ["JAX_DEFAULT_PRNG_IMPL"] = "rbg"
        from kernels import *
        print(__name__, sys.argv, jax.config.jax_default_prng_impl, gather(ids, x).sum(), jitted(ids, x).sum())
    """
    status, output = python("gridproof", "run", "--json", "out.json", "train.py", "--strict", "-h", train=script)
    assert status == 0, output
    assert "__main__ ['train.py', '--strict', '-h'] rbg 2048.0 2048.0" in output
    assert {kernel["verdict"] for kernel in json.loads((tmp_path / "out.json").read_text())["kernels"]} == {"proved"}


@pytest.mark.parametrize(
    ("script", "status", "shown"),
    [
        ("gather(ids, x, 1, False)", 1, r"error\[block-bounds\].*kernels.py:10.*results were stand-ins"),
        ("overrun()", 1, r"^error\[ref-bounds\](?!.*Traceback).*kernels.py:18"),
        ("jitted.lower(ids, x).compile()(ids + 1, x)", 3, "nothing is stated about `ids`"),
        ("gather(ids, x); raise SystemExit(1)", 2, "1 proved.*the script failed"),
        ("jnp.exp(x)", 2, "traced no Pallas kernel"),
    ],
)
def test_run_exit_status(python, script, status, shown):
    got, output = python("gridproof", "run", "script.py", script=f"from kernels import *\n{script}")
    assert got == status and re.search(shown, output, re.DOTALL), output


@pytest.mark.parametrize(
    "words", [[], ["missing.py"], ["--device", "Z80", "kernels.py"], ["--allow", "x", "kernels.py"]]
)
def test_run_refuses_bad_usage(python, words):
    status, output = python("gridproof", "run", *words)
    assert status == 2 and "error: " in output and "Traceback" not in output


def run_pytest(python, *flags, **files):
    installed = importlib.metadata.entry_points(group="pytest11", name="gridproof")
    return python("pytest", "-rA", *([] if installed else ["-p", "gridproof._watch.pytest_plugin"]), *flags, **files)


SUITE = """
    import gridproof, pytest
    from kernels import *

    def test_good_eager(): gather(ids, x)
    def test_good_jitted(): [jitted(ids, x) for _ in range(3)]
    def test_good_undecided(): jax.eval_shape(gather, jax.ShapeDtypeStruct((2,), "int32"), x)
    def test_good_expects_a_finding(): assert not gridproof.check(gather, ids + 1, x)
    def test_good_expects_an_error(): pytest.raises(ValueError, overrun)

    def test_bad_later_values(): jitted(ids + 1, x)
    def test_bad_eager(): gather(ids, x, 1)
    def test_bad_again(): gather(ids, x, 1)
    def test_bad_vmap(): jax.vmap(jitted, (None, 0, None))(ids, x[None], 2)
    def test_bad_scan(): jax.lax.scan(lambda x, _: (gather(jnp.arange(2), x, 3), None), x, length=2)
    def test_bad_traced_only(): jax.make_jaxpr(lambda: gather(ids, x, 4))()
    def test_bad_not_lowered(): gather(ids, x, 5, False)
"""


def test_a_finding_fails_the_test_that_traced_it(python):
    status, output = run_pytest(python, "--gridproof", test_suite=SUITE)
    outcomes = re.findall(r"^(PASSED|FAILED) test_suite.py::test_(good|bad)", output, re.MULTILINE)
    assert status == 1 and outcomes == [("PASSED", "good")] * 5 + [("FAILED", "bad")] * 7, output
    assert output.split("short test summary")[0].count("error[block-bounds]") == 7
    assert "nothing is stated about `ids`" in output


def test_the_short_summary_shows_the_finding_and_not_the_proved_kernel_around_it(python):
    suite = """
        from kernels import *
        def outer(x_ref, o_ref):
            rows = lambda shift: [pl.BlockSpec((8, 128), lambda i: (i + shift, 0))]
            step = lambda a, b: b.set(a[...])
            pltpu.emit_pipeline(step, grid=(2,), in_specs=rows(1), out_specs=rows(0))(x_ref, o_ref)
        def test_it():
            anywhere = pl.BlockSpec(memory_space=pl.ANY)
            jax.make_jaxpr(pl.pallas_call(outer, x, in_specs=[anywhere], out_specs=anywhere))(x)
    """
    flags = "--gridproof-device=TPU v5e", "--gridproof-stand-ins", "--gridproof-only=blocks"
    status, output = run_pytest(python, *flags, test_suite=suite)
    assert status == 1 and "FAILED test_suite.py::test_it - error[block-bounds]" in output, output


def test_the_plugin_does_nothing_unless_asked(python):
    suite = """
        import sys
        def test_it():
            assert "jax" not in sys.modules
            from kernels import gather, ids, x
            gather(ids, x, 1)
    """
    status, output = run_pytest(python, test_suite=suite)
    assert status == 0 and "block-bounds" not in output


def test_check_may_be_the_first_to_import_jax(python):
    script = """
        import gridproof
        def f():
            from kernels import gather, jnp
            return gather(jnp.arange(2), jnp.ones((16, 128)))
        print("checked", gridproof.check(f).verdict)
    """
    assert "checked proved" in python("gridproof", "run", "script.py", script=script)[1]
