"""The names in one kernel's program, and what to tell the user about each table."""

from collections import Counter
from collections.abc import Iterable

from gridproof._arrays.array import Array, Concrete, Index, lanes
from gridproof._code.refs import Ref
from gridproof._jax.names import fresh, identifier
from gridproof._terms.term import Table, Term, Variable, tables, with_sources

_RESERVED = ("range", "unknown", "all", "ds", "min", "max", "abs", "where", "div", "rem", "sign", "wide")


class Naming:
    def __init__(self) -> None:
        self._names: dict[Table | Variable, str] = {}
        self._taken = set(_RESERVED)
        self._shared: dict[tuple[str, int], str] = {}
        self._counts = Counter[str]()
        #: The kernel's own name for the operand that each table feeds.
        self._operands: dict[Table, str] = {}
        #: Tables that `assume` mentions.
        self.stated: set[Table] = set()
        #: The known arguments whose values were read.
        self.concrete: dict[str, Concrete] = {}
        self._users: set[str] = set()

    def claim(self, leaf: Table | Variable, wanted: str) -> str:
        if leaf not in self._names:
            self._names[leaf] = fresh(identifier(wanted), self._taken)
            self._taken.add(self._names[leaf])
        return self._names[leaf]

    def numbered(self, hint: str) -> str:
        """A name that nothing else has, or will have. Reports leave out the number of a loop's counter."""
        hint = identifier(hint)
        while True:
            self._counts[hint] += 1
            if (name := f"{hint}_{self._counts[hint]}") not in self._taken and name not in self._users:
                self._taken.add(name)
                return name

    def shared(self, hint: str, number: int = 0) -> str:
        """For the arguments and parts of lambdas, which each may use again."""
        if (hint, number) not in self._shared:
            self._shared[hint, number] = self.numbered(hint)
        return self._shared[hint, number]

    def counter(self, hint: str) -> str:
        """For a counter of an assumption. It keeps the user's name for it, unless that would hide a table."""
        if (hint, -1) not in self._shared:
            self._shared[hint, -1] = fresh(identifier(hint), self._taken)
            self._taken.add(self._shared[hint, -1])
        return self._shared[hint, -1]

    def name_refs(self, refs: Iterable[Ref], visible: Iterable[Table | Variable]) -> None:
        """A ref may hide a table of its name, but nothing that is `visible`, since the body uses that."""
        taken = {"wide", *self._shared.values(), *(self[leaf] for leaf in visible)}
        for ref in refs:
            self._names[ref] = fresh(identifier(ref.hint), taken)
            taken.add(self._names[ref])
        self._taken |= taken

    def keep_for_the_user(self, names: Iterable[str]) -> None:
        """Nothing that we name gets one of these, since `assume` would take it for the user's."""
        self._users.update(names)

    def watch(self, contents: Array, operand: str) -> Array:
        """The same array, which names the tables that it turns out to read after `operand`."""

        def element(index: Index) -> Term:
            term = contents.at(index)
            self.concrete |= {each.name: each for each in contents.concrete}
            if operand not in self._operands.values():
                self.sources(contents, operand)
            return term

        return Array(contents.shape, contents.dtype, element, contents.depth)

    def sources(self, contents: Array, operand: str) -> dict[str, Table]:
        """The tables that an operand is computed from, by the names that this gives them."""
        found, source = {}, fresh(f"{operand}_source", self._users)
        entry = contents.at(lanes(len(contents.shape)))
        if isinstance(entry.leaf, Table) and entry.leaf.computed and entry.args == lanes(len(contents.shape)):
            self.claim(entry.leaf, operand)
        for table in with_sources(tables(entry)):
            self._operands.setdefault(table, operand)
            is_operand = table is contents.table or table.values is not None
            found[self.claim(table, table.name or (operand if is_operand else source))] = table
        return found

    def __getitem__(self, leaf: Table | Variable) -> str:
        if isinstance(leaf, Variable) and leaf not in self._names:
            self._names[leaf] = self.numbered(leaf.hint)
        return self.claim(leaf, getattr(leaf, "name", None) or "table")

    def inexact(self, table: Table) -> str | None:
        """Why a counterexample cannot rest on its values, and what to do about it."""
        name = self[table]
        operand = self._operands.get(table, name)
        if table.unfollowed and table in self.stated:
            return f"`{name}` {table.unfollowed}, and what `assume` states of it is not enough; state more"
        if table.unfollowed:
            return f'`{name}` {table.unfollowed}; state what holds, as in assume=["0 <= {operand} < ..."]'
        if table.unstated and table not in self.stated:
            return (
                f"nothing is stated about `{name}`; give `gridproof.check` its values, or Ints(shape, min=..., max=...)"
            )
        return None
