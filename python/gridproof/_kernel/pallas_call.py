"""Translates a `pallas_call`: its grid, its BlockSpecs and its body."""

from typing import Any

from gridproof._arrays.array import Array
from gridproof._body import index_maps, scopes
from gridproof._body.evaluator import Value
from gridproof._code.statements import call
from gridproof._code.transcript import Note, Operand
from gridproof._host.launch import Launch
from gridproof._jax import compat, source
from gridproof._jax.names import fresh, given_names
from gridproof._kernel import back_ends, fit
from gridproof._kernel.translation import Extraction, Translation, distinct_names
from gridproof._native import SpecError
from gridproof._spec.document import Keys


class PallasCall(Translation):
    def __init__(self, extraction: Extraction, launch: Launch, name: str) -> None:
        platform = launch.platform or (extraction.device.platform if extraction.device else None)
        super().__init__(extraction, launch, name, back_ends.target(launch.eqn, platform), launch.eqn.params["jaxpr"])
        self.params, self.mapping = launch.eqn.params, launch.eqn.params["grid_mapping"]
        self.jaxpr, mapping = self.params["jaxpr"], self.mapping
        #: How many refs the kernel closes over. They come before all its arguments.
        self.closed = len(compat.binders(self.jaxpr)) - len(compat.opened(self.jaxpr).invars)
        self.names = self._ref_names()

        given = list(zip(launch.args, (atom.aval for atom in launch.eqn.invars), strict=True))[self.closed :]
        dynamic = [axis for axis, size in enumerate(mapping.grid) if compat.is_dynamic_bound(size)]
        self.bounds = {axis: fresh(f"grid_size_{axis}", [*self.names, *extraction.arguments]) for axis in dynamic}
        bounds = list(self.bounds.values())
        passed = dict(zip([*bounds, *self.names], given, strict=False))
        self.contents = self.integers(passed, list(passed)[: len(bounds) + mapping.num_index_operands])
        self.axes = [self._grid_axis(axis, name) for axis, name in enumerate(self._axis_names())]
        self.position.grid = [axis for number, axis in enumerate(self.axes) if number not in mapping.vmapped_dims]

    def _ref_names(self) -> list[str]:
        mapping = self.mapping
        counts = {"table": mapping.num_index_operands, "input": mapping.num_inputs, "output": mapping.num_outputs}
        defaults = [f"{kind}_{number}" for kind, count in counts.items() for number in range(count)]
        return distinct_names(given_names(self.jaxpr)[self.closed :], defaults)

    def _axis_names(self) -> list[str]:
        """From an index map that the user wrote, which does not have the axes that `vmap` adds."""
        mapping = self.mapping
        own = [axis for axis in range(len(mapping.grid)) if axis not in mapping.vmapped_dims]
        names = {axis: "batch" for axis in mapping.vmapped_dims}
        for block in mapping.block_mappings:
            if source.of_function(block.index_map_jaxpr):
                given = given_names(block.index_map_jaxpr)[: len(mapping.grid)]
                names = {axis: name for axis, name in enumerate(given) if name and axis in own} | names
        return [names.get(axis, f"i{axis}") for axis in range(len(mapping.grid))]

    def _grid_axis(self, axis: int, name: str) -> tuple[Any, Any]:
        size, bound = self.mapping.grid[axis], self.bounds.get(axis)
        term = self.grid_size(bound, self.contents[bound]) if bound else self.sizes.term(size)
        return self.axis(self.document.grid, name, term, compat.grid_names(self.mapping)[axis])

    def translate(self) -> Keys:
        mapping, binders, body = self.mapping, compat.binders(self.jaxpr), self.body
        closed = [body.ref(f"ref_{n}", v, space="global", given=True) for n, v in enumerate(binders[: self.closed])]
        named = zip(self.names, binders[self.closed :], strict=False)
        refs = [body.ref(name, variable, given=True, contents=self.contents.get(name)) for name, variable in named]
        tables, blocks = refs[: mapping.num_index_operands], refs[mapping.num_index_operands :]
        self.mark_blanks(refs, self.launch.eqn.invars[self.closed + len(self.bounds) :])
        self.mark_outputs(refs, blocks[mapping.num_inputs :], dict(self.params["input_output_aliases"]))
        step: list[Value] = [*(Array.scalar(index) for index, _ in self.axes), *tables]
        for position, (block, block_mapping) in enumerate(zip(blocks, mapping.block_mappings, strict=True)):
            if self.document.target == "triton":
                block.space = None
            keys = {"aliased": block.alias is not None and block.given}
            keys |= self._on_a_tpu(position, block.hint) if self.document.target == "tpu" else {}
            operand = Operand(block.hint, block_mapping, block, block.output, self.document.line, keys=keys)
            index_maps.read(body, operand, step)
            body.out.transcript.operands.append(operand)
        for ref in (each for each in refs if each.blank and not each.given and each.space != "global"):
            # A block is always fetched, so this is the nearest that a program can say.
            body.out.do(self.launch.eqn, call("write", ref), steering=(), into=ref)
        with body.out.lifetime():
            # Only on a TPU does scratch last from one step to the next.
            allocate = scopes.last_arguments if self.document.target == "tpu" else scopes.scratch
            body.run(self.jaxpr, [*closed, *refs, *allocate(body, self.jaxpr, mapping.num_scratch_operands)])
        return self.finish(self._launch_keys(), self.jaxpr)

    def _on_a_tpu(self, position: int, name: str) -> Keys:
        """The keys of the operand at this position. It also notes a form that only `emit_pipeline` takes."""
        eqn, mapping, own = self.launch.eqn, self.mapping, self.mapping.block_mappings[position]
        is_windowed = mapping.grid and not own.has_trivial_window()
        if is_windowed and isinstance(getattr(own.pipeline_mode, "buffer_count", 0), tuple):
            message = f"`{name}` has a pair of buffer counts, which only `emit_pipeline` takes"
            self.document.notes.append(Note(name, "tpu-buffering", message, self.document.line, "rejected"))
        if is_windowed and any(fit.may_fold_to_one_step(self.axes[axis][1]) for axis in self.bounds):
            reason = "the compiler does not know the size of a dynamic grid, and may give this block two buffers"
            self.document.notes.append(Note(name, "vmem", reason, self.document.line, kind="optional"))
        arrays = [*eqn.invars[len(eqn.invars) - mapping.num_inputs :], *eqn.outvars]
        is_fused = position < mapping.num_inputs and any(fit.option(self.launch, "allow_input_fusion") or ())
        return {"resident": fit.may_be_resident(self.launch, arrays[position], own, is_fused=is_fused)}

    def _launch_keys(self) -> Keys:
        mapping, params, line = self.mapping, self.params["compiler_params"], self.document.line
        given = getattr(params, "dimension_semantics", None)
        semantics = [str(getattr(each, "value", each)) for each in given or ["arbitrary"] * len(self.position.grid)]
        if self.document.target == "triton":
            if mapping.num_index_operands or mapping.num_scratch_operands or mapping.num_dynamic_grid_bounds:
                message = "Triton has no scalar prefetch, scratch buffers or dynamic grids"
                self.document.notes.append(Note("grid", "triton-features", message, line, "rejected"))
            return {"vmapped": len(mapping.vmapped_dims)} if mapping.vmapped_dims else {}
        if self.document.target == "mosaic_gpu":
            if "sequential" not in semantics:
                return {}
            reason = "gridproof does not follow the sequential axes of a Mosaic GPU `pallas_call`"
            self.document.notes.append(Note("grid", "revisit", reason, line))
            return {"allow": ["parallel-race"]}
        if len(semantics) != len(self.position.grid):
            raise SpecError(
                f"{line}: `dimension_semantics` has {len(semantics)} entries, "
                f"but the grid of `{self.document.name}` has rank {len(self.position.grid)}"
            )
        for axis in sorted(mapping.vmapped_dims):
            semantics.insert(axis, "parallel")
        axes = zip(self.document.grid, semantics, strict=True)
        cores = [self.document.naming[axis] for axis, each in axes if each.endswith("core_parallel")]
        semantics = [each.removeprefix("sub").removeprefix("core_") for each in semantics]
        core = getattr(getattr(params, "kernel_type", None), "name", "TC")
        return {"dimension_semantics": semantics, "core_axes": cores, "sparse_core": core != "TC"}
