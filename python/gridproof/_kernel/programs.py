"""From a jaxpr to the programs of its kernels."""

import functools
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

from gridproof._arrays.array import Array, is_followed
from gridproof._code.transcript import Note
from gridproof._host import arguments, blanks
from gridproof._host.launch import Launch
from gridproof._jax import compat, source
from gridproof._jax.names import fresh, function_name
from gridproof._kernel import results
from gridproof._kernel.mesh_kernel import MeshKernel
from gridproof._kernel.pallas_call import PallasCall
from gridproof._kernel.translation import Extraction, Translation
from gridproof._keys import fingerprint
from gridproof._native import SpecError
from gridproof._source import comments
from gridproof._spec.document import Document, Keys


def of_jaxpr(extraction: Extraction, jaxpr: Any, leaves: Sequence[Any] | None) -> list[Keys]:
    """One for each distinct kernel, in the order of their launches."""
    walk = extraction.walk(functools.partial(_results, extraction))
    try:
        values, extraction.arguments = arguments.of_jaxpr(jaxpr, leaves, extraction.sizes)
        walk.run(jaxpr, values)
    except Exception as error:
        return [_not_read(extraction, function_name(jaxpr), error, source.of_function(jaxpr))]
    specs: dict[str, Keys] = {}
    names: set[str] = set()
    for launch in {_identity(extraction, launch): launch for launch in walk.launches}.values():
        for wanted, mesh, body in _bodies(launch.eqn):
            spec = _translate(extraction, launch, fresh(wanted, names, "#"), mesh, body)
            spec = _with_its_source(extraction, spec, body)
            if specs.setdefault(fingerprint({**spec, "name": wanted}), spec) is spec:
                names.add(spec["name"])
    for eqn in walk.exported:
        name = fresh(eqn.params["exported"].fun_name, names, "#")
        names.add(name)
        reason = "this function came from `jax.export` with its kernels compiled; check it before it is exported"
        specs[name] = only_a_note(extraction, name, Note(name, "ref-bounds", reason, source.of_equation(eqn)))
    return list(specs.values())


def _with_its_source(extraction: Extraction, spec: Keys, body: Any) -> Keys:
    """Adds two keys that `generated` takes out again. Waivers would leave a kernel that was not read looking proved."""
    if any(note.get("internal") for note in spec.get("unchecked", ())) and "body" not in spec:
        return spec
    definition = line.keys() if (line := source.of_kernel(body)) else None
    given = [waiver for waiver in extraction.waivers if waiver.is_for(spec["name"])]
    return spec | {"waivers": given + comments.waivers(spec, definition), "definition": definition}


def _identity(extraction: Extraction, launch: Launch) -> object:
    """The same for launches that surely have the same program, as the layers of a model do."""
    eqn = launch.eqn
    integers = [
        a for a, atom in zip(launch.args, eqn.invars, strict=True) if compat.is_ref(atom.aval) or is_followed(atom.aval)
    ]
    params = tuple(id(value) for value in eqn.params.values())
    made = filter(None, (blanks.becomes(launch.frame, eqn, position) for position in range(len(eqn.invars))))
    uses = [extraction.uses.of(*place) for place in (*((launch.frame, v) for v in eqn.outvars), *made)]
    blank = tuple(blanks.is_blank(launch.frame, atom, eqn) for atom in eqn.invars)
    filled = tuple(blanks.is_filled_later(launch.frame, variable) for variable in eqn.outvars if any(blank))
    return (
        params,
        *integers,
        *uses,
        blank,
        filled,
        *launch.read,
        launch.conditions,
        launch.platform,
        id(launch.named_axes),
    )


def _bodies(eqn: Any) -> Iterator[tuple[str, Any, Any]]:
    is_call = eqn.primitive.name == "pallas_call"
    for mesh, jaxpr in [(None, eqn.params["jaxpr"])] if is_call else compat.mesh_programs(eqn):
        # A map over warps is part of a kernel, and is found alone only if tracing that kernel failed.
        if type(mesh).__name__ != "WarpMesh":
            yield eqn.params.get("name") or function_name(jaxpr), mesh, jaxpr


def _translation(extraction: Extraction, launch: Launch, name: str, mesh: Any, jaxpr: Any) -> Translation:
    return PallasCall(extraction, launch, name) if mesh is None else MeshKernel(extraction, launch, name, mesh, jaxpr)


def _results(extraction: Extraction, launch: Launch) -> list[Array | None]:
    def translation() -> Translation | None:
        if len(bodies := list(_bodies(launch.eqn))) != 1:
            return None
        kernel = _translation(extraction, launch, *bodies[0])
        # What is assumed of the function's arguments is assumed of every kernel. The rest would not reach a reader.
        general = {*extraction.arguments, *extraction.sizes.parameters}
        stated = (assumption for assumption, _ in kernel.document.assumptions)
        return kernel if all(each.kernel is None and general >= set(each.names) for each in stated) else None

    return results.of_kernel(launch.eqn, translation, extraction.tables)


def _translate(extraction: Extraction, launch: Launch, name: str, mesh: Any, jaxpr: Any) -> Keys:
    try:
        return _translation(extraction, launch, name, mesh, jaxpr).translate()
    except SpecError:
        raise
    except Exception as error:
        return _not_read(extraction, name, error, source.of_equation(launch.eqn))


def _not_read(extraction: Extraction, name: str, error: Exception, line: source.Line | None) -> Keys:
    """JAX's internals change often. That must neither hide other kernels nor stop a script that is being watched."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    reason = f"could not read this with JAX {compat.VERSION}: {error!r}, in `{place.name}`"
    return only_a_note(extraction, name, Note(name, "ref-bounds", reason, line, kind="internal"))


def only_a_note(extraction: Extraction, name: str, note: Note) -> Keys:
    """For a kernel that was not read at all. No rule is waived, since that would leave it looking proved."""
    note = note._replace(line=note.line or source.of_caller())
    document = Document(name, "tpu", note.line, extraction.sizes)
    document.notes.append(note)
    return document.finish({}, {})
