"""What one reading of a kernel's body finds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gridproof._arrays.array import Array, Index
from gridproof._body.scope import Scope, Unknown, scope_terms
from gridproof._body.views import Buffer, Span
from gridproof._jax.source import Line
from gridproof._terms.term import Term


class Gather(NamedTuple):
    """An index array, by one element that stands for all."""

    element: Term


Item = Term | Span | Gather


@dataclass(eq=False)
class Site:
    """An entry of the spec's `accesses`, `copies` or `barriers`, which `section` names."""

    section: str
    name: str
    shape: Index
    chain: list[list[Item]]
    scope: Scope
    line: Line | None = None
    dtype: Any = None
    keys: dict[str, Any] = field(default_factory=dict)
    #: The array that it stores to, if other programs can too.
    writes: Buffer | None = None
    #: It takes the whole ref, so that it cannot be out of bounds.
    trivial: bool = False

    def index_terms(self) -> list[Term]:
        items = (item for indexer in self.chain for item in indexer)
        return [t for item in items for t in ([item] if isinstance(item, Term) else item) if isinstance(t, Term)]

    def terms(self) -> list[Term]:
        return self.index_terms() + scope_terms(self.scope)


class Note(NamedTuple):
    """An entry of the spec's `unchecked` or `rejected`."""

    name: str
    rule: str
    text: str
    line: Line | None
    section: str = "unchecked"
    #: For one that is unchecked: "internal" if that is gridproof's own fault, or "optional".
    kind: str | None = None


class Claim(NamedTuple):
    scope: Scope
    condition: Term


class Store(NamedTuple):
    """`element` gives the place in the ref and the value, for any one element. None if they are not followed."""

    scope: Scope
    element: Callable[[], tuple[Index, Term]] | None


@dataclass
class Block:
    """A BlockSpec, with its index map worked out. `index` is None if that could not be done."""

    mapping: Any
    index: list[Term | Span] | None
    line: Line | None
    #: Why `index` is None.
    reason: str = ""


class Operand(NamedTuple):
    """Of a pipeline. `shape` is that of the view which it is given."""

    block: Block
    shape: Index
    buffer: Buffer
    #: A block that is taken again has what was last written to it.
    keeps_contents: bool


@dataclass(eq=False)
class Pipeline:
    """One call of `pltpu.emit_pipeline`."""

    scope: Scope
    line: Line | None
    axes: list[Term]
    grid: Index
    parallel: list[bool]
    operands: list[Operand]
    inputs: int
    #: If its grid is only this core's share: where that starts on each axis.
    offsets: list[Term]


@dataclass
class Record:
    #: The keys of buffers that are known to change, from an earlier reading.
    changing: frozenset[object]
    sites: list[Site] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    pipelines: list[Pipeline] = field(default_factory=list)
    #: The 64-bit equations whose results may not fit int32, from an earlier reading.
    overflowing: frozenset[object] = frozenset()
    #: Under each claim, its 64-bit equation gives the same as a 32-bit one.
    no_overflow: list[tuple[object, Claim]] = field(default_factory=list)
    stores: dict[Buffer, list[Store]] = field(default_factory=dict)
    #: Reads of changing buffers, with the place read.
    loads: list[tuple[Buffer, Index, Unknown]] = field(default_factory=list)
    #: The keys of buffers that were read as if they never changed.
    trusted: set[object] = field(default_factory=set)
    #: Every term that a loop carries or is bounded by.
    loop_terms: list[Term] = field(default_factory=list)
    #: For each `query_cluster_cancel`: whether it took over another program's work, and that program's indices.
    steals: dict[Term, list[tuple[Term, Term]]] = field(default_factory=dict)
    #: The equations by which a program may wait for another: locks and semaphores.
    waits: list[Any] = field(default_factory=list)
    #: Integers that were handed to something which is not followed, each with where that happened.
    lost: list[tuple[Scope, Array]] = field(default_factory=list)
    #: The refs that some equation has taken to make an integer.
    loaded: dict[Buffer, None] = field(default_factory=dict)
    #: On Triton: one line that makes a value of each shape.
    values: dict[Index, Line | None] = field(default_factory=dict)

    def written(self) -> set[object]:
        return {buffer.key for buffer in self.stores}


Value = Array | Buffer | None
