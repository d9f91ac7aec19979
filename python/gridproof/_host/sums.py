"""Running sums, and sums too long to write out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gridproof._arrays import elementwise
from gridproof._arrays.array import LANES, Array, Index, flatten, lanes
from gridproof._host.tables import Tables, count_of, flat, mapped
from gridproof._terms import build
from gridproof._terms.term import Term, node, variables, walk

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_INT32 = np.dtype("int32")


def _last(x: Array, axes: Sequence[int]) -> Array:
    """With these axes moved to the end."""
    order = [axis for axis in range(len(x.shape)) if axis not in axes] + list(axes)
    return x.part(tuple(x.shape[axis] for axis in order), lambda index: tuple(index[at] for at in np.argsort(order)))


def _between(sums: Array, before: Term, last: Term) -> Term:
    """The sum of the summands after the first `before`, up to number `last`."""
    skipped = build.choose(build.binary(">", before, 0), sums.at((build.sub(before, 1),)), build.ZERO)
    return build.sub(sums.at((last,)), skipped)


def running(tables: Tables, x: Array, axis: int, *, reverse: bool) -> Array:
    """All the rows are laid end to end and summed once, since a difference of sums that wrap is still right."""

    def turned(index: Index) -> Index:
        at = build.sub(build.sub(x.shape[axis], 1), index[axis]) if reverse else index[axis]
        return (*index[:axis], at, *index[axis + 1 :])

    rows = _last(x.part(x.shape, turned), [axis])
    sums = tables.running_sum(flat(rows))

    def element(index: Index) -> Term:
        index = turned(index)
        start = flatten((*index[:axis], *index[axis + 1 :], build.ZERO), rows.shape)
        return elementwise.convert(_between(sums, start, build.add(start, index[axis])), _INT32, x.dtype)

    return Array(x.shape, x.dtype, element)


def total(tables: Tables, x: Array, axes: Sequence[int], dtype: Any) -> Array:
    rows = _last(x, axes)
    kept = rows.shape[: len(rows.shape) - len(axes)]
    if (found := _counted(tables, rows) if len(axes) == 1 else None) is None:
        sums, length = tables.running_sum(flat(rows)), count_of(rows.shape[len(kept) :])

        def element(index: Index) -> Term:
            start = build.mul(flatten(index, kept), length) if kept else build.ZERO
            return _between(sums, start, build.add(start, build.sub(length, 1)))

        found = Array(kept, np.int32, element)
    return mapped(found, lambda term: elementwise.convert(term, _INT32, np.dtype(dtype)), dtype)


def is_a_count(x: Array) -> bool:
    """Whether each element is a condition, as 0 or 1."""
    entry = x.at(lanes(len(x.shape)))
    return entry.boolean or (entry.op == "int32" and entry.args[0].boolean)


def _counted(tables: Tables, rows: Array) -> Array | None:
    """`(keys[None, :] <= limits[:, None]).sum(-1)` and its like are tallies, of which much more can be proved."""
    rank, entry = len(rows.shape) - 1, rows.at(lanes(len(rows.shape)))
    test = entry.args[0] if entry.op == "int32" else entry
    if test.op not in _MIRRORED:
        return None
    for op, (key, limit) in ((test.op, test.args), (_MIRRORED[test.op], test.args[::-1])):
        if variables(key) == [LANES[rank]] and LANES[rank] not in variables(limit):
            keys = Array(rows.shape[rank:], np.int32, lambda index: _at(key, {rank: index[0]}))  # noqa: B023
            limits = Array(rows.shape[:rank], np.int32, lambda index: _at(limit, dict(enumerate(index))))  # noqa: B023
            return _compared(tables, op, keys, limits)
    return None


def _compared(tables: Tables, op: str, keys: Array, limits: Array) -> Array:
    def element(index: Index) -> Term:
        def count(*, strictly: bool) -> Term:
            return tables.count("tally", keys, limits, strictly=strictly).at(index)

        if op in ("==", "!="):
            counted = build.sub(count(strictly=False), count(strictly=True))
        else:
            counted = count(strictly=op in ("<", ">="))
        return build.sub(keys.shape[0], counted) if op in (">", ">=", "!=") else counted

    element(lanes(len(limits.shape)))
    return Array(limits.shape, np.int32, element)


def _at(root: Term, index: dict[int, Term]) -> Term:
    """With these terms in place of the lanes of those numbers."""
    done = {build.var(LANES[number]): term for number, term in index.items()}
    for term in walk([root], skip=set(done)):
        done[term] = node(term.op, tuple(done[arg] for arg in term.args), term.leaf, boolean=term.boolean)
    return done[root]
