"""A program says what JAX's lowering does about order, also where no line of the kernel shows it."""

import functools
import re
import tomllib

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax._src.lib.mlir.dialects import nvvm
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

import gridproof
import order_kernels
from gridproof import Ints
from helpers import TILE, f32, gpu_kernel
from order_kernels import REGULAR, on_mesh, on_subcores, ptx
from sync_pairs import SMEM, operand, smem


def program(fn, args=(), device="B200"):
    [spec] = gridproof.extract(fn, *args, device=device)
    return tomllib.loads(spec.to_toml())


def statements(keys):
    return [re.sub(r" @\d+$", "", line.strip()) for line in keys["body"].splitlines()]


def on_a_gpu(body, scratch=(), **options):
    """The program of `body(*scratch)`."""
    return program(gpu_kernel(lambda _, *refs: (body(*refs), None)[1], f32(128), scratch, **options))


def ref(keys, name):
    return next(entry for entry in keys["refs"] if entry["name"] == name)


def inline(function):
    return plgpu.inline_mgpu()(lambda _: (function(), None)[1])


UNKNOWN = "opaque('gridproof does not know what `inline_mgpu` puts in order', optional=True)"
INLINE = {
    "fence": (lambda: ptx("fence.proxy.async.shared::cta;"), ["fence('smem')"]),
    "fence of other memory": (lambda: ptx("fence.proxy.async.global;"), [UNKNOWN]),
    "fence and more": (lambda: ptx("fence.proxy.async; trap;"), [UNKNOWN]),
    "JAX's own fence": (inline(mgpu.commit_shared), ["fence('smem')"]),
    "warpgroup barrier": (inline(mgpu.warpgroup_barrier), ["pass"]),
    "TMEM loads": (inline(lambda: nvvm.tcgen05_wait(nvvm.Tcgen05WaitKind.LOAD)), ["fence('tmem_loads')"]),
    "TMEM stores": (inline(lambda: nvvm.tcgen05_wait(nvvm.Tcgen05WaitKind.STORE)), ["fence('tmem_stores')"]),
    "block barrier": (lambda: ptx("bar.sync 0;"), ["arrive(block_barrier)", "wait_phase(block_barrier)"]),
    "arrival": (lambda: ptx("bar.arrive 7, 256;"), ["arrive(named_barrier_of_256[7])"]),
    "counted in warps": (lambda: ptx("bar.arrive 7, 160;"), ["arrive(named_barrier_of_160[7])"] * 4),
    "needs a launch": (plgpu.inline_mgpu()(lambda launch: launch.await_async_copy(0)), [UNKNOWN]),
}


@pytest.mark.parametrize(("body", "expected"), INLINE.values(), ids=INLINE)
def test_inline_code_is_read_from_what_it_emits(body, expected):
    found = statements(on_a_gpu(body, num_threads=2, thread_name="wg"))[1:]
    assert [line.replace("mgpu_p", "mgpu") for line in found] == expected


def test_a_named_barrier_that_jax_uses_too_is_not_followed():
    found = statements(on_a_gpu(lambda: ptx("bar.sync 2, 256;"), num_threads=2, thread_name="wg"))
    assert "a named barrier that JAX also uses" in found[1]


PAIR = {"cluster": (2,), "cluster_names": ("x",)}


def test_only_the_first_block_commits_for_a_pair_and_both_get_the_arrival():
    commit = functools.partial(plgpu.tcgen05_commit_arrive, collective_axis="x")
    guard, own, other = statements(on_a_gpu(commit, [plgpu.Barrier(orders_tensor_core=True)], **PAIR))[1:]
    assert guard == "if x == 0:"
    assert other == own.replace("(", "(remote(").replace(",", ", device=[x ^ 1]),")


def test_a_leader_gets_every_arrival_of_its_barrier():
    if not hasattr(plgpu.ClusterBarrier, "leader_tracked"):
        pytest.skip("this JAX has no such barrier")
    barrier = plgpu.ClusterBarrier(collective_axes=("x",), leader_tracked=True)
    keys = on_a_gpu(plgpu.barrier_arrive, [barrier], **PAIR)
    assert re.fullmatch(r"arrive\(remote\(\w+, device=\[0]\)\)", statements(keys)[1])
    assert (keys["refs"][-1]["arrivals"], keys["refs"][-1].get("collective_axes")) == (2, None)


def test_a_store_to_an_accumulator_waits_for_nothing():
    def multiply(a, acc):
        plgpu.wgmma(acc, a, a)
        acc[...] = jnp.zeros((64, 64))

    found = statements(on_a_gpu(multiply, [operand(64, 64), plgpu.ACC((64, 64), jnp.float32)]))
    assert "commit('products')" in found
    assert not any(line.startswith("wait_group") for line in found)


def test_only_the_copies_of_jaxs_pipelines_are_trusted_to_be_fenced():
    for make, fenced in ((order_kernels.delayed_release, True), (order_kernels.relay, False)):
        copies = [line for line in statements(program(*make(None))) if line.startswith("copy(")]
        assert {"fenced=True" in line for line in copies} == {fenced}


def test_what_a_helper_does_has_the_line_of_its_call():
    keys = program(*order_kernels.delayed_release(None))
    marks = re.findall(r"wait_phase\(.*@(\d+)$", keys["body"], re.M)
    assert {"emit_pipeline" in keys["lines"][int(mark)]["text"] for mark in marks} == {True}


def test_members_of_a_union_say_where_they_are():
    def fill(shared):
        (first, second), other = shared
        for member in (first, second, other):
            member[...] = jnp.zeros(member.shape)

    keys = on_a_gpu(fill, [plgpu.RefUnion([smem(), smem(2)], smem(3))])
    assert re.findall(r"ds\((\d+), (\d+)\)", keys["body"]) == [("0", "512"), ("1024", "1024"), ("0", "1536")]


def test_without_jaxs_own_barriers_races_stay_unchecked():
    params = plgpu.CompilerParams(unsafe_no_auto_barriers=True)
    notes = on_a_gpu(plgpu.commit_smem, compiler_params=params)["unchecked"]
    assert {note["rule"] for note in notes if note["optional"]} == {"buffer-race", "missing-fence"}


def test_a_subcore_that_does_not_exist_is_not_one_of_the_next_core():
    def signal(subcore, _, semaphore):
        pl.semaphore_signal(semaphore, device_id={"core": 0, "subcore": subcore})

    found = [program(on_subcores(functools.partial(signal, n), f32(8), [REGULAR], 2, 4), (), "TPU v6e") for n in (3, 4)]
    assert [re.findall(r"core=(-?\d+)", keys["body"]) for keys in found] == [["3"], ["-1"]]
    assert found[0]["core_axes"] == ["core", "subcore"]


def signalling(to, **options):
    def kernel(table, _, semaphore):
        pl.semaphore_signal(semaphore, device_id=to(table))

    return pl.pallas_call(kernel, f32(*TILE), in_specs=[SMEM], scratch_shapes=[REGULAR], **options)


def test_an_id_over_several_axes_wraps_as_in_jax():
    fn = on_mesh(signalling(lambda _: {("row", "column"): 7}), row=2, column=3)
    assert "device=[0, 1]" in program(fn, [Ints((6,), 0, 1)], "TPU v6e")["body"]


RING = AbstractMesh((4,), ("x",), axis_types=(AxisType.Auto,))


def test_tables_made_on_each_device_are_told_from_those_that_all_share():
    def tables(prepare, spec, arg):
        call = signalling(lambda table: (table[0],))
        fn = jax.shard_map(lambda x: call(prepare(x)), mesh=RING, in_specs=spec, out_specs=P("x"), check_vma=False)
        return program(fn, [arg], "TPU v6e").get("per_device", [])

    ids = Ints((8,), 0, 3)
    assert tables(lambda x: x, P(), ids) == tables(lambda x: x, P("x"), ids) == tables(jnp.sort, P(), ids) == []
    assert tables(jnp.sort, P("x"), ids)
    assert tables(lambda x: lax.top_k(x, 1)[1], P("x"), f32(16))


def test_the_barrier_semaphore_takes_the_place_of_the_barrier_at_entry():
    own = program(*order_kernels.two_way_all_gather(None), "TPU v6e")
    assert own["entry_barrier"] is False and ref(own, "barrier_semaphore")["persistent"]
    assert "entry_barrier" not in program(*order_kernels.torus_shift(None), "TPU v6e")
    assert program(*order_kernels.torus_shift("no entry barrier"), "TPU v6e")["entry_barrier"] is False


def test_a_semaphore_that_outlasts_the_kernel_is_not_followed():
    def start(x, out, done):
        pltpu.async_copy(x, out, done)

    anywhere, semaphores = pl.BlockSpec(memory_space=pl.ANY), pl.BlockSpec(memory_space=pltpu.SEMAPHORE)
    fn = pl.pallas_call(
        start, [f32(*TILE), pltpu.SemaphoreType.DMA(())], in_specs=[anywhere], out_specs=[anywhere, semaphores]
    )
    assert "a semaphore that other kernels use too" in statements(program(fn, [f32(*TILE)], "TPU v6e"))[0]


def test_there_are_as_many_devices_as_the_mesh_has():
    def fn(table):
        def shard(table):
            return signalling(lambda _: (jax.device_count() - 1,))(table)

        mesh = jax.make_mesh((16,), ("x",), axis_types=(AxisType.Auto,))
        return jax.shard_map(shard, mesh=mesh, in_specs=P(), out_specs=P("x"), check_vma=False)(table)

    keys = program(fn, [Ints((1,), 0, 1)], "TPU v6e")
    assert keys["params"]["device_x"]["max"] == 15 and "device=[15]" in keys["body"]
