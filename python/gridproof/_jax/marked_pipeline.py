"""A primitive that stands for a `pltpu.emit_pipeline`, where JAX's own is missing or takes less than the inlined form.

It is only ever traced. Its body and maps see what they would see in the inlined pipeline, which is the one that runs.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.extend.core
import numpy as np

from gridproof._jax.release import has, private

_core = private("core")
_closed: Any = jax.extend.core.ClosedJaxpr
NAME = "marked_pipeline"
PRIMITIVE = _core.Primitive(NAME)
PRIMITIVE.multiple_results = True
_INDEX = _core.ShapedArray((), np.dtype("int32"))


class Arguments(NamedTuple):
    """The equation's operands, as a tree."""

    body_consts: list[Any]
    map_consts: list[Any]
    #: The sizes of this core's grid that are not Python integers.
    dynamic_bounds: list[Any]
    #: Where that grid starts, on the axes where this is not a Python integer.
    dynamic_offsets: list[Any]
    refs: list[Any]


class Grid(NamedTuple):
    """The part of JAX's `GridMapping` that a pipeline has."""

    grid: tuple[int | None, ...]
    block_mappings: tuple[Any, ...]
    num_inputs: int
    vmapped_dims: tuple[int, ...] = ()


def trace(body: Callable[..., None], refs: Sequence[Any], scratches: Sequence[Any], options: dict[str, Any]) -> None:
    """`options` are the keywords of `emit_pipeline`."""
    pipeline, pallas = private("pallas.mosaic.pipeline"), private("pallas.core")
    grid, offsets = _own_share(options)
    explicit = options.get("_explicit_indices", False)
    inputs, outputs = (pipeline._normalize_specs(options.get(key, ())) for key in ("in_specs", "out_specs"))
    tree: Any
    specs, tree = jax.tree.flatten((*inputs, *outputs))
    operands = tree.flatten_up_to(tuple(refs))

    def at(indices: Sequence[Any]) -> Any:
        return contextlib.nullcontext() if explicit else pallas.grid_env(list(map(pallas.GridAxis, indices, grid)))

    def step(*args: Any) -> None:
        indices, number, blocks = args[: len(grid)], args[len(grid)], args[len(grid) + 1 :]
        position = pipeline.PipelineStep(indices, number) if hasattr(pipeline, "PipelineStep") else indices
        with at(indices):
            body(*([position] if explicit else []), *tree.unflatten(blocks), *scratches)

    # A map is also asked about later steps, so a `program_id` in it would mean nothing. None makes it fail.
    with at([None] * len(grid)):
        mappings = [_block_mapping(spec, ref, len(grid)) for spec, ref in zip(specs, operands, strict=True)]
    params = {"offsets": _static(offsets), "tiling": options.get("tiling"), "inlined": False}
    _bind(step, body, grid, offsets, mappings, operands, len(jax.tree.leaves(inputs)), params)


def describe(grid: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any], space: Any) -> None:
    """Marks a pipeline that is also traced inlined. Each operand is a spec and a ref."""
    both = [*inputs, *outputs]
    mappings = [_block_mapping(spec, ref, len(grid), space) for spec, ref in both]
    params = {"offsets": (0,) * len(grid), "tiling": None, "inlined": True}
    _bind(lambda *_: None, describe, grid, (), mappings, [ref for _, ref in both], len(inputs), params)


def _bind(
    step: Callable[..., None],
    written_as: Callable[..., None],
    grid: Sequence[Any],
    offsets: Sequence[Any],
    mappings: list[Any],
    operands: list[Any],
    inputs: int,
    params: dict[str, Any],
) -> None:
    buffers = [getattr(mapping, "transformed_block_aval", None) or mapping.block_aval for mapping in mappings]
    jaxpr, consts = traced(step, [*[_INDEX] * (len(grid) + 1), *buffers], written_as)
    map_consts = [const for mapping in mappings for const in mapping.index_map_jaxpr.consts]
    given = Arguments(list(consts), map_consts, _dynamic(grid), _dynamic(offsets), operands)
    flat, args_tree = private("tree_util").tracing_registry.flatten(given)
    mapping = Grid(_static(grid), tuple(mappings), inputs)
    PRIMITIVE.bind(*flat, body_jaxpr=jaxpr, grid_mapping=mapping, args_tree=args_tree, **params)


def _static(values: Sequence[Any]) -> tuple[int | None, ...]:
    return tuple(value if isinstance(value, int) else None for value in values)


def _dynamic(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if not isinstance(value, int)]


def _own_share(options: dict[str, Any]) -> Any:
    """The sizes of this core's grid, and where it starts."""
    share, semantics = private("pallas.mosaic.pipeline")._partition_grid, options.get("dimension_semantics")
    if has("PipelineTakesCoreId"):
        return share(options["grid"], semantics, options["num_cores"], options["core_id"])
    axis = options.get("core_axis")
    return share(options["grid"], options.get("core_axis_name") if axis is None else axis, semantics)


def traced(function: Callable[..., Any], avals: Sequence[Any], written_as: Callable[..., Any]) -> tuple[Any, Any]:
    """A jaxpr and its constants. `written_as` is the user's function, which gives the jaxpr its name and line."""
    info = private("api_util").debug_info("emit_pipeline", written_as, (), {})
    info = info._replace(arg_names=("",) * len(avals))
    flat = private("linear_util").wrap_init(lambda *args: function(*args) or [], debug_info=info)
    jaxpr, _, consts = private("interpreters.partial_eval").trace_to_jaxpr_dynamic(flat, avals)
    return jaxpr, consts


def _block_mapping(spec: Any, ref: Any, rank: int, space: Any = None) -> Any:
    pallas, array = private("pallas.core"), _core.ShapedArray(ref.shape, ref.dtype)
    index_map = spec.index_map or (lambda *_: (0,) * array.ndim)
    block = pallas._canonicalize_block_shape(array.shape if spec.block_shape is None else spec.block_shape)
    trees = []

    def flat_map(*indices: Any) -> list[Any]:
        results = index_map(*indices)
        results = tuple(results) if isinstance(results, tuple | list) else (results,)
        if len(results) != len(block) or any(result is None for result in results):
            raise NotImplementedError("an index map must give a result for each axis of its block")
        results = tuple(map(_plain_result, results, block))
        leaves, tree = jax.tree.flatten(results)
        trees.append(tree)
        return leaves

    jaxpr, consts = traced(flat_map, [_INDEX] * rank, index_map)
    space = space or spec.memory_space or private("pallas.mosaic.core").MemorySpace.VMEM
    buffer = private("state.types").AbstractRef(array.update(shape=pallas._get_ref_block_shape(block)), space)
    closed = _closed(jaxpr, consts)
    captures = {"allow_captured_consts": True} if has("PipelinePrimitive") else {}
    return pallas.BlockMapping(block, buffer, closed, trees[0], array, "", pipeline_mode=spec.pipeline_mode, **captures)


def _plain_result(result: Any, dim: Any) -> Any:
    if type(dim).__name__ == "Indirect" and getattr(result, "shape", None) == (dim.block_size,):
        # The rows may be in a ref.
        return jax.numpy.asarray(result[...])
    if type(dim).__name__ == "Indirect" or any(map(np.ndim, jax.tree.leaves(result))):
        raise NotImplementedError("an index map must give a scalar or a slice, or rows for an `Indirect` block")
    return result


@PRIMITIVE.def_effectful_abstract_eval  # type: ignore[untyped-decorator]
def _effects(*avals: Any, body_jaxpr: Any, grid_mapping: Grid, args_tree: Any, **_: Any) -> tuple[Any, Any]:
    """JAX needs these to tell which of a kernel's refs are written, and to keep the equation."""
    state, given = private("state.types"), args_tree.unflatten(range(len(avals)))
    operands = [getattr(ref, "ref", ref) for ref in given.refs]
    effects = {
        (state.ReadEffect if n < grid_mapping.num_inputs else state.WriteEffect)(at) for n, at in enumerate(operands)
    }
    binders = [*body_jaxpr.constvars, *body_jaxpr.invars]
    outside = dict(enumerate(given.body_consts)) | dict(enumerate(operands, len(binders) - len(operands)))
    for effect in body_jaxpr.effects:
        if not isinstance(effect, private("effects").JaxprInputEffect):
            effects.add(effect)
        elif (at := binders.index(effect.input) if has("EffectsNameVariables") else effect.input_index) in outside:
            effects.add(type(effect)(outside[at]))
    return (), effects
