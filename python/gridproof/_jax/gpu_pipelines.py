"""Makes both forms of `plgpu.emit_pipeline` leave their BlockSpecs in the trace, beside their copies."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import jax

from gridproof._jax import marked_pipeline, twin_pipelines
from gridproof._jax.release import private

PUBLIC = "jax.experimental.pallas.mosaic_gpu"


@functools.cache
def install_hook(wanted: Any, is_twinning: Callable[[], bool]) -> None:
    """It changes nothing unless `wanted.value` is true, or the mark is to go in a twin."""
    lowering = private("pallas.mosaic_gpu.lowering")
    lowering._register_resource_estimator(marked_pipeline.PRIMITIVE)(lambda *_, **__: lowering.Resources())
    for rules in lowering.mosaic_lowering_rules.values():
        rules[twin_pipelines.BRACKET] = twin_pipelines.nothing
    for name in ("emit_pipeline", "emit_pipeline_warp_specialized"):
        setattr(sys.modules[PUBLIC], name, _marking(getattr(sys.modules[PUBLIC], name), wanted, is_twinning))


def _marking(emit: Callable[..., Any], wanted: Any, is_twinning: Callable[[], bool]) -> Callable[..., Any]:
    @functools.wraps(emit)
    def marking(*args: Any, **options: Any) -> Any:
        inlined = emit(*args, **options)
        if not (wanted.value or is_twinning()):
            return inlined

        @functools.wraps(inlined)
        def pipeline(*refs: Any, **others: Any) -> Any:
            # Without a mark, the report says that the blocks were not checked.
            with contextlib.suppress(NotImplementedError, TypeError, ValueError):
                if wanted.value:
                    _mark(refs, options)
                else:
                    twin_pipelines.run(twin_pipelines.nothing, lambda: _mark(refs, options))
            return inlined(*refs, **others)

        return pipeline

    return marking


def _mark(refs: tuple[Any, ...], options: dict[str, Any]) -> None:
    spaces = private("pallas.mosaic_gpu.core").MemorySpace
    inputs, outputs = (
        tuple(specs) if isinstance(specs, list | tuple) else (specs,)
        for specs in (options.get("in_specs", ()), options.get("out_specs", ()))
    )
    tree: Any
    specs, tree = jax.tree.flatten((*inputs, *outputs))
    reads, operands = len(jax.tree.leaves(inputs)), list(zip(specs, tree.flatten_up_to(refs), strict=True))
    staged: list[list[Any]] = [
        [(spec, ref) for spec, ref in own if spec.memory_space in (None, spaces.SMEM)]
        for own in (operands[:reads], operands[reads:])
    ]
    marked_pipeline.describe(tuple(options["grid"]), staged[0], staged[1], spaces.SMEM)
