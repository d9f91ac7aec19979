"""Turns a spec with no ranges into a Pallas program: a function and its arguments."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from helpers import gpu_kernel, pltriton

from .expressions import exact, index_map, indexers, view

SPACES = {"vmem": None, "smem": pltpu.SMEM, "any": pl.ANY, "gmem": plgpu.GMEM}


def sizes(spec, written):
    tables = {table["name"]: table["values"] for table in spec["tables"]}
    return tuple(exact(size, {**spec["params"], **tables}) for size in written)


def array(spec, part):
    return jax.ShapeDtypeStruct(sizes(spec, part["shape"]), jnp.dtype(part.get("dtype", "float32")))


def prefetched(spec):
    return spec["tables"] if spec["target"] == "tpu" else []


def block_spec(spec, operand):
    names = {**spec["params"], "Element": pl.Element, "BoundedSlice": pl.BoundedSlice}
    mode = None
    if "buffers" in operand:
        revisit = pl.RevisitMode[operand["revisit"].upper()]
        mode = pl.Buffered(operand["buffers"], use_lookahead=operand["lookahead"], revisit=revisit)
    return pl.BlockSpec(
        tuple(exact(block, names) for block in operand["block_shape"]),
        index_map(operand, len(spec["grid"]), spec["params"], [table["name"] for table in prefetched(spec)]),
        memory_space=None if spec["target"] == "triton" else SPACES[operand.get("memory_space", "vmem")],
        pipeline_mode=mode,
    )


def blocks(spec, fill):
    """A `pallas_call` on the spec's operands. With `fill`, each step writes ones to its output block."""
    inputs, outputs = spec.get("inputs", []), spec.get("outputs")

    def kernel(*refs):
        if fill:
            refs[-1][...] = jnp.ones(refs[-1].shape, refs[-1].dtype)

    layout = {
        "grid": tuple(
            jnp.int32(size) if "[" in str(written) else size  # A bound from a table is dynamic.
            for written, size in zip(spec["grid"], sizes(spec, spec["grid"]), strict=True)
        ),
        "in_specs": [block_spec(spec, operand) for operand in inputs],
        "out_specs": block_spec(spec, outputs[0]) if outputs else pl.BlockSpec(),
    }
    if spec["target"] == "triton":
        options = {**layout, "compiler_params": pltriton.CompilerParams()}
    else:
        options = {
            "grid_spec": pltpu.PrefetchScalarGridSpec(num_scalar_prefetch=len(spec["tables"]), **layout),
            "compiler_params": pltpu.CompilerParams(dimension_semantics=spec.get("dimension_semantics")),
        }
    out_shape = array(spec, outputs[0] if outputs else {"shape": [1]})
    tables = [np.int32(table["values"]).reshape(sizes(spec, table["shape"])) for table in prefetched(spec)]
    arrays = [np.ones(array(spec, operand).shape, np.float32) for operand in inputs]
    return pl.pallas_call(kernel, out_shape, **options), [*tables, *arrays]


def store(spec):
    """A TPU or Triton kernel that makes the spec's one access."""
    [site] = spec.get("accesses") or spec.get("copies") or spec["values"]

    def kernel(_, o_ref):
        part = view(o_ref, site.get("index", "[...]"), spec["params"], pl.program_id(0))
        part[...] = jnp.zeros(part.shape, jnp.float32)

    params = pltriton.CompilerParams() if spec["target"] == "triton" else pltpu.CompilerParams()
    grid = sizes(spec, spec["grid"]) if "values" in spec else (1,)
    return pl.pallas_call(kernel, array(spec, site), grid=grid, compiler_params=params), [array(spec, site)]


def mosaic_gpu(spec, body, scratch, *arrays, **launch):
    cluster = sizes(spec, spec.get("cluster", []))
    semantics = plgpu.LoweringSemantics[spec["lowering"].title()]

    def kernel(o_ref, *refs):
        body(*refs)
        # JAX drops a kernel that has no output before lowering it.
        o_ref[...] = jnp.zeros(128, jnp.float32)

    return gpu_kernel(
        kernel,
        (array(spec, {"shape": [128]}), *arrays),
        scratch,
        grid=(2,),
        grid_names=("i",),
        cluster=cluster,
        cluster_names=tuple(spec.get("cluster_names", "abcde"[: len(cluster)])),
        compiler_params=plgpu.CompilerParams(lowering_semantics=semantics),
        **launch,
    ), []


def indexed(spec, ref, site):
    # Lowering wants to see that a run-time offset is aligned to any tile.
    return view(ref, site.get("index", ""), spec["params"], lax.axis_index("i") * 256)


def barrier(spec):
    [site] = spec["barriers"]
    [arrivals] = sizes(spec, [site.get("num_arrivals", 1)])
    shape = sizes(spec, site["shape"])
    barriers = plgpu.Barrier(
        num_barriers=shape[0] if len(shape) == 1 else shape,
        num_arrivals=arrivals,
        orders_tensor_core=site.get("orders_tensor_core", False),
    )
    use = plgpu.tcgen05_commit_arrive if site.get("mma") else plgpu.barrier_arrive
    return mosaic_gpu(spec, lambda ref: use(indexed(spec, ref, site)), [barriers])


def accumulator(spec):
    [site] = spec["accesses"]

    def body(ref):
        [indexer] = indexers(site["index"], spec["params"], lax.axis_index("i"))
        ref[... if indexer == (...,) else indexer] = jnp.zeros(ref.shape, jnp.float32)

    return mosaic_gpu(spec, body, [plgpu.ACC(sizes(spec, site["shape"]), jnp.float32)])


def launch(spec):
    """Asks for as much as the spec does of the one resource that it names."""
    scratch = [plgpu.SMEM(sizes(spec, [spec["smem_bytes"]]), jnp.int8)] if "smem_bytes" in spec else []
    if "tmem_columns" in spec:
        scratch = [plgpu.TMEM(sizes(spec, [128, spec["tmem_columns"]]), jnp.float32)]
    threads = (
        {"num_threads": sizes(spec, [spec["num_threads"]])[0], "thread_name": "t"} if "num_threads" in spec else {}
    )
    return mosaic_gpu(spec, lambda *_: None, scratch, **threads)


def copy(spec):
    [site] = spec["copies"]
    direction, axes, axis = site.get("direction"), tuple(site.get("collective_axes", ())), site.get("partitioned_axis")
    cluster = dict(zip(spec.get("cluster_names", ()), sizes(spec, spec.get("cluster", [])), strict=True))
    collective = {
        "collective_axes": axes or None,
        "leader_tracked": None if axis is None else plgpu.CopyPartition.PARTITIONED(axis),
    }
    transforms = [plgpu.TilingTransform(tuple(site["tiling"]))] if "tiling" in site else []
    transforms += [plgpu.SwizzleTransform(site["swizzle"])] if "swizzle" in site else []

    def move(gmem, smem, barrier):
        route = [{"gmem": gmem, "smem": smem}[space] for space in site.get("spaces", [])]
        if direction == "store":
            plgpu.copy_smem_to_gmem(*(route or [smem, gmem]), reduction_op="add" if site["reduction"] else None)
        else:
            fill = {"oob_mode": plgpu.OOBFillMode[site["oob_mode"].upper()]} if "oob_mode" in site else {}
            plgpu.copy_gmem_to_smem(*(route or [gmem, smem]), barrier, **collective, **fill)

    def body(x_ref):
        gmem = indexed(spec, x_ref, site)
        if direction == "prefetch":
            return plgpu.async_prefetch(gmem, **collective)
        shape = list(sizes(spec, site.get("smem_shape", gmem.shape)))
        if "smem_shape" not in site and axis is not None and -len(shape) <= axis < len(shape):
            shape[axis] //= math.prod(cluster[name] for name in axes)
        smem = plgpu.SMEM(tuple(shape), gmem.dtype, transforms=tuple(transforms))
        return pl.run_scoped(lambda *scratch: move(gmem, *scratch), smem, plgpu.Barrier())

    return mosaic_gpu(spec, body, [], array(spec, site))
