"""What translating any kind of launch involves: naming its tables, reading its body, and writing the result."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gridproof._arrays import constant
from gridproof._arrays.array import Array, Concrete, Index, unknown_table
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._body import control, invariants, loops, memory, mosaic_gpu, pipeline, unrolled
from gridproof._body.interpreter import Axis, Interpreter, at
from gridproof._body.record import Note, Record, Site, Value
from gridproof._body.scope import is_wide, maybe
from gridproof._body.views import Buffer
from gridproof._devices import Device
from gridproof._host.launch import Cell, HostValue, Launch, as_array
from gridproof._jax import compat, source
from gridproof._jax.names import fresh
from gridproof._kernel import features
from gridproof._kernel.pipelines import pipeline_spec
from gridproof._native import SpecError
from gridproof._spec.assumptions import Assumptions
from gridproof._spec.document import Document, Keys, Setting, source_keys
from gridproof._spec.placement import Inexpressible
from gridproof._spec.sites import Prover, site_keys
from gridproof._terms import build, text
from gridproof._terms.term import Table, Term, Variable, tables

_HANDLERS = {**control.HANDLERS, **loops.HANDLERS, **memory.HANDLERS, **mosaic_gpu.HANDLERS, **pipeline.HANDLERS}


@dataclass
class Program:
    """What all the launches of one traced function share."""

    device: Device | None
    #: The rules that the caller waives.
    allow: Sequence[str]
    assumptions: Assumptions = field(default_factory=lambda: Assumptions(()))
    sizes: Sizes = field(default_factory=Sizes)
    #: Its integer arguments, by name.
    arguments: dict[str, HostValue] = field(default_factory=dict)


def mark_outputs(inputs: Sequence[Value], outputs: Sequence[Value], aliases: Mapping[int, int]) -> None:
    sources = {output: inputs[position] for position, output in aliases.items()}
    for number, output in enumerate(outputs):
        if isinstance(output, Buffer):
            output.blank = number not in sources
            output.alias = same if isinstance(same := sources.get(number), Buffer) else None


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


class Translation:
    def __init__(self, program: Program, launch: Launch, name: str, target: str) -> None:
        self.program, self.launch, self.sizes = program, launch, program.sizes
        self.setting = Setting(name, target, source.of_equation(launch.eqn), program.sizes)
        self.setting.naming.keep_for_the_user([*program.arguments, *self.sizes.parameters])
        for atom in (*launch.eqn.invars, *launch.eqn.outvars):
            self.sizes.shape(getattr(atom.aval, "shape", ()))
        #: A SparseCore has the TPU's block and bounds rules, and none of the TensorCore's own.
        self.sparse_core = False
        self.document = Document(self.setting)
        self.named_axes: dict[Hashable, Axis] = dict(launch.named_axes)
        self.cluster_names: dict[Hashable, str] = {}
        #: The axes that `program_id` counts.
        self.visible_grid: list[Axis] = []
        self.record = Record(frozenset())
        self._prove = Prover(self.setting)

    def integers(self, operands: Mapping[str, tuple[HostValue, Any]], needed: Sequence[str]) -> dict[str, Array]:
        """The contents of the integer operands, each given with its type. Those in `needed` will surely be read."""
        values = {name: value.value if isinstance(value, Cell) else value for name, (value, _) in operands.items()}
        constant.compute(value for name in needed if isinstance(value := values[name], Constant))
        found = {name: as_array(value, aval, self.sizes) for name, (value, aval) in operands.items()}
        arrays = {name: array for name, array in found.items() if array is not None}
        named = {**{name: values[name] or array for name, array in arrays.items()}, **self.program.arguments}
        self.setting.naming.keep_for_the_user(arrays)
        known = {name: table for name, table in self.sizes.parameters.items() if name not in arrays}
        for name in (name for name in arrays if self.program.assumptions.mention(f"{name}_source")):
            sources = self.setting.naming.sources(arrays[name], name).items()
            named = {source: Array.of_table(table, "int32") for source, table in sources if table.unfollowed} | named
        for assumption in self.program.assumptions.about(self.setting.name, [*named, *known]):
            for name in (name for name in assumption.names if name not in known):
                known[name], array = self._table_for(name, named[name])
                self.setting.naming.stated.add(known[name])
                self.setting.naming.claim(known[name], known[name].name or name)
                if name in arrays and name not in self.program.arguments:
                    array.concrete, arrays[name] = arrays[name].concrete, array
            self.setting.assumptions.append((assumption, {name: known[name] for name in assumption.names}))
        self._refuse_contradictions()
        self._assume_launched()
        for name, value in values.items():
            if isinstance(value, Constant) and name in arrays and not value.concrete and value.aval.shape:
                arrays[name] = _labelled(arrays[name], name, value)
        return {name: self.setting.naming.watch(array, name) for name, array in arrays.items()}

    def _refuse_contradictions(self) -> None:
        """Before anything is proved from them: an impossible assumption would prove every invariant."""
        given = [value.table for value in self.program.arguments.values() if isinstance(value, Array) and value.table]
        symbolic = [t for t in given if t.distinct or any(end and end.value is None for end in (t.min, t.max))]
        stated = self.setting.assumptions or symbolic or self.sizes.facts
        if stated and (refusal := Document(self.setting).refusal([*symbolic, *self.sizes.parameters.values()])):
            raise SpecError(refusal)

    def _assume_launched(self) -> None:
        """Takes each test around the launch as a fact. One that is not followed, or never holds, leaves a doubt."""
        setting = self.setting
        for term, doubt, concrete, _ in self.launch.conditions:
            if term is build.TRUE:
                continue
            setting.naming.concrete |= {each.name: each for each in concrete}
            if term is None or term is build.FALSE or not text.fits_a_size(term) or is_wide(term):
                setting.doubt = doubt
                continue
            setting.facts.append(term)
            if Document(setting).refusal():
                setting.facts.pop()
                setting.doubt = doubt
            elif any(table.unfollowed for table in tables(term)):
                setting.doubt = doubt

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
        return build.read(Table((), name, unfollowed="is computed in too many steps to write out"))

    def axis(self, axes: dict[Variable, Term], name: str, size: Term, key: Hashable | None = None) -> Axis:
        """Adds an axis to the grid or the cluster. `key` is what `axis_index` calls it."""
        variable = Variable(name)
        axes[variable] = size
        self.setting.naming.claim(variable, name)
        if key is not None:
            self.named_axes[key] = build.var(variable), size
        return build.var(variable), size

    def read_body(self, jaxpr: Any, run: Callable[[Interpreter], None]) -> None:
        """Reads it again if it turns out to write a table that was taken as fixed, or to need all of 64 bits."""
        changing, overflowing = compat.written_refs(jaxpr), frozenset[object]()
        self._jaxpr = jaxpr
        while True:
            self.record = record = Record(changing, overflowing=overflowing)
            target, axes = self.setting.target, self.named_axes
            target = "sparse_core" if self.sparse_core else target
            run(Interpreter(target, self.sizes, record, _HANDLERS, self.visible_grid, axes, self.cluster_names))
            record.changing = changing = changing | record.written()
            if record.trusted & record.written():
                continue
            self._prove = Prover(self.setting)
            record.sites = unrolled.rolled_up(record.sites)
            invariants.establish(record, self._prove)
            if not (failed := self._overflowing()):
                return
            overflowing |= failed

    def _overflowing(self) -> set[object]:
        # Whether a result fits is open if an argument may not, but that matters only if an index uses the result.
        claims = self.record.no_overflow
        wide = {eqn for eqn, claim in claims if is_wide(claim.condition)}
        rest = [(eqn, claim) for eqn, claim in claims if eqn not in wide]
        answers = self._prove([claim for _, claim in rest])
        return wide | {eqn for (eqn, _), holds in zip(rest, answers, strict=True) if not holds}

    def finish(self, keys: Keys, *, compared: Callable[[Buffer], bool] = lambda _: True) -> list[Keys]:
        """The kernel's spec, then one for each pipeline. The stores to `compared` buffers are checked for races."""
        record, document, prove = self.record, self.document, self._prove
        others = [spec for each in record.pipelines if (spec := pipeline_spec(self.setting, record, each, prove))]
        stores = self._comparable([site for site in record.sites if site.writes and compared(site.writes)])
        needed = [site for site in record.sites if not site.trivial]
        for site in needed or (record.sites if not any(document.sections.values()) else []):
            self._add_site(site, site.writes if site in stores else None)
        for shape, line in record.values.items():
            sizes = document.shape(shape)
            document.add("values", f"value {sizes}", {"shape": sizes, **source_keys(line)})
        for note in record.notes:
            document.note(note)
        for note in features.unchecked_pipelines(self._jaxpr):
            document.note(note)
        document.wide |= bool(self._overflowing()) or prove.wide
        if not any(document.sections.values()):
            document.add("accesses", "nothing", {"shape": []})
        return [document.finish({**keys, "does": features.of_kernel(self._jaxpr, self.launch.eqn)}), *others]

    def _add_site(self, site: Site, writes: Buffer | None) -> None:
        name = f"{site.name}:{site.line.number}" if site.line else site.name
        if writes and self.record.waits:
            wait = self.record.waits[0]
            reason = f"the `{wait.primitive.name}`{at(wait)} may put the programs' stores in order"
            site = replace(site, scope=(*site.scope, maybe(reason)))
        try:
            entry = site_keys(self.document, site)
        except Inexpressible as why:
            rules = [
                "barrier-bounds" if site.section == "barriers" else "ref-bounds",
                *["parallel-race"] * bool(writes),
            ]
            self.record.notes += [Note(name, rule, f"gridproof cannot check this: {why}", site.line) for rule in rules]
            return
        if writes:
            entry |= {"writes": writes.name, **({"allow": ["parallel-race"]} if writes.unread else {})}
        else:
            entry.pop("atomic", None)
        self.document.add(site.section, name, entry)

    def _comparable(self, stores: list[Site]) -> set[Site]:
        """Stores are compared index by index, so all those to one array must see it under one shape."""
        views: dict[Buffer | None, set[object]] = {}
        for site in stores:
            views.setdefault(site.writes, set()).add((site.name, site.shape))
        for buffer in (buffer for buffer, seen in views.items() if buffer and len(seen) > 1 and not buffer.unread):
            reason = f"`{buffer.name}` is stored to under more than one shape, which gridproof does not compare"
            self.record.notes.append(Note(buffer.name, "parallel-race", reason, self.setting.line))
        for buffer in self.record.stores:
            if buffer.alias in self.record.stores and buffer.shared and not buffer.unread:
                reason = f"`{buffer.name}` is also stored to through the input that it aliases"
                self.record.notes.append(Note(buffer.name, "parallel-race", reason, self.setting.line))
        return {site for site in stores if len(views[site.writes]) == 1}
