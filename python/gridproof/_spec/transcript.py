"""Writes a transcript as a program's `body`, `refs`, operands and pipelines."""

from collections.abc import Sequence

from gridproof._arrays.array import lanes
from gridproof._code.refs import Ref
from gridproof._code.slices import Slices
from gridproof._code.transcript import Transcript
from gridproof._spec import operands, refs
from gridproof._spec.body import BodyWriter
from gridproof._spec.document import Document, Keys, source_keys
from gridproof._terms.term import tables


def keys(document: Document, transcript: Transcript, results: Sequence[Ref]) -> Keys:
    """The integers in `results` matter as those in an index do."""
    slices, naming = Slices(transcript.statements), document.naming
    kept, used = slices.kept()
    maps = tuple(term for each in transcript.operands for term in (*each.index_terms(), *each.dropped))
    steering = slices.steering_refs(kept, maps, results)
    contents = {ref: ref.contents for ref in transcript.refs if ref in steering and ref.contents is not None}
    matters = {ref: ref.matters for ref in transcript.refs if ref.matters is not None}
    for array in (*contents.values(), *matters.values()):
        # Reading an operand is what names its tables, and they have first choice of a name.
        array.at(lanes(len(array.shape)))
    roots = [term for statement in slices.in_order(kept) for term in statement.terms(used)]
    visible = [*tables(*roots, *maps), *document.sizes.parameters.values()]
    naming.name_refs(transcript.refs, [*document.grid, *document.cluster, *visible])

    found: Keys = {"inputs": [], "outputs": []}
    declared = {ref: refs.keys(document, ref) for ref in transcript.refs}
    for operand in (each for each in transcript.operands if not operands.is_empty(each)):
        block = operand.block
        own: Keys = {
            "name": operand.name,
            "shape": document.shape(document.sizes.shape(operand.mapping.array_aval.shape)),
        }
        if block in contents:
            own["contents"] = refs.contents(document, contents.pop(block))
        if block in matters:
            own["matters"] = refs.function(document, matters.pop(block))
        if refs.is_implied(document, operand) and not any(ref.alias is block for ref in transcript.refs):
            del declared[block]
        else:
            own["ref"] = naming[block]
        entry = operands.keys(document, operand, [naming[axis] for axis in document.grid], own)
        found["outputs" if operand.output else "inputs"].append(entry)
    for ref, array in contents.items():
        declared[ref]["contents"] = refs.contents(document, array)
    for ref, array in matters.items():
        declared[ref]["matters"] = refs.function(document, array)

    writer = BodyWriter(document, kept, used, roots)
    body = "".join(f"{line}\n" for line in writer.block(transcript.statements))
    shapes = [(document.shape(shape), line) for shape, line in transcript.values.items()]
    values = [{"name": f"value {sizes}", "shape": sizes, **source_keys(line)} for sizes, line in shapes]
    document.notes += transcript.notes
    found |= {"refs": list(declared.values()), "pipelines": writer.pipelines, "values": values}
    return {"body": body, **found, "lines": [line.keys() for line in writer.lines]}
