"""One `pallas_call` on known tables, with JAX's own evaluation of its index maps."""

import functools
import json
import math
import tomllib

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

import gridproof
from gridproof import Ints, _devices
from gridproof._arrays import constant
from gridproof._arrays.sizes import Sizes
from gridproof._host.walk import Walk
from gridproof._jax import compat, pretend
from helpers import SCALE
from shipped_kernels import KERNELS

#: These are slow to walk, and their maps are like those of the others.
ONLY_AT_SCALE = ("paged", "bias", "remat", "dynamic", "fused", "splash_causal_bwd", "gmm_bwd")
WITH_BLOCK_SPECS = [name for name in KERNELS if not name.startswith("mgpu")]
SAMPLED = [name for name in WITH_BLOCK_SPECS if SCALE > 1 or not any(part in name for part in ONLY_AT_SCALE)]


class Launch:
    def __init__(self, eqn, known, mappings=None):
        """`known` are the dynamic grid sizes, then the tables."""
        self.eqn, self.known = eqn, known
        grid = eqn.params["grid_mapping"]
        self.mapping = grid.replace(block_mappings=tuple(mappings or grid.block_mappings))
        sizes = iter(known)
        self.grid = [size if isinstance(size, int) else int(next(sizes)) for size in grid.grid]
        self.tables = list(sizes)
        self.steps = np.indices(self.grid, np.int32).reshape(len(self.grid), math.prod(self.grid)).T

    def evaluate(self, mappings):
        """For each mapping, an array with the block index of each step."""

        def at_step(step, tables):
            return [jnp.array(jaxpr_as_fun(each.index_map_jaxpr)(*step, *tables), jnp.int32) for each in mappings]

        def everywhere(steps, tables):
            refs = [jax.new_ref(table) for table in tables]
            return jax.lax.map(lambda step: at_step(step, refs), steps)

        run = jax.jit(everywhere, compiler_options={"xla_backend_optimization_level": 0})
        return [np.asarray(indices) for indices in run(self.steps, self.tables)]

    def spec(self):
        def fn(*args):
            return self.eqn.primitive.bind(*args, **{**self.eqn.params, "grid_mapping": self.mapping})

        rest = [jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in self.eqn.invars[len(self.known) :]]
        return tomllib.loads(gridproof.extract(fn, *self.known, *rest)[0].to_toml())


def check(spec):
    return json.loads(gridproof.Report([gridproof.Spec(spec)]).to_json())["kernels"][0]["checks"]


def group_sizes(seed):
    """64 sizes that add up to 32768, some of them zero."""
    rng = np.random.default_rng(seed)
    weights = rng.random(64) * (rng.random(64) < 0.8)
    return rng.multinomial(32768, weights / weights.sum()).astype(np.int32)


def of_function(fn, args):
    jaxpr, rng = compat.without_hijax(jax.make_jaxpr(fn)(*map(_abstract, args))), np.random.default_rng(0)
    values = [rng.integers(a.min, a.max + 1, a.shape, np.int32) if isinstance(a, Ints) else a for a in args]
    given = zip(jaxpr.in_avals, values, strict=True)
    walk = Walk(Sizes())
    walk.run(jaxpr, [None if isinstance(v, jax.ShapeDtypeStruct) else constant.Constant(aval, v) for aval, v in given])
    for launch in walk.launches:
        grid = launch.eqn.params["grid_mapping"]
        known = launch.args[: grid.num_dynamic_grid_bounds + grid.num_index_operands]
        constant.compute(value for value in known if value)
        values = (
            c.value if c else np.zeros(v.aval.shape, v.aval.dtype)
            for c, v in zip(known, launch.eqn.invars, strict=False)
        )
        yield Launch(launch.eqn, list(map(np.asarray, values)))


def _abstract(arg):
    return jax.ShapeDtypeStruct(arg.shape, arg.dtype)


@functools.cache
def of_shipped_kernel(name):
    kernel = KERNELS[name]
    fn, args = kernel.build(sizes=group_sizes(0)) if "gmm" in name else kernel.build()
    with pretend.to_be(kernel.device and _devices.find(kernel.device)):
        return list(of_function(fn, args))
