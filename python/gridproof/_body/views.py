"""Refs with the chains of indexers and other transforms that kernels apply to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gridproof._arrays.array import Array, Index
from gridproof._arrays.primitives import broadcast
from gridproof._arrays.sizes import Sizes
from gridproof._body import peers
from gridproof._body.evaluator import Unreadable
from gridproof._body.transcriber import Transcriber
from gridproof._code.refs import Ref
from gridproof._code.statements import Code, Shape, bracketed, call, quoted
from gridproof._code.transcript import Interval
from gridproof._jax import compat, unions
from gridproof._terms import build
from gridproof._terms.term import Term, variables

_ON_OTHER_MEMORY = frozenset({"PeerMemRef", "MulticastRef", "ClusterRefTransform"})
_KEEP_THE_ELEMENTS = frozenset({"UnswizzleRef", "IdentityTransform", "MemorySpaceCastTransform"})
_KEEP_THE_ELEMENTS |= {"AccessAssumptionTransform"}
_RESHAPE_SOMEHOW = frozenset({"BitcastTransform", "UntilingTransform", "ExtractAliasedRef"})
_RESHAPE_SOMEHOW |= {"ExpandLeadingBatchDimensionsTransform"}


@dataclass
class Pick:
    """One indexer. Its array items are broadcast together, to the shape `gather`."""

    items: list[Term | Interval | Array]
    extents: Index
    gather: Index = ()
    #: The positions of the slices whose sizes are traced.
    traced: tuple[int, ...] = ()

    @property
    def _gather_position(self) -> int:
        """As in NumPy: where the integer items stand if they are adjacent, and else first."""
        picked = [axis for axis, item in enumerate(self.items) if not isinstance(item, Interval)]
        return picked[0] if picked and picked[-1] - picked[0] == len(picked) - 1 else 0

    @property
    def shape(self) -> Index:
        sizes = [item.size for item in self.items if isinstance(item, Interval)]
        return (*sizes[: self._gather_position], *self.gather, *sizes[self._gather_position :])

    @property
    def is_whole(self) -> bool:
        return self.items == [Interval(build.ZERO, extent) for extent in self.extents]

    def source(self, index: Index) -> Index:
        first, last = self._gather_position, self._gather_position + len(self.gather)
        along = iter(index[:first] + index[last:])

        def coordinate(item: Term | Interval | Array) -> Term:
            if isinstance(item, Interval):
                return build.add(item.start, build.mul(next(along), item.stride))
            return item if isinstance(item, Term) else broadcast(item, index[first:last])

        return tuple(map(coordinate, self.items))


@dataclass
class Change:
    """The same memory under another shape, by the language's `function` of a view and `args`."""

    shape: Index
    function: str
    args: list[Code]


def layout_of(transforms: Sequence[Any]) -> dict[str, Any]:
    found = {key: getattr(t, key) for t in transforms for key in ("swizzle", "tiling") if hasattr(t, key)}
    return {key: list(value) if key == "tiling" else value for key, value in found.items()}


class View:
    def __init__(
        self, ref: object, transforms: Sequence[Any], sizes: Sizes, rows: Callable[[Any], Any] = lambda item: item
    ) -> None:
        """`rows` turns an index that only a DMA can take, such as a ref, into an array."""
        inner: Any = ref
        while isinstance(inner, compat.TransformedRef):
            inner, transforms = inner.ref, [*inner.transforms, *transforms]
        if not isinstance(inner, Ref):
            raise Unreadable("a ref that is chosen at run time, or that comes from an unknown primitive")
        self.ref: Ref = inner
        self.shape, self.steps, self.layout = self.ref.shape, list[Pick | Change](), layout_of(transforms)
        #: The transform that puts it on another device, or in another block of the cluster.
        self.remote: Any = None
        #: After how many steps it is annotated `no_store`.
        self.no_store: int | None = None
        self._is_cast = any(type(transform).__name__ == "MemorySpaceCastTransform" for transform in transforms)
        self._sizes, self._dtype, self._rows = sizes, self.ref.aval.dtype, rows
        for transform in transforms:
            if (kind := type(transform).__name__) in _ON_OTHER_MEMORY:
                self.remote = transform
            elif getattr(getattr(transform, "assumption", None), "no_store", False) and self.no_store is None:
                self.no_store = len(self.steps)
            elif kind not in _KEEP_THE_ELEMENTS:
                self.narrow(self._pick(transform) if kind == "NDIndexer" else self._change(kind, transform))

    def narrow(self, step: Pick | Change) -> None:
        self.steps.append(step)
        self.shape = step.shape

    def _scalar(self, value: Any) -> Term:
        if isinstance(value, Array):
            return value.at()
        if compat.is_symbolic(value) or hasattr(value, "__index__"):
            return self._sizes.term(value)
        raise Unreadable("an index that is a ref, or not an integer")

    def _pick(self, indexer: Any) -> Pick:
        items: list[Term | Interval | Array] = []
        for item in map(self._rows, indexer.indices):
            if isinstance(item, compat.Slice):
                items.append(Interval(self._scalar(item.start), self._scalar(item.size), int(item.stride)))
            else:
                items.append(item if isinstance(item, Array) and item.shape else self._scalar(item))
        loaded = next((item.shape for item in items if isinstance(item, Array)), ())
        sizes = [item.size if isinstance(item, compat.Slice) else None for item in indexer.indices]
        traced = tuple(at for at, size in enumerate(sizes) if isinstance(size, Array))
        return Pick(items, self.shape, tuple(map(self._scalar, indexer.int_indexer_shape)) or loaded, traced)

    def keep_sizes_traced(self) -> None:
        """To a DMA, a traced size differs from a static one even if it comes to the same number."""
        if self.steps and isinstance(last := self.steps[-1], Pick):
            for at in last.traced:
                if isinstance(item := last.items[at], Interval) and item.size.value is not None:
                    last.items[at] = item._replace(size=build.unary("traced", item.size))
            self.shape = last.shape

    def _change(self, kind: str, transform: Any) -> Change:
        if kind == "TransposeTransform":
            order = [int(axis) for axis in transform.permutation]
            return Change(tuple(self.shape[axis] for axis in order), "transpose", [bracketed(order)])
        if kind == "ReshapeTransform":
            shape = self._sizes.shape(transform.shape)
            return Change(shape, "reshape", [Shape(shape)])
        sizes = [size.value for size in self.shape]
        if kind not in _RESHAPE_SOMEHOW or None in sizes:
            raise Unreadable(f"the transform `{kind}`")
        if kind == "ExtractAliasedRef":
            after = self._to_member(transform)
        else:
            after = transform.transform_type(compat.core.ShapedArray(tuple(sizes), self._dtype))
        shape, self._dtype = self._sizes.shape(after.shape), after.dtype
        dtype = "None" if compat.is_extended(after.dtype) else quoted(str(after.dtype))
        return Change(shape, "recast", [Shape(shape), dtype, *[quoted("bitcast")] * ("Bitcast" in kind)])

    def _to_member(self, transform: Any) -> Any:
        """Narrows a union to the memory of one member, and returns that member's type."""
        if self.ref.members:
            member, layouts = self.ref.members[transform.idx], self.ref.member_layouts
            self.layout = self.layout or (layouts[transform.idx] if layouts else {})
        else:
            member = unions.member_at(transform, in_tmem=self.ref.space == "tmem")
        rows = [Interval(build.ZERO, size) for size in self.shape[:-1]]
        self.narrow(Pick([*rows, Interval(build.const(member.start), build.const(member.size))], self.shape))
        return member.aval

    @property
    def keeps_elements(self) -> bool:
        return self.remote is None and all(isinstance(s, Pick) or s.function != "recast" for s in self.steps)

    @property
    def dtype(self) -> Any:
        return self._dtype

    @property
    def gathers(self) -> bool:
        return any(isinstance(step, Pick) and step.gather for step in self.steps)

    def spelt(self, body: Transcriber) -> Code:
        code: Code = self.ref
        for number, step in enumerate(self.steps):
            code = call("no_store", code) if number == self.no_store else code
            code = (code, _indexer(body, step)) if isinstance(step, Pick) else call(step.function, code, *step.args)
        code = call("no_store", code) if self.no_store == len(self.steps) else code
        code = call("space_cast", code) if self._is_cast else code
        if self.layout:
            tiling = self.layout.get("tiling")
            code = call("tiled", code, tiling=bracketed(tiling) if tiling else None, swizzle=self.layout.get("swizzle"))
        return code if self.remote is None else call("remote", code, **peers.of_transform(body, self.remote))


def _indexer(body: Transcriber, pick: Pick) -> Code:
    def spelt(item: Term | Interval | Array, extent: Term) -> Code:
        if isinstance(item, Array):
            return body.out.spelt(item)
        if isinstance(item, Term):
            return item
        if item == Interval(build.ZERO, extent):
            return ":"
        return call("ds", item.start, _as_traced(item.size), *[item.stride] * (item.stride != 1))

    return "[...]" if pick.is_whole else bracketed(map(spelt, pick.items, pick.extents))


def _as_traced(size: Term) -> Term:
    """A program may not have a static slice of negative size, even under a false guard, since JAX refuses one.

    JAX let this one through, so if it looks static, that comes from folding or from a scalar that became a parameter.
    """
    looks_static = (size.value or 0) <= 0 and size.op not in ("size", "traced") and not variables(size)
    return build.unary("traced", size) if looks_static else size
