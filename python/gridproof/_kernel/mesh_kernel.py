"""Translates one program of a `core_map` or `mpmd_map`. Its mesh is the grid, and it has no BlockSpecs."""

import contextlib
from typing import Any

from gridproof._body import scopes
from gridproof._body.evaluator import Value
from gridproof._code.refs import Ref
from gridproof._code.statements import Local, Statement, call
from gridproof._code.transcript import Note
from gridproof._host import blanks
from gridproof._host.launch import Launch
from gridproof._jax import compat, source
from gridproof._jax.names import given_names, identifier
from gridproof._kernel.translation import Extraction, Translation, distinct_names
from gridproof._spec.document import Keys
from gridproof._terms import build


class MeshKernel(Translation):
    def __init__(self, extraction: Extraction, launch: Launch, name: str, mesh: Any, jaxpr: Any) -> None:
        super().__init__(extraction, launch, name, compat.backend_of(mesh) or "tpu", jaxpr)
        self.mesh, self.jaxpr, self.on_gpu = mesh, jaxpr, self.document.target == "mosaic_gpu"
        self.names, document, position = self._ref_names(), self.document, self.position
        given = zip(launch.args, (atom.aval for atom in launch.eqn.invars), strict=True)
        self.contents = self.integers(dict(zip(self.names, given, strict=False)), [])
        self.threads: Statement | None = None
        for key, size in mesh.shape.items():
            hint, extent = key if isinstance(key, str) else "batch", self.sizes.term(size)
            if self.on_gpu and key == mesh.thread_name:
                self.threads = Statement(call("threads", extent), document.line, [thread := Local(hint)])
                position.named_axes[key], position.threads = (build.var(thread), extent), key
                position.thread_count = int(size)
            elif self.on_gpu and key in mesh.cluster_names:
                self.axis(document.cluster, hint, extent, key)
                position.cluster_names[key] = document.naming[list(document.cluster)[-1]]
            else:
                position.grid.append(self.axis(document.grid, hint, extent, key))
        if not self.on_gpu:
            position.cores = list(mesh.shape)

    def _ref_names(self) -> list[str]:
        """For the operands and then the results. JAX's wrappers often hide the body's own names."""
        by_value = {id(value): name for name, value in self.extraction.arguments.items()}
        defaults = [by_value.get(id(arg), f"input_{number}") for number, arg in enumerate(self.launch.args)]
        defaults += [f"output_{number}" for number in range(len(self.launch.read))]
        given = given_names(self.jaxpr)
        if not any(given):
            # A name that the caller's statements use must stay.
            extraction, written = self.extraction, self._parameters(len(defaults))
            kept = {
                name for name in defaults if extraction.assumptions.mention(name) or extraction.matters.mention(name)
            }
            given = [None if ours in kept else own for own, ours in zip(written, defaults, strict=False)] or given
        return distinct_names(given, defaults)

    def _parameters(self, operands: int) -> list[str]:
        """Those of the author's function, if there is plainly one for each operand and each buffer of scratch."""
        code, eqns = source.function_code(self.jaxpr), compat.opened(self.jaxpr).eqns
        scoped = [eqn.params["jaxpr"] for eqn in eqns if eqn.primitive.name == "run_scoped" and len(eqns) == 1]
        scratch = sum(len(compat.opened(each).invars) for each in scoped)
        if code is None or self.launch.eqn.primitive.name != "mpmd_map" or code.co_argcount != operands + scratch:
            return []
        return [identifier(name) for name in code.co_varnames[:operands]]

    def _transcribe(self) -> None:
        eqn, binders, body = self.launch.eqn, compat.binders(self.jaxpr), self.body
        # The program on another mesh may write any operand.
        alone = len(compat.mesh_programs(eqn)) == 1
        values: list[Value] = []
        for name, variable in zip(self.names, binders, strict=False):
            contents = self.contents.get(name)
            if compat.is_ref(variable.aval):
                values.append(
                    body.ref(name, variable, space="global", given=True, contents=contents if alone else None)
                )
            else:
                values.append(contents)
        self.mark_blanks(values, eqn.invars if alone else ())
        self.mark_outputs(values, values[len(self.launch.args) :], dict(eqn.params.get("input_output_aliases", {})))
        self._mark_written(values, alone=alone)
        with body.out.lifetime():
            values += scopes.scratch(body, self.jaxpr, len(binders) - len(values), collective=True)
            with body.out.inside(self.threads) if self.threads else contextlib.nullcontext():
                body.run(self.jaxpr, values)

    def _mark_written(self, values: list[Value], *, alone: bool) -> None:
        """A ref that the kernel is given and writes is a result too. JAX 0.10 has no other kind."""
        launch = self.launch
        written = compat.written_inputs(self.jaxpr)
        for position, ref in enumerate(values[: len(launch.args)]):
            if (
                not isinstance(ref, Ref)
                or ref.kind != "data"
                or any(ref is each.alias for each in self.outputs if each)
            ):
                continue
            if position in written and (place := blanks.becomes(launch.frame, launch.eqn, position)):
                ref.output, ref.kept, ref.given, ref.contents = True, place[1] in place[0].live, False, None
                self.becomes[ref] = place
            elif position in written:
                # Something later may store the rest.
                ref.output, ref.given = True, True
        for ref in self.becomes if not alone else ():
            # The program on another mesh may store the rest.
            ref.given = True

    def translate(self) -> Keys:
        self._transcribe()
        if not self.on_gpu:
            sparse_core = type(self.mesh).__name__.endswith("SubcoreMesh")
            cores = [self.document.naming[axis] for axis in self.document.grid]
            return self.finish(
                {"dimension_semantics": ["parallel"] * len(cores), "core_axes": cores, "sparse_core": sparse_core},
                self.jaxpr,
            )
        params = self.launch.eqn.params["compiler_params"] or compat.default_gpu_params()
        keys = {"lowering": params.lowering_semantics.name.lower(), "num_threads": self.mesh.num_threads or 1}
        try:
            keys["smem_bytes"], keys["tmem_columns"] = compat.gpu_resources(self.mesh, params, self.jaxpr)
        except Exception as error:  # It is a private part of the lowering, which may refuse the kernel for any reason.
            reason = f"JAX could not add up the kernel's allocations: {error}"
            self.document.notes.append(Note("grid", "smem", reason, self.document.line))
        return self.finish(keys, self.jaxpr)
