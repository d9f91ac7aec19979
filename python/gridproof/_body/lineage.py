"""For a result whose value is not followed: which elements of the operands each of its own depends on."""

import functools
from typing import Any

import numpy as np

from gridproof._arrays import elementwise, primitives
from gridproof._arrays.array import Array, Index, is_followed
from gridproof._body.evaluator import Value
from gridproof._body.writer import Writer, elements
from gridproof._code.statements import Lambda, Local, bracketed
from gridproof._host.tables import mapped
from gridproof._jax import source
from gridproof._terms import build
from gridproof._terms.term import Term

#: Each element of a result is one element of the first operand.
_MOVES = {"broadcast_in_dim", "broadcast_to", "dynamic_slice", "reshape", "rev", "slice", "split", "squeeze", "tile"}
_MOVES |= {"transpose", "unstack"}
#: Each element is made from some of those in its line.
_ALONG_AN_AXIS = {"roll", "cumsum", "cumprod", "cummax", "cummin"}
_REDUCTIONS = {
    f"{prefix}reduce_{op}" for prefix in ("", "mosaic_gpu_") for op in ("sum", "max", "min", "prod", "and", "or")
}


def of_results(out: Writer, eqn: Any, args: list[Value]) -> list[Value] | None:
    """None if nothing is known but that they come from `args`."""
    if not eqn.outvars or not all(hasattr(v.aval, "dtype") for v in eqn.outvars):
        return None
    if not any(is_followed(v.aval) for v in eqn.outvars):
        return _made_from(out, eqn, args)
    [result, *others] = eqn.outvars
    if others or not result.aval.shape or not (made := _made_from(out, eqn, args)):
        return None
    reason = f"gridproof does not follow the result of `{eqn.primitive.name}`{source.at(eqn)}"
    return [out.unknown(eqn, result.aval, reason, made, each=True)]


def _made_from(out: Writer, eqn: Any, args: list[Value]) -> list[Value] | None:
    name, shape = eqn.primitive.name, out.sizes.shape(eqn.outvars[0].aval.shape)
    if all(arg is None for arg in args):
        return [None] * len(eqn.outvars)
    if name in _MOVES and isinstance(args[0], Local):
        return _moved(out, eqn, args[0], args[1:])
    if name == "select_n" and len(args) == 3:
        mask, otherwise, then = map(out.spelt, args)
        return [out.define(shape, "select", mask, then, otherwise, selector=mask)]
    if name == "select_n" and isinstance(which := args[0], Array):
        chosen = out.spelt(args[1])
        for number, arm in enumerate(args[2:], 1):
            mask = out.spelt(mapped(which, functools.partial(build.binary, "==", number), bool))
            chosen = out.define(shape, "select", mask, out.spelt(arm), chosen, selector=mask)
        return [chosen] if isinstance(chosen, Local) else None
    if name in elementwise.ON_ANY_TYPE or (
        name == "bitcast_convert_type" and eqn.invars[0].aval.shape == eqn.outvars[0].aval.shape
    ):
        operands = out.operands(args)
        if len(operands) == 1 and isinstance(only := operands[0], Local) and only in args and only.shape == shape:
            return [only]
        return [out.define(shape, "mix", *operands) if operands else None]
    if name in ("concatenate", "stack"):
        return [_joined(out, eqn, args, shape)]
    if name in _REDUCTIONS and args[0] is not None:
        return [out.define(shape, "reduce", out.spelt(args[0]), axes=bracketed(map(int, eqn.params["axes"])))]
    if name in _ALONG_AN_AXIS and isinstance(args[0], Local) and all(arg is None or not arg.shape for arg in args[1:]):
        axis = int(eqn.params["axis"]) % len(shape)
        line = out.define((*shape[:axis], *shape[axis + 1 :]), "reduce", args[0], axes=bracketed([axis]))
        spread = (
            out.define(shape, "move", line, Lambda(len(shape), lambda at: (*at[:axis], *at[axis + 1 :])))
            if line.shape
            else line
        )
        # Which element of the line it takes is not modelled, so garbage that passes through is never sure.
        unsure = out.havoc(eqn, f"gridproof does not follow `{name}`{source.at(eqn)}", low=0, high=1)
        mask = build.binary("!=", build.var(unsure), 0)
        return [
            out.define(shape, "select", mask, out.define(shape, "mix", spread, *out.operands(args[1:])), build.ZERO)
        ]
    if name == "dot_general":
        shapes = (out.sizes.shape(atom.aval.shape) for atom in eqn.invars)
        a, b = (out.spelt(arg or out.define(own, "mix")) for arg, own in zip(args, shapes, strict=True))
        axes, batch = (bracketed(bracketed(map(int, own)) for own in pair) for pair in eqn.params["dimension_numbers"])
        return [out.define(shape, "contract", a, b, axes=axes, batch=batch)]
    return None


def _moved(out: Writer, eqn: Any, moved: Local, starts: list[Value]) -> list[Value] | None:
    """The rule for integers says where an element comes from, if it is run on an array that is only ever read."""
    if not moved.shape:
        return [out.define(out.sizes.shape(variable.aval.shape), "mix", moved) for variable in eqn.outvars]
    arrays = [elements(moved, np.int32), *(start for start in starts if isinstance(start, Array))]
    results: list[Value] = []
    for position, variable in enumerate(eqn.outvars):
        element = primitives.result(eqn, position, arrays, out.sizes) if len(arrays) > len(starts) else None
        if element is None:
            return None
        results.append(_move(out, out.sizes.shape(variable.aval.shape), moved, element))
    return results


def _joined(out: Writer, eqn: Any, args: list[Value], shape: Index) -> Value:
    """Each piece is spread over the whole, and a mask picks the one whose place it is."""
    stacks = eqn.primitive.name == "stack"
    axis, start, whole = int(eqn.params["axis" if stacks else "dimension"]), build.ZERO, None
    for atom, arg in zip(eqn.invars, args, strict=True):
        size = build.ONE if stacks else out.sizes.term(atom.aval.shape[axis])

        def place(index: Index, start: Term = start, size: Term = size) -> Index:
            own = build.binary("max", build.binary("min", build.sub(index[axis], start), build.sub(size, 1)), 0)
            return (*index[:axis], *([] if stacks else [own]), *index[axis + 1 :])

        piece = out.spelt(arg)
        if size is build.ZERO:
            continue
        if isinstance(piece, Local) and piece.shape:
            piece = out.define(shape, "move", piece, Lambda(len(shape), place))
        is_past = Array(shape, bool, lambda index, start=start: build.binary(">=", index[axis], start))  # type: ignore[misc]
        if whole is None:
            whole = out.define(shape, "mix", piece)
        else:
            whole = out.define(shape, "select", mask := out.spelt(is_past), piece, whole, selector=mask)
        start = build.add(start, size)
    return whole


def _move(out: Writer, shape: Index, moved: Local, element: primitives.Element) -> Local:
    return out.define(shape, "move", moved, Lambda(len(shape), lambda index: element(index).args))
