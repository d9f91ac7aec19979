"""Accesses, copies and loops in the bodies of TPU kernels."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from jax.extend.core import Primitive

from gridproof import Ints
from helpers import TILE, check_indices, core_mesh, f32, having, outcome, scratch_option

PROVED, OUTSIDE, UNDECIDED = "proved", "refuted: ref-bounds", "unknown: ref-bounds"
TABLE = Ints((4,), 0, 3)


def kernel_of(body, rows):
    """`body(table, x)` runs for four steps, and `x` has `rows` rows."""
    grid_spec = pltpu.PrefetchScalarGridSpec(1, (4,), [], [], [pltpu.VMEM((rows, 128), jnp.float32)])

    def kernel(table, x):
        body(table, x)

    return pl.pallas_call(kernel, [], grid_spec=grid_spec)


def clear(x, row):
    x[row] = jnp.zeros(128, jnp.float32)


def double(x, rows):
    x[rows] *= 2


def copy_row(source, destination, semaphore=lambda array: array.at[0], semaphores=1):
    def scoped(array):
        pltpu.async_copy(source, destination, semaphore(array)).wait()

    pl.run_scoped(scoped, pltpu.SemaphoreType.DMA((semaphores,)))


def counted(t, x):
    lax.fori_loop(0, t[0], lambda k, _: clear(x, 2 * k), None)


def strided_while(t, x):
    lax.while_loop(lambda k: k <= 3 * t[0], lambda k: (clear(x, k), k + 3)[1], 0)


def after_a_loop(t, x):
    clear(x, lax.fori_loop(0, t[1], lambda _, total: total + 5, 1))


def ring(t, x):
    lax.fori_loop(0, 1000 * t[0], lambda _, slot: (clear(x, slot), jnp.where(slot == 2, 0, slot + 1))[1], 0)


def through_run_state(t, x):
    pl.run_state(lambda ref: clear(x, ref[...]))(t[0] + 2)


def through_a_new_ref(t, x):
    clear(x, jax.new_ref(t[0] + 2)[...])


def switched(t, x):
    clear(x, lax.switch(t[0], [lambda: 1, lambda: t[0] + 5, lambda: t[0]]))


#: Each body, with the number of rows that it needs.
BODIES = {
    "program_id": (lambda t, x: double(x, pl.ds(8 * pl.program_id(0), 8)), 32),
    "num_programs": (lambda t, x: clear(x, pl.num_programs(0) - pl.program_id(0)), 5),
    "table": (lambda t, x: clear(x, t[pl.program_id(0)] + t[0]), 7),
    "stride": (lambda t, x: double(x, pl.ds(t[0], 3, 4)), 12),
    "guard": (lambda t, x: pl.when(t[0] < 2)(lambda: clear(x, t[0])), 2),
    "oversized view": (lambda t, x: double(x.at[pl.ds(t[0], 100)], slice(2)), 5),
    "add": (lambda t, x: jax.ref.addupdate(x, t[0], jnp.ones(128)), 4),
    "copy from": (lambda t, x: copy_row(x.at[t[0]], x.at[0]), 4),
    "copy to": (lambda t, x: copy_row(x.at[0], x.at[t[0]]), 4),
    "dynamic size": (lambda t, x: copy_row(x.at[pl.ds(2, t[0])], x.at[pl.ds(0, t[0])]), 5),
    "jit": (lambda t, x: jax.jit(clear)(x, t[0]), 4),
    "for": (counted, 5),
    "while": (strided_while, 10),
    "result of a loop": (after_a_loop, 17),
    "ring": (ring, 3),
    "run_state": (through_run_state, 6),
    "new_ref": (through_a_new_ref, 6),
    "switch": (switched, 7),
}


@pytest.mark.parametrize(("body", "rows"), BODIES.values(), ids=BODIES)
def test_an_array_that_just_fits_is_proved_and_a_smaller_one_is_refuted(body, rows):
    assert [outcome(kernel_of(body, size), TABLE) for size in (rows, rows - 1)] == [PROVED, OUTSIDE]


def test_a_finding_has_its_line_step_and_loop_values():
    def body(_, x):
        lax.fori_loop(0, 5, lambda k, _: clear(x, 5 * pl.program_id(0) + k), None)

    [finding] = having("refuted", check_indices(kernel_of(body, 13), TABLE))
    assert finding["location"]["line"] == clear.__code__.co_firstlineno + 1
    assert (finding["counterexample"]["steps"], finding["counterexample"]["loops"]) == ([[2]], {"k": 3})


def test_semaphores_and_tables_have_bounds_too():
    def body(semaphores, t, x):
        copy_row(x.at[0], x.at[1], lambda array: array.at[t[0]], semaphores)

    assert [outcome(kernel_of(functools.partial(body, n), 2), TABLE) for n in (4, 3)] == [PROVED, OUTSIDE]
    assert outcome(kernel_of(lambda t, x: clear(x, t[t[0] + 1]), 4), TABLE) == OUTSIDE


def test_multiple_of_is_a_claim():
    def promising(multiple):
        return kernel_of(lambda t, x: double(x, pl.ds(pl.multiple_of(8 * t[0], multiple), 8)), 32)

    assert [outcome(promising(n), TABLE) for n in (8, 16)] == [PROVED, "refuted: multiple-of"]


def test_an_index_array_is_refused_on_a_tpu():
    assert outcome(kernel_of(lambda _, x: double(x, jnp.arange(2)), 8), TABLE) == "refuted: tpu-advanced"


def test_a_value_that_is_not_followed_can_prove_but_not_refute():
    def from_floats(limit):
        return kernel_of(lambda _, x: clear(x, limit(x[0, 0].astype(jnp.int32))), 4)

    assert outcome(from_floats(lambda row: row & 3), TABLE) == PROVED
    assert outcome(from_floats(lambda row: row & 7), TABLE) == UNDECIDED
    assert outcome(from_floats(lambda row: row & 7 | 4), TABLE) == OUTSIDE


def written_later(t, x):
    clear(x, t[0])
    t[0] = 9


def written_in_a_loop(t, x):
    lax.fori_loop(0, 2, lambda k, _: (clear(x, t[0]), t.at[0].set(9 * k))[1], None)


def overwritten_by_a_copy(t, x):
    clear(x, t[0])
    pl.run_scoped(lambda other: copy_row(other, t), pltpu.SMEM((4,), jnp.int32))


def written_through_a_bitcast(t, x):
    clear(x, t[0])
    t.reshape(4, 1).bitcast(jnp.uint32)[0, 0] = jnp.uint32(1)


def written_in_a_new_ref(t, x):
    ref = jax.new_ref(t[0])
    ref[...] = 9
    clear(x, jax.ref.freeze(ref))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (written_later, OUTSIDE),
        (written_in_a_loop, OUTSIDE),
        (overwritten_by_a_copy, UNDECIDED),
        (written_through_a_bitcast, UNDECIDED),
    ],
)
def test_a_table_that_the_body_writes_is_not_taken_as_fixed(body, expected):
    assert outcome(kernel_of(body, 4), TABLE) == expected


def test_a_new_ref_holds_what_was_last_stored():
    assert outcome(kernel_of(written_in_a_new_ref, 4), TABLE) == "refuted: ref-bounds"
    assert outcome(kernel_of(written_in_a_new_ref, 10), TABLE) == "proved"


def test_a_table_that_is_also_an_output_is_not_taken_as_fixed():
    def kernel(t, same, x):
        same[0] = 9
        clear(x, t[0])

    smem = pl.BlockSpec(memory_space=pltpu.SMEM)
    options = {"in_specs": [smem], "out_specs": smem, "scratch_shapes": [pltpu.VMEM((4, 128), jnp.float32)]}
    fn = pl.pallas_call(kernel, jax.ShapeDtypeStruct((4,), jnp.int32), input_output_aliases={0: 0}, **options)
    assert outcome(fn, TABLE) == UNDECIDED


def test_a_written_table_keeps_the_bounds_that_every_store_keeps():
    def body(t, x):
        clear(x, t[0])
        t[0] = (t[0] + 1) % 4

    assert outcome(kernel_of(body, 4), TABLE) == PROVED


def test_what_holds_of_a_cell_under_a_guard_hides_nothing_outside_it():
    def body(t, x):
        def cycle(cell):
            cell[...] = jnp.where(cell[...] + 1 < t[0], cell[...] + 1, 0)

        def guarded():
            ref = jax.new_ref(0)
            cycle(ref)
            return ref[...]

        clear(x, lax.cond(t[0] > 0, guarded, lambda: 9))

    assert outcome(kernel_of(body, 4), TABLE) == OUTSIDE


def test_an_unknown_primitive_never_passes_in_silence():
    mystery = Primitive("mystery")
    mystery.multiple_results = True
    mystery.def_effectful_abstract_eval(lambda _: ([], {jax._src.state.types.WriteEffect(0)}))
    [check] = having("unknown", check_indices(kernel_of(lambda _, x: mystery.bind(x), 8), TABLE))
    assert "`mystery`" in check["reason"]


def test_an_integer_block_holds_its_own_part_of_the_array():
    def kernel(rows, x):
        clear(x, rows[1])

    spec = pl.BlockSpec((None, 2), lambda i: (i, 0), memory_space=pltpu.SMEM)
    fn = pl.pallas_call(kernel, [], grid=(2,), in_specs=[spec], scratch_shapes=[pltpu.VMEM((4, 128), jnp.float32)])
    assert outcome(fn, np.array([[9, 3], [9, 0]]), allow=["tpu-tiling"]) == PROVED
    assert outcome(fn, np.array([[9, 3], [0, 4]]), allow=["tpu-tiling"]) == OUTSIDE


def test_vmap_leaves_program_id_and_axis_names_their_meaning():
    def fn(rows, block):
        def kernel(_, x):
            clear(x, pl.program_id(0) + lax.axis_index("i"))

        scratch = [pltpu.VMEM((rows, 128), jnp.float32)]
        return pl.pallas_call(kernel, [], grid=(("i", 2),), scratch_shapes=scratch)(block)

    assert [outcome(jax.vmap(functools.partial(fn, n)), f32(5, *TILE)) for n in (3, 2)] == [PROVED, OUTSIDE]


def test_the_cores_of_a_mesh():
    def fn(rows):
        def kernel(out):
            copy_row(out.at[0], out.at[lax.axis_index("core")])

        return pl.kernel(kernel, f32(rows, 128), mesh=core_mesh())()

    assert [outcome(functools.partial(fn, n), device="TPU v5p") for n in (2, 1)] == [PROVED, OUTSIDE]


def test_a_sparsecore_loop():
    def fn(length):
        def kernel(_, x):
            @plsc.parallel_loop(8, 64, 16)
            def _(k):
                x[pl.ds(k, 8)] = jnp.zeros(8)

        mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore")
        return pl.kernel(kernel, f32(8), mesh=mesh, **scratch_option(pl.kernel, [pltpu.VMEM((length,), jnp.float32)]))()

    assert [outcome(functools.partial(fn, n), device="TPU v6e") for n in (64, 63)] == [PROVED, OUTSIDE]


def test_a_loop_over_a_symbolic_size():
    def fn(extra, x):
        def kernel(x, out):
            lax.fori_loop(0, x.shape[0] + extra, lambda k, _: copy_row(x.at[k], out.at[k]), None)

        anywhere = pl.BlockSpec(memory_space=pl.ANY)
        return pl.pallas_call(kernel, x, in_specs=[anywhere], out_specs=anywhere)(x)

    x = f32(*jax.export.symbolic_shape("n", constraints=["n <= 1000000"]), 128)
    assert [outcome(functools.partial(fn, extra), x) for extra in (0, 1)] == [PROVED, OUTSIDE]


@pytest.mark.parametrize(("inside", "rows"), [(True, 2), (False, 3)])
def test_a_carry_that_remembers_a_cycling_one(inside, rows):
    def body(t, x):
        def step(_, carried):
            slot, previous = carried
            if inside:
                clear(x, previous)
            return (slot + 1) % 5, slot

        _, previous = lax.fori_loop(1, t[0] + 1, step, (0, 0))
        clear(x, 0 if inside else previous)

    assert [outcome(kernel_of(body, n), TABLE) for n in (rows, rows - 1)] == [PROVED, OUTSIDE]


def test_loops_with_64_bit_counters():
    with jax.enable_x64():
        assert [outcome(kernel_of(strided_while, rows), TABLE) for rows in (10, 9)] == [PROVED, OUTSIDE]


def test_64_bit_carries_with_no_closed_form():
    def carrying(update, row=lambda k, carry: carry):
        return lambda t, x: lax.fori_loop(0, 9, lambda k, carry: (clear(x, row(k, carry)), update(carry))[1], 1)

    with jax.enable_x64():
        assert outcome(kernel_of(carrying(lambda slot: 1 - slot), 2), TABLE) == PROVED
        assert outcome(kernel_of(carrying(lambda n: n * 2**20, lambda k, _: k), 9), TABLE) == PROVED
        # In 32 bits it would wrap to 0, and never get past the first row.
        grows = carrying(lambda n: n * 2**16, lambda _, n: jnp.where(n > 2**16, 1, 0))
        assert outcome(kernel_of(grows, 1), TABLE).startswith("unknown")


def test_random_keys():
    def kernel(key, out):
        out[...] = jax.random.uniform(key[...], TILE)

    fn = pl.pallas_call(kernel, f32(*TILE), in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM)])
    assert outcome(lambda: fn(pltpu.to_pallas_key(jax.random.key(0)))) == PROVED
