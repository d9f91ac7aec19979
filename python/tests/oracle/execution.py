"""Holds the executor and the transcriber against JAX's TPU interpreter: `python -m oracle.execution --programs 1000`.

Each generated program is built again as a Pallas kernel. The interpreter must make the executor's accesses, in the same
order, up to the first that is out of bounds. And `gridproof.check` of that kernel must fit what the interpreter did.
"""

import argparse
import collections
import contextlib
import itertools
import json
import logging
import multiprocessing
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import jax
import numpy as np
from jax._src.pallas.mosaic.interpret import interpret_pallas_call as interpreter
from jax.experimental.pallas import tpu as pltpu

import gridproof

from .bodies import launcher
from .compare import GRIDPROOF

# The kernels run for milliseconds, so optimising them is time lost.
HASTY = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
SHARE = 25


def generated(count, seed):
    """Programs, each with values for its parameters and a few runs. If any tables make it fault, one run has such."""
    command = [*GRIDPROOF, "fuzz", "--programs", "--print-runs", f"--seed={seed}", f"--runs={count}"]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


@contextlib.contextmanager
def recording(accesses):
    """Kernels that are traced in here add to `accesses` when they run."""

    def recorder(kind, original):
        def record(token, device, core, space, buffer, transforms, *rest, source_info=None, **more):
            if name := re.search(r"ref_(\w+)", str(source_info and source_info.name_stack)):
                [index] = transforms[0].indices
                start, size = (index.start, index.size) if hasattr(index, "start") else (index, 1)
                accesses.append([kind, name[1], int(start), int(size)])
                if start < 0:  # The interpreter would count from the end, as NumPy does. A TPU does not.
                    raise IndexError("Out-of-bounds: a negative index")
            return original(token, device, core, space, buffer, transforms, *rest, source_info=source_info, **more)

        return record

    with mock.patch.multiple(
        interpreter, get=recorder("read", interpreter.get), swap=recorder("write", interpreter.swap)
    ):
        yield


def interpreted(case):
    """Yields each of the case's runs as the interpreter makes it."""
    accesses = []
    tables = [[np.array(table, np.int32) for table in run["tables"]] for run in case["runs"]]
    with recording(accesses):
        launch = launcher(case["text"], case["params"], in_order=True, interpret=pltpu.InterpretParams())
        compiled = jax.jit(launch).lower(*tables[0]).compile(HASTY)
    for run, arguments in zip(case["runs"], tables, strict=True):
        accesses.clear()
        try:
            np.asarray(compiled(*arguments))
            faults = False
        except Exception as error:
            if "Out-of-bounds" not in str(error):
                raise
            faults = True
        finally:
            pltpu.reset_tpu_interpret_mode_state()
        yield {"tables": run["tables"], "accesses": [*accesses], "out_of_bounds": faults}


def verdict(case):
    """What gridproof says of the Pallas kernel's bounds, for every value of its tables."""
    program = tomllib.loads(case["text"])
    tables = [
        np.array(it["values"], np.int32)
        if "values" in it
        else gridproof.Ints(tuple(it["shape"]), it["min"], it["max"], sorted="assume" in program)
        for it in program.get("tables", [])
    ]
    report = gridproof.check(launcher(case["text"], case["params"]), *tables)
    checks = [check for kernel in json.loads(report.to_json())["kernels"] for check in kernel["checks"]]
    if any("internal error" in (check.get("reason") or "") for check in checks):
        return "an internal error"
    verdicts = {check["verdict"] for check in checks if check["rule"] == "ref-bounds"}
    return next((worst for worst in ("refuted", "unknown") if worst in verdicts), "proved")


def compare(case):
    """gridproof's verdict, and what is wrong, if anything."""
    said = verdict(case)
    for ours, theirs in zip(case["runs"], interpreted(case), strict=True):
        if ours != theirs:
            return said, f"the executor gives\n{ours}\nand the interpreter\n{theirs}"
    faults = any(run["out_of_bounds"] for run in case["runs"])
    if said not in ("unknown", "refuted" if faults else "proved"):
        return said, f"gridproof.check gives {said}, but the interpreter {'faults' if faults else 'never faults'}"
    return said, None


def compare_all(cases):
    """One worker's share."""
    logging.disable(logging.ERROR)  # A failed callback logs its whole traceback.
    results = [compare(case) for case in cases]
    jax.clear_caches()
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-j", "--jobs", type=int, help="workers to use; the default is one for each core")
    args = parser.parse_args()
    cases, outcomes = generated(args.programs, args.seed), collections.Counter()
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        shares = pool.map(compare_all, (cases[at : at + SHARE] for at in range(0, len(cases), SHARE)))
        for number, (said, wrong) in enumerate(itertools.chain.from_iterable(shares)):
            outcomes["disagreement" if wrong else f"agree, {said}"] += 1
            if wrong:
                print(f"program {number}, with {cases[number]['params']}: {wrong}\n{cases[number]['text']}", flush=True)
    accesses = sum(len(run["accesses"]) for case in cases for run in case["runs"])
    print(f"JAX {jax.__version__}, seed {args.seed}: {outcomes.total()} programs, {accesses} accesses")
    for outcome, count in outcomes.most_common():
        print(f"{count:6} {outcome}")
    return outcomes["disagreement"] > 0


if __name__ == "__main__":
    sys.exit(main())
