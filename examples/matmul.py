import jax
from jax.experimental import pallas as pl

import gridproof


def matmul_kernel(x_ref, y_ref, out_ref):
    so_far = jax.numpy.where(pl.program_id(0) == 0, 0, out_ref[...])
    out_ref[...] = so_far + x_ref[...] @ y_ref[...]


square = jax.ShapeDtypeStruct((1024, 1024), "float32")
matmul = pl.pallas_call(
    matmul_kernel,
    out_shape=square,
    grid=(2, 2, 2),  # k comes first: right with interpret=True, wrong on a TPU
    in_specs=[pl.BlockSpec((512, 512), lambda k, i, j: (i, k)), pl.BlockSpec((512, 512), lambda k, i, j: (k, j))],
    out_specs=pl.BlockSpec((512, 512), lambda k, i, j: (i, j)),
)
print(gridproof.check(matmul, square, square))
