"""`uninitialized` and `unwritten`: each kernel with a slip is refuted, and the same kernel without it is proved."""

import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

import gridproof
from gridproof import Ints
from helpers import ORDER_RULES, TILE, copy_block, core_mesh, f32, gpu_kernel, having, pltriton, scratch_option, summary

ANYWHERE, SMEM = pl.BlockSpec(memory_space=pl.ANY), pl.BlockSpec(memory_space=pltpu.SMEM)
ROWS = pl.BlockSpec(TILE, lambda i, *_: (i, 0))


def outcome(fn, *args, **options):
    return summary(gridproof.check(fn, *args, **{"require": "all", "allow": ORDER_RULES, **options}))


def row_sums(starts=lambda i, k: k == 0, ends=lambda i, k: k == pl.num_programs(1) - 1, keep=None):
    def kernel(x, out, total):
        i, k = pl.program_id(0), pl.program_id(1)
        pl.when(starts(i, k))(lambda: total.__setitem__(..., jnp.zeros(TILE)))
        total[...] += keep(x[...], k * 128 + lax.broadcasted_iota("int32", TILE, 1)) if keep else x[...]
        pl.when(ends(i, k))(lambda: out.__setitem__(..., total[...]))

    def fn(x):
        grid, spec = (x.shape[0] // 8, pl.cdiv(x.shape[1], 128)), pl.BlockSpec(TILE, lambda i, k: (i, k))
        scratch = [pltpu.VMEM(TILE, "float32")]
        out = f32(x.shape[0], 128)
        return pl.pallas_call(kernel, out, grid=grid, in_specs=[spec], out_specs=ROWS, scratch_shapes=scratch)(x)

    return fn


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "proved"),
        ({"starts": lambda i, k: k == 1}, "proved"),
        ({"starts": lambda i, k: i == 1}, "refuted: uninitialized"),
        ({"starts": lambda i, k: k < 0}, "refuted: uninitialized"),
        ({"ends": lambda i, k: k == pl.num_programs(1)}, "refuted: unwritten"),
    ],
)
def test_an_accumulator(options, expected):
    assert outcome(row_sums(**options), f32(16, 384)) == expected


def test_an_accumulator_for_all_sizes():
    shape = jax.export.symbolic_shape("8 * m, 128 * k", constraints=["m <= 1000", "k <= 1000"])
    assert outcome(row_sums(), f32(*shape)) == "proved"
    assert outcome(row_sums(starts=lambda i, k: k == 1), f32(*shape)) == "refuted: uninitialized"


def three_ways(x, at):
    return lax.select_n(jnp.int32(at >= 100) + jnp.int32(at >= 300), x, -x, jnp.zeros(TILE))


def by_bits(x, at):
    return (lax.bitcast_convert_type(x, "int32") & jnp.where(at < 300, -1, 0)).astype("float32")


@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        (lambda x, at: jnp.where(at < 300, x, 0), "proved"),
        (lambda x, at: jnp.concatenate([x[:, :44], jnp.zeros((8, 84))], 1), "proved"),
        (three_ways, "proved"),
        (by_bits, "proved"),
        (None, "refuted: uninitialized"),
        (lambda x, at: jnp.where(at <= 300, x, 0), "refuted: uninitialized"),
        (lambda x, at: x * (at < 300), "refuted: uninitialized"),
        (lambda x, at: jnp.where(at < 300, x + x.sum(1, keepdims=True), 0), "refuted: uninitialized"),
        (lambda x, at: jnp.where(at < 300, x + x.sum(0), 0), "proved"),
        (lambda x, at: jnp.where(at < 300, x @ jnp.ones((128, 128)), 0), "refuted: uninitialized"),
        (lambda x, at: jnp.where(at < 300, x, 0) + lax.empty(TILE, "float32"), "unknown: uninitialized"),
    ],
)
def test_padding(keep, expected):
    assert outcome(row_sums(keep=keep), f32(16, 300)) == expected


def test_a_finding_names_the_elements_and_both_lines_and_a_remedy():
    report = gridproof.check(row_sums(starts=lambda i, k: k < 0), f32(16, 384))
    [finding] = having("refuted", report)
    example = finding["counterexample"]
    assert (example["elements"], example["steps"], example["read_from"]["name"]) == (
        [[0, 8], [0, 128]],
        [[0, 2]],
        "total",
    )
    assert finding["location"]["line"] == example["read_from"]["location"]["line"] + 1
    assert "pl.when(pl.program_id(1) == 0)" in finding["remedies"][0]
    assert "the garbage is read from `total` here" in str(report)


@pytest.mark.parametrize("options", [{"starts": lambda i, k: k < 0}, {"ends": lambda i, k: k < 0}, {}])
def test_a_replay_shows_the_nan_and_the_page_has_a_picture(options, tmp_path):
    [spec] = gridproof.extract(row_sums(**options), f32(16, 300 if not options else 384))
    (tmp_path / "kernel.toml").write_text(spec.to_toml())
    command = [sys.executable, "-m", "gridproof", "check", "kernel.toml", "--replay", "out", "--html", "page.html"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode == 1
    [script] = (tmp_path / "out").glob("*.py")
    assert (
        "AssertionError: NaN at ["
        in subprocess.run([sys.executable, script], capture_output=True, text=True, check=False).stderr
    )
    assert "The hatched elements, [0:8, " in (tmp_path / "page.html").read_text()


def first_rows(x, **options):
    """Stores the first 8 of 16 rows."""
    return pl.pallas_call(copy_block, f32(16, 128), grid=(1,), in_specs=[ROWS] * len(x), out_specs=ROWS, **options)(*x)


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda y: y, "refuted: coverage"),
        (lambda y: y[:8], "proved"),
        (lambda y: y[:9], "refuted: coverage"),
        (lambda y: (y[:8], y.sum()), "refuted: coverage"),
        (lambda y: jnp.tanh(y).T[:, :8], "proved"),
        (lambda y: y.reshape(2, 8, 128)[0], "proved"),
        (lambda y: y.reshape(8, 2, 128)[:, 0], "refuted: coverage"),
        (lambda y: jnp.split(y, 2)[0], "proved"),
        (lambda y: jnp.split(y, 2)[1], "refuted: coverage"),
        (lambda y: y.sum(1)[:8], "proved"),
        (lambda y: jnp.concatenate([jnp.zeros(TILE), y])[:16], "proved"),
        (lambda y: jnp.where(jnp.arange(16)[:, None] < 8, y, 0), "proved"),
        (lambda y: jnp.where(jnp.arange(16)[:, None] < 8, 0, y), "refuted: coverage"),
        (lambda y: y * (jnp.arange(16)[:, None] < 8), "refuted: coverage"),
        (lambda y: y.at[8:].set(0), "unknown: coverage"),
        (lambda y: (y @ jnp.ones((128, 128)))[:8], "unknown: coverage"),
        (lambda y: y @ jnp.ones((128, 128)), "refuted: coverage"),
    ],
)
def test_an_output_is_followed_into_its_caller(use, expected):
    assert outcome(lambda x: use(first_rows([x])), f32(16, 128)) == expected


def test_one_kernel_with_two_uses_is_checked_for_each():
    launch = jax.jit(lambda x: first_rows([x]))
    assert outcome(lambda x: (launch(x), launch(x + 1)[:8]), f32(16, 128)) == "refuted: coverage"


def test_an_output_that_aliases_an_empty_array_starts_as_garbage():
    def fn(x, make):
        return first_rows([make((16, 128), "float32"), x], input_output_aliases={0: 0})

    assert outcome(lambda x: fn(x, jnp.zeros), f32(16, 128)) == "proved"
    assert outcome(lambda x: fn(x, lax.empty), f32(16, 128)) == "refuted: coverage"
    assert outcome(lambda x: first_rows([lax.empty(x.shape, x.dtype)])[:8], f32(16, 128)) == "unknown: uninitialized"


def ragged(sizes, x):
    def kernel(sizes, x, out):
        pl.loop(0, sizes[0] + sizes[1])(lambda row: pltpu.sync_copy(x.at[row], out.at[row]))

    return pl.pallas_call(kernel, x, in_specs=[SMEM, ANYWHERE], out_specs=ANYWHERE)(sizes, x)


RAGGED = ragged, Ints((2,), 0, 8), f32(16, *TILE)


def test_the_statement_of_what_matters_is_offered_and_suffices():
    [finding] = having("refuted", gridproof.check(*RAGGED))
    assert finding["rule"] == "unwritten" and 'matters=["out[:sum(sizes)]"]' in finding["remedies"][0]
    assert outcome(*RAGGED, matters=["out[:sum(sizes)]"]) == "proved"
    assert outcome(*RAGGED, matters={"kernel": "out[:sizes[0] + sizes[-1] + 1]"}) == "refuted: unwritten"


@pytest.mark.parametrize(
    ("matters", "error"),
    [
        ("other[:1]", "names no output"),
        ("out[0]", "slices with no step"),
        ("out[:n]", "`n` is no int32 argument"),
        ("out[:sizes[2]]", "out of range"),
        ("out[:8 // 0]", "positive constant"),
        ("out[:2147483647 + 1]", "does not fit"),
        ("out[:, :, :, :]", "more slices"),
        ("out[:" + "1 + " * 3000 + "1]", "at most 400"),
    ],
)
def test_a_bad_statement_is_refused(matters, error):
    with pytest.raises(ValueError, match=error):
        gridproof.check(*RAGGED, matters=[matters])


def test_garbage_in_an_index_or_a_seed():
    def fn(x, use, *, sets):
        def kernel(x, out, cell):
            if sets:
                cell[0] = 1
            out[...] = use(x, cell[0])

        return pl.pallas_call(kernel, f32(*TILE), scratch_shapes=[pltpu.SMEM((1,), "int32")])(x)

    def seeded(_, seed):
        pltpu.prng_seed(seed)
        return pltpu.prng_random_bits(TILE).astype("float32")

    for use in (lambda x, at: x[at % 2], seeded):
        verdicts = [outcome(lambda x: fn(x, use, sets=sets), f32(2, *TILE)) for sets in (True, False)]  # noqa: B023
        assert verdicts == ["proved", "refuted: uninitialized"]


def test_a_revisited_block_is_not_reloaded_from_its_alias():
    def kernel(x, first, out):
        pl.when(pl.program_id(0) == 0)(lambda: copy_block(first, out))
        out[...] += x[...]

    own = pl.BlockSpec(TILE, lambda k, i: (i, 0))
    call = pl.pallas_call(
        kernel, f32(32, 128), grid=(2, 4), in_specs=[own, own], out_specs=own, input_output_aliases={1: 0}
    )
    assert outcome(call, f32(32, 128), f32(32, 128)) == "refuted: uninitialized"


@pytest.mark.parametrize(("stride", "expected"), [(8, "proved"), (0, "refuted: parallel-race unwritten")])
def test_two_cores_store_their_own_slices(stride, expected):
    def body(x, out):
        rows = pl.ds(lax.axis_index("core") * stride, 8)
        pltpu.sync_copy(x.at[rows], out.at[rows])

    def fn(x):
        return pl.kernel(body, f32(16, 128), mesh=core_mesh(), **scratch_option(pl.kernel, ()))(x)

    assert outcome(fn, f32(16, 128), device="TPU v5p") == expected


@pytest.mark.parametrize(("steps", "expected"), [(5, "proved"), (4, "refuted: unwritten"), (6, "refuted: ref-bounds")])
def test_gpu_copies_may_overhang_but_must_cover(steps, expected):
    def body(out, tile):
        tile[...] = jnp.zeros(tile.shape)
        plgpu.copy_smem_to_gmem(tile, out.at[pl.ds(lax.axis_index("row") * 64, 64)])

    call = gpu_kernel(body, f32(300, 128), [plgpu.SMEM((64, 128), "float32")], grid=(steps,), grid_names=("row",))
    assert outcome(call, device="H100") == expected


@pytest.mark.parametrize(
    ("grid", "index_map", "expected"),
    [
        ((4,), lambda i: (i, 0), "proved"),
        ((2,), lambda i: (i, 0), "refuted: unwritten"),
        ((2, 4), lambda k, i: (i, 0), "refuted: revisit"),
        ((5,), lambda i: (i, 0), "refuted: block-bounds ref-bounds"),
    ],
)
def test_a_gpu_pipeline_gets_the_block_rules(grid, index_map, expected):
    def body(x, out):
        specs = [plgpu.BlockSpec((64, 128), index_map)]
        plgpu.emit_pipeline(lambda _, a, b: copy_block(a, b), grid=grid, in_specs=specs, out_specs=specs)(x, out)

    assert outcome(gpu_kernel(body, f32(256, 128)), f32(256, 128), device="H100") == expected


@pytest.mark.parametrize("garbage_thread", [0, 1])
def test_the_order_of_two_threads_is_not_taken_from_their_numbers(garbage_thread):
    def body(x, out, unset, done):
        thread = lax.axis_index("thread")
        pl.when(thread == 0)(lambda: plgpu.barrier_wait(done))
        pl.when(thread == garbage_thread)(lambda: copy_block(unset, out))
        pl.when(thread != garbage_thread)(lambda: copy_block(x, out))
        pl.when(thread == 1)(lambda: plgpu.barrier_arrive(done))

    scratch = [plgpu.SMEM((128,), "float32"), plgpu.Barrier(num_arrivals=1)]
    call = gpu_kernel(body, f32(128), scratch, num_threads=2, thread_name="thread")
    assert outcome(call, f32(128), device="H100").startswith("unknown: uninitialized")


@pytest.mark.parametrize(
    ("other", "stored", "expected"),
    [(0.0, 100, "proved"), (None, 100, "refuted: uninitialized"), (0.0, 99, "refuted: unwritten")],
)
def test_triton_masks(other, stored, expected):
    def kernel(x, out):
        at = jnp.arange(128)
        row = pltriton.load(x.at[at], mask=at < 100, other=other)
        pltriton.store(out.at[at], row - row.sum(), mask=at < stored)

    # A hole is certain only once every program has run.
    spec, rows = pl.BlockSpec((None, 100), lambda i: (i, 0)), 64 if stored < 100 else 1 << 20
    call = pl.pallas_call(
        kernel,
        f32(rows, 100),
        grid=(rows,),
        in_specs=[spec],
        out_specs=spec,
        compiler_params=pltriton.CompilerParams(),
    )
    assert outcome(call, f32(rows, 100)) == expected


@pytest.mark.parametrize(("rows", "noted"), [(20, True), (16, False), (32, False)])
def test_an_unread_tail_is_only_noted(rows, noted):
    report = gridproof.check(
        pl.pallas_call(copy_block, f32(16, 128), grid=(2,), in_specs=[ROWS], out_specs=ROWS), f32(rows, 128)
    )
    [kernel] = json.loads(report.to_json())["kernels"]
    assert report.verdict == "proved" and any("from 16 to 20" in note for note in kernel.get("notes", ())) == noted


def test_a_waived_fault_does_not_come_back_under_a_new_id():
    def kernel(x, out):
        pl.when(pl.program_id(0) == 0)(lambda: out.__setitem__(..., jnp.zeros(TILE)))
        out[...] += x[...]

    own = pl.BlockSpec(TILE, lambda k, i: (i, 0))
    call = pl.pallas_call(kernel, f32(32, 128), grid=(2, 4), in_specs=[own], out_specs=own)
    assert gridproof.check(call, f32(32, 128), allow=["revisit"]).verdict == "proved"
    assert outcome(lambda x: first_rows([x]), f32(16, 128), allow=["coverage"]) == "proved"
    assert outcome(*RAGGED, allow=["coverage"]) == "proved"
