"""All that is written down about one kernel's body."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gridproof._arrays.array import Index
from gridproof._code.refs import Ref
from gridproof._code.statements import Code, Statement
from gridproof._jax.source import Line
from gridproof._terms.term import Term, Variable


class Note(NamedTuple):
    """An entry of `unchecked` or `rejected`."""

    name: str
    rule: str
    text: str
    line: Line | None
    section: str = "unchecked"
    #: For one that is unchecked: "internal" if that is gridproof's own fault, or "optional".
    kind: str | None = None


class Interval(NamedTuple):
    start: Term
    size: Term
    stride: int = 1


@dataclass
class Operand:
    """A BlockSpec, with its index map as terms."""

    name: str
    mapping: Any
    block: Ref
    output: bool
    line: Line | None
    index: list[Term | Interval] = field(default_factory=list)
    #: The reads and promises that the map makes, and that `index` may not evaluate.
    dropped: list[Term] = field(default_factory=list)
    #: Why `index` is not known.
    unchecked: str | None = None
    #: In a pipeline, the view that it takes blocks of.
    of: Code = ()
    #: For an `Indirect` block, which of its rows `index` is about.
    lane: Variable | None = None
    keys: dict[str, Any] = field(default_factory=dict)

    def index_terms(self) -> list[Term]:
        parts = ((item.start, item.size) if isinstance(item, Interval) else (item,) for item in self.index)
        return [term for part in parts for term in part]


@dataclass(eq=False)
class Pipeline(Statement):
    """Its `code` has everything that its entry of `pipelines` uses."""

    grid: Index = ()
    #: The axes that cores share out.
    parallel: list[bool] = field(default_factory=list)
    #: All that the number of a core in that sharing depends on.
    sharers: set[Variable] = field(default_factory=set)
    offsets: Index = ()
    #: It only describes the blocks of copies that other statements make.
    inlined: bool = False
    #: Its buffers are refs that the kernel has allocated itself.
    borrows: bool = False
    operands: list[Operand] = field(default_factory=list)


@dataclass
class Transcript:
    statements: list[Statement] = field(default_factory=list)
    refs: list[Ref] = field(default_factory=list)
    operands: list[Operand] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    #: On Triton: one line that makes a value of each shape.
    values: dict[Index, Line | None] = field(default_factory=dict)
    #: The refs whose blocks an inlined pipeline describes.
    described: set[Ref] = field(default_factory=set)
    #: For each request for a barrier semaphore, whether lowering may drop it.
    barrier_requests: list[bool] = field(default_factory=list)
    #: The shapes and types of the two ends of each DMA that is started.
    started: set[Hashable] = field(default_factory=set)
    #: Some statement names a device.
    has_peers: bool = False
    #: Some view is on several devices at once.
    has_multicast: bool = False
    #: The refs that a pipeline is given for its buffers and semaphores.
    lent: set[Ref] = field(default_factory=set)
