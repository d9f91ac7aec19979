"""Questions about a jaxpr that need no values."""

from collections.abc import Sequence
from typing import Any

from gridproof._jax import compat, taint

#: Their results differ from one run, device or platform to another.
_NOT_REPRODUCIBLE = frozenset({"empty", "empty2", "rng_uniform", "rng_bit_generator", "platform_index", "axis_index"})
_NOT_REPRODUCIBLE |= {
    "pure_callback",
    "ffi_call",
    "call_exported",
    "shard_map",
    "dim_as_value",
    *compat.KERNEL_PRIMITIVES,
}


class Survey:
    """Remembers its answers, since programs call the same jaxprs many times."""

    def __init__(self) -> None:
        self._has_kernel: dict[Any, bool] = {}
        self._can_fold: dict[Any, bool] = {}

    def has_kernel(self, jaxpr: Any) -> bool:
        jaxpr = compat.opened(jaxpr)
        if jaxpr not in self._has_kernel:
            self._has_kernel[jaxpr] = any(map(self.leads_to_a_kernel, jaxpr.eqns))
        return self._has_kernel[jaxpr]

    def leads_to_a_kernel(self, eqn: Any) -> bool:
        is_one = eqn.primitive.name in compat.KERNEL_PRIMITIVES or compat.exports_a_kernel(eqn)
        return is_one or any(map(self.has_kernel, compat.inner_jaxprs(eqn)))

    def can_fold(self, eqn: Any) -> bool:
        """Whether running it here, on constants, gives what the accelerator would get."""
        avals = [atom.aval for atom in (*eqn.invars, *eqn.outvars)]
        plain = all(not compat.is_ref(a) and not any(map(compat.is_symbolic, getattr(a, "shape", ()))) for a in avals)
        if not plain or eqn.effects or eqn.primitive.name in _NOT_REPRODUCIBLE:
            return False
        if taint.STATE.has_begun and _holds_a_stand_in(eqn):
            return False
        inner = [compat.opened(jaxpr) for jaxpr in compat.inner_jaxprs(eqn)]
        for jaxpr in inner:
            if jaxpr not in self._can_fold:
                self._can_fold[jaxpr] = all(map(self.can_fold, jaxpr.eqns))
        return all(self._can_fold[jaxpr] for jaxpr in inner)


def _holds_a_stand_in(eqn: Any) -> bool:
    consts = (const for jaxpr in compat.inner_jaxprs(eqn) for const in compat.consts(jaxpr))
    literals = (atom.val for atom in eqn.invars if compat.is_literal(atom))
    return any(map(taint.distrust, consts)) or any(map(taint.distrust, literals))


def live_variables(jaxpr: Any, read: Sequence[bool] | None) -> set[Any]:
    """Those that a result which is read, or an effect, depends on."""
    results = zip(jaxpr.outvars, read or [True] * len(jaxpr.outvars), strict=True)
    live = {atom for atom, is_read in results if is_read and not compat.is_literal(atom)}
    if read is None and not jaxpr.outvars:
        # Whoever wrote a function that returns nothing still cares about the results that it drops.
        used = {atom for eqn in jaxpr.eqns for atom in eqn.invars if not compat.is_literal(atom)}
        live.update(v for eqn in jaxpr.eqns if used.isdisjoint(eqn.outvars) for v in eqn.outvars)
    for eqn in reversed(jaxpr.eqns):
        if eqn.effects or eqn.primitive.name in compat.KERNEL_PRIMITIVES or any(v in live for v in eqn.outvars):
            live.update(atom for atom in eqn.invars if not compat.is_literal(atom))
    return live
