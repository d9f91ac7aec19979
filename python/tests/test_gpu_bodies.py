"""Stores, masks, copies and barriers in Triton and Mosaic GPU kernels."""

import functools

import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from helpers import check_indices, f32, gpu_kernel, having, i32, outcome, pltriton

PROVED, RACE = "proved", "refuted: parallel-race"


def triton(kernel, size=32, **options):
    """The outcome of `kernel(out, i)` for four programs that each see all of `out`."""
    call = pl.pallas_call(lambda out: (kernel(out, pl.program_id(0)), None)[1], f32(size), grid=(4,), **options)
    return outcome(call, device="A100")


def masked_store(out, start, limit):
    lanes = start + jnp.arange(8)
    pltriton.store(out.at[lanes], jnp.zeros(8), mask=lanes < limit)


TRITON = {
    "disjoint": (lambda out, i: out.at[pl.ds(8 * i, 8)].set(jnp.zeros(8)), PROVED),
    "overlapping": (lambda out, i: out.at[pl.ds(7 * i, 8)].set(jnp.zeros(8)), RACE),
    "whole": (lambda out, i: out.set(jnp.zeros(32)), RACE),
    "first program only": (lambda out, i: pl.when(i == 0)(lambda: out.set(jnp.zeros(32))), PROVED),
    "masked apart": (lambda out, i: masked_store(out, 7 * i, 7 * i + 7), PROVED),
    "masked too little": (lambda out, i: masked_store(out, 7 * i, 7 * i + 8), RACE),
    "masked tail": (lambda out, i: masked_store(out, 9 * i, 32), PROVED),
    "tail masked too little": (lambda out, i: masked_store(out, 9 * i, 33), "refuted: ref-bounds"),
    "atomic": (lambda out, i: pltriton.atomic_add(out, 0, 1.0), PROVED),
    "atomic and plain": (lambda out, i: (pltriton.atomic_add(out, 0, 1.0), out.at[i].set(0.0)), RACE),
    "never stored": (lambda out, i: None, PROVED),
}


@pytest.mark.parametrize(("kernel", "expected"), TRITON.values(), ids=TRITON)
def test_triton_stores(kernel, expected):
    assert triton(kernel) == expected


def test_triton_does_not_clip_the_last_block():
    blocks = {"size": 30, "out_specs": pl.BlockSpec((8,), lambda i: (i,))}
    assert triton(lambda out, _: out.set(jnp.zeros(8)), **blocks) == "refuted: ref-bounds"
    assert triton(lambda out, i: masked_store(out, 0, 30 - 8 * i), **blocks) == PROVED


def test_stores_under_a_lock_are_no_false_alarm():
    def kernel(lock, out):
        lax.while_loop(lambda _: pltriton.atomic_cas(lock, 0, 1) == 1, lambda _: None, None)
        out[...] += 1
        pltriton.atomic_xchg(lock, (), 0)

    assert outcome(pl.pallas_call(kernel, [i32(), f32(8)], grid=(4,))) == "unknown: parallel-race"


def test_an_input_and_the_output_that_aliases_it_are_one_array():
    def kernel(x, out):
        x[pl.program_id(0)] = 0.0
        out[pl.program_id(0) + 1] = 1.0

    fn = pl.pallas_call(kernel, f32(8), grid=(4,), input_output_aliases={0: 0})
    assert outcome(fn, f32(8), device="A100") != PROVED


def mosaic(body, *scratch, **options):
    """`body(x, out, *scratch)` on two blocks."""
    fn = gpu_kernel(body, f32(256, 64), scratch, grid=(2,), grid_names=("block",), **options)
    return fn, f32(256, 64)


def slab(rows=64):
    return plgpu.SMEM((rows, 64), jnp.float32)


@pytest.mark.parametrize(("stride", "expected"), [(64, PROVED), (32, RACE)])
def test_blocks_copy_out_to_their_own_rows(stride, expected):
    def body(_, out, smem):
        plgpu.copy_smem_to_gmem(smem, out.at[pl.ds(stride * lax.axis_index("block"), 64)])

    assert outcome(*mosaic(body, slab())) == expected


def test_the_blocks_of_a_cluster_are_different_programs():
    def body(axes, _, out, smem):
        plgpu.copy_smem_to_gmem(smem, out.at[pl.ds(64 * lax.axis_index(axes), 64)])

    pair = {"cluster": (2,), "cluster_names": ("pair",)}
    assert outcome(*mosaic(functools.partial(body, ("block", "pair")), slab(), **pair)) == PROVED
    assert outcome(*mosaic(functools.partial(body, "block"), slab(), **pair)) == RACE


def test_program_id_in_a_cluster_counts_blocks_and_not_clusters():
    def body(_, __, barriers):
        plgpu.barrier_arrive(barriers.at[pl.program_id(0)])

    assert outcome(*mosaic(body, plgpu.Barrier(num_barriers=2))) == PROVED
    assert outcome(*mosaic(body, plgpu.Barrier(num_barriers=2), cluster=(2,), cluster_names=("pair",))) != PROVED


def test_reductions_and_predicates_keep_copies_from_racing():
    def storing(options):
        return mosaic(lambda _, out, smem: plgpu.copy_smem_to_gmem(smem, out.at[:64], **options()), slab())

    assert outcome(*storing(dict)) == RACE
    assert outcome(*storing(lambda: {"reduction_op": "add"})) == PROVED
    assert outcome(*storing(lambda: {"predicate": lax.axis_index("block") == 1})) == PROVED


def test_stores_that_a_semaphore_orders_are_no_false_alarm():
    def body(_, out, smem):
        done = pl.get_global(plgpu.SemaphoreType.REGULAR)
        pl.semaphore_wait(done, lax.axis_index("block"))
        plgpu.copy_smem_to_gmem(smem, out.at[:64])
        plgpu.wait_smem_to_gmem(0)
        pl.semaphore_signal(done)

    assert outcome(*mosaic(body, slab())) == "unknown: parallel-race"


def by_warp(_, __, barriers):
    def each_warp():
        plgpu.barrier_arrive(barriers.at[4 * lax.axis_index("thread") + lax.axis_index("warp")])

    pl.core_map(plgpu.WarpMesh(axis_name="warp"))(each_warp)


def until_the_data_says_so(x, _, barriers):
    def step(k):
        plgpu.barrier_wait(barriers.at[lax.rem(k, 3)])
        return jnp.where(k == 5, 0, k + 1)

    lax.while_loop(lambda k: x[0, 0] > 0, step, 0)


def given_to_a_copy(x, _, barriers):
    pl.run_scoped(lambda smem: plgpu.copy_gmem_to_smem(x.at[:64], smem, barriers.at[lax.axis_index("block")]), slab())


@pytest.mark.parametrize(
    ("body", "needed", "with_fewer"),
    [(by_warp, 8, "refuted"), (until_the_data_says_so, 3, "unknown"), (given_to_a_copy, 2, "refuted")],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_barrier_indices(body, needed, with_fewer):
    def having_barriers(count):
        return mosaic(body, plgpu.Barrier(num_barriers=count), num_threads=2, thread_name="thread")

    assert outcome(*having_barriers(needed)) == PROVED
    assert outcome(*having_barriers(needed - 1)) == f"{with_fewer}: barrier-bounds"


def test_only_a_copy_that_fills_with_zeros_may_leave_its_array():
    def loading(**options):
        def body(x, _, smem, barrier):
            plgpu.copy_gmem_to_smem(x.at[pl.ds(224 * lax.axis_index("block"), 64)], smem, barrier, **options)

        return mosaic(body, slab(), plgpu.Barrier())

    assert outcome(*loading()) == PROVED
    assert outcome(*loading(oob_mode=plgpu.OOBFillMode.PROMISE_IN_BOUNDS)) == "refuted: ref-bounds"


def test_too_much_shared_memory():
    assert outcome(*mosaic(lambda *_: None, slab(1024))) == "refuted: smem"


REFUSED = {
    "mma-barrier": (lambda _, __, barrier: plgpu.tcgen05_commit_arrive(barrier), plgpu.Barrier()),
    "copy-space": (lambda x, out, _: plgpu.copy_smem_to_gmem(x, out), plgpu.Barrier()),
    "ref-bounds": (lambda _, __, smem: smem[pl.ds(60, 8)], slab()),
}


@pytest.mark.parametrize("rule", REFUSED)
def test_what_jax_refuses_is_a_finding_at_the_users_line(rule):
    [finding] = having("refuted", check_indices(*mosaic(*REFUSED[rule])))
    assert (finding["rule"], finding["location"]["line"]) == (rule, REFUSED[rule][0].__code__.co_firstlineno)


@pytest.mark.parametrize(("sharing", "expected"), [(1, PROVED), (2, RACE)])
def test_the_stores_of_a_gpu_pipeline(sharing, expected):
    def kernel(out):
        row = lax.axis_index("row") // sharing
        blocks = [plgpu.BlockSpec((64, 64), lambda j: (row, j))]
        plgpu.emit_pipeline(lambda _, block: block.set(jnp.zeros((64, 64))), grid=(4,), out_specs=blocks)(out)

    def fn():
        return gpu_kernel(kernel, f32(256, 256), grid=(4,), grid_names=("row",))()

    assert outcome(fn, device="H100") == expected
