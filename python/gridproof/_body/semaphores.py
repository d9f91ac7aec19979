"""Semaphores, and the DMAs that signal them."""

from collections.abc import Callable, Sequence
from typing import Any

from gridproof._arrays.array import is_followed
from gridproof._body import dma_ends, memory, named_barriers, peers
from gridproof._body.evaluator import Unreadable, Value, scalar
from gridproof._body.indirect import Rows
from gridproof._body.transcriber import Handler, Transcriber
from gridproof._body.views import View
from gridproof._code.statements import Code, call
from gridproof._code.transcript import Note
from gridproof._jax import compat, source
from gridproof._jax.release import has
from gridproof._terms import build


def _semaphore(body: Transcriber, ref: Any, transforms: Sequence[Any] = ()) -> Code:
    view = View(ref, transforms, body.sizes)
    if "semaphore" not in view.ref.kind:
        raise Unreadable("a semaphore that is kept as data")
    return view.spelt(body)


def _signal(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    ref, transforms, amount, device, *core = eqn.params["args_tree"].unflatten(args)
    peer = peers.of_device_id(body, device, eqn.params.get("device_id_type"), *core)
    body.out.do(eqn, call("signal", _semaphore(body, ref, transforms), scalar(amount), **peer))


def _signal_several(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    for ref, transforms, amount, device in zip(*eqn.params["args_tree"].unflatten(args), strict=True):
        peer = peers.of_device_id(body, device)
        body.out.do(eqn, call("signal", _semaphore(body, ref, transforms), scalar(amount), **peer))


def _signal_multicast(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    """It reaches every device that differs from this one only on the collective axes."""
    ref, transforms, amount = eqn.params["args_tree"].unflatten(args)
    for peer in peers.along(body, eqn.params["collective_axes"]):
        body.out.do(eqn, call("signal", _semaphore(body, ref, transforms), scalar(amount), **peer))


def _wait(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    ref, transforms, amount, *decrement = eqn.params["args_tree"].unflatten(args)
    takes = build.truth(eqn.params["decrement"]) if has("DecrementIsStatic") else scalar(decrement[0])
    semaphore = _semaphore(body, ref, transforms)
    for test, keywords in ((takes, {}), (build.negate(takes), {"decrement": False})):
        if test.value != 0:
            with body.out.when(test):
                body.out.do(eqn, call("wait", semaphore, scalar(amount), **keywords))


def _read(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    ref, transforms = eqn.params["args_tree"].unflatten(args)
    return [memory.load(body, eqn, View(ref, transforms, body.sizes), eqn.outvars[0].aval)]


def _dma_start(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    refs, device = compat.dma_operands(eqn, args)
    peer = peers.of_device_id(body, device, eqn.params.get("device_id_type"))
    _note_inlined_pipeline(body, eqn)

    def start(origin: Any, destination: Any, *semaphores: Any) -> None:
        rows = Rows(body, eqn)
        read, written = (View(end, (), body.sizes, rows) for end in (origin, destination))
        read.keep_sizes_traced()
        written.keep_sizes_traced()
        dma_ends.note_a_start(body, eqn, read, written)
        if rows.skips_some and written.ref.space != "global" and is_followed(written.ref.aval.inner_aval):
            raise Unreadable("a gather of integers that leaves out some rows")
        if rows.skips_some:
            body.out.unordered(eqn, "which rows a DMA leaves out")
        signal, sent = (None if ref is None else _semaphore(body, ref) for ref in semaphores)
        keywords = {"signal": signal, "sent": sent, **peer, "add": eqn.params.get("add") or None}
        code = call("copy", read.spelt(body), written.spelt(body), **keywords, indices=rows.place)
        body.out.do(eqn, code, flows=read.ref, into=written.ref)

    _each_choice(body, refs, start)


def _dma_wait(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    """JAX waits for a send by swapping the two ends, so this is always for the bytes of the destination."""
    (origin, destination, semaphore, _), _ = compat.dma_operands(eqn, args)
    _note_inlined_pipeline(body, eqn)
    dma_ends.note_a_wait(body, eqn, [destination, origin])

    def wait(like: Any, on: Any) -> None:
        place = _semaphore(body, on)
        try:
            body.out.do(
                eqn, call("wait", place, like=View(like, (), body.sizes, Rows(body, eqn, reads=False)).spelt(body))
            )
        except Unreadable as what:
            # A wait moves nothing, so only its amount is lost.
            amount = body.out.havoc(eqn, f"gridproof does not follow {what}", low=0)
            body.out.do(eqn, call("wait", place, amount))

    if semaphore is not None:
        _each_choice(body, [destination, semaphore], wait)


def _note_inlined_pipeline(body: Transcriber, eqn: Any) -> None:
    if source.made_in(eqn, "mosaic/pipeline.py"):
        reason = (
            "JAX inlined this `emit_pipeline`, so its block rules are not checked; `gridproof.check` keeps a "
            "function's pipelines whole unless one has a feature that only the inlined form takes"
        )
        body.out.transcript.notes.append(Note("emit_pipeline", "revisit", reason, source.of_equation(eqn)))


def _each_choice(body: Transcriber, refs: list[Any], use: Callable[..., None]) -> None:
    """Calls `use` with the refs, under an `if` for each of those that a `pl.select_ref` among them chooses from."""
    for position, ref in enumerate(refs):
        if isinstance(ref, compat.TransformedRef) and isinstance(ref.ref, tuple | list):
            which = build.binary("min", build.binary("max", scalar(ref.transforms[0].idx), 0), len(ref.ref) - 1)
            for number, choice in enumerate(ref.ref):
                with body.out.when(build.binary("==", which, number)):
                    _each_choice(body, [*refs[:position], choice, *refs[position + 1 :]], use)
            return
    use(*refs)


def _orders_somehow(body: Transcriber, eqn: Any, _: list[Value]) -> None:
    body.out.unordered(eqn, f"what `{eqn.primitive.name}` puts in order")


def _subcore_barrier(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    if len(body.position.cores) == 2:
        named_barriers.of_subcores(body, eqn)
    else:
        _orders_somehow(body, eqn, args)


HANDLERS: dict[str, Handler] = {
    "semaphore_signal": _signal,
    "semaphore_signal_parallel": _signal_several,
    "semaphore_signal_multicast": _signal_multicast,
    "semaphore_wait": _wait,
    "semaphore_read": _read,
    "dma_start": _dma_start,
    "dma_wait": _dma_wait,
    "barrier": _subcore_barrier,
    **dict.fromkeys(["debug_barrier", "debug_barrier_p"], _orders_somehow),
}
