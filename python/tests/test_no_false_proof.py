"""Kernels that are wrong, or may be, in ways that extraction could lose."""

import json
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from four_rows import ANYWHERE, by_step, fill, launch, nothing, write_row
from gridproof import Ints
from helpers import check_indices, f32, gpu_kernel, outcome, pltriton

(N,) = jax.export.symbolic_shape("n")


@pytest.mark.parametrize("name", ["x", "x2", "lane", "step", "k", "zero", "unknown", "range"])
def test_no_generated_name_hides_an_axis_or_a_table(name):
    def body(t, o):
        shared = (pl.program_id(0) * 128 + 64) % 2

        @pl.loop(0, 2)
        def _(i):
            fill(o, i * t[0] + shared * shared)

    def verdicts(most):
        fn = eval(f"lambda {name}: launch(body, {name})", {"launch": launch, "body": body})
        return outcome(fn, Ints((1,), 0, most))

    assert [verdicts(3), verdicts(4)] == ["proved", "refuted: ref-bounds"]


@pytest.mark.parametrize("thread", ["wg", "x", "x2"])
def test_no_generated_name_hides_a_thread(thread):

    def kernel(o_ref):
        even = (lax.axis_index("g") * 128 + 64) % 2
        also = (lax.axis_index("g") * 256 + 64) % 2
        o_ref[lax.axis_index(thread) * 4 + even * even + also * also, :] = jnp.ones(128)

    options = {"grid": (1,), "grid_names": ("g",), "num_threads": 2, "thread_name": thread}
    assert "ref-bounds" in outcome(lambda: gpu_kernel(kernel, f32(4, 128), **options)(), device="H100")


def test_a_ref_may_have_the_name_of_a_grid_size():
    def body(grid_size_0, o):
        by_step(o)

    assert outcome(lambda t, n: launch(body, t[0], grid=(n,)), Ints((1,), 1, 1), 5) == "refuted: ref-bounds"


def test_an_assumptions_counter_hides_no_table():
    def body(t, limit, o):
        fill(o, t[3])

    def fn(t, k):
        return launch(body, t, k)

    # With `limit` renamed to `k`, this would read `t[k] <= k`.
    facts = ["all(0 <= t[k] <= limit[0] for k in range(4))"]
    assert outcome(fn, Ints((4,)), Ints((1,), 0, 9), assume=facts) == "refuted: ref-bounds"
    assert outcome(fn, Ints((4,)), Ints((1,), 0, 3), assume=facts) == "proved"


def test_sizes_of_one_name_from_two_scopes_differ():
    (small,) = jax.export.symbolic_shape("n", constraints=["n <= 3"])
    assert outcome(lambda _, a: launch(write_row, jnp.int32(a.shape[0])[None]), f32(small), f32(N)).startswith(
        "refuted"
    )


def ring(t, o):
    def step(_, slot):
        fill(o, slot)
        return lax.rem(slot + 1, t[0])

    lax.fori_loop(0, 4, step, 0)


def through_the_table(t, o):
    t[1] = jnp.clip(lax.div(3, t[0]), 0, 3)
    fill(o, t[1])


def through_scratch(t, o):
    def scoped(cell):
        cell[0] = 3 // t[0]
        fill(o, jnp.clip(cell[0], 0, 3))

    pl.run_scoped(scoped, pltpu.SMEM((1,), jnp.int32))


def through_a_float(t, o):
    fill(o, jnp.clip((3 // t[0]).astype(jnp.float32).astype(jnp.int32), 0, 3))


def shift_through_a_carry(t, o):
    def step(_, slot):
        fill(o, slot)
        return ((slot + 1) << (t[0] - 1)) & 3

    lax.fori_loop(0, 4, step, 0)


@pytest.mark.parametrize("body", [ring, through_the_table, through_scratch, through_a_float, shift_through_a_carry])
def test_undefined_arithmetic_that_reaches_an_index(body):
    assert outcome(lambda t: launch(body, t), Ints((2,), 0, 3)).endswith(": arithmetic")
    assert outcome(lambda t: launch(body, t), Ints((2,), 1, 3)) == "proved"


def wide_grid(n, _):
    return launch(by_step, grid=(jnp.where(n > 2**31 - 1, 9, 1).astype(jnp.int32),))


def wide_test(n, t):
    return lax.cond((n > 2**31 - 1) | (t[0] < 4), lambda: launch(write_row, t), nothing)


def wide_table(n, _):
    return launch(write_row, jnp.where(n > 2**31 - 1, 9, 1).astype(jnp.int32)[None])


def widened_product(_, t):
    wide = lax.mul((-1 - t).astype(jnp.uint32), jnp.uint32(2), out_dtype=jnp.int64)
    return launch(write_row, jnp.where(wide < 0, 0, 9).astype(jnp.int32))


def wide_product(_, t):
    return launch(write_row, (t.astype(jnp.int64) * 2**30 // 2**30).astype(jnp.int32) + 2 & 7)


@pytest.mark.parametrize("fn", [wide_grid, wide_test, wide_table, widened_product, wide_product])
def test_64_bits_are_not_taken_for_32(fn):
    with jax.enable_x64():
        report = check_indices(fn, jax.ShapeDtypeStruct((), jnp.int64), Ints((1,), 0, 9), allow="arithmetic")
    assert report.verdict == "unknown"


def test_unsigned_values_are_compared_as_unsigned():
    def body(t, out):
        pl.when(t[0].astype(jnp.uint32) < 4)(lambda: write_row(t, out))
        pl.when(t[0].astype(jnp.uint32) > 9)(lambda: fill(out, t[0] + 4))

    assert outcome(lambda t: launch(body, t), Ints((1,), -4, 3)) == "proved"
    assert outcome(lambda t: launch(body, t), Ints((1,), -5, 3)) == "refuted: ref-bounds"


@pytest.mark.parametrize(("most", "expected"), [(0, "proved"), (1, "refuted: ref-bounds")])
def test_an_axis_may_have_the_name_of_a_table(most, expected):
    def fn(i):
        whole = pl.BlockSpec((4, 8, 128), lambda i, _: (0, 0, 0))
        grid_spec = pltpu.PrefetchScalarGridSpec(1, (4,), [], whole)
        kernel = pl.pallas_call(lambda t, out: fill(out, t[0] + pl.program_id(0)), f32(4, 8, 128), grid_spec=grid_spec)
        return kernel(i)

    assert outcome(fn, Ints((1,), 0, most)) == expected


def test_a_product_is_made_in_its_output_type():
    def fn(t):
        narrow = t.astype(jnp.int8)
        return launch(write_row, lax.mul(narrow, narrow, out_dtype=jnp.int32) // 100)

    assert [outcome(fn, Ints((1,), 0, most)) for most in (19, 20)] == ["proved", "refuted: ref-bounds"]


def test_a_size_that_becomes_a_value_wraps():
    def fn(a):
        return launch(write_row, jnp.minimum(jnp.int32(a.shape[0] * 65536), 3)[None])

    assert outcome(fn, f32(N)) == "refuted: ref-bounds"
    assert outcome(fn, f32(N), assume=["n < 32768"]) == "proved"


def test_the_bound_of_a_table_limits_no_size():
    def fn(a, _):
        return launch(write_row, jnp.int32(a.shape[0])[None])

    assert outcome(fn, f32(N), Ints((1,), 0, N * 2**29)) == "refuted: ref-bounds"


def test_a_map_that_comes_to_zero_is_still_a_map():
    def fn(t, x):
        spec = pl.BlockSpec((8, 128), lambda _, t: (t[0], 0), memory_space=pl.ANY)
        grid_spec = pltpu.PrefetchScalarGridSpec(1, (1,), [spec], ANYWHERE)
        return pl.pallas_call(lambda *_: None, f32(8, 128), grid_spec=grid_spec)(t, x)

    assert outcome(fn, np.zeros(1, np.int32), f32(8, 128)) == "refuted: tpu-any"


def test_each_thread_has_its_own_device():
    inside, verdicts, seen = threading.Barrier(3, timeout=60), {}, []

    def fn(t):
        inside.wait()
        row = 3 if jax.devices()[0].device_kind == "TPU v6 lite" else 4
        inside.wait()
        return launch(write_row, t + row)

    def check(device):
        verdicts[device] = check_indices(fn, Ints((1,), 0, 0), device=device).verdict

    real, threads = jax.devices, [threading.Thread(target=check, args=[name]) for name in ("TPU v4", "TPU v6e")]
    for thread in threads:
        thread.start()
    inside.wait()
    seen.append(jax.default_backend())
    inside.wait()
    for thread in threads:
        thread.join()
    assert verdicts == {"TPU v4": "refuted", "TPU v6e": "proved"}
    assert seen == ["cpu"] and jax.devices is real


def doubling(t, o):
    def step(k, row):
        fill(o, row)
        return 2 * row + 1 + t[k]

    lax.fori_loop(0, 4, step, 0)


@pytest.mark.parametrize(
    ("table", "fact"),
    [(Ints((4,), 0, 1000), "all(t[k] < t[k + 1] for k in range(4))"), (np.zeros(4, np.int32), "t > 0")],
)
def test_an_impossible_assumption_is_an_error(table, fact):
    with pytest.raises(ValueError, match=r"nothing satisfies"):
        check_indices(lambda t: launch(doubling, t), table, assume=[fact])


def test_an_assumption_that_only_an_invariant_needs_is_listed():
    def body(t, o):
        def step(k, row):
            fill(o, row)
            return jnp.where(row == 3, 0, t[k])

        lax.fori_loop(0, 4, step, 0)

    report = check_indices(lambda t: launch(body, t), Ints((4,)), assume=["0 <= t < 4"])
    assert report and "assuming: 0 <= t < 4" in str(report)
    assert json.loads(report.to_json())["kernels"][0]["assumptions"] == ["0 <= t < 4"]


@pytest.mark.parametrize(
    ("dtype", "other", "expected"),
    [("int8", 200, "refuted: ref-bounds"), ("uint8", -1, "proved"), ("int32", 300.0, "unknown: ref-bounds")],
)
def test_a_masked_lane_gets_its_value_in_the_type_of_the_ref(dtype, other, expected):
    def kernel(ids, x, out):
        out[...] = x[pltriton.load(ids.at[:], mask=jnp.arange(8) < 4, other=other).astype(jnp.int32)]

    fn = pl.pallas_call(kernel, f32(8), compiler_params=pltriton.CompilerParams())
    assert outcome(fn, Ints((8,), 0, 15, dtype=dtype), f32(256)) == expected


@pytest.mark.parametrize(
    ("row", "expected"), [(lambda: 0, "refuted: parallel-race"), (lambda: pl.program_id(0), "proved")]
)
def test_stores_to_an_output_in_global_memory_are_compared(row, expected):
    def kernel(out):
        out[row()] = jnp.zeros(128, jnp.float32)

    spec = pl.BlockSpec(memory_space=plgpu.GMEM)
    fn = pl.pallas_call(kernel, f32(4, 128), grid=(2,), out_specs=spec, compiler_params=plgpu.CompilerParams())
    assert outcome(fn) == expected
