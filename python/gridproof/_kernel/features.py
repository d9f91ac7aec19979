"""What a kernel's body does that no rule examines, and which back end it was written for."""

from collections.abc import Iterator
from typing import Any

from gridproof._body.record import Note
from gridproof._jax import compat, source

#: For each word of a spec's `does`, the starts of the names of the primitives that do it.
_PRIMITIVES = {
    "copies": ("dma_", "copy_gmem", "copy_smem", "async_", "wait_smem", "wait_gmem"),
    "semaphores": ("dma_", "semaphore_", "get_barrier_semaphore"),
    "barriers": ("barrier_", "tcgen05_commit", "try_cluster_cancel"),
    "products": ("wgmma", "tcgen05_mma"),
    "scratch": ("run_scoped", "empty_ref"),
    "atomics": ("atomic_", "mgpu_atomic"),
    "devices": ("get_barrier_semaphore", "multimem_", "semaphore_signal_multicast"),
}


def _equations(jaxpr: Any) -> Iterator[Any]:
    for eqn in compat.opened(jaxpr).eqns:
        yield eqn
        for inner in compat.inner_jaxprs(eqn):
            yield from _equations(inner)


def of_kernel(jaxpr: Any, launch: Any) -> list[str]:
    names = {eqn.primitive.name for eqn in _equations(jaxpr)}
    found = {word for word, starts in _PRIMITIVES.items() if any(name.startswith(starts) for name in names)}
    if any(type(effect).__name__ == "CommsEffect" for effect in compat.opened(jaxpr).effects):
        found.add("devices")
    if mapping := launch.params.get("grid_mapping"):
        scratch = mapping.num_scratch_operands
    else:
        scratch = len(compat.binders(jaxpr)) > len(launch.invars) + len(launch.outvars)
        found.add("threads")
    return sorted(found | {"stores"} | ({"scratch"} if scratch else set()))


def unchecked_pipelines(jaxpr: Any) -> list[Note]:
    """JAX inlines `plgpu.emit_pipeline`, so its copies are checked and its BlockSpecs are never seen."""
    stores = (eqn for eqn in _equations(jaxpr) if eqn.primitive.name == "copy_smem_to_gmem")
    lines = {source.of_equation(eqn): None for eqn in stores if source.made_in(eqn, "mosaic_gpu/pipeline.py")}
    reason = "gridproof does not apply the block rules to the outputs of `plgpu.emit_pipeline`"
    rules = ("block-bounds", "revisit", "coverage")
    return [Note("emit_pipeline", rule, reason, line, kind="optional") for line in lines for rule in rules]


def back_ends(jaxpr: Any) -> Iterator[str]:
    """Those whose memory spaces or functions it uses."""
    for variable in compat.binders(jaxpr):
        if found := compat.backend_of(getattr(variable.aval, "memory_space", None)):
            yield found
    for eqn in _equations(jaxpr):
        for folder, target in (("triton", "triton"), ("mosaic_gpu", "mosaic_gpu"), ("mosaic", "tpu")):
            if source.made_in(eqn, f"{folder}/primitives.py"):
                yield target
