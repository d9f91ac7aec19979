"""`pltpu.emit_pipeline`: its body is a loop nest of the kernel, and its BlockSpecs make a spec of their own."""

from typing import Any

from gridproof._arrays.array import Array, flatten
from gridproof._body import blocks, memory
from gridproof._body.control import allocate, scalar
from gridproof._body.interpreter import Handler, Interpreter, at
from gridproof._body.record import Pipeline, Value
from gridproof._body.scope import Loop, Ranged, Unknown
from gridproof._body.views import Unreadable
from gridproof._jax import compat, source
from gridproof._terms import build


def _emit_pipeline(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    mapping, jaxpr, line = eqn.params["grid_mapping"], eqn.params["body_jaxpr"], source.of_equation(eqn)
    given = compat.pipeline_arguments(eqn, args)
    if len(given.refs) != len(mapping.block_mappings) or mapping.vmapped_dims:
        raise Unreadable("a pipeline that is vmapped, or whose operands are trees of refs")
    bounds = iter(given.dynamic_bounds)
    grid = tuple(scalar(next(bounds)) if compat.is_dynamic_bound(n) else body.sizes.term(n) for n in mapping.grid)
    loops = [Loop(Ranged("step", stop=size, of_loop=True)) for size in grid]
    axes = [build.var(loop.counter) for loop in loops]
    offsets = [scalar(offset) if isinstance(offset, Array) else build.const(offset) for offset in given.offsets]
    indices = list(map(build.add, axes, offsets))
    semantics = eqn.params["dimension_semantics"] or [None] * len(grid)
    parallel = [given.shared and "parallel" in str(each).lower() for each in semantics]
    partitioned = any(offset is not build.ZERO for offset in offsets)
    pipeline = Pipeline(body.scope, line, axes, grid, parallel, [], mapping.num_inputs, partitioned)

    buffers = allocate(body, jaxpr, len(given.refs))
    consts = iter(given.map_consts)
    for position, (ref, block_mapping, buffer) in enumerate(
        zip(given.refs, mapping.block_mappings, buffers, strict=True)
    ):
        view = memory.view(body, ref)
        buffer.name = f"{view.buffer.name} block"
        # A block that is not copied is the array itself, which the body may write.
        in_place = str(compat.block_aval(block_mapping).memory_space) in ("any", "hbm") or "mem" in view.buffer.space
        memory.touch(body, eqn, view, partly=True, stores=in_place or position >= mapping.num_inputs)
        own = [next(consts) for _ in compat.consts(block_mapping.index_map_jaxpr)]
        with body.inside(*loops):
            block = blocks.read_map(body, view.buffer.name, block_mapping, [*own, *map(Array.scalar, indices)], line)
        pipeline.operands.append((view.buffer.name, block, view.shape, view.buffer))
    body.record.pipelines.append(pipeline)

    step, sizes = flatten(axes, grid), list(grid)
    if given.shared:
        share = f"gridproof does not follow how the pipeline{at(eqn)} is shared between cores"
        step = build.var(Unknown("local_step", reason=share, low=0))
        sizes = [
            build.var(Unknown("share", reason=share, low=0)) if p else n for p, n in zip(parallel, grid, strict=True)
        ]
    leading = map(Array.scalar, [*indices, step, *sizes] if given.takes_step else [])
    seen = body.grid if given.takes_step else list(zip(indices, sizes, strict=True))
    with body.inside(*loops), body.changed(grid=seen):
        body.run(jaxpr, [*given.body_consts, *leading, *buffers])


HANDLERS: dict[str, Handler] = {"emit_pipeline": _emit_pipeline}
