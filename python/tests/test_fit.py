"""Whether a kernel fits its chip, and what its compiler refuses."""

import json
from functools import partial

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

import gridproof
from gridproof import Ints, _devices, _native
from gridproof._jax import pretend, release
from helpers import checks, copy_block, f32, gpu_kernel, having, i32, scratch_option, summary, undecided
from oracle import fit

ANY, SMEM = pl.BlockSpec(memory_space=pl.ANY), pl.BlockSpec(memory_space=pltpu.SMEM)
MIB = 1 << 20


def check(fn, *args, device="TPU v5e", **options):
    return gridproof.check(fn, *args, device=device, only=["fit", "no-store"], **options)


def fits(fn, *args, **options):
    """As `summary`, but it tells what is undecided from what is proved."""
    report = check(fn, *args, **options)
    return f"undecided: {' '.join(sorted(undecided(report)))}" if report and undecided(report) else summary(report)


# Memory


def blocked(block, steps=4, dtype="float32", index=lambda i: i, buffers=2, **params):
    spec = pl.BlockSpec(block, lambda i: (index(i), *[0] * (len(block) - 1)), pipeline_mode=pl.Buffered(buffers))
    array = jax.ShapeDtypeStruct((4 * block[0], *block[1:]), dtype)
    options = {"in_specs": [spec], "out_specs": spec, "compiler_params": pltpu.CompilerParams(**params)}
    return pl.pallas_call(copy_block, array, grid=(steps,), **options), array


@pytest.mark.parametrize(
    ("kernel", "device", "expected"),
    [
        (partial(blocked, (1024, 1024)), "TPU v5e", "proved"),
        (partial(blocked, (1032, 1024)), "TPU v5e", "refuted: vmem"),
        (partial(blocked, (1032, 1024)), "TPU v6e", "proved"),
        (partial(blocked, (1032, 1024), buffers=1), "TPU v5e", "proved"),
        (partial(blocked, (1032, 1024), steps=1), "TPU v5e", "proved"),
        (partial(blocked, (1032, 1024), index=lambda i: 0), "TPU v5e", "proved"),
        (partial(blocked, (1032, 1024), dtype="bfloat16"), "TPU v5e", "proved"),
        (partial(blocked, (1032, 1024), vmem_limit_bytes=17 * MIB), "TPU v5e", "proved"),
        (partial(blocked, (1024, 1024), vmem_limit_bytes=15 * MIB), "TPU v6e", "refuted: vmem"),
        (partial(blocked, (8192, 1024), vmem_limit_bytes=256 * MIB), "TPU 7x", "refuted: vmem"),
        (partial(blocked, (8200, 1)), "TPU v5e", "refuted: vmem"),
        (partial(blocked, (600, 5, 256)), "TPU v5e", "refuted: vmem"),
        (partial(blocked, (600, 2, 256)), "TPU v5e", "proved"),
        (partial(blocked, (1032, 1024)), "TPU 8i", "undecided: vmem"),
        (partial(blocked, (1024, 1024)), None, "proved"),
        (partial(blocked, (1032, 1024)), None, "undecided: vmem"),
        (partial(blocked, (16384, 1024)), None, "refuted: vmem"),
    ],
)
def test_blocks_are_counted_with_their_buffers_and_padding(kernel, device, expected):
    assert fits(*kernel(), device=device) == expected


def test_the_default_limit_can_be_stated_or_set_by_its_flag(monkeypatch):
    assert fits(*blocked((1032, 1024)), default_vmem_limit=32 * MIB) == "proved"
    monkeypatch.setenv("LIBTPU_INIT_ARGS", "--other=1 --xla_tpu_scoped_vmem_limit_kib=32768")
    assert fits(*blocked((1032, 1024))) == "proved"
    assert fits(*blocked((1032, 1024), vmem_limit_bytes=16 * MIB)) == "refuted: vmem"


def test_a_finding_lists_the_buffers_and_says_what_fits():
    [finding] = having("refuted", check(*blocked((8200, 1))))
    largest = finding["counterexample"]["buffers"][0]
    assert (largest["copies"], largest["bytes"], largest["padding"]) == (2, 2 * 8200 * 512, 2 * 8200 * 508)
    assert "at most 8192, in place of 8200" in finding["remedies"][0]
    assert "at least 17 * 2**20" in finding["remedies"][1]
    assert fits(*blocked((8192, 1))) == "proved"


def test_a_whole_array_that_xla_may_keep_in_vmem_is_not_refuted():
    call = pl.pallas_call(copy_block, f32(4096, 1024))
    assert fits(call, f32(4096, 1024)) == "refuted: vmem"
    assert fits(lambda x: call(x + 1) + 1, f32(4096, 1024)) == "undecided: vmem"


def scoped(megabytes, then=lambda: None):
    def body(ref):
        ref[...] = jnp.zeros(ref.shape)
        then()

    return lambda: pl.run_scoped(body, pltpu.VMEM((256 * megabytes, 1024), jnp.float32))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (scoped(7, scoped(7)), "proved"),
        (scoped(9, scoped(9)), "refuted: vmem"),
        (lambda: [scoped(9)(), scoped(9)()], "undecided: vmem"),
    ],
)
def test_nested_scopes_add_up(body, expected):
    assert fits(pl.pallas_call(lambda out: [body(), copy_block(out, out)][1], f32(8, 128))) == expected


def piped(shape, spec, grid, out_spec=None):
    def kernel(x, out):
        pltpu.emit_pipeline(copy_block, grid=grid, in_specs=[spec], out_specs=[out_spec or spec])(x, out)

    return pl.pallas_call(kernel, f32(*shape), in_specs=[ANY], out_specs=ANY), f32(*shape)


@pytest.mark.parametrize(("buffers", "expected"), [(2, "proved"), (3, "refuted: vmem")])
def test_a_pipelines_buffers_count(buffers, expected):
    spec = partial(pl.BlockSpec, (1024, 1024), lambda i: (i, 0))
    assert fits(*piped((8192, 1024), spec(pipeline_mode=pl.Buffered(buffers)), (8,), spec())) == expected


def with_a_table(table):
    def kernel(ids, out):
        out[...] = jnp.full(out.shape, ids[(0,) * ids.ndim])

    return pl.pallas_call(kernel, i32(8, 128), grid_spec=pltpu.PrefetchScalarGridSpec(1, grid=(1,)))(table)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((128, 1024), "proved"), ((256, 1024), "refuted: tpu-smem"), ((4096, 2), "refuted: tpu-smem"), ((8192,), "proved")],
)
def test_tables_must_fit_smem(shape, expected):
    assert fits(with_a_table, i32(*shape)) == expected


def test_a_table_of_any_size_is_refuted_with_one_that_is_too_long():
    [length] = jax.export.symbolic_shape("length")
    [finding] = having("refuted", check(with_a_table, Ints((length,), min=0, max=1)))
    assert 250_000 < finding["counterexample"]["params"]["length"] <= 2**18
    assert fits(with_a_table, Ints((length,), min=0, max=1), assume=["length <= 250000"]) == "proved"


@pytest.mark.parametrize(("rows", "expected"), [(256, "proved"), (1024, "refuted: vmem")])
def test_a_sparse_core_has_its_own_memory(rows, expected):
    def kernel(x, out, buffer):
        pltpu.sync_copy(x, buffer)
        pltpu.sync_copy(buffer, out)

    def fn(x):
        mesh = plsc.VectorSubcoreMesh(core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=1)
        return pl.kernel(kernel, x, mesh=mesh, **scratch_option(pl.kernel, [pltpu.VMEM(x.shape, x.dtype)]))(x)

    assert fits(fn, f32(rows, 128), device="TPU v6e") == expected


# Alignment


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
    def use(_, hbm, __, offset):
        part = hbm.at[index(offset)]
        pl.run_scoped(partial(pltpu.sync_copy, part), pltpu.VMEM(part.shape, part.dtype))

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


def test_a_squeezed_row_leaves_the_axis_before_it_untiled():
    def kernel(x, out):
        out[...] = x[pl.ds(pl.program_id(0) * 3, 8), :]

    call = pl.pallas_call(kernel, f32(8, 256), grid=(2,), in_specs=[pl.BlockSpec((16, None, 256), lambda i: (0, 0, 0))])
    assert fits(call, f32(16, 1, 256)) == "proved"


def test_an_undecided_check_fails_only_if_it_is_required():
    kernel = sliced(by_step(1), copy(rows(1)))
    assert [check(*kernel, require=require).verdict for require in ((), "tpu")] == ["proved", "unknown"]


# What lowering refuses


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
        (lambda: piped((32, 128), tiles(buffer_count=2), (4,), tiles(buffer_count=2, use_lookahead=True)), "tpu-buffering"),
    ],
)
def test_a_form_is_refuted_exactly_if_lowering_refuses_it(kernel, rule):
    fn, *args = kernel()
    assert summary(check(fn, *args)) == (f"refuted: {rule}" if rule else "proved")
    assert bool(fit.lowering_error("TPU v5e", fn, args)) == bool(rule)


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


# GPUs


def on_a_gpu(scratch=(), body=lambda *_: None, **options):
    return gpu_kernel(body, f32(128), scratch, **options), f32(128, 32)


def copying(source, destination, buffer):
    def body(x, _, smem, barrier):
        plgpu.copy_gmem_to_smem(source(x), destination(smem), barrier)
        plgpu.barrier_wait(barrier)

    return on_a_gpu([buffer, plgpu.Barrier()], body, grid=(2,), grid_names=("i",))


def arriving(cluster):
    def body(_, __, barrier):
        plgpu.tcgen05_commit_arrive(barrier, collective_axis="pair")

    return on_a_gpu([plgpu.Barrier(orders_tensor_core=True)], body, cluster=(2, 2), cluster_names=cluster)


def from_row(step):
    tiled = plgpu.SMEM((64, 32), jnp.float32, transforms=(plgpu.TilingTransform((8, 32)), plgpu.SwizzleTransform(128)))
    return copying(lambda x: x.at[pl.ds(lax.axis_index("i") * step, 64)], lambda smem: smem, tiled)


@pytest.mark.parametrize(
    ("kernel", "device", "rule"),
    [
        (lambda: on_a_gpu([plgpu.SMEM((200 * 256,), jnp.float32)]), "A100", "smem"),
        (lambda: on_a_gpu([plgpu.SMEM((200 * 256,), jnp.float32)]), "H100", None),
        (lambda: on_a_gpu([plgpu.TMEM((128, 128), jnp.float32)]), "H100", "tmem"),
        (lambda: on_a_gpu([plgpu.TMEM((128, 128), jnp.float32)]), "B200", None),
        (lambda: on_a_gpu(num_threads=9, thread_name="t"), "H100", "threads"),
        (lambda: on_a_gpu(num_threads=8, thread_name="t"), "H100", None),
        (lambda: on_a_gpu(cluster=(32,), cluster_names=("c",)), "H100", "cluster-size"),
        (lambda: on_a_gpu(cluster=(2,), cluster_names=("c",)), "A100", "cluster-size"),
        (lambda: on_a_gpu(cluster=(16,), cluster_names=("c",)), "H100", None),
        (lambda: from_row(4), "H100", "tma-offset"),
        (lambda: from_row(8), "H100", None),
        (lambda: copying(lambda x: x, lambda s: s.at[:, :32], plgpu.SMEM((128, 64), "float32")), "H100", "tma-contiguous"),
        (lambda: copying(lambda x: x, lambda s: s.at[:128], plgpu.SMEM((256, 32), "float32")), "H100", None),
        (lambda: arriving(("pair", "other")), "B200", "partition-pair"),
        (lambda: arriving(("other", "pair")), "B200", None),
    ],
)
def test_a_gpu_has_its_devices_limits(kernel, device, rule):
    assert fits(*kernel(), device=device) == (f"refuted: {rule}" if rule else "proved")


def test_a_swizzle_that_jax_refuses_is_a_finding():
    assert summary(check(lambda: plgpu.SwizzleTransform(16), device="H100")) == "refuted: tma-swizzle"


# The table of devices


def limit_of(device, key, **keys):
    """The bytes at which a buffer stops fitting, from the finding on one that is far too large."""
    spec = {"name": "probe", "device": device, "buffers": [{"shape": [2**30], "space": key}], **keys}
    return checks(gridproof.Report([gridproof.Spec(spec)]))[0]["message"].rsplit(" has ", 1)[-1]


@pytest.mark.parametrize("name", [name for name in _native.DEVICES if name.startswith("TPU")])
def test_a_tpus_figures_are_those_of_jax(name):
    with pretend.to_be(_devices.find(name)):
        if not pltpu.is_tpu_device():
            pytest.skip("this JAX does not know the chip")
        info = pltpu.get_tpu_info()
    assert limit_of(name, "vmem", vmem_limit_bytes=2**40) == f"{info.vmem_capacity_bytes // MIB} MiB"
    if own := getattr(info.sparse_core, "vmem_capacity_bytes", None):
        assert limit_of(name, "vmem", sparse_core=True) == f"{own >> 10} KiB"
    smem = {"name": "probe", "device": name, "buffers": [{"shape": [info.smem_capacity_bytes // 4], "space": "smem"}]}
    assert "128 bytes too much" in str(gridproof.Report([gridproof.Spec(smem)]))


@pytest.mark.skipif(not release.has("GpuInfoAsksDevice"), reason="this JAX has no table of GPUs")
def test_every_gpu_of_jaxlib_has_its_figures():
    known = release.private("gpu_info")._specs_by_device_kind()
    for info in set(known.values()) - {known.get("GFX1250-STRICT")}:
        [device] = {_devices.find(kind) for kind in known if known[kind] == info and _native.find_device(kind)}
        assert (device.core_count, device.shared_memory_per_block_optin) == (info.core_count, info.smem_capacity_bytes)


def test_a_program_with_no_device_is_not_judged_and_says_so():
    spec = gridproof.Spec({"name": "old", "inputs": [{"shape": [8192, 8192]}]})
    [kernel] = json.loads(gridproof.Report([spec]).to_json())["kernels"]
    assert kernel["verdict"] == "proved" and "on-chip memory and alignment" in kernel["unexamined"]
