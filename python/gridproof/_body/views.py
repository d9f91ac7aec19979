"""Refs, and the chains of indexers and other transforms that kernels apply to them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gridproof._arrays.array import Array, Index, reshaped
from gridproof._arrays.primitives import broadcast
from gridproof._arrays.sizes import Sizes
from gridproof._body.scope import Scope
from gridproof._jax import compat
from gridproof._terms import build
from gridproof._terms.term import Term

_ON_OTHER_MEMORY = frozenset({"PeerMemRef", "MulticastRef", "ClusterRefTransform"})
_KEEP_THE_ELEMENTS = frozenset({"UnswizzleRef", "IdentityTransform", "MemorySpaceCastTransform"})
_KEEP_THE_ELEMENTS |= {"AccessAssumptionTransform"}
_RESHAPE_SOMEHOW = frozenset({"BitcastTransform", "UntilingTransform", "ExtractAliasedRef"})
_RESHAPE_SOMEHOW |= {"ExpandLeadingBatchDimensionsTransform"}


class Unreadable(Exception):
    """A use of a ref that a spec cannot express. The message completes "gridproof does not follow ..."."""


class Span(NamedTuple):
    start: Term
    size: Term
    stride: int = 1


@dataclass
class Pick:
    """One indexer. Its array items are broadcast together, to the shape `gather`."""

    items: list[Term | Span | Array]
    extents: Index
    gather: Index = ()

    @property
    def _gather_position(self) -> int:
        """As in NumPy: where the integer items stand if they are adjacent, and else first."""
        picked = [axis for axis, item in enumerate(self.items) if not isinstance(item, Span)]
        return picked[0] if picked and picked[-1] - picked[0] == len(picked) - 1 else 0

    @property
    def shape(self) -> Index:
        sizes = [item.size for item in self.items if isinstance(item, Span)]
        return (*sizes[: self._gather_position], *self.gather, *sizes[self._gather_position :])

    @property
    def is_whole(self) -> bool:
        return self.items == [Span(build.ZERO, extent) for extent in self.extents]

    def source(self, index: Index) -> Index:
        first, last = self._gather_position, self._gather_position + len(self.gather)
        along = iter(index[:first] + index[last:])

        def coordinate(item: Term | Span | Array) -> Term:
            if isinstance(item, Span):
                return build.add(item.start, build.mul(next(along), item.stride))
            return item if isinstance(item, Term) else broadcast(item, index[first:last])

        return tuple(map(coordinate, self.items))


@dataclass
class Recast:
    """The same memory under another shape. `source` is None if the elements are different ones."""

    shape: Index
    dtype: Any
    label: str
    source: Callable[[Index], Index] | None


@dataclass(eq=False)
class Buffer:
    name: str
    aval: Any
    shape: Index
    #: Identifies it from one reading of the body to the next.
    key: object
    #: Where it is allocated.
    born: Scope = ()
    #: What the whole array holds when the kernel starts.
    contents: Array | None = None
    #: The block of that array which the ref is, at this step.
    window: Pick | None = None
    #: On a GPU: all programs see the same memory.
    shared: bool = False
    #: Nothing reads it after the kernel.
    unread: bool = False
    #: It is an output that starts with no contents, so all of it should be written.
    blank: bool = False
    #: For an output, the input that is the same memory.
    alias: Buffer | None = None
    #: The tiling and swizzle that it was allocated with.
    layout: dict[str, Any] = field(default_factory=dict)

    @property
    def space(self) -> str:
        return str(self.aval.memory_space)

    @property
    def is_barrier(self) -> bool:
        return hasattr(self.aval.dtype, "num_arrivals")


def layout_of(transforms: Sequence[Any]) -> dict[str, Any]:
    found = {key: getattr(t, key) for t in transforms for key in ("swizzle", "tiling") if hasattr(t, key)}
    return {key: list(value) if key == "tiling" else value for key, value in found.items()}


class View:
    def __init__(self, buffer: Buffer, transforms: Sequence[Any], sizes: Sizes) -> None:
        self.buffer, self.shape = buffer, buffer.shape
        self.steps: list[Pick | Recast] = []
        self.layout = buffer.layout | layout_of(transforms)
        #: It is on another device, or in another block of the cluster.
        self.remote = False
        self._sizes, self._dtype = sizes, buffer.aval.dtype
        for transform in transforms:
            self._apply(transform)

    def _apply(self, transform: Any) -> None:
        kind = type(transform).__name__
        if kind in _ON_OTHER_MEMORY:
            self.remote = True
        elif kind not in _KEEP_THE_ELEMENTS:
            step = self._pick(transform) if kind == "NDIndexer" else self._recast(kind, transform)
            self.steps.append(step)
            self.shape = step.shape

    def _scalar(self, value: Any) -> Term:
        if isinstance(value, Array):
            return value.at()
        if compat.is_symbolic(value) or hasattr(value, "__index__"):
            return self._sizes.term(value)
        raise Unreadable("an index that is a ref, or not an integer")

    def _pick(self, indexer: Any) -> Pick:
        items: list[Term | Span | Array] = []
        for item in indexer.indices:
            if isinstance(item, compat.Slice):
                items.append(Span(self._scalar(item.start), self._scalar(item.size), int(item.stride)))
            else:
                items.append(item if isinstance(item, Array) and item.shape else self._scalar(item))
        return Pick(items, self.shape, tuple(map(self._scalar, indexer.int_indexer_shape)))

    def _recast(self, kind: str, transform: Any) -> Recast:
        if kind == "TransposeTransform":
            order = list(transform.permutation)
            shape = tuple(self.shape[axis] for axis in order)
            return Recast(shape, self._dtype, "transposed", lambda i: tuple(i[order.index(a)] for a in sorted(order)))
        if kind == "ReshapeTransform":
            shape = self._sizes.shape(transform.shape)
            return Recast(shape, self._dtype, "reshaped", functools.partial(reshaped, shape=shape, original=self.shape))
        sizes = [size.value for size in self.shape]
        if kind not in _RESHAPE_SOMEHOW or None in sizes:
            raise Unreadable(f"the transform `{kind}`")
        after = transform.transform_type(compat.core.ShapedArray(tuple(sizes), self._dtype))
        self._dtype = after.dtype
        return Recast(self._sizes.shape(after.shape), after.dtype, "bitcast" if "Bitcast" in kind else "", None)

    @property
    def keeps_elements(self) -> bool:
        return not self.remote and all(step.source is not None for step in self.steps)

    def in_buffer(self, index: Index) -> Index:
        """Where an element of the view is in the ref. Only for a view that keeps its elements."""
        return back_through(self.steps, index)


def back_through(steps: Sequence[Pick | Recast], index: Index) -> Index:
    for step in reversed(steps):
        if step.source is None:
            raise Unreadable("a mask or an index array on a view that changes the element type")
        index = step.source(index)
    return index
