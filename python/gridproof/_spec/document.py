"""Collects the entries of one spec, and declares the tables and parameters that they use."""

import functools
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gridproof import _native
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
    #: Why the kernel may not be launched even where the facts hold.
    doubt: str | None = None
    #: The assumptions that some question to the prover has included. A report must list them.
    relied_on: set[Assumption] = field(default_factory=set)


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
        return not table.shape and self.setting.naming.inexact(table) is None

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
            names[variable] = naming.local("loop", variable.hint, counts[variable.hint])
            counts[variable.hint] += 1
            self.wide |= isinstance(variable, Unknown) and variable.wide

        def leaf_text(leaf: Table | Variable, index: list[str]) -> str:
            if isinstance(leaf, Variable) and leaf in names:
                return names[leaf]
            # A spec takes a parameter of one value for a Python integer, which does not wrap.
            fixed = isinstance(leaf, Table) and leaf.min is not None and leaf.min is leaf.max
            name = self._leaf_text(leaf, index)
            return f"traced({name})" if fixed and not index else name

        return text.Printer(roots, leaf_text, lambda number: naming.local("let", "x", number)), names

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
        kind = {note.kind: True} if note.kind else {}
        self.add(note.section, note.name, {"rule": note.rule, **said, **kind, **source_keys(note.line)})

    def finish(self, extra: Mapping[str, Any] | None = None) -> Keys:
        """The spec that is checked and reported on."""
        setting = self.setting
        for fact in setting.facts:
            self.size(fact)
        keys = self._keys(extra or {}, setting.relied_on)
        if self.wide:
            reason = "gridproof computes indices in 32 bits, and could not show that this kernel's 64-bit ones fit"
            self.note(Note("int64", "arithmetic", reason, setting.line))
        concrete = {name: str(value) for name, value in sorted(setting.naming.concrete.items())}
        keys |= {"may_not_run": setting.doubt, "concrete": concrete, **self.sections}
        return {key: value for key, value in keys.items() if value not in ([], {}, None)}

    def question(self) -> Keys:
        """A spec with only the facts that bear on its entries."""
        return self._keys({}, ()) | self.sections

    def refusal(self, used: Iterable[Table] = ()) -> str | None:
        """Why the setting's assumptions and facts, and the ranges of `used`, cannot all hold. For a new document."""
        self.setting = setting = replace(self.setting, relied_on=set())
        self._tables |= dict.fromkeys([*used, *tables(*setting.facts)])
        keys = self._keys({"accesses": [{"shape": []}]}, [assumption for assumption, _ in setting.assumptions])
        return _native.refusal(f"{setting.name}.toml", _native.to_toml(json.dumps(keys)))

    def _keys(self, extra: Mapping[str, Any], needed: Collection[Assumption]) -> Keys:
        setting = self.setting
        keys: Keys = {"name": setting.name, "target": setting.target, "jax": compat.VERSION}
        for key, axes in (("grid", setting.grid), ("cluster", setting.cluster)):
            if axes:
                keys |= {key: self.shape(axes.values()), f"{key}_names": [setting.naming[axis] for axis in axes]}
        return keys | {**extra, **source_keys(setting.line), **self._declarations(needed)}

    def _declarations(self, needed: Collection[Assumption]) -> Keys:
        """The tables in use, the assumptions that are `needed` or bear on them, and whatever those use in turn."""
        setting, declared, assume = self.setting, dict[Table, Keys](), dict[str, None]()
        while True:
            for assumption, named in setting.assumptions:
                if assumption in needed or not named or any(table in self._tables for table in named.values()):
                    setting.relied_on.add(assumption)
                    assume[self._rendered(assumption, named)] = None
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

    def _rendered(self, assumption: Assumption, named: Mapping[str, Table]) -> str:
        counter_name = functools.partial(self.setting.naming.local, "counter")
        return assumption.rendered(named, self._leaf_text, lambda table: self.shape(table.shape), counter_name)

    def _table_keys(self, table: Table) -> Keys:
        keys: Keys = {"name": self.setting.naming[table], "shape": self.shape(table.shape)}
        if table.values is not None:
            return keys | {"values": table.values.ravel().tolist()}
        keys |= {key: self.size(end) for key, end in (("min", table.min), ("max", table.max)) if end is not None}
        reason = self.setting.naming.inexact(table)
        return keys | {"inexact": reason} if reason else keys

    def _order_of(self, table: Table) -> list[str]:
        name, found = self.setting.naming[table], []
        if table.distinct:
            found.append(f"is_distinct({name})")
        if table.sorted and len(table.shape) == 1:
            found.append(f"is_sorted({name})")
        elif table.sorted:
            *outer, last = (self.setting.naming.local("order", "k", axis) for axis in range(len(table.shape)))
            *rows, length = self.shape(table.shape)
            loops = "".join(f" for {k} in range({size})" for k, size in zip(outer, rows, strict=True))
            row = f"{name}[{', '.join(outer)}, {last}"
            found.append(f"all({row} - 1] <= {row}]{loops} for {last} in range(1, {length}))")
        return found


def _range(keys: Keys) -> Keys:
    return {"min": keys.get("min", INT_MIN), "max": keys.get("max", INT_MAX)}
