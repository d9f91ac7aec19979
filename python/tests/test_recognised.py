"""What no supported release has is named, and what they all have is not."""

import dataclasses

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.extend.core import Primitive

from gridproof._jax import compat
from gridproof._jax.recognised import unrecognised
from helpers import TILE, f32, i32


def equations(jaxpr):
    for eqn in compat.opened(jaxpr).eqns:
        yield eqn
        for inner in compat.inner_jaxprs(eqn):
            yield from equations(inner)


def complaints(fn, *args):
    return [found for found in map(unrecognised, equations(jax.make_jaxpr(fn)(*args))) if found]


def launch(block=TILE[0], buffering=None, **options):
    def kernel(x, out, semaphore):
        pl.debug_print("step {}", pl.program_id(0))
        pl.loop(0, 2)(lambda k: pl.when(k > 0)(lambda: pltpu.async_copy(x, out, semaphore).wait()))

    spec = pl.BlockSpec((block, 128), lambda i: (i // 2, 0), pipeline_mode=buffering)
    scratch = [pltpu.SemaphoreType.DMA]
    return pl.pallas_call(
        kernel, f32(32, 128), grid=(4,), in_specs=[spec], out_specs=spec, scratch_shapes=scratch, **options
    )


def test_an_ordinary_program_is_recognised():
    @jax.custom_vjp
    def doubled(x):
        return 2 * x

    doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * g,))
    kernel = launch(buffering=pl.Buffered(2), compiler_params=pltpu.CompilerParams())

    def program(x, table):
        jax.debug.print("{}", table)
        ref = jax.new_ref(jnp.cumsum(jnp.pad(table, 1))[table][::-1])
        ref[0] += jax.lax.while_loop(lambda n: n < 3, lambda n: n + 1, table.max())
        x = jax.checkpoint(doubled)(jax.nn.relu(jax.device_put(x)))
        return jax.lax.platform_dependent(x, tpu=kernel, default=jnp.sin), jax.freeze(ref)

    assert complaints(program, f32(32, 128), i32(4)) == []


@pytest.mark.parametrize("name", ["pallas_call", "dma_start", "scan", "cond", "program_id", "gt"])
def test_a_new_parameter_is_named(name):
    eqn = next(eqn for eqn in equations(jax.make_jaxpr(launch())(f32(32, 128))) if eqn.primitive.name == name)
    assert unrecognised(eqn.replace(params={**eqn.params, "foo": 1})) == f"the parameter `foo` of `{name}`"


def with_new_field(base):
    return dataclasses.make_dataclass(base.__name__, [("foo", int, 0)], bases=(base,), frozen=True)


@pytest.mark.parametrize(
    ("option", "base", "args"),
    [("buffering", pl.Buffered, [2]), ("block", pl.Blocked, [8]), ("compiler_params", pltpu.CompilerParams, [])],
)
def test_a_new_field_is_named(option, base, args):
    kernel = launch(**{option: with_new_field(base)(*args)})
    assert complaints(kernel, f32(32, 128)) == [f"the field `foo` of `{base.__name__}` in `pallas_call`"]


def test_a_field_that_is_not_modelled_is_named_when_it_is_set():
    eqn = next(e for e in equations(jax.make_jaxpr(launch())(f32(32, 128))) if e.primitive.name == "pallas_call")
    mapping = eqn.params["grid_mapping"].replace(get_grid_indices=lambda indices, _: indices[::-1])
    assert "`get_grid_indices`" in unrecognised(eqn.replace(params={**eqn.params, "grid_mapping": mapping}))


@pytest.mark.parametrize("has_effects", [False, True])
def test_an_unknown_primitive_is_named_if_it_has_effects(has_effects):
    primitive, effects = Primitive("novel"), {jax.debug.DebugEffect()} if has_effects else set()
    primitive.def_effectful_abstract_eval(lambda x: (x, effects))
    assert complaints(primitive.bind, i32()) == ["the primitive `novel`, which has effects"] * has_effects
