"""Writes the entries of `refs`, and the integers that a ref starts with."""

from gridproof._arrays.array import Array, as_number, lanes
from gridproof._code.refs import Ref
from gridproof._code.transcript import Operand
from gridproof._spec.document import Document, Keys, dtype_keys, without_defaults
from gridproof._spec.operands import memory_space
from gridproof._terms.term import Table

_DEFAULT_SPACES = {"tpu": "vmem", "mosaic_gpu": "smem", "triton": "global"}
_WORDS = ("garbage", "zeros", "given")
_OPERAND_SPACES = {"any": "global", "gmem": "global", "smem": "smem"}


def keys(document: Document, ref: Ref) -> Keys:
    name, kind = document.naming[ref], ref.kind
    entry: Keys = {"name": name, "label": name != ref.hint and ref.hint, "shape": document.shape(ref.shape)}
    entry |= (dtype_keys(ref.aval.dtype) if ref.barrier is None else {}) | {"kind": kind != "data" and kind}
    entry |= {"space": ref.space != _DEFAULT_SPACES[document.target] and ref.space, "owner": ref.owner}
    entry["contents"] = "given" if ref.given else "zeros" if "semaphore" in kind else None
    entry |= {"output": ref.output, "alias": ref.alias and document.naming[ref.alias], **ref.layout}
    entry |= {"persistent": ref.persistent, **(ref.barrier or {})}
    return without_defaults(entry) | ({} if ref.kept else {"kept": False})


def is_implied(document: Document, operand: Operand) -> bool:
    """Whether the ref that an operand has by default is the one that the body sees."""
    ref, mapping, default = operand.block, operand.mapping, _DEFAULT_SPACES[document.target]
    space = _OPERAND_SPACES.get(memory_space(mapping, document.target).get("memory_space", ""), default)
    shape = document.sizes.shape(dim.block_size for dim in mapping.block_shape if hasattr(dim, "block_size"))
    implied = operand.name, "data", space, shape, mapping.array_aval.dtype
    is_plain = (
        ref.kept
        and not ref.blank
        and not ref.alias
        and not ref.owner
        and not ref.layout
        and bool(dtype_keys(ref.aval.dtype))
    )
    return is_plain and implied == (document.naming[ref], ref.kind, ref.space or default, ref.shape, ref.aval.dtype)


def contents(document: Document, array: Array) -> str | list[str]:
    index = lanes(len(array.shape))
    element, text = as_number(array.at(index)), function(document, array)
    table = element.leaf if isinstance(element.leaf, Table) and index and element.args == index else None
    if table and table.shape == array.shape and not table.wide and document.naming[table] not in _WORDS:
        return document.naming[table]
    return text


def function(document: Document, array: Array) -> str | list[str]:
    """A lambda of the indices, and the assignments that it needs."""
    texts, lets = document.with_lets([as_number(array.at(lanes(len(array.shape))))])
    own = document.lambda_of(len(array.shape), texts)
    return [own, *lets] if lets else own
