"""A fix is a change to the author's Python, which is then proved; or else it is in words."""

import json
import runpy
import subprocess
from pathlib import Path

import pytest
from jax.experimental import pallas as pl

import gridproof

HEAD = """
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

S = jax.ShapeDtypeStruct
x = S((32, 128), jnp.float32)
"""
BLOCKS = """
def body(src, dst):
    dst[...] = src[...]  # café

def f(x):
    spec = pl.BlockSpec(({rows}, 128), lambda r: ({index}, 0))
    return pl.pallas_call(body, x, grid=(x.shape[0] // {rows},), in_specs=[spec], out_specs=spec)(x)
"""
HELPER = """
def is_first():
    return pl.program_id(0) == 0
"""
SUM = """
def body(src, dst):
    dst[...] = jnp.where({first}, 0, dst[...]) + src[...]

def f(x):
    def out_map(k, r):
        return r, 0

    steps = (2, x.shape[0] // 8)
    params = pltpu.CompilerParams(dimension_semantics=("arbitrary", "parallel"))
    in_spec = pl.BlockSpec((8, 128), lambda k, r: (r, 0))
    out_spec = pl.BlockSpec((8, 128), out_map)
    return pl.pallas_call(body, x, grid=steps, in_specs=[in_spec], out_specs=out_spec, compiler_params=params)(x)
"""
RING = """
def body(src, dst, buf, sems):
    def fetch(n, slot):
        return pltpu.make_async_copy(src.at[pl.ds(n * 8, 8)], buf.at[slot], sems.at[slot])

    fetch(0, 0).start()

    @pl.loop(0, 4)
    def _(n):
        slot = {slot}
        {prefetch}
        fetch(n, slot).wait()
        dst[pl.ds(n * 8, 8)] = buf[slot] * 2

def f(x):
    scratch = [pltpu.VMEM((2, 8, 128), x.dtype), pltpu.SemaphoreType.DMA((2,))]
    return pl.pallas_call(body, x, in_specs=[pl.BlockSpec(memory_space=pl.ANY)], scratch_shapes=scratch)(x)
"""
START = "fetch(n + 1, 1 - slot).start()"
GUARDED = "@pl.when({})\n        def _():\n            " + START
LAST_ROW = """
def body(src, dst):
    dst[...] = src[{}]

x = S((4, 8, 128), jnp.float32)
f = pl.pallas_call(body, S((8, 128), jnp.float32))
"""
TAIL = """
from jax.experimental.pallas import triton as plt

def body(src, dst):
    at = pl.program_id(0) * 128 + jnp.arange(128)
    plt.store(dst.at[at], plt.load(src.at[at], mask=at < 1000, other=0.0))

x = S((1000,), jnp.float32)
f = pl.pallas_call(body, x, grid=(8,), compiler_params=plt.CompilerParams())
"""
PATCHED = {
    "a dropped tail": (BLOCKS.format(rows=24, index="r"), "grid=(pl.cdiv(x.shape[0], 24),)"),
    "an offset for a block": (BLOCKS.format(rows=8, index="r * 8"), "lambda r: (r, 0)"),
    "a reduction first": (SUM.format(first="pl.program_id(axis=0) == 0"), "steps = (x.shape[0] // 8, 2)"),
    "the last row": (LAST_ROW.format(-1), "src[src.shape[0] - 1]"),
    "a slot": (RING.format(slot="n", prefetch=GUARDED.format("n + 1 < 4")), "buf.at[slot % 2], sems.at[slot % 2]"),
    "a loose guard": (RING.format(slot="n % 2", prefetch=GUARDED.format("n < 4")), "@pl.when(n + 1 < 4)"),
    "no guard": (RING.format(slot="n % 2", prefetch=START), GUARDED.format("n + 1 < 4")),
    "no mask": (TAIL, "mask=at < dst.shape[0])"),
}
IN_WORDS = {
    "a helper asks for an axis": (HELPER + SUM.format(first="is_first()"), "renumber any `program_id`"),
    "the axes come from a map": (SUM.format(first="[*map(pl.program_id, [0])][0] == 0"), "renumber any `program_id`"),
    "the counter is rebound": (RING.format(slot="n % 2; m = n; n = 7; n = m", prefetch=START), "guard the copy"),
    "the start has a keyword": (LAST_ROW.format("pl.ds(start=-1, size=1)][0"), "src.shape[0] - 1"),
    "the index is not written out": (LAST_ROW.format("1 - 2"), "src.shape[0] - 1"),
}


def check(path):
    script = runpy.run_path(str(path))
    return gridproof.check(script["f"], script["x"], require="all" if "fixed" in path.name else ())


@pytest.fixture
def fix_of(tmp_path, monkeypatch):
    def find(text):
        if "triton" in text:
            pytest.importorskip(f"{pl.__name__}.triton")
        monkeypatch.chdir(tmp_path)
        (tmp_path / "kernel.py").write_text(HEAD + text)
        (kernel,) = json.loads(check(tmp_path / "kernel.py").to_json())["kernels"]
        assert (kernel["verdict"], kernel["path"]) == ("refuted", "kernel.py")
        return kernel["fix"]

    return find


@pytest.mark.parametrize(("text", "wanted"), PATCHED.values(), ids=PATCHED)
def test_the_patched_source_is_proved(fix_of, text, wanted):
    diff = fix_of(text)["diff"]
    subprocess.run(["git", "apply", "-p0"], input=diff, text=True, check=True)
    fixed = Path("kernel.py").rename("fixed.py")
    assert wanted in fixed.read_text()
    assert check(fixed.resolve()).verdict == "proved"


@pytest.mark.parametrize(("text", "wanted"), IN_WORDS.values(), ids=IN_WORDS)
def test_a_source_that_is_not_plain_gets_words_at_its_line(fix_of, text, wanted):
    fix = fix_of(text)
    assert fix["diff"] == "" and wanted in fix["repairs"][0]["action"]
    assert fix["repairs"][0]["location"]["file"] == "kernel.py"


def test_a_patch_keeps_the_line_ends_of_its_file(fix_of):
    assert "-    dst[...] = src[-1]\r\n" in fix_of(LAST_ROW.format(-1).replace("\n", "\r\n"))["diff"]
