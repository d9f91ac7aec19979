"""Generates TPU kernels that are close to a limit of memory, to the edge of a tile, or to a form that is refused."""

import math
import random

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from gridproof import Ints

#: With the default limit of VMEM, in MiB.
DEVICES = {"TPU v5e": 16, "TPU v5p": 16, "TPU v6e": 32, "TPU 7x": 32}
ANY, SMEM = pl.BlockSpec(memory_space=pl.ANY), pl.BlockSpec(memory_space=pltpu.SMEM)
Array = jax.ShapeDtypeStruct


def nth(seed, number):
    """A device, a function and its arguments."""
    dice = random.Random(f"{seed}/{number}")
    device, dtype = dice.choice(list(DEVICES)), jnp.dtype(dice.choice(["float32", "float32", "bfloat16", "int8"]))
    return device, *dice.choice([memory, table, sliced, sliced, sliced, pipeline])(dice, dtype, DEVICES[device] << 20)


def about(dice, size, dtype):
    """A shape that takes about `size` bytes once it is padded."""
    rows, lanes = dice.choice([1, 3, 8, 20, 64]), dice.choice([64, 128, 200, 512])
    padded = math.ceil(rows / 4) * 4 * math.ceil(lanes / 128) * 128 * dtype.itemsize
    return max(1, int(size * dice.uniform(0.7, 1.3)) // padded), rows, lanes


def touch(ref):
    ref[(0,) * (ref.ndim - 2)] = jnp.ones(ref.shape[-2:], ref.dtype)


def largest(value):
    return value.max() if value.ndim else value


def memory(dice, dtype, limit):
    asked = dice.choice([None, None, 8 << 20, 48 << 20])
    steps, buffers, scratches = dice.choice([1, 4, 4]), dice.choice([1, 2, 2]), dice.randint(0, 2)
    share = (asked or limit) // (2 * (buffers if steps > 1 else 1) + scratches)
    block, scratch = about(dice, share, dtype), [pltpu.VMEM(about(dice, share, dtype), dtype) for _ in range(scratches)]
    scoped = [scratch.pop()] if scratch and dice.random() < 0.5 else []

    def kernel(x, out, *lasting):
        def inner(*own):
            for ref in (*lasting, *own):
                touch(ref)
                x[0, :1, :1] += ref[0, :1, :1]
            out[0] = x[0]

        pl.run_scoped(inner, *scoped)

    spec = pl.BlockSpec(block, lambda i: (i, 0, 0), pipeline_mode=pl.Buffered(buffers))
    array, params = Array((steps * block[0], *block[1:]), dtype), pltpu.CompilerParams(vmem_limit_bytes=asked)
    options = {"in_specs": [spec], "out_specs": spec, "scratch_shapes": scratch, "compiler_params": params}
    return pl.pallas_call(kernel, array, grid=(steps,), **options), (array,)


def table(dice, _dtype, _limit):
    words, lanes = int(2**18 * dice.uniform(0.7, 1.3)), dice.choice([None, 2, 128, 1000])
    shape = (words // (math.ceil(lanes / 128) * 128), lanes) if lanes else (words,)

    def kernel(ids, out):
        out[...] = jnp.full(out.shape, ids[(0,) * ids.ndim])

    spec = pltpu.PrefetchScalarGridSpec(1, grid=(1,))
    return pl.pallas_call(kernel, Array((8, 128), jnp.int32), grid_spec=spec), (Array(shape, jnp.int32),)


def sliced(dice, dtype, _limit):
    """One load, store or DMA, whose offset on one axis is computed in one of several ways."""
    shape = dice.choice([(64, 128), (64, 512), (2, 64, 256), (4096,)])
    axis, use = dice.randrange(len(shape)), dice.choice(["load", "store", "copy", "copy"])
    sizes = [1] if shape[axis] == 2 else [1, 64, 128, 128] if axis == len(shape) - 1 else [1, 2, 4, 8, 8, 16, 32]
    size, scale, stride = dice.choice(sizes), dice.choice(sizes), dice.choice([1] * 7 + [2])
    size, scale = min(size, shape[axis] // 2 // stride or 1), min(scale, shape[axis] // 2)
    form = dice.choice(["static", "step", "step", "loaded", "promised", "carried", "unrolled", "clipped"])
    space = dice.choice([pltpu.VMEM] * 6 + [pl.ANY, pltpu.SMEM]) if use != "copy" else pl.ANY
    is_scalar, is_viewed, is_short = (dice.random() < odds for odds in (0.1, 0.2, 0.1))
    part = tuple(size if at == axis else extent for at, extent in enumerate(shape))

    def kernel(offsets, x, out, other):
        def at(offset):
            piece = pl.ds(offset, size, stride if size > 1 else 1)
            index = tuple(piece if n == axis else slice(None) for n in range(len(shape)))
            if use == "copy":
                return pltpu.sync_copy(x.at[index], other)
            ref, index = (x.at[index], (slice(0, 1),)) if is_viewed else (x, index)
            index = (0,) * len(shape) if is_scalar else index
            if use == "store":
                ref[index] = jnp.ones(ref.at[index].shape, dtype)
            else:
                out[...] = jnp.full(out.shape, largest(ref[index].astype(jnp.float32)))

        step = pl.program_id(0)
        if form == "carried":
            lax.fori_loop(0, 2, lambda _, offset: (at(offset), offset + scale)[1], 0)
        elif form == "unrolled":
            pl.loop(0, 2, unroll=True)(lambda k: at(k * scale))
        else:
            offset = {
                "static": lambda: scale,
                "step": lambda: step * scale,
                "loaded": lambda: offsets[step],
                "promised": lambda: pl.multiple_of(offsets[step], scale),
                "clipped": lambda: jnp.minimum(step * scale, scale),
            }
            at(offset[form]())

    scratch = [pltpu.VMEM((*part[:-1], part[-1] + is_short), dtype)]
    specs = [SMEM, pl.BlockSpec(memory_space=space)]
    call = pl.pallas_call(kernel, Array((8, 128), jnp.float32), grid=(2,), in_specs=specs, scratch_shapes=scratch)
    return call, (Ints((2,), min=scale, max=scale), Array(shape, dtype))


def pipeline(dice, dtype, _limit):
    shape = dice.choice([(32, 128), (36, 256), (6, 384), (3, 128)])
    block = dice.choice([2, 4, 8, 12, 16, shape[0]]), dice.choice([64, 128, 128, shape[1]])
    spec, grid = pl.BlockSpec(block, lambda i, j: (i, j)), tuple(map(pl.cdiv, shape, block))

    def step(x, out):
        out[...] = x[...]

    def kernel(x, out):
        pltpu.emit_pipeline(step, grid=grid, in_specs=[spec], out_specs=[spec])(x, out)

    return pl.pallas_call(kernel, Array(shape, dtype), in_specs=[ANY], out_specs=ANY), (Array(shape, dtype),)
