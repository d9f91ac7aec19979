"""Reads the operands of a pipeline's equation, in each of the forms that it takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from gridproof._jax import marked_pipeline
from gridproof._jax.release import has, private

PRIMITIVES = ("emit_pipeline", marked_pipeline.NAME)


@dataclass
class PipelineArguments:
    map_consts: list[Any]
    dynamic_bounds: list[Any]
    #: Where this core's share of the grid starts: an integer or a value for each axis.
    offsets: list[Any]
    body_consts: list[Any]
    refs: list[Any]
    #: Whether the grid is the whole one, which several cores will share.
    shared: bool = False
    #: Which of those cores this is.
    core: Any = None
    #: How many of its indices, its step and its grid's sizes the body takes. With none, it asks `program_id`.
    leading: int = 0
    #: The positions of the operands that the caller's own buffers copy both in and out.
    both_ways: frozenset[int] = frozenset()
    #: Those whose buffers the caller has begun to fill itself.
    prefetched: frozenset[int] = frozenset()
    own_copies: bool = False
    #: What the caller's own buffers are made of.
    lent: list[Any] = field(default_factory=list)


def _leaves(tree: Any, kind: Any) -> list[Any]:
    return list(jax.tree.leaves(tree, is_leaf=lambda x: isinstance(x, kind)))


def _refs(tree: Any) -> list[Any]:
    return _leaves(tree, private("state.types").TransformedRef)


def _allocations(given: Any) -> list[Any]:
    return _leaves(getattr(given, "allocations", None), private("pallas.mosaic.pipeline").BufferedRefBase)


def makes_its_own_copies(given: Any) -> bool:
    """Whether the caller brings a kind of buffer of its own, whose copies need not follow its BlockSpec."""
    return any(type(buffer) is not private("pallas.mosaic.pipeline").BufferedRef for buffer in _allocations(given))


def pipeline_arguments(eqn: Any, args: Sequence[Any]) -> PipelineArguments:
    if eqn.primitive.name == marked_pipeline.NAME:
        return _marked(eqn.params, args)
    return _in_a_tree(eqn.params, args) if has("PipelineTakesCoreId") else _in_a_row(eqn.params, args)


def _marked(params: dict[str, Any], args: Sequence[Any]) -> PipelineArguments:
    given = params["args_tree"].unflatten(args)
    dynamic = iter(given.dynamic_offsets)
    offsets = [next(dynamic) if offset is None else offset for offset in params["offsets"]]
    return PipelineArguments(
        given.map_consts, given.dynamic_bounds, offsets, given.body_consts, given.refs, leading=len(offsets) + 1
    )


def _in_a_tree(params: dict[str, Any], args: Sequence[Any]) -> PipelineArguments:
    given, rank = params["args_tree"].unflatten(args), len(params["grid_mapping"].grid)
    own_copies = makes_its_own_copies(given)
    buffers = list(enumerate([] if own_copies else _allocations(given)))
    return PipelineArguments(
        list(given.all_index_map_consts),
        list(given.dynamic_grid_spec),
        [0] * rank,
        list(given.body_consts),
        _refs(params["refs_tree"].unflatten(given.refs_flat)),
        shared=(params["num_cores"] or 1) > 1,
        core=given.core_id,
        leading=2 * rank + 1 if has("PipelineTakesStep") else (rank + 1) * bool(params["_explicit_indices"]),
        both_ways=frozenset(n for n, each in buffers if each.is_input_output),
        prefetched=frozenset(n for n, each in buffers if getattr(each, "prefetched_count", 0)),
        own_copies=own_copies,
        lent=[getattr(leaf, "ref", leaf) for leaf in _refs(getattr(given, "allocations", None))],
    )


def _in_a_row(params: dict[str, Any], args: Sequence[Any]) -> PipelineArguments:
    mapping, rest = params["grid_mapping"], iter(args)
    map_consts = [next(rest) for block in mapping.block_mappings for _ in block.index_map_jaxpr.consts]
    bounds = [next(rest) for _ in range(mapping.num_dynamic_grid_bounds)]
    offsets = [at if isinstance(at, int) else next(rest) for at in params["_static_grid_offsets"]]
    body_consts = [next(rest) for _ in range(params["body_consts_len"])]
    return PipelineArguments(map_consts, bounds, offsets, body_consts, _refs(params["args_tree"].unflatten(list(rest))))
