"""Translates one program of a `core_map` or `mpmd_map`. Its mesh is the grid, and it has no BlockSpecs."""

from typing import Any

from gridproof._body.control import allocate
from gridproof._body.interpreter import Interpreter
from gridproof._body.record import Note, Value
from gridproof._body.scope import Ranged
from gridproof._host.launch import Launch
from gridproof._jax import compat
from gridproof._jax.names import given_names
from gridproof._kernel.translation import Program, Translation, distinct_names, mark_outputs
from gridproof._spec.document import Keys
from gridproof._terms import build


class MeshKernel(Translation):
    def __init__(self, program: Program, launch: Launch, name: str, mesh: Any, jaxpr: Any) -> None:
        super().__init__(program, launch, name, compat.backend_of(mesh) or "tpu")
        self.mesh, self.jaxpr, self.on_gpu = mesh, jaxpr, self.setting.target == "mosaic_gpu"
        self.sparse_core = type(mesh).__name__.endswith("SubcoreMesh")
        self.names = self._ref_names()
        given = zip(launch.args, (atom.aval for atom in launch.eqn.invars), strict=True)
        self.contents = self.integers(dict(zip(self.names, given, strict=False)), [])
        for key, size in mesh.shape.items():
            hint, extent = key if isinstance(key, str) else "batch", self.sizes.term(size)
            if self.on_gpu and key == mesh.thread_name:
                self.named_axes[key] = build.var(Ranged(hint, stop=extent)), extent
            elif self.on_gpu and key in mesh.cluster_names:
                self.axis(self.setting.cluster, hint, extent, key)
                self.cluster_names[key] = self.setting.naming[list(self.setting.cluster)[-1]]
            else:
                self.visible_grid.append(self.axis(self.setting.grid, hint, extent, key))

    def _ref_names(self) -> list[str]:
        """For the operands and then the results. JAX's wrappers often hide the body's own names."""
        by_value = {id(value): name for name, value in self.program.arguments.items()}
        defaults = [by_value.get(id(arg), f"input_{number}") for number, arg in enumerate(self.launch.args)]
        defaults += [f"output_{number}" for number in range(len(self.launch.read))]
        return distinct_names(given_names(self.jaxpr), defaults)

    def _run(self, body: Interpreter) -> None:
        eqn, binders, inputs = self.launch.eqn, compat.binders(self.jaxpr), len(self.launch.args)
        aliased = dict(eqn.params.get("input_output_aliases", {}))
        # The program on another mesh may write any operand.
        alone = len(compat.mesh_programs(eqn)) == 1
        values: list[Value] = []
        for position, (name, variable) in enumerate(zip(self.names, binders, strict=False)):
            if not compat.is_ref(variable.aval):
                values.append(self.contents.get(name))
                continue
            buffer = body.buffer(name, variable)
            buffer.contents = self.contents.get(name) if alone and position not in aliased else None
            buffer.shared = self.on_gpu and not compat.is_extended(variable.aval.dtype)
            buffer.unread = position >= inputs and not self.launch.read[position - inputs]
            values.append(buffer)
        mark_outputs(values, values[inputs:], aliased)
        body.run(self.jaxpr, [*values, *allocate(body, self.jaxpr, len(binders) - len(values))])

    def translate(self) -> list[Keys]:
        self.read_body(self.jaxpr, self._run)
        if not self.on_gpu:
            return self.finish({"dimension_semantics": ["parallel"] * len(self.setting.grid)})
        params = self.launch.eqn.params["compiler_params"] or compat.default_gpu_params()
        keys = {"lowering": params.lowering_semantics.name.lower(), "num_threads": self.mesh.num_threads or 1}
        try:
            keys["smem_bytes"], keys["tmem_columns"] = compat.gpu_resources(self.mesh, params, self.jaxpr)
        except Exception as error:  # It is a private part of the lowering, which may refuse the kernel for any reason.
            reason = f"JAX could not add up the kernel's allocations: {error}"
            self.record.notes.append(Note("grid", "smem", reason, self.setting.line))
        return self.finish(keys)
