"""Recognises the errors by which JAX enforces one of gridproof's rules while it traces."""

import re

_RULES = {
    "Expected source shape to be": "partition-shape",
    "Out of bound slice": "ref-bounds",
    "Out of bound indexer": "ref-bounds",
    "must have orders_tensor_core": "mma-barrier",
    "Num arrivals must be at least 1": "barrier-arrivals",
    "requires the trailing dimension": "tma-swizzle",
    "Only 32, 64 and 128 are accepted": "tma-swizzle",
    "Block size must divide tiling": "tpu-tiling",
    "emit_pipeline does not implement RevisitMode": "tpu-buffering",
    "buffer_count must be a static int": "tpu-buffering",
    "Output buffering does not support lookahead": "tpu-buffering",
    "must be a GMEM reference": "copy-space",
    "must be a SMEM reference": "copy-space",
    "Non-trivial indexing on": "acc-store",
    "cluster= must be at most 3D": "cluster-rank",
    "too many CUDA threads": "threads",
}
_PARTITIONED = re.compile(r"but got \(([\d, ]+)\)\. Dim (\d+) is partitioned over an axis of size (\d+)")


def broken_rule(error: BaseException) -> tuple[str, str] | None:
    """Its id, and what JAX said."""
    message = " ".join(str(error).split("\n-----")[0].split())
    rule = next((rule for fragment, rule in _RULES.items() if fragment in message), None)
    if rule is None:
        return None
    if found := _PARTITIONED.search(message):
        sizes, axis, blocks = re.findall(r"\d+", found[1]), int(found[2]), int(found[3])
        if axis < len(sizes) and int(sizes[axis]) % blocks:
            rule = "partition"
            message = f"a slice of {sizes[axis]} on axis {axis} cannot be split between {blocks} blocks"
    return rule, message
