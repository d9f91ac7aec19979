"""Recognises `jnp.searchsorted`, which JAX traces to a loop."""

import functools
import itertools
from typing import Any, NamedTuple

import jax

from gridproof._jax import compat
from gridproof._jax.observing import unobserved

_FORMS = {"scan": "bisect", "scan_unrolled": "bisect", "compare_all": "tally", "sort": "tally"}
#: These say where a value is, and not what it is.
_PLACEMENTS = ("sharding", "mesh", "layout")


class Search(NamedTuple):
    form: str
    #: It counts the keys that are below the query, and not those that equal it.
    strictly: bool


def recognised(eqn: Any) -> Search | None:
    """A name proves nothing, so the call must have the very equations that JAX's own function traces to."""
    if eqn.primitive.name != "jit" or eqn.params["name"] != "searchsorted" or len(eqn.invars) != 2:
        return None
    own = _equations(eqn.params["jaxpr"])
    types = tuple((v.aval.shape, v.aval.dtype, v.aval.weak_type) for v in eqn.invars)
    for method, side in itertools.product(_FORMS, ("right", "left")):
        if _traced(types, side, method) == own:
            return Search(_FORMS[method], side == "left")
    return None


@functools.lru_cache
def _traced(types: Any, side: str, method: str) -> list[object] | None:
    avals = [jax.ShapeDtypeStruct(shape, dtype, weak_type=weak) for shape, dtype, weak in types]  # type: ignore[no-untyped-call]
    try:
        with unobserved():
            jaxpr = jax.make_jaxpr(functools.partial(jax.numpy.searchsorted, side=side, method=method))(*avals)
            [call] = compat.opened(compat.without_hijax(jaxpr)).eqns
    except (TypeError, ValueError, compat.core.InconclusiveDimensionOperation):
        return None
    return _equations(call.params["jaxpr"])


def _equations(jaxpr: Any) -> list[object]:
    """What a jaxpr computes, with its variables numbered."""
    inner, found = compat.opened(jaxpr), list[object]()
    numbers: dict[Any, object] = {variable: n for n, variable in enumerate(compat.binders(jaxpr))}

    def atom(each: Any) -> object:
        return (str(each.val), each.aval.dtype) if compat.is_literal(each) else numbers[each]

    for eqn in inner.eqns:
        if eqn.primitive.name == "pvary":
            numbers |= dict(zip(eqn.outvars, map(atom, eqn.invars), strict=True))
            continue
        plain = {key: value for key, value in eqn.params.items() if not hasattr(getattr(value, "jaxpr", value), "eqns")}
        params = {key: str(value) for key, value in plain.items() if not any(word in key for word in _PLACEMENTS)}
        numbers |= {variable: (len(found), n) for n, variable in enumerate(eqn.outvars)}
        found.append(
            (eqn.primitive.name, [*map(atom, eqn.invars)], params, [*map(_equations, compat.inner_jaxprs(eqn))])
        )
    return [*found, [*map(atom, inner.outvars)], len(compat.consts(jaxpr))]
