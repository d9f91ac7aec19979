"""Writes a BlockSpec as an entry of `inputs` or `outputs`."""

from typing import Any

from gridproof._code.refs import Ref
from gridproof._code.transcript import Interval, Operand
from gridproof._jax import compat
from gridproof._spec.document import Document, Keys, dtype_keys, lambda_text, source_keys, without_defaults
from gridproof._terms import build
from gridproof._terms.term import variables

_SPACES = {"any": "any", "hbm": "any", "host": "any", "smem": "smem", "key": "smem", "semaphore_mem": "semaphore"}


def is_empty(operand: Operand) -> bool:
    """A block of no elements is not an operand, and only its ref is declared."""
    sizes = [getattr(dim, "block_size", 1) for dim in operand.mapping.block_shape]
    return 0 in sizes and 0 in operand.mapping.array_aval.shape


def keys(document: Document, operand: Operand, axes: list[str], first: Keys) -> Keys:
    """`axes` are the names of the grid's, and `first` has the keys that say which array it is."""
    mapping = operand.mapping
    entry = first | dtype_keys(mapping.array_aval.dtype)
    entry["block_shape"] = [_block_size(document, dim, plain=bool(operand.unchecked)) for dim in mapping.block_shape]
    if operand.lane:
        rows = next(dim.block_size for dim in mapping.block_shape if type(dim).__name__ == "Indirect")
        entry["indirect"], axes = (
            document.shape(document.sizes.shape([rows]))[0],
            [*axes, document.naming[operand.lane]],
        )
    entry |= {"unchecked": operand.unchecked} if operand.unchecked else _index_map(document, operand, axes)
    entry |= memory_space(mapping, document.target) | _buffering(mapping.pipeline_mode, operand.output)
    return without_defaults(entry | operand.keys | source_keys(operand.line))


def _index_map(document: Document, operand: Operand, axes: list[str]) -> Keys:
    terms, mapping = operand.index_terms(), operand.mapping
    # A `let` is always evaluated only if nothing uses it, and `traced` makes an expression that nothing does.
    texts, lets = document.with_lets([*terms, *(build.unary("traced", term) for term in operand.dropped)])
    parts = iter(texts)
    results = [f"ds({next(parts)}, {next(parts)})" if isinstance(i, Interval) else next(parts) for i in operand.index]
    lets += [f"{document.naming.shared('unused', number)} = {part}" for number, part in enumerate(parts)]
    fixed = all(isinstance(variable, Ref) for variable in variables(*terms))
    if results and fixed and not mapping.has_trivial_window() and _spans_the_array(mapping):
        # JAX takes only a map of literal zeros for no map at all, and this one merely comes to a constant.
        results[0] = f"traced({results[0]})"
    if not lets and all(result == "0" for result in results):
        return {}
    return {"index_map": lambda_text(axes, [f"({results[0]},)"] if len(results) == 1 else results), "let": lets}


def _spans_the_array(mapping: Any) -> bool:
    sizes = zip(mapping.block_shape, mapping.array_aval.shape, strict=True)
    return all(
        type(dim).__name__ not in ("BoundedSlice", "Indirect") and getattr(dim, "block_size", 1) == size
        for dim, size in sizes
    )


def _block_size(document: Document, dim: Any, *, plain: bool) -> int | str:
    """With `plain`, a kind of block that needs an index map is only given its size."""
    kind = type(dim).__name__
    if kind == "Squeezed" or (kind == "Indirect" and not plain):
        return "None"
    size, *padding = document.shape(document.sizes.shape([dim.block_size, *getattr(dim, "padding", ())]))
    if kind == "Blocked" or (plain and kind != "Element"):
        return size
    return f"{kind}({size}, ({padding[0]}, {padding[1]}))" if any(padding) else f"{kind}({size})"


def memory_space(mapping: Any, target: str) -> Keys:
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
