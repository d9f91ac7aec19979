"""The block rules, on the inner grid of `pltpu.emit_pipeline`."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from gridproof import Ints, _devices
from gridproof._jax import compat, pretend
from helpers import TILE, check_indices, copy_block, core_mesh, f32, outcome

PROVED, ARRAY, ANYWHERE = "proved", f32(32, 128), pl.BlockSpec(memory_space=pl.ANY)
TABLE, ALIASED = Ints((4,), 0, 3), {"input_output_aliases": {1: 0}}


def rows(block_row):
    return pl.BlockSpec(TILE, lambda *step: (block_row(*step), 0))


def around(kernel, *, steps=1, out_spec=ANYWHERE, **options):
    """The outcome of `kernel(table, x, out)`."""
    grid_spec = pltpu.PrefetchScalarGridSpec(1, (steps,), [ANYWHERE], out_spec)
    return outcome(pl.pallas_call(kernel, ARRAY, grid_spec=grid_spec, **options), TABLE, ARRAY, device="TPU v6e")


def pipeline(grid, source, destination, body=copy_block, **options):
    return pltpu.emit_pipeline(body, grid=grid, in_specs=[source], out_specs=[destination], **options)


IN_ORDER = rows(lambda i, *_: i)


@pytest.mark.parametrize(
    ("grid", "source", "destination", "expected"),
    [
        ((4, 2), lambda i, k: k, lambda i, k: i, PROVED),
        ((2, 4), lambda k, i: k, lambda k, i: i, "refuted: revisit"),
        ((4,), lambda i: i + 1, lambda i: i, "refuted: block-bounds"),
        ((3,), lambda i: i, lambda i: i, "refuted: coverage"),
    ],
)
def test_block_rules(grid, source, destination, expected):
    assert around(lambda _, x, out: pipeline(grid, rows(source), rows(destination))(x, out)) == expected


def test_maps_and_grids_see_the_kernel_around_them():
    def reading(t, x, out, shift=0):
        pipeline((4,), rows(lambda i: t[i] + shift), IN_ORDER)(x, out)

    def halves(_, x, out):
        half = pl.program_id(0)
        pipeline((2,), rows(lambda i: 2 * half + i), rows(lambda i: 2 * half + i))(x, out)

    def sized(extra):
        return lambda t, x, out: pipeline((t[0] + extra,), IN_ORDER, IN_ORDER)(x, out)

    assert [around(reading), around(lambda *refs: reading(*refs, 1))] == [PROVED, "refuted: block-bounds"]
    assert [around(halves, steps=n) for n in (2, 3)] == [PROVED, "refuted: block-bounds"]
    assert [around(sized(n), **ALIASED) for n in (1, 2)] == [PROVED, "refuted: block-bounds"]


def test_a_guard_around_a_pipeline_counts():
    def kernel(t, x, out):
        first = t[0]
        pl.when(first < 2)(lambda: pipeline((4,), rows(lambda i: first + 2), IN_ORDER)(x, out))

    assert around(kernel) == PROVED


def test_num_programs_in_a_map_is_that_of_the_pipeline():
    def backwards(last):
        return lambda t, x, out: pipeline((t[0] + 1,), rows(lambda i: pl.num_programs(0) - last), IN_ORDER)(x, out)

    assert [around(backwards(n), **ALIASED) for n in (1, 0)] == [PROVED, "refuted: block-bounds"]


@pytest.mark.parametrize(
    ("start", "size", "expected"),
    [(8, 5, PROVED), (9, 5, "refuted: block-bounds"), (0, 6, "refuted: block-bounds")],
)
def test_bounded_slices(start, size, expected):
    def kernel(t, x, out):
        ragged = pl.BlockSpec((pl.BoundedSlice(8), 128), lambda i: (pl.ds(i * start, t[i] + size), 0))
        pipeline((4,), ragged, IN_ORDER)(x, out)

    assert around(kernel) == expected


def test_the_body_is_read_at_each_inner_step():
    def kernel(stride, t, x, out):
        def body(_, block):
            def scoped(semaphore):
                pltpu.async_copy(x.at[0], block.at[stride * pl.program_id(0)], semaphore).wait()

            pl.run_scoped(scoped, pltpu.SemaphoreType.DMA)

        pipeline((4,), IN_ORDER, IN_ORDER, body)(x, out)

    assert [around(lambda *refs, n=n: kernel(n, *refs)) for n in (2, 3)] == [PROVED, "refuted: ref-bounds"]


def test_an_aliased_output_may_be_written_in_part():
    assert around(lambda _, *refs: pipeline((3,), IN_ORDER, IN_ORDER)(*refs), **ALIASED) == PROVED


def test_blocks_that_are_not_copied_may_be_revisited():
    def kernel(_, x, out):
        pipeline((2, 4), IN_ORDER, rows(lambda k, i: i))(x, out)

    assert around(kernel, out_spec=pl.BlockSpec(memory_space=pltpu.VMEM)) == PROVED


def test_a_value_that_changes_at_each_step_is_not_taken_as_fixed():
    def kernel(_, x, out, floats):
        order = floats[...].astype(jnp.int32)
        spec = rows(lambda i: jnp.take(order, i, mode="clip") % 4)
        pipeline((4,), spec, spec)(x, out)

    options = {"in_specs": [ANYWHERE] * 2, "out_specs": ANYWHERE, "scratch_shapes": [pltpu.VMEM((4,), jnp.float32)]}
    assert "revisit" in outcome(pl.pallas_call(kernel, ARRAY, **options), ARRAY, ARRAY, device="TPU v6e")


@pytest.mark.parametrize(("block_row", "verdict"), [(lambda i: i, "proved"), (lambda i: i + 1, "refuted")])
def test_a_pipeline_that_cores_share(block_row, verdict):
    def kernel(x, out):
        shared = {"core_axis_name": "core", "dimension_semantics": (pltpu.PARALLEL,)}
        pipeline((4,), rows(block_row), IN_ORDER, **shared)(x, out)

    def fn(x):
        return pl.kernel(kernel, ARRAY, mesh=core_mesh())(x)

    assert check_indices(fn, ARRAY, device="TPU v5p").verdict == verdict


def test_scratch_buffers_reach_the_body():
    def kernel(stride, _, x, out):
        def body(source, destination, scratch):
            scratch[stride * pl.program_id(0)] = source[0]
            copy_block(source, destination)

        run = pipeline((4,), IN_ORDER, IN_ORDER, body)
        pl.run_scoped(lambda scratch: run(x, out, scratches=[scratch]), pltpu.VMEM(TILE, jnp.float32))

    assert [around(lambda *refs, n=n: kernel(n, *refs)) for n in (2, 3)] == [PROVED, "refuted: ref-bounds"]


def test_operands_may_be_views_in_trees():
    def kernel(start, _, x, out):
        def body(sources, destination):
            destination[...] = sources["all"][...] + sources["tail"][...]

        specs = {"all": IN_ORDER, "tail": rows(lambda i: i // 2)}
        pipeline((4,), specs, IN_ORDER, body)({"all": x, "tail": x.at[start:]}, out)

    assert [around(lambda *refs, n=n: kernel(n, *refs)) for n in (16, 24)] == [PROVED, "refuted: block-bounds"]


def test_a_core_is_not_blamed_for_the_steps_of_another():
    def kernel(x, out):
        first = 2 * jax.lax.axis_index("core")

        def body(source, destination):
            destination[pl.program_id(0) - first] = source[0]

        pipeline((4,), IN_ORDER, IN_ORDER, body, core_axis_name="core", dimension_semantics=(pltpu.PARALLEL,))(x, out)

    def fn(x):
        return pl.kernel(kernel, ARRAY, mesh=core_mesh())(x)

    assert check_indices(fn, ARRAY, device="TPU v5p").verdict != "refuted"


def test_a_buffer_that_makes_its_own_copies_is_not_taken_at_its_word():
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass(frozen=True)
    class Shifted(pltpu.BufferedRef):
        def get_dma_slice(self, source, indices):
            return super().get_dma_slice(source, [index + 1 for index in indices])

    def kernel(_, x, out):
        source = Shifted.input(IN_ORDER, jnp.float32, 2)
        buffers = source, pltpu.BufferedRef.output(IN_ORDER, jnp.float32, 2)
        pl.run_scoped(lambda given: pipeline((4,), IN_ORDER, IN_ORDER)(x, out, allocations=given), buffers)

    assert around(kernel) != PROVED


def traced_whole():
    def kernel(x, out):
        pipeline((4,), IN_ORDER, IN_ORDER)(x, out)

    jaxpr = jax.make_jaxpr(pl.pallas_call(kernel, ARRAY, in_specs=[ANYWHERE], out_specs=ANYWHERE))(ARRAY)
    return "dma_start" not in str(jaxpr)


def test_each_thread_chooses_whether_pipelines_are_whole():
    entered, left = threading.Event(), threading.Event()

    def overlapping():
        with compat.whole_pipelines():
            entered.set()
            left.wait(60)
            with pretend.to_be(_devices.find("TPU v6e")):
                return traced_whole()

    with ThreadPoolExecutor() as pool:
        with compat.whole_pipelines():
            other = pool.submit(overlapping)
            entered.wait(60)
        with pretend.to_be(_devices.find("TPU v6e")):
            here = traced_whole()
        left.set()
        assert (here, other.result()) == (False, True)
