"""The copies, barrier operations, fences and matrix instructions of Mosaic GPU."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from gridproof._arrays.array import Array
from gridproof._body import inline, memory, peers
from gridproof._body.evaluator import Unreadable, Value, scalar
from gridproof._body.transcriber import Handler, Transcriber
from gridproof._body.views import View
from gridproof._body.writer import elements
from gridproof._code.refs import Ref
from gridproof._code.statements import Code, Local, bracketed, call, quoted
from gridproof._code.transcript import Note
from gridproof._jax import compat, source
from gridproof._terms import build
from gridproof._terms.term import Term


def _operands(body: Transcriber, eqn: Any, args: list[Value], *trees: str) -> list[Any]:
    """The leading arguments, with a `View` for each ref.

    `trees` has, for each of them, the parameter that holds the tree of its transforms. The leaves follow them all.
    """
    leaves, found = iter(args[len(trees) :]), list[Any]()
    for key, arg, atom in zip(trees, args, eqn.invars, strict=False):
        tree = eqn.params.get(key)
        transforms = tree.unflatten([next(leaves) for _ in range(tree.num_leaves)]) if tree is not None else ()
        found.append(View(arg, transforms or (), body.sizes) if compat.is_ref(atom.aval) else arg)
    if len(list(leaves)) != bool(eqn.params.get("has_user_predicate")):
        raise Unreadable(f"the arguments that `{eqn.primitive.name}` has in this version of JAX")
    return found


def _predicate(eqn: Any, args: list[Value]) -> Term:
    if not eqn.params.get("has_user_predicate"):
        return build.TRUE
    predicate = scalar(args[-1])
    return predicate if predicate.boolean else build.binary("!=", predicate, 0)


def _collective(body: Transcriber, axes: Any) -> Code | None:
    names, axes = body.position.cluster_names, axes if isinstance(axes, tuple) else () if axes is None else (axes,)
    if any(axis not in names for axis in axes):
        raise Unreadable("a collective axis that is not an axis of the cluster")
    return bracketed(quoted(names[axis]) for axis in axes) if axes else None


def _pair(body: Transcriber, eqn: Any, axis: Any) -> Code | None:
    """The same for a matrix instruction, which lowering takes only along the cluster's last axis."""
    named = _collective(body, axis)
    if named is not None and not isinstance(axis, tuple) and axis != (last := list(body.position.cluster_names)[-1]):
        message = f"a collective matrix instruction is along `{axis}`, and not the cluster's last axis `{last}`"
        body.out.transcript.notes.append(
            Note(str(axis), "partition-pair", message, source.of_equation(eqn), "rejected")
        )
    return named


def _proper(body: Transcriber, axes: Iterable[Hashable]) -> list[Hashable]:
    """Those that have more than one index."""
    return [axis for axis in axes if body.position.named_axes[axis][1].value != 1]


def _is_first(body: Transcriber, axis: Any) -> Term:
    """JAX runs a collective matrix instruction only in the first block of its pair."""
    if axis is None:
        return build.TRUE
    return build.binary("==", body.position.named_axes[axis[-1] if isinstance(axis, tuple) else axis][0], 0)


def _is_a_pipelines(eqn: Any) -> bool:
    return source.made_in(eqn, "mosaic_gpu/pipeline.py")


# Barriers


def _barrier(body: Transcriber, view: View) -> Code:
    if view.ref.kind != "barrier":
        raise Unreadable("a barrier that is not a `plgpu.Barrier`")
    return view.spelt(body)


def _on_barrier(functions: Sequence[str], body: Transcriber, eqn: Any, args: list[Value]) -> None:
    [view] = _operands(body, eqn, args, "transforms_treedef")
    own, position = _barrier(body, view), body.position
    if any(len(_proper(body, group)) > 1 for group in position.cluster_groups(view.ref.aval.dtype)):
        body.out.unordered(eqn, "a cluster barrier that takes several axes as one")
    if view.ref.led_on is not None:
        view.remote = peers.Block([view.ref.led_on], [Array.scalar(build.ZERO)])
    with body.out.when(_predicate(eqn, args)):
        for function in functions:
            body.out.do(eqn, call(function, _barrier(body, view) if function == "arrive" else own))


def _barrier_test(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    [view] = _operands(body, eqn, args, "transforms_treedef")
    body.out.unordered(eqn, "whether `barrier_test` observes a completion")
    return [memory.load(body, eqn, view, eqn.outvars[0].aval)]


def _commit_arrive(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    barrier, axis = (
        _barrier(body, *_operands(body, eqn, args, "barrier_transforms_tree")),
        eqn.params["collective_axis"],
    )
    if eqn.params.get("commit_a_read_only"):
        body.out.unordered(eqn, "an arrival that tracks only the reads of one operand")
    is_collective = _pair(body, eqn, axis) is not None
    with body.out.when(_predicate(eqn, args)), body.out.when(_is_first(body, axis)):
        body.out.do(eqn, call("arrive", barrier, tensor_core=True))
        if is_collective:
            other = peers.partner(body, axis[-1] if isinstance(axis, tuple) else axis)
            body.out.do(eqn, call("arrive", call("remote", barrier, **other), tensor_core=True))


def _try_cancel(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    """The answer comes as a copy does, to each block of the cluster. All threads but the first only arrive."""
    answer, barrier = _operands(body, eqn, args, "result_transforms_tree", "barrier_transforms_tree")
    position, out, arrive = body.position, body.out, _barrier(body, barrier)
    blocks, threads = _proper(body, position.cluster_names), _proper(body, filter(None, [position.threads]))
    if not {*blocks, *threads}.issubset(eqn.params.get("collective_axes", (*blocks, *threads))):
        out.unordered(eqn, "a `try_cluster_cancel` that is not collective over the whole cluster")
    out.transcript.refs.append(queue := Ref("pending steps", answer.ref.aval, answer.shape, "global", given=True))
    keywords = {"arrive": arrive, "collective_axes": _collective(body, tuple(blocks)), "tma": False, "fenced": True}
    first = _is_first(body, next(iter(threads), None))
    with out.when(first):
        out.do(eqn, call("copy", queue, answer.spelt(body), **keywords), flows=queue, into=answer.ref)
    if threads:
        with out.when(build.negate(first)):
            out.do(eqn, call("arrive", arrive))


def _query_cancel(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    [answer], position = _operands(body, eqn, args, "transforms_tree"), body.position
    named = [position.named_axes.get(name) for name in eqn.params["grid_names"]]
    axes = [position.grid.index(axis) for axis in named if axis in position.grid]
    if len(axes) != len(named):
        raise Unreadable("a cancelled program's index on an axis that is not of the grid")
    taken, indices = Local("taken"), [Local("stolen") for _ in axes]
    chosen = None if axes == list(range(len(position.grid))) else bracketed(axes)
    body.out.do(eqn, call("steal", answer.spelt(body), axes=chosen), targets=[taken, *indices])
    return [*(elements(index, "int32") for index in indices), Array.scalar(build.var(taken, boolean=True))]


# Copies


def _sharing(body: Transcriber, params: dict[str, Any]) -> dict[str, Any]:
    axes, leader = _collective(body, params.get("collective_axes")), params.get("leader_tracked")
    if axes is None or leader is None:
        return {"collective_axes": axes}
    return {"collective_axes": axes, "partitioned_axis": getattr(leader, "axis", None), "leader": True}


def _copy_in(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    names = ["src", "dst", "barrier"] if eqn.params.get("has_barrier", True) else ["src", "dst"]
    gmem, smem, *barrier = _operands(body, eqn, args, *(f"{name}_transforms_treedef" for name in names))
    keywords: dict[str, Any] = {"tma": False}
    if barrier and eqn.params.get("impl", "tma") == "tma":
        mode = getattr(eqn.params["oob_mode"], "name", "ZEROS").lower()
        keywords = {**_sharing(body, eqn.params), "oob_mode": None if mode == "zeros" else quoted(mode)}
    with body.out.when(_predicate(eqn, args)):
        arrive, fenced = _barrier(body, *barrier) if barrier else None, _is_a_pipelines(eqn) or None
        code = call("copy", gmem.spelt(body), smem.spelt(body), arrive=arrive, **keywords, fenced=fenced)
        body.out.do(eqn, code, flows=gmem.ref, into=smem.ref)
    if not barrier:
        body.out.do(eqn, call("commit", quoted("loads")))


def _copy_out(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    smem, gmem = _operands(body, eqn, args, "src_transforms_treedef", "dst_transforms_treedef")
    if (fenced := _is_a_pipelines(eqn)) and gmem.ref not in body.out.transcript.described:
        # JAX inlines that pipeline. Its BlockSpecs are only seen where gridproof does the tracing.
        reason, line = (
            "only `gridproof.check` sees the blocks of `plgpu.emit_pipeline`, when it is called by that name",
            source.of_equation(eqn),
        )
        rules = ("block-bounds", "revisit", "coverage")
        body.out.transcript.notes += [Note("emit_pipeline", rule, reason, line, kind="optional") for rule in rules]
    with body.out.when(_predicate(eqn, args)):
        adds = eqn.params["reduction_op"] is not None
        code = call("copy", smem.spelt(body), gmem.spelt(body), add=adds or None, fenced=fenced or None)
        body.out.do(eqn, code, flows=smem.ref, into=gmem.ref)
    if eqn.params["commit_group"]:
        body.out.do(eqn, call("commit", quoted("stores")))


def _prefetch(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    [gmem] = _operands(body, eqn, args, "ref_transforms_treedef")
    with body.out.when(_predicate(eqn, args)):
        body.out.do(eqn, call("prefetch", gmem.spelt(body), **_sharing(body, eqn.params)))


def _store_to_block(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    value, view, barrier, index = _operands(
        body, eqn, args, "", "ref_transforms_treedef", "barrier_transforms_treedef", ""
    )
    body.out.unordered(eqn, "when an `async_store_smem` lands")
    view.remote = barrier.remote = peers.Block([eqn.params["cluster_dim"]], [index])
    memory.store(body, eqn, view, value, mode="atomic" if eqn.params.get("atomic") else None, asynchronous=True)
    body.out.do(eqn, call("arrive", _barrier(body, barrier)))


def _multimem_store(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    value, view = _operands(body, eqn, args, "", "transforms_tree")
    view.remote = peers.EVERYWHERE
    memory.store(body, eqn, view, value)


def _multimem_load(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    [view] = _operands(body, eqn, args, "tree")
    view.remote = peers.EVERYWHERE
    return [memory.load(body, eqn, view, eqn.outvars[0].aval)]


# Matrix instructions


def _product(body: Transcriber, eqn: Any, accumulator: Any, operands: Sequence[Any], **keywords: Code | None) -> None:
    keywords["collective_axes"] = _pair(body, eqn, axis := eqn.params.get("collective_axis"))
    if not isinstance(accumulator, View):
        raise Unreadable("a product whose accumulator is not a ref")
    views = [view.spelt(body) for view in (accumulator, *operands) if isinstance(view, View)]
    code = call("product", *views, *body.out.operands(operands), **keywords)
    with body.out.when(_is_first(body, axis)):
        body.out.do(eqn, code, steering=(*views, *(keyword or () for keyword in keywords.values())))


def _wgmma(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    accumulator, *operands = _operands(body, eqn, args, *(f"{name}_transforms_tree" for name in ("acc", "a", "b")))
    _product(body, eqn, accumulator, operands)
    body.out.do(eqn, call("commit", quoted("products")))


def _tcgen05_mma(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    optional = {"arrive": ["barrier"], "scaled": ["a_scale", "b_scale"], "sparse": ["a_sparse_metadata"]}
    names = [
        "acc",
        "a",
        "b",
        "accumulate",
        *(name for flag, each in optional.items() if eqn.params[flag] for name in each),
    ]
    accumulator, a, b, accumulate, *rest = _operands(body, eqn, args, *(f"{name}_transforms_tree" for name in names))
    arrive = _barrier(body, rest.pop(0)) if eqn.params["arrive"] else None
    _product(body, eqn, accumulator, [a, b, *rest], arrive=arrive, accumulate=scalar(accumulate))


def _copy_to_tmem(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    """The tensor core makes this copy, in order with its products, and it ends as they do."""
    smem, tmem = _operands(body, eqn, args, "smem_tree", "tmem_tree")
    _product(body, eqn, tmem, [smem], accumulate=build.FALSE)


def _load_tmem(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    [view], (first, *reduced) = _operands(body, eqn, args, "tree"), eqn.outvars
    value = memory.load(body, eqn, view, first.aval, asynchronous=True)
    reason = f"gridproof does not follow the reduction{source.at(eqn)}"
    return [value, *(body.out.unknown(eqn, variable.aval, reason, [value]) for variable in reduced)]


def _store_tmem(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    view, value = _operands(body, eqn, args, "tree", "")
    memory.store(body, eqn, view, value, asynchronous=True)


def _read_accumulator(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    if (leaving := eqn.params.get("wait_n", 0)) is not None:
        body.out.do(eqn, call("wait_group", quoted("products"), leaving))
    return [memory.load(body, eqn, View(args[0], (), body.sizes), eqn.outvars[0].aval)]


def _write_accumulator(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    """JAX does not wait for the products, which may still be reading their operands."""
    memory.store(body, eqn, View(args[0], (), body.sizes), args[1])


def _on_mxu_accumulator(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value] | None:
    """These two are the TPU's, and have the same form. Older releases give an address in place of the ref."""
    if not args or not isinstance(args[0], Ref):
        return None
    if eqn.primitive.name == "matmul_pop":
        [view] = _operands(body, eqn, args, "acc_transforms_tree")
        return memory.store(body, eqn, view, None, old=eqn.outvars[0].aval)
    view, _ = _operands(body, eqn, args, "acc_transforms_tree", "")
    body.out.do(eqn, call("write", view.spelt(body), mode=quoted("add")))
    return None


# Groups and fences


def _wait_group(group: str, body: Transcriber, eqn: Any, args: list[Value]) -> None:
    leaving = scalar(args[0]) if args else int(eqn.params["n"])
    body.out.do(eqn, call("wait_group", quoted(group), leaving, read_only=eqn.params.get("wait_read_only") or None))


def _simply(function: str, word: str) -> Handler:
    return lambda body, eqn, _: body.out.do(eqn, call(function, quoted(word)))


HANDLERS: dict[str, Handler] = {
    "barrier_arrive": functools.partial(_on_barrier, ["arrive"]),
    "barrier_wait": functools.partial(_on_barrier, ["wait_phase"]),
    "barrier_arrive_and_wait": functools.partial(_on_barrier, ["arrive", "wait_phase"]),
    "barrier_test": _barrier_test,
    "tcgen05_commit_arrive": _commit_arrive,
    "try_cluster_cancel": _try_cancel,
    "query_cluster_cancel": _query_cancel,
    "copy_gmem_to_smem": _copy_in,
    "copy_smem_to_gmem": _copy_out,
    "async_prefetch": _prefetch,
    "async_store_smem": _store_to_block,
    "multimem_store": _multimem_store,
    "multimem_load_reduce": _multimem_load,
    **dict.fromkeys(["wgmma_ref", "wgmma"], _wgmma),
    "tcgen05_mma": _tcgen05_mma,
    **{f"async_copy_{what}_to_tmem": _copy_to_tmem for what in ("scales", "sparse_metadata", "smem")},
    "async_load": _load_tmem,
    "async_store_tmem": _store_tmem,
    **dict.fromkeys(["wgmma_accumulator_deref", "wgmma_accumulator_deref_p"], _read_accumulator),
    **dict.fromkeys(["wgmma_accumulator_store", "wgmma_accumulator_store_p"], _write_accumulator),
    **dict.fromkeys(["matmul_acc_lhs", "matmul_pop"], _on_mxu_accumulator),
    "wait_smem_to_gmem": functools.partial(_wait_group, "stores"),
    "wait_gmem_to_smem": functools.partial(_wait_group, "loads"),
    "wgmma_wait": functools.partial(_wait_group, "products"),
    "commit_group": _simply("commit", "stores"),
    "commit_smem": _simply("fence", "smem"),
    "commit_tmem": _simply("fence", "tmem_stores"),
    "wait_load_tmem": _simply("fence", "tmem_loads"),
    **dict.fromkeys(["inline_mgpu", "inline_mgpu_p"], inline.transcribe),
    # It prints while the kernel is compiled.
    "print_layout": lambda *_: None,
}
