"""Integers that a kernel keeps, moves or hands on. Each is proved on an array that just fits, and on no less."""

import contextlib

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

from gridproof import Ints
from helpers import TILE, check_indices, copy_block, f32, gpu_kernel, having, i32, look_up, outcome, scratch_option

SMEM, HBM = pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec(memory_space=pl.ANY)
CASES = {}


def case(rows, *tables, **options):
    """Registers a function of the number of rows and of the tables."""

    def register(launch):
        CASES[launch.__name__] = launch, rows, tables, {"device": "TPU v6e"} | options

    return register


def on_rows(body, rows, *tables, scratch=(), grid=(), spec=SMEM):
    """`body` gets the tables, an output in SMEM and the scratch."""
    specs = {"in_specs": [spec] * len(tables), "out_specs": SMEM}
    return pl.pallas_call(body, i32(rows), grid=grid, scratch_shapes=scratch, **specs)(*tables)


def cells(count):
    return pltpu.SMEM((count,), jnp.int32)


@case(3)
def a_ring_slot_lasts_between_steps(rows):
    def body(out, slot):
        slot[0] = jnp.where((pl.program_id(0) == 0) | (slot[0] == 2), 0, slot[0] + 1)
        out[slot[0]] = 1

    return on_rows(body, rows, scratch=[cells(1)], grid=(1000,))


@case(40, Ints((2,), 0, 40), assume=["sum(t) <= 40"])
def two_carries_keep_their_sum(rows, t):
    def body(run, out):
        def piece(state):
            at, left = state
            size = jnp.minimum(left, 3)
            out[at + size - 1] = 1
            return at + size, left - size

        lax.while_loop(lambda state: state[1] > 0, piece, (run[0], run[1]))

    return on_rows(body, rows, t)


@case(100, Ints((12,), 0, 100), assume=["sum(t) <= 100"])
def a_carry_adds_up_a_table(rows, t):
    def body(sizes, out):
        def group(g, end):
            end += sizes[g]

            @pl.when(end > 0)
            def _():
                out[end - 1] = g

            return end

        lax.fori_loop(0, 12, group, 0)

    return on_rows(body, rows, t)


@case(51, Ints((7,), 0, 50, sorted=True))
def two_cells_describe_one_run(rows, t):
    def body(starts, out, note):
        note[0], note[1] = 0, 0

        @pl.loop(0, 6)
        def _(s):
            out[note[0] + note[1]] = s
            note[0], note[1] = starts[s], starts[s + 1] - starts[s]

    return on_rows(body, rows, t, scratch=[cells(2)])


@case(30, Ints((4,), 0, 29))
def a_table_is_copied_in(rows, t):
    def body(far, out, near):
        pltpu.sync_copy(far, near)
        out[near[3]] = 1

    return on_rows(body, rows, t, scratch=[cells(4)], spec=HBM)


@case(6, Ints((1,), 1, 18))
def the_body_fills_what_a_pipeline_reads(rows, t):
    def body(count, x, out, owner):
        @pl.loop(0, count[0])
        def _(tile):
            owner[tile] = tile // 3

        block = pl.BlockSpec(TILE, lambda tile: (owner[tile], 0))
        own = pl.BlockSpec(TILE, lambda _: (0, 0))
        pltpu.emit_pipeline(copy_block, grid=(count[0],), in_specs=[block], out_specs=[own])(x, out)

    call = pl.pallas_call(body, f32(*TILE), in_specs=[SMEM, HBM], out_specs=HBM, scratch_shapes=[cells(18)])
    return call(t, jnp.zeros((8 * rows, 128)))


def planned(plan, *tables, length=8):
    return on_rows(plan, length, *tables)


@case(15)
def a_kernel_plans_for_the_next(rows):
    def plan(order):
        @pl.loop(0, 8)
        def _(k):
            order[7 - k] = 2 * k

    return look_up(planned(plan), rows)


@case(13, Ints((8,), 0, 5))
def a_plan_is_made_from_an_argument(rows, t):
    def plan(given, order):
        for k in range(8):
            order[k] = given[7 - k] + k

    return look_up(planned(plan, t), rows)


@case(21, Ints((8,), 0, 5))
def a_plan_goes_through_the_host_and_two_kernels(rows, t):
    def double(given, out):
        @pl.loop(0, 8)
        def _(k):
            out[k] = 2 * given[k]

    return look_up(planned(double, jnp.sort(planned(double, t))), rows)


@case(23)
def a_sparse_core_gathers_rows(rows):
    def body(x, out, near):
        pltpu.sync_copy(x.at[lax.iota(jnp.int32, 8) * 3 + 1], near)
        pltpu.sync_copy(near, out)

    mesh = plsc.VectorSubcoreMesh(core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=1)
    scratch = scratch_option(pl.kernel, [pltpu.VMEM(TILE, jnp.int32)])
    return pl.kernel(body, i32(*TILE), mesh=mesh, **scratch)(jnp.zeros((rows, 128), jnp.int32))


@case(3, Ints((64,), 0, 9), device="B200")
def a_counter_runs_over_stolen_steps(rows, t):
    def body(sizes, out, ring):
        @plgpu.dynamic_scheduling_loop(("tile",), init_carry=0)
        def _(step, carry):
            ring[lax.rem(carry, 3)] = jnp.zeros(128)
            return carry + jnp.minimum(sizes[step.index[0]], 1)

    return gpu_kernel(body, f32(128), [plgpu.SMEM((rows, 128), jnp.float32)], grid=(64,), grid_names=("tile",))(t)


@pytest.mark.parametrize("name", CASES)
def test_it_is_proved_and_refuted_on_one_row_less(name):
    launch, rows, tables, options = CASES[name]

    def report(rows):
        return check_indices((lambda t: launch(rows, t)) if tables else lambda: launch(rows), *tables, **options)

    assert (safe := report(rows)), str(safe)
    findings = having("refuted", short := report(rows - 1))
    assert findings and {finding["rule"] for finding in findings} <= {"ref-bounds", "block-bounds"}, str(short)


def test_entries_that_a_kernel_leaves_alone_are_unknown_to_the_next():
    def plan(order):
        @pl.loop(0, 7)
        def _(k):
            order[k] = 0

    [check] = having("unknown", check_indices(lambda: look_up(planned(plan))))
    assert "is computed by `pallas_call` at test_kernel_state.py" in check["reason"]
    assert outcome(lambda: look_up(planned(plan)[:7])) == "proved"


def test_a_plan_with_no_formula_keeps_its_range():
    def plan(given, order):
        for k in range(8):
            order[k] = lax.fori_loop(0, k, lambda j, slot: (slot + given[j] * slot + 1) % 4, 0)

    assert outcome(lambda t: look_up(planned(plan, t), 4), Ints((8,), 0, 5)) == "proved"
    assert outcome(lambda t: look_up(planned(plan, t), 3), Ints((8,), 0, 5)) == "unknown: block-bounds"


def test_a_plan_of_several_steps_is_not_taken_for_its_first():
    def plan(order):
        for k in range(8):
            order[k] = pl.program_id(0)

    assert outcome(lambda: look_up(on_rows(plan, 8, grid=(9,)))) == "unknown: block-bounds"


def test_what_is_assumed_of_one_kernel_decides_nothing_of_the_next():
    def plan(given, order):
        for k in range(8):
            order[k] = given[k]

    report = check_indices(lambda t: look_up(planned(plan, t)), Ints((8,), 0, 9), assume={"plan": ["given < 4"]})
    assert report.verdict == "unknown"
    assert outcome(lambda t: look_up(planned(plan, t)), Ints((8,), 0, 9), assume=["t < 4"]) == "proved"


def test_a_plan_is_what_the_interpreter_computes():
    def plan(given, order):
        @pl.loop(0, 8)
        def _(k):
            order[k] = jnp.where(given[k] > k, -given[k] // 2, abs(given[7 - k] - 3) ^ k)

        order[given[0]] += 5

    values = np.array([2, 5, 0, 4, 1, 3, 5, 0], np.int32)
    wanted = np.asarray(pl.pallas_call(plan, i32(8), in_specs=[SMEM], out_specs=SMEM, interpret=True)(values))
    facts = [f"t[{k}] == {value}" for k, value in enumerate(values)]
    assert outcome(lambda t: look_up(planned(plan, t) - wanted, 1), Ints((8,), 0, 5), assume=facts) == "proved"


def test_a_table_is_not_read_while_its_copy_is_in_flight():
    def body(far, out, near, done):
        copy = pltpu.make_async_copy(far, near, done)
        copy.start()
        out[near[0]] = 1
        copy.wait()

    def fn(t):
        return on_rows(body, 30, t, scratch=[cells(4), pltpu.SemaphoreType.DMA], spec=HBM)

    [check] = having("unknown", check_indices(fn, Ints((4,), 0, 29)))
    assert "may still be in flight" in check["reason"]


def test_inline_code_costs_only_the_checks_on_its_own_refs():
    def fn(shift):
        def body(out, given, other):
            plgpu.inline_mgpu(arg_types=(plgpu.RefType(),))(lambda *_: None)(given)
            other[lax.axis_index("b") + shift] = jnp.zeros(128)

        scratch = [plgpu.SMEM((4, 128), jnp.float32)] * 2
        return check_indices(gpu_kernel(body, f32(128), scratch, grid=(4,), grid_names=("b",)), device="H100")

    assert len(having("unknown", fn(0))) == 1 and not having("refuted", fn(0))
    assert [finding["rule"] for finding in having("refuted", fn(1))] == ["ref-bounds"]


def test_many_loops_in_a_row_are_proved():
    def body(t, out):
        def step(_, slot):
            out[slot] = 1
            return jnp.where(slot + t[0] >= 5, 0, slot + t[0])

        slot = 0
        for _ in range(60):
            slot = lax.fori_loop(0, 4, step, slot)

    assert outcome(lambda t: on_rows(body, 5, t), Ints((1,), 0, 4)) == "proved"


@pytest.mark.parametrize(("end", "verdict"), [(24, "proved"), (32, "refuted")])
def test_a_row_that_is_read_only_to_be_discarded_is_out_of_bounds_in_jax_too(end, verdict):
    """Reduced from tokamax's `gmm_v2`, which keeps the last partial sublane of a tile."""

    def body(ends, tile, partial):
        partial[...] = jnp.where(ends[0] % 8 == 0, 0, tile[ends[0] // 8])

    specs = [SMEM, pl.BlockSpec(memory_space=pltpu.VMEM)]
    call = pl.pallas_call(body, f32(*TILE), in_specs=specs, interpret=pltpu.InterpretParams())
    args = np.array([end], np.int32), jnp.zeros((4, *TILE))
    assert check_indices(call, *args).verdict == verdict
    with pytest.raises(Exception, match="Out-of-bounds") if verdict == "refuted" else contextlib.nullcontext():
        call(*args).block_until_ready()
    pltpu.reset_tpu_interpret_mode_state()
