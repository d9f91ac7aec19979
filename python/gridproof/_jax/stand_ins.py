"""Gives zeros for the results of a kernel that a CPU cannot run, so that the program goes on to its next kernel."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from gridproof._jax import taint
from gridproof._jax.release import private

#: By the module that defines each. A `core_map` becomes one of these before it is lowered.
PRIMITIVES = {"jax._src.pallas.pallas_call": "pallas_call_p", "jax._src.pallas.mpmd": "mpmd_map_p"}

_wanted: list[bool] = []


@contextlib.contextmanager
def standing_in(tell: Callable[[], None]) -> Iterator[None]:
    """`tell` is called whenever a program with a stand-in runs. Each of `PRIMITIVES` also needs `install`."""
    with taint.tracking(tell):
        _wanted.append(True)
        try:
            yield
        finally:
            _wanted.pop()


@functools.cache
def install(module: str) -> None:
    """Only the lowering for a CPU changes, and only inside `standing_in`."""
    mlir, core = private("interpreters.mlir"), private("core")
    primitive = getattr(private(module.removeprefix("jax._src.")), PRIMITIVES[module])
    if primitive not in mlir._lowerings:
        return
    usual = mlir._lowerings[primitive].rule

    def lower(context: Any, *operands: Any, **params: Any) -> Any:
        if not _wanted or params.get("interpret"):
            return usual(context, *operands, **params)
        context.module_context.add_keepalive(taint.SOURCE)
        context.set_tokens_out(context.tokens_in)
        return [mlir.full_like_aval(context, 0, core.physical_aval(aval)) for aval in context.avals_out]

    mlir.register_lowering(primitive, lower, platform="cpu")
