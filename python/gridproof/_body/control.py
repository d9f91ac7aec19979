"""Branches, allocations, nested maps and the values that say where a program is."""

import functools
from collections.abc import Sequence
from typing import Any

from gridproof._arrays.array import Array, Index
from gridproof._body.interpreter import Handler, Interpreter, axis_index
from gridproof._body.record import Note, Site, Value
from gridproof._body.scope import Ranged
from gridproof._body.views import Buffer, Unreadable, layout_of
from gridproof._jax import compat, source
from gridproof._jax.names import argument_names
from gridproof._terms import build
from gridproof._terms.term import Term


def scalar(value: Value) -> Term:
    if not isinstance(value, Array) or value.shape:
        raise Unreadable("a condition or bound that is not an integer scalar")
    return value.at()


def _cond(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value]:
    which, branches = scalar(args[0]), eqn.params["branches"]
    tests = [build.binary("==", which, number) for number in range(len(branches) - 1)]
    outcomes = []
    for branch, test in zip(branches, [*tests, build.every(map(build.negate, tests))], strict=True):
        with body.inside(test):
            outcomes.append(body.run(branch, args[1:]))
    return [_merged(tests, results) for results in zip(*outcomes, strict=True)]


def _merged(tests: list[Term], results: Sequence[Value]) -> Array | None:
    arrays = [result for result in results if isinstance(result, Array)]
    if len(arrays) != len(results):
        return None

    def element(index: Index) -> Term:
        arms = reversed([(test, array.at(index)) for test, array in zip(tests, arrays, strict=False)])
        return functools.reduce(lambda rest, arm: build.choose(arm[0], arm[1], rest), arms, arrays[-1].at(index))

    return Array(arrays[0].shape, arrays[0].dtype, element, 1 + max(array.depth for array in arrays))


def allocate(body: Interpreter, jaxpr: Any, count: int, transforms: Sequence[Any] = ()) -> list[Buffer]:
    """Buffers for the last `count` arguments of `jaxpr`."""
    named = list(zip(argument_names(jaxpr, "scratch"), compat.binders(jaxpr), strict=True))
    layouts = [layout_of(each) for each in transforms] or [{}] * count
    last = zip(named[len(named) - count :], layouts, strict=True)
    return [body.buffer(name, variable, layout=layout) for (name, variable), layout in last]


def _run_scoped(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value]:
    jaxpr = eqn.params["jaxpr"]
    count = len(compat.binders(jaxpr)) - len(args)
    return body.run(jaxpr, [*args, *allocate(body, jaxpr, count, eqn.params.get("ref_transforms", ()))])


def _run_state(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value]:
    jaxpr = eqn.params["jaxpr"]
    buffers = allocate(body, jaxpr, len(compat.opened(jaxpr).invars))
    given = iter(args)
    initial = [next(given) if ready else None for ready in eqn.params["is_initialized"]]
    for buffer, value in zip(buffers, initial, strict=True):
        buffer.contents = value if isinstance(value, Array) else None
    body.run(jaxpr, [value if isinstance(value, Buffer) else new for value, new in zip(initial, buffers, strict=True)])
    return [None if buffer in body.record.stores else buffer.contents for buffer in buffers]


def _warp_map(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    """A map inside a kernel runs its body once for each warp."""
    for mesh, jaxpr in compat.mesh_programs(eqn):
        if type(mesh).__name__ != "WarpMesh":
            raise Unreadable(f"a map over a `{type(mesh).__name__}` inside a kernel")
        sizes = {name: build.const(size) for name, size in mesh.shape.items()}
        warps = {name: (build.var(Ranged("warp", stop=size)), size) for name, size in sizes.items()}
        buffers = allocate(body, jaxpr, len(compat.binders(jaxpr)) - len(args))
        with body.changed(named_axes={**body.named_axes, **warps}):
            body.run(jaxpr, [*as_bound(body, jaxpr, args), *buffers])


def as_bound(body: Interpreter, jaxpr: Any, args: Sequence[Value]) -> list[Value]:
    """A map hands its body a ref for each value that it is given."""
    bound: list[Value] = []
    for name, variable, arg in zip(argument_names(jaxpr, "value"), compat.binders(jaxpr), args, strict=False):
        wrapped = compat.is_ref(variable.aval) and not isinstance(arg, Buffer)
        bound.append(body.buffer(name, variable, contents=arg) if wrapped else arg)
    return bound


def _grid_query(part: int, body: Interpreter, eqn: Any, _: list[Value]) -> list[Value] | None:
    axis = eqn.params["axis"]
    # With a cluster, these count CUDA's blocks, and the grid counts clusters.
    return [Array.scalar(body.grid[axis][part])] if 0 <= axis < len(body.grid) and not body.cluster_names else None


def _axis_index(body: Interpreter, eqn: Any, _: list[Value]) -> list[Value] | None:
    index = axis_index(body.named_axes, eqn.params["axis_name"])
    return None if index is None else [Array.scalar(index)]


def _multiple_of(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value]:
    value, line = args[0], source.of_equation(eqn)
    if not isinstance(value, Array) or value.shape:
        reason = "on an array, the promise is about runs of consecutive elements, which gridproof does not follow"
        body.record.notes.append(Note("multiple_of", "multiple-of", reason, line))
        return args
    for divisor in eqn.params["values"]:
        # A site of its own checks the promise once, where it is made.
        kept = build.binary("==", build.binary("multiple_of", value.at(), divisor), value.at())
        body.record.sites.append(Site("accesses", "multiple_of", (), [], (*body.scope, kept), line))
    return args


HANDLERS: dict[str, Handler] = {
    "cond": _cond,
    "run_scoped": _run_scoped,
    "run_state": _run_state,
    "core_map": _warp_map,
    "mpmd_map": _warp_map,
    "program_id": functools.partial(_grid_query, 0),
    "num_programs": functools.partial(_grid_query, 1),
    "axis_index": _axis_index,
    "multiple_of": _multiple_of,
}
