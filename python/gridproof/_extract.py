"""From a function, a jaxpr or an error of JAX's to the programs of the kernels in it."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gridproof._code.transcript import Note
from gridproof._host.survey import Survey
from gridproof._jax import compat, rejections, source, tracing
from gridproof._kernel import programs
from gridproof._kernel.translation import Extraction
from gridproof._spec.document import Keys

_DEVICE_QUERIES = ("device kind", "device_kind", "core_count", "num_cores", "compute_capability", "cuda_versions")


def of_function(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], afresh: Callable[[], Extraction]
) -> list[Keys]:
    """If the function or an assumption needs more or fewer of the arguments to be traced, that is tried too."""
    if not callable(fn):
        raise TypeError(f"the first argument must be a function, not {type(fn).__name__}")
    errors: dict[tracing.Traced, Exception] = {}
    for way in tracing.ways_to_trace(fn, args, kwargs):
        try:
            return _of_call(fn, args, kwargs, way, afresh())
        except Exception as error:
            errors[way] = error
    raise errors.get(tracing.Traced.ARRAYS) or next(iter(errors.values()))


def _of_call(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], way: tracing.Traced, extraction: Extraction
) -> list[Keys]:
    name = getattr(getattr(fn, "func", fn), "__name__", "the function")
    try:
        jaxpr, leaves = tracing.trace(fn, args, kwargs, way, extraction.device)
    except Exception as error:
        if spec := of_rejection(error, name, extraction):
            return [spec]
        said = "".join(traceback.format_exception(error, limit=-1))
        if extraction.device is None and any(word in said for word in _DEVICE_QUERIES):
            error.add_note('gridproof: if the kernel asks about its device, name one, as in device="TPU v6e".')
        raise
    found = of_jaxpr(jaxpr, leaves, extraction)
    if not found:
        raise ValueError(f"`{name}` launches no Pallas kernel with these arguments, so there is nothing to check")
    extraction.waivers.require_kernels([spec["name"] for spec in found])
    extraction.assumptions.require_all_applied()
    extraction.matters.require_all_applied()
    return found


def of_rejection(error: BaseException, name: str, extraction: Extraction) -> Keys | None:
    if (broken := rejections.broken_rule(error)) is None:
        return None
    return programs.only_a_note(extraction, name, Note("trace", *broken, source.of_exception(error), "rejected"))


def of_jaxpr(jaxpr: Any, leaves: Sequence[Any] | None, extraction: Extraction) -> list[Keys]:
    """Without `leaves`, nothing is known about the arguments."""
    jaxpr = compat.without_hijax(jaxpr)
    return programs.of_jaxpr(extraction, jaxpr, leaves) if Survey().has_kernel(jaxpr) else []
