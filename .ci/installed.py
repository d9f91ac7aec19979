"""Checks the TPU matmul that ships with JAX, using a gridproof that is installed in this Python's own environment."""

import sys
from functools import partial
from pathlib import Path

import jax
from jax.experimental.pallas.ops.tpu.matmul import matmul

import gridproof


def check(block):
    square = jax.ShapeDtypeStruct((4096, 4096), "bfloat16")
    return gridproof.check(partial(matmul, block_shape=block), square, square, device="TPU v5e", require="all")


assert Path(gridproof.__file__).is_relative_to(sys.prefix), gridproof.__file__
fits, too_large = check((512, 512)), check((2048, 2048))
assert fits.verdict == "proved", str(fits)
assert "error[vmem]" in str(too_large), str(too_large)
