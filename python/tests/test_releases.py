"""A short pass over everything that depends on JAX's internals. `make test-releases` runs it on every release."""

import json
import os
import subprocess
import sys
import threading
import tomllib

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

import gridproof
from gridproof import _extract, _native
from gridproof._jax import compat
from gridproof._jax.recognised import unrecognised
from helpers import TILE, checks, copy_block, f32, gpu_kernel, outcome
from shipped_kernels import KERNELS
from test_recognised import equations

ARRAY, ANYWHERE = f32(32, 128), pl.BlockSpec(memory_space=pl.ANY)


def blocks(safe):
    """The axis that repeats a block is last if `safe`, and else first."""
    spec = pl.BlockSpec(TILE, lambda *step: (step[not safe], 0))
    return {"grid": (4, 2) if safe else (2, 4), "in_specs": [spec], "out_specs": spec}


def plain(safe):
    return pl.pallas_call(copy_block, ARRAY, **blocks(safe), interpret=True)


def piped(safe):
    def kernel(x, out):
        pltpu.emit_pipeline(copy_block, **blocks(safe))(x, out)

    return pl.pallas_call(kernel, ARRAY, in_specs=[ANYWHERE], out_specs=ANYWHERE)


def looped(safe):
    def kernel(x, out):
        @pl.loop(0, 4 if safe else 5)
        def _(i):
            out[pl.ds(i * 8, 8)] = x[pl.ds(i * 8, 8)]

    return pl.pallas_call(kernel, ARRAY)


def copied(safe):
    def kernel(x, out, semaphore):
        part = pl.ds(8 * pl.program_id(0), 8)
        pltpu.async_copy(x.at[part], out.at[part], semaphore).wait()

    options = {"in_specs": [ANYWHERE], "out_specs": ANYWHERE, "scratch_shapes": [pltpu.SemaphoreType.DMA]}
    return pl.pallas_call(kernel, ARRAY, grid=(4 if safe else 5,), **options)


def signalled(safe):
    def kernel(x, _, smem, barriers):
        barrier = barriers.at[jax.lax.axis_index("i")]
        plgpu.copy_gmem_to_smem(x.at[:8], smem, barrier)
        plgpu.barrier_wait(barrier)

    scratch = [plgpu.SMEM(TILE, jnp.float32), plgpu.Barrier(num_barriers=2)]
    return gpu_kernel(kernel, ARRAY, scratch, grid=(2 if safe else 3,), grid_names=("i",))


@pytest.mark.parametrize(
    ("build", "device", "rule"),
    [
        (plain, None, "revisit"),
        (plain, "TPU v6e", "revisit"),
        (piped, "TPU v6e", "revisit"),
        (looped, None, "ref-bounds"),
        (copied, None, "ref-bounds"),
        (signalled, "H100", "barrier-bounds"),
    ],
)
def test_a_kernel_is_proved_and_its_broken_twin_refuted(build, device, rule):
    assert [outcome(build(safe), ARRAY, device=device) for safe in (True, False)] == ["proved", f"refuted: {rule}"]


def test_a_spec_names_the_release():
    assert tomllib.loads(gridproof.extract(plain(True), ARRAY)[0].to_toml())["jax"] == jax.__version__


@pytest.mark.parametrize(
    "name", ["tpu_flash_bwd", "tpu_paged_attention", "tpu_all_gather", "triton_softmax", "mgpu_hopper_matmul_cluster"]
)
def test_a_shipped_kernel_is_recognised_and_proved(name, monkeypatch):
    programs, read = [], _extract.of_jaxpr
    monkeypatch.setattr(_extract, "of_jaxpr", lambda jaxpr, *rest: programs.append(jaxpr) or read(jaxpr, *rest))
    report = KERNELS[name].check()
    assert {check["rule"] for check in checks(report) if check["verdict"] not in ("proved", "waived")} <= {
        KERNELS[name].fault
    }
    assert {unrecognised(eqn) for jaxpr in programs for eqn in equations(jaxpr)} == {None}


def python(folder, *words, **variables):
    path = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]))
    environment = os.environ | variables | {"PYTHONPATH": path}
    return subprocess.run([sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True)


def test_the_plugin_fails_only_the_test_of_a_broken_kernel(tmp_path):
    tests = (f"def test_{safe}(): r.plain({safe})(r.jnp.ones((32, 128)))" for safe in (True, False))
    (tmp_path / "test_it.py").write_text("\n".join(["import test_releases as r", *tests]))
    output = python(tmp_path, "-m", "pytest", "--gridproof").stdout
    assert "1 failed, 1 passed" in output and "FAILED test_it.py::test_False" in output and "error[revisit]" in output


def test_run_tells_kernels_apart(tmp_path):
    builds = ["plain", "piped"]
    calls = (f"r.jax.jit(r.{build}({safe})).trace(r.ARRAY)" for build in builds for safe in (True, False))
    (tmp_path / "script.py").write_text("\n".join(["import test_releases as r", *calls]))
    words = ["-m", "gridproof", "run", "--device", "TPU v6e", "--json", "out.json", "script.py"]
    done = python(tmp_path, *words)
    assert done.returncode == 1, done.stdout + done.stderr
    verdicts = [kernel["verdict"] for kernel in json.loads((tmp_path / "out.json").read_text())["kernels"]]
    assert set(verdicts) == {"proved", "refuted"} and verdicts.count("refuted") == len(builds)


def test_run_does_not_know_a_table_from_a_stand_in(tmp_path):
    script = """
import helpers, test_releases as r
table = r.looped(True)(r.jnp.ones((32, 128)))[0, :4].astype("int32")
helpers.look_up(r.jax.device_put(table, may_alias=False))
"""
    (tmp_path / "script.py").write_text(script)
    done = python(tmp_path, "-m", "gridproof", "run", "script.py")
    assert done.returncode == 3 and "comes from a stand-in" in done.stdout, done.stdout + done.stderr


def test_an_observer_outlives_one_that_started_before_it():
    seen, first, second = [], compat.observe(lambda *_: False), compat.observe(lambda *_: bool(seen.append(1)))

    def trace_in_a_thread():
        thread = threading.Thread(target=lambda: jax.jit(lambda x: x).trace(ARRAY))
        thread.start()
        thread.join()

    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        trace_in_a_thread()
    trace_in_a_thread()
    assert len(seen) == 1


@pytest.mark.parametrize(("version", "warnings"), [(_native.JAX_RELEASES[-1], 0), ("99.0.0", 1)])
def test_a_newer_jax_gets_one_warning(version, warnings, tmp_path):
    script = f"""
import jax, gridproof
jax.__version__ = "{version}"
for _ in range(2):
    try:
        gridproof.check(abs, 1.0)
    except (ValueError, ImportError, AttributeError):
        print("asked")
"""
    done = python(tmp_path, "-W", "always", "-c", script)
    assert (done.stdout.count("asked"), done.stderr.count("NewerJaxWarning:")) == (2, warnings), done.stderr
