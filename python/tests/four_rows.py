"""A kernel whose output is one block of four rows, which is the least that an index can get wrong."""

import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from helpers import TILE, f32

ANYWHERE = pl.BlockSpec(memory_space=pl.ANY)


def launch(body, *tables, grid=(1,), **options):
    whole = pl.BlockSpec((4, *TILE), lambda *_: (0, 0, 0))
    grid_spec = pltpu.PrefetchScalarGridSpec(len(tables), grid, [], whole)
    return pl.pallas_call(body, f32(4, *TILE), grid_spec=grid_spec, **options)(*tables)


def nothing():
    return jnp.zeros((4, *TILE), jnp.float32)


def fill(out, row):
    out[row] = jnp.ones(TILE, jnp.float32)


def write_row(t, out):
    fill(out, t[0])


def by_step(out):
    fill(out, pl.program_id(0))
