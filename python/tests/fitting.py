"""What the tests of the rules about fit share."""

from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import gridproof
from helpers import copy_block, f32, summary, undecided

ANY, SMEM = pl.BlockSpec(memory_space=pl.ANY), pl.BlockSpec(memory_space=pltpu.SMEM)


def check(fn, *args, device="TPU v5e", **options):
    return gridproof.check(fn, *args, device=device, only=["fit", "no-store"], **options)


def fits(fn, *args, **options):
    """As `summary`, but it tells what is undecided from what is proved."""
    report = check(fn, *args, **options)
    return f"undecided: {' '.join(sorted(undecided(report)))}" if report and undecided(report) else summary(report)


def never(body):
    """Lowering drops a branch whose condition is a literal."""
    lax.cond(False, body, lambda: None)


def piped(shape, spec, grid, out_spec=None):
    def kernel(x, out):
        pltpu.emit_pipeline(copy_block, grid=grid, in_specs=[spec], out_specs=[out_spec or spec])(x, out)

    return pl.pallas_call(kernel, f32(*shape), in_specs=[ANY], out_specs=ANY), f32(*shape)
