"""Draws hand-pipelined Pallas kernels: each is a safe plan, with up to two slips in it.

A plan is lists of steps. A step is about tile `i + offset`, and runs if `low <= i + offset < n + slack`.
"""

import dataclasses
import random
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

from helpers import TILE, f32, gpu_kernel
from sync_pairs import DMA, HBM, SMEM, smem, vmem

#: The largest `n`, and how many tiles an array has. A slip never takes an index outside it.
MOST, TILES = 4, 12


@dataclass(frozen=True)
class Step:
    action: str
    offset: int = 0
    low: int = 0
    slack: int = 0


@dataclass
class Plan:
    family: str
    #: For each thread: what it does before its loop with `i = 0`, in it, and after it with `i = n`.
    threads: list[list[list[Step]]]
    slots: int
    #: How many semaphores the slots share.
    semaphores: int
    devices: int = 1
    slips: int = 0

    @property
    def on_a_gpu(self):
        return self.family.startswith("gpu")


def _fetch_ahead(slots):
    return [Step("fetch", k) for k in range(slots)]


def _safe_plan(family, dice):
    slots = dice.choice([1, 2, 2, 3])
    if family == "tpu":
        ahead = dice.randint(1, slots)
        loop = [Step("landed"), Step("stored", -slots), Step("work"), Step("store")]
        loop.insert(dice.randint(3 if ahead == slots else 0, 4), Step("fetch", ahead))
        threads = [[_fetch_ahead(ahead), loop, [Step("stored", -k - 1) for k in range(slots)]]]
    elif family == "gpu":
        loop = [Step("landed"), Step("stored"), Step("work"), Step("fence"), Step("store"), Step("fetch", slots)]
        threads = [[_fetch_ahead(slots), loop, [Step("drain", slack=1)]]]
    elif family == "gpu threads":
        consumer = [Step("landed"), Step("read"), Step("fence"), Step("release", slack=-slots)]
        threads = [[[], [Step("released", -slots), Step("fetch")], []], [[], consumer, []]]
    else:
        loop = [Step("released", -slots), Step("send"), Step("landed"), Step("read"), Step("release", slack=-slots)]
        loop.insert(dice.randint(2, 5), Step("sent"))
        threads = [[[], loop, []]]
    return Plan(family, threads, slots, slots, dice.randint(2, 3) if family == "ring" else 1)


def _slip(plan, dice):
    steps = dice.choice([steps for thread in plan.threads for steps in thread for _ in steps])
    at, kind = dice.randrange(len(steps)), dice.choice(["drop", "move", "move", "offset", "low", "slack", "share"])
    if kind == "share" and not plan.on_a_gpu:
        plan.semaphores = 1
    elif kind in ("drop", "move", "share"):
        step = steps.pop(at)
        if kind != "drop":
            steps.insert(dice.randint(0, len(steps)), step)
    else:
        steps[at] = dataclasses.replace(steps[at], **{kind: getattr(steps[at], kind) + dice.choice([-1, 1])})
    plan.slips += 1


def draw(seed, number, families):
    dice = random.Random(f"{seed} {number}")
    plan = _safe_plan(families[number % len(families)], dice)
    for _ in range(dice.choice([0, 1, 1, 1, 2])):
        _slip(plan, dice)
    return plan


def _run(thread, n, actions):
    def run(steps, i):
        for step in steps:
            tile = i + step.offset
            pl.when((tile >= step.low) & (tile < n + step.slack))(
                lambda step=step, tile=tile: (actions[step.action](lax.rem(tile + TILES, TILES)), None)[1]
            )

    before, inside, after = thread
    run(before, jnp.int32(0))
    pl.loop(0, n)(lambda i: run(inside, i))
    run(after, n)


def _on_one_core(plan):
    def kernel(count, x, out, loaded, staged, in_done, out_done):
        def load(k):
            return pltpu.make_async_copy(x.at[k], loaded.at[k % plan.slots], in_done.at[k % plan.semaphores])

        def store(k):
            return pltpu.make_async_copy(staged.at[k % plan.slots], out.at[k], out_done.at[k % plan.slots])

        actions = {
            "fetch": lambda k: load(k).start(),
            "landed": lambda k: load(k).wait(),
            "work": lambda k: staged.at[k % plan.slots].set(loaded[k % plan.slots] + 1),
            "store": lambda k: store(k).start(),
            "stored": lambda k: store(k).wait(),
        }
        _run(plan.threads[0], count[0], actions)

    scratch = [vmem(plan.slots), vmem(plan.slots), DMA((plan.slots,)), DMA((plan.slots,))]
    return pl.pallas_call(kernel, f32(TILES, *TILE), in_specs=[SMEM, HBM], out_specs=HBM, scratch_shapes=scratch)


def _on_a_ring(plan):
    def kernel(count, x, out, inbox, sent, received, credits):
        me = lax.axis_index("x")
        left, right = ((me + step) % plan.devices for step in (-1, 1))

        def send(k):
            ends = x.at[k], inbox.at[k % plan.slots], sent, received.at[k % plan.semaphores]
            return pltpu.make_async_remote_copy(*ends, device_id=(right,))

        actions = {
            "send": lambda k: send(k).start(),
            "sent": lambda k: send(k).wait_send(),
            "landed": lambda k: send(k).wait_recv(),
            "read": lambda k: out.at[k].set(inbox[k % plan.slots]),
            "release": lambda _: pl.semaphore_signal(credits, device_id=(left,)),
            "released": lambda _: pl.semaphore_wait(credits),
        }
        _run(plan.threads[0], count[0], actions)

    scratch = [vmem(plan.slots), DMA, DMA((plan.slots,)), pltpu.SemaphoreType.REGULAR]
    call = pl.pallas_call(kernel, f32(TILES, *TILE), in_specs=[SMEM, HBM], scratch_shapes=scratch)
    mesh = AbstractMesh((plan.devices,), ("x",), axis_types=(AxisType.Auto,))
    return jax.shard_map(call, mesh=mesh, in_specs=(P(), P("x")), out_specs=P("x"), check_vma=False)


def _on_a_gpu(plan):
    def kernel(count, x, out, loaded, staged, full, free):
        def slot(k):
            return lax.rem(k, plan.slots)

        actions = {
            "fetch": lambda k: plgpu.copy_gmem_to_smem(x.at[k], loaded.at[slot(k)], full.at[slot(k)]),
            "landed": lambda k: plgpu.barrier_wait(full.at[slot(k)]),
            "work": lambda k: staged.at[slot(k)].set(loaded[slot(k)] + 1),
            "read": lambda k: out.at[k].set(loaded[slot(k)]),
            "fence": lambda _: plgpu.commit_smem(),
            "store": lambda k: plgpu.copy_smem_to_gmem(staged.at[slot(k)], out.at[k]),
            "stored": lambda _: plgpu.wait_smem_to_gmem(plan.slots - 1, wait_read_only=True),
            "drain": lambda _: plgpu.wait_smem_to_gmem(0),
            "release": lambda k: plgpu.barrier_arrive(free.at[slot(k)]),
            "released": lambda k: plgpu.barrier_wait(free.at[slot(k)]),
        }
        for number, thread in enumerate(plan.threads):
            pl.when(lax.axis_index("wg") == number)(lambda thread=thread: _run(thread, count[0], actions))

    scratch = [smem(plan.slots)] * 2 + [plgpu.Barrier(num_barriers=plan.slots)] * 2
    return gpu_kernel(kernel, f32(TILES, 128), scratch, num_threads=len(plan.threads), thread_name="wg")


def build(plan):
    """A function of `count` and `x`, and the type of `x`."""
    if plan.on_a_gpu:
        return _on_a_gpu(plan), f32(TILES, 128)
    return (_on_a_ring if plan.family == "ring" else _on_one_core)(plan), f32(TILES * plan.devices, *TILE)
