"""`check` calls a function as its author does, and reports in the author's words."""

import dataclasses
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

import gridproof

X = jax.ShapeDtypeStruct((64, 128), jnp.float32)


def copy(src, dst):
    dst[...] = src[...]


def by_rows(x, rows, dtype="float32"):
    spec, out = pl.BlockSpec((rows, 128), lambda i: (i, 0)), jax.ShapeDtypeStruct(x.shape, dtype)
    return pl.pallas_call(copy, out, grid=(x.shape[0] // rows,), in_specs=[spec], out_specs=spec)(x)


@dataclasses.dataclass(frozen=True)
class Tiles:
    rows: int


JITTED = jax.jit(by_rows, static_argnames=("rows", "dtype"))
CALLS = {
    "static by position": lambda check, rows: check(JITTED, X, rows),
    "static by name": lambda check, rows: check(JITTED, X, rows=rows),
    "an array by name": lambda check, rows: check(JITTED, rows=rows, x=X),
    "not jitted": lambda check, rows: check(by_rows, X, rows, jnp.float32),
    "a NumPy number": lambda check, rows: check(lambda x, n: by_rows(x, int(n)), X, np.int32(rows)),
    "an object": lambda check, rows: check(lambda x, tiles: by_rows(x, tiles.rows), X, Tiles(rows)),
    "a tuple": lambda check, rows: check(jax.jit(lambda x, t: by_rows(x, *t), static_argnums=1), X, (rows, "float32")),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_static_arguments_reach_the_function(call):
    call(gridproof.assert_safe, 8)
    assert "coverage" in {finding.rule for finding in call(gridproof.check, 24).findings}


ODD = {
    "a flag": (lambda x, flag: by_rows(x, 24 if flag is True else 8), X, True),
    "an integer": (lambda x, n: by_rows(x, n if isinstance(n, int) else 8), X, 24),
    "a dictionary's order": (lambda xs: by_rows(next(iter(xs.values())), 24), {"z": X, "a": jnp.ones((48, 128))}),
    "keys with no order": (lambda x, rows: by_rows(x, rows[None]), X, {None: 24, "a": 8}),
    "an array read on the host": (lambda x, rows: by_rows(x, int(rows[0])), X, np.array([24])),
}


@pytest.mark.parametrize("call", ODD.values(), ids=ODD)
def test_the_branch_of_a_real_call_is_checked(call):
    assert [finding.rule for finding in gridproof.check(*call).findings] == ["coverage"]


def test_a_table_given_by_name_keeps_its_name_and_its_range():
    def pick(x, *, scale, at):
        def kernel(at_ref, src, dst):
            dst[...] = src[pl.ds(at_ref[0] * 8, 8)] * scale

        specs = [pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec()]
        return pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), x.dtype), in_specs=specs)(at, x)

    check = functools.partial(gridproof.check, pick, X, scale=2.0, at=gridproof.Ints((1,), min=0, max=8))
    assert [finding.counterexample["tables"] for finding in check().findings] == [{"at": [8]}]
    assert check(assume=["at < 8"]).verdict == "proved"


def test_a_finding_has_its_line():
    finding = next(each for each in gridproof.check(by_rows, X, 24).findings if each.rule == "coverage")
    assert (finding.kernel, finding.subject, finding.counterexample["block"]) == ("copy", "dst", [2, 0])
    assert "(2, 0)" in finding.message
    assert "lambda i: (i, 0)" in Path(finding.file).read_text().splitlines()[finding.line - 1]


def test_a_launch_with_no_frame_of_the_authors_is_found_at_the_kernel():
    huge = jax.ShapeDtypeStruct((8192, 4096), jnp.float32)
    findings = gridproof.check(pl.pallas_call(copy, huge), huge, device="TPU v5e").findings
    assert {(Path(each.file).name, each.line) for each in findings} == {
        (Path(__file__).name, copy.__code__.co_firstlineno)
    }


def test_a_gpu_kernel_is_reported_in_the_authors_names():
    def body(rows_in, rows_out):
        @pl.loop(0, 9)
        def _(chunk):
            rows_out[pl.ds(chunk * 8, 8)] = rows_in[pl.ds(lax.axis_index("r"), 8)]

    kernel = plgpu.kernel(body, out_type=X, grid=(1,), grid_names=("r",))
    (finding,) = gridproof.check(kernel, X, device="H100", only="ref-bounds").findings
    assert finding.subject.startswith("rows_out:") and "chunk = 8" in finding.message


def test_a_loop_with_a_dynamic_bound_has_the_authors_counter():
    def body(count, src, dst):
        @pl.loop(0, count[0])
        def _(row_block):
            dst[pl.ds(row_block * 8, 8)] = src[:8]

    kernel = pl.pallas_call(body, X, in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec()])
    (finding,) = gridproof.check(kernel, gridproof.Ints((1,), min=0, max=9), X, only="ref-bounds").findings
    assert "row_block = 8" in finding.message
