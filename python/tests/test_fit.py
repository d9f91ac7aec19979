"""Whether a kernel fits its chip's memories and limits."""

import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

import gridproof
from fitting import check, fits, never, piped
from gridproof import Ints, _devices, _native
from gridproof._jax import pretend, release
from helpers import checks, copy_block, f32, gpu_kernel, having, i32, scratch_option, summary

MIB = 1 << 20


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
        (partial(blocked, (1032, 1024), index=lambda i: i // 4), "TPU v5e", "undecided: vmem"),
        (partial(blocked, (1032, 1024), index=lambda i: 3 - i), "TPU v5e", "refuted: vmem"),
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


def scoped(megabytes, then=lambda out: None):
    def run(out):
        def body(ref):
            ref[...] = jnp.zeros(ref.shape)
            then(out)
            out[...] = ref[:8, :128]

        pl.run_scoped(body, pltpu.VMEM((256 * megabytes, 1024), jnp.float32))

    return run


def with_a_large_scope(use):
    return lambda out: pl.run_scoped(partial(use, out), pltpu.VMEM((8192, 1024), jnp.float32))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (scoped(7, scoped(7)), "proved"),
        (scoped(9, scoped(9)), "refuted: vmem"),
        (lambda out: [scoped(9)(out), scoped(9)(out)], "undecided: vmem"),
        (lambda out: pl.loop(0, 4)(lambda _: scoped(9)(out)), "proved"),
        (lambda out: pl.loop(0, 4, unroll=True)(lambda _: scoped(9)(out)), "undecided: vmem"),
        (lambda out: pl.loop(0, 4, unroll=True)(lambda _: scoped(3)(out)), "proved"),
        (lambda out: never(lambda: scoped(32)(out)), "undecided: vmem"),
        (with_a_large_scope(lambda out, ref: never(lambda: out.set(ref[:8, :128]))), "undecided: vmem"),
        (with_a_large_scope(lambda out, ref: [ref[...], out.set(jnp.zeros(out.shape))]), "undecided: vmem"),
    ],
)
def test_nested_scopes_add_up(body, expected):
    assert fits(pl.pallas_call(lambda out: [body(out), None][1], f32(8, 128))) == expected


@pytest.mark.parametrize("size", [Ints((), min=1, max=1), Ints((), min=0, max=1), np.int32(1)])
def test_a_short_dynamic_grid_may_have_two_buffers(size):
    def fn(steps, x):
        spec = pl.BlockSpec((1504, 1024), lambda i: (i, 0))
        return pl.pallas_call(copy_block, x, grid=(steps,), in_specs=[spec], out_specs=spec)(x)

    assert fits(fn, size, f32(3008, 1024)) == "undecided: vmem"


def test_memory_that_is_not_counted_leaves_vmem_undecided():
    assert fits(*blocked((1000, 1024), internal_scratch_in_bytes=8 * MIB)) == "undecided: vmem"
    keys = jax.ShapeDtypeStruct((3000, 1024), jax.random.key(0).dtype)
    call = pl.pallas_call(lambda keys, out: out.set(jax.random.uniform(keys[0, 0], out.shape)), f32(8, 128))
    assert fits(call, keys) == "undecided: vmem"


def test_an_output_that_is_asked_for_in_vmem_may_need_no_buffer():
    assert fits(pl.pallas_call(copy_block, pltpu.VMEM((3008, 1024), jnp.float32)), f32(3008, 1024)) == "undecided: vmem"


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
    [
        ((128, 1024), "proved"),
        ((256, 1024), "refuted: tpu-smem"),
        ((4096, 2), "refuted: tpu-smem"),
        ((8192,), "proved"),
    ],
)
def test_tables_must_fit_smem(shape, expected):
    assert fits(with_a_table, i32(*shape)) == expected


def test_a_table_of_any_size_is_refuted_with_one_that_is_too_long():
    [length] = jax.export.symbolic_shape("length")
    [finding] = having("refuted", check(with_a_table, Ints((length,), min=0, max=1)))
    assert 250_000 < finding["counterexample"]["params"]["length"] <= 2**18
    assert fits(with_a_table, Ints((length,), min=0, max=1), assume=["length <= 250000"]) == "proved"


def test_with_no_device_only_a_table_that_is_too_long_at_every_size_is_refuted():
    [length] = jax.export.symbolic_shape("length")
    assert fits(with_a_table, Ints((length,), min=0, max=1), device=None) == "undecided: tpu-smem"
    assert fits(with_a_table, Ints((length + 2**18,), min=0, max=1), device=None) == "refuted: tpu-smem"


@pytest.mark.parametrize(("rows", "expected"), [(256, "proved"), (1024, "refuted: vmem")])
def test_a_sparse_core_has_its_own_memory(rows, expected):
    def kernel(x, out, buffer):
        pltpu.sync_copy(x, buffer)
        pltpu.sync_copy(buffer, out)

    def fn(x):
        mesh = plsc.VectorSubcoreMesh(core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=1)
        return pl.kernel(kernel, x, mesh=mesh, **scratch_option(pl.kernel, [pltpu.VMEM(x.shape, x.dtype)]))(x)

    assert fits(fn, f32(rows, 128), device="TPU v6e") == expected


# GPUs


def on_a_gpu(scratch=(), body=lambda *_: None, **options):
    return gpu_kernel(body, f32(128), scratch, **options), f32(128, 32)


def copying(source, destination, buffer, **options):
    def body(x, _, smem, barrier):
        plgpu.copy_gmem_to_smem(source(x), destination(smem), barrier)
        plgpu.barrier_wait(barrier)

    return on_a_gpu([buffer, plgpu.Barrier()], body, grid=(2,), grid_names=("i",), **options)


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
        (
            lambda: copying(lambda x: x, lambda s: s.at[:, :32], plgpu.SMEM((128, 64), "float32")),
            "H100",
            "tma-contiguous",
        ),
        (lambda: copying(lambda x: x, lambda s: s.at[:128], plgpu.SMEM((256, 32), "float32")), "H100", None),
        (lambda: arriving(("pair", "other")), "B200", "partition-pair"),
        (lambda: arriving(("other", "pair")), "B200", None),
    ],
)
def test_a_gpu_has_its_devices_limits(kernel, device, rule):
    assert fits(*kernel(), device=device) == (f"refuted: {rule}" if rule else "proved")


@pytest.mark.parametrize(
    ("lowering", "part", "buffer", "shape", "expected"),
    [
        ("Lane", lambda s: s.at[:, :16].at[:, :], (64, 32), (64, 16), "refuted: tma-contiguous"),
        ("Warpgroup", lambda s: s.at[:, :32], (8, 64), (8, 32), "undecided: tma-contiguous"),
        ("Warpgroup", lambda s: s.at[:, 0], (4, 2, 32), (4, 32), "undecided: tma-contiguous"),
        ("Warpgroup", lambda s: s.at[1], (2, 4, 32), (4, 32), "proved"),
    ],
)
def test_a_slice_with_gaps_is_never_proved(lowering, part, buffer, shape, expected):
    params = plgpu.CompilerParams(lowering_semantics=getattr(plgpu.LoweringSemantics, lowering))
    kernel = copying(
        lambda x: x.at[: shape[0], : shape[1]], part, plgpu.SMEM(buffer, "float32"), compiler_params=params
    )
    assert fits(*kernel, device="H100") == expected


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
