"""Holds `uninitialized` and `unwritten` against the NaN with which JAX's TPU interpreter fills new memory.

python -m oracle.contents --programs 1000 --seed 0
"""

import argparse
import random
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import gridproof

BLOCK = (8, 128)


def draw(dice):
    """A sum over blocks that may be partial, with a slip here and there. Returns a function of `interpret` and `x`."""

    def mostly(sound, *others):
        return dice.choice(others) if dice.random() < 0.2 else sound

    rows, columns = dice.choice([16, 13]), dice.choice([256, 200, 300])
    steps, in_scratch = pl.cdiv(columns, 128), dice.random() < 0.5
    starts = mostly(lambda i, k: k == 0, lambda i, k: i == 0, lambda i, k: i + k == 0, lambda i, k: k == 1)
    zeroed, stored = (mostly(..., np.s_[:7], np.s_[:, 1:]) for _ in range(2))
    ends, valid = mostly(steps - 1, steps, 0), mostly(columns, columns + 1, 128)
    mixes = [lambda x: x.sum(1, keepdims=True), lambda x: x @ jnp.ones((128, 128)), lambda x: x[:1], jnp.tanh]
    mixed = mostly(dice.choice(mixes), lambda x: x.sum(0), lambda x: x[-1:])
    used = dice.choice([..., ..., np.s_[:7], np.s_[:, 1:]])

    def kernel(x, out, scratch):
        i, k, total = pl.program_id(0), pl.program_id(1), scratch if in_scratch else out
        pl.when(starts(i, k))(lambda: total.__setitem__(zeroed, jnp.zeros(BLOCK)[zeroed]))
        total[...] += mixed(jnp.where(k * 128 + lax.broadcasted_iota("int32", BLOCK, 1) < valid, x[...], 0))
        if in_scratch:
            pl.when(k == ends)(lambda: out.__setitem__(stored, total[stored]))

    def fn(interpret, x):
        return pl.pallas_call(
            kernel,
            jax.ShapeDtypeStruct((rows, 128), "float32"),
            grid=(2, steps),
            in_specs=[pl.BlockSpec(BLOCK, lambda i, k: (i, k))],
            out_specs=pl.BlockSpec(BLOCK, lambda i, k: (i, 0)),
            scratch_shapes=[pltpu.VMEM(BLOCK, "float32")],
            interpret=interpret,
        )(x)[used]

    # The interpreter keeps one buffer for all blocks of an output, so a later block finds what an earlier one left.
    return fn, jnp.ones((rows, columns)), not in_scratch or stored is not ... or ends == steps


def compare(seed, number):
    """The verdict, once JAX is seen to agree with it."""
    fn, x, may_find_stale_values = draw(random.Random(f"{seed} {number}"))
    verdict = gridproof.check(lambda x: fn(False, x), x, require="all").verdict
    has_nan = bool(np.isnan(fn(pltpu.InterpretParams(uninitialized_memory="nan"), x)).any())
    agrees = has_nan == (verdict == "refuted") or (may_find_stale_values and not has_nan)
    assert agrees, f"program {number} of seed {seed} is {verdict}, and JAX gives {'a' if has_nan else 'no'} NaN"
    return verdict if has_nan == (verdict == "refuted") else "stale"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print(dict(Counter(compare(given.seed, number) for number in range(given.programs))))


if __name__ == "__main__":
    main()
