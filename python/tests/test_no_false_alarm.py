"""Kernels that are right, or may be, and that a careless extraction would refute or refuse."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

from four_rows import ANYWHERE, by_step, fill, launch, nothing, write_row
from gridproof import Ints, _devices
from gridproof._jax import pretend
from helpers import TILE, check_indices, copy_block, core_mesh, f32, outcome, pltriton, scratch_option

(N,) = jax.export.symbolic_shape("n")
OUTSIDE = np.array([9], np.int32)


def test_a_guard_that_is_not_followed_may_keep_a_pipeline_safe():
    def kernel(x, floats, out):
        i = pl.program_id(0)

        @pl.when(i < floats[0].astype(jnp.int32))
        def _():
            spec = pl.BlockSpec(TILE, lambda j: (i, j))
            pltpu.emit_pipeline(copy_block, grid=(2,), in_specs=[spec], out_specs=[spec])(x, out)

    in_specs = [ANYWHERE, pl.BlockSpec(memory_space=pltpu.SMEM)]
    fn = pl.pallas_call(kernel, f32(16, 256), grid=(3,), in_specs=in_specs, out_specs=ANYWHERE)
    assert outcome(fn, f32(16, 256), f32(1), device="TPU v6e") == "unknown: block-bounds"


def test_a_test_that_is_not_followed_may_keep_a_launch_safe():
    def fn(sizes):
        def step(_, row):
            return None, lax.cond(row[1], lambda: launch(write_row, row[0][None]), nothing)

        return lax.scan(step, None, (jnp.arange(8), jnp.cumsum(jnp.sort(sizes) + 1) <= 4))[1]

    assert check_indices(fn, Ints((8,), 0, 3)).verdict != "refuted"


def scanned(count):
    return lax.scan(lambda c, _: (c, launch(write_row, OUTSIDE)), 0, length=count)[1]


def looped(count):
    return lax.fori_loop(0, count, lambda *_: launch(write_row, OUTSIDE), nothing())


def branched(count):
    return lax.cond(count > 0, lambda: launch(by_step, grid=(5,)), nothing)


@pytest.mark.parametrize("count", [0, 1])
def test_only_a_launch_that_happens_is_refuted(count):
    expected = "refuted: ref-bounds" if count else "unknown: ref-bounds"
    assert outcome(lambda: scanned(count)) == expected
    for fn in (looped, branched):
        assert [outcome(fn, count), outcome(fn, Ints((), -3, count))] == [expected] * 2


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (lambda x: x.sum() < 0, "refuted"),
        (lambda x: (x * x).sum() < 0, "unknown"),
        (lambda x: jnp.sort(x)[0] > x[1], "unknown"),
    ],
)
def test_a_launch_under_floats_is_refuted_only_if_some_floats_lead_to_it(test, expected):
    assert check_indices(lambda x: branched(test(x).astype(int)), f32(8)).verdict == expected


def test_a_kernel_that_is_never_launched_is_still_compiled():
    spec = pl.BlockSpec((3, 128), lambda i: (i, 0))
    call = pl.pallas_call(copy_block, f32(12, 128), grid=(4,), in_specs=[spec], out_specs=spec)
    assert outcome(lambda p, x: lax.cond(p > 0, call, lambda x: x, x), 0, f32(12, 128)) == "refuted: tpu-tiling"


def test_a_loop_is_entered_only_where_its_test_holds():
    def fn(a):
        size = jnp.int32(a.shape[0])
        return lax.fori_loop(size, 4, lambda *_: launch(write_row, size[None]), nothing())

    assert outcome(fn, f32(N)) == "proved"


def guarded_remainder(t, o):
    def step(_, row):
        fill(o, row)
        return lax.cond(t[1] > 0, lambda: jnp.minimum(row + 1, t[0] % t[1]), lambda: 0)

    lax.fori_loop(0, 8, step, 0)


def unused_quotient(t, o):
    def step(_, row):
        fill(o, row)
        return row + 3 // t[0]

    lax.fori_loop(0, t[0] + 1, step, 0)


@pytest.mark.parametrize("body", [guarded_remainder, unused_quotient])
def test_an_invariant_divides_by_zero_only_if_the_kernel_does(body):
    assert outcome(lambda t: launch(body, t), Ints((2,), 0, 3)) == "proved"


def copy_rows(start, size, guarded=False):
    def kernel(t, x, out, sem):
        @pl.when(t[1] > 0 if guarded else True)
        def _():
            pltpu.async_copy(x.at[pl.ds(t[0], t[1])], out.at[pl.ds(0, t[1])], sem).wait()

    grid_spec = pltpu.PrefetchScalarGridSpec(1, (1,), [ANYWHERE], ANYWHERE, [pltpu.SemaphoreType.DMA])
    table = jnp.stack([jnp.int32(start), jnp.int32(size)])
    return pl.pallas_call(kernel, f32(4, *TILE), grid_spec=grid_spec)(table, nothing())


@pytest.mark.parametrize("size", [0, Ints((), 0, 0), Ints((), 0, 3)])
def test_an_empty_copy_touches_nothing(size):
    assert outcome(lambda size: copy_rows(4 - size, size), size) == "proved"


@pytest.mark.parametrize("length", [3, Ints((), 3, 3), Ints((), 0, 8)])
def test_a_negative_size_matters_only_if_the_copy_is_made(length):
    assert outcome(lambda n: copy_rows(0, jnp.minimum(n - 4, 4), guarded=True), length) == "proved"
    assert outcome(lambda n: copy_rows(0, jnp.minimum(n - 4, 4)), length) == "refuted: ref-bounds"


def masked(mask):
    def step(_, e):
        return None, lax.cond(mask & (1 << e) != 0, lambda: launch(write_row, e[None]), nothing)

    return lax.scan(step, None, jnp.arange(4))[1]


@pytest.mark.parametrize(
    ("fn", "arg", "expected"),
    [
        (masked, Ints((), 0, 15), "proved"),
        (lambda log: launch(by_step, grid=(1 << log[0],)), Ints((1,), 0, 2), "proved"),
        (lambda log: launch(by_step, grid=(1 << log[0],)), Ints((1,), 0, 3), "refuted: ref-bounds"),
        (lambda log: launch(by_step, grid=(64 >> log[0],)), Ints((1,), 4, 6), "proved"),
        (jax.jit(lambda n: launch(by_step, grid=(n - 4,))), 3, "refuted: coverage"),
        (lambda n: launch(write_row, (n * 2**30 // 2**30 + 2)[None]), Ints((), 5, 5), "proved"),
    ],
)
def test_ordinary_arithmetic_is_no_spec_error(fn, arg, expected):
    assert outcome(fn, arg) == expected


@pytest.mark.parametrize(("first", "expected"), [(1, "proved"), (2, "refuted: ref-bounds")])
def test_a_sparse_core_gathers(first, expected):
    def fn(x):
        def kernel(x, out, rows):
            pltpu.sync_copy(x.at[jnp.arange(8) * 2 + first], rows)
            pltpu.sync_copy(rows, out)

        mesh = plsc.VectorSubcoreMesh(core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=1)
        return pl.kernel(kernel, f32(*TILE), mesh=mesh, **scratch_option(pl.kernel, [pltpu.VMEM(TILE, jnp.float32)]))(x)

    assert outcome(fn, f32(16, 128), device="TPU v6e") == expected


@pytest.mark.parametrize(
    ("batch", "steps", "expected"), [(4096, 2**20, "proved"), (2**20, 4096, "refuted: triton-grid")]
)
def test_triton_launches_the_axes_of_vmap_last(batch, steps, expected):
    spec, options = pl.BlockSpec((1,), lambda i: (i,)), pltriton.CompilerParams()
    call = pl.pallas_call(
        copy_block, f32(steps), grid=(steps,), in_specs=[spec], out_specs=spec, compiler_params=options
    )
    assert outcome(jax.vmap(call), f32(batch, steps), device="H100") == expected


def test_a_gpu_memory_space_makes_a_gpu_kernel():
    call = pl.pallas_call(
        lambda out: None, f32(128, 128), out_specs=plgpu.BlockSpec((128, 128), memory_space=plgpu.SMEM)
    )
    assert [outcome(call), outcome(call, device="TPU v6e")] == ["proved", "refuted: tpu-space"]


def test_a_branch_for_a_gpu_is_no_tpu_kernel():
    spec = pl.BlockSpec((2, 2), lambda i: (0, i))
    call = pl.pallas_call(copy_block, f32(2, 8), grid=(4,), in_specs=[spec], out_specs=spec)
    assert outcome(lambda x: lax.platform_dependent(x, cuda=call, default=jnp.copy), f32(2, 8)) == "proved"
    assert outcome(lambda x: lax.platform_dependent(x, tpu=call, default=jnp.copy), f32(2, 8)) == "refuted: tpu-tiling"


def bounded(rows, steps, window, **options):
    """Each step fills its window with its own number, from 1."""
    spec = pl.BlockSpec((pl.BoundedSlice(16), 128), lambda i: (pl.ds(*window(i)), 0))

    def step(_, out):
        out[...] = jnp.full(out.shape, pl.program_id(0) + 1, jnp.float32)

    def kernel(x, out):
        pltpu.emit_pipeline(step, grid=(steps,), in_specs=[spec], out_specs=[spec])(x, out)

    return pl.pallas_call(kernel, f32(rows, 128), in_specs=[ANYWHERE], out_specs=ANYWHERE, **options)


@pytest.mark.parametrize(
    ("rows", "steps", "expected"), [(40, 3, "proved"), (36, 3, "proved"), (32, 4, "refuted: block-bounds")]
)
def test_a_pipeline_cuts_its_last_slice_short(rows, steps, expected):
    assert outcome(bounded(rows, steps, lambda i: (i * 16, 16)), f32(rows, 128), device="TPU v6e") == expected


def test_slices_overlap_if_they_do_in_the_interpreter():
    """As written, the second slice ends at row 4, before the first starts. JAX may round a length up to the tile."""
    for first in (8, 4):
        window = lambda i, first=first: (first - first * i, 8 - 4 * i)  # noqa: E731
        fn = bounded(24, 2, window, input_output_aliases={0: 0})
        with pretend.to_be(_devices.find("TPU v6e")), pltpu.force_tpu_interpret_mode():
            column = np.asarray(bounded(24, 2, window, input_output_aliases={0: 0})(jnp.zeros((24, 128))))[:, 0]
        overwritten = (column[first : first + 8] != 1).any()
        assert outcome(fn, f32(24, 128), device="TPU v6e") == ("refuted: window-overlap" if overwritten else "proved")


def test_a_promise_about_a_uint32_is_about_its_value():
    def body(t, out):
        fill(out, (pl.multiple_of(t[0].astype(jnp.uint32) * 3 + jnp.uint32(2**31 + 1), 3) % 4).astype(jnp.int32))

    assert outcome(lambda t: launch(body, t), Ints((1,), 0, 3)) == "proved"


def test_the_bound_of_a_scalar_may_lie_beyond_int32():
    assert outcome(lambda a, _: launch(write_row, a.reshape(1) % 4), Ints((), 0, 4 * N), f32(N)) == "proved"


def test_a_counter_in_a_ref_is_a_counter():
    def first_row(t, x, out):
        pltpu.sync_copy(x.at[t[0]], out)

    def step(i, carried):
        flag, result = carried
        row, rows = jax.new_ref(i.reshape(1)), jnp.zeros((1, *TILE))
        return -1.0, lax.cond(
            flag > 0, lambda: pl.kernel(first_row, f32(*TILE), mesh=core_mesh())(row, rows), lambda: result
        )

    def fn(flag):
        return lax.fori_loop(0, 4, step, (flag, jnp.zeros(TILE)))[1]

    # The sketch loads its row straight from HBM.
    assert outcome(fn, f32(), device="TPU v6e", allow=["tpu-access"]) == "unknown: ref-bounds"


@pytest.mark.parametrize(
    ("at", "expected"), [(lambda: pl.program_id(0), "proved"), (lambda: 0, "refuted: parallel-race")]
)
def test_a_triton_kernel_may_store_to_a_ref_that_it_closes_over(at, expected):
    def fn(x):
        ref = jax.new_ref(jnp.zeros(8))

        def kernel(x, out):
            ref[at()] = out[pl.program_id(0)] = x[0]

        return pl.pallas_call(kernel, f32(8), grid=(8,), compiler_params=pltriton.CompilerParams())(x), ref[...]

    assert outcome(fn, f32(8)) == expected
