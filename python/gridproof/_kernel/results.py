"""The integers that one kernel hands to the next. The prover describes them, and this makes arrays of its answer."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gridproof import _keys, _native
from gridproof._arrays.array import Array, Index, as_number, lanes
from gridproof._host.tables import Inexpressible, Tables, lazily
from gridproof._jax import source
from gridproof._kernel.translation import Translation
from gridproof._terms import build
from gridproof._terms.term import Table, Term


def of_kernel(eqn: Any, translate: Callable[[], Translation | None], tables: Tables) -> list[Array | None]:
    """For each result of `eqn`. Nothing is worked out until an element is asked for."""
    how = f"is computed by `{eqn.primitive.name}`{source.at(eqn)}"

    @functools.cache
    def described() -> tuple[_Description, list[int | None]] | None:
        if (kernel := translate()) is None or any(size is not build.ONE for size in kernel.document.grid.values()):
            return None
        kernel.for_results = True
        answer = json.loads(_native.results(_keys.to_file(kernel.translate(), generated=True)))
        entries = dict(answer["outputs"])
        roots = [entries.get(ref.hint) if ref else None for ref in kernel.outputs]
        return _Description(answer["parts"], kernel.document.declared(), how), roots

    def make(number: int, shape: Index) -> Array:
        if (found := described()) is None or (root := found[1][number]) is None:
            raise Inexpressible("in several steps, on a GPU, or under assumptions of its own")
        entry = found[0].entry(root, shape)
        return Array.of_table(tables.with_entry(shape, entry), np.int32)

    def result(number: int, aval: Any) -> Array | None:
        if getattr(aval, "dtype", None) != np.int32 or not all(isinstance(size, int) for size in aval.shape):
            return None
        shape = tuple(map(build.const, aval.shape))
        return lazily(shape, np.int32, functools.partial(make, number, shape), [], how) if aval.shape else None

    return [result(number, variable.aval) for number, variable in enumerate(eqn.outvars)]


class _Description:
    def __init__(self, parts: Sequence[Any], tables: Mapping[str, Table], how: str) -> None:
        self._parts, self._tables, self._how = parts, tables, how
        #: The free values that all entries of all outputs share.
        self._shared: dict[int, Term] = {}

    def entry(self, root: int, shape: Index) -> Term:
        needed, terms = {root}, dict[int, Term]()
        for at in reversed(range(root + 1)):
            if at in needed and self._parts[at][0] in ("read", "operation"):
                needed.update(self._parts[at][2])
        for at in sorted(needed):
            terms[at] = self._term(at, terms, shape)
        return as_number(terms[root])

    def _term(self, at: int, terms: Mapping[int, Term], shape: Index) -> Term:
        match self._parts[at]:
            case ["number", value]:
                return build.const(value)
            case ["truth", flag]:
                return build.truth(flag)
            case ["index", axis]:
                return lanes(len(shape))[int(axis)]
            case ["read", name, indices]:
                return build.read(self._tables[name], tuple(terms[index] for index in indices))
            case ["operation", name, operands]:
                return _operation(name, [terms[operand] for operand in operands])
            case ["free", low, high, shared, reason]:
                if low == high:
                    return build.const(low)
                own = () if shared else shape
                table = Table(own, None, build.const(low), build.const(high), unfollowed=f"{self._how}, where {reason}")
                value = build.read(table, lanes(len(own)))
                return self._shared.setdefault(at, value) if shared else value
            case other:
                raise AssertionError(other)


def _operation(name: str, operands: Sequence[Term]) -> Term:
    if name == "if":
        return build.choose(*operands)
    if name == "not":
        return build.negate(*operands)
    return build.unary(name, *operands) if len(operands) == 1 else build.binary(name, *operands)
