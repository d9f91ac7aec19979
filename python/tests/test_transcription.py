"""A program has all that its kernel does, in order, and nothing that it does not need."""

import json
import re
import tomllib

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import gridproof
from gridproof import Ints, _native
from gridproof._jax import vocabulary
from helpers import TILE, checks, f32, having, look_up, outcome
from sync_pairs import PAIRS

SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)


def program(fn, *args, **options):
    [spec] = gridproof.extract(fn, *args, **options)
    return tomllib.loads(spec.to_toml())


def without_places(value):
    if isinstance(value, dict):
        return {key: without_places(each) for key, each in value.items() if key not in ("lines", "source")}
    if isinstance(value, list):
        return list(map(without_places, value))
    return re.sub(r" @\d+$|\.py:\d+", "", value, flags=re.MULTILINE) if isinstance(value, str) else value


def verdicts(found):
    return [(check["rule"], check["subject"], check["verdict"]) for check in found]


@pytest.mark.parametrize("name", PAIRS)
def test_twins_differ_and_each_file_gets_its_kernels_verdicts(name, tmp_path, capfd):
    programs, path = [], tmp_path / "kernel.toml"
    for fn, args in PAIRS[name].twins():
        [spec] = gridproof.extract(fn, *args, device=PAIRS[name].device)
        path.write_text(spec.to_toml())
        programs.append(without_places(tomllib.loads(spec.to_toml())))
        _native.main([], ["gridproof", "check", "--format", "json", str(path)])
        from_file = [check for kernel in json.loads(capfd.readouterr().out)["kernels"] for check in kernel["checks"]]
        report = gridproof.Report([spec])
        assert verdicts(from_file) == verdicts(checks(report))
        assert len(programs) > 1 or report.verdict == "proved", str(report)
    assert programs[0] != programs[1]


def test_integers_that_are_only_data_are_not_listed():
    def kernel(row, weights, out):
        out[...] = jnp.where(weights[row[0]] > 0, weights[row[0]] >> 1, 0).astype(jnp.float32)

    fn = pl.pallas_call(kernel, f32(*TILE), in_specs=[SMEM, pl.BlockSpec()])
    found = program(fn, np.array([3], np.int32), np.ones((4, *TILE), np.int8))
    assert [table["name"] for table in found["tables"]] == ["row"] and list(found["concrete"].values()) == ["[3]"]


@pytest.mark.parametrize("name", ["wide", "scope", "range", "step_1", "x_1", "k_1", "zeros", "i0"])
@pytest.mark.parametrize(("most", "expected"), [(2, "proved"), (3, "refuted: ref-bounds")])
def test_a_users_name_may_be_a_word_of_the_language(name, most, expected):
    source = f"""
def kernel({name}, rows, out):
    @pl.loop(0, 2)
    def _(k):
        out[...] = jnp.where(lax.iota(jnp.int32, 128) < k, rows[{name}[0] + k], 0)

def fn({name}, rows):
    return pl.pallas_call(kernel, f32(*TILE), grid=(1,), in_specs=[SMEM, pl.BlockSpec()])({name}, rows)
"""
    exec(source, names := dict(globals()))
    assert outcome(names["fn"], Ints((1,), 0, most), f32(4, *TILE)) == expected


@pytest.mark.parametrize(("most", "expected"), [(3, "proved"), (4, "refuted: block-bounds")])
def test_a_table_with_shared_parts_stays_short(most, expected):
    def fn(ids):
        for _ in range(25):
            ids = jnp.maximum(ids, jnp.minimum(ids, 1))
        return look_up(ids)

    assert len(gridproof.extract(fn, Ints((4,), 0, most))[0].to_toml()) < 5000
    assert outcome(fn, Ints((4,), 0, most)) == expected


def test_a_shared_part_is_assigned_once_for_many_blocks():
    def kernel(n, out):
        row = n[0]
        for k in range(200):
            row = (row * 3 + 1) % 8
            pl.when(n[0] > k)(lambda row=row: out.__setitem__(row, jnp.zeros(128)))

    assert program(pl.pallas_call(kernel, f32(*TILE), in_specs=[SMEM]), Ints((1,)))["body"].count("\n") < 1000


def copy_rows(xs):
    def kernel(x, out, semaphore):
        pl.loop(0, 2)(lambda k: pltpu.async_copy(x.at[k.astype(jnp.int8).astype(jnp.int32)], out, semaphore).wait())

    spec = pl.BlockSpec((2, *TILE), lambda i: (jnp.full(2, i).max(), 0, 0))
    call = pl.pallas_call(kernel, f32(*TILE), grid=(1,), in_specs=[spec], scratch_shapes=[pltpu.SemaphoreType.DMA])
    return lax.scan(lambda _, x: (None, call(x)), None, xs)[1]


@pytest.mark.parametrize("primitive", ["pallas_call", "dma_start", "scan", "convert_element_type", "reduce_max"])
def test_a_parameter_from_a_newer_jax_is_never_passed_over(primitive, monkeypatch):
    fn, x = copy_rows, f32(3, 2, *TILE)
    assert outcome(fn, x) == "proved"
    monkeypatch.setitem(vocabulary.PARAMETERS, primitive, frozenset())
    report = gridproof.check(fn, x)
    assert report.verdict == "unknown" and any(f"of `{primitive}`" in c["reason"] for c in having("unknown", report))
