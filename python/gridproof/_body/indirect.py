"""The rows that an indirect DMA takes, on a SparseCore."""

from typing import Any

from gridproof._arrays.array import Array
from gridproof._body import memory
from gridproof._body.evaluator import Unreadable
from gridproof._body.transcriber import Transcriber
from gridproof._body.views import View
from gridproof._code.refs import Ref
from gridproof._code.statements import Code
from gridproof._jax import compat
from gridproof._terms import build


class Rows:
    """Turns each index of one DMA into what a view takes."""

    def __init__(self, body: Transcriber, eqn: Any, *, reads: bool = True) -> None:
        """A wait only counts the rows, and does not read them."""
        self._body, self._eqn, self._reads = body, eqn, reads
        #: The view that the DMA reads its rows from, if they are in a ref.
        self.place: Code | None = None
        self.skips_some = False

    def __call__(self, item: Any) -> Any:
        if type(item).__name__ == "Indices":
            return self._without(self(item.values), item.ignored_value)
        if not isinstance(item, Ref | compat.TransformedRef):
            return item
        view = View(item, (), self._body.sizes)
        if not self._reads:
            return Array(view.shape, view.ref.aval.dtype, lambda _: build.ZERO)
        sizes = [size.value for size in view.shape]
        if None in sizes or self.place is not None:
            raise Unreadable("a DMA whose rows are in several refs, or in one whose length is not constant")
        self.place = view.spelt(self._body)
        return memory.load(self._body, self._eqn, view, compat.core.ShapedArray(tuple(sizes), view.ref.aval.dtype))

    def _without(self, rows: Array, ignored: int | None) -> Array:
        """A row that is left out becomes row 0, which is always in bounds."""
        if ignored is None:
            return rows
        self.skips_some = True
        return Array(
            rows.shape,
            rows.dtype,
            lambda at: build.choose(build.binary("==", rows.at(at), ignored), build.ZERO, rows.at(at)),
        )
