"""Index maps, and the windows that they give."""

from collections.abc import Sequence
from typing import Any

from gridproof._arrays.array import Array, Index
from gridproof._body.interpreter import Interpreter
from gridproof._body.record import Block, Site, Value
from gridproof._body.scope import Unknown
from gridproof._body.views import Pick, Span
from gridproof._jax import compat, source
from gridproof._terms import build
from gridproof._terms.term import Term, variables, walk


def read_map(
    body: Interpreter,
    name: str,
    mapping: Any,
    args: Sequence[Value],
    fallback: source.Line | None,
    fixed_below: int = 0,
) -> Block:
    """Runs an index map. `args` are its constants if it has any, the grid indices, and the tables.

    Unknowns with a serial below `fixed_below` are the same at every step.
    """
    line, first = source.of_function(mapping.index_map_jaxpr) or fallback, len(body.record.sites)
    with body.changed(unroll=True):
        results = body.run(mapping.index_map_jaxpr, args)
    index: list[Term | Span] = []
    for result in mapping.index_map_out_tree.unflatten(results):
        is_slice = isinstance(result, compat.Slice)
        parts = [_scalar(body, part) for part in ((result.start, result.size) if is_slice else (result,))]
        known = [part for part in parts if part is not None]
        if len(known) != len(parts) or (is_slice and result.stride != 1):
            return Block(mapping, None, line, "the index map returns something other than integers and plain slices")
        index.append(Span(known[0], known[1]) if is_slice else known[0])
    terms = map_terms(index)
    for variable in variables(*terms):
        if isinstance(variable, Unknown) and variable.serial >= fixed_below:
            return Block(mapping, None, line, variable.reason)
    body.record.sites[first:] = _not_implied(body.record.sites[first:], terms, name)
    return Block(mapping, index, line)


def _scalar(body: Interpreter, value: Any) -> Term | None:
    if isinstance(value, Array):
        return None if value.shape else build.resolve(value.at())
    return body.sizes.term(value) if isinstance(value, int) or compat.is_symbolic(value) else None


def map_terms(index: Sequence[Term | Span]) -> list[Term]:
    return [term for item in index for term in ((item.start, item.size) if isinstance(item, Span) else (item,))]


def _not_implied(sites: list[Site], results: list[Term], operand: str) -> list[Site]:
    """Drops the table reads that checking the map itself will check."""
    terms = list(walk(results))
    eager = all(term.op != "if" for term in terms)
    reads = [(getattr(term.leaf, "shape", None), [list(term.args)]) for term in terms if term.op == "read" and eager]
    kept = [site for site in sites if (site.shape, site.chain) not in reads or site.scope]
    for site in kept:
        site.name = f"{site.name} in the map of {operand}"
    return kept


def window(body: Interpreter, block: Block) -> Pick | None:
    """The block as an indexer of its array, if it is a plain one."""
    if block.index is None:
        return None
    items: list[Term | Span | Array] = []
    for dim, index in zip(block.mapping.block_shape, block.index, strict=True):
        kind = type(dim).__name__
        if (
            isinstance(index, Span)
            or kind not in ("Squeezed", "Blocked", "Element")
            or any(getattr(dim, "padding", ()))
        ):
            return None
        size = build.ONE if kind == "Squeezed" else body.sizes.term(dim.block_size)
        start = build.mul(index, size) if kind == "Blocked" else index
        items.append(start if kind == "Squeezed" else Span(start, size))
    return Pick(items, array_shape(body, block))


def array_shape(body: Interpreter, block: Block) -> Index:
    return body.sizes.shape(block.mapping.array_aval.shape)


def never_overhangs(mapping: Any) -> bool:
    """Whether a block that starts inside the array also ends inside it."""
    return all(
        type(dim).__name__ == "Squeezed" or (type(dim).__name__ == "Blocked" and _divides(dim.block_size, size))
        for dim, size in zip(mapping.block_shape, mapping.array_aval.shape, strict=True)
    )


def _divides(block: Any, size: Any) -> bool:
    return bool(block == size or (block != 0 and size % block == 0))
