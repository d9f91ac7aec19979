"""What TPU lowering refuses of the two ends of a DMA, where no statement has both or their types."""

import contextlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from gridproof._body.evaluator import Unreadable
from gridproof._body.indirect import Rows
from gridproof._body.transcriber import Transcriber
from gridproof._body.views import Pick, View
from gridproof._code.transcript import Interval
from gridproof._jax.release import has


def note_a_start(body: Transcriber, eqn: Any, origin: View, destination: View) -> None:
    body.out.transcript.started.add(_form(body, [origin, destination]))
    if origin.dtype == np.bool_ and not has("DmaTakesBools"):
        # A SparseCore has a lowering of its own, and a body does not know which core it is for.
        body.out.refuse(eqn, origin.ref.hint, "tpu-dma", "a DMA of bools, before JAX 0.11.2", is_certain=False)


def note_a_wait(body: Transcriber, eqn: Any, ends: list[Any]) -> None:
    """Its statement keeps only the size of one end."""
    # The start has the same ends, and says if they are not followed.
    with contextlib.suppress(Unreadable):
        views = [View(end, (), body.sizes, Rows(body, eqn, reads=False)) for end in ends]
        for view in views:
            view.keep_sizes_traced()
        # Ends that a start has too are judged there.
        is_new = _form(body, views) not in body.out.transcript.started
        if is_new and not any(view.gathers for view in views) and (fault := _fault(*views)):
            is_certain = fault[1] and not any(_hides_an_axis(body, view) for view in views)
            body.out.refuse(eqn, views[0].ref.hint, "tpu-dma", fault[0], is_certain=is_certain)


def _hides_an_axis(body: Transcriber, view: View) -> bool:
    """Lowering keeps the squeezed axes of a `pallas_call` block."""
    own = (operand for operand in body.out.transcript.operands if operand.block is view.ref)
    return any(len(operand.mapping.block_shape) != len(view.ref.shape) for operand in own)


def _form(body: Transcriber, ends: list[View]) -> Hashable:
    """All that lowering looks at."""
    return body.out.may_be_dropped(), frozenset((end.ref, end.shape, end.dtype, _has_a_stride(end)) for end in ends)


def _has_a_stride(view: View) -> bool:
    items = (item for step in view.steps if isinstance(step, Pick) for item in step.items)
    return any(isinstance(item, Interval) and item.stride != 1 for item in items)


def _fault(first: View, second: View) -> tuple[str, bool] | None:
    """With whether it is certain."""
    if _has_a_stride(first) or _has_a_stride(second):
        return "a wait for a DMA is on a view that has a stride", True
    if not has("WaitComparesEnds"):
        return None
    text = "the two ends in a wait for a DMA differ in shape or type"
    if len(first.shape) != len(second.shape) or _lowered(first.dtype) != _lowered(second.dtype):
        return text, True
    pairs = zip(first.shape, second.shape, _traced(first), _traced(second), strict=True)
    differing = [(a.value, b.value) for a, b, *traced in pairs if a is not b and not all(traced)]
    return (text, any(None not in pair for pair in differing)) if differing else None


def _traced(view: View) -> list[bool]:
    """For each of its sizes."""
    if view.steps and isinstance(last := view.steps[-1], Pick):
        return [at in last.traced for at, item in enumerate(last.items) if isinstance(item, Interval)]
    return [False] * len(view.shape)


def _lowered(dtype: Any) -> str:
    return "int32" if dtype == np.bool_ else str(dtype).removeprefix("u")
