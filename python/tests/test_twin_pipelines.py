"""A watched program's pipelines are read whole, and run as JAX wrote them."""

import contextlib
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

import gridproof
from gridproof import _devices
from gridproof._jax import pretend, release
from gridproof._watch.options import Options
from gridproof._watch.watcher import Watcher
from helpers import TILE, core_mesh, f32, gpu_kernel, summary

ANYWHERE, ARRAY = pl.BlockSpec(memory_space=pl.ANY), f32(32, 128)


def plain(x, steps, **options):
    def kernel(x, out, scratch):
        def step(x, out, scratch):
            scratch[...] = x[...] + 1
            out[...] = scratch[...]

        spec = pl.BlockSpec(TILE, lambda i: (i, 0))
        pltpu.emit_pipeline(step, grid=(steps,), in_specs=[spec], out_specs=[spec])(x, out, scratches=[scratch])

    specs = {"in_specs": [ANYWHERE], "out_specs": ANYWHERE, "scratch_shapes": [pltpu.VMEM(TILE, "float32")]}
    return pl.pallas_call(kernel, ARRAY, **specs, **options)(x)


def copy(x, out):
    out[...] = x[...]


def shared(x, steps):
    def kernel(x, out):
        spec = pl.BlockSpec(TILE, lambda i: (i, 0))
        cores = {"core_axis_name": "core", "dimension_semantics": (pltpu.PARALLEL,)}
        pltpu.emit_pipeline(copy, grid=(steps,), in_specs=[spec], out_specs=[spec], **cores)(x, out)

    return pl.kernel(kernel, ARRAY, mesh=core_mesh())(x)


def dynamic(x, steps):
    def kernel(table, x, out):
        source, target = pl.BlockSpec(TILE, lambda i: (table[1] - i, 0)), pl.BlockSpec(TILE, lambda i: (i, 0))
        pltpu.emit_pipeline(copy, grid=(table[0],), in_specs=[source], out_specs=[target])(x.at[:32], out)

    specs = {"in_specs": [pl.BlockSpec(memory_space=pltpu.SMEM), ANYWHERE], "out_specs": ANYWHERE}
    return pl.pallas_call(kernel, ARRAY, **specs)(np.array([steps, 3], "int32"), x)


def with_dead_code(x, steps):
    def kernel(x, out):
        unused, spec = pl.program_id(0) + 1, pl.BlockSpec(TILE, lambda i: (i, 0))

        def step(x, out):
            unused * 2
            copy(x, out)

        pltpu.emit_pipeline(step, grid=(steps,), in_specs=[spec], out_specs=[spec])(x, out)

    return pl.pallas_call(kernel, ARRAY, grid=(1,), in_specs=[ANYWHERE], out_specs=ANYWHERE)(x)


def allocated(x, steps):
    if not release.has("PipelineTakesStep"):
        pytest.skip("this JAX has no whole form of such a pipeline")

    def kernel(x, out):
        spec = pl.BlockSpec(TILE, lambda i: (i, 0))
        pipeline = pltpu.emit_pipeline(copy, grid=(steps,), in_specs=[spec], out_specs=[spec])
        buffers = pltpu.BufferedRef.input(spec, jnp.float32, 2), pltpu.BufferedRef.output(spec, jnp.float32, 2)
        pl.run_scoped(lambda given: pipeline(x, out, allocations=given), buffers)

    return pl.pallas_call(kernel, ARRAY, in_specs=[ANYWHERE], out_specs=ANYWHERE)(x)


def one_core(x, steps):
    def kernel(x, out):
        spec = pl.BlockSpec(TILE, lambda i: (i, 0))
        cores = {"core_axis": 0, "dimension_semantics": (pltpu.PARALLEL,)}
        pltpu.emit_pipeline(copy, grid=(steps,), in_specs=[spec], out_specs=[spec], **cores)(x, out)

    return pl.pallas_call(kernel, ARRAY, grid=(1,), in_specs=[ANYWHERE], out_specs=ANYWHERE)(x)


def nested(x, steps):
    def kernel(x, out):
        inner, outer = pl.BlockSpec(TILE, lambda i: (i, 0)), pl.BlockSpec((32, 128), lambda i: (0, 0))

        def step(x, out):
            pltpu.emit_pipeline(copy, grid=(steps,), in_specs=[inner], out_specs=[inner])(x, out)

        pltpu.emit_pipeline(step, grid=(1,), in_specs=[outer], out_specs=[outer])(x, out)

    return pl.pallas_call(kernel, ARRAY, in_specs=[ANYWHERE], out_specs=ANYWHERE)(x)


@contextlib.contextmanager
def watched(device="TPU v5p"):
    reports = []
    with Watcher(Options(device and _devices.find(device)), reports.append, pytest.fail, None).watching():
        yield reports


def outline(report):
    """A pipeline's name has its line."""
    names = [kernel["name"] for kernel in json.loads(report.to_json())["kernels"]]
    return summary(report), names, [(finding.rule, finding.line) for finding in report.findings]


@pytest.mark.parametrize("build", [plain, shared, dynamic, with_dead_code, allocated, one_core, nested])
@pytest.mark.parametrize("steps", [4, 5])
def test_watching_agrees_with_check(build, steps):
    expected = gridproof.check(lambda x: build(x, steps), ARRAY, device="TPU v5p")
    with watched() as reports:
        jax.jit(lambda x: build(x, steps)).trace(ARRAY)
    assert list(map(outline, reports)) == [outline(expected)]
    assert expected.verdict == ("proved" if steps == 4 else "refuted")


@pytest.mark.parametrize("build", [plain, shared, dynamic, with_dead_code, allocated, one_core, nested])
def test_the_tpu_gets_the_same_code(build, capsys, monkeypatch):
    for launch in ("pallas_call", "kernel"):
        real = getattr(pl, launch)
        monkeypatch.setattr(pl, launch, lambda *args, real=real, **options: real(*args, debug=True, **options))

    def mosaic():
        jax.jit(lambda x: build(x, 4)).trace(ARRAY).lower(lowering_platforms=("tpu",))
        return re.search(r"^module.*", capsys.readouterr().out, re.DOTALL | re.MULTILINE)[0]

    with pretend.to_be(_devices.find("TPU v5p")):
        usual = mosaic()
    with watched():
        assert mosaic() == usual


@pytest.mark.parametrize("interpret", [True, pltpu.InterpretParams()])
def test_an_interpreted_pipeline_still_runs(interpret):
    x = jnp.arange(32 * 128.0).reshape(32, 128)
    with watched() as reports:
        np.testing.assert_array_equal(plain(x, 4, interpret=interpret), x + 1)
    assert [report.verdict for report in reports] == ["proved"]


def on_a_gpu(x, steps):
    def kernel(x, out):
        spec = plgpu.BlockSpec(TILE, lambda i: (i, 0))
        plgpu.emit_pipeline(lambda _, a, b: copy(a, b), grid=(steps,), in_specs=[spec], out_specs=[spec])(x, out)

    return gpu_kernel(kernel, ARRAY)(x)


@pytest.mark.parametrize("steps", [3, 4])
def test_watching_agrees_with_check_on_a_gpu(steps):
    expected = gridproof.check(lambda x: on_a_gpu(x, steps), ARRAY, device="H100")
    with watched("H100") as reports:
        jax.jit(lambda x: on_a_gpu(x, steps)).trace(ARRAY)
    assert list(map(outline, reports)) == [outline(expected)]
    assert expected.verdict == ("proved" if steps == 4 else "refuted")
