"""Each way of rearranging a table gives, at every index, the entry that JAX computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from gridproof._arrays.array import Array, lanes
from gridproof._arrays.sizes import Sizes
from gridproof._host.walk import Walk
from gridproof._terms import build
from gridproof._terms.term import Table, walk

VALUES = np.random.default_rng(0).permutation(np.arange(-12, 12, dtype=np.int32)).reshape(2, 3, 4)
OPERATIONS = {
    "reshape": lambda t: t.reshape(4, 1, 6),
    "transpose": lambda t: t.transpose(1, 2, 0),
    "broadcast": lambda t: t[:, :1] + t[0, :, :1],
    "slice": lambda t: t[1, ::2, 1:],
    "flip": lambda t: jnp.flip(t, (0, 2)),
    "dynamic slice": lambda t: lax.dynamic_slice(t, (t[0, 0, 0], t[0, 0, 1], t[1, 0, 0] % 3), (1, 2, 2)),
    "vmapped dynamic slice": lambda t: jax.vmap(lambda x, i: lax.dynamic_slice(x, (1, i), (1, 2)), (1, 0))(
        t, t[0, :, 0]
    ),
    "take": lambda t: jnp.take(t, t[0, :2] // 2, 1, mode="clip"),
    "column-major reshape": lambda t: lax.reshape(t, (6, 4), (2, 0, 1)),
    "bitcast": lambda t: lax.bitcast_convert_type(t.astype(jnp.int8), jnp.uint8),
    "concatenate": lambda t: jnp.concatenate([t, -t[:, :1], t[:, 1:]], 1),
    "stack": lambda t: jnp.stack([t[0], t[1], -t[0]], 1),
    "split": lambda t: jnp.split(t, [1, 3], 2)[1],
    "unstack": lambda t: jnp.unstack(t, axis=1)[2],
    "tile": lambda t: jnp.tile(t[0], (2, 3)),
    "repeat": lambda t: jnp.repeat(t[0], 2, 0),
    "roll": lambda t: jnp.roll(t, 1, 2),
    "pad": lambda t: lax.pad(t[0], -1, [(1, 2, 0), (-1, 1, 0)]),
    "sum": lambda t: t.sum((0, 2)),
    "extremes": lambda t: t.max(1) - t.min(1),
    "any and all": lambda t: (t > 0).any(0) ^ (t > -9).all(0),
    "running sum": lambda t: (t * 20).astype(jnp.int8).cumsum(2, dtype=jnp.int8),
    "vmapped division": lambda t: jax.vmap(jnp.floor_divide, (1, 0))(t[0, :, :3], t[1, :, :3] | 1),
    "vmapped remainder": lambda t: jax.vmap(jnp.remainder, (0, None))(t[0, 0], t[1, 0] | 1),
}


def substituted(root, done):
    for term in list(walk([root], skip=done)):
        args = tuple(done[arg] for arg in term.args)
        if term.op in ("const", "read"):
            done[term] = build.read(term.leaf, args) if term.op == "read" else term
        elif special := {"where": build.where, "if": build.choose, "not": build.negate}.get(term.op):
            done[term] = special(*args)
        else:
            done[term] = (build.binary if len(args) == 2 else build.unary)(term.op, *args)
    return done[root]


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_it_agrees_with_jax(operation):
    table = Array.of_table(Table(tuple(map(build.const, VALUES.shape)), values=VALUES), VALUES.dtype)
    [result] = Walk(Sizes()).run(jax.make_jaxpr(operation)(VALUES), [table])
    expected = np.asarray(jax.jit(operation)(VALUES))
    element = result.at(lanes(expected.ndim))
    for index in np.ndindex(expected.shape):
        assert (
            substituted(element, dict(zip(lanes(expected.ndim), map(build.const, index), strict=True))).value
            == expected[index]
        )
