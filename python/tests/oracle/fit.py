"""Holds the rules about fit against JAX's lowering, or against the TPU compiler.

    python -m oracle.fit --kernels 2000                  lowering alone, which needs only JAX
    python -m oracle.fit --kernels 2000 --libtpu FOLDER  the compiler too

FOLDER is where `pip install --no-deps --target FOLDER libtpu==VERSION` put the libtpu that this JAX names. libtpu asks
a cloud metadata server about the machine, so it is only ever on the path of a child process that has no network.
"""

import argparse
import collections
import json
import os
import re
import subprocess
import sys

import jax
from jax.experimental import topologies

import gridproof
from gridproof import _devices
from gridproof._jax import compat
from helpers import having, undecided
from oracle import fit_kernels

#: Only the compiler refuses these.
OF_THE_COMPILER = {"vmem", "tpu-smem", "tpu-alignment"}
#: What lowering says when it refuses something that a rule covers.
LOWERING_SAYS = re.compile(
    "only allowed on VMEM|scalars (from|to) [SV]MEM|Strided slices of references"
    "|DMA source and target|must divide tiling"
)
COMPILER_SAYS = re.compile("RESOURCE_EXHAUSTED|[Aa]lign|multiple of|divisible")
TOPOLOGIES = {"TPU v5e": "v5e:2x2", "TPU v5p": "v5p:2x2x1", "TPU v6e": "v6e:2x2", "TPU 7x": "tpu7x:2x2x1"}
OFFLINE = {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
}


def error_of(attempt):
    try:
        attempt()
    except Exception as error:
        return " ".join(str(error).split())
    return None


def lowering_error(device, fn, args):
    arrays = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in args]
    with compat.abstract_device(_devices.find(device)):
        return error_of(lambda: jax.jit(fn).trace(*arrays).lower(lowering_platforms=("tpu",)))


def compiler_error(device, fn, args):
    mesh = jax.sharding.Mesh(topologies.get_topology_desc(TOPOLOGIES[device], platform="tpu").devices[:1], ("chip",))
    there = jax.NamedSharding(mesh, jax.P())
    arrays = [jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=there) for each in args]
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        return error_of(lambda: jax.jit(fn, out_shardings=there).lower(*arrays).compile())


def with_the_compiler(folder, words):
    """Runs Python with libtpu on its path and no network, and returns the JSON that it prints last."""
    path = os.pathsep.join([os.path.abspath(folder), *sys.path])
    child = ["unshare", "--net", sys.executable, *words]
    done = subprocess.run(child, env=os.environ | OFFLINE | {"PYTHONPATH": path}, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"error: the compiler in {folder} could not be asked")
    return json.loads(done.stdout.splitlines()[-1])


def outcome(kernel, error, *, compiled):
    """How gridproof's answer stands to an oracle's."""
    device, fn, args = kernel
    report = gridproof.check(fn, *args, device=device, only="tpu")
    refuted = {check["rule"] for check in having("refuted", report)} - (set() if compiled else OF_THE_COMPILER)
    if error is None:
        return "FALSE ALARM" if refuted else "accepted, undecided" if compiled and undecided(report) else "accepted"
    if not (LOWERING_SAYS.search(error) or (compiled and COMPILER_SAYS.search(error))):
        return "refused for another cause"
    return "refused, foreseen" if refuted else "refused, undecided" if undecided(report) else "REFUSED, PROVED"


def compare(seed, count, errors=None):
    """The kernels' numbers by outcome, with the oracle's errors. Without `errors`, lowering is asked."""
    found = collections.defaultdict(dict)
    for number in range(count):
        kernel = fit_kernels.nth(seed, number)
        error = errors[number] if errors else lowering_error(*kernel)
        found[outcome(kernel, error, compiled=bool(errors))][number] = error
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kernels", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--libtpu", metavar="FOLDER")
    parser.add_argument("--ask", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.ask:
        print(json.dumps([compiler_error(*fit_kernels.nth(options.seed, n)) for n in range(options.kernels)]))
        return 0
    asking = ["-m", "oracle.fit", f"--seed={options.seed}", f"--kernels={options.kernels}", "--ask"]
    errors = options.libtpu and with_the_compiler(options.libtpu, asking)
    found = compare(options.seed, options.kernels, errors)
    for name, kernels in sorted(found.items()):
        print(f"{len(kernels):6} {name}")
        is_a_miss = name.isupper() or name in ("refused, undecided", "refused for another cause")
        causes = collections.defaultdict(list)
        for number, error in kernels.items() if is_a_miss else ():
            causes[re.sub(r"\d+", "N", error or "")[:120]].append(number)
        for cause, numbers in causes.items():
            print(f"       {len(numbers)}, first kernel {numbers[0]}: {cause}")
    return any(name.isupper() for name in found)


if __name__ == "__main__":
    sys.exit(main())
