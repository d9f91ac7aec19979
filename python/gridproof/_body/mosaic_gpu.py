"""The copies, barrier operations and matrix instructions of Mosaic GPU."""

import functools
from collections.abc import Sequence
from typing import Any

from gridproof._arrays.array import Array
from gridproof._body import memory
from gridproof._body.control import scalar
from gridproof._body.interpreter import Handler, Interpreter, at
from gridproof._body.record import Value
from gridproof._body.scope import Unknown, maybe
from gridproof._body.views import Pick, Unreadable, View
from gridproof._terms import build
from gridproof._terms.term import Term

#: For each primitive, its leading arguments in order. A ref is the parameter that holds the tree of its
#: transforms, after "w:" if it is written. "" is any other argument. The leaves of the trees follow.
_LAYOUTS = {
    "barrier_arrive": ["transforms_treedef"],
    "barrier_arrive_and_wait": ["transforms_treedef"],
    "barrier_test": ["transforms_treedef"],
    "barrier_wait": ["transforms_treedef"],
    "tcgen05_commit_arrive": ["barrier_transforms_tree"],
    "try_cluster_cancel": ["w:result_transforms_tree", "barrier_transforms_tree"],
    "query_cluster_cancel": ["transforms_tree"],
    "wgmma_ref": ["w:acc_transforms_tree", "a_transforms_tree", "b_transforms_tree"],
    "wgmma": ["", "a_transforms_tree", "b_transforms_tree"],
    "async_load": ["tree"],
    "async_store_tmem": ["w:tree", ""],
    "async_store_smem": ["", "w:ref_transforms_treedef", "barrier_transforms_treedef", ""],
    "async_copy_scales_to_tmem": ["smem_tree", "w:tmem_tree"],
    "async_copy_sparse_metadata_to_tmem": ["smem_tree", "w:tmem_tree"],
    "async_copy_smem_to_tmem": ["smem_tree", "w:tmem_tree"],
    "multimem_load_reduce": ["tree"],
    "multimem_store": ["", "w:transforms_tree"],
    "print_layout": ["transforms_tree"],
    # These two are the TPU's, and have the same form.
    "matmul_acc_lhs": ["w:acc_transforms_tree", ""],
    "matmul_pop": ["w:acc_transforms_tree"],
}
_TO_TENSOR_CORE = ("tcgen05_mma", "tcgen05_commit_arrive")


def _views(body: Interpreter, eqn: Any, args: list[Value], layout: Sequence[str]) -> list[View | None]:
    leaves = iter(args[len(layout) :])
    found: list[View | None] = []
    for entry, arg in zip(layout, args, strict=False):
        tree = eqn.params.get(entry.removeprefix("w:"))
        transforms = tree.unflatten([next(leaves) for _ in range(tree.num_leaves)]) if tree is not None else ()
        is_ref = hasattr(eqn.invars[len(found)].aval, "inner_aval")
        found.append(memory.view(body, arg, transforms or ()) if is_ref else None)
    if len(list(leaves)) != bool(eqn.params.get("has_user_predicate")):
        raise Unreadable(f"the arguments that `{eqn.primitive.name}` has in this version of JAX")
    return found


def _predicate(eqn: Any, args: list[Value]) -> Term:
    if not eqn.params.get("has_user_predicate"):
        return build.TRUE
    predicate = scalar(args[-1])
    return predicate if predicate.boolean else build.binary("!=", predicate, 0)


def _use_all(layout: Sequence[str], body: Interpreter, eqn: Any, args: list[Value]) -> None:
    name = eqn.primitive.name
    with body.inside(_predicate(eqn, args)):
        for entry, view in zip(layout, _views(body, eqn, args, layout), strict=False):
            if view is not None:
                view.remote |= name == "multimem_store"
                keys = {"mma": True} if name in _TO_TENSOR_CORE and view.buffer.is_barrier else {}
                memory.touch(body, eqn, view, stores=entry.startswith("w:"), keys=keys)


def _tcgen05_mma(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    optional = {"arrive": ["barrier"], "scaled": ["a_scale", "b_scale"], "sparse": ["a_sparse_metadata"]}
    present = [f"{name}_transforms_tree" for flag, names in optional.items() if eqn.params[flag] for name in names]
    _use_all(["w:acc_transforms_tree", "a_transforms_tree", "b_transforms_tree", "", *present], body, eqn, args)


def _accumulator(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    memory.touch(body, eqn, memory.view(body, args[0]), stores="store" in eqn.primitive.name)


def _query_cluster_cancel(body: Interpreter, eqn: Any, args: list[Value]) -> list[Value]:
    _use_all(_LAYOUTS["query_cluster_cancel"], body, eqn, args)
    reason = f"which program is cancelled{at(eqn)}, if any, is decided at run time"
    taken, pairs = maybe(reason), []
    for name in eqn.params["grid_names"]:
        own, size = body.named_axes[name]
        valid = Unknown("taken", reason=reason, low=0, high=size.value - 1 if size.value else None)
        pairs.append((own, build.choose(taken, build.var(valid), build.var(Unknown("untaken", reason=reason)))))
    if [own for own, _ in pairs] == [own for own, _ in body.grid]:
        body.record.steals[taken] = pairs
    return [*(Array.scalar(index) for _, index in pairs), Array.scalar(taken)]


def _collective(body: Interpreter, params: dict[str, Any]) -> dict[str, Any]:
    axes = params.get("collective_axes") or ()
    axes = axes if isinstance(axes, tuple) else (axes,)
    if any(axis not in body.cluster_names for axis in axes):
        raise Unreadable("a collective axis that is not an axis of the cluster")
    keys: dict[str, Any] = {"collective_axes": [body.cluster_names[axis] for axis in axes]} if axes else {}
    if axes and hasattr(params.get("leader_tracked"), "axis"):
        keys["partitioned_axis"] = params["leader_tracked"].axis
    return keys


def _transfer(body: Interpreter, eqn: Any, gmem: View, smem: View | None, keys: dict[str, Any]) -> None:
    """The GMEM side of a TMA copy."""
    if any(isinstance(step, Pick) and step.gather for step in gmem.steps):
        raise Unreadable("a copy that gathers or scatters rows")
    if smem is not None:
        keys |= smem.layout
        if len(keys.get("tiling", ())) > len(gmem.shape):
            del keys["tiling"]
        transposed = any(getattr(step, "label", "") == "transposed" for step in (*smem.steps, *gmem.steps))
        if not transposed and all(isinstance(step, Pick) for step in gmem.steps[-1:]):
            keys["smem_shape"] = smem.shape
    memory.touch(body, eqn, gmem, section="copies", stores=keys.get("direction") == "store", keys=keys)


def _copy_in(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    names = ["src", "dst", "barrier"] if eqn.params.get("has_barrier", True) else ["src", "dst"]
    gmem, smem, *barrier = filter(None, _views(body, eqn, args, [f"{name}_transforms_treedef" for name in names]))
    mode = getattr(eqn.params["oob_mode"], "name", "ZEROS")
    by_tma = bool(barrier) and eqn.params.get("impl", "tma") == "tma"
    with body.inside(_predicate(eqn, args)):
        memory.touch(body, eqn, smem, stores=True)
        # Only TMA makes up for a slice that leaves its array.
        if not by_tma or mode == "PROMISE_IN_BOUNDS":
            memory.touch(body, eqn, gmem)
        for view in barrier:
            memory.touch(body, eqn, view)
        if by_tma:
            keys = _collective(body, eqn.params) | ({} if mode == "ZEROS" else {"oob_mode": mode.lower()})
            keys |= {"orders_tensor_core": barrier[0].buffer.aval.dtype.orders_tensor_core}
            _transfer(body, eqn, gmem, smem, keys)


def _copy_out(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    smem, gmem = filter(None, _views(body, eqn, args, ["src_transforms_treedef", "dst_transforms_treedef"]))
    reduces = eqn.params["reduction_op"] is not None
    with body.inside(_predicate(eqn, args)):
        memory.touch(body, eqn, smem)
        _transfer(body, eqn, gmem, smem, {"direction": "store", "reduction": reduces, "atomic": reduces})


def _prefetch(body: Interpreter, eqn: Any, args: list[Value]) -> None:
    [gmem] = filter(None, _views(body, eqn, args, ["ref_transforms_treedef"]))
    with body.inside(_predicate(eqn, args)):
        _transfer(body, eqn, gmem, None, {"direction": "prefetch", **_collective(body, eqn.params)})


HANDLERS: dict[str, Handler] = {
    **{name: functools.partial(_use_all, layout) for name, layout in _LAYOUTS.items()},
    **{f"wgmma_accumulator_{op}{suffix}": _accumulator for op in ("deref", "store") for suffix in ("", "_p")},
    "tcgen05_mma": _tcgen05_mma,
    "query_cluster_cancel": _query_cluster_cancel,
    "copy_gmem_to_smem": _copy_in,
    "copy_smem_to_gmem": _copy_out,
    "async_prefetch": _prefetch,
}
