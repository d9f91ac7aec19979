"""Loads, stores and the other uses of a view, on any back end."""

import functools
from collections.abc import Sequence
from typing import Any

from gridproof._arrays.array import Array, Index, is_followed
from gridproof._arrays.primitives import broadcast
from gridproof._body import accesses
from gridproof._body.accesses import Use
from gridproof._body.control import scalar
from gridproof._body.interpreter import Handler, Interpreter, at
from gridproof._body.record import Note, Store, Value
from gridproof._body.scope import Loop, Unknown, lanes, unknown
from gridproof._body.views import Buffer, Recast, Unreadable, View
from gridproof._jax import compat, release, source
from gridproof._terms import build
from gridproof._terms.term import Term, variables


def view(body: Interpreter, ref: Any, transforms: Sequence[Any] = ()) -> View:
    if isinstance(ref, compat.TransformedRef):
        return view(body, ref.ref, [*ref.transforms, *transforms])
    if not isinstance(ref, Buffer):
        raise Unreadable("a ref that is chosen at run time, or that comes from an unknown primitive")
    return View(ref, transforms, body.sizes)


def touch(body: Interpreter, eqn: Any, used: View, *, value: Value = None, **how: Any) -> None:
    """Records a use. `how` has fields of `Use`, and `value` is what a plain store writes."""
    use, buffer, record = Use(used, body.scope, source.of_equation(eqn), **how), used.buffer, body.record
    if buffer.is_barrier and body.target == "mosaic_gpu":
        use.section, use.stores = "barriers", False
        dtype = buffer.aval.dtype
        use.keys = {"num_arrivals": dtype.num_arrivals, "orders_tensor_core": dtype.orders_tensor_core, **use.keys}
        if any(isinstance(step, Recast) or step.gather for step in used.steps):
            message = "a barrier can only be indexed, and only with integers and slices"
            record.notes.append(Note(buffer.name, "barrier-index", message, use.line, "rejected"))
            return
    found = accesses.sites(use, body.target)
    record.sites += found
    if accesses.hidden_views(use):
        reason = "gridproof does not follow an index into a view that was made with an index array"
        record.notes.append(Note(buffer.name, "ref-bounds", reason, use.line))
    if use.section == "copies" and body.target == "mosaic_gpu" and len(found) > 1:
        reason = "gridproof does not follow the strides of a view that is indexed, reshaped and indexed again"
        record.notes.append(Note(buffer.name, "tma-stride", reason, use.line))
    if use.stores:
        element = functools.partial(_stored, used, value) if isinstance(value, Array) and used.keeps_elements else None
        record.stores.setdefault(buffer, []).append(Store(body.scope, element))
        if buffer.shared and not buffer.unread and found[-1].writes is None:
            reason = "gridproof does not follow a store to a view that is indexed, reshaped and indexed again"
            record.notes.append(Note(buffer.name, "parallel-race", reason, use.line))


def _stored(used: View, value: Array) -> tuple[Index, Term]:
    element = lanes(used.shape)
    return used.in_buffer(element), broadcast(value, element)


def load(body: Interpreter, eqn: Any, used: View, mask: Array | None = None, other: Value = None) -> list[Value] | None:
    """What a read of the view gives."""
    aval, buffer, record = eqn.outvars[0].aval, used.buffer, body.record
    if not is_followed(aval):
        return None
    contents, place = buffer.contents, at(eqn)
    if contents is None or not used.keeps_elements:
        return [body.unknown(aval, f"gridproof does not follow what `{buffer.name}` holds{place}")]

    def element(index: Index) -> Term:
        inside = used.in_buffer(index)
        if buffer.key not in record.changing:
            record.trusted.add(buffer.key)
            value = contents.at(buffer.window.source(inside) if buffer.window else inside)
        else:
            reason = f"the kernel writes `{buffer.name}`, so gridproof knows only bounds for what it holds{place}"
            value = unknown(reason, aval.dtype, buffer.name)
            record.loads += [(buffer, inside, each) for each in variables(value) if isinstance(each, Unknown)]
        if mask is None:
            return value
        masked = f"a lane that is masked off{place} has no defined value"
        fill = broadcast(other, index) if isinstance(other, Array) else unknown(masked, aval.dtype)
        return build.choose(broadcast(mask, index), value, fill)

    return [Array(used.shape, aval.dtype, element, contents.depth + 1)]


def _refuse_compression(eqn: Any) -> None:
    if eqn.params.get("has_mask"):
        raise Unreadable("a SparseCore load or store that packs the lanes under its mask")


def _get(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value] | None:
    _refuse_compression(eqn)
    used = view(body, args[0], eqn.params["tree"].unflatten(args[1:]))
    touch(body, eqn, used)
    return load(body, eqn, used) if len(eqn.outvars) == 1 else None


def _store(body: Interpreter, eqn: Any, used: View, value: Value, mask: Array | None = None) -> None:
    accumulator = "Accumulator" in type(used.buffer.aval).__name__
    touch(body, eqn, used, stores=True, value=value, mask=mask, keys={"accumulator": True} if accumulator else {})


def _swap(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value] | None:
    _refuse_compression(eqn)
    used = view(body, args[0], eqn.params["tree"].unflatten(args[2:]))
    adds = eqn.primitive.name == "addupdate" or eqn.params.get("add")
    _store(body, eqn, used, None if adds else args[1])
    return load(body, eqn, used) if eqn.outvars else None


def _masked_load(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value] | None:
    ref, transforms, mask, other = eqn.params["args_tree"].unflatten(args)
    used = view(body, ref, transforms)
    touch(body, eqn, used, mask=mask)
    if eqn.params.get("is_volatile"):
        _may_spin(body, eqn)
    return load(body, eqn, used, mask, other)


def _masked_swap(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    ref, transforms, value, mask = eqn.params["args_tree"].unflatten(args)
    _store(body, eqn, view(body, ref, transforms), value, mask)


def _atomic(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    if "args_tree" in eqn.params:
        ref, transforms, _, *masks = eqn.params["args_tree"].unflatten(args)
    else:
        ref, transforms, masks = args[0], (), []
    used = view(body, ref, transforms)
    keys = {"atomic": True} if used.buffer.shared else {}
    touch(body, eqn, used, stores=True, mask=next(iter(masks), None), keys=keys)
    _may_spin(body, eqn)


def _may_spin(body: Interpreter, eqn: Any) -> None:
    if any(isinstance(frame, Loop) for frame in body.scope):
        body.record.waits.append(eqn)


def _semaphore(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    if "signal" not in eqn.primitive.name:
        body.record.waits.append(eqn)
    refs, transforms, *_ = eqn.params["args_tree"].unflatten(args)
    several = isinstance(refs, tuple | list)
    for ref, own in zip(refs, transforms, strict=True) if several else [(refs, transforms)]:
        touch(body, eqn, view(body, ref, own))


def _dma(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    origin, destination, semaphore, sending = compat.dma_refs(eqn, args)
    if source.made_in(eqn, "mosaic/pipeline.py"):
        reason = (
            "JAX inlined this `emit_pipeline`, so its block rules are not checked; `gridproof.check` keeps most whole"
        )
        if release.has("PipelinePrimitive"):
            reason += ", and so does JAX_USE_EMIT_PIPELINE_PRIMITIVE=1"
        body.record.notes.append(Note("emit_pipeline", "revisit", reason, source.of_equation(eqn)))
    # A wait moves nothing: its refs only say how many bytes to wait for.
    if eqn.primitive.name == "dma_start":
        _each_choice(body, eqn, origin, section="copies")
        _each_choice(body, eqn, destination, section="copies", stores=True)
    for ref in (semaphore, sending):
        if ref is not None:
            _each_choice(body, eqn, ref)


def _each_choice(body: Interpreter, eqn: Any, ref: Any, **how: Any) -> None:
    """Touches a ref, or each of those that `pl.select_ref` chooses from."""
    if not (isinstance(ref, compat.TransformedRef) and isinstance(ref.ref, tuple | list)):
        touch(body, eqn, view(body, ref), **how)
        return
    which = build.binary("min", build.binary("max", scalar(ref.transforms[0].idx), 0), len(ref.ref) - 1)
    for number, choice in enumerate(ref.ref):
        with body.inside(build.binary("==", which, number)):
            _each_choice(body, eqn, choice, **how)


def _new_ref(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value]:
    contents = next((arg for arg in args if isinstance(arg, Array)), None)
    return [body.buffer(eqn.primitive.name.removeprefix("get_"), eqn.outvars[0], contents=contents)]


def _freeze(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value] | None:
    return load(body, eqn, view(body, args[0]))


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(["get", "load"], _get),
    **dict.fromkeys(["swap", "store", "addupdate"], _swap),
    "masked_load": _masked_load,
    "masked_swap": _masked_swap,
    **dict.fromkeys(["atomic_rmw", "atomic_cas", "mgpu_atomic_store"], _atomic),
    **dict.fromkeys(["semaphore_signal", "semaphore_wait", "semaphore_read"], _semaphore),
    **dict.fromkeys(["semaphore_signal_parallel", "semaphore_signal_multicast"], _semaphore),
    **dict.fromkeys(["dma_start", "dma_wait"], _dma),
    **dict.fromkeys(["get_barrier_semaphore", "get_global", "new_ref", "empty_ref"], _new_ref),
    "freeze": _freeze,
    # These name a ref and touch none of it.
    **dict.fromkeys(["add_dependency", "has_memory_space", "free_ref"], lambda *_: None),
}
