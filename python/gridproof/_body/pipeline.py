"""`pltpu.emit_pipeline`: its body is a loop nest of the kernel, and its BlockSpecs make a spec of their own."""

from typing import Any

from gridproof._arrays.array import Array, flatten
from gridproof._body import blocks, memory
from gridproof._body.control import allocate, scalar
from gridproof._body.interpreter import Handler, Interpreter, at
from gridproof._body.record import Operand, Pipeline, Value
from gridproof._body.scope import Loop, Ranged, Unknown, lanes, maybe
from gridproof._body.views import Unreadable
from gridproof._jax import compat, source
from gridproof._jax.pipeline_forms import PRIMITIVES, PipelineArguments, pipeline_arguments
from gridproof._terms import build
from gridproof._terms.term import Term, Variable, variables


def _own_share(eqn: Any, pipeline: Pipeline) -> tuple[Term, list[Term]]:
    """The number of a step among those of its core, and the sizes of that core's grid."""
    reason = f"gridproof does not follow how the pipeline{at(eqn)} is shared between cores"
    sizes = zip(pipeline.parallel, pipeline.grid, strict=True)
    shares = [build.var(Unknown("share", reason=reason, low=0)) if parallel else size for parallel, size in sizes]
    return build.var(Unknown("local_step", reason=reason, low=0)), shares


def _asks_for_core(jaxpr: Any) -> bool:
    return any(
        eqn.primitive.name in ("axis_index", "program_id") or any(map(_asks_for_core, compat.inner_jaxprs(eqn)))
        for eqn in compat.opened(jaxpr).eqns
    )


def _sees_its_core(body: Interpreter, eqn: Any, given: PipelineArguments) -> bool:
    """Whether the maps or the body may tell which core runs a step, or only some cores start the pipeline."""
    closed = [each for each in (*given.map_consts, *given.body_consts) if isinstance(each, Array)]
    terms = [*(each.at(lanes(each.shape)) for each in closed), *(each for each in body.scope if isinstance(each, Term))]
    jaxprs = [eqn.params["body_jaxpr"], *(each.index_map_jaxpr for each in eqn.params["grid_mapping"].block_mappings)]
    return not set(variables(scalar(given.core))).isdisjoint(variables(*terms)) or any(map(_asks_for_core, jaxprs))


def _emit_pipeline(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    given = pipeline_arguments(eqn, args)
    if given.own_copies:
        raise Unreadable("the copies of a pipeline with a custom `BufferedRef`")
    # A shared grid is read as if any core could take any step, which finds faults that need not be real.
    unsure = given.shared and _sees_its_core(body, eqn, given)
    reason = f"gridproof does not follow which core takes each step of the pipeline{at(eqn)}"
    with body.inside(*([maybe(reason)] if unsure else [])):
        _read(body, eqn, given)


def _read(body: Interpreter, eqn: Any, given: PipelineArguments) -> None:
    mapping, jaxpr, line = eqn.params["grid_mapping"], eqn.params["body_jaxpr"], source.of_equation(eqn)
    if len(given.refs) != len(mapping.block_mappings) or mapping.vmapped_dims:
        raise Unreadable("a pipeline that is vmapped, or whose operands are trees of refs")
    bounds = iter(given.dynamic_bounds)
    grid = tuple(scalar(next(bounds)) if compat.is_dynamic_bound(n) else body.sizes.term(n) for n in mapping.grid)
    loops = [Loop(Ranged("step", stop=size, of_loop=True)) for size in grid]
    axes = [build.var(loop.counter) for loop in loops]
    offsets = [scalar(offset) if isinstance(offset, Array) else build.const(offset) for offset in given.offsets]
    indices = list(map(build.add, axes, offsets))
    semantics = eqn.params.get("dimension_semantics") or [None] * len(grid)
    parallel = [given.shared and "parallel" in str(each).lower() for each in semantics]
    pipeline = Pipeline(body.scope, line, axes, grid, parallel, [], mapping.num_inputs, offsets)
    step, sizes = _own_share(eqn, pipeline) if given.shared else (flatten(axes, grid), list(grid))

    # In a map of JAX's primitive, `num_programs` is about the pipeline, and `program_id` is about the kernel.
    outer = [index for index, _ in body.grid]
    in_maps = list(
        zip([*outer, *indices[len(outer) :]], [*sizes, *(n for _, n in body.grid[len(sizes) :])], strict=True)
    )
    in_maps = in_maps if eqn.primitive.name == "emit_pipeline" else body.grid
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

    leading = map(Array.scalar, [*indices, step, *sizes][: given.leading])
    seen = body.grid if given.leading else list(zip(indices, sizes, strict=True))
    with body.inside(*loops), body.changed(grid=seen):
        body.run(jaxpr, [*given.body_consts, *leading, *buffers])


HANDLERS: dict[str, Handler] = dict.fromkeys(PRIMITIVES, _emit_pipeline)
