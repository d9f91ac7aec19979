"""For a result that is not of integers: which elements of the operands each of its own depends on."""

from typing import Any

import numpy as np

from gridproof._arrays import elementwise, primitives
from gridproof._arrays.array import Array, Index, is_followed
from gridproof._body.evaluator import Value
from gridproof._body.writer import Writer, elements
from gridproof._code.statements import Lambda, Local, bracketed

_ELEMENTWISE = elementwise.PRIMITIVES | frozenset(
    """
    acos acosh asin asinh atan atan2 atanh cbrt ceil complex conj cos cosh erf erf_inv erfc exp exp2 expm1 floor imag
    log log1p log2 logistic nextafter pow real reciprocal reduce_precision round rsqrt sin sinh sqrt stochastic_round
    tan tanh
    """.split()  # noqa: SIM905
)
#: Each element of a result is one element of the first operand.
_MOVES = {"broadcast_in_dim", "broadcast_to", "dynamic_slice", "reshape", "rev", "slice", "split", "squeeze", "tile"}
_MOVES |= {"transpose", "unstack"}
_REDUCTIONS = {f"{prefix}reduce_{op}" for prefix in ("", "mosaic_gpu_") for op in ("sum", "max", "min", "prod")}


def of_results(out: Writer, eqn: Any, args: list[Value]) -> list[Value] | None:
    """None if nothing is known but that they come from `args`."""
    if not eqn.outvars or any(is_followed(v.aval) or not hasattr(v.aval, "dtype") for v in eqn.outvars):
        return None
    name, shape = eqn.primitive.name, out.sizes.shape(eqn.outvars[0].aval.shape)
    if all(arg is None for arg in args):
        return [None] * len(eqn.outvars)
    if name in _MOVES and isinstance(args[0], Local):
        return _moved(out, eqn, args[0], args[1:])
    if name == "select_n" and len(args) == 3:
        mask, otherwise, then = map(out.spelt, args)
        return [out.define(shape, "select", mask, then, otherwise, selector=mask)]
    if name in _ELEMENTWISE or (
        name == "bitcast_convert_type" and eqn.invars[0].aval.shape == eqn.outvars[0].aval.shape
    ):
        operands = out.operands(args)
        if len(operands) == 1 and isinstance(only := operands[0], Local) and only in args and only.shape == shape:
            return [only]
        return [out.define(shape, "mix", *operands) if operands else None]
    if name in _REDUCTIONS and isinstance(args[0], Local):
        return [out.define(shape, "reduce", args[0], axes=bracketed(map(int, eqn.params["axes"])))]
    if name == "dot_general":
        shapes = (out.sizes.shape(atom.aval.shape) for atom in eqn.invars)
        a, b = (out.spelt(arg or out.define(own, "mix")) for arg, own in zip(args, shapes, strict=True))
        axes, batch = (bracketed(bracketed(map(int, own)) for own in pair) for pair in eqn.params["dimension_numbers"])
        return [out.define(shape, "contract", a, b, axes=axes, batch=batch)]
    return None


def _moved(out: Writer, eqn: Any, source: Local, starts: list[Value]) -> list[Value] | None:
    """The rule for integers says where an element comes from, if it is run on an array that is only ever read."""
    if not source.shape:
        return [out.define(out.sizes.shape(variable.aval.shape), "mix", source) for variable in eqn.outvars]
    arrays = [elements(source, np.int32), *(start for start in starts if isinstance(start, Array))]
    results: list[Value] = []
    for position, variable in enumerate(eqn.outvars):
        element = primitives.result(eqn, position, arrays, out.sizes) if len(arrays) > len(starts) else None
        if element is None:
            return None
        results.append(_move(out, out.sizes.shape(variable.aval.shape), source, element))
    return results


def _move(out: Writer, shape: Index, source: Local, element: primitives.Element) -> Local:
    return out.define(shape, "move", source, Lambda(len(shape), lambda index: element(index).args))
