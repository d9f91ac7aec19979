"""Whether offsets and sizes fit a TPU's tiles."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from fitting import ANY, SMEM, check, fits
from gridproof import Ints
from helpers import f32, having


def carried(use):
    lax.fori_loop(0, 2, lambda _, offset: (use(offset), offset + 128)[1], 0)


def sliced(offsets, use, shape=(256, 512), dtype="float32"):
    """`offsets` calls its second argument with each offset, and may read the table that is its first."""

    def kernel(table, x, hbm, out):
        offsets(table, lambda offset: use(x, hbm, out, offset))

    def fn(table, x):
        return pl.pallas_call(kernel, x, grid=(2,), in_specs=[SMEM, pl.BlockSpec(), ANY])(table, x, x)

    return fn, Ints((2,), min=128, max=128), jax.ShapeDtypeStruct(shape, dtype)


def load(index):
    def use(x, _, out, offset):
        value = x[index(offset)]
        out[tuple(map(slice, value.shape))] = value

    return use


def copy(index):
    def use(_, hbm, out, offset):
        def body(buffer):
            pltpu.sync_copy(part, buffer)
            out[tuple(map(slice, buffer.shape))] = buffer[...]

        part = hbm.at[index(offset)]
        pl.run_scoped(body, pltpu.VMEM(part.shape, part.dtype))

    return use


def lanes(size):
    return lambda offset: (slice(None), pl.ds(offset, size))


def rows(size):
    return lambda offset: (pl.ds(offset, size), slice(None))


def by_step(scale):
    return lambda _, use: use(pl.program_id(0) * scale)


REFUTED, UNDECIDED = "refuted: tpu-alignment", "undecided: tpu-alignment"


@pytest.mark.parametrize(
    ("offsets", "loaded", "copied"),
    [
        (by_step(128), "proved", "proved"),
        (by_step(64), REFUTED, REFUTED),
        (lambda _, use: use(64), "proved", REFUTED),
        (lambda _, use: [use(64 * k) for k in range(5)], "proved", REFUTED),
        (lambda _, use: pl.loop(0, 2, unroll=True)(lambda k: use(64 * k)), "proved", REFUTED),
        (lambda _, use: pl.loop(0, 256, step=128)(use), "proved", "proved"),
        (lambda table, use: use(table[0]), REFUTED, REFUTED),
        (lambda table, use: use(table[0] // 128 * 128), "proved", "proved"),
        (lambda table, use: use(pl.multiple_of(table[0], 128)), "proved", "proved"),
        (lambda table, use: use(pl.multiple_of(table[0], 64)), REFUTED, REFUTED),
        (lambda table, use: [pl.multiple_of(offset := table[0], 128), use(offset)], REFUTED, REFUTED),
        (lambda _, use: carried(use), REFUTED, REFUTED),
        (lambda _, use: use(pl.program_id(0) << 7), UNDECIDED, UNDECIDED),
    ],
)
def test_a_lane_offset_must_be_visibly_aligned(offsets, loaded, copied):
    assert [fits(*sliced(offsets, use(lanes(128)))) for use in (load, copy)] == [loaded, copied]


@pytest.mark.parametrize(
    ("use", "scale", "array", "expected"),
    [
        (copy(lanes(64)), 128, {}, REFUTED),
        (copy(rows(8)), 8, {}, "proved"),
        (copy(rows(8)), 4, {}, REFUTED),
        (copy(rows(12)), 8, {}, REFUTED),
        (copy(rows(1)), 1, {}, UNDECIDED),
        (copy(rows(3)), 5, {"shape": (256, 128)}, "proved"),
        (copy(rows(1)), 1, {"shape": (256, 128), "dtype": "bfloat16"}, REFUTED),
        (load(rows(8)), 4, {}, REFUTED),
        (load(rows(1)), 1, {}, "proved"),
        (load(rows(8)), 3, {"shape": (256, 128)}, "proved"),
        (load(rows(1)), 1, {"dtype": "bfloat16"}, REFUTED),
        (load(rows(16)), 16, {"dtype": "bfloat16"}, "proved"),
    ],
)
def test_rows_and_sizes_depend_on_the_type_and_the_width(use, scale, array, expected):
    assert fits(*sliced(by_step(scale), use, **array)) == expected


def test_a_tile_of_a_narrow_type_may_be_taller_on_a_newer_chip():
    kernel = sliced(by_step(8), load(rows(8)), dtype="bfloat16")
    assert [fits(*kernel, device=device) for device in ("TPU v5e", "TPU 7x")] == ["proved", UNDECIDED]


def test_a_promise_is_suggested_only_where_it_is_proved():
    [hidden] = having("refuted", check(*sliced(lambda _, use: carried(use), load(lanes(128)))))
    assert "`pl.multiple_of(offset, 128)`" in hidden["remedies"][0]
    [wrong] = having("refuted", check(*sliced(by_step(64), load(lanes(128)))))
    assert "starts at 64 on axis 1 at step (1,)" in wrong["message"] and "remedies" not in wrong


def test_the_promise_that_is_suggested_is_the_largest_that_holds():
    def by_eights(_, use):
        lax.fori_loop(0, 4, lambda _, offset: (use(offset), offset + 8)[1], 0)

    [finding] = having("refuted", check(*sliced(by_eights, load(rows(16)), dtype="bfloat16")))
    assert "`pl.multiple_of(offset, 8)`" in finding["remedies"][0]
    unrolled = sliced(lambda _, use: pl.loop(0, 4, unroll=2)(lambda k: use(64 * k)), load(lanes(128)))
    assert "is proved to be a multiple" not in str(check(*unrolled, require="all"))


@pytest.mark.parametrize(
    "use",
    [
        lambda x, _, out, at: out.at[:8, :128].set(x.at[:, pl.ds(at, 128)][:8]),
        lambda x, _, out, at: out.at[:8, :128].set(x.at[:, pl.ds(64, 256)][:8, pl.ds(2 * at, 128)]),
        lambda x, _, out, at: out.at[:8, :128].set(x.at[:, pl.ds(at, 128)].bitcast(jnp.int32)[:8].astype(out.dtype)),
        lambda _, hbm, out, at: pltpu.sync_copy(hbm.at[:, pl.ds(at, 128)].reshape(32, 8, 128).at[0], out.at[:8, :128]),
    ],
)
def test_a_misaligned_view_that_is_indexed_again_is_undecided(use):
    assert fits(*sliced(by_step(64), use)) == UNDECIDED


def test_a_squeezed_row_leaves_the_axis_before_it_untiled():
    def kernel(x, out):
        out[...] = x[pl.ds(pl.program_id(0) * 3, 8), :]

    call = pl.pallas_call(kernel, f32(8, 256), grid=(2,), in_specs=[pl.BlockSpec((16, None, 256), lambda i: (0, 0, 0))])
    assert fits(call, f32(16, 1, 256)) == "proved"


def test_an_undecided_check_fails_only_if_it_is_required():
    kernel = sliced(by_step(1), copy(rows(1)))
    assert [check(*kernel, require=require).verdict for require in ((), "tpu")] == ["proved", "unknown"]
