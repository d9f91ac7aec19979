"""What TPU lowering refuses, held against lowering itself."""

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

from fitting import ANY, SMEM, check, fits, never, piped
from gridproof import Ints
from gridproof._jax import release
from helpers import copy_block, f32, having, scratch_option, summary, undecided
from oracle import fit


def test_lowering_agrees_on_generated_kernels():
    assert {name for name in fit.compare(0, 60) if "another cause" not in name} == {"accepted", "refused, foreseen"}


def with_a_barrier(takes, **params):
    def kernel(x, out):
        if takes:
            pl.semaphore_signal(barrier := pltpu.get_barrier_semaphore())
            pl.semaphore_wait(barrier)
        out[...] = x[...]

    return pl.pallas_call(kernel, f32(8, 128), compiler_params=pltpu.CompilerParams(**params)), f32(8, 128)


def with_blocks(spec):
    return pl.pallas_call(copy_block, f32(32, 128), grid=(4,), in_specs=[spec], out_specs=spec), f32(32, 128)


def with_sizes(source, destination):
    def kernel(table, x, out):
        sizes = {"static": 8, "dynamic": table[0]}
        pltpu.sync_copy(x.at[pl.ds(0, sizes[source])], out.at[pl.ds(0, sizes[destination])])

    return pl.pallas_call(kernel, f32(8, 128), in_specs=[SMEM, ANY]), Ints((1,), min=8, max=8), f32(8, 128)


def tiles(**mode):
    return pl.BlockSpec((8, 128), lambda i: (i, 0), pipeline_mode=pl.Buffered(**mode))


@pytest.mark.parametrize(
    ("kernel", "rule"),
    [
        (lambda: with_a_barrier(True), "tpu-features"),
        (lambda: with_a_barrier(False, collective_id=0), "tpu-features"),
        (lambda: with_a_barrier(True, collective_id=0), None),
        (lambda: with_blocks(pl.BlockSpec((pl.BoundedSlice(8), 128), lambda i: (pl.ds(8 * i, 8), 0))), "tpu-features"),
        (lambda: with_blocks(tiles(buffer_count=(2, 2))), "tpu-buffering"),
        (lambda: with_sizes("static", "dynamic"), "tpu-dma"),
        (lambda: with_sizes("dynamic", "dynamic"), None),
        (lambda: piped((32, 128), pl.BlockSpec((12, 128), lambda i: (i, 0)), (3,)), "tpu-tiling"),
        (lambda: piped((36, 128), pl.BlockSpec((12, 128), lambda i: (i, 0)), (3,)), None),
        (
            lambda: piped((32, 128), tiles(buffer_count=2), (4,), tiles(buffer_count=2, use_lookahead=True)),
            "tpu-buffering",
        ),
    ],
)
def test_a_form_is_refuted_exactly_if_lowering_refuses_it(kernel, rule):
    assert_refuted_if_refused(kernel(), rule)


def test_a_pipelines_input_has_no_pair_of_buffer_counts():
    fn, x = piped((32, 128), tiles(buffer_count=(2, 2)), (4,), tiles(buffer_count=2))
    if "not supported between" in fit.lowering_error("TPU v5e", fn, [x]):
        pytest.skip("this JAX knows no pairs, and fails while it traces one")
    assert summary(check(fn, x)) == "refuted: tpu-buffering"


def test_a_pipeline_has_no_revisit_mode_in_the_releases_that_refuse_it():
    fn, x = piped((32, 128), tiles(buffer_count=2), (4,), tiles(buffer_count=1, revisit=pl.RevisitMode.ANY))
    assert (not check(fn, x)) == bool(fit.lowering_error("TPU v5e", fn, [x])) == release.has("PipelinesRefuseRevisit")


@pytest.mark.skipif(not hasattr(pltpu, "annotate"), reason="this JAX has no annotations")
@pytest.mark.parametrize(
    ("promised", "stored", "expected"),
    [
        (lambda x, out: x, lambda out, annotated: out, "proved"),
        (lambda x, out: out, lambda out, annotated: annotated, "refuted: no-store"),
        (lambda x, out: out, lambda out, annotated: out, "refuted: no-store"),
        (lambda x, out: out.at[8:], lambda out, annotated: out, "undecided: no-store"),
    ],
)
def test_a_promise_of_no_store_is_checked(promised, stored, expected):
    def kernel(x, out):
        annotated = pltpu.annotate(promised(x, out), no_store=True)
        stored(out, annotated)[:8] = annotated[:8]

    assert fits(pl.pallas_call(kernel, f32(16, 128)), f32(16, 128)) == expected


# Loads, stores and DMAs

VMEM, ROWS, KEY = pl.BlockSpec(memory_space=pltpu.VMEM), f32(16, 256), jax.random.key(0).dtype
STACK, SQUEEZED = f32(2, 16, 256), pl.BlockSpec((None, 16, 256), lambda i: (i, 0, 0))


def running(body, x=ROWS, out=ROWS, space=ANY, out_spec=VMEM, scratch=pltpu.SemaphoreType.DMA):
    """`body` takes a table, `x`, the output and the scratch."""

    def kernel(*refs):
        body(*refs)

    call = pl.pallas_call(kernel, out, grid=(2,), in_specs=[SMEM, space], out_specs=out_spec, scratch_shapes=[scratch])
    return call, Ints((4,), min=0, max=8), x


def copying(source=lambda x: x, destination=lambda out: out, **options):
    return running(lambda _, x, out, __: pltpu.sync_copy(source(x), destination(out)), **options)


def loading(value, **options):
    return running(lambda table, x, out, scratch: out.set(out[...] + value(table, x, scratch)), **options)


def waiting(source, destination):
    def body(_, x, out, semaphore):
        pltpu.make_async_copy(x, out, semaphore).start()
        pltpu.make_async_copy(source(x), destination(out), semaphore).wait()

    return running(body)


def typed(dtype):
    return jax.ShapeDtypeStruct((32, 256), dtype)


def assert_refuted_if_refused(kernel, rule):
    fn, *args = kernel
    assert summary(check(fn, *args)) == (f"refuted: {rule}" if rule else "proved")
    assert bool(fit.lowering_error("TPU v5e", fn, args)) == bool(rule)


@pytest.mark.parametrize(
    ("kernel", "rule"),
    [
        (copying(x=typed("uint32"), out=typed("int32")), None),
        (copying(x=typed("uint8"), out=typed("int8")), None),
        (copying(x=typed("float32"), out=typed("int32")), "tpu-dma"),
        (
            copying(lambda x: x.at[0].reshape(8, 512), lambda out: out.at[0].reshape(16, 256), x=STACK, out=STACK),
            "tpu-dma",
        ),
        (
            copying(lambda x: x.at[0].reshape(2, 8, 256), lambda out: out.at[0].reshape(2, 8, 256), x=STACK, out=STACK),
            None,
        ),
        (copying(lambda x: x.at[::2].reshape(32, 256).at[:16], x=f32(4, 16, 256)), "tpu-dma"),
        (copying(lambda x: x.transpose((1, 0, 2)), x=f32(16, 2, 256), out=STACK), "tpu-dma"),
        (waiting(lambda x: x.at[::2], lambda out: out.at[::2]), "tpu-dma"),
        (waiting(lambda x: x.at[:8], lambda out: out), "tpu-dma" if release.has("WaitComparesEnds") else None),
        (waiting(lambda x: x.at[:8], lambda out: out.at[8:]), None),
        (loading(lambda table, *_: table.at[::2][1]), "tpu-access"),
        (loading(lambda _, x, __: x.at[::2].bitcast(jnp.int32)[...].sum(), space=VMEM), "tpu-access"),
        (loading(lambda _, x, __: x.reshape(16, 256)[...], x=f32(2, 8, 256)), "tpu-access"),
        (loading(lambda _, x, __: x.reshape(16, 256)[...], x=f32(2, 8, 256), space=SMEM), "tpu-access"),
        (loading(lambda _, __, scalar: scalar[...], scratch=pltpu.VMEM((), jnp.float32)), "tpu-access"),
        (running(lambda table, x, out, _: [pltpu.prng_seed(table[0]), out.set(x[...])]), "tpu-access"),
        (running(lambda table, x, out, _: [pltpu.prng_seed(table[0]), out.set(x[...])], space=VMEM), None),
    ],
)
def test_an_access_or_a_dma_is_refuted_exactly_if_lowering_refuses_it(kernel, rule):
    assert_refuted_if_refused(kernel, rule)


def test_a_dma_of_bools_is_proved_only_in_the_releases_that_take_it():
    fn, *args = copying(x=typed("bool"), out=typed("int32"))
    is_taken = release.has("DmaTakesBools")
    assert fits(fn, *args) == ("proved" if is_taken else "undecided: tpu-dma")
    assert (fit.lowering_error("TPU v5e", fn, args) is None) == is_taken


def take_the_barrier():
    pl.semaphore_signal(pltpu.get_barrier_semaphore())


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        (lambda x, out: never(lambda: out.set(x[...])), "tpu-access"),
        (lambda x, out: pl.when(jnp.array(False))(lambda: out.set(x[...])), "tpu-access"),
        (lambda x, out: pl.loop(0, 0)(lambda _: out.set(x[...])), "tpu-access"),
        (lambda x, out: never(lambda: pltpu.sync_copy(x.at[:8], out)), "tpu-dma"),
        (lambda x, out: never(take_the_barrier), "tpu-features"),
    ],
)
def test_code_that_lowering_may_drop_is_not_refuted(body, rule):
    assert fits(*running(lambda _, x, out, __: body(x, out))) == f"undecided: {rule}"


def masking(_, x, out, __):
    pltpu.store(out, x[...], mask=x[...] > 0)


@pytest.mark.parametrize(
    ("kernel", "rule"),
    [
        (copying(out=STACK, out_spec=SQUEEZED), "tpu-dma"),
        (copying(x=f32(1, 16, 256), out=STACK, out_spec=SQUEEZED), "tpu-dma"),
        (copying(destination=lambda out: out.at[:, :], out=STACK, out_spec=SQUEEZED), "tpu-dma"),
        (copying(lambda x: x.at[pl.ds(0, jnp.int32(16))]), "tpu-dma"),
        (copying(lambda x: x.at[pl.ds(0, jnp.int32(4) + 4)], lambda out: out.at[:8]), "tpu-dma"),
        (running(lambda t, x, out, _: pltpu.sync_copy(x.at[pl.ds(0, t[0] * 0 + 16)], out)), "tpu-dma"),
        (loading(lambda _, x, __: pltpu.load(x, mask=x[...] > 0), space=VMEM), "tpu-access"),
        (running(masking, typed("bfloat16"), typed("bfloat16"), VMEM), "tpu-access"),
        (
            loading(lambda _, x, __: jax.random.uniform(x[...][0]), x=jax.ShapeDtypeStruct((2,), KEY), space=SMEM),
            "tpu-access",
        ),
    ],
)
def test_what_lowering_may_refuse_is_not_proved(kernel, rule):
    report = check(*kernel)
    assert report and rule in undecided(report)


@pytest.mark.parametrize(("space", "cast"), [(ANY, pltpu.VMEM), (VMEM, pl.ANY)])
def test_a_view_that_is_cast_to_another_memory_is_undecided(space, cast):
    def value(_, x, __):
        if not hasattr(x, "memory_space_cast"):
            pytest.skip("this JAX has no such cast")
        return x.memory_space_cast(cast)[...]

    assert fits(*loading(value, space=space)) == "undecided: tpu-access tpu-alignment"


def test_a_traced_size_that_comes_to_a_constant_is_dynamic():
    def body(table, x, out, _):
        pltpu.sync_copy(x.at[pl.ds(0, table[0] * 0 + 8)], out.at[pl.ds(0, table[1])])

    assert_refuted_if_refused(running(body), None)


def test_a_refusal_has_its_own_words():
    [finding] = having("refuted", check(*copying(lambda x: x.at[::2], lambda out: out.at[:8])))
    assert "has a stride" in finding["message"]


def test_a_sparse_cores_load_from_hbm_is_not_proved():
    def kernel(x, out, buffer):
        buffer[...] = x[...]
        pltpu.sync_copy(buffer, out)

    def fn(x):
        mesh = plsc.VectorSubcoreMesh(core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=1)
        return pl.kernel(kernel, x, mesh=mesh, **scratch_option(pl.kernel, [pltpu.VMEM(x.shape, x.dtype)]))(x)

    assert fits(fn, f32(8), device="TPU v6e") == "undecided: tpu-access"
