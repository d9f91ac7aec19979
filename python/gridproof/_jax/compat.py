"""JAX's private interfaces, in one form for every release that gridproof supports."""

import contextlib
import functools
import importlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from gridproof._jax.observing import observe as observe
from gridproof._jax.observing import unobserved as unobserved
from gridproof._jax.release import VERSION as VERSION
from gridproof._jax.release import has
from gridproof._jax.release import private as _private
from gridproof._jax.twin_pipelines import as_read, twin_of
from gridproof._jax.whole_pipelines import whole_pipelines as whole_pipelines

JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
KERNEL_PRIMITIVES = frozenset({"pallas_call", "mpmd_map", "core_map"})

core, config = _private("core"), _private("config")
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


def is_literal(atom: Any) -> bool:
    return isinstance(atom, core.Literal)


def is_variable(atom: Any) -> bool:
    return not is_literal(atom)


def is_ref(aval: Any) -> bool:
    return hasattr(aval, "inner_aval") and hasattr(aval, "memory_space")


def inner_jaxprs(eqn: Any) -> list[Any]:
    def search(value: Any) -> Iterator[Any]:
        if isinstance(value, _JAXPRS):
            yield value
        elif isinstance(value, tuple | list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from search(item)

    return list(search(twin_of(eqn) or list(eqn.params.values())))


def own_equations(jaxpr: Any) -> Sequence[Any]:
    """Those to read. In a watched program they are not all that run: see `twin_pipelines`."""
    return as_read(opened(jaxpr))


def equations(jaxpr: Any) -> Iterator[Any]:
    """Each before those inside it."""
    for eqn in own_equations(jaxpr):
        yield eqn
        for inner in inner_jaxprs(eqn):
            yield from equations(inner)


_CALLS = {"jit", "remat2", "checkpoint", "composite", "compute_on", "xla_metadata_call", "custom_vmap_call"}
_CALLS |= {"eval_jaxpr", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call"}


def callee(eqn: Any) -> Any:
    """The jaxpr that `eqn` merely calls, on its own arguments, or None."""
    keys = ("jaxpr", "call_jaxpr", "call") if eqn.primitive.name in _CALLS else ()
    return twin_of(eqn) or next((eqn.params[key] for key in keys if key in eqn.params), None)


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
    """One for each axis, or None. Some releases leave out the axes that `vmap` adds."""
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


def device_queries(device: Any) -> list[tuple[Any, str, Any]]:
    """The functions by which Pallas itself asks about the device, each with its module and the answer."""
    kind, cores = device.device_kind, device.num_cores
    if device.platform != "tpu" and has("GpuInfoAsksDevice"):
        return [(_private("gpu_info"), "_get_device", device)]
    if device.platform != "tpu":
        name = "gpu_info" if has("GpuInfoIsShared") else "pallas.triton.gpu_info"
        return [(_private(name), "get_device_kind", kind)] if has("GpuInfo") else []
    module = _private("tpu_info" if has("TpuInfoIsShared") else "pallas.mosaic.tpu_info")
    return [(module, "get_device_kind", kind), (module, "get_num_device_cores", cores)]


def abstract_mesh(device: Any, *axes: Any) -> Any:
    """`axes` are its sizes, names and types."""
    sharding: Any = jax.sharding
    named = {"platform": device.platform} if has("DeviceNamesPlatform") else {}
    abstract = sharding.AbstractDevice(device_kind=device.device_kind, num_cores=device.num_cores, **named)
    return sharding.AbstractMesh(*axes, abstract_device=abstract)


def abstract_device(device: Any) -> contextlib.AbstractContextManager[Any]:
    """Describes the device in the abstract mesh, unless the caller has set a mesh."""
    sharding: Any = jax.sharding
    if not sharding.get_abstract_mesh().empty:
        return contextlib.nullcontext()
    context: contextlib.AbstractContextManager[Any] = sharding.use_abstract_mesh(abstract_mesh(device, (), ()))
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


def dma_operands(eqn: Any, args: Sequence[Any]) -> tuple[list[Any], Any]:
    """The source, the destination, the semaphore and the sender's semaphore, as views. Then the device."""
    *refs, device = eqn.params["tree"].unflatten(args)
    if not has("DmaTakesViews"):
        refs = [ref and TransformedRef(ref, transforms) for ref, transforms in zip(refs[::2], refs[1::2], strict=True)]
    return list(refs), device


def inferred_tiling(array: Any, tiling: Any) -> list[int]:
    """The tiles that a pipeline rounds its copies to, on the device that JAX is told of."""
    return list(_private("pallas.mosaic.pipeline").tpu_info.infer_tiling(array, tiling))


def written_inputs(jaxpr: Any) -> set[int]:
    """The positions, among its binders, of the refs that it stores to."""
    state, own = _private("state.types"), binders(jaxpr)
    effects = [each for each in opened(jaxpr).effects if isinstance(each, state.WriteEffect | state.AccumEffect)]
    return {own.index(each.input) if has("EffectsNameVariables") else each.input_index for each in effects}
