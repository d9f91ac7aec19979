"""The keys of one program that are about its launch, and the tables and parameters that it uses."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from gridproof._arrays.array import LANES
from gridproof._arrays.sizes import Sizes
from gridproof._code.refs import Ref
from gridproof._code.transcript import Note
from gridproof._jax import compat
from gridproof._jax.names import fresh
from gridproof._jax.source import Line
from gridproof._spec.assumptions import Assumption
from gridproof._spec.naming import Naming
from gridproof._terms import build, text
from gridproof._terms.term import INT_MAX, INT_MIN, Computation, Table, Term, Variable, tables, with_sources

Keys = dict[str, Any]


def source_keys(line: Line | None) -> Keys:
    return {"source": line.keys()} if line else {}


def dtype_keys(dtype: Any) -> Keys:
    return {} if compat.is_extended(dtype) else {"dtype": str(dtype)}


def without_defaults(keys: Keys) -> Keys:
    empty: tuple[object, ...] = ([], {}, None)
    return {key: value for key, value in keys.items() if key == "shape" or (value not in empty and value is not False)}


def lambda_text(arguments: Sequence[str], results: Sequence[str]) -> str:
    body = results[0] if len(results) == 1 else f"({', '.join(results)})"
    return f"{' '.join(['lambda', ', '.join(arguments)]).strip()}: {body}"


class Document:
    def __init__(self, name: str, target: str, line: Line | None, sizes: Sizes) -> None:
        self.name, self.target, self.line, self.sizes, self.naming = name, target, line, sizes, Naming()
        self.grid: dict[Variable, Term] = {}
        self.cluster: dict[Variable, Term] = {}
        #: The name of each axis of the cluster, by JAX's.
        self.cluster_names: dict[Hashable, str] = {}
        #: Each with the tables that its names stand for.
        self.assumptions: list[tuple[Assumption, dict[str, Table]]] = []
        self.notes: list[Note] = []
        self._tables: dict[Table, None] = {}

    def _is_parameter(self, table: Table) -> bool:
        return not table.shape and self.naming.inexact(table) is None

    def declared(self) -> dict[str, Table]:
        return {self.naming[table]: table for table in self._tables}

    def _exact_leaf(self, leaf: Table | Variable, index: Sequence[str] = ()) -> str:
        name = self.naming[leaf]
        if isinstance(leaf, Table):
            self._tables[leaf] = None
        if index:
            return f"{name}[{', '.join(index)}]"
        is_scalar_table = isinstance(leaf, Table) and not leaf.shape and not self._is_parameter(leaf)
        return f"{name}[...]" if is_scalar_table or isinstance(leaf, Ref) else name

    def leaf_text(self, leaf: Table | Variable, index: Sequence[str]) -> str:
        """In an int32 expression."""
        if leaf is build.WIDE.leaf:
            return "wide"
        if isinstance(leaf, Variable):
            return self.naming.shared("k", LANES.index(leaf)) if leaf in LANES else self._exact_leaf(leaf, index)
        # A wide table is declared all the same, which tells a watcher that its values may help.
        name = self._exact_leaf(leaf, index)
        # The language takes a parameter of one value for a Python integer, which does not wrap.
        fixed = leaf.min is not None and leaf.min is leaf.max and not index
        return "wide" if leaf.wide else f"traced({name})" if fixed else name

    def size(self, term: Term) -> int | str:
        return text.exact_text(term, self._exact_leaf) if term.value is None else term.value

    def shape(self, terms: Iterable[Term]) -> list[int | str]:
        return [self.size(term) for term in terms]

    def inline(self, term: Term) -> str:
        """An int32 expression that is short enough to need no names for its parts."""
        return text.Printer([term], self.leaf_text, lambda *_: None)(term)

    def with_lets(self, roots: Sequence[Term]) -> tuple[list[str], list[str]]:
        """The text of each of these int32 expressions, and the assignments that name their parts."""
        lets: list[str] = []

        def name_of(_: Term, part: str) -> str:
            lets.append(f"{(name := self.naming.shared('part', len(lets)))} = {part}")
            return name

        return list(map(text.Printer(roots, self.leaf_text, name_of), roots)), lets

    def lambda_of(self, rank: int, results: Sequence[str]) -> str:
        return lambda_text([self.naming.shared("k", axis) for axis in range(rank)], results)

    def finish(self, launch: Keys, body: Keys) -> Keys:
        """`launch` and `body` have the keys that come before and after the declarations."""
        keys: Keys = {"format": 2, "name": self.name, "target": self.target, "jax": compat.VERSION}
        for key, axes in (("grid", self.grid), ("cluster", self.cluster)):
            keys |= {key: self.shape(axes.values()), f"{key}_names": [self.naming[axis] for axis in axes]}
        keys |= launch | source_keys(self.line) | self._declarations()
        concrete = {name: str(value) for name, value in sorted(self.naming.concrete.items())}
        return without_defaults(keys | {"concrete": concrete} | body | self._notes())

    def _notes(self) -> Keys:
        notes, sections = list(self.notes), {"unchecked": dict[str, Keys](), "rejected": dict[str, Keys]()}
        if any(table.wide for _, named in self.assumptions for table in named.values()):
            reason = "gridproof computes in 32 bits, and an assumption is about a table of 64-bit integers"
            notes.append(Note("int64", "arithmetic", reason, self.line))
        for note in dict.fromkeys(notes):
            said = {"reason" if note.section == "unchecked" else "message": note.text}
            name, kind = fresh(note.name, sections[note.section], " #"), {note.kind: True} if note.kind else {}
            sections[note.section][name] = {"name": name, "rule": note.rule, **said, **kind, **source_keys(note.line)}
        return {section: list(entries.values()) for section, entries in sections.items()}

    def _declarations(self) -> Keys:
        """The assumptions, the tables in use, and whatever those use in turn."""
        declared, assume = dict[Table, Keys](), dict.fromkeys(self._rendered(*each) for each in self.assumptions)
        while pending := [table for table in self._tables if table not in declared]:
            for table in pending:
                declared[table] = self._table_keys(table)
                assume |= dict.fromkeys(self._order_of(table))
            for fact in self.sizes.facts:
                if any(table in self._tables for table in tables(fact)):
                    assume[str(self.size(fact))] = None
        params = {keys["name"]: _range(keys) for table, keys in declared.items() if self._is_parameter(table)}
        listed = [declared[table] for table in with_sources(declared) if not self._is_parameter(table)]
        return {"assume": list(assume), "params": params, "tables": listed}

    def _rendered(self, assumption: Assumption, named: Mapping[str, Table]) -> str:
        return assumption.rendered(named, self._exact_leaf, lambda table: self.shape(table.shape), self.naming.counter)

    def _table_keys(self, table: Table) -> Keys:
        keys: Keys = {"name": self.naming[table], "shape": self.shape(table.shape)}
        if table.computed:
            return keys | {"computed": self._computation(table.computed, len(table.shape))}
        if table.values is not None:
            return keys | {"values": table.values.ravel()}
        keys |= {key: self.size(end) for key, end in (("min", table.min), ("max", table.max)) if end is not None}
        reason = self.naming.inexact(table)
        return keys | {"inexact": reason} if reason else keys

    def _computation(self, computation: Computation, rank: int) -> str | list[str]:
        form, entry, arguments = computation
        if entry is None:
            return f"{form}({', '.join(map(self._exact_leaf, arguments))})"
        results, lets = self.with_lets([entry])
        function = self.lambda_of(rank, results)
        call = f"{form}({function})" if form else function
        return [call, *lets] if lets else call

    def _order_of(self, table: Table) -> list[str]:
        name, found = self.naming[table], []
        if table.distinct:
            found.append(f"is_distinct({name})")
        if table.sorted and len(table.shape) == 1:
            found.append(f"is_sorted({name})")
        elif table.sorted:
            *outer, last = (self.naming.shared("k", axis) for axis in range(len(table.shape)))
            *rows, length = self.shape(table.shape)
            loops = "".join(f" for {k} in range({size})" for k, size in zip(outer, rows, strict=True))
            row = f"{name}[{', '.join(outer)}, {last}"
            found.append(f"all({row} - 1] <= {row}]{loops} for {last} in range(1, {length}))")
        return found


def _range(keys: Keys) -> Keys:
    return {"min": keys.get("min", INT_MIN), "max": keys.get("max", INT_MAX)}
