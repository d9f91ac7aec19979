"""Collects the entries of one spec, and declares the tables and parameters that they use."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gridproof._arrays.sizes import Sizes
from gridproof._body.record import Note
from gridproof._body.scope import Unknown
from gridproof._jax import compat
from gridproof._jax.names import fresh
from gridproof._jax.source import Line
from gridproof._spec.assumptions import Assumption
from gridproof._spec.naming import Naming
from gridproof._terms import build, text
from gridproof._terms.term import INT_MAX, INT_MIN, Table, Term, Variable, tables

Keys = dict[str, Any]
_SECTIONS = ("inputs", "outputs", "accesses", "copies", "barriers", "values", "unchecked", "rejected")


@dataclass
class Setting:
    """What a kernel's spec shares with the specs that are made to ask the prover about it."""

    name: str
    target: str
    line: Line | None
    sizes: Sizes
    naming: Naming = field(default_factory=Naming)
    grid: dict[Variable, Term] = field(default_factory=dict)
    cluster: dict[Variable, Term] = field(default_factory=dict)
    #: Each with the tables that its names stand for.
    assumptions: list[tuple[Assumption, dict[str, Table]]] = field(default_factory=list)
    #: Conditions on tables that are known to hold.
    facts: list[Term] = field(default_factory=list)
    #: Why no table can be taken as exact, if the kernel runs under a condition.
    doubt: str | None = None

    def inexact(self, table: Table) -> str | None:
        return self.naming.inexact(table) or (None if table.values is not None or table.is_size else self.doubt)


def source_keys(line: Line | None) -> Keys:
    return {"source": line.keys()} if line else {}


def dtype_keys(dtype: Any) -> Keys:
    return {} if dtype is None or compat.is_extended(dtype) else {"dtype": str(dtype)}


class Document:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.sections: dict[str, list[Keys]] = {section: [] for section in _SECTIONS}
        #: Something in it may not fit int32.
        self.wide = False
        #: Shared by its sites, which have most of their terms in common.
        self.resolve = build.Substitution()
        self._tables: dict[Table, None] = {}
        self._names: dict[str, set[str]] = {section: set() for section in _SECTIONS}
        self._seen: set[str] = set()

    def _is_parameter(self, table: Table) -> bool:
        return not table.shape and self.setting.inexact(table) is None

    def _leaf_text(self, leaf: Table | Variable, index: Sequence[str] = ()) -> str:
        name = self.setting.naming[leaf]
        if isinstance(leaf, Variable):
            return name
        self._tables[leaf] = None
        self.wide |= leaf.wide
        if not leaf.shape and not self._is_parameter(leaf):
            return f"{name}[...]"
        return f"{name}[{', '.join(index)}]" if index else name

    def size(self, term: Term) -> int | str:
        return text.exact_text(term, self._leaf_text) if term.value is None else term.value

    def shape(self, terms: Iterable[Term]) -> list[int | str]:
        return [self.size(term) for term in terms]

    def printer(self, roots: Sequence[Term], own: Iterable[Variable] = ()) -> tuple[text.Printer, dict[Variable, str]]:
        """Also names `own`, the variables that belong to one site."""
        naming, counts, names = self.setting.naming, Counter[str](), dict[Variable, str]()
        for variable in own:
            names[variable] = naming.local(variable.hint, counts[variable.hint])
            counts[variable.hint] += 1
            self.wide |= isinstance(variable, Unknown) and variable.wide

        def leaf_text(leaf: Table | Variable, index: list[str]) -> str:
            return names[leaf] if isinstance(leaf, Variable) and leaf in names else self._leaf_text(leaf, index)

        return text.Printer(roots, leaf_text, lambda number: naming.local("x", number)), names

    def add(self, section: str, name: str, keys: Keys, *, merge: bool = True) -> None:
        """With `merge`, an entry that repeats an earlier one is dropped."""
        content = json.dumps([section, name, keys])
        if not merge or content not in self._seen:
            self._seen.add(content)
            name = fresh(name, self._names[section], " #")
            self._names[section].add(name)
            self.sections[section].append({"name": name, **keys})

    def note(self, note: Note) -> None:
        said = {"reason" if note.section == "unchecked" else "message": note.text}
        self.add(note.section, note.name, {"rule": note.rule, **said, **source_keys(note.line)})

    def finish(self, extra: Mapping[str, Any] | None = None) -> Keys:
        setting = self.setting
        keys: Keys = {"name": setting.name, "target": setting.target, "jax": compat.VERSION}
        for key, axes in (("grid", setting.grid), ("cluster", setting.cluster)):
            if axes:
                keys |= {key: self.shape(axes.values()), f"{key}_names": [setting.naming[axis] for axis in axes]}
        keys |= {**(extra or {}), **source_keys(setting.line), **self._declarations(), **self.sections}
        return {key: value for key, value in keys.items() if value not in ([], {})}

    def _declarations(self) -> Keys:
        """The tables in use, the assumptions that bear on them, and whatever those use in turn."""
        setting, declared, assume = self.setting, dict[Table, Keys](), dict[str, None]()
        while True:
            for assumption, named in setting.assumptions:
                if not named or any(table in self._tables for table in named.values()):
                    assume[assumption.rendered(named, self._leaf_text, lambda table: self.shape(table.shape))] = None
            for fact in (*setting.sizes.facts, *setting.facts):
                if any(table in self._tables for table in tables(fact)):
                    assume[str(self.size(fact))] = None
            pending = [table for table in self._tables if table not in declared]
            if not pending:
                break
            for table in pending:
                declared[table] = self._table_keys(table)
                assume |= dict.fromkeys(self._order_of(table))
        params = {keys["name"]: _range(keys) for table, keys in declared.items() if self._is_parameter(table)}
        listed = [keys for table, keys in declared.items() if not self._is_parameter(table)]
        return {"assume": list(assume), "params": params, "tables": listed}

    def _table_keys(self, table: Table) -> Keys:
        keys: Keys = {"name": self.setting.naming[table], "shape": self.shape(table.shape)}
        if table.values is not None:
            return keys | {"values": table.values.ravel().tolist()}
        keys |= {key: self.size(end) for key, end in (("min", table.min), ("max", table.max)) if end is not None}
        reason = self.setting.inexact(table)
        return keys | {"inexact": reason} if reason else keys

    def _order_of(self, table: Table) -> list[str]:
        name, found = self.setting.naming[table], []
        if table.distinct:
            found.append(f"is_distinct({name})")
        if table.sorted and len(table.shape) == 1:
            found.append(f"is_sorted({name})")
        elif table.sorted:
            *outer, last = (self.setting.naming.local("k", axis) for axis in range(len(table.shape)))
            *rows, length = self.shape(table.shape)
            loops = "".join(f" for {k} in range({size})" for k, size in zip(outer, rows, strict=True))
            row = f"{name}[{', '.join(outer)}, {last}"
            found.append(f"all({row} - 1] <= {row}]{loops} for {last} in range(1, {length}))")
        return found


def _range(keys: Keys) -> Keys:
    return {"min": keys.get("min", INT_MIN), "max": keys.get("max", INT_MAX)}
