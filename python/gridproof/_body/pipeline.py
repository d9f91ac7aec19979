"""`emit_pipeline`: a loop over a grid, with the BlockSpecs that feed its body."""

from typing import Any

from gridproof._arrays.array import Array, flatten, is_followed, lanes
from gridproof._body import index_maps, scopes
from gridproof._body.evaluator import Unreadable, Value, scalar
from gridproof._body.transcriber import Handler, Transcriber
from gridproof._body.views import View
from gridproof._code.refs import Ref, jax_space
from gridproof._code.slices import Slices
from gridproof._code.statements import Local, call
from gridproof._code.transcript import Operand, Pipeline
from gridproof._jax import compat, pretend, source
from gridproof._jax.pipeline_forms import PRIMITIVES, PipelineArguments, pipeline_arguments
from gridproof._jax.release import has
from gridproof._terms import build
from gridproof._terms.term import variables


def _sees_its_core(body: Transcriber, eqn: Any, given: PipelineArguments) -> bool:
    """Whether the maps or the body may tell which core runs a step, or only some cores start the pipeline."""
    closed = [each for each in (*given.map_consts, *given.body_consts) if isinstance(each, Array)]
    terms = (*(each.at(lanes(len(each.shape))) for each in closed), *body.out.guards)
    _, used = Slices(body.out.open_blocks()).behind(terms, [])
    jaxprs = [eqn.params["body_jaxpr"], *(each.index_map_jaxpr for each in eqn.params["grid_mapping"].block_mappings)]
    asks = (each.primitive.name in ("axis_index", "program_id") for jaxpr in jaxprs for each in compat.equations(jaxpr))
    return not used.isdisjoint(variables(scalar(given.core))) or any(asks)


def _emit_pipeline(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    given, mapping, reached = pipeline_arguments(eqn, args), eqn.params["grid_mapping"], build.TRUE
    if not given.refs and eqn.params.get("inlined"):
        return
    if given.own_copies:
        raise Unreadable("the copies of a pipeline with a custom `BufferedRef`")
    if len(given.refs) != len(mapping.block_mappings) or mapping.vmapped_dims:
        raise Unreadable("a pipeline that is vmapped, or whose operands are trees of refs")
    views = [View(ref, (), body.sizes) for ref in given.refs]
    if any(
        len(view.shape) != len(block.block_shape) for view, block in zip(views, mapping.block_mappings, strict=True)
    ):
        raise Unreadable("a pipeline buffer whose rank is not that of its array")
    body.out.transcript.lent.update(ref for ref in given.lent if isinstance(ref, Ref) and ref.space != "global")
    # A shared grid is written as if any core could take any step, which finds faults that need not be real.
    if given.shared and _sees_its_core(body, eqn, given):
        reason = f"gridproof does not follow which core takes each step of the pipeline{source.at(eqn)}"
        reached = build.binary("!=", build.var(body.out.havoc(eqn, reason, low=0, high=1)), 0)
    with body.out.when(reached):
        _write(body, eqn, given, views)


def _write(body: Transcriber, eqn: Any, given: PipelineArguments, views: list[View]) -> None:
    mapping, jaxpr, out, bounds = (
        eqn.params["grid_mapping"],
        eqn.params["body_jaxpr"],
        body.out,
        iter(given.dynamic_bounds),
    )
    grid = tuple(scalar(next(bounds)) if compat.is_dynamic_bound(n) else body.sizes.term(n) for n in mapping.grid)
    offsets = tuple(scalar(offset) if isinstance(offset, Array) else build.const(offset) for offset in given.offsets)
    semantics = eqn.params.get("dimension_semantics") or [None] * len(grid)
    parallel = [given.shared and "parallel" in str(each).lower() for each in semantics]
    counters = [Local("step") for _ in grid]
    pipeline = Pipeline(line=out.line_of(eqn), targets=counters, grid=grid, parallel=parallel, offsets=offsets)
    pipeline.inlined, pipeline.borrows = eqn.params.get("inlined", False), bool(given.lent)
    if given.shared:
        _, pipeline.sharers = Slices(out.open_blocks()).behind((scalar(given.core),), [])
    if pipeline.inlined:
        out.transcript.described.update(view.ref for view in views)
    axes = [build.var(counter) for counter in counters]
    indices = list(map(build.add, axes, offsets))
    unshared = f"gridproof does not follow how the pipeline{source.at(eqn)} is shared between cores"
    sizes = [
        build.var(out.havoc(eqn, unshared, low=0)) if shared else n for shared, n in zip(parallel, grid, strict=True)
    ]

    # In a map of JAX's primitive, `num_programs` is about the pipeline, and `program_id` is about the kernel.
    outer = body.position.grid
    in_maps = zip(
        [*(i for i, _ in outer), *indices[len(outer) :]], [*sizes, *(n for _, n in outer[len(sizes) :])], strict=True
    )
    blocks, consts = scopes.last_arguments(body, jaxpr, len(views)), iter(given.map_consts)
    with body.moved(grid=list(in_maps) if eqn.primitive.name == "emit_pipeline" else outer):
        for position, (view, block) in enumerate(zip(views, blocks, strict=True)):
            operand = _operand(body, eqn, position, view, block, both_ways=position in given.both_ways)
            own = [next(consts) for _ in compat.consts(operand.mapping.index_map_jaxpr)]
            index_maps.read(body, operand, [*own, *map(Array.scalar, indices)])
            pipeline.operands.append(operand)
    pipeline.code = *grid, *offsets, *((each.of, *each.index_terms(), *each.dropped) for each in pipeline.operands)

    with out.inside(pipeline), body.moved(grid=outer if given.leading else list(zip(indices, sizes, strict=True))):
        for position in sorted(given.prefetched):
            if is_followed(blocks[position].aval.inner_aval):
                # It holds whatever the caller put there, which need not be its window.
                out.do(eqn, call("write", blocks[position]), steering=(), into=blocks[position])
        step = build.var(out.havoc(eqn, unshared, low=0)) if given.shared else flatten(axes, grid)
        body.run(jaxpr, [*given.body_consts, *map(Array.scalar, [*indices, step, *sizes][: given.leading]), *blocks])


def _operand(body: Transcriber, eqn: Any, position: int, view: View, block: Ref, *, both_ways: bool) -> Operand:
    grid = eqn.params["grid_mapping"]
    mapping, output = grid.block_mappings[position], position >= grid.num_inputs
    space = jax_space(compat.block_aval(mapping))
    # A block that is not copied is the array itself.
    keeps = both_ways or ("vmem" if space in ("default", "None") else space) in ("any", "hbm", jax_space(view.ref.aval))
    block.hint, block.output, block.given = f"{view.ref.hint} block", output, keeps or not output
    if not eqn.params.get("inlined"):
        name, mode = view.ref.hint, mapping.pipeline_mode
        if output and (option := _refused_for_an_output(mode)):
            body.out.refuse(eqn, name, "tpu-buffering", f"an output of `emit_pipeline` cannot have {option}")
        if not both_ways and isinstance(getattr(mode, "buffer_count", None), tuple):
            message = f"`{name}` has a pair of buffer counts, which is only for a buffer that is copied both ways"
            body.out.refuse(eqn, name, "tpu-buffering", message, is_certain=not keeps)
    keys = {"keeps_contents": keeps, "tiling": _tiling(body, mapping, eqn.params.get("tiling"))}
    return Operand(view.ref.hint, mapping, block, output, body.out.line_of(eqn), of=view.spelt(body), keys=keys)


def _refused_for_an_output(mode: Any) -> str | None:
    if getattr(mode, "revisit", None) is not None and has("PipelinesRefuseRevisit"):
        return "a `RevisitMode`"
    return "lookahead" if getattr(mode, "use_lookahead", False) else None


def _tiling(body: Transcriber, mapping: Any, asked: Any) -> list[int]:
    """Empty for the default, which is that of most TensorCores."""
    is_unusual = body.device is not None and body.device.name in ("TPU v2", "TPU v3", "TPU 8t")
    if not mapping.array_aval.shape or not (is_unusual or getattr(asked, "name", "COMPACT") != "COMPACT"):
        return []
    with pretend.to_be(body.device):
        return compat.inferred_tiling(mapping.array_aval, asked)


HANDLERS: dict[str, Handler] = dict.fromkeys(PRIMITIVES, _emit_pipeline)
