"""Where a copy, a signal or a view goes: the keywords `device`, `logical` and `core`."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jax

from gridproof._arrays.array import Array, flatten
from gridproof._body.evaluator import Unreadable, scalar
from gridproof._body.transcriber import Transcriber
from gridproof._code.statements import Code, bracketed
from gridproof._terms import build
from gridproof._terms.term import Term


class Block(NamedTuple):
    """Another block of the cluster, with the fields of JAX's `ClusterRefTransform`."""

    dims: Sequence[Any]
    idxs: Sequence[Any]


#: In place of a transform: on every device of a multicast.
EVERYWHERE = object()


def of_device_id(body: Transcriber, device: Any, id_type: Any = None, core: Any = None) -> dict[str, Code]:
    """A dict names some axes of the device mesh and of the kernel's own. On the others, it stays where it is."""
    keywords: dict[str, Code] = {}
    own, mesh = body.position.named_axes, body.position.devices
    if isinstance(device, dict):
        given = _by_axis(body, device)
        others = given.keys() - set(mesh)
        coordinates = [given.get(name, own[name][0]) for name in mesh] if len(others) < len(given) or not others else []
        if others:
            keywords["core"] = _core(body, given, others)
    else:
        coordinates = [scalar(leaf) for leaf in jax.tree.leaves(device)]
    if coordinates:
        body.out.transcript.has_peers = True
        keywords["device"] = bracketed(coordinates)
        keywords |= {"logical": "True"} if getattr(id_type, "name", "") == "LOGICAL" else {}
    return keywords if core is None else {**keywords, "core": scalar(core)}


def _core(body: Transcriber, given: Mapping[Hashable, Term], named: set[Hashable]) -> Term:
    """A subcore that does not exist gives -1, so that it cannot pass for one of the next core."""
    own = body.position.named_axes
    axes = body.position.cores or [name for name in own if name in named]
    if not named.issubset(axes):
        raise Unreadable("a core on an axis that is not of the kernel's mesh")
    indices, sizes = [given.get(name, own[name][0]) for name in axes], [own[name][1] for name in axes]
    core = flatten(indices, sizes)
    for name, index, size in list(zip(axes, indices, sizes, strict=True))[1:]:
        if name in named:
            inside = build.binary("&", build.binary(">=", index, 0), build.binary("<", index, size))
            core = build.choose(inside, core, build.const(-1))
    return core


def _by_axis(body: Transcriber, indices: Mapping[Any, Any]) -> dict[Hashable, Term]:
    """A tuple of names stands for their axes, flattened."""
    found, own = {}, body.position.named_axes
    for key, value in indices.items():
        names, index = key if isinstance(key, tuple) else (key,), scalar(value)
        if any(name not in own for name in names):
            raise Unreadable("a device or block on an axis that is not of any mesh around it")
        if len(names) == 1:
            found[names[0]] = index
            continue
        for name in reversed(names):
            # JAX wraps each coordinate: with a mask if it can, and else with a remainder that keeps the sign.
            size = own[name][1]
            found[name] = build.binary("%" if (size.value or 0).bit_count() == 1 else "rem", index, size)
            index = build.binary("//", index, size)
    return found


def in_cluster(body: Transcriber, axes: Sequence[Any], indices: Sequence[Any]) -> dict[str, Code]:
    given, own = _by_axis(body, dict(zip(axes, indices, strict=True))), body.position.named_axes
    return {"device": bracketed(given.get(name, own[name][0]) for name in body.position.cluster_names)}


def partner(body: Transcriber, axis: Hashable) -> dict[str, Code]:
    """The other block of a pair."""
    return in_cluster(body, [axis], [Array.scalar(build.binary("^", body.position.named_axes[axis][0], 1))])


def of_transform(body: Transcriber, transform: Any) -> dict[str, Code]:
    """A multicast has no one place."""
    if hasattr(transform, "idxs"):
        return in_cluster(body, transform.dims, transform.idxs)
    body.out.transcript.has_multicast |= not hasattr(transform, "device_id")
    keywords = of_device_id(body, getattr(transform, "device_id", None), getattr(transform, "device_id_type", None))
    return {key: code for key, code in keywords.items() if key != "core"}


def along(body: Transcriber, axes: Sequence[Hashable]) -> list[dict[str, Code]]:
    """Each device that differs from this one only on `axes`."""
    if any(axis not in body.position.devices for axis in axes):
        raise Unreadable("a multicast over an axis that is not of the device mesh")
    indices = itertools.product(*(range(body.position.named_axes[axis][1].value or 0) for axis in axes))
    each = (dict(zip(axes, (Array.scalar(build.const(i)) for i in index), strict=True)) for index in indices)
    return [of_device_id(body, device) for device in each]
