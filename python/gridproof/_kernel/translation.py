"""What translating any kind of launch involves: naming its tables, reading its body, and writing the result."""

import abc
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gridproof._arrays import constant
from gridproof._arrays.array import Array, Axis, Concrete, Index, lanes, unknown_table
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._body import control, loops, memory, mosaic_gpu, pipeline, scopes, semaphores
from gridproof._body.evaluator import Position, Value
from gridproof._body.transcriber import Transcriber
from gridproof._code.refs import Ref
from gridproof._code.transcript import Note
from gridproof._devices import Device
from gridproof._host import blanks
from gridproof._host.launch import Cell, Frame, HostValue, Launch, as_array
from gridproof._host.tables import Tables
from gridproof._host.uses import Uses, everything
from gridproof._host.walk import Walk
from gridproof._jax import source
from gridproof._jax.names import fresh
from gridproof._jax.recognised import unrecognised
from gridproof._kernel import fit, surroundings
from gridproof._kernel.matters import Matters
from gridproof._spec import transcript
from gridproof._spec.assumptions import Assumptions
from gridproof._spec.document import Document, Keys
from gridproof._terms import build, text
from gridproof._terms.term import Table, Term, Variable, walk
from gridproof._waivers import Waivers

_FAMILIES = (control, loops, memory, mosaic_gpu, pipeline, scopes, semaphores)
_HANDLERS = {name: handler for family in _FAMILIES for name, handler in family.HANDLERS.items()}


@dataclass
class Extraction:
    """What all the launches of one traced function share."""

    device: Device | None
    waivers: Waivers
    assumptions: Assumptions = field(default_factory=lambda: Assumptions(()))
    sizes: Sizes = field(default_factory=Sizes)
    #: Its integer arguments, by name.
    arguments: dict[str, HostValue] = field(default_factory=dict)
    tables: Tables = field(default_factory=Tables)
    matters: Matters = field(default_factory=Matters)
    default_vmem_limit: int | None = None
    uses: Uses = field(init=False)

    def walk(self, results: Callable[[Launch], Sequence[Array | None]]) -> Walk:
        # `ids_source` names the last array before `ids` that is no plain expression, so that one must stay a table.
        own = Walk(self.sizes) if self.assumptions.mention_a_source() else Walk(self.sizes, self.tables, results)
        self.uses = Uses(self.sizes, own.enter)
        return own


def distinct_names(given: Sequence[str | None], defaults: Sequence[str]) -> list[str]:
    """One for each default. A name that the user gave is never taken by one that we make up."""
    names: list[str] = []
    for own, default in zip(given, defaults, strict=False):
        names.append(fresh(own, names) if own else fresh(default, [*names, *filter(None, given)]))
    return names


def _labelled(array: Array, name: str, constant: Constant) -> Array:
    """For a table that the function closes over or makes itself. It is computed only if it is read."""

    def element(index: Index) -> Term:
        term = array.at(index)
        if constant.value is not None and not labelled.concrete:
            labelled.concrete = frozenset([Concrete(name, constant.value)])
        return term

    labelled = Array(array.shape, array.dtype, element, array.depth)
    return labelled


class Translation(abc.ABC):
    def __init__(self, extraction: Extraction, launch: Launch, name: str, target: str, body: Any) -> None:
        self.extraction, self.launch, self.sizes = extraction, launch, extraction.sizes
        self.document = Document(name, target, source.of_launch(launch.eqn, body), self.sizes)
        self.document.naming.keep_for_the_user([*extraction.arguments, *self.sizes.parameters])
        for atom in (*launch.eqn.invars, *launch.eqn.outvars):
            self.sizes.shape(getattr(atom.aval, "shape", ()))
        self.position = Position([], dict(launch.named_axes), self.document.cluster_names, list(launch.named_axes))
        self.body = Transcriber(target, extraction.device, self.sizes, self.position, _HANDLERS)
        #: The ref of each result.
        self.outputs: list[Ref | None] = []
        #: Whether the program must also say what its int32 results are made from.
        self.for_results = False
        #: The variable of the caller's that each output becomes.
        self.becomes: dict[Ref, tuple[Frame, Any]] = {}
        self._operands: dict[str, Array] = {}

    @abc.abstractmethod
    def translate(self) -> Keys: ...

    def integers(self, operands: Mapping[str, tuple[HostValue, Any]], needed: Sequence[str]) -> dict[str, Array]:
        """The contents of the integer operands, each given with its type. Those in `needed` will surely be read."""
        values = {name: value.value if isinstance(value, Cell) else value for name, (value, _) in operands.items()}
        constant.compute(value for name in needed if isinstance(value := values[name], Constant))
        found = {name: as_array(value, aval, self.sizes) for name, (value, aval) in operands.items()}
        arrays = {name: array for name, array in found.items() if array is not None}
        named = {**{name: values[name] or array for name, array in arrays.items()}, **self.extraction.arguments}
        self.document.naming.keep_for_the_user(arrays)
        known = {name: table for name, table in self.sizes.parameters.items() if name not in arrays}
        for name in (name for name in arrays if self.extraction.assumptions.mention(f"{name}_source")):
            sources = self.document.naming.sources(arrays[name], name).items()
            named = {source: Array.of_table(table, "int32") for source, table in sources if table.unfollowed} | named
        for assumption in self.extraction.assumptions.about(self.document.name, [*named, *known]):
            for name in (name for name in assumption.names if name not in known):
                known[name], array = self._table_for(name, named[name])
                self.document.naming.stated.add(known[name])
                self.document.naming.claim(known[name], known[name].name or name)
                if name in arrays and name not in self.extraction.arguments:
                    array.concrete, arrays[name] = arrays[name].concrete, array
            self.document.assumptions.append((assumption, {name: known[name] for name in assumption.names}))
        for name, value in values.items():
            if isinstance(value, Constant) and name in arrays and not value.concrete and value.aval.shape:
                arrays[name] = _labelled(arrays[name], name, value)
            elif name in arrays and isinstance(value, Array):
                arrays[name] = self.extraction.tables.summarised(arrays[name])
        self._operands = {name: self.document.naming.watch(array, name) for name, array in arrays.items()}
        return self._operands

    def _table_for(self, name: str, value: HostValue) -> tuple[Table, Array]:
        """An assumption needs a table to speak of, and an array that is worked out from others has none."""
        array = value.computed if isinstance(value, Constant) else value
        assert isinstance(array, Array)
        if array.table is not None:
            return array.table, array
        if isinstance(value, Constant):
            number = build.const(build.wrap(int(value.value)))
            return Table((), name, number, number, unsigned=array.dtype == "uint32"), array
        own = unknown_table(array.shape, array.dtype, unfollowed="is computed from other values")
        return self._table_for(name, own)

    def grid_size(self, name: str, bound: Array) -> Term:
        size = bound.at()
        if text.fits_a_size(size):
            return build.unary("traced", size) if (size.value or 0) < 0 else size
        return build.read(Table((), name, unfollowed="is computed in too many steps to write out, or in 64 bits"))

    def axis(self, axes: dict[Variable, Term], name: str, size: Term, key: Hashable | None = None) -> Axis:
        """Adds an axis to the grid or the cluster. `key` is what `axis_index` calls it."""
        variable = Variable(name)
        axes[variable] = size
        self.document.naming.claim(variable, name)
        if key is not None:
            self.position.named_axes[key] = build.var(variable), size
        return build.var(variable), size

    def mark_blanks(self, refs: Sequence[Value], operands: Sequence[Any]) -> None:
        for ref, atom in zip(refs, operands, strict=False):
            if (
                isinstance(ref, Ref)
                and ref.kind == "data"
                and blanks.is_blank(self.launch.frame, atom, self.launch.eqn)
            ):
                ref.given, ref.contents, ref.blank = False, None, True

    def mark_outputs(self, inputs: Sequence[Value], outputs: Sequence[Value], aliases: Mapping[int, int]) -> None:
        """The other name of an aliased input may change it at any time, so its contents are not given."""
        sources = {output: inputs[position] for position, output in aliases.items()}
        self.outputs = [output if isinstance(output, Ref) else None for output in outputs]
        for number, output in enumerate(outputs):
            if isinstance(output, Ref):
                output.output, output.kept, output.given = True, self.launch.read[number], number in sources
                self.becomes[output] = self.launch.frame, self.launch.eqn.outvars[number]
                if isinstance(same := sources.get(number), Ref):
                    output.alias, same.contents = same, None
                    if same.blank:
                        output.given = same.given = blanks.is_filled_later(*self.becomes[output])

    def _named(self, name: str) -> Array | None:
        if (value := self.extraction.arguments.get(name)) is None:
            size = self.sizes.parameters.get(name)
            return self._operands.get(name) or (Array.of_table(size, "int32") if size else None)
        array = value.array if isinstance(value, Constant) else value
        return self.document.naming.watch(array, name) if isinstance(array, Array) else None

    def _note_what_matters(self, output: Ref, frame: Frame, variable: Any) -> None:
        extraction, shape = self.extraction, self.sizes.shape(variable.aval.shape)
        stated = extraction.matters.of(self.document.name, output.hint, shape, self._named, extraction.tables)
        if output.kept and (use := stated or extraction.uses.of(frame, variable)) is not everything:
            used = use(lanes(len(shape)))
            if used is not build.TRUE and build.WIDE not in walk([used]):
                output.matters = Array(shape, bool, use)
                self.document.naming.concrete |= {each.name: each for each in frame.outermost().concrete}

    def finish(self, keys: Keys, jaxpr: Any) -> Keys:
        # What comes after a kernel is not known yet when a later one asks for its results.
        for output, place in () if self.for_results else self.becomes.items():
            self._note_what_matters(output, *place)
        device = self.extraction.device
        keys["cores"] = device.num_cores if device and device.platform == self.document.target == "tpu" else None
        keys |= fit.launch_keys(self.launch, self.document.target, device, self.extraction.default_vmem_limit)
        if self.document.target == "tpu":
            self.document.notes += fit.notes(self.launch, jaxpr, self.body.out.transcript, self.document.line)
        surroundings.note_what_is_unseen(self.launch, self.document.target, self.body.out)
        has_peers = self.body.out.transcript.has_peers
        devices = [index for index, _ in self.launch.named_axes.values() if has_peers]
        results = [ref for ref in self.outputs if ref and self.for_results and ref.aval.dtype == "int32"]
        body = transcript.keys(self.document, self.body.out.transcript, results)
        keys["devices"] = [self.document.size(index) for index in devices]
        found = self.document.finish(keys | {"launched_if": self._conditions()}, body)
        return self._with_devices(found) if devices else found

    def _with_devices(self, keys: Keys) -> Keys:
        """Only a finished document knows all its tables."""
        naming, declared = self.document.naming, list(self.document.declared().values())
        if own := [naming[table] for table in surroundings.per_device(self.launch, declared)]:
            keys["per_device"] = own
        if not surroundings.has_entry_barrier(self.launch, self.body.out.transcript):
            keys["entry_barrier"] = False
        return keys

    def _conditions(self) -> list[Keys]:
        document, found = self.document, list[Keys]()
        for term, doubt, concrete, _ in self.launch.conditions:
            if term is not build.TRUE:
                document.naming.concrete |= {each.name: each for each in concrete}
                test = {"test": document.inline(term)} if term and text.fits_a_size(term) else {}
                found.append({**test, "reason": doubt})
        if strange := unrecognised(self.launch.eqn):
            # It may change which steps run or what they see, so neither a proof nor a fault can be relied on.
            reason = f"gridproof does not know {strange}"
            document.notes.append(Note("grid", "block-bounds", reason, document.line))
            found.append({"reason": reason})
        return found
