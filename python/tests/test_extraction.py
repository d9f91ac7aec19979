"""Finding kernels, and following tables to them."""

import functools
import json
import tomllib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

import gridproof
from gridproof import Ints
from helpers import TILE, checks, copy_block, core_mesh, f32, gather_blocks, having, i32, look_up, outcome

PROVED, OUT_OF_BOUNDS, UNDECIDED = "proved", "refuted: block-bounds", "unknown: block-bounds"
MESH = AbstractMesh((2,), ("x",), axis_types=(AxisType.Auto,))


def shifted(x, by=1, **options):
    spec = pl.BlockSpec(TILE, lambda i: (i, 0))
    shifted_spec = pl.BlockSpec(TILE, lambda i: (i + by, 0))
    options = {"grid": (x.shape[0] // 8,), "in_specs": [shifted_spec], "out_specs": spec} | options
    return pl.pallas_call(copy_block, f32(*x.shape), **options)(x)


def in_backward_pass(kernel):
    fn = jax.custom_vjp(lambda x: x)
    fn.defvjp(lambda x: (x, None), lambda _, g: (kernel(g),))
    return jax.grad(lambda x: fn(x).sum())


def in_tangent(kernel):
    fn = jax.custom_jvp(lambda x: x)
    fn.defjvp(lambda primals, tangents: (primals[0], kernel(*tangents)))
    return lambda x: jax.jvp(fn, (x,), (x,))


def in_batching_rule(kernel):
    fn = jax.custom_batching.custom_vmap(lambda x: x)
    fn.def_vmap(lambda _, __, x: (kernel(x[0])[None], True))
    return lambda x: jax.vmap(fn)(x[None])


NESTINGS = {
    "jit": jax.jit,
    "remat": jax.checkpoint,
    "vmap": lambda f: lambda x: jax.vmap(jax.vmap(f))(jnp.broadcast_to(x, (2, 3, *x.shape))),
    "scan": lambda f: lambda x: lax.scan(lambda c, _: (f(c), None), x, length=3),
    "while": lambda f: lambda x: lax.while_loop(lambda c: c.sum() < 9, f, x),
    "while test": lambda f: lambda x: lax.while_loop(lambda c: f(c).sum() < 9, jnp.exp, x),
    "cond": lambda f: lambda x: lax.cond(x.sum() > 0, jnp.exp, f, x),
    "platform": lambda f: lambda x: lax.platform_dependent(x, tpu=f, default=jnp.exp),
    "shard_map": lambda f: jax.shard_map(f, mesh=MESH, in_specs=P("x"), out_specs=P("x"), check_vma=False),
    "linear solve": lambda f: lambda x: lax.custom_linear_solve(lambda v: v, x, lambda _, b: f(b)),
    "run_state": lambda f: pl.run_state(lambda ref: ref.set(f(ref[...]))),
    "custom_vjp": in_backward_pass,
    "custom_jvp": in_tangent,
    "custom_vmap": in_batching_rule,
    "deep": lambda f: jax.jit(jax.checkpoint(NESTINGS["scan"](NESTINGS["cond"](in_backward_pass(jax.jit(f)))))),
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_kernels_are_found_under_any_nesting(nest):
    assert outcome(nest(functools.partial(shifted, by=0)), f32(32, 128)) == PROVED
    assert outcome(nest(shifted), f32(32, 128)) == OUT_OF_BOUNDS


def test_an_exported_kernel_is_unknown():
    exported = jax.export.export(jax.jit(shifted), platforms=["tpu"])(f32(32, 128))
    assert outcome(lambda x: jax.jit(exported.call)(shifted(x, 0)), f32(32, 128)) == "unknown: ref-bounds"


def test_equal_launches_give_one_spec_and_different_ones_do_not():
    specs = gridproof.extract(lambda x: shifted(shifted(shifted(x, 0), 0), 1), f32(32, 128))
    assert [spec.name for spec in specs] == ["copy_block", "copy_block#2"]
    same_kernel = jax.jit(look_up)
    assert outcome(lambda a, b: (same_kernel(a), same_kernel(b)), np.arange(4), np.arange(4) + 1) == OUT_OF_BOUNDS


def test_a_finding_points_at_the_index_map():
    [finding] = having("refuted", gridproof.check(shifted, f32(32, 128)))
    assert finding["location"]["file"].endswith("test_extraction.py")
    assert finding["location"]["line"] == shifted.__code__.co_firstlineno + 2
    assert finding["counterexample"]["steps"] == [[3]]


def test_vmapped_axes_are_parallel():
    fn = functools.partial(shifted, by=0, compiler_params=pltpu.CompilerParams(dimension_semantics=["arbitrary"]))
    [spec] = gridproof.extract(jax.vmap(fn), f32(3, 32, 128))
    assert tomllib.loads(spec.to_toml())["dimension_semantics"] == ["parallel", "arbitrary"]


def test_floor_division_reads_as_written():
    [spec] = gridproof.extract(lambda: gather_blocks(lambda i: (i // 2 + i % 3) // 2))
    assert ": ((i // 2 + i % 3) // 2, 0)" in spec.to_toml()


def test_an_output_that_nobody_reads_is_waived():
    def both(x):
        specs = [pl.BlockSpec(TILE, lambda i: (i, 0)), pl.BlockSpec(TILE, lambda i: (i % 2, 0))]
        return pl.pallas_call(lambda *_: None, [x, x], grid=(4,), out_specs=specs)()

    x = f32(32, 128)
    assert outcome(lambda: both(x)) == "refuted: coverage revisit"
    assert outcome(lambda: jax.jit(lambda: both(x))()[0]) == PROVED
    assert outcome(lambda: jax.debug.print("{}", both(x)[1])) == "refuted: coverage revisit"


IN_RANGE = Ints((4,), 0, 3)
TABLES = {
    "known": (lambda t: t, np.array([3, 0, 2, 2]), PROVED),
    "known, bad": (lambda t: t, np.array([3, 0, 4, 2]), OUT_OF_BOUNDS),
    "folded": (lambda t: jnp.argsort(jnp.cumsum(t)), np.array([9, -7, 8, 1]), PROVED),
    "folded, bad": (lambda t: jnp.argsort(t) + 1, np.array([9, -7, 8, 1]), OUT_OF_BOUNDS),
    "filled": (lambda _: jnp.full(4, 3), i32(), PROVED),
    "filled, bad": (lambda _: jnp.full(4, 4), i32(), OUT_OF_BOUNDS),
    "range": (lambda t: t, IN_RANGE, PROVED),
    "range, bad": (lambda t: t, Ints((4,), -1, 3), OUT_OF_BOUNDS),
    "reshaped": (lambda t: t.T.reshape(-1), Ints((2, 2), 0, 3), PROVED),
    "broadcast": (lambda t: jnp.broadcast_to(t, (4,)), Ints((), 0, 3), PROVED),
    "arithmetic": (lambda t: (t + 8) // 4 - 2, Ints((4,), 0, 15), PROVED),
    "arithmetic, bad": (lambda t: (t + 8) // 4 - 2, Ints((4,), 0, 16), OUT_OF_BOUNDS),
    "cast": (lambda t: t.astype(jnp.int8).astype(jnp.int32) // 32, Ints((4,), 0, 127), PROVED),
    "cast, wraps": (lambda t: t.astype(jnp.int8).astype(jnp.int32) // 64, Ints((4,), 0, 128), OUT_OF_BOUNDS),
    "unsigned": (lambda t: jnp.minimum(t.astype(jnp.uint32), 3).astype(jnp.int32), i32(4), PROVED),
    "sliced": (lambda t: jnp.concatenate([t[:2], t[:1:-1] - 1]), Ints((4,), 1, 3), PROVED),
    "sliced, bad": (lambda t: jnp.concatenate([t[:2], t[:1:-1] - 2]), Ints((4,), 1, 3), OUT_OF_BOUNDS),
    "summed": (jnp.cumsum, Ints((4,), 0, 1), OUT_OF_BOUNDS),
    "sorted": (lambda t: jnp.minimum(jnp.diff(t), 3), Ints((5,), 0, 99, sorted=True), PROVED),
    "unsorted": (lambda t: jnp.minimum(jnp.diff(t), 3), Ints((5,), 0, 99), OUT_OF_BOUNDS),
    "unstated": (lambda t: t, i32(4), UNDECIDED),
    "unstated, clipped": (lambda t: jnp.clip(t, 0, 3), i32(4), PROVED),
    "not followed": (jnp.cumprod, IN_RANGE, UNDECIDED),
    "not followed, clipped": (lambda t: jnp.cumprod(t) % 4, i32(4), PROVED),
    "from floats": (lambda x: x.astype(jnp.int32), f32(4), UNDECIDED),
    "from a kernel": (lambda t: pl.pallas_call(copy_block, t)(t), np.arange(4, dtype=np.int32), PROVED),
    "from a loop": (lambda t: lax.fori_loop(0, 2, lambda _, x: x + 1, t), IN_RANGE, UNDECIDED),
}


@pytest.mark.parametrize(("prepare", "argument", "expected"), TABLES.values(), ids=TABLES)
def test_what_is_known_of_a_table_reaches_the_kernel(prepare, argument, expected):
    assert outcome(lambda t: look_up(prepare(t)), argument) == expected


def with_custom_vjp(fn):
    wrapped = jax.custom_vjp(fn)
    wrapped.defvjp(lambda t: (fn(t), None), lambda *_: (None,))
    return wrapped


@pytest.mark.parametrize("wrap", [jax.jit, jax.checkpoint, with_custom_vjp, jax.custom_batching.sequential_vmap])
def test_tables_pass_through_calls(wrap):
    fn = wrap(lambda t: look_up(t))
    assert (outcome(fn, IN_RANGE), outcome(fn, np.arange(1, 5))) == (PROVED, OUT_OF_BOUNDS)


def test_tables_that_a_loop_changes_are_not_taken_as_fixed():
    def carried(t):
        return lax.scan(lambda t, _: (t + 1, look_up(t)), t, length=3)

    def in_a_ref(t):
        ref = jax.new_ref(t)
        return lax.scan(lambda *_: (None, (look_up(ref[...]), ref.set(ref[...] + 1))[0]), None, length=3)

    def after_a_write(t):
        ref = jax.new_ref(t)
        ref[0] = 9
        return look_up(ref[...])

    for fn in (carried, in_a_ref, after_a_write):
        assert outcome(fn, np.arange(4)) == UNDECIDED


def test_each_row_of_a_scanned_mapped_or_sharded_table_counts():
    def sharded(t):
        return jax.shard_map(lambda t: look_up(t[0]), mesh=MESH, in_specs=P("x"), out_specs=P("x"), check_vma=False)(t)

    for fn in (functools.partial(lax.map, look_up), jax.vmap(look_up), sharded):
        assert outcome(fn, np.array([[0, 1, 2, 3], [3, 3, 3, 3]])) == PROVED
        assert outcome(fn, np.array([[0, 1, 2, 3], [3, 3, 3, 4]])) == OUT_OF_BOUNDS


def test_a_kernel_under_a_test_of_its_table_is_no_false_alarm():
    def guarded(test):
        return outcome(lambda t: lax.cond(test(t), look_up, lambda _: jnp.zeros((32, 128)), t), Ints((4,), 0, 9))

    assert guarded(lambda t: t.max() < 4) == PROVED
    assert guarded(lambda t: t.max() < 5) == OUT_OF_BOUNDS
    assert guarded(lambda t: t.max() < 0) == UNDECIDED
    assert guarded(lambda t: jnp.sort(t)[3] < 4) == UNDECIDED


def test_a_fault_that_no_table_avoids_is_refuted():
    assert outcome(lambda t: gather_blocks(lambda i, ids: ids[i] % 2 + 4, t), i32(4)) == OUT_OF_BOUNDS


def test_an_unknown_names_the_table_and_says_what_to_state():
    [unstated] = having("unknown", gridproof.check(lambda page_ids: look_up(page_ids), i32(4)))
    assert "`page_ids`" in unstated["reason"] and "Ints(" in unstated["reason"]
    [computed] = having("unknown", gridproof.check(lambda t: look_up(jnp.cumprod(t)), i32(4)))
    assert "`cumprod`" in computed["reason"] and 'assume=["0 <= table_0 <' in computed["reason"]


def test_assumptions_name_arguments_or_operands():
    assert outcome(lambda ids: look_up(ids - 1), i32(4), assume=["1 <= ids <= 4"]) == PROVED
    assert outcome(lambda ids: look_up(ids - 1), i32(4), assume=["1 <= ids <= 5"]) == OUT_OF_BOUNDS
    assert outcome(lambda t: look_up(jnp.sort(t)), i32(4), assume={"copy_block": ["0 <= table_0 < 4"]}) == PROVED
    assert outcome(lambda t: look_up(jnp.sort(t)), i32(4), assume=["0 <= table_0"]) == UNDECIDED
    assert outcome(lambda t: look_up(jnp.sort(t) + 1), i32(4), assume=["-1 <= table_0_source < 3"]) == PROVED
    assert outcome(lambda t: look_up(jnp.sort(t) + 1), i32(4), assume=["-1 <= table_0_source < 4"]) == UNDECIDED


def scatter_blocks(ids):
    grid_spec = pltpu.PrefetchScalarGridSpec(1, (4,), out_specs=pl.BlockSpec(TILE, lambda i, ids: (ids[i], 0)))
    return pl.pallas_call(lambda *_: None, f32(32, 128), grid_spec=grid_spec)(ids.reshape(-1))


def test_order_and_distinctness():
    assert outcome(scatter_blocks, IN_RANGE) == "refuted: coverage revisit"
    assert outcome(scatter_blocks, Ints((4,), 0, 3, sorted=True)) == "refuted: coverage"
    assert outcome(scatter_blocks, Ints((2, 2), 0, 3, sorted=True)) == "refuted: coverage revisit"
    assert outcome(scatter_blocks, Ints((2, 2), 0, 3, distinct=True)) == PROVED


def test_symbolic_sizes_are_parameters():
    [n] = jax.export.symbolic_shape("n")
    assert outcome(functools.partial(shifted, by=0), f32(8 * n, 128)) == PROVED
    [finding] = having("refuted", gridproof.check(functools.partial(shifted, by=0), f32(n, 128)))
    assert finding["rule"] == "coverage" and finding["counterexample"]["params"]["n"] % 8

    [m] = jax.export.symbolic_shape("m", constraints=["m <= 4"])
    for size, expected in ((m, PROVED), (n, OUT_OF_BOUNDS)):
        assert outcome(lambda x: gather_blocks(lambda i: i, steps=x.shape[0]), f32(size)) == expected
    assert outcome(lambda t, x: look_up(t, x.shape[0]), Ints((4,), 0, n - 1), f32(n)) == PROVED


def test_a_symbolic_grid_with_a_table_and_a_symbolic_block():
    def fn(ids, whole):
        pl.pallas_call(lambda _: None, [], in_specs=[pl.BlockSpec(memory_space=pl.ANY)])(whole)
        return look_up(ids)

    [n] = jax.export.symbolic_shape("n", constraints=["n <= 1000"])
    for whole in (f32(8), f32(n)):
        assert [outcome(fn, Ints((n,), 0, most), whole) for most in (3, 4)] == [PROVED, OUT_OF_BOUNDS]


def test_a_dynamic_grid():
    def fn(steps, x):
        return shifted(x, 0, grid=(steps,), input_output_aliases={0: 0})

    assert outcome(fn, Ints((), 0, 4), f32(32, 128)) == PROVED
    assert outcome(fn, Ints((), 0, 5), f32(32, 128)) == OUT_OF_BOUNDS


def test_64_bit_indices():
    def wide(scale):
        return lambda: gather_blocks(lambda i: i.astype(jnp.int64) * scale * scale)

    with jax.enable_x64():
        assert outcome(wide(1)) == PROVED
        # In 32 bits the product wraps to 0, which is in bounds.
        assert outcome(wide(2**16)) != PROVED
        assert outcome(look_up, np.array([0, 1, 2, 2**32])) != PROVED
        # Here it would wrap to a block that is out of bounds.
        assert outcome(lambda: gather_blocks(lambda i: i.astype(jnp.int64) * 2**30 // 2**30)) == UNDECIDED


def test_64_bit_arithmetic_on_tables():
    def scaled(by):
        return lambda t: look_up((t.astype(jnp.int64) * by * by + jnp.arange(2)).astype(jnp.int32))

    def in_a_loop(t):
        return lax.fori_loop(0, 2, lambda i, _: look_up((t + i).astype(jnp.int32)), jnp.zeros((16, 128), "float32"))

    with jax.enable_x64():
        for fn in (scaled(1), in_a_loop):
            assert [outcome(fn, Ints((2,), 0, top)) for top in (2, 3)] == [PROVED, OUT_OF_BOUNDS]
        assert outcome(scaled(2**16), Ints((2,), 0, 2)).startswith("unknown")


def test_tables_under_nested_vmaps():
    fn = jax.vmap(jax.vmap(look_up))
    assert [outcome(fn, Ints((2, 3, 4), 0, top)) for top in (3, 4)] == [PROVED, OUT_OF_BOUNDS]


def test_assumptions_are_about_the_values_of_an_unsigned_table():
    def fn(t):
        return look_up(jnp.minimum(t.astype(jnp.int32).ravel(), 3))

    table, scalar = (jax.ShapeDtypeStruct(shape, jnp.uint32) for shape in ((2,), ()))
    assert outcome(fn, table, assume=["t < 9", "is_distinct(t)"]) == PROVED
    assert outcome(fn, table, assume=["t[0] < 9", "t[1] < t[0]"]) == PROVED
    assert outcome(fn, scalar, assume=["t < 9"]) == PROVED
    assert outcome(fn, table, assume=["t >= 0"]) == OUT_OF_BOUNDS
    with pytest.raises(ValueError, match="compare neighbours"):
        outcome(fn, table, assume=["is_sorted(t)"])


def test_a_symbolic_bound_stays_within_a_narrow_type():
    [n] = jax.export.symbolic_shape("n")
    assert outcome(lambda t: look_up(t.astype(jnp.int32), 128), Ints((4,), 0, n, dtype="int8")) == PROVED


def test_an_index_map_that_is_not_followed_is_unknown():
    [check] = having("unknown", gridproof.check(lambda: gather_blocks(lambda i: jnp.sqrt(i).astype(jnp.int32))))
    assert check["rule"] == "block-bounds" and "test_extraction.py" in check["reason"]


def test_empty_arrays():
    assert outcome(pl.pallas_call(copy_block, f32(0, 128)), f32(0, 128)) == PROVED


def test_a_spec_file_gets_the_same_verdicts(tmp_path, capfd):
    [spec] = gridproof.extract(scatter_blocks, IN_RANGE)
    (path := tmp_path / "spec.toml").write_text(spec.to_toml())
    assert gridproof._native.main([], ["gridproof", "check", "--format", "json", str(path)]) == 1
    assert json.loads(capfd.readouterr().out)["kernels"][0]["checks"] == checks(
        gridproof.check(scatter_blocks, IN_RANGE)
    )


@pytest.mark.parametrize("in_axes", [(0, None), (1, 0)])
def test_a_division_that_vmap_has_rearranged(in_axes):
    def quotients(a, b):
        return jax.vmap(jnp.floor_divide, in_axes)(a, b)[0]

    a, b = (np.array([9, 0]), np.array([1, 9])) if in_axes[1] is None else (np.array([[0, 0], [9, 0]]), np.ones((2, 2)))
    assert quotients(a, b.astype(int)).max() == 9
    assert outcome(lambda zero: look_up(quotients(a + zero, b.astype(int))), Ints((), 0, 0)) == OUT_OF_BOUNDS
    assert outcome(lambda zero: look_up(quotients(a + zero, b.astype(int)), 10), Ints((), 0, 0)) == PROVED


def test_a_function_that_returns_nothing_still_has_its_outputs_checked():
    def forgets_to_return(ids):
        jax.jit(scatter_blocks)(ids)

    assert outcome(forgets_to_return, IN_RANGE) == "refuted: coverage revisit"


def test_a_kernel_under_a_test_of_its_size_is_no_false_alarm():
    def guarded(limit, x):
        def kernel():
            return gather_blocks(lambda i: i, steps=x.shape[0])[:8]

        return lax.cond(jnp.int32(x.shape[0]) <= limit, kernel, lambda: jnp.zeros(TILE))

    x = f32(*jax.export.symbolic_shape("n"))
    assert [outcome(functools.partial(guarded, n), x) for n in (4, 5)] == [PROVED, OUT_OF_BOUNDS]


@pytest.mark.parametrize("semantics", ["core_parallel", pltpu.PARALLEL])
def test_every_spelling_of_a_parallel_axis(semantics):
    options = {"out_specs": pl.BlockSpec(), "compiler_params": pltpu.CompilerParams(dimension_semantics=[semantics])}
    spec = pl.pallas_call(lambda _: None, f32(*TILE), grid=(2,), **options)
    assert outcome(spec) == "refuted: parallel-race"


def test_a_kernel_may_close_over_a_ref():
    def fn(row):
        ref = jax.new_ref(jnp.zeros(TILE))

        def kernel():
            pltpu.sync_copy(ref.at[0], ref.at[row])

        pl.kernel(kernel, (), mesh=core_mesh())()
        return ref[...]

    assert [outcome(functools.partial(fn, n), device="TPU v6e") for n in (7, 8)] == [PROVED, "refuted: ref-bounds"]
