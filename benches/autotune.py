"""Times what an autotuner pays to learn whether a configuration fits, over the block sizes of two of JAX's kernels.

    make bench-fit                 gridproof, and JAX's lowering
    make bench-fit LIBTPU=FOLDER   the TPU compiler too, run as `oracle.fit` runs it

Each judge has a process of its own, so none finds another's traces in JAX's caches. Its time is by the clock, includes
the trace, and starts after one configuration that is not counted.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import time
from functools import partial

import jax
from jax.experimental.pallas.ops.tpu import flash_attention, matmul

import gridproof
from oracle import fit

SIZES = (256, 512, 1024, 2048, 4096)


def matmul_with(rows, columns, depth):
    square = jax.ShapeDtypeStruct((8192, 8192), "bfloat16")
    return partial(matmul.matmul, block_shape=(rows, columns), block_k=depth), [square] * 2


def attention_with(queries, keys, batch):
    sizes = flash_attention.BlockSizes(block_q=queries, block_k_major=keys, block_k=keys, block_b=batch)
    heads = jax.ShapeDtypeStruct((4, 32, 8192, 128), "bfloat16")
    return partial(flash_attention.flash_attention, causal=True, block_sizes=sizes), [heads] * 3


#: For each kernel: how to build it, the configuration that warms up, and those that are timed.
KERNELS = {
    "Matmul": (matmul_with, (128, 128, 128), list(itertools.product(SIZES, repeat=3))),
    "Flash attention": (attention_with, (128, 128, 1), list(itertools.product(SIZES, SIZES, (1, 2, 4)))),
}


def refutes(device, fn, args):
    return gridproof.check(fn, *args, device=device, only="fit").verdict == "refuted"


#: Each returns something true if it discards the configuration.
JUDGES = {"gridproof": refutes, "JAX's lowering": fit.lowering_error, "The compiler": fit.compiler_error}


def measure(judge, device):
    """For each kernel, the seconds that each configuration took and whether it was discarded."""

    def once(fn, args):
        began = time.perf_counter()
        discarded = bool(judge(device, fn, args))
        return time.perf_counter() - began, discarded

    results = {}
    for name, (build, first, configurations) in KERNELS.items():
        if error := judge(device, *build(*first)):
            sys.exit(f"error: the smallest configuration of {name} was discarded: {error}")
        results[name] = [once(*build(*each)) for each in configurations]
    return results


def in_a_child(judge, device, libtpu):
    words = [__file__, f"--judge={judge}", f"--device={device}"]
    if JUDGES[judge] is fit.compiler_error:
        return fit.with_the_compiler(libtpu, words)
    return json.loads(subprocess.run([sys.executable, *words], stdout=subprocess.PIPE, check=True).stdout)


def row(kernel, judge, results, ours):
    (seconds, discarded), (our_seconds, refuted) = zip(*results, strict=True), zip(*ours, strict=True)
    only_refuted = sum(one and not other for one, other in zip(refuted, discarded, strict=True))
    times = (
        f"{1000 * statistics.median(seconds):.1f} ms | {sum(seconds):.2f} s | {sum(seconds) / sum(our_seconds):.1f}x"
    )
    return f"| {kernel} | {judge} | {times} | {sum(discarded)} of {len(results)} | {only_refuted} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=fit.TOPOLOGIES, default="TPU v5e")
    parser.add_argument("--libtpu", metavar="FOLDER")
    parser.add_argument("--judge", choices=JUDGES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.judge:
        return print(json.dumps(measure(JUDGES[options.judge], options.device)))
    judges = [name for name, judge in JUDGES.items() if options.libtpu or judge is not fit.compiler_error]
    results = {judge: in_a_child(judge, options.device, options.libtpu) for judge in judges}
    print(f"For a {options.device}, with JAX {jax.__version__}.\n")
    print("| Kernel | Judge | Median | Total | Against gridproof | Discards | Accepts, though refuted |")
    print("|---|---|---|---|---|---|---|")
    for kernel, judge in itertools.product(KERNELS, judges):
        print(row(kernel, judge, results[judge][kernel], results["gridproof"][kernel]))


if __name__ == "__main__":
    main()
