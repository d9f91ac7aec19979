"""What the rules about fit must know of a launch: its device, its limits, and options that lowering refuses."""

import os
import re
from collections.abc import Iterator
from typing import Any

import jax

from gridproof._code.refs import jax_space
from gridproof._code.transcript import Note, Transcript
from gridproof._devices import Device
from gridproof._host.launch import Frame, Launch
from gridproof._jax import compat, source
from gridproof._spec.document import Keys
from gridproof._terms.term import Term, tables

_FLAG = "xla_tpu_scoped_vmem_limit_kib"


def option(launch: Launch, name: str) -> Any:
    """One of its `compiler_params`."""
    return getattr(launch.eqn.params.get("compiler_params"), name, None)


def launch_keys(launch: Launch, target: str, device: Device | None, default_vmem_limit: int | None) -> Keys:
    keys: Keys = {"device": device.name if device and (device.platform == "tpu") == (target == "tpu") else "any"}
    if target == "tpu":
        stated = default_vmem_limit if default_vmem_limit is not None else _set_by_a_flag(launch.frame)
        own = option(launch, "vmem_limit_bytes")
        keys |= {"vmem_limit_bytes": None if own is None else max(int(own), 0), "default_vmem_limit": stated}
    return keys


def _set_by_a_flag(frame: Frame) -> int | None:
    """In the options of a `jit` around the launch, or else in libtpu's environment. -1 stands for the default."""
    given = re.findall(rf"--{_FLAG}[= ](-?\d+)", os.environ.get("LIBTPU_INIT_ARGS", ""))
    while frame.caller:
        frame, call = frame.caller
        given += [value for name, value in call.params.get("compiler_options_kvs", ()) if name == _FLAG]
    return 1024 * int(given[-1]) if given and int(given[-1]) >= 0 else None


def may_fold_to_one_step(size: Term) -> bool:
    """Whether a dynamic grid's size may look like a static 1 in the program, where its blocks would get one buffer."""
    if size.value is not None:
        return size.value <= 1
    return all(table.min is not None and table.min is table.max for table in tables(size))


def may_be_resident(launch: Launch, atom: Any, mapping: Any, *, is_fused: bool) -> bool:
    """XLA may keep a value that it computes in VMEM, and a kernel that takes all of it then needs no buffer."""
    # Only the launch says in which memory an output was asked for.
    outputs = zip(launch.eqn.outvars, launch.eqn.params["out_avals"], strict=False)
    avals = [atom.aval, *(aval for output, aval in outputs if output is atom)]
    if is_fused or any("vmem" in jax_space(aval) for aval in avals if hasattr(aval, "memory_space")):
        return True
    return bool(mapping.has_trivial_window()) and not _crosses_the_function(launch.frame, atom)


def _crosses_the_function(frame: Frame, atom: Any) -> bool:
    """Whether it is an argument or a result of the whole function, and so in HBM."""
    for own, side in ((frame.jaxpr.invars, "invars"), (frame.jaxpr.outvars, "outvars")):
        if any(atom is each for each in own):
            if frame.caller is None:
                return True
            outer, call = frame.caller
            theirs, position = getattr(call, side), [each is atom for each in own].index(True)
            return len(theirs) == len(own) and _crosses_the_function(outer, theirs[position])
    return False


def notes(launch: Launch, jaxpr: Any, transcript: Transcript, line: source.Line | None) -> list[Note]:
    """For a launch on a TPU."""
    return [*_barrier_refusals(launch, jaxpr, transcript, line), *_uncounted(launch, transcript, line)]


def _uncounted(launch: Launch, transcript: Transcript, line: source.Line | None) -> Iterator[Note]:
    """Memory that the program does not declare in full."""
    if option(launch, "internal_scratch_in_bytes"):
        reason = "gridproof does not count `internal_scratch_in_bytes`"
        yield Note("grid", "vmem", reason, line, kind="optional")
    for ref in transcript.refs:
        is_an_array = any(size.value != 1 for size in ref.shape)
        if ref.kind == "data" and ref.space != "global" and is_an_array and compat.is_extended(ref.aval.dtype):
            reason = f"gridproof does not know how much memory an array of `{ref.aval.dtype}` takes"
            yield Note(ref.hint, "tpu-smem" if ref.space == "smem" else "vmem", reason, line, kind="optional")


def _barrier_refusals(launch: Launch, jaxpr: Any, transcript: Transcript, line: source.Line | None) -> list[Note]:
    """A barrier semaphore is found by its `collective_id`, unless JAX is to choose one."""
    asks = [eqn for eqn in compat.equations(jaxpr) if eqn.primitive.name == "get_barrier_semaphore"]
    has_an_id = option(launch, "collective_id") is not None
    if jax.config.values.get("jax_pallas_auto_assign_collective_ids", "no") != "no":
        return []
    if transcript.barrier_requests and all(transcript.barrier_requests):
        reason = "lowering may drop the code that takes the barrier semaphore, and then wants no `collective_id`"
        return [Note("barrier_semaphore", "tpu-features", reason, line, kind="optional")]
    if asks and not has_an_id and all(eqn.params.get("tag") is None for eqn in asks):
        message = "the kernel takes a barrier semaphore, and its `compiler_params` have no `collective_id`"
        return [Note("barrier_semaphore", "tpu-features", message, source.of_equation(asks[0]), "rejected")]
    is_alone = len(launch.eqn.params.get("meshes", ())) <= 1
    if has_an_id and not asks and is_alone and not option(launch, "allow_collective_id_without_custom_barrier"):
        message = "the kernel has a `collective_id`, and takes no barrier semaphore"
        return [Note("collective_id", "tpu-features", message, line, "rejected")]
    return []
