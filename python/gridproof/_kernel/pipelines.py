"""The spec of one `pltpu.emit_pipeline`: its inner grid, for every place that the kernel can start it from."""

import dataclasses

from gridproof._body.blocks import map_terms
from gridproof._body.invariants import Prover
from gridproof._body.record import Claim, Note, Pipeline, Record
from gridproof._body.scope import Scope, Unknown, scope_terms
from gridproof._spec.document import Document, Keys, Setting
from gridproof._spec.operands import CONTENT_RULES, add_operand
from gridproof._spec.placement import Placement
from gridproof._terms import build, text
from gridproof._terms.term import Table, Term, Variable, tables, variables


def pipeline_spec(outer: Setting, record: Record, pipeline: Pipeline, prove: Prover) -> Keys | None:
    """None if the pipeline has no blocks, or is never reached."""
    if not pipeline.operands or prove([Claim(pipeline.scope, build.FALSE)])[0]:
        return None
    own = variables(*pipeline.axes)
    maps = [[*map_terms(block.index or ()), *shape] for block, shape, *_ in pipeline.operands]
    terms = [build.resolve(term) for term in (*pipeline.grid, *(term for each in maps for term in each))]
    name = f"{outer.name}/pipeline{f':{pipeline.line.number}' if pipeline.line else ''}"
    setting = dataclasses.replace(outer, name=name, line=pipeline.line, grid={}, facts=list(outer.facts))
    place = Placement(pipeline.scope, terms, [*outer.grid, *own], build.Substitution())
    cores = _core_axes(outer, pipeline, place)
    own, parallel = [*cores, *own], [*[True] * len(cores), *pipeline.parallel]
    resolve, doubt = _capture({a: n for a, n in outer.grid.items() if a not in cores}, setting, place, pipeline.scope)
    for axis, size in zip(own, map(resolve, [*(outer.grid[core] for core in cores), *pipeline.grid]), strict=True):
        too_long = Table((), "pipeline_size", unfollowed="is computed in too many steps to write out")
        size = build.unary("traced", size) if (size.value or 0) < 0 else size
        setting.grid[axis] = size if text.fits_a_size(size) else build.read(too_long)
    setting.doubt = doubt or outer.doubt
    if len(setting.facts) > len(outer.facts) and Document(setting).refusal():
        return None

    document, shared = Document(setting), any(parallel) or any(at is not build.ZERO for at in pipeline.offsets)
    for position, (block, shape, buffer, keeps_contents) in enumerate(pipeline.operands):
        operand, output, allow = buffer.name, position >= pipeline.inputs, []
        varies = any(v not in own for v in variables(*map(build.resolve, (*pipeline.grid, *maps[position]))))
        if output and buffer.unread:
            allow = CONTENT_RULES
        elif output and keeps_contents:
            allow = ["revisit", "window-overlap", "coverage"]
        elif output and (varies or len(record.stores[buffer]) > 1 or not buffer.blank):
            # The rest may come from another run of this pipeline, from another store, or from before the kernel.
            allow = ["coverage"]
        if output and varies and shared and not buffer.unread:
            reason = "the blocks that each core writes depend on values from outside the pipeline"
            document.note(Note(operand, "parallel-race", reason, block.line))
        add_operand(document, operand, block, shape, output=output, keys={"allow": allow}, resolve=resolve)
    semantics = ["parallel" if each else "arbitrary" for each in parallel]
    return document.finish({"pipeline": True, "dimension_semantics": semantics})


def _core_axes(outer: Setting, pipeline: Pipeline, place: Placement) -> list[Variable]:
    """The kernel's axes that choose a share of the grid, if all the shares together make a grid too."""
    cores = variables(*map(build.resolve, pipeline.offsets))
    uneven = variables(*map(build.resolve, pipeline.grid), *place.terms())
    return cores if all(core in outer.grid and core not in uneven for core in cores) else []


def _capture(
    axes: dict[Variable, Term], setting: Setting, place: Placement, scope: Scope
) -> tuple[build.Substitution, str | None]:
    """Makes each variable from outside a scalar table. Also says why the pipeline may not run where the facts hold."""
    ranges: dict[Variable, tuple[Term, ...]] = {axis: (build.ZERO, size) for axis, size in axes.items()}
    ranges.update(place.loops)
    scalars: dict[Variable, Term] = {}
    facts = list(place.conditions)
    for variable, bounds in ranges.items():
        table = Table((), f"outer_{variable.hint}", wide=getattr(variable, "wide", False))
        table.unfollowed = f"is not known: {variable.reason}" if isinstance(variable, Unknown) else None
        start, stop = [bound.value for bound in bounds] or (None, None)
        if start is not None and stop is not None:
            table.min, table.max = build.const(start), build.const(stop - 1)
        elif bounds:
            facts += [
                build.binary("<=", bounds[0], build.var(variable)),
                build.binary("<", build.var(variable), bounds[1]),
            ]
        scalars[variable] = build.read(table)
    resolve = build.Substitution(scalars)
    kept = [fact for fact in map(resolve, facts) if text.fits_a_size(fact) and tables(fact)]
    setting.facts += kept
    tests = map(resolve, [*scope_terms(scope), *axes.values()])
    lost = len(kept) < len(facts) or any(table.unfollowed for table in tables(*tests))
    return resolve, "the pipeline runs under a condition that may rule this out" if lost else None
