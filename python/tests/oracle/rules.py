"""For each rule that JAX checks on a CPU: how to ask, and the words of its error."""

from functools import partial

from . import programs
from .asking import interpret, lower, lower_with_room, trace

RUN = (interpret, partial(programs.blocks, fill=True))
BLOCKS = (lower, partial(programs.blocks, fill=False))
COPY = (lower_with_room, programs.copy)
BARRIER = (lower, programs.barrier)
LAUNCH = (lower, programs.launch)
STORE = (lower, programs.store)

RULES = {
    "revisit": (RUN, "Revisited block"),
    "block-bounds": (RUN, "Out-of-bounds block index"),
    "coverage": (RUN, "an output element was never written"),
    "parallel-prefix": (RUN, "must form a prefix"),
    "tpu-tiling": (BLOCKS, "divisible by 8 and 128"),
    "tpu-rank1": (BLOCKS, "rank 1 block"),
    "tpu-rank0": (BLOCKS, "rank >= 1"),
    "tpu-any": (BLOCKS, "in memory space ANY"),
    "grid-free": (BLOCKS, "Non-trivial windowing"),
    "tpu-element": (BLOCKS, "must be Elements or none"),
    "tpu-buffering": (BLOCKS, r"Only single \(1\) and double|[Ll]ookahead|RevisitMode.ANY is not"),
    "tpu-space": (BLOCKS, "Invalid memory space"),
    "triton-features": (BLOCKS, "Triton|padding"),
    "tpu-advanced": (STORE, "Cannot do int indexing|is a Triton-specific primitive|`broadcast_to` is not supported"),
    "triton-pow2": (STORE, "is a power of 2"),
    "triton-grid": (STORE, "within CUDA limits"),
    "partition": (COPY, "must divide the slice shape along the partitioned|is partitioned over an axis of size"),
    "partition-pair": (COPY, "(Partitioned|Leader-tracked) loads only supported|exactly one collective axis"),
    "partition-axis": (COPY, r"IndexError|Dim -\d+ is partitioned|must divide the slice"),
    "partition-shape": (COPY, "Expected (source shape|shapes to match)|same shape as the transformed slice"),
    "multicast": (COPY, "None of the leading dimensions"),
    "tma-step": (COPY, "Strided slices not implemented|Unsupported slice"),
    "tma-box": (COPY, "<=256 elements"),
    "tma-rank": (COPY, "up to 5 dimensions"),
    "tma-stride": (COPY, "multiple of 16 bytes|stride of the last dimension"),
    "tma-row": (COPY, "to be divisible by 128"),
    "tma-swizzle": (COPY, "requires the trailing dimension|Swizzle \\d+ is not supported"),
    "tma-tile": (COPY, "multiple of its tiling|d % t == 0"),
    "tma-bytes": (COPY, "divisible by the warpgroup size"),
    "copy-space": (COPY, "must be a [GS]MEM reference"),
    "barrier-stride": (BARRIER, "Barrier does not support slice with"),
    "barrier-index": (
        BARRIER,
        "can only be indexed with integers or slices|Unsupported index|broadcast_to|layout of the iota",
    ),
    "barrier-count": (BARRIER, "up to 32 barriers"),
    "barrier-single": (BARRIER, "only valid for a single barrier"),
    "barrier-arrivals": (BARRIER, "must be at least 1"),
    "mma-barrier": (BARRIER, "must have orders_tensor_core"),
    "acc-store": ((trace, programs.accumulator), "Non-trivial indexing on|TracerBoolConversionError"),
    "cluster-rank": (LAUNCH, "at most 3D"),
    "threads": (LAUNCH, "too many CUDA threads|Too many CTA barriers"),
    "smem": (LAUNCH, "exceeds available shared memory"),
    "tmem": (LAUNCH, "exceeding the limit of 512"),
}

# Errors that JAX raises on the way, for rules that it checks only in part.
PARTLY = {
    "ref-bounds": "Out-of-bounds read|Out of bound slice",
    "barrier-bounds": "Out of bound slice",
}
