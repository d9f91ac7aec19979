"""`pltpu.emit_pipeline`: its body is a loop nest of the kernel, and its BlockSpecs make a spec of their own."""

from typing import Any

from gridproof._arrays.array import Array, flatten
from gridproof._body import blocks, memory
from gridproof._body.control import allocate, scalar
from gridproof._body.interpreter import Handler, Interpreter, at
from gridproof._body.record import Operand, Pipeline, Value
from gridproof._body.scope import Loop, Ranged, Unknown
from gridproof._body.views import Unreadable
from gridproof._jax import compat, source
from gridproof._terms import build
from gridproof._terms.term import Term, Variable


def _own_share(eqn: Any, pipeline: Pipeline) -> tuple[Term, list[Term]]:
    """The number of a step among those of its core, and the sizes of that core's grid."""
    reason = f"gridproof does not follow how the pipeline{at(eqn)} is shared between cores"
    sizes = zip(pipeline.parallel, pipeline.grid, strict=True)
    shares = [build.var(Unknown("share", reason=reason, low=0)) if parallel else size for parallel, size in sizes]
    return build.var(Unknown("local_step", reason=reason, low=0)), shares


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
    pipeline = Pipeline(body.scope, line, axes, grid, parallel, [], mapping.num_inputs, offsets)
    step, sizes = _own_share(eqn, pipeline) if given.shared else (flatten(axes, grid), list(grid))

    # In a map, `num_programs` is about the pipeline, and `program_id` is about the kernel.
    outer = [index for index, _ in body.grid]
    in_maps = list(
        zip([*outer, *indices[len(outer) :]], [*sizes, *(n for _, n in body.grid[len(sizes) :])], strict=True)
    )
    buffers, consts = allocate(body, jaxpr, len(given.refs)), iter(given.map_consts)
    first_varying = Variable("marker").serial
    for position, (ref, block_mapping) in enumerate(zip(given.refs, mapping.block_mappings, strict=True)):
        view, space = memory.view(body, ref), str(compat.block_aval(block_mapping).memory_space)
        space = "vmem" if space in ("default", "None") else space
        if len(view.shape) != len(block_mapping.block_shape):
            raise Unreadable("a pipeline buffer whose rank is not that of its array")
        buffers[position].name = f"{view.buffer.name} block"
        # A block that is not copied is the array itself, which the body may write.
        keeps_contents = space in ("any", "hbm", view.buffer.space) or position in given.both_ways
        stores = keeps_contents or "mem" in view.buffer.space or position >= mapping.num_inputs
        memory.touch(body, eqn, view, partly=True, stores=stores)
        own = [*(next(consts) for _ in compat.consts(block_mapping.index_map_jaxpr)), *map(Array.scalar, indices)]
        with body.inside(*loops), body.changed(grid=in_maps):
            block = blocks.read_map(body, view.buffer.name, block_mapping, own, line, first_varying)
        pipeline.operands.append(Operand(block, view.shape, view.buffer, keeps_contents))
    body.record.pipelines.append(pipeline)

    leading = map(Array.scalar, [*indices, step, *sizes] if given.takes_step else [])
    seen = body.grid if given.takes_step else list(zip(indices, sizes, strict=True))
    with body.inside(*loops), body.changed(grid=seen):
        body.run(jaxpr, [*given.body_consts, *leading, *buffers])


HANDLERS: dict[str, Handler] = {"emit_pipeline": _emit_pipeline}
