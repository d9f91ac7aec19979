"""What the tests of extraction share."""

import importlib.util
import inspect
import json
import os
import unittest

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

import gridproof

#: Multiplies the number of generated cases.
SCALE = int(os.environ.get("GRIDPROOF_TEST_SCALE", "1"))
TILE = (8, 128)
CONTENT_RULES = ("uninitialized", "unwritten")
ORDER_RULES = ("deadlock", "unawaited", "buffer-race", "barrier-phase", "missing-fence", "device-bounds")
HAS_TRITON = importlib.util.find_spec("jax.experimental.pallas.triton") is not None


class _Triton:
    """Skips the test that uses it, on a JAX that has no such back end."""

    def __getattr__(self, name):
        if not HAS_TRITON and not name.startswith("_"):
            raise unittest.SkipTest(f"JAX {jax.__version__} has no Triton back end")
        return getattr(importlib.import_module("jax.experimental.pallas.triton") if HAS_TRITON else object, name)


pltriton = _Triton()


def f32(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def i32(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def checks(report):
    return [check for kernel in json.loads(report.to_json())["kernels"] for check in kernel["checks"]]


def undecided(report):
    return {check["rule"] for kernel in json.loads(report.to_json())["kernels"] for check in kernel["undecided"]}


def having(verdict, report):
    return [check for check in checks(report) if check["verdict"] == verdict]


def check_indices(fn, *args, allow=(), **options):
    """For a sketch that is about where a kernel points, and does not bother to fill its outputs or await its copies."""
    allow = [*([allow] if isinstance(allow, str) else allow), *CONTENT_RULES, *ORDER_RULES]
    return gridproof.check(fn, *args, allow=allow, **options)


def outcome(fn, *args, **options):
    return summary(check_indices(fn, *args, **options))


def summary(report):
    """ "proved", or the worst verdict and the rules that have it, as in "refuted: coverage revisit"."""
    rules = sorted({check["rule"] for check in having(report.verdict, report)})
    return "proved" if report else f"{report.verdict}: {' '.join(rules)}"


def core_mesh():
    """Over the cores of the TPU that `device=` names."""
    if hasattr(pltpu, "TensorCoreMesh"):
        return pltpu.TensorCoreMesh(axis_name="core")
    return pltpu.create_tensorcore_mesh("core")


def copy_block(*refs):
    refs[-1][...] = refs[-2][...]


def gather_blocks(index_map, *tables, steps=4, blocks=4):
    """Copies to block `i` the block that `index_map(i, *tables)` names."""
    grid_spec = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=len(tables),
        grid=(steps,),
        in_specs=[pl.BlockSpec(TILE, lambda i, *refs: (index_map(i, *refs), 0))],
        out_specs=pl.BlockSpec(TILE, lambda i, *_: (i, 0)),
    )
    return pl.pallas_call(copy_block, f32(8 * steps, 128), grid_spec=grid_spec)(
        *tables, jnp.zeros((8 * blocks, 128), "float32")
    )


def look_up(table, blocks=4):
    """A kernel that is safe if and only if every entry of `table` is in `range(blocks)`."""
    return gather_blocks(lambda i, ids: ids[i], table, steps=table.shape[0], blocks=blocks)


def scratch_option(launch, scratch):
    """The keyword's name depends on the release."""
    return {"scratch_types" if "scratch_types" in inspect.signature(launch).parameters else "scratch_shapes": scratch}


def gpu_kernel(body, out, scratch=(), **options):
    keyword = "out_type" if "out_type" in inspect.signature(plgpu.kernel).parameters else "out_shape"
    return plgpu.kernel(body, **{keyword: out}, **scratch_option(plgpu.kernel, scratch), **options)
