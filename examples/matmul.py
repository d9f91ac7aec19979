import jax
from jax.experimental import pallas as pl

import gridproof


def matmul_kernel(x_ref, y_ref, out_ref):
    so_far = jax.numpy.where(pl.program_id(0) == 0, 0, out_ref[...])
    out_ref[...] = so_far + x_ref[...] @ y_ref[...]


x = jax.ShapeDtypeStruct((1024, 4096), "float32")
y = jax.ShapeDtypeStruct((4096, 2048), "float32")
matmul = pl.pallas_call(
    matmul_kernel,
    out_shape=jax.ShapeDtypeStruct((1024, 2048), "float32"),
    grid=(8, 2, 4),
    in_specs=[pl.BlockSpec((512, 512), lambda k, i, j: (i, k)), pl.BlockSpec((512, 512), lambda k, i, j: (k, j))],
    out_specs=pl.BlockSpec((512, 512), lambda k, i, j: (i, j)),
)
print(gridproof.check(matmul, x, y))
