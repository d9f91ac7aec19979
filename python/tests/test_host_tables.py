"""Tables that the function computes before its launch are followed exactly, and are held against JAX's own results."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import gridproof
from gridproof import Ints
from helpers import f32, gather_blocks, having, look_up, outcome

LENGTH, MOST = 4, 3
EVERY_TABLE = np.array(list(itertools.product(range(MOST + 1), repeat=LENGTH)), np.int32)
OPERATIONS = {
    "cumsum": jnp.cumsum,
    "cumsum from the end": lambda t: lax.cumsum(t - 1, reverse=True),
    "cumsum of rows": lambda t: jnp.cumsum(t.reshape(2, 2), axis=0).ravel(),
    "searchsorted": lambda t: jnp.searchsorted(jnp.cumsum(t)[:-1], jnp.arange(6) * 2, side="right"),
    "searchsorted from the left": lambda t: jnp.searchsorted(jnp.cumsum(t), jnp.arange(6), side="left"),
    "searchsorted in keys out of order": lambda t: jnp.searchsorted(t, jnp.arange(4)),
    "searchsorted by comparing": lambda t: jnp.searchsorted(t, jnp.arange(4), method="compare_all"),
    "sort": jnp.sort,
    "argsort": jnp.argsort,
    "argsort, descending": lambda t: jnp.argsort(t, descending=True),
    "top_k": lambda t: jnp.concatenate(lax.top_k(t, 2)),
    "argmax and argmin": lambda t: jnp.stack([jnp.argmax(t), jnp.argmin(t)]),
    "repeat": lambda t: jnp.repeat(jnp.arange(LENGTH), t, total_repeat_length=7),
    "gather": lambda t: t[t[::-1]],
    "gather with a filler": lambda t: t.at[t + 1].get(mode="fill", fill_value=7),
    "take_along_axis": lambda t: jnp.take_along_axis(t, jnp.argsort(t), 0),
    "stack": lambda t: jnp.stack([t, t + 1], axis=-1).ravel(),
    "long sum": lambda t: (jnp.tile(t, 20) > 1).sum(keepdims=True),
    "bincount": lambda t: jnp.bincount(t, length=3),
    "histogram": lambda t: jnp.histogram(t, bins=4, range=(0, 3))[0].astype(jnp.int32),
    "segment_sum": lambda t: jax.ops.segment_sum(t, t // 2, num_segments=2),
    "set one": lambda t: t.at[t[0]].set(9),
    "add to many": lambda t: jnp.zeros(3, jnp.int32).at[t].add(t + 1),
    "invert a permutation": lambda t: jnp.zeros_like(t).at[jnp.argsort(t)].set(jnp.arange(LENGTH)),
    "dynamic_update_slice": lambda t: lax.dynamic_update_slice(t, t[:2] + 4, [t[3]]),
    "roll": lambda t: jnp.roll(t, t[0]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_its_range_is_proved_and_a_narrower_one_is_refuted_by_an_argument(name):
    compute, table = OPERATIONS[name], Ints((LENGTH,), 0, MOST)
    results = np.asarray(jax.jit(jax.vmap(compute))(EVERY_TABLE))
    low, count = int(results.min()), int(np.ptp(results)) + 1
    assert outcome(lambda t: look_up(compute(t) - low, count), table) == "proved"
    [finding] = having("refuted", gridproof.check(lambda t: look_up(compute(t) - low, count - 1), table))
    blamed = finding["counterexample"]["tables"]["t"]
    assert results[EVERY_TABLE.tolist().index(blamed)].max() == results.max()


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_entry_is_what_jax_computes(name):
    compute = OPERATIONS[name]
    chosen = np.random.default_rng(len(name)).choice(EVERY_TABLE, 3)
    for values, wanted in zip(chosen, np.asarray(jax.jit(jax.vmap(compute))(chosen)), strict=True):
        facts = [f"t[{k}] == {value}" for k, value in enumerate(values)]
        difference = lambda t, wanted=wanted: look_up(compute(t) - wanted, 1)  # noqa: E731
        assert outcome(difference, Ints((LENGTH,), 0, MOST), assume=facts) == "proved", values


@pytest.mark.parametrize("route", [jnp.argsort, lambda x: lax.top_k(x, 2)[1], lambda x: jnp.argmax(x)[None]])
def test_positions_among_floats_are_in_range_and_refute_nothing(route):
    assert outcome(lambda x: look_up(route(x), 16), f32(16)) == "proved"
    assert outcome(lambda x: look_up(route(x), 15), f32(16)) == "unknown: block-bounds"


def group_of_each_tile(sizes):
    return look_up(jnp.searchsorted(jnp.cumsum(sizes), jnp.arange(32) * 4, side="right"), sizes.shape[0])


@pytest.mark.parametrize("groups", [6, 400])
def test_a_sum_can_be_assumed(groups):
    sizes = Ints((groups,), 0, 128)
    assert outcome(group_of_each_tile, sizes, assume=["sum(sizes) == 128"]) == "proved"
    assert outcome(group_of_each_tile, sizes, assume=["sum(sizes[1:4]) > 124"]) == "proved"
    [finding] = having("refuted", gridproof.check(group_of_each_tile, sizes, assume=["sum(sizes) >= 124"]))
    assert sum(finding["counterexample"]["tables"]["sizes"]) == 124


def test_the_sum_that_is_needed_is_offered():
    assert 'assume = ["sum(sizes) >= 125"]' in str(gridproof.check(group_of_each_tile, Ints((6,), 0, 128)))


def test_a_long_known_table_is_checked_and_can_be_written_out(tmp_path):
    ids = np.random.default_rng(0).permutation(10_000).astype(np.int32)
    assert outcome(lambda ids: look_up(ids, 10_000), ids) == "proved"
    report = gridproof.check(lambda ids: look_up(ids, 9_999), ids)
    [finding] = having("refuted", report)
    assert finding["counterexample"]["steps"] == [[int(ids.argmax())]]
    [spec] = gridproof.extract(lambda ids: look_up(ids, 9_999), ids)
    assert json.dumps(ids[:5].tolist())[1:-1] in " ".join(spec.to_toml().split())


def test_past_the_limit_only_the_range_of_a_table_is_known():
    ids = np.zeros((1 << 24) + 1, np.int8)
    ids[-1] = 4

    def fn(ids, blocks):
        return gather_blocks(lambda i, ids: ids[i].astype(jnp.int32), ids, blocks=blocks)

    assert outcome(lambda ids: fn(ids, 5), ids) == "proved"
    [check] = having("unknown", gridproof.check(lambda ids: fn(ids, 4), ids))
    assert "knows only the range of more than 16777216" in check["reason"]


@pytest.mark.parametrize("places", [lambda t: jnp.stack([t[0], t[0]]), lambda _: jnp.array([0, 0])])
def test_either_of_two_updates_to_one_place_may_win(places):
    assert outcome(lambda t: look_up((t * 0).at[places(t)].set(jnp.array([9, 0])), 1), Ints((4,), 0, 3)) != "proved"
