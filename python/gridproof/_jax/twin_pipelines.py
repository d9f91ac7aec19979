"""Lets a watched program run its pipelines as JAX writes them, while gridproof reads them whole.

JAX inlines `emit_pipeline`, which loses its BlockSpecs, and the marked form that keeps them cannot be run. So both are
traced. The inlined one goes into the kernel, between two *brackets*: equations that every back end and interpreter
lowers to nothing. The marked one, its *twin*, is kept here, and the closing bracket takes its arguments. gridproof
reads that bracket as a call of the twin, and passes over what the brackets enclose.

If there is no twin, or a transformation has disturbed the brackets, the inlined form is read, and the report says that
its blocks were not checked.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax.extend.core

from gridproof._jax.marked_pipeline import traced
from gridproof._jax.release import private

_core = private("core")
_closed: Any = jax.extend.core.ClosedJaxpr
_numbers = itertools.count()
#: With the types of its arguments.
_twins: dict[int, tuple[Any, list[object]]] = {}


def nothing(*_: object, **__: object) -> list[Any]:
    return []


def _keep(*args: Any) -> tuple[list[bool], Any]:
    """A bracket is not dead code. What else this rule is given depends on the release."""
    [eqn] = (arg for arg in args if isinstance(arg, _core.JaxprEqn))
    return [True] * len(eqn.invars), eqn


BRACKET = _core.Primitive("gridproof_bracket")
BRACKET.multiple_results = True
BRACKET.def_impl(nothing)
BRACKET.def_abstract_eval(nothing)
private("interpreters.mlir").register_lowering(BRACKET, nothing)
private("interpreters.partial_eval").dce_rules[BRACKET] = _keep
private("state.discharge").register_discharge_rule(BRACKET)(lambda *_, operands, **__: ([None] * operands, []))


@functools.cache
def teach_the_tpu() -> None:
    lowering = private("pallas.mosaic.lowering")
    cores = list(lowering.lowering_rules)
    lowering.register_lowering_rule(BRACKET, kernel_types=cores, ensure_mlir_values=False)(nothing)
    getattr(lowering, "_uncacheable_primitives", set()).add(BRACKET)


def run(inlined: Callable[[], Any], marked: Callable[[], None]) -> Any:
    """Calls `inlined`, with `marked` for its twin."""
    number = next(_numbers)
    BRACKET.bind(number=number, closes=False, operands=0)
    result = inlined()
    try:
        jaxpr, consts = traced(marked, [], marked)
    except Exception:  # The marked form lacks some features, and JAX has no one type for that.
        return result
    captured = [const for const in consts if isinstance(const, _core.Tracer)]
    avals = [tracer.aval for tracer in captured]

    def twin(*values: Any) -> None:
        given = dict(zip(map(id, captured), values, strict=True))
        _core.eval_jaxpr(jaxpr, [given.get(id(const), const) for const in consts])

    # JAX splits a value of a high-level type into several, which a bracket has no rule for.
    if not any(aval.is_high for aval in avals):
        _twins[number] = _closed(*traced(twin, avals, marked)), list(map(_outline, avals))
        BRACKET.bind(*captured, number=number, closes=True, operands=len(captured))
    return result


def twin_of(eqn: Any) -> Any:
    if eqn.primitive is not BRACKET or not eqn.params["closes"]:
        return None
    twin, outlines = _twins[eqn.params["number"]]
    return twin if [_outline(atom.aval) for atom in eqn.invars] == outlines else None


def as_read(jaxpr: Any) -> Sequence[Any]:
    """Its equations, with a closing bracket in the place of each pipeline that has a twin, and no other bracket."""
    if not any(eqn.primitive is BRACKET for eqn in jaxpr.eqns):
        return list(jaxpr.eqns)
    kept: list[Any] = []
    starts: dict[int, int] = {}
    for position, eqn in enumerate(jaxpr.eqns):
        if eqn.primitive is not BRACKET:
            kept.append(eqn)
        elif not eqn.params["closes"]:
            starts[eqn.params["number"]] = len(kept)
        elif (start := starts.pop(eqn.params["number"], None)) is not None and twin_of(eqn):
            later = {id(atom) for each in jaxpr.eqns[position:] for atom in each.invars} | set(map(id, jaxpr.outvars))
            if later.isdisjoint(id(variable) for each in kept[start:] for variable in each.outvars):
                kept[start:] = [eqn]
    return kept


def _outline(aval: Any) -> object:
    return type(aval), getattr(aval, "shape", None), getattr(aval, "dtype", None)
