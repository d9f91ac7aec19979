"""The prover's reading of each translated index map equals JAX's own evaluation, at every step."""

import ast
import json
import operator
import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import launches
from gridproof import _native
from helpers import SCALE, f32


def agrees(launch, expected, folder):
    """Turns each map into an access that is in bounds only where the map has its expected value."""
    spec = launch.spec()
    operands, step = spec.get("inputs", []) + spec.get("outputs", []), ", ".join([*spec.get("grid_names", []), ""])
    probe = {key: spec[key] for key in ("name", "grid", "grid_names") if key in spec}
    # Any other table is read only by the body, and the walk would try all its values.
    probe |= {"tables": [table for table in spec.get("tables", []) if "values" in table], "accesses": []}
    known = {table["name"]: table for table in probe["tables"]}
    # A map reads a table by the name of the ref that holds it.
    held = {ref["name"]: known.get(ref.get("contents")) for ref in spec.get("refs", [])}
    probe["tables"] += [{**table, "name": name} for name, table in held.items() if table and name not in known]
    for number, (operand, values) in enumerate(zip(operands, expected, strict=True)):
        rank, table = values.shape[1], f"expected_{number}"
        if "index_map" not in operand:
            assert not values.any()
            continue
        results = map(ast.unparse, ast.parse(operand["index_map"]).body[0].value.body.elts)
        index = ", ".join(f"({result}) - {table}[{step}{axis}]" for axis, result in enumerate(results))
        probe["tables"].append({"name": table, "shape": [*launch.grid, rank], "values": values.ravel().tolist()})
        probe["accesses"].append({"shape": [1] * rank, "index": f"[{index}]", "let": operand.get("let", [])})
    probe["accesses"].append({"shape": []})
    (path := folder / "probe.json").write_text(json.dumps(probe))
    status = _native.main([], ["gridproof", "check", "--engine", "reference", str(path)])
    return {0: True, 1: False}[status]


@pytest.mark.parametrize("name", launches.SAMPLED)
def test_shipped_kernels(name, tmp_path):
    found = launches.of_shipped_kernel(name)
    assert found
    for launch in found if SCALE > 1 else found[-1:]:
        assert agrees(launch, launch.evaluate(launch.mapping.block_mappings), tmp_path)


DTYPES = [jnp.int32, jnp.int32, jnp.uint32, jnp.int16, jnp.uint16, jnp.int8, jnp.uint8]
ANY_TWO = [operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor, lax.min, lax.max]
DIVISIONS = [operator.floordiv, operator.mod, lax.div, lax.rem, pl.cdiv]
SHIFTS = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic, operator.rshift]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
ANY_ONE = [operator.neg, operator.invert, jnp.abs, jnp.sign, jnp.square, lambda a: a**3]


def expression(rng, dtype, depth, leaves):
    """A value that neither divides by zero nor shifts by 32 or more, since JAX leaves those undefined."""

    def sub(dtype=dtype):
        return expression(rng, dtype, depth - 1, leaves)

    def test():
        kind = rng.choice(DTYPES)
        return rng.choice(COMPARISONS)(sub(kind), sub(kind))

    if depth == 0:
        limits = jnp.iinfo(dtype)
        constants = [0, 1, 2, 7, limits.min, limits.max, rng.randint(limits.min, limits.max)]
        return rng.choice(leaves)().astype(dtype) if rng.random() < 0.7 else dtype(rng.choice(constants))
    return rng.choice(
        [
            lambda: rng.choice(ANY_TWO)(sub(), sub()),
            lambda: rng.choice(ANY_TWO)(sub(), sub()),
            lambda: rng.choice(DIVISIONS)(sub(), sub() | 1),
            lambda: rng.choice(DIVISIONS)(sub(), dtype(rng.randint(1, 9))),
            lambda: rng.choice(SHIFTS)(sub(), sub() & 31),
            lambda: rng.choice(ANY_ONE)(sub()),
            lambda: sub(rng.choice(DTYPES)).astype(dtype),
            lambda: rng.choice([jnp.clip, lax.clamp])(sub(), sub(), sub()),
            lambda: jnp.where(test(), sub(), sub()),
            lambda: rng.choice([operator.and_, operator.xor, jnp.maximum])(test(), ~sub().astype(bool)).astype(dtype),
            lambda: lax.select_n((sub() % 3).astype(jnp.int32), sub(), sub(), sub()),
            lambda: lax.switch(sub(jnp.int8), [sub, sub, sub]),
            lambda: lax.fori_loop(0, 3, lambda k, x: x * 3 + k.astype(dtype), sub()),
        ]
    )()


@pytest.mark.parametrize("seed", range(6 * SCALE))
def test_generated_maps(seed, tmp_path):
    rng, draws = random.Random(seed), np.random.default_rng(seed)
    tables = [draws.integers(jnp.iinfo(t).min, jnp.iinfo(t).max, (5, 7), t) for t in rng.sample(DTYPES, 2)]

    def index_map(i, j, first, second):
        leaves = [lambda: i, lambda: j - 3, lambda: first[i, j], lambda: second[4 - i, (i * j) % 7]]
        return tuple(expression(rng, rng.choice(DTYPES), 2, leaves).astype(jnp.int32) for _ in range(8))

    grid_spec = pltpu.PrefetchScalarGridSpec(2, (5, 7), out_specs=pl.BlockSpec((1,) * 8, index_map))
    [launch] = launches.of_function(pl.pallas_call(lambda *_: None, f32(*[2] * 8), grid_spec=grid_spec), tables)
    [expected] = launch.evaluate(launch.mapping.block_mappings)
    assert agrees(launch, [expected], tmp_path)
    expected = expected.copy()
    expected[-1, -1] ^= 1
    assert not agrees(launch, [expected], tmp_path)
