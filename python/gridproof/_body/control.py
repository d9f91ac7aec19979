"""Branches, maps over warps, and the promises that a body makes."""

from collections.abc import Sequence
from typing import Any

from gridproof._arrays.array import Array, is_followed
from gridproof._arrays.elementwise import promised
from gridproof._body import scopes
from gridproof._body.evaluator import Unreadable, Value, scalar
from gridproof._body.transcriber import Handler, Transcriber
from gridproof._body.writer import held_by
from gridproof._code.statements import Local, Statement, call
from gridproof._code.transcript import Note
from gridproof._jax import compat, source
from gridproof._terms import build
from gridproof._terms.term import Term


def _cond(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    avals = [variable.aval for variable in eqn.outvars]
    return _one_of(body, scalar(args[0]), list(enumerate(eqn.params["branches"])), args[1:], avals)


def _one_of(
    body: Transcriber, which: Term, branches: Sequence[tuple[int, Any]], args: list[Value], avals: list[Any]
) -> list[Value]:
    """Halves the numbered branches at each `if`, so that a long `lax.switch` does not nest deeply."""
    if len(branches) == 1:
        return body.run(branches[0][1], args)
    out, middle = body.out, len(branches) // 2
    number = branches[middle][0]
    test = build.binary("!=", which, number - 1) if len(branches) == 2 else build.binary(">=", which, number)
    blocks: list[list[Statement]] = [[], []]
    results, outcomes, quiet = out.variables("r", avals), [], True
    for block, half in zip(blocks, (branches[middle:], branches[:middle]), strict=True):
        with out.branch(test, block):
            outcomes.append(_one_of(body, which, half, args, avals))
            quiet &= not block
            out.assign(results, outcomes[-1])
    if quiet and all(is_followed(aval) and not aval.shape for aval in avals):
        pairs = zip(*outcomes, avals, strict=True)
        return [Array.scalar(build.choose(test, scalar(a), scalar(b)), aval.dtype) for a, b, aval in pairs]
    out.declare(results, avals)
    out.add(Statement(("if ", test), pure=True, body=blocks[0], otherwise=blocks[1]))
    return list(map(held_by, results, avals))


def _warp_map(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    """A map inside a kernel runs its body once for each warp."""
    for mesh, jaxpr in compat.mesh_programs(eqn):
        if type(mesh).__name__ != "WarpMesh":
            raise Unreadable(f"a map over a `{type(mesh).__name__}` inside a kernel")
        [(name, count)], warp = mesh.shape.items(), Local("warp")
        axes = {**body.position.named_axes, name: (build.var(warp), build.const(count))}
        with (
            body.out.inside(Statement(call("warps", count), source.of_equation(eqn), [warp])),
            body.moved(named_axes=axes, threads=name, in_a_warp=True),
        ):
            given = scopes.as_refs(body, eqn, jaxpr, args)
            body.run(jaxpr, [*given, *scopes.scratch(body, jaxpr, len(compat.binders(jaxpr)) - len(args))])


def _multiple_of(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    if isinstance(value := args[0], Array) and not value.shape:
        if body.target == "tpu" and value.at().value is None:
            # The promise is about this variable, and the compiler knows nothing of an equal value that lacks it.
            body.out.assign([own := Local("aligned")], [value])
            args = [value := Array.scalar(build.var(own), value.dtype)]
        for divisor in eqn.params["values"]:
            body.out.do(eqn, call("multiple_of", promised(value.at(), value.dtype, int(divisor)), int(divisor)))
    else:
        reason = "on an array, the promise is about runs of consecutive elements, which gridproof does not follow"
        body.out.transcript.notes.append(Note("multiple_of", "multiple-of", reason, source.of_equation(eqn)))
    return args


HANDLERS: dict[str, Handler] = {
    "cond": _cond,
    "core_map": _warp_map,
    "mpmd_map": _warp_map,
    "multiple_of": _multiple_of,
}
