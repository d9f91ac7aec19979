"""The refs that a body allocates."""

from collections.abc import Sequence
from typing import Any

from gridproof._body import memory, named_barriers
from gridproof._body.evaluator import Value
from gridproof._body.transcriber import Handler, Transcriber
from gridproof._body.views import View, layout_of
from gridproof._body.writer import held_by
from gridproof._code.refs import Ref, jax_space
from gridproof._code.statements import call, quoted
from gridproof._jax import compat
from gridproof._jax.names import argument_names


def allocate(body: Transcriber, name: str, variable: Any, *, collective: bool = False) -> Ref:
    """`collective` says that the threads of a block allocate it together."""
    ref = body.ref(name, variable, space="registers" if body.target == "triton" else None)
    if ref.kind == "accumulator":
        ref.space = "registers"
    elif body.position.threads is not None and not collective:
        ref.owner = "thread"
    elif ref.space == "global":
        ref.owner = "core" if body.target == "tpu" else "block"
    return ref


def last_arguments(body: Transcriber, jaxpr: Any, count: int, *, collective: bool = False) -> list[Ref]:
    named = list(zip(argument_names(jaxpr, "scratch"), compat.binders(jaxpr), strict=True))
    return [allocate(body, name, variable, collective=collective) for name, variable in named[len(named) - count :]]


def scratch(body: Transcriber, jaxpr: Any, count: int, *, collective: bool = False) -> list[Ref]:
    """For the last `count` arguments of `jaxpr`. They last as long as the block that is open."""
    body.out.bear(refs := last_arguments(body, jaxpr, count, collective=collective))
    return refs


def _holding(body: Transcriber, eqn: Any, name: str, variable: Any, initial: Sequence[Value]) -> Ref:
    """A new ref, with the value in `initial` if there is one."""
    body.out.bear([ref := allocate(body, name, variable)])
    if jax_space(ref.aval) in ("default", "None"):
        ref.space = "registers"
    for value in initial:
        memory.store(body, eqn, View(ref, (), body.sizes), value)
    return ref


def as_refs(body: Transcriber, eqn: Any, jaxpr: Any, args: Sequence[Value]) -> list[Value]:
    """A map hands its body a ref for each value that it is given."""
    given = zip(argument_names(jaxpr, "value"), compat.binders(jaxpr), args, strict=False)
    return [
        _holding(body, eqn, name, v, [arg]) if compat.is_ref(v.aval) and not isinstance(arg, Ref) else arg
        for name, v, arg in given
    ]


def _run_scoped(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    jaxpr, avals = eqn.params["jaxpr"], [variable.aval for variable in eqn.outvars]
    body.out.declare(results := body.out.variables("r", avals), avals)
    count, collective = len(compat.binders(jaxpr)) - len(args), bool(eqn.params["collective_axes"])
    if collective and body.target == "mosaic_gpu" and not body.out.starts_a_thread():
        # The memory may be an earlier scope's, so JAX makes the threads meet first.
        named_barriers.of_block(body, eqn)
    with body.out.lifetime():
        refs = scratch(body, jaxpr, count, collective=collective)
        for ref, transforms in zip(refs, eqn.params.get("ref_transforms", ()), strict=False):
            if ref.members:
                ref.member_layouts = list(map(layout_of, transforms))
            else:
                ref.layout = layout_of(transforms)
        body.out.assign(results, body.run(jaxpr, [*args, *refs]))
    return list(map(held_by, results, avals))


def _run_state(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    jaxpr, given, out = eqn.params["jaxpr"], iter(args), body.out
    variables = compat.opened(jaxpr).invars
    avals = [getattr(variable.aval, "inner_aval", variable.aval) for variable in eqn.outvars]
    out.declare(results := out.variables("r", avals), avals)
    with out.lifetime():
        refs, names = [], argument_names(jaxpr, "scratch")[-len(variables) :]
        for name, variable, ready in zip(names, variables, eqn.params["is_initialized"], strict=False):
            initial = [next(given)] if ready else []
            refs.append(
                ref if ready and isinstance(ref := initial[0], Ref) else _holding(body, eqn, name, variable, initial)
            )
        body.run(jaxpr, refs)
        if any(ref.kind == "accumulator" and ref not in args for ref in refs):
            out.do(eqn, call("wait_group", quoted("products"), 0))
        views = [View(ref, (), body.sizes) for ref in refs]
        out.assign(results, [memory.load(body, eqn, v, aval, pure=True) for v, aval in zip(views, avals, strict=True)])
    return [None if compat.is_ref(v.aval) else held_by(r, v.aval) for r, v in zip(results, eqn.outvars, strict=True)]


def _new_ref(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    return [_holding(body, eqn, eqn.primitive.name, eqn.outvars[0], args)]


def _get_global(body: Transcriber, eqn: Any, _: list[Value]) -> list[Value]:
    return [body.ref("global", eqn.outvars[0], space="global", owner="device")]


def _get_barrier_semaphore(body: Transcriber, eqn: Any, _: list[Value]) -> list[Value]:
    known, tag = body.barrier_semaphores, eqn.params.get("tag")
    body.out.transcript.barrier_requests.append(body.out.may_be_dropped())
    if tag not in known:
        known[tag] = body.ref("barrier_semaphore", eqn.outvars[0], persistent=True)
    return [known[tag]]


HANDLERS: dict[str, Handler] = {
    "run_scoped": _run_scoped,
    "run_state": _run_state,
    **dict.fromkeys(["new_ref", "empty_ref"], _new_ref),
    "get_global": _get_global,
    "get_barrier_semaphore": _get_barrier_semaphore,
}
