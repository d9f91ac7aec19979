"""JAX's private interfaces, and every difference between the versions that gridproof supports."""

import contextlib
import functools
import importlib
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import jax
import numpy as np


def _private(module: str) -> Any:
    return importlib.import_module(f"jax._src.{module}")


OLD = jax.__version_info__ < (0, 11)
if jax.__version_info__ < (0, 10):
    raise ImportError(f"gridproof needs JAX 0.10 or later, and this is {jax.__version__}")
VERSION = jax.__version__
JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
KERNEL_PRIMITIVES = frozenset({"pallas_call", "mpmd_map", "core_map"})

core, config, pjit = _private("core"), _private("config"), _private("pjit")
partial_eval = _private("interpreters.partial_eval")
TransformedRef, Slice = _private("state.types").TransformedRef, _private("state.indexing").Slice
_JAXPRS = (core.Jaxpr, importlib.import_module("jax.extend.core").ClosedJaxpr)

# Jaxprs


def opened(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def consts(jaxpr: Any) -> list[Any]:
    return list(getattr(jaxpr, "consts", ()))


def binders(jaxpr: Any) -> list[Any]:
    """Its constants' variables, then its arguments'."""
    return [*opened(jaxpr).constvars, *opened(jaxpr).invars]


def written_refs(jaxpr: Any) -> frozenset[Any]:
    """The arguments that JAX knows it to write. Some primitives do not declare their writes."""
    return frozenset(effect.input for effect in opened(jaxpr).effects if type(effect).__name__ == "WriteEffect")


def is_literal(atom: Any) -> bool:
    return isinstance(atom, core.Literal)


def is_ref(aval: Any) -> bool:
    return hasattr(aval, "inner_aval") and hasattr(aval, "memory_space")


def inner_jaxprs(eqn: Any) -> list[Any]:
    def search(value: Any) -> Iterator[Any]:
        if isinstance(value, _JAXPRS):
            yield value
        elif isinstance(value, tuple | list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from search(item)

    return list(search(list(eqn.params.values())))


_CALLS = dict.fromkeys(["jit", "remat2", "checkpoint", "composite", "compute_on", "xla_metadata_call"], "jaxpr")
_CALLS |= {"custom_vmap_call": "call"}
_CALLS |= dict.fromkeys(["eval_jaxpr", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call"], "call_jaxpr")


def callee(eqn: Any) -> Any:
    """The jaxpr that `eqn` merely calls, on its own arguments, or None."""
    return eqn.params.get(_CALLS.get(eqn.primitive.name))


def operation(eqn: Any) -> str:
    """The primitive's name, or that of the `jax.numpy` division which `eqn` calls."""
    if eqn.primitive.name == "jit" and eqn.params["name"] in ("floor_divide", "remainder"):
        file = opened(eqn.params["jaxpr"]).debug_info.func_filename or ""
        dtype = eqn.outvars[0].aval.dtype
        if file.startswith(JAX_FOLDER) and dtype != np.bool_ and [v.aval.dtype for v in eqn.invars] == [dtype] * 2:
            # `vmap` and `grad` rewrite the jaxpr of a call and keep its name.
            name = str(eqn.params["name"])
            if _outline(eqn.params["jaxpr"]) == _division_outline(name, *(v.aval for v in eqn.invars)):
                return name
    return str(eqn.primitive.name)


def _outline(jaxpr: Any) -> list[object]:
    return [(eqn.primitive.name, eqn.params.get("broadcast_dimensions")) for eqn in opened(jaxpr).eqns]


@functools.lru_cache
def _division_outline(name: str, *avals: Any) -> list[object] | None:
    try:
        with unobserved():
            [call] = opened(jax.make_jaxpr(getattr(jax.numpy, name))(*avals)).eqns
    except (TypeError, ValueError):
        return None
    return _outline(call.params["jaxpr"])


def without_hijax(jaxpr: Any) -> Any:
    """High-level primitives hide their jaxprs, and so their kernels, until they are expanded."""
    return partial_eval.lower_jaxpr2(jaxpr) if opened(jaxpr).is_high else jaxpr


def scan_counts(eqn: Any) -> tuple[int, int]:
    """How many of a scan's arguments are constants, and how many are carried."""
    if "num_consts" in eqn.params:
        return eqn.params["num_consts"], eqn.params["num_carry"]
    constant, carried, _ = eqn.params["ft_in"].unpack()
    return len(constant), len(carried)


def bind(eqn: Any, args: Sequence[Any]) -> list[Any]:
    results = eqn.primitive.bind(*args, **eqn.primitive.get_bind_params(eqn.params))
    return list(results) if eqn.primitive.multiple_results else [results]


def run_on_cpu(program: Callable[..., list[Any]], args: Sequence[tuple[Any, Any]]) -> list[Any]:
    """Each argument is a value and its abstract type."""
    with core.eval_context(), jax.default_device(_private("xla_bridge").local_devices(backend="cpu")[0]):
        values = [value if is_extended(aval.dtype) else np.asarray(value, aval.dtype) for value, aval in args]
        return list(jax.jit(program, compiler_options={"xla_backend_optimization_level": 0})(*values))


def is_extended(dtype: Any) -> bool:
    """Keys, semaphores and barriers."""
    return bool(jax.numpy.issubdtype(dtype, jax.dtypes.extended))


# Watching other people's programs

_thread = threading.local()


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hides gridproof's own traces from `observe`."""
    before, _thread.hidden = getattr(_thread, "hidden", False), True
    try:
        yield
    finally:
        _thread.hidden = before


@contextlib.contextmanager
def observe(see: Callable[[Any, Sequence[Any] | None], bool]) -> Iterator[None]:
    """Shows `see` each whole program and its arguments: after it is traced, and before it is lowered or run.

    A program that is only traced has no arguments, since what is compiled from it may be called with any.
    Eager calls and transformations all end in a `jit`, so they are seen too. If `see` returns True, the program
    stays off JAX's C++ dispatch path, so that its later calls are seen as well.
    """
    run, trace, fast_path = pjit._pjit_call_impl_python, pjit.jit_trace, pjit._get_fastpath_data

    def show(jaxpr: Any, args: Sequence[Any] | None) -> bool:
        if getattr(_thread, "hidden", False):
            return False
        with unobserved():
            return see(jaxpr, args)

    def observed_run(*args: Any, **params: Any) -> Any:
        again = show(params["jaxpr"], args)
        results = run(*args, **params)
        _thread.stays_slow = again
        return results

    def observed_fast_path(*args: Any, **kwargs: Any) -> Any:
        return None if vars(_thread).pop("stays_slow", False) else fast_path(*args, **kwargs)

    def observed_trace(jitted: Any, /, *args: Any, **kwargs: Any) -> Any:
        traced = trace(jitted, *args, **kwargs)
        # Under another trace, its kernels are seen when that one ends, with more known about their tables.
        if core.trace_state_clean():
            show(traced.jaxpr, None)
        return traced

    hooks: dict[str, Any] = {"_pjit_call_impl_python": observed_run, "_get_fastpath_data": observed_fast_path}
    with (
        mock.patch.object(type(jax.jit(abs)), "trace", observed_trace),
        mock.patch.multiple(pjit, jit_trace=observed_trace, **hooks),
    ):
        yield


# Symbolic sizes


def is_symbolic(size: Any) -> bool:
    return bool(jax.export.is_symbolic_dim(size))


def monomials(size: Any) -> list[tuple[int, list[Any]]]:
    """Each coefficient, with its factors repeated as often as their powers say."""
    return [(n, [f for f, power in term._factors for _ in range(power)]) for term, n in size._sorted_terms]


def size_constraints(size: Any) -> list[tuple[Any, str, Any]]:
    return [(c.e1, "==" if c.cmp.name == "EQ" else ">=", c.e2) for c in size.scope._explicit_constraints]


def with_symbolic_blocks(trace: Callable[[], Any]) -> Any:
    """Lets a block have a symbolic size, as in `pl.ANY`. That rules out other dynamic grids, so it is a last resort."""
    try:
        return trace()
    except ValueError as error:
        if "dynamically-shaped blocks" not in str(error):
            raise
    with _private("pallas.core").pallas_export_experimental(True):
        return trace()


# Pallas


def block_aval(mapping: Any) -> Any:
    return mapping.transformed_block_aval if hasattr(mapping, "transformed_block_aval") else mapping.block_aval


def grid_names(mapping: Any) -> list[Any]:
    """One for each axis, or None. JAX 0.10 leaves out the axes that `vmap` adds."""
    names = list(mapping.grid_names or ())
    return [None] * (len(mapping.grid) - len(names)) + names


def is_dynamic_bound(size: Any) -> bool:
    """Whether the launch takes this size of its grid as an operand. It takes symbolic ones too."""
    return not isinstance(size, int | np.integer)


def mesh_programs(eqn: Any) -> list[tuple[Any, Any]]:
    """Each mesh of a `core_map` or `mpmd_map`, with the jaxpr that runs on it."""
    if eqn.primitive.name == "core_map":
        return [(eqn.params["mesh"], eqn.params["jaxpr"])]
    return list(zip(eqn.params["meshes"], eqn.params["jaxprs"], strict=True))


def backend_of(thing: object) -> str | None:
    """The spec target that a mesh, a memory space or compiler parameters belong to."""
    package = type(thing).__module__.removeprefix("jax._src.pallas.").split(".")[0]
    return {"mosaic": "tpu", "mosaic_gpu": "mosaic_gpu", "triton": "triton"}.get(package)


def device_queries(platform: str, kind: str, cores: int) -> list[tuple[Any, str, Any]]:
    """The functions by which Pallas itself asks about the device, each with its module and the answer."""
    if platform != "tpu":
        return [] if OLD else [(_private("gpu_info"), "get_device_kind", kind)]
    module = _private("pallas.mosaic.tpu_info" if OLD else "tpu_info")
    return [(module, "get_device_kind", kind), (module, "get_num_device_cores", cores)]


def abstract_device(platform: str, kind: str, cores: int) -> contextlib.AbstractContextManager[Any]:
    """Describes the device in the abstract mesh, unless the caller has set a mesh."""
    sharding: Any = jax.sharding
    if not sharding.get_abstract_mesh().empty:
        return contextlib.nullcontext()
    device = sharding.AbstractDevice(device_kind=kind, num_cores=cores, platform=platform)
    context: contextlib.AbstractContextManager[Any] = sharding.use_abstract_mesh(
        sharding.AbstractMesh((), (), abstract_device=device)
    )
    return context


def default_gpu_params() -> Any:
    return _private("pallas.mosaic_gpu.core").CompilerParams()


def gpu_resources(mesh: Any, params: Any, jaxpr: Any) -> tuple[int, int]:
    """The bytes of SMEM and columns of TMEM that JAX's lowering allocates."""
    lowering = _private("pallas.mosaic_gpu.lowering")
    context = lowering.ResourceEstimatorContext(
        reduction_scratch_bytes=params.reduction_scratch_bytes,
        axis_names=lowering._AxisNames(mesh.grid_names, mesh.cluster_names, mesh.thread_name).reverse(),
        lowering_semantics=params.lowering_semantics,
    )
    used = lowering._estimate_resources(context, opened(jaxpr))
    barriers = sum(barrier.num_barriers for barrier in used.barriers)
    return used.smem_scratch_bytes + 8 * barriers, used.tmem_scratch_cols + used.tmem_collective_scratch_cols


def exports_a_kernel(eqn: Any) -> bool:
    """Whether `eqn` calls a module from `jax.export` with a kernel in it, of which only the compiled form is left."""
    module = getattr(eqn.params.get("exported"), "mlir_module_serialized", b"")
    return any(target in module for target in (b"tpu_custom_call", b"mosaic_gpu", b"gpu.triton", b"triton_kernel_call"))


@contextlib.contextmanager
def whole_pipelines() -> Iterator[None]:
    """Keeps `pltpu.emit_pipeline` as one primitive, with its BlockSpecs."""
    module = _private("pallas.mosaic.pipeline")
    primitive = module.emit_pipeline_p

    # A kernel may return what the pipeline does. That must be None, as it is when the pipeline is inlined.
    def bind(*args: Any, **params: Any) -> Any:
        results = primitive.bind(*args, **params)
        return None if sys._getframe(1).f_code.co_name == "wrapped" else results

    stand_in = types.SimpleNamespace(bind=bind)
    with config.use_emit_pipeline_primitive(True), mock.patch.object(module, "emit_pipeline_p", stand_in):
        yield


@dataclass
class PipelineArguments:
    map_consts: list[Any]
    dynamic_bounds: list[Any]
    #: Where this core's share of the grid starts: an integer or a value for each axis.
    offsets: list[Any]
    body_consts: list[Any]
    refs: list[Any]
    #: Whether the grid is the whole one, which several cores will share.
    shared: bool
    #: Whether the body takes its indices, step and grid as arguments, rather than asking `program_id`.
    takes_step: bool
    #: The positions of the operands that the caller's own buffers copy both in and out.
    both_ways: frozenset[int] = frozenset()


def pipeline_arguments(eqn: Any, args: Sequence[Any]) -> PipelineArguments:
    params, mapping = eqn.params, eqn.params["grid_mapping"]

    def refs(tree: Any) -> list[Any]:
        return list(jax.tree.leaves(tree, is_leaf=lambda x: isinstance(x, TransformedRef)))

    if "refs_tree" in params:
        given = params["args_tree"].unflatten(args)
        buffers = _private("pallas.mosaic.pipeline").bref_leaves(given.allocations)
        return PipelineArguments(
            list(given.all_index_map_consts),
            list(given.dynamic_grid_spec),
            [0] * len(mapping.grid),
            list(given.body_consts),
            refs(params["refs_tree"].unflatten(given.refs_flat)),
            shared=(params["num_cores"] or 1) > 1,
            takes_step=True,
            both_ways=frozenset(n for n, buffer in enumerate(buffers) if buffer and buffer.is_input_output),
        )
    rest = iter(args)
    map_consts = [next(rest) for block in mapping.block_mappings for _ in consts(block.index_map_jaxpr)]
    bounds = [next(rest) for size in mapping.grid if is_dynamic_bound(size)]
    offsets = [next(rest) if is_dynamic_bound(at) else at for at in params["_static_grid_offsets"]]
    body_consts = [next(rest) for _ in range(params["body_consts_len"])]
    operands = refs(params["args_tree"].unflatten(list(rest)))
    return PipelineArguments(map_consts, bounds, offsets, body_consts, operands, shared=False, takes_step=False)
