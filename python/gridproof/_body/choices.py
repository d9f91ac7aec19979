"""Integer results that are a position in an array, or the element at one. Which position is not followed."""

from collections.abc import Sequence
from typing import Any

from gridproof._arrays.array import Array, Index, is_followed, narrow_range
from gridproof._body.evaluator import Value
from gridproof._body.writer import Writer, elements
from gridproof._jax import source

_EXTREMES = {f"{prefix}reduce_{op}" for prefix in ("", "mosaic_gpu_") for op in ("max", "min")}
#: The parameter that names the axis along which each moves elements.
_REORDERINGS = {"sort": "dimension", "top_k": "axis", "cummax": "axis", "cummin": "axis"}


def of_results(out: Writer, eqn: Any, args: list[Value]) -> Sequence[Value] | None:
    """None if `eqn` is no such choice."""
    name = eqn.primitive.name
    if name in ("argmax", "argmin", *_EXTREMES):
        axes = sorted(map(int, eqn.params["axes"]))
    elif name in _REORDERINGS:
        axes = [int(eqn.params.get(_REORDERINGS[name], -1)) % len(eqn.invars[0].aval.shape)]
    else:
        return None
    sizes = [out.sizes.term(eqn.invars[0].aval.shape[axis]).value or 0 for axis in axes]
    if not all(sizes) or not any(is_followed(variable.aval) for variable in eqn.outvars):
        return None
    reason = f"gridproof does not follow which element `{name}` picks{source.at(eqn)}"
    shape, operands = out.sizes.shape(eqn.outvars[0].aval.shape), out.operands(args)
    picks = [elements(out.havoc(eqn, reason, shape, operands, low=0, high=size - 1), "int32") for size in sizes]

    def place(index: Index) -> Index:
        kept = [at for axis, at in enumerate(index) if name not in _REORDERINGS or axis not in axes]
        for axis, pick in zip(axes, picks, strict=True):
            kept.insert(axis, pick.at(index))
        return tuple(kept)

    def result(number: int, aval: Any) -> Value:
        if name in ("argmax", "argmin") or (name, number) == ("top_k", 1):
            if sizes[0] - 1 <= (narrow_range(aval.dtype) or sizes)[-1]:
                return Array(shape, aval.dtype, picks[0].at)
        elif isinstance(array := args[number], Array):
            return out.named(array.part(shape, place))
        return out.unknown(eqn, aval, reason, args)

    return [result(number, variable.aval) for number, variable in enumerate(eqn.outvars)]
