"""Which operands of a kernel come from `empty`, so that nothing has been stored to them."""

from typing import Any

from gridproof._arrays import primitives
from gridproof._host.launch import Frame
from gridproof._jax import compat

EMPTY = ("empty", "empty2", "empty_ref")


def is_blank(frame: Frame, atom: Any, eqn: Any) -> bool:
    """Whether the array or the ref `atom` holds garbage when `eqn` takes it."""
    if not compat.is_variable(atom) or (compat.is_ref(atom.aval) and frame.consumers(atom)[0][0] is not eqn):
        return False
    if atom in frame.jaxpr.invars and frame.caller:
        outer, call = frame.caller
        is_plain = call.primitive.name not in ("cond", "scan") and len(call.invars) == len(frame.jaxpr.invars)
        return is_plain and is_blank(outer, call.invars[frame.jaxpr.invars.index(atom)], call)
    maker = frame.makers.get(atom)
    if maker is None or maker.primitive.name in EMPTY:
        return maker is not None
    if maker.primitive.name == "new_ref" or primitives.passes_through(maker):
        return is_blank(frame, maker.invars[maker.outvars.index(atom)], maker)
    callee = compat.callee(maker)
    return callee is not None and [each.primitive.name in EMPTY for each in compat.opened(callee).eqns] == [True]


def becomes(frame: Frame, eqn: Any, position: int) -> tuple[Frame, Any] | None:
    """The array that a blank ref ends as, if the kernel `eqn` alone stores to it."""
    ref = eqn.invars[position]
    if not compat.is_ref(ref.aval) or not is_blank(frame, ref, eqn):
        return None
    later = [each for each, _ in frame.consumers(ref)[1:]]
    if not later and frame.caller and frame.caller[1].primitive.name == "run_state" and ref in frame.jaxpr.invars:
        return frame.caller[0], frame.caller[1].outvars[frame.jaxpr.invars.index(ref)]
    is_read_whole = len(later) == 1 and later[0].primitive.name in ("get", "freeze") and len(later[0].invars) == 1
    return (frame, later[0].outvars[0]) if is_read_whole and later[0].outvars[0].aval.shape == ref.aval.shape else None


def is_filled_later(frame: Frame, variable: Any) -> bool:
    """Whether another kernel, or a loop, may take a result and store the rest of it."""
    takers = (eqn for eqn, _ in frame.consumers(variable))
    if any(any(compat.inner_jaxprs(eqn)) or eqn.primitive.name in compat.KERNEL_PRIMITIVES for eqn in takers):
        return True
    if frame.caller is None or variable not in frame.jaxpr.outvars:
        return False
    outer, call = frame.caller
    return is_filled_later(outer, call.outvars[frame.jaxpr.outvars.index(variable)])
