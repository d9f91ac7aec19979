"""Small kernels for the order rules. Each is safe without a `fault`, and takes the faults that `KERNELS` lists."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

from gridproof import Ints
from helpers import TILE, core_mesh, f32, gpu_kernel, scratch_option
from sync_pairs import DMA, HBM, SMEM, operand, smem, vmem

REGULAR = pltpu.SemaphoreType.REGULAR


# One TPU core


def three_slots(fault):
    """Sums up to 1,000 tiles, with two copies ahead."""
    ahead = 3 if fault == "too far ahead" else 2

    def kernel(count, x, out, slots, done):
        def fetch(i):
            return pltpu.make_async_copy(x.at[i], slots.at[i % 3], done.at[i % 3])

        n = count[0]
        pl.loop(0, jnp.minimum(n, ahead - (fault == "short prologue")))(lambda i: fetch(i).start())
        out[...] = jnp.zeros(TILE)

        @pl.loop(0, n - (fault == "last tile left"))
        def _(i):
            fetch(i).wait()
            pl.when(i + ahead < n)(lambda: fetch(i + ahead).start())
            out[...] += slots[i % 3]

    call = pl.pallas_call(kernel, f32(*TILE), in_specs=[SMEM, HBM], scratch_shapes=[vmem(3), DMA((3,))])
    return call, (Ints((1,), 0, 1000), f32(1000, *TILE))


def summed_wait(fault):
    """Two copies of run-time sizes, end to end, and one wait for the bytes of both."""

    def kernel(sizes, x, out, rows, done):
        first, second = sizes[0], sizes[1]
        rows[...] = jnp.zeros(rows.shape)
        start = jnp.maximum(first - 1, 0) if fault == "overlap" else first
        pltpu.async_copy(x.at[0, pl.ds(0, first)], rows.at[pl.ds(0, first)], done)
        pltpu.async_copy(x.at[1, pl.ds(0, second)], rows.at[pl.ds(start, second)], done)
        both = rows.at[pl.ds(0, 2 * first if fault == "wrong sum" else first + second)]
        pltpu.make_async_copy(both, both, done).wait()
        out[...] = rows[...].sum(0)

    call = pl.pallas_call(kernel, f32(*TILE), in_specs=[SMEM, HBM], scratch_shapes=[vmem(8), DMA])
    return call, (Ints((2,), 1, 4), f32(2, 4, *TILE))


def late_write_back(fault):
    """Each step sends its result off, and the next step waits for that."""

    def kernel(x, out, staged, done):
        step = pl.program_id(0)
        send = pltpu.make_async_copy(staged, out.at[step], done)
        wait = functools.partial(pl.when(step >= (0 if fault == "first step waits" else 1)), send.wait)
        if fault != "store first":
            wait()
        staged[...] = 2 * x[...]
        if fault == "store first":
            wait()
        send.start()
        pl.when(step == (5 if fault == "no last wait" else 4))(send.wait)

    blocks = [pl.BlockSpec((None, *TILE), lambda step: (step, 0, 0))]
    x = f32(5, *TILE)
    return pl.pallas_call(kernel, x, grid=(5,), in_specs=blocks, out_specs=HBM, scratch_shapes=[vmem(), DMA]), (x,)


def scoped_copy(fault):
    def kernel(x, out):
        def load(tile, done):
            copy = pltpu.async_copy(x, tile, done)
            if not fault:
                copy.wait()
            out[...] = jnp.zeros(TILE)

        pl.run_scoped(load, vmem(), DMA)

    return pl.pallas_call(kernel, f32(*TILE), in_specs=[HBM]), (f32(*TILE),)


# Mosaic GPU


def two_threads(kernel, out, scratch=(), **options):
    return gpu_kernel(kernel, out, scratch, num_threads=2, thread_name="wg", **options)


def relay(fault):
    """Thread 0 fills one slot eight times, and thread 1 copies it out each time."""

    def kernel(x, out, slot, filled, emptied):
        @pl.when(lax.axis_index("wg") == 0)
        def _():
            @pl.loop(0, 8)
            def _(i):
                slot[...] = x[i]
                if fault != "no fence":
                    plgpu.commit_smem()
                plgpu.barrier_arrive(filled)
                if fault != "runs ahead":
                    plgpu.barrier_wait(emptied)

        @pl.when(lax.axis_index("wg") == 1)
        def _():
            @pl.loop(0, 7 if fault == "one short" else 8)
            def _(i):
                plgpu.barrier_wait(filled)
                plgpu.copy_smem_to_gmem(slot, out.at[i])
                plgpu.wait_smem_to_gmem(int(fault == "early release"), wait_read_only=True)
                plgpu.barrier_arrive(emptied)

    return two_threads(kernel, f32(8, 128), [smem(), plgpu.Barrier(), plgpu.Barrier()]), (f32(8, 128),)


def one_group(fault):
    """Two stores that are committed together."""

    def kernel(x, out, rows):
        rows[...] = x[...]
        plgpu.commit_smem()
        for i in range(2):
            plgpu.copy_smem_to_gmem(rows.at[i], out.at[i], commit_group=False)
        if not fault:
            plgpu.commit_smem_to_gmem_group()
        plgpu.wait_smem_to_gmem(0)

    return gpu_kernel(kernel, f32(2, 128), [smem(2)]), (f32(2, 128),)


def ptx(text):
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import llvm

    @plgpu.inline_mgpu()
    def emit(_):
        llvm.inline_asm(ir.Type.parse("!llvm.void"), [], text, "", has_side_effects=True)

    emit()


def named_barrier(fault):
    """Thread 0 hands a row to thread 1 through one of the hardware's barriers."""

    def kernel(x, out, row):
        @pl.when(lax.axis_index("wg") == 0)
        def _():
            if fault == "arrives early":
                ptx("bar.arrive 5, 256;")
            row[...] = x[...]
            if fault != "arrives early":
                ptx(f"bar.arrive {6 if fault == 'other number' else 5}, 256;")

        @pl.when(lax.axis_index("wg") == 1)
        def _():
            ptx("bar.sync 5, 256;")
            out[...] = row[...]

    return two_threads(kernel, f32(128), [smem()]), (f32(128),)


def scope_entry(fault):
    """The threads meet when they allocate together, and that alone orders a store before a load."""

    def kernel(x, out, row):
        me = lax.axis_index("wg")
        pl.when(me == 0)(lambda: row.set(x[...]))
        if not fault:
            pl.run_scoped(lambda _: None, smem(), collective_axes="wg")
        pl.when(me == 1)(lambda: out.set(row[...]))

    return two_threads(kernel, f32(128), [smem()]), (f32(128),)


def delayed_release(fault):
    """A product is left running into the next step, so its operands must be released a step late."""

    def kernel(a, b, out):
        def multiply(acc):
            def step(indices, a_block, b_block):
                plgpu.wgmma(acc, a_block, b_block)
                plgpu.wgmma_wait(1)
                pl.when(indices[0] == 5)(lambda: (plgpu.wgmma_wait(0), None)[1])

            options = {"transforms": operand(64, 64).transforms, "delay_release": 0 if fault else 1}
            specs = [plgpu.BlockSpec((64, 64), lambda k: (k, 0), **options)] * 2
            plgpu.emit_pipeline(step, grid=(6,), in_specs=specs, max_concurrent_steps=2)(a, b)
            return acc[...]

        out[...] = pl.run_scoped(multiply, plgpu.ACC((64, 64), jnp.float32))

    return gpu_kernel(kernel, f32(64, 64)), (jax.ShapeDtypeStruct((384, 64), jnp.float16),) * 2


def union(fault):
    """A row is stored from one member of a union, while another is filled."""

    def kernel(x, out, shared):
        (first, second), other = shared
        first[...] = x[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(first, out)
        (other if fault else second)[...] = x[...]
        plgpu.wait_smem_to_gmem(0)

    return gpu_kernel(kernel, f32(128), [plgpu.RefUnion([smem(), smem()], smem())]), (f32(128),)


def tmem_round_trip(fault):
    def kernel(x, out, tile):
        plgpu.async_store_tmem(tile, x[...])
        if not fault:
            plgpu.commit_tmem()
        out[...] = plgpu.async_load_tmem(tile)
        plgpu.wait_load_tmem()

    return gpu_kernel(kernel, f32(128, 128), [plgpu.TMEM((128, 128), jnp.float32)]), (f32(128, 128),)


def stolen_rows(fault):
    """A block stages each row that it takes over in one buffer."""

    def kernel(x, out, row):
        @plgpu.dynamic_scheduling_loop(grid_names=("i",))
        def _(info):
            row[...] = x[info.index[0]]
            plgpu.commit_smem()
            plgpu.copy_smem_to_gmem(row, out.at[info.index[0]])
            if not fault:
                plgpu.wait_smem_to_gmem(0)

        plgpu.wait_smem_to_gmem(0)

    return gpu_kernel(kernel, f32(6, 128), [smem()], grid=(6,), grid_names=("i",)), (f32(6, 128),)


# Several cores and devices


def core_to_core(fault):
    """Core 0 leaves a tile in HBM, and signals core 1, which fetches it."""

    def kernel(x, out, tile, ready):
        @pl.when(lax.axis_index("core") == 0)
        def _():
            signal = functools.partial(pl.semaphore_signal, ready, device_id={"core": 1 + (fault == "no such core")})
            if fault == "signals early":
                signal()
            pltpu.sync_copy(x, tile)
            pltpu.sync_copy(tile, out.at[0])
            if fault != "signals early":
                signal()

        @pl.when(lax.axis_index("core") == 1)
        def _():
            pl.semaphore_wait(ready)
            pltpu.sync_copy(out.at[0], tile)
            pltpu.sync_copy(tile, out.at[1])

    def fn(x):
        return pl.kernel(kernel, f32(2, *TILE), mesh=core_mesh(), **scratch_option(pl.kernel, [vmem(), REGULAR]))(x)

    return fn, (f32(*TILE),)


def on_mesh(call, **sizes):
    mesh = AbstractMesh(tuple(sizes.values()), tuple(sizes), axis_types=(AxisType.Auto,) * len(sizes))
    return jax.shard_map(call, mesh=mesh, in_specs=P(tuple(sizes)), out_specs=P(tuple(sizes)), check_vma=False)


def torus_shift(fault):
    """Each device of a 2 x 3 mesh sends a tile along its row."""

    def kernel(x, out, inbox, sent, received):
        row, column = lax.axis_index("row"), lax.axis_index("column") + 1
        # The end of row 0 would reach the start of row 1, which exists.
        to = (row, jnp.where(row == 0, column, column % 3) if fault == "past the row" else column % 3)
        copy = pltpu.async_remote_copy(x, inbox, sent, received, to)
        copy.wait_recv()
        out[...] = inbox[...]
        if fault != "send left":
            copy.wait_send()

    params = pltpu.CompilerParams(skip_device_barrier=fault == "no entry barrier")
    call = pl.pallas_call(kernel, f32(*TILE), scratch_shapes=[vmem(), DMA, DMA], compiler_params=params)
    return on_mesh(call, row=2, column=3), (f32(48, 128),)


def logical_ring(fault, size=64):
    def kernel(x, out, sent, received):
        after = lax.axis_index("x") + 1
        to, kind = after % (size + bool(fault)), pl.DeviceIdType.LOGICAL
        pltpu.async_remote_copy(x, out, sent, received, to, kind).wait()

    call = pl.pallas_call(kernel, f32(*TILE), in_specs=[HBM], out_specs=HBM, scratch_shapes=[DMA, DMA])
    return on_mesh(call, x=size), (f32(8 * size, 128),)


def two_way_all_gather(fault, size=4):
    """The pattern of JAX's all-gather: half of each shard goes round each way. Here each hop has its own semaphore."""

    def kernel(x, out, own, sent, received):
        me, barrier = lax.axis_index("x"), pltpu.get_barrier_semaphore()
        pltpu.async_copy(x, out.at[me], own).wait()
        neighbours = [(me + 1) % size, (me - 1) % size]
        for neighbour in neighbours:
            pl.semaphore_signal(barrier, device_id=(neighbour,))
        pl.semaphore_wait(barrier, 2)
        for hop in range(size - 1):
            copies = []
            for way, neighbour in enumerate(neighbours):
                half = out.at[(me + (hop if way else -hop)) % size, pl.ds(8 * way, 8)]
                arrives = received.at[way, 0 if fault else hop]
                copies.append(pltpu.async_remote_copy(half, half, sent.at[way], arrives, (neighbour,)))
            for copy in copies:
                copy.wait()

    scratch, params = [DMA, DMA((2,)), DMA((2, size - 1))], pltpu.CompilerParams(collective_id=0)
    call = pl.pallas_call(kernel, f32(size, 16, 128), scratch_shapes=scratch, compiler_params=params)
    return on_mesh(call, x=size), (f32(16 * size, 128),)


# SparseCore


def on_subcores(kernel, out, scratch, cores, subcores):
    def fn(*args):
        sizes = {"num_cores": cores, "num_subcores": subcores}
        mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore", **sizes)
        return pl.kernel(kernel, out, mesh=mesh, **scratch_option(pl.kernel, scratch))(*args)

    return fn


def subcore_exchange(fault):
    """Each subcore leaves a row in its core's shared memory, and takes its neighbour's."""

    def kernel(x, out, shared):
        core, me = lax.axis_index("core"), lax.axis_index("subcore")
        pltpu.sync_copy(x.at[core, me], shared.at[me])
        if fault != "no barrier":
            pl.when(me > 0 if fault == "one stays away" else me >= 0)(plsc.subcore_barrier)
        pltpu.sync_copy(shared.at[(me + 1) % 4], out.at[core, me])

    rows = f32(2, 4, 128)
    return on_subcores(kernel, rows, [pltpu.VMEM_SHARED((4, 128), jnp.float32)], 2, 4), (rows,)


def independent_iterations(fault):
    def kernel(out, row):
        row[pl.ds(0, 8)] = jnp.zeros(8)

        @plsc.parallel_loop(8, 64, 8)
        def _(i):
            row[pl.ds(i, 8)] = row[pl.ds(i - 8 if fault else 0, 8)] + 1

        pltpu.sync_copy(row, out)

    return on_subcores(kernel, f32(64), [pltpu.VMEM((64,), jnp.float32)], 1, 1), ()


class Kernel(NamedTuple):
    #: Given a fault or None, returns a function and its arguments.
    make: Callable
    device: str
    #: The rule that each breaks. It may break others too.
    faults: dict[str, str]


RACE, V6E = "buffer-race", "TPU v6e"
KERNELS = {
    kernel.make.__name__: kernel
    for kernel in [
        Kernel(three_slots, V6E, {"too far ahead": RACE, "short prologue": "deadlock", "last tile left": "unawaited"}),
        Kernel(summed_wait, V6E, {"overlap": RACE, "wrong sum": "deadlock"}),
        Kernel(
            late_write_back, V6E, {"store first": RACE, "first step waits": "deadlock", "no last wait": "unawaited"}
        ),
        Kernel(scoped_copy, V6E, {"outlives its scope": "unawaited"}),
        Kernel(
            relay,
            "H100",
            {
                "no fence": "missing-fence",
                "runs ahead": "barrier-phase",
                "one short": "deadlock",
                "early release": RACE,
            },
        ),
        Kernel(one_group, "H100", {"never committed": "unawaited"}),
        Kernel(named_barrier, "H100", {"arrives early": RACE, "other number": "deadlock"}),
        Kernel(scope_entry, "H100", {"no scope": RACE}),
        Kernel(delayed_release, "H100", {"released at once": RACE}),
        Kernel(union, "H100", {"the same bytes": RACE}),
        Kernel(tmem_round_trip, "B200", {"no commit": "missing-fence"}),
        Kernel(stolen_rows, "B200", {"one wait for all": RACE}),
        Kernel(core_to_core, "TPU v5p", {"signals early": RACE, "no such core": "device-bounds"}),
        Kernel(torus_shift, V6E, {"past the row": "device-bounds", "send left": "unawaited", "no entry barrier": RACE}),
        Kernel(logical_ring, V6E, {"past the end": "device-bounds"}),
        Kernel(two_way_all_gather, V6E, {"one semaphore for all hops": RACE}),
        Kernel(subcore_exchange, V6E, {"no barrier": RACE, "one stays away": "deadlock"}),
        Kernel(independent_iterations, V6E, {"reads the one before": RACE}),
    ]
}
