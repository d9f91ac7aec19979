"""Small programs on either side of each rule's line."""

import functools

import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from gridproof._jax import release
from helpers import TILE, check_indices, checks, copy_block, f32, gpu_kernel, pltriton

SAFE, UNSAFE = True, False


def judge(rule, safe, report):
    verdicts = {check["verdict"] for check in checks(report) if check["rule"] == rule}
    assert (verdicts and report.verdict == "proved") if safe else "refuted" in verdicts, str(report)


def ordered(*semantics):
    return {"compiler_params": pltpu.CompilerParams(dimension_semantics=semantics)}


ON_TRITON = {"on_triton": True}
REVISITABLE = {"mode": pl.Buffered(1, revisit=pl.RevisitMode.ANY)}
BY_ELEMENT = {"block": (pl.Element(8), pl.Element(128))}

#: The rule, the verdict, the array's rows, the grid, the row of the output's block, and any other options.
BLOCKED = {
    "reduction innermost": ("revisit", SAFE, 32, (4, 3), lambda i, k: i, {}),
    "reduction outermost": ("revisit", UNSAFE, 32, (3, 4), lambda k, i: i, {}),
    "extra step clamped": ("revisit", SAFE, 512, (65,), lambda i: jnp.minimum(i, 63), {}),
    "extra step wrapped": ("revisit", UNSAFE, 512, (65,), lambda i: i % 64, {}),
    "shared over a row's end": ("revisit", SAFE, 24, (2, 2), lambda i, j: i + j, {}),
    "diagonals": ("revisit", UNSAFE, 32, (2, 3), lambda i, j: i + j, {}),
    "revisits allowed": ("revisit", SAFE, 32, (3, 4), lambda k, i: i, REVISITABLE),
    "aliased": ("revisit", SAFE, 32, (3, 4), lambda k, i: i, {"input_output_aliases": {0: 0}}),
    "a block a core": ("parallel-race", SAFE, 16, (2, 2), lambda p, k: p, ordered("parallel", "arbitrary")),
    "cores share blocks": ("parallel-race", UNSAFE, 16, (2, 2), lambda p, k: k, ordered("parallel", "arbitrary")),
    "parallel last": ("parallel-prefix", UNSAFE, 16, (1, 2), lambda k, p: p, ordered("arbitrary", "parallel")),
    "windows half overlap": ("window-overlap", UNSAFE, 16, (3,), lambda i: 8 * (i % 2) + 4 * (i // 2), BY_ELEMENT),
    "last block overhangs": ("block-bounds", SAFE, 20, (3,), lambda i: i, {}),
    "reads one ahead": ("block-bounds", UNSAFE, 24, (3,), lambda i: i, {"source": lambda i: i + 1}),
    "reads a negative block": ("block-bounds", UNSAFE, 32, (4,), lambda i: i, {"source": lambda i: -2}),
    "grid rounded down": ("coverage", UNSAFE, 20, (2,), lambda i: i, {}),
    "a tile and a half": ("tpu-tiling", UNSAFE, 48, (4,), lambda i: i, {"block": (12, 128)}),
    "a block but no grid": ("grid-free", UNSAFE, 16, (), lambda: 0, {}),
    "eight rows on Triton": ("triton-pow2", SAFE, 24, (3,), lambda i: i, ON_TRITON),
    "six rows on Triton": ("triton-pow2", UNSAFE, 24, (4,), lambda i: i, {"block": (6, 128), **ON_TRITON}),
}


@pytest.mark.parametrize(("rule", "safe", "rows", "grid", "row", "options"), BLOCKED.values(), ids=BLOCKED)
def test_blocks(rule, safe, rows, grid, row, options):
    def call(source=row, block=TILE, mode=None, on_triton=False, **rest):
        rest |= {"compiler_params": pltriton.CompilerParams()} if on_triton else {}
        read = pl.BlockSpec(block, lambda *step: (source(*step), 0))
        written = pl.BlockSpec(block, lambda *step: (row(*step), 0), pipeline_mode=mode)
        return pl.pallas_call(copy_block, f32(rows, 128), grid=grid, in_specs=[read], out_specs=written, **rest)

    judge(rule, safe, check_indices(call(**options), f32(rows, 128)))


def on_one_cluster(body, shape=(8,), cluster=(), scratch=(), **params):
    """The report on `body(x, *scratch)`. The last axis of the cluster is named "last"."""
    layout = {"cluster": cluster, "cluster_names": ("first", "last")[2 - len(cluster) :]}
    params = plgpu.CompilerParams(**params)
    kernel = gpu_kernel(lambda x, _, *rest: body(x, *rest), f32(8), scratch, compiler_params=params, **layout)
    return check_indices(kernel, f32(*shape))


HALVED = {"collective_axes": "last", "leader_tracked": plgpu.CopyPartition.PARTITIONED(0)}
MULTICAST = {"collective_axes": "last"}
PAIRS_IN_LARGER_CLUSTERS = release.has("PairIsLastAxis")

#: The rule, the verdict, the array, the part that is loaded, the buffer, the cluster, and the copy's options.
LOADS = {
    "128 rows halved": ("partition", SAFE, (128, 64), ..., (64, 64), (2,), HALVED),
    "127 rows halved": ("partition", UNSAFE, (127, 64), ..., (63, 64), (2,), HALVED),
    "quartered": ("partition-pair", UNSAFE, (128, 64), ..., (32, 64), (4,), HALVED),
    "two pairs": ("partition-pair", PAIRS_IN_LARGER_CLUSTERS, (128, 64), ..., (64, 64), (2, 2), HALVED),
    "2 rows to 4 blocks": ("multicast", SAFE, (2, 64), ..., (2, 64), (4,), MULTICAST),
    "6 rows to 4 blocks": ("multicast", UNSAFE, (6, 64), ..., (6, 64), (4,), MULTICAST),
    "largest box": ("tma-box", SAFE, (512, 64), (slice(256), slice(32)), (256, 32), (), {}),
    "a row more": ("tma-box", UNSAFE, (512, 64), (slice(257), slice(32)), (257, 32), (), {}),
    "even rows": ("tma-step", UNSAFE, (64, 32), slice(0, 64, 2), (32, 32), (), {}),
}


@pytest.mark.parametrize(("rule", "safe", "shape", "part", "buffer", "cluster", "options"), LOADS.values(), ids=LOADS)
def test_loads(rule, safe, shape, part, buffer, cluster, options):
    def body(x, smem, barrier):
        plgpu.copy_gmem_to_smem(x if part is ... else x.at[part], smem, barrier, **options)

    judge(rule, safe, on_one_cluster(body, shape, cluster, [plgpu.SMEM(buffer, jnp.float32), plgpu.Barrier()]))


@pytest.mark.parametrize(
    ("safe", "shape"), [(SAFE, (128, 64)), (UNSAFE, (127, 64)), (SAFE, (3, 128, 64)), (UNSAFE, (4, 127, 64))]
)
def test_halved_prefetches(safe, shape):
    def body(x):
        plgpu.async_prefetch(x.at[1] if len(shape) == 3 else x, **HALVED)

    judge("partition", safe, on_one_cluster(body, shape, (2,), lowering_semantics=plgpu.LoweringSemantics.Lane))


def arrive_and_wait(barrier):
    plgpu.barrier_arrive(barrier)
    plgpu.barrier_wait(barrier)


#: The rule, the verdict, the shape of the barrier array, and a chain of indices into it.
BARRIERS = {
    "slice": ("barrier-stride", SAFE, 4, [slice(1, 2)]),
    "strided": ("barrier-stride", UNSAFE, 4, [slice(0, 4, 2)]),
    "strided, of one": ("barrier-stride", UNSAFE, 4, [slice(1, 2, 2)]),
    "column": ("barrier-stride", SAFE, (2, 4), [(slice(None), 2), 1]),
    "strided row": ("barrier-stride", UNSAFE, (2, 4), [(1, slice(None, None, 2)), 1]),
    "one past the end": ("barrier-bounds", UNSAFE, 4, [4]),
    "negative": ("barrier-bounds", UNSAFE, 4, [-1]),
    "too many": ("barrier-count", UNSAFE, 33, [0]),
}


@pytest.mark.parametrize(("rule", "safe", "shape", "chain"), BARRIERS.values(), ids=BARRIERS)
def test_barriers(rule, safe, shape, chain):
    if isinstance(shape, tuple) and not release.has("BarriersHaveAxes"):
        pytest.skip("an array of barriers has one axis in this JAX")

    def body(_, barriers):
        arrive_and_wait(functools.reduce(lambda view, index: view.at[index], chain, barriers))

    judge(rule, safe, on_one_cluster(body, scratch=[plgpu.Barrier(num_barriers=shape)]))


@pytest.mark.parametrize(("safe", "stride"), [(SAFE, 1), (UNSAFE, 2)])
def test_barriers_in_a_scope_and_a_loop(safe, stride):
    def each_in_turn(barriers):
        lax.fori_loop(0, 4, lambda k, _: arrive_and_wait(barriers.at[pl.ds(k, 1, stride)]), None)

    judge("barrier-stride", safe, on_one_cluster(lambda _: pl.run_scoped(each_in_turn, plgpu.Barrier(num_barriers=4))))
