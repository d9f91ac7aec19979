"""Safe kernels, each with a twin that has one mistake of order or of initialisation."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

from gridproof import Ints
from helpers import TILE, f32, gpu_kernel


class Pair(NamedTuple):
    #: Given `fault` or None, returns a function and its arguments.
    make: Callable
    fault: str
    #: What the mistake leads to.
    harm: str
    device: str

    def twins(self):
        return [self.make(None), self.make(self.fault)]


# TPU, one device

HBM = pl.BlockSpec(memory_space=pl.ANY)
SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
DMA = pltpu.SemaphoreType.DMA
MOST = 6  # tiles in an input


def vmem(*lead):
    return pltpu.VMEM((*lead, *TILE), jnp.float32)


def trip_count():
    return Ints((1,), min=0, max=MOST)


def double_buffer(fault):
    """Sums the first n tiles, fetching each while the one before is added."""

    def kernel(n_ref, x_hbm, o_ref, buf, sems):
        n = n_ref[0]

        def fetch(i):
            sem = sems.at[0 if fault == "one semaphore" else i % 2]
            return pltpu.make_async_copy(x_hbm.at[jnp.minimum(i, MOST - 1)], buf.at[i % 2], sem)

        pl.when(n >= 0 if fault == "zero trips" else n > 0)(lambda: fetch(0).start())
        o_ref[...] = jnp.zeros(TILE)

        @pl.loop(0, n)
        def _(i):
            pl.when(i + 1 < (MOST if fault == "overrun" else n))(lambda: fetch(i + 1).start())
            fetch(i).wait()
            o_ref[...] += buf[i % 2]

    fn = pl.pallas_call(kernel, f32(*TILE), in_specs=[SMEM, HBM], scratch_shapes=[vmem(2), DMA((2,))])
    return fn, (trip_count(), f32(MOST, *TILE))


def unrolled(fault):
    """The same sum, two tiles an iteration, so that the slots are constants."""

    def kernel(n_ref, x_hbm, o_ref, buf, sems):
        n = n_ref[0]

        def fetch(i, slot):
            return pltpu.make_async_copy(x_hbm.at[i], buf.at[slot], sems.at[slot])

        pl.when(n > 0)(lambda: fetch(0, 0).start())
        o_ref[...] = jnp.zeros(TILE)

        @pl.loop(0, pl.cdiv(n, 2))
        def _(pair):
            i = 2 * pair
            pl.when(i + 1 < n)(lambda: fetch(i + 1, 1).start())
            fetch(i, 0).wait()
            o_ref[...] += buf[0]
            pl.when(i + 2 < n)(lambda: fetch(i + 2, 0).start())

            @pl.when(i < n if fault else i + 1 < n)
            def _():
                fetch(i + 1, 1).wait()
                o_ref[...] += buf[1]

    fn = pl.pallas_call(kernel, f32(*TILE), in_specs=[SMEM, HBM], scratch_shapes=[vmem(2), DMA((2,))])
    return fn, (trip_count(), f32(MOST, *TILE))


def write_back(fault):
    """Overwrites the first n tiles of a cache through two staging slots. Waits use a stand-in descriptor."""

    def kernel(n_ref, x_ref, _, o_hbm, buf, sems):
        n = n_ref[0]

        def drain(slot):
            pltpu.make_async_copy(buf.at[slot], o_hbm.at[0], sems.at[slot]).wait()

        @pl.loop(0, n)
        def _(i):
            slot = i % 2
            if fault != "late wait":
                pl.when(i >= 2)(lambda: drain(slot))
            buf[slot] = 2 * x_ref[i]
            if fault == "late wait":
                pl.when(i >= 2)(lambda: drain(slot))
            pltpu.make_async_copy(buf.at[slot], o_hbm.at[i], sems.at[slot]).start()

        pl.when(n > 0)(lambda: drain(0))
        pl.when(n > (0 if fault == "one trip" else 1))(lambda: drain(1))

    x = f32(MOST, *TILE)
    fn = pl.pallas_call(
        kernel,
        x,
        in_specs=[SMEM, pl.BlockSpec(), HBM],
        out_specs=HBM,
        scratch_shapes=[vmem(2), DMA((2,))],
        input_output_aliases={2: 0},
    )
    return fn, (trip_count(), x, x)


def gather_pages(fault):
    """Three copies on one semaphore, and one wait for all their bytes. An id of -1 is padding."""

    def kernel(ids, x_hbm, o_ref, buf, sem):
        for j in range(3):
            page = jnp.maximum(ids[j], 0)
            start = pltpu.make_async_copy(x_hbm.at[page], buf.at[j], sem).start
            pl.when(ids[j] >= 0)(start) if fault else start()
        pltpu.make_async_copy(buf, buf, sem).wait()
        o_ref[...] = sum(jnp.where(ids[j] >= 0, buf[j], 0.0) for j in range(3))

    fn = pl.pallas_call(kernel, f32(*TILE), in_specs=[SMEM, HBM], scratch_shapes=[vmem(3), DMA])
    return fn, (Ints((3,), min=-1, max=2), f32(3, *TILE))


def scatter_pages(fault):
    """Concurrent copies to distinct pages of a cache. An id of -1 is padding."""

    def kernel(ids, x_ref, _, o_hbm, sem):
        def copy(j):
            return pltpu.make_async_copy(x_ref.at[j], o_hbm.at[jnp.maximum(ids[j], 0)], sem)

        live = [ids[j] >= (-1 if fault == "padding" else 0) for j in range(3)]
        for j in range(3):
            pl.when(live[j])(copy(j).start)
        for j in range(3):
            pl.when(live[j])(copy(j).wait)

    cache = f32(4, *TILE)
    fn = pl.pallas_call(
        kernel,
        cache,
        in_specs=[SMEM, pl.BlockSpec(), HBM],
        out_specs=HBM,
        scratch_shapes=[DMA],
        input_output_aliases={} if fault == "no alias" else {2: 0},
    )
    return fn, (Ints((3,), min=-1, max=3, distinct=True), f32(3, *TILE), cache)


def prefetch_rows(fault):
    """A step sums one ragged row, and starts the next row's first page. SMEM carries the slot between steps."""
    rows, pages = 3, 3

    def kernel(lens, x_hbm, o_ref, buf, sems, state):
        row = pl.program_id(0)
        n, after = lens[row], jnp.minimum(row + 1, rows - 1)

        def fetch(row, page, slot):
            return pltpu.make_async_copy(x_hbm.at[row, page], buf.at[slot], sems.at[slot])

        if fault != "slot unset":

            @pl.when(row == 0)
            def _():
                state[0] = 0

        first = state[0]
        cold = row == 0
        if fault != "empty row":
            cold |= lens[jnp.maximum(row - 1, 0)] == 0
        pl.when(cold & (n > 0))(lambda: fetch(row, 0, first).start())
        o_ref[...] = jnp.zeros(TILE)

        def add_page(j, slot):
            pl.when(j + 1 < n)(lambda: fetch(row, j + 1, 1 - slot).start())
            pl.when((j + 1 == n) & (row + 1 < rows) & (lens[after] > 0))(lambda: fetch(after, 0, 1 - slot).start())
            fetch(row, j, slot).wait()
            o_ref[...] += buf[slot]
            return 1 - slot

        last = lax.fori_loop(0, n, add_page, first)
        if fault != "slot not saved":
            state[0] = last

    spec = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(rows,),
        in_specs=[HBM],
        out_specs=pl.BlockSpec((None, *TILE), lambda row, _: (row, 0, 0)),
        scratch_shapes=[vmem(2), DMA((2,)), pltpu.SMEM((1,), jnp.int32)],
    )
    fn = pl.pallas_call(kernel, f32(rows, *TILE), grid_spec=spec)
    return fn, (Ints((rows,), min=0, max=pages), f32(rows, pages, *TILE))


def prefetch_megacore(fault):
    """Each step starts the next step's copy. The chain must begin again at each index of the parallel axis."""

    def kernel(x_hbm, o_ref, buf, sems):
        step = 4 * pl.program_id(0) + pl.program_id(1)
        place, length = (step, 8) if fault else (pl.program_id(1), 4)

        def fetch(i):
            return pltpu.make_async_copy(x_hbm.at[i], buf.at[i % 2], sems.at[i % 2])

        pl.when(place == 0)(lambda: fetch(step).start())
        pl.when(place + 1 < length)(lambda: fetch(step + 1).start())
        fetch(step).wait()
        o_ref[...] = buf[step % 2]

    fn = pl.pallas_call(
        kernel,
        f32(8, *TILE),
        grid=(2, 4),
        in_specs=[HBM],
        out_specs=pl.BlockSpec((None, *TILE), lambda p, k: (4 * p + k, 0, 0)),
        scratch_shapes=[vmem(2), DMA((2,))],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "arbitrary")),
    )
    return fn, (f32(8, *TILE),)


def output_accumulator(fault):
    """Sums along the inner grid axis, in the output block."""

    def kernel(x_ref, o_ref):
        i, k = pl.program_id(0), pl.program_id(1)

        @pl.when((i == 0) & (k == 0) if fault else k == 0)
        def _():
            o_ref[...] = jnp.zeros(TILE)

        o_ref[...] += x_ref[...]

    fn = pl.pallas_call(
        kernel,
        f32(16, 128),
        grid=(2, 3),
        in_specs=[pl.BlockSpec(TILE, lambda i, k: (i, k))],
        out_specs=pl.BlockSpec(TILE, lambda i, k: (i, 0)),
    )
    return fn, (f32(16, 384),)


def sparse_accumulator(fault):
    """Sums the tiles that a mask keeps in scratch, and stores the sum at the last step."""

    def kernel(keep, x_ref, o_ref, acc):
        k = pl.program_id(0)
        kept = keep[k] == 1

        @pl.when((k == 0) & kept if fault == "init skipped" else k == 0)
        def _():
            acc[...] = jnp.zeros(TILE)

        @pl.when(kept)
        def _():
            acc[...] += x_ref[...]

        @pl.when((k == 2) & kept if fault == "store skipped" else k == 2)
        def _():
            o_ref[...] = acc[...]

    spec = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(3,),
        in_specs=[pl.BlockSpec(TILE, lambda k, _: (k, 0))],
        out_specs=pl.BlockSpec(TILE, lambda k, _: (0, 0)),
        scratch_shapes=[vmem()],
    )
    return pl.pallas_call(kernel, f32(*TILE), grid_spec=spec), (Ints((3,), min=0, max=1), f32(24, 128))


def partial_block(fault):
    """Centres each row of a 12 x 200 array in 8 x 256 blocks. Padded rows are discarded; padded columns are masked."""

    def kernel(x_ref, o_ref):
        x = x_ref[...]
        real = lax.broadcasted_iota(jnp.int32, x.shape, 1) < 200
        masked = x * jnp.where(real, 1.0, 0.0) if fault else jnp.where(real, x, 0.0)
        o_ref[...] = x - masked.sum(axis=1, keepdims=True) / 200

    block = pl.BlockSpec((8, 256), lambda i: (i, 0))
    return pl.pallas_call(kernel, f32(12, 200), grid=(2,), in_specs=[block], out_specs=block), (f32(12, 200),)


def value_tail(fault):
    """Weights times values, of which only n pages were fetched. A zero weight does not hide a NaN."""

    def kernel(n_ref, w_ref, v_hbm, o_ref, buf, sem):
        n = n_ref[0]

        def fetch(j):
            return pltpu.make_async_copy(v_hbm.at[j], buf.at[pl.ds(pl.multiple_of(32 * j, 32), 32)], sem)

        pl.loop(0, n)(lambda j: fetch(j).start())
        pl.loop(0, n)(lambda j: fetch(j).wait())
        w = jnp.where(lax.broadcasted_iota(jnp.int32, TILE, 1) < 32 * n, w_ref[...], 0.0)
        v = buf[...]
        if not fault:
            v = jnp.where(lax.broadcasted_iota(jnp.int32, v.shape, 0) < 32 * n, v, 0.0)
        o_ref[...] = w @ v

    fn = pl.pallas_call(
        kernel,
        f32(*TILE),
        in_specs=[SMEM, pl.BlockSpec(), HBM],
        scratch_shapes=[pltpu.VMEM((128, 128), jnp.float32), DMA],
    )
    return fn, (Ints((1,), min=0, max=4), f32(*TILE), f32(4, 32, 128))


def column_chunks(fault):
    """Fills a block of 640 columns in chunks of 256."""

    def kernel(x_ref, o_ref):
        for chunk in range(640 // 256 if fault else pl.cdiv(640, 256)):
            columns = slice(256 * chunk, min(256 * chunk + 256, 640))
            o_ref[:, columns] = 2 * x_ref[:, columns]

    block = pl.BlockSpec((8, 640), lambda i: (i, 0))
    return pl.pallas_call(kernel, f32(16, 640), grid=(2,), in_specs=[block], out_specs=block), (f32(16, 640),)


# TPU, four devices

RING = 4
MESH = AbstractMesh((RING,), ("x",), axis_types=(AxisType.Auto,))


def on_ring(call, *in_specs):
    return jax.shard_map(call, mesh=MESH, in_specs=in_specs, out_specs=P("x"), check_vma=False)


def send(src, dst, send_sem, recv_sem, peer):
    return pltpu.make_async_remote_copy(src, dst, send_sem, recv_sem, device_id=(peer,))


def ring_permute(fault):
    """Passes a tile to the right. The default barrier at entry makes the neighbour's scratch usable."""

    def kernel(x_ref, o_ref, inbox, send_sem, recv_sem):
        right = lax.axis_index("x") + 1
        copy = send(x_ref, inbox, send_sem, recv_sem, right if fault == "no wrap" else right % RING)
        copy.start()
        first, second = copy.wait_recv, copy.wait_send
        if fault == "early read":
            first, second = second, first
        first()
        o_ref[...] = inbox[...]
        second()

    return on_ring(pl.pallas_call(kernel, f32(*TILE), scratch_shapes=[vmem(), DMA, DMA]), P("x")), (f32(8 * RING, 128),)


def routed_permute(fault):
    """Passes a tile to the device that a replicated table names. That is safe only for a permutation."""

    def kernel(peers, x_hbm, o_hbm, send_sem, recv_sem):
        copy = send(x_hbm, o_hbm, send_sem, recv_sem, peers[lax.axis_index("x")])
        copy.start()
        copy.wait()

    call = pl.pallas_call(kernel, f32(*TILE), in_specs=[SMEM, HBM], out_specs=HBM, scratch_shapes=[DMA, DMA])
    return on_ring(call, P(), P("x")), (Ints((RING,), min=0, max=RING - 1, distinct=not fault), f32(8 * RING, 128))


def all_gather(fault):
    """A ring all-gather through two slots. A credit tells the left neighbour that a slot is free again."""

    def kernel(x_ref, o_ref, buf, send_sems, recv_sems, credit):
        me = lax.axis_index("x")
        left, right = (me + RING - 1) % RING, (me + 1) % RING
        buf[0] = x_ref[...]
        o_ref[me] = x_ref[...]

        @pl.loop(0, RING - 1)
        def _(step):
            out, into = step % 2, 1 - step % 2
            if fault != "no credits":
                pl.when(step > 0)(lambda: pl.semaphore_wait(credit))
            copy = send(buf.at[out], buf.at[into], send_sems.at[out], recv_sems.at[into], right)
            copy.start()
            copy.wait()
            if fault != "no credits":
                more = step < (RING - 1 if fault == "spare credit" else RING - 2)
                pl.when(more)(lambda: pl.semaphore_signal(credit, device_id=(left,)))
            o_ref[(me + RING - 1 - step) % RING] = buf[into]

    scratch = [vmem(2), DMA((2,)), DMA((2,)), pltpu.SemaphoreType.REGULAR]
    return on_ring(pl.pallas_call(kernel, f32(RING, *TILE), scratch_shapes=scratch), P("x")), (f32(8 * RING, 128),)


def neighbour_barrier(fault):
    """Clears an inbox, tells the left neighbour so on the barrier semaphore, and receives half a tile from it."""

    def kernel(x_ref, o_ref, inbox, send_sem, recv_sem):
        me = lax.axis_index("x")
        left = lax.rem(me - 1 if fault == "negative" else me + RING - 1, RING)
        right = lax.rem(me + 1, RING)
        inbox[...] = jnp.zeros(inbox.shape)
        barrier = pltpu.get_barrier_semaphore()
        pl.semaphore_signal(barrier, device_id=(right if fault == "wrong way" else left,))
        pl.semaphore_wait(barrier)
        copy = send(x_ref, inbox.at[0], send_sem, recv_sem, right)
        copy.start()
        copy.wait()
        o_ref[...] = inbox[0] + inbox[1]

    call = pl.pallas_call(
        kernel, f32(*TILE), scratch_shapes=[vmem(2), DMA, DMA], compiler_params=pltpu.CompilerParams(collective_id=0)
    )
    return on_ring(call, P("x")), (f32(8 * RING, 128),)


# Mosaic GPU

ROW = 128


def smem(*lead):
    return plgpu.SMEM((*lead, ROW), jnp.float32)


def operand(*shape):
    return plgpu.SMEM(shape, jnp.float16, transforms=(plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)))


def f16(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float16)


def tma_ring(fault):
    """Sums n rows through a ring of two slots, each with its barrier."""

    def kernel(n_ref, x_ref, o_ref, buf, full):
        n = n_ref[0]

        def fetch(i, slot):
            plgpu.copy_gmem_to_smem(x_ref.at[i], buf.at[slot], full.at[slot])

        for i in range(2):
            pl.when(n >= 0 if fault == "short input" else i < n)(functools.partial(fetch, i, i))
        o_ref[...] = jnp.zeros(ROW)

        @pl.loop(0, n)
        def _(i):
            slot = lax.rem(i, 2)
            plgpu.barrier_wait(full.at[slot])
            o_ref[...] += buf[slot]
            if fault != "no fence":
                plgpu.commit_smem()
            pl.when(i + 2 < (n - 1 if fault == "last row" else n))(lambda: fetch(i + 2, slot))

    fn = gpu_kernel(kernel, f32(ROW), [smem(2), plgpu.Barrier(num_barriers=2)])
    return fn, (trip_count(), f32(MOST, ROW))


def two_copies(fault):
    """Two copies arrive on one barrier."""

    def kernel(x_ref, o_ref, buf, full):
        for i in range(2):
            plgpu.copy_gmem_to_smem(x_ref.at[i], buf.at[i], full)
        plgpu.barrier_wait(full)
        o_ref[...] = buf[0] + buf[1]

    scratch = [smem(2), plgpu.Barrier(num_arrivals=1 if fault else 2)]
    return gpu_kernel(kernel, f32(ROW), scratch), (f32(2, ROW),)


def specialised(fault):
    """Warpgroup 2 fetches n rows into two slots; warpgroups 0 and 1 each sum them all."""

    def kernel(n_ref, x_ref, o_ref, buf, full, free):
        n, me = n_ref[0], lax.axis_index("wg")

        @pl.when(me == 2)
        def _():
            @pl.loop(0, n)
            def _(i):
                slot = lax.rem(i, 2)
                if fault != "no backpressure":
                    pl.when(i >= 2)(lambda: plgpu.barrier_wait(free.at[slot]))
                plgpu.copy_gmem_to_smem(x_ref.at[i], buf.at[slot], full.at[slot])

        @pl.when(me < 2)
        def _():
            o_ref[me] = jnp.zeros(ROW)

            @pl.loop(0, n)
            def _(i):
                slot = lax.rem(i, 2)
                release = functools.partial(pl.when(i + 2 < n), lambda: plgpu.barrier_arrive(free.at[slot]))
                plgpu.barrier_wait(full.at[slot])
                if fault == "early release":
                    release()
                o_ref[me] += buf[slot]
                plgpu.commit_smem()
                if fault not in ("early release", "no backpressure"):
                    release()

    free = plgpu.Barrier(num_arrivals=1 if fault == "one arrival" else 2, num_barriers=2)
    fn = gpu_kernel(
        kernel,
        f32(2, ROW),
        [smem(2), plgpu.Barrier(num_barriers=2), free],
        num_threads=3,
        thread_name="wg",
    )
    return fn, (trip_count(), f32(MOST, ROW))


def store_ring(fault):
    """Stores four rows through two staging slots."""

    def kernel(x_ref, o_ref, buf):
        @pl.loop(0, 4)
        def _(i):
            slot = lax.rem(i, 2)
            plgpu.wait_smem_to_gmem(2 if fault == "depth" else 1, wait_read_only=True)
            buf[slot] = 2 * x_ref[i]
            if fault != "no fence":
                plgpu.commit_smem()
            plgpu.copy_smem_to_gmem(buf.at[slot], o_ref.at[i])

        if fault != "no last wait":
            plgpu.wait_smem_to_gmem(0)

    return gpu_kernel(kernel, f32(4, ROW), [smem(2)]), (f32(4, ROW),)


def multicast(fault):
    """Two blocks share two multicast rows through one buffer. Either's copy writes the other's SMEM."""

    def kernel(x_ref, o_ref, buf, full, both_done):
        me = lax.axis_index("pair")
        for i in range(2):
            plgpu.copy_gmem_to_smem(x_ref.at[i], buf, full, collective_axes="pair")
            plgpu.barrier_wait(full)
            o_ref[me, i] = buf[...]
            plgpu.commit_smem()
            if fault != "no barrier":
                pl.when(me == 0 if fault == "leader only" else me >= 0)(lambda: plgpu.barrier_arrive(both_done))
                plgpu.barrier_wait(both_done)

    scratch = [smem(), plgpu.Barrier(), plgpu.ClusterBarrier(collective_axes=("pair",))]
    fn = gpu_kernel(kernel, f32(2, 2, ROW), scratch, cluster=(2,), cluster_names=("pair",))
    return fn, (f32(2, ROW),)


def wgmma_refill(fault):
    """Two products through one pair of operand buffers."""

    def kernel(a_ref, b_ref, o_ref, a, b, full):
        def multiply(acc):
            for k in range(2):
                plgpu.copy_gmem_to_smem(a_ref.at[k], a, full)
                plgpu.copy_gmem_to_smem(b_ref.at[k], b, full)
                plgpu.barrier_wait(full)
                plgpu.wgmma(acc, a, b)
                plgpu.wgmma_wait(1 if fault else 0)
            return acc[...]

        o_ref[...] = pl.run_scoped(multiply, plgpu.ACC((64, 64), jnp.float32))

    scratch = [operand(64, 64), operand(64, 64), plgpu.Barrier(num_arrivals=2)]
    return gpu_kernel(kernel, f32(64, 64), scratch), (f16(2, 64, 64), f16(2, 64, 64))


def tcgen05_result(fault):
    """One Blackwell product, read from TMEM once its barrier completes."""

    def kernel(a_ref, b_ref, o_ref, a, b, acc, full, done):
        plgpu.copy_gmem_to_smem(a_ref, a, full)
        plgpu.copy_gmem_to_smem(b_ref, b, full)
        plgpu.barrier_wait(full)
        plgpu.tcgen05_mma(acc, a, b, done, accumulate=False)
        if fault != "early read":
            plgpu.barrier_wait(done)
        o_ref[...] = plgpu.async_load_tmem(acc)
        plgpu.wait_load_tmem()
        if fault == "early read":
            plgpu.barrier_wait(done)

    scratch = [
        operand(128, 64),
        operand(64, 64),
        plgpu.TMEM((128, 64), jnp.float32),
        plgpu.Barrier(num_arrivals=2),
        plgpu.Barrier(orders_tensor_core=True),
    ]
    return gpu_kernel(kernel, f32(128, 64), scratch), (f16(128, 64), f16(64, 64))


PAIRS = {
    "double_buffer_one_semaphore": Pair(double_buffer, "one semaphore", "buffer-race", "TPU v6e"),
    "double_buffer_overrun": Pair(double_buffer, "overrun", "unawaited", "TPU v6e"),
    "double_buffer_zero_trips": Pair(double_buffer, "zero trips", "unawaited", "TPU v6e"),
    "double_buffer_odd_trips": Pair(unrolled, "odd", "deadlock", "TPU v6e"),
    "write_back_one_trip": Pair(write_back, "one trip", "deadlock", "TPU v6e"),
    "write_back_late_wait": Pair(write_back, "late wait", "buffer-race", "TPU v6e"),
    "gather_skipped_page": Pair(gather_pages, "skip", "deadlock", "TPU v6e"),
    "scatter_clamped_padding": Pair(scatter_pages, "padding", "buffer-race", "TPU v6e"),
    "scatter_no_alias": Pair(scatter_pages, "no alias", "unwritten", "TPU v6e"),
    "prefetch_empty_row": Pair(prefetch_rows, "empty row", "deadlock", "TPU v6e"),
    "prefetch_slot_not_saved": Pair(prefetch_rows, "slot not saved", "deadlock", "TPU v6e"),
    "prefetch_slot_unset": Pair(prefetch_rows, "slot unset", "uninitialized", "TPU v6e"),
    "prefetch_megacore": Pair(prefetch_megacore, "chain", "deadlock", "TPU v5p"),
    "accumulator_first_block_only": Pair(output_accumulator, "once", "uninitialized", "TPU v6e"),
    "accumulator_init_skipped": Pair(sparse_accumulator, "init skipped", "uninitialized", "TPU v6e"),
    "accumulator_store_skipped": Pair(sparse_accumulator, "store skipped", "unwritten", "TPU v6e"),
    "padding_times_zero": Pair(partial_block, "multiply", "uninitialized", "TPU v6e"),
    "unfetched_values": Pair(value_tail, "unmasked", "uninitialized", "TPU v6e"),
    "last_chunk_dropped": Pair(column_chunks, "floor", "unwritten", "TPU v6e"),
    "ring_permute_early_read": Pair(ring_permute, "early read", "buffer-race", "TPU v6e"),
    "ring_permute_no_wrap": Pair(ring_permute, "no wrap", "device-bounds", "TPU v6e"),
    "ring_permute_table": Pair(routed_permute, "repeats", "deadlock", "TPU v6e"),
    "ring_all_gather_no_credits": Pair(all_gather, "no credits", "buffer-race", "TPU v6e"),
    "ring_all_gather_spare_credit": Pair(all_gather, "spare credit", "unawaited", "TPU v6e"),
    "ring_barrier_wrong_way": Pair(neighbour_barrier, "wrong way", "buffer-race", "TPU v6e"),
    "ring_barrier_negative_id": Pair(neighbour_barrier, "negative", "device-bounds", "TPU v6e"),
    "tma_ring_no_fence": Pair(tma_ring, "no fence", "missing-fence", "H100"),
    "tma_ring_short_input": Pair(tma_ring, "short input", "unawaited", "H100"),
    "tma_ring_last_row": Pair(tma_ring, "last row", "deadlock", "H100"),
    "tma_two_copies": Pair(two_copies, "one arrival", "barrier-phase", "H100"),
    "specialised_no_backpressure": Pair(specialised, "no backpressure", "barrier-phase", "H100"),
    "specialised_one_arrival": Pair(specialised, "one arrival", "barrier-phase", "H100"),
    "specialised_early_release": Pair(specialised, "early release", "buffer-race", "H100"),
    "store_no_fence": Pair(store_ring, "no fence", "missing-fence", "H100"),
    "store_wait_depth": Pair(store_ring, "depth", "buffer-race", "H100"),
    "store_no_last_wait": Pair(store_ring, "no last wait", "unawaited", "H100"),
    "cluster_no_barrier": Pair(multicast, "no barrier", "buffer-race", "H100"),
    "cluster_leader_only": Pair(multicast, "leader only", "deadlock", "H100"),
    "wgmma_refill": Pair(wgmma_refill, "wait 1", "buffer-race", "H100"),
    "tcgen05_early_read": Pair(tcgen05_result, "early read", "buffer-race", "B200"),
}
