"""Every known difference between gridproof and JAX on a CPU. Anything else is a disagreement."""

import math
import re

from gridproof._jax import release

from .asking import interpret
from .programs import sizes

LONGEST_RUN = 64


def can_ask(trial):
    """The interpreter is slow, and takes no `BoundedSlice` or empty array. XLA may die on a constant `1 // 0`."""
    if any(len(site["shape"]) != 1 for site in trial.spec.get("barriers", ())) and not release.has("BarriersHaveAxes"):
        return False
    if trial.way[0] is not interpret:
        return True
    [operand] = trial.spec.get("outputs") or trial.spec["inputs"]
    return (
        math.prod(sizes(trial.spec, trial.spec["grid"])) <= LONGEST_RUN
        and "BoundedSlice" not in str(operand["block_shape"])
        and 0 not in sizes(trial.spec, operand["shape"])
        and "arithmetic" not in trial.refuted
    )


def says(trial, words):
    return trial.error is not None and re.search(words, trial.error)


def negative_block(trial):
    return min(trial.refuted.get("block-bounds", {}).get("block", []), default=0) < 0


def reaches_always(spec):
    [site] = spec.get("accesses") or spec.get("barriers") or spec["copies"]
    return "when" not in site and not site.get("loops") and 0 not in sizes(spec, spec["grid"])


DIFFERENCES = {
    "the interpreter counts a negative block from the end, or hits a bare assertion": negative_block,
    "a table read out of range has no defined value, and the interpreter gives another": lambda t: (
        t.way[0] is interpret and "ref-bounds" in t.refuted
    ),
    "the interpreter ignores an `Element`'s padding": lambda t: (
        t.way[0] is interpret and re.search(r"Element\(\w+, \((?!0, 0)", str(t.spec))
    ),
    "the interpreter refuses an `Element` window that overhangs its last whole block": lambda t: (
        says(t, "Out-of-bounds") and "Element" in str(t.spec) and "block-bounds" not in t.refuted
    ),
    "the interpreter evaluates the map at step 0 of an empty grid": lambda t: (
        says(t, "Out-of-bounds") and math.prod(sizes(t.spec, t.spec["grid"])) == 0
    ),
    "the interpreter cannot shuffle a parallel axis of dynamic size": lambda t: (
        t.rule == "parallel-prefix" and t.spec["tables"] and says(t, "ConcretizationTypeError")
    ),
    "warpgroup lowering drops a copy's step": lambda t: (
        "tma-step" in t.refuted and t.spec["lowering"] == "warpgroup" and t.error is None
    ),
    "JAX refuses a static slice past a copy's array, which the contract allows": lambda t: (
        "copies" in t.spec and says(t, "Out of bound slice")
    ),
    "JAX refuses an empty slice or view, which touches nothing": lambda t: says(
        t, "dim=0|end must be greater|must have positive constant sizes"
    ),
    "TPU lowering stores no scalar to VMEM, which `tpu-access` judges only with a `device`": lambda t: (
        says(t, "store scalars") and "device" not in t.spec
    ),
    "JAX refuses a static slice even where no step reaches it": lambda t: (
        says(t, "Out of bound slice") and not reaches_always(t.spec)
    ),
    "JAX takes a dynamic size only in a TPU DMA": lambda t: says(
        t, "DShapedArray|core.max_dim|TracerBoolConversionError|sequences of concrete values"
    ),
    "gridproof does not judge the box of a copy that already cannot be split": lambda t: (
        {"partition", "partition-shape", "multicast"} & {*t.refuted}
        and says(t, "d % t == 0|requires the trailing dimension|multiple of 16 bytes")
    ),
    "`Buffered` refuses lookahead with one buffer, even where lowering would ignore it": lambda t: says(
        t, "use_lookahead=True requires"
    ),
    "warpgroup lowering hits a bare assertion on a tiled copy with an integer index": lambda t: says(
        t, r"assert len\(op.indices\)"
    ),
    "the oldest warpgroup lowering hits a bare assertion on any tiled copy": lambda t: says(
        t, r"assert not copy_params.get\("
    ),
    "the oldest lowering wants exactly one index in each indexer of a barrier": lambda t: says(
        t, "does not support multiple indices"
    ),
    "the oldest lowering drops a barrier slice's step": lambda t: (
        "barrier-stride" in t.refuted and not release.has("BarrierStepRefused")
    ),
    "9 to 15 warpgroups lower, but a block cannot launch with more than 1024 threads": lambda t: (
        "threads" in t.refuted and t.error is None and 9 <= sizes(t.spec, [t.spec["num_threads"]])[0] <= 15
    ),
    "JAX has limits on 4-bit copies for which gridproof has no rule": lambda t: says(t, "Sub-byte|integer bytes"),
}
