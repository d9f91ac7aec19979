"""Which back end a `pallas_call` was written for."""

from collections.abc import Iterator
from typing import Any

from gridproof._jax import compat, source


def target(eqn: Any, platform: str | None) -> str:
    """Without compiler parameters, JAX picks the back end by the device. Without a device, the kernel has to tell."""
    if named := compat.backend_of(eqn.params["compiler_params"]):
        return named
    used = set(_used(eqn.params["jaxpr"]))
    if platform == "tpu" or (not platform and "tpu" in used):
        return "tpu"
    return "mosaic_gpu" if "mosaic_gpu" in used else "triton" if platform or "triton" in used else "tpu"


def _used(jaxpr: Any) -> Iterator[str]:
    """Those whose memory spaces or functions it uses."""
    for variable in compat.binders(jaxpr):
        if found := compat.backend_of(getattr(variable.aval, "memory_space", None)):
            yield found
    for eqn in compat.equations(jaxpr):
        for folder, name in (("triton", "triton"), ("mosaic_gpu", "mosaic_gpu"), ("mosaic", "tpu")):
            if source.made_in(eqn, f"{folder}/primitives.py"):
                yield name
