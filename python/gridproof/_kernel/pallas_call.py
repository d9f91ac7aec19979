"""Translates a `pallas_call`: its grid, its BlockSpecs and its body."""

from typing import Any

from gridproof._arrays.array import Array
from gridproof._body import blocks
from gridproof._body.control import allocate
from gridproof._body.interpreter import Interpreter
from gridproof._body.record import Block, Note, Value
from gridproof._body.views import Buffer
from gridproof._host.launch import Launch
from gridproof._jax import compat, source
from gridproof._jax.names import fresh, given_names
from gridproof._kernel import features
from gridproof._kernel.translation import Program, Translation, distinct_names, mark_outputs
from gridproof._native import SpecError
from gridproof._spec.document import Keys
from gridproof._spec.operands import CONTENT_RULES, add_operand


def _target(eqn: Any, platform: str | None) -> str:
    """Without compiler parameters, JAX picks the back end by the device. Without a device, the kernel has to tell."""
    if named := compat.backend_of(eqn.params["compiler_params"]):
        return named
    used = set(features.back_ends(eqn.params["jaxpr"]))
    if platform == "tpu" or (not platform and "tpu" in used):
        return "tpu"
    return "mosaic_gpu" if "mosaic_gpu" in used else "triton" if platform or "triton" in used else "tpu"


class PallasCall(Translation):
    def __init__(self, program: Program, launch: Launch, name: str) -> None:
        platform = launch.platform or (program.device.platform if program.device else None)
        super().__init__(program, launch, name, _target(launch.eqn, platform))
        core = getattr(launch.eqn.params["compiler_params"], "kernel_type", None)
        self.sparse_core = getattr(core, "name", "TC") != "TC"
        self.params, self.mapping = launch.eqn.params, launch.eqn.params["grid_mapping"]
        self.jaxpr, mapping = self.params["jaxpr"], self.mapping
        #: How many refs the kernel closes over. They come before all its arguments.
        self.closed = len(compat.binders(self.jaxpr)) - len(compat.opened(self.jaxpr).invars)
        self.names = self._ref_names()
        self.operands: list[tuple[Buffer, Block]] = []

        given = list(zip(launch.args, (atom.aval for atom in launch.eqn.invars), strict=True))[self.closed :]
        dynamic = [axis for axis, size in enumerate(mapping.grid) if compat.is_dynamic_bound(size)]
        self.bounds = {axis: fresh(f"grid_size_{axis}", [*self.names, *program.arguments]) for axis in dynamic}
        bounds = list(self.bounds.values())
        passed = dict(zip([*bounds, *self.names], given, strict=False))
        self.contents = self.integers(passed, list(passed)[: len(bounds) + mapping.num_index_operands])
        self.axes = [self._grid_axis(axis, name) for axis, name in enumerate(self._axis_names())]
        self.visible_grid = [axis for number, axis in enumerate(self.axes) if number not in mapping.vmapped_dims]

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
        return self.axis(self.setting.grid, name, term, compat.grid_names(self.mapping)[axis])

    def _run(self, body: Interpreter) -> None:
        mapping, binders = self.mapping, compat.binders(self.jaxpr)
        closed = [body.buffer(f"ref_{number}", variable) for number, variable in enumerate(binders[: self.closed])]
        buffers = [body.buffer(name, v) for name, v in zip(self.names, binders[self.closed :], strict=False)]
        aliased = dict(self.params["input_output_aliases"])
        for position, buffer in enumerate(buffers):
            buffer.contents = None if position in aliased else self.contents.get(buffer.name)
        tables, operands = buffers[: mapping.num_index_operands], buffers[mapping.num_index_operands :]
        step: list[Value] = [*(Array.scalar(index) for index, _ in self.axes), *tables]
        mark_outputs(buffers, operands[mapping.num_inputs :], aliased)
        self.operands = []
        for position, (buffer, block_mapping) in enumerate(zip(operands, mapping.block_mappings, strict=True)):
            block = blocks.read_map(body, buffer.name, block_mapping, step, self.setting.line)
            self._place(body, buffer, block, position - mapping.num_inputs)
            self.operands.append((buffer, block))
        body.run(self.jaxpr, [*closed, *buffers, *allocate(body, self.jaxpr, mapping.num_scratch_operands)])

    def _place(self, body: Interpreter, buffer: Buffer, block: Block, output: int) -> None:
        """`output` is its number among the outputs, and negative for an input."""
        target = self.setting.target
        buffer.window = blocks.window(body, block)
        buffer.unread = output >= 0 and not self.launch.read[output]
        buffer.shared = buffer.window is not None and (target == "triton" or buffer.space == "gmem")
        # A block that overhangs is padded with garbage, except on Triton, where that is out of bounds.
        if buffer.window is None or not (target == "triton" or blocks.never_overhangs(block.mapping)):
            buffer.contents = None

    def translate(self) -> list[Keys]:
        self.read_body(self.jaxpr, self._run)
        keys, first_output = self._launch_keys(), self.mapping.num_inputs
        aliased = {first_output + output for _, output in self.params["input_output_aliases"]}
        compared = {buffer for buffer, _ in self.operands if self._stores_selectively(buffer)}
        for position, (buffer, block) in enumerate(self.operands):
            own: Keys = {"aliased": position in aliased, "stores_checked": buffer in compared}
            own = own | {"allow": CONTENT_RULES if buffer.unread else []} if position >= first_output else {}
            shape = self.sizes.shape(block.mapping.array_aval.shape)
            add_operand(self.document, buffer.name, block, shape, output=position >= first_output, keys=own)
        return self.finish(keys, compared=compared.__contains__)

    def _stores_selectively(self, buffer: Buffer) -> bool:
        """Whether programs might share a block of it and still not collide."""
        outputs = [each for each, _ in self.operands[self.mapping.num_inputs :]]
        stores = [site for site in self.record.sites if site.writes is buffer]
        whole = all((s.name, len(s.chain)) == (buffer.name, 1) and not s.scope and not s.keys for s in stores)
        by_block = whole and stores and not self.record.waits
        return buffer.shared and (buffer not in outputs or buffer.space == "gmem" or not by_block)

    def _launch_keys(self) -> Keys:
        mapping, params, line = self.mapping, self.params["compiler_params"], self.setting.line
        given = getattr(params, "dimension_semantics", None)
        semantics = [str(getattr(each, "value", each)) for each in given or ["arbitrary"] * len(self.visible_grid)]
        if self.setting.target == "triton":
            if mapping.num_index_operands or mapping.num_scratch_operands or mapping.num_dynamic_grid_bounds:
                message = "Triton has no scalar prefetch, scratch buffers or dynamic grids"
                self.record.notes.append(Note("grid", "triton-features", message, line, "rejected"))
            return {"vmapped": len(mapping.vmapped_dims)} if mapping.vmapped_dims else {}
        if self.setting.target == "mosaic_gpu":
            if "sequential" not in semantics:
                return {}
            reason = "gridproof does not follow the sequential axes of a Mosaic GPU `pallas_call`"
            self.record.notes.append(Note("grid", "revisit", reason, line))
            return {"allow": ["parallel-race"]}
        if len(semantics) != len(self.visible_grid):
            raise SpecError(
                f"{line}: `dimension_semantics` has {len(semantics)} entries, "
                f"but the grid of `{self.setting.name}` has rank {len(self.visible_grid)}"
            )
        semantics = [each.removeprefix("sub").removeprefix("core_") for each in semantics]
        for axis in sorted(mapping.vmapped_dims):
            semantics.insert(axis, "parallel")
        return {"dimension_semantics": semantics}
