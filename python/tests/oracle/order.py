"""Holds the order rules against JAX's TPU and GPU interpreters, on generated kernels.

python -m oracle.order --programs 1000 --seed 0

JAX must be silent on a proved kernel, for every trip count. On a refuted one it must show a fault at the
counterexample's trip count, unless the finding is of a kind that it cannot see.
"""

import argparse
import contextlib
import io
import logging
import multiprocessing
import os
import threading
import time
from collections import Counter

import jax
import numpy as np
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import gridproof
from helpers import CONTENT_RULES, ORDER_RULES, checks
from oracle import pipelines

HAS_GPU_INTERPRETER = hasattr(plgpu, "force_gpu_interpret_mode")
FAMILIES = ["tpu", "ring", *["gpu", "gpu threads"] * HAS_GPU_INTERPRETER]
#: The GPU interpreter runs a load at once, lets a last completion go unobserved, and tries one schedule.
UNSEEN_ON_A_GPU = {"unawaited", "barrier-phase"}
#: A run that takes next to no CPU time for this many seconds in a row has hung. None may take longer than the limit.
IDLE, LIMIT = 2, 300


def _interpreting(mode):
    if mode == "gpu":
        return plgpu.force_gpu_interpret_mode(plgpu.InterpretGPUParams(detect_races=True))
    # With few clocks, copies share one and their races are missed.
    params = pltpu.InterpretParams(dma_execution_mode=mode, detect_races=True, vector_clock_size=256)
    return pltpu.force_tpu_interpret_mode(params)


def _arguments(plan, x, count):
    values = np.int32([count]), np.ones(x.shape, x.dtype)
    if plan.devices == 1:
        return values
    mesh = jax.make_mesh((plan.devices,), ("x",), axis_types=(AxisType.Auto,))
    return [jax.device_put(value, NamedSharding(mesh, spec)) for value, spec in zip(values, (P(), P("x")), strict=True)]


def _watched(run):
    """What went wrong in `run`, or None."""
    said, raised = io.StringIO(), []

    def catching():
        try:
            jax.block_until_ready(run())
            jax.effects_barrier()
        except Exception as error:
            raised.append(str(error))

    logging.getLogger().handlers = [logging.StreamHandler(said)]
    with contextlib.redirect_stdout(said):
        (thread := threading.Thread(target=catching, daemon=True)).start()
        idle = 0
        while thread.is_alive() and idle < 2 * IDLE:
            before = time.process_time()
            thread.join(0.5)
            idle = idle + 1 if time.process_time() - before < 0.01 else 0
    text = said.getvalue() + "".join(raised)
    signs = {"race": "RACE DETECTED" in text, "left over": "non-zero count" in text, "error": raised}
    return next((sign for sign, shown in (signs | {"hang": thread.is_alive()}).items() if shown), None)


def _first_fault(plan, counts):
    jax.config.update("jax_num_cpu_devices", plan.devices)
    for mode in ["gpu"] if plan.on_a_gpu else ["on_wait", "eager"]:
        with _interpreting(mode):
            fn, x = pipelines.build(plan)
            compiled = jax.jit(fn).lower(*_arguments(plan, x, 0)).compile()
        for args in (_arguments(plan, x, count) for count in counts):
            if sign := _watched(lambda compiled=compiled, args=args: compiled(*args)):
                return sign
    return None


def _answer(pipe, *question):
    # JAX logs what a callback raises, and a thread that has hung would keep the process from ending.
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        pipe.send(_first_fault(*question))
    except Exception as error:
        pipe.send(RuntimeError(f"JAX could not interpret it: {error!r}"))
    os._exit(0)


def ask_jax(plan, counts):
    """In a process of its own, since a fault leaves the interpreter unusable."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jax.experimental.pallas.tpu", "jax.experimental.pallas.mosaic_gpu"])
    ours, theirs = context.Pipe()
    (process := context.Process(target=_answer, args=(theirs, plan, counts))).start()
    theirs.close()
    answer = ours.recv() if ours.poll(LIMIT) else TimeoutError(f"JAX did not answer about {plan}")
    process.kill()
    process.join()
    if isinstance(answer, Exception):
        raise answer
    return answer


def _may_go_unseen(plan, finding):
    # A later copy can satisfy a wait only if its device is ahead, and the interpreter's threads may keep in step.
    is_overtaken = plan.devices > 1 and plan.semaphores < plan.slots and "can be satisfied by" in finding["message"]
    return is_overtaken or (plan.on_a_gpu and finding["rule"] in UNSEEN_ON_A_GPU)


def compare(seed, number, families=FAMILIES):
    """The verdict, once JAX is seen to agree with it, or "unseen" for a finding in one of its gaps."""
    plan = pipelines.draw(seed, number, families)
    fn, x = pipelines.build(plan)
    count, device = gridproof.Ints((1,), 0, pipelines.MOST), "H100" if plan.on_a_gpu else "TPU v6e"
    report = gridproof.check(fn, count, x, device=device, require=ORDER_RULES, allow=CONTENT_RULES)
    about, own = f"program {number} of seed {seed}, {plan},", [c for c in checks(report) if c["rule"] in ORDER_RULES]
    if findings := [check for check in own if check["verdict"] == "refuted"]:
        assert plan.slips, f"{about} is safe, and is refuted:\n{report}"
        tables = (table for finding in findings for table in finding["counterexample"]["tables"].values())
        if ask_jax(plan, sorted({table[0] for table in tables}) or [pipelines.MOST]):
            return "refuted"
        unseen = all(_may_go_unseen(plan, finding) for finding in findings)
        assert unseen, f"{about} is refuted, and JAX is silent:\n{report}"
        return "unseen"
    if any(check["verdict"] == "unknown" for check in own):
        return "undecided"
    sign = ask_jax(plan, range(pipelines.MOST + 1))
    assert not sign, f"{about} is proved, and JAX shows: {sign}"
    return "proved"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    given, tally = parser.parse_args(), Counter()
    for number in range(given.programs):
        try:
            verdict = compare(given.seed, number)
        except AssertionError as error:
            verdict = "DISAGREED"
            print(error)
        tally[verdict] += 1
        print(number, FAMILIES[number % len(FAMILIES)], verdict, dict(tally), flush=True)
    raise SystemExit(bool(tally["DISAGREED"]))


if __name__ == "__main__":
    main()
