"""Lets a watched program run its pipelines as JAX writes them, while gridproof reads them whole.

JAX inlines `emit_pipeline`, which loses its BlockSpecs, and the marked form that keeps them cannot be run. So both are
traced. The inlined one goes into the kernel, inside a `jit` with a name of its own, which every back end inlines. The
marked one, its *twin*, takes the same arguments and is kept here under that name.

A GPU's pipeline is read inlined, and lacks only a mark before it. That mark is the twin of an
equation that does nothing.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.extend.core

from gridproof._jax.marked_pipeline import traced
from gridproof._jax.release import private

_core = private("core")
_closed: Any = jax.extend.core.ClosedJaxpr
_numbers = itertools.count()
#: With the types of its arguments.
_twins: dict[str, tuple[Any, list[object]]] = {}


def nothing(*_: object, **__: object) -> list[Any]:
    return []


#: Mosaic GPU's interpreter cannot run a `jit` of refs, even an empty one.
REFERENCE = _core.Primitive("gridproof_twin")
REFERENCE.multiple_results = True
REFERENCE.def_impl(nothing)
REFERENCE.def_abstract_eval(nothing)
private("interpreters.mlir").register_lowering(REFERENCE, nothing)


def run(inlined: Callable[[], None], marked: Callable[[], None]) -> None:
    """Does what `inlined` does. If `marked` cannot be traced there is no twin, and the report says what it lacks."""
    real = traced(inlined, [], inlined)
    try:
        name, captured = _keep_twin(marked, real[1])
    except Exception:  # The marked form lacks some features, and JAX has no one type for that.
        _core.eval_jaxpr(*real)
    else:
        jax.jit(_taking(captured, name, *real))(*captured)


def refer_to(mark: Callable[[], None]) -> None:
    name, captured = _keep_twin(mark, ())
    REFERENCE.bind(*captured, name=name)


def _keep_twin(marked: Callable[[], None], others: Sequence[Any]) -> tuple[str, list[Any]]:
    """Its name and its arguments, which are the tracers that it closes over and those among `others`."""
    jaxpr, consts = traced(marked, [], marked)
    captured = list({id(each): each for each in (*others, *consts) if isinstance(each, _core.Tracer)}.values())
    avals, name = [each.aval for each in captured], f"gridproof_pipeline_{next(_numbers)}"
    _twins[name] = _closed(*traced(_taking(captured, name, jaxpr, consts), avals, marked)), list(map(_outline, avals))
    return name, captured


def _taking(captured: Sequence[Any], name: str, jaxpr: Any, consts: Sequence[Any]) -> Callable[..., None]:
    def pipeline(*values: Any) -> None:
        given = dict(zip(map(id, captured), values, strict=True))
        _core.eval_jaxpr(jaxpr, [given.get(id(const), const) for const in consts])

    pipeline.__name__ = pipeline.__qualname__ = name
    return pipeline


def twin_of(eqn: Any) -> Any:
    """None also if a transformation has changed what the call takes or gives, since its name survives that."""
    if eqn.primitive.name not in ("jit", REFERENCE.name) or eqn.outvars or eqn.params["name"] not in _twins:
        return None
    twin, outlines = _twins[eqn.params["name"]]
    return twin if [_outline(atom.aval) for atom in eqn.invars] == outlines else None


def _outline(aval: Any) -> object:
    return type(aval), getattr(aval, "shape", None), getattr(aval, "dtype", None)
