"""Loads and stores, on any back end."""

from typing import Any

import numpy as np

from gridproof._arrays.array import Array, is_followed
from gridproof._arrays.elementwise import convert
from gridproof._arrays.primitives import broadcast
from gridproof._body.evaluator import Unreadable, Value
from gridproof._body.transcriber import Handler, Transcriber
from gridproof._body.views import Pick, View
from gridproof._body.writer import elements
from gridproof._code.statements import Code, Local, call, quoted
from gridproof._jax import source
from gridproof._terms import build


def load(
    body: Transcriber,
    eqn: Any,
    view: View,
    aval: Any,
    mask: Value = None,
    other: Value = None,
    *,
    pure: bool = False,
    **flags: bool | None,
) -> Value:
    """`aval` is the type of the result, and `flags` are keywords of `read`."""
    out, place, local = body.out, view.spelt(body), Local(f"{view.ref.hint}_value", view.shape)
    masked = None if mask is None else out.spelt(mask)
    fill = None if mask is None else _fill(body, eqn, other, aval)
    plain = mask is None and not any(flags.values())
    code = _indexed(view, place) if plain else call("read", place, mask=masked, other=fill, **flags)
    out.do(
        eqn,
        code,
        targets=[local],
        alone=call("read", place) if plain else code,
        pure=pure,
        steering=(place, masked or ()),
        flows=(view.ref, fill or ()),
    )
    return _loaded(body, eqn, view, local, aval, mask if fill is None else None)


def _fill(body: Transcriber, eqn: Any, other: Value, aval: Any) -> Code | None:
    """What a lane that is masked off gets, in the type of the result. `None` leaves it unknown."""
    if not is_followed(aval):
        return body.out.spelt(other) if other is not None or _has_other(eqn) else None
    # Triton widens it as if it had no sign, and the interpreter does not.
    if not isinstance(other, Array) or (other.dtype.kind == "i" and other.dtype.itemsize < aval.dtype.itemsize):
        return None
    return body.out.spelt(Array(other.shape, aval.dtype, lambda at: convert(other.at(at), other.dtype, aval.dtype)))


def _has_other(eqn: Any) -> bool:
    """A float constant has no `Value` of its own, so only the equation can tell one from no argument."""
    return "args_tree" in eqn.params and eqn.params["args_tree"].unflatten(eqn.invars)[3] is not None


def _indexed(view: View, place: Code) -> Code:
    return (place, "[...]") if place is view.ref else place


def _loaded(body: Transcriber, eqn: Any, view: View, local: Local, aval: Any, mask: Value) -> Value:
    """The lanes that `mask` leaves out have no defined value."""
    if body.sizes.shape(aval.shape) != view.shape or (aval.dtype == np.int64 and not view.keeps_elements):
        return body.out.unknown(
            eqn, aval, f"gridproof does not follow what `{view.ref.hint}` holds{source.at(eqn)}", [local]
        )
    if not is_followed(aval):
        return local
    array = elements(local, aval.dtype)
    if aval.dtype == np.int64 and isinstance(mask, Array):
        return Array(view.shape, aval.dtype, lambda at: build.choose(broadcast(mask, at), array.at(at), build.WIDE))
    return array


def store(
    body: Transcriber,
    eqn: Any,
    view: View,
    value: Value,
    mask: Value = None,
    *,
    old: Any = None,
    mode: str | None = None,
    **flags: bool,
) -> list[Value]:
    """Returns what was there before, if `old` is its type."""
    if view.ref.kind not in ("data", "accumulator"):
        raise Unreadable("a store to a semaphore or a barrier")
    out, place, local = body.out, view.spelt(body), Local(f"{view.ref.hint}_value", view.shape)
    stored, masked = out.spelt(value), None if mask is None else out.spelt(mask)
    code = call("write", place, stored, mask=masked, mode=mode and quoted(mode), **flags)
    alone = (_indexed(view, place), " = ", stored) if mask is None and not mode and not flags else code
    parts = {"steering": (place, masked or ()), "flows": (stored, view.ref), "into": view.ref}
    out.do(eqn, code, targets=[local] * (old is not None), alone=alone, **parts)
    return [] if old is None else [_loaded(body, eqn, view, local, old, mask)]


def _result(eqn: Any) -> Any:
    return eqn.outvars[0].aval if eqn.outvars else None


def _refuse_compression(eqn: Any) -> None:
    if eqn.params.get("has_mask"):
        raise Unreadable("a SparseCore load or store that packs the lanes under its mask")


def _get(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    _refuse_compression(eqn)
    transforms = eqn.params["tree"].unflatten(args[1:]) if "tree" in eqn.params else ()
    return [load(body, eqn, View(args[0], transforms or (), body.sizes), _result(eqn))]


def _swap(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    _refuse_compression(eqn)
    view = View(args[0], eqn.params["tree"].unflatten(args[2:]) or (), body.sizes)
    adds = eqn.primitive.name == "addupdate" or eqn.params.get("add")
    return store(body, eqn, view, args[1], old=_result(eqn), mode="add" if adds else None)


def _masked_load(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    ref, transforms, mask, other = eqn.params["args_tree"].unflatten(args)
    view = View(ref, transforms, body.sizes)
    return [load(body, eqn, view, _result(eqn), mask, other, volatile=eqn.params.get("is_volatile") or None)]


def _masked_swap(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    ref, transforms, value, mask = eqn.params["args_tree"].unflatten(args)
    return store(body, eqn, View(ref, transforms, body.sizes), value, mask, old=_result(eqn))


def _atomic(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    given = eqn.params["args_tree"].unflatten(args) if "args_tree" in eqn.params else (args[0], (), args[-1])
    ref, transforms, value, *mask = given
    if eqn.primitive.name == "atomic_cas":
        # What is stored depends on what it is compared with.
        value = body.out.unknown(
            eqn, eqn.invars[-1].aval, "gridproof does not follow what `atomic_cas` stores", args[1:]
        )
    mode = "exchange" if getattr(eqn.params.get("atomic_type"), "name", "") == "XCHG" else "atomic"
    return store(body, eqn, View(ref, transforms, body.sizes), value, *mask, old=_result(eqn), mode=mode)


def _by_lane(body: Transcriber, ref: Any, transforms: Any, indices: Any) -> View:
    view = View(ref, transforms, body.sizes)
    view.narrow(Pick(list(indices), view.shape, indices[0].shape))
    return view


def _load_gather(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    ref, transforms, indices, mask = eqn.params["tree"].unflatten(args)
    return [load(body, eqn, _by_lane(body, ref, transforms, indices), _result(eqn), mask)]


def _store_scatter(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    ref, transforms, indices, value, mask = eqn.params["tree"].unflatten(args)
    view = _by_lane(body, ref, transforms, indices)
    return store(body, eqn, view, value, mask, mode="add" if eqn.params["add"] else None)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(["get", "load", "freeze"], _get),
    **dict.fromkeys(["swap", "store", "addupdate"], _swap),
    "sparse_core_gather": _load_gather,
    "sparse_core_scatter": _store_scatter,
    "masked_load": _masked_load,
    "masked_swap": _masked_swap,
    **dict.fromkeys(["atomic_rmw", "atomic_cas", "mgpu_atomic_store"], _atomic),
    # These name a ref and touch none of it.
    **dict.fromkeys(["add_dependency", "has_memory_space", "free_ref"], lambda *_: None),
}
