"""Writes a BlockSpec as an entry of `inputs` or `outputs`."""

from collections.abc import Callable
from typing import Any

from gridproof._arrays.array import Index
from gridproof._body.blocks import map_terms
from gridproof._body.record import Block, Note
from gridproof._body.views import Span
from gridproof._jax import compat
from gridproof._spec.document import Document, Keys, dtype_keys, source_keys
from gridproof._terms import build
from gridproof._terms.term import Term, variables

#: The rules that say whether an output ends up with the right contents.
CONTENT_RULES = ["revisit", "window-overlap", "coverage", "parallel-race", "injective"]
_SPACES = {"any": "any", "hbm": "any", "host": "any", "smem": "smem", "key": "smem", "semaphore_mem": "semaphore"}


def add_operand(
    document: Document,
    name: str,
    block: Block,
    shape: Index,
    *,
    output: bool,
    keys: Keys,
    resolve: Callable[[Term], Term] = build.resolve,
) -> None:
    mapping, setting = block.mapping, document.setting
    kinds = {type(dim).__name__ for dim in mapping.block_shape}
    if block.index is None or not kinds <= {"Squeezed", "Blocked", "Element", "BoundedSlice"}:
        reason = block.reason or "gridproof does not follow `Indirect` blocks"
        rules = ["block-bounds", "coverage", "revisit" if setting.target == "tpu" else "parallel-race"]
        for rule in rules if output else rules[:1]:
            if rule not in keys.get("allow", ()):
                document.note(Note(name, rule, reason, block.line))
        return

    entry: Keys = {"shape": document.shape(map(resolve, shape)), **dtype_keys(mapping.array_aval.dtype)}
    entry["block_shape"] = [_block_size(document, dim) for dim in mapping.block_shape]
    if 0 in entry["shape"] and 0 in entry["block_shape"]:
        return
    terms = [resolve(term) for term in map_terms(block.index)]
    show, _ = document.printer(terms)
    results = [
        f"ds({show(resolve(item.start))}, {show(resolve(item.size))})"
        if isinstance(item, Span)
        else show(resolve(item))
        for item in block.index
    ]
    if results and not mapping.has_trivial_window() and _spans_the_array(mapping) and not variables(*terms):
        # JAX takes only a map of literal zeros for no map at all, and this one merely comes to a constant.
        results[0] = f"traced({results[0]})"
    if any(result != "0" for result in results):
        arguments = ", ".join(setting.naming[axis] for axis in setting.grid)
        entry["index_map"] = f"{f'lambda {arguments}'.strip()}: ({', '.join(results)}{',' * (len(results) == 1)})"
        entry["let"] = show.lets
    entry |= _memory_space(mapping, setting.target) | _buffering(mapping.pipeline_mode, output) | keys
    entry = {key: value for key, value in entry.items() if key == "shape" or (value != [] and value is not False)}
    document.add("outputs" if output else "inputs", name, entry | source_keys(block.line), merge=False)


def _spans_the_array(mapping: Any) -> bool:
    sizes = zip(mapping.block_shape, mapping.array_aval.shape, strict=True)
    return all(type(dim).__name__ != "BoundedSlice" and getattr(dim, "block_size", 1) == size for dim, size in sizes)


def _block_size(document: Document, dim: Any) -> int | str:
    kind = type(dim).__name__
    if kind == "Squeezed":
        return "None"
    size, *padding = document.shape(document.setting.sizes.shape([dim.block_size, *getattr(dim, "padding", ())]))
    if kind == "Blocked":
        return size
    return f"{kind}({size}, ({padding[0]}, {padding[1]}))" if any(padding) else f"{kind}({size})"


def _memory_space(mapping: Any, target: str) -> Keys:
    aval = compat.block_aval(mapping)
    if target == "tpu" and compat.backend_of(aval.memory_space) == "mosaic_gpu":
        return {"memory_space": "gmem"}
    if target != "tpu":
        return {"memory_space": "any"} if target == "mosaic_gpu" and str(aval.memory_space) in ("gmem", "any") else {}
    space = "semaphore" if "sem" in str(aval.dtype) else _SPACES.get(str(aval.memory_space))
    return {"memory_space": space} if space else {}


def _buffering(mode: Any, output: bool) -> Keys:
    if mode is None:
        return {}
    count = mode.buffer_count[output] if isinstance(mode.buffer_count, tuple) else mode.buffer_count
    revisits = output and getattr(mode.revisit, "value", None) == "any"
    return {"buffers": count, "lookahead": bool(mode.use_lookahead)} | ({"revisit": "any"} if revisits else {})
