"""What the order rules must know of a kernel's surroundings: its devices, and what runs before and beside it."""

from collections.abc import Iterator

from gridproof._body.writer import Writer
from gridproof._code.refs import Ref
from gridproof._code.statements import Statement, every, pieces
from gridproof._code.transcript import Transcript
from gridproof._host.launch import Launch
from gridproof._kernel.fit import option
from gridproof._terms.term import Table, tables, with_sources


def per_device(launch: Launch, declared: list[Table]) -> list[Table]:
    """Those that may differ between devices, but for the devices' own coordinates."""
    coordinates = tables(*(index for index, _ in launch.named_axes.values()))
    # The coordinates are made on entry to a `shard_map`. Whatever is older is replicated, or indexed by them.
    entry, differ = min(table.serial for table in coordinates), set(coordinates)
    for table in with_sources(declared):
        is_free = table.values is None and not table.is_size and (table.min is None or table.min is not table.max)
        if not differ.isdisjoint(table.computed.sources()) if table.computed else is_free and table.serial > entry:
            differ.add(table)
    return [table for table in declared if table in differ and table not in coordinates]


def has_entry_barrier(launch: Launch, transcript: Transcript) -> bool:
    return not option(launch, "skip_device_barrier") and not any(ref.persistent for ref in transcript.refs)


def note_what_is_unseen(launch: Launch, target: str, out: Writer) -> None:
    """Starts the body with an `opaque` for each thing that takes part in its order and is not in its program."""
    with out.into(first := list[Statement]()):
        for what in _unseen(launch, target, out.transcript):
            out.unordered(launch.eqn, what)
    out.transcript.statements[:0] = first
    if option(launch, "unsafe_no_auto_barriers"):
        reason = "with `unsafe_no_auto_barriers` the lanes of one thread can race, and gridproof does not follow lanes"
        out.doubt(launch.eqn, ["buffer-race", "missing-fence"], reason)
    if target == "tpu" and any(member.start for ref in out.transcript.refs for member in ref.members):
        out.doubt(launch.eqn, ["buffer-race"], "only the TPU's compiler knows which members of a `RefUnion` overlap")


def _unseen(launch: Launch, target: str, transcript: Transcript) -> Iterator[str]:
    eqn = launch.eqn
    simple = (statement for statement in every(transcript.statements) if statement.body is None)
    used = {piece for statement in simple for piece in pieces(statement.code) if isinstance(piece, Ref)}
    if len(eqn.params.get("meshes", ())) > 1 or eqn.params.get("external_meshes"):
        yield "the programs that run beside this one, on other kinds of core"
    outlast = (ref for ref in used if ref.given or ref.output or ref.blank or (ref.persistent and target != "tpu"))
    if any("semaphore" in ref.kind for ref in outlast):
        yield "a semaphore that other kernels use too"
    if not used.isdisjoint(transcript.lent):
        yield "a pipeline whose buffers or semaphores the kernel also uses itself"
    if target == "mosaic_gpu" and "sequential" in map(str, option(launch, "dimension_semantics") or ()):
        yield "the sequential axes of a Mosaic GPU `pallas_call`"
    if transcript.has_multicast:
        yield "an access to several devices at once"
    if transcript.has_peers:
        yield from _unseen_of_devices(launch, target)


def _unseen_of_devices(launch: Launch, target: str) -> Iterator[str]:
    if not launch.named_axes:
        yield "devices that no `shard_map` describes"
        return
    if target != "tpu" and option(launch, "skip_device_barrier"):
        yield "what the caller does in place of the barrier that `skip_device_barrier` leaves out"
    tests = [condition.term for condition in launch.conditions]
    read = tables(*filter(None, tests))
    coordinates = tables(*(index for index, _ in launch.named_axes.values()))
    if None in tests or per_device(launch, read) or not set(read).isdisjoint(coordinates):
        yield "a launch that only some devices may reach"
