"""Kernels that a CPU cannot run get stand-ins for results, and nothing made from those is taken as known."""

import json
import re
import sys

import pytest

from test_watching import python as python
from test_watching import run_pytest

SEES_BUFFERS = sys.version_info >= (3, 12)
SOURCES = """
    import numpy as np
    from kernels import *

    def made(*shape, dtype="int32"):
        def make(out):
            out[...] = jnp.full(shape, 1, dtype)
        return pl.pallas_call(make, jax.ShapeDtypeStruct(shape, dtype))()

    def use(name, ids, shift=0):
        source = pl.BlockSpec((8, 128), lambda i, ids: (ids[i] + shift, 0))
        grid = pltpu.PrefetchScalarGridSpec(1, (2,), [source], pl.BlockSpec((8, 128), lambda i, _: (i, 0)))
        return pl.pallas_call(copy, jax.ShapeDtypeStruct(x.shape, x.dtype), grid_spec=grid, name=name)(ids, x)
"""


def verdicts(path):
    return {kernel["name"]: kernel["verdict"] for kernel in json.loads(path.read_text())["kernels"]}


def test_run_goes_on_and_follows_what_is_made_from_a_stand_in(python, tmp_path):
    script = """
        from sources import *
        double = jax.jit(lambda t: t * 2)
        double(ids), double(ids)
        compiled = double.lower(ids).compile()
        compiled(ids), compiled(ids)
        table = made(2)
        print("zeros", table, f"{made(8, 128, dtype='float32').sum():.1f}")
        use("direct", table)
        use("no_false_alarm", table, -1)
        use("dispatched", double(table))
        use("compiled", compiled(table))
        use("moved", jax.device_put(table, may_alias=False))
        use("in_a_ref", jax.new_ref(table)[...])
        use("from_floats", made(2, dtype="float32").astype("int32"))
        jax.jit(lambda: use("closed_over", jax.jit(lambda: table + 0)())).trace()
        first = table[0]
        jax.jit(lambda: use("scalar", jnp.full(2, first))).trace()
        use("earlier", ids)
        use("faulty", ids, 1)
        use("later", jnp.array([1, 0]))
        print("interpreted", gather(ids, x).sum())
    """
    status, output = python("gridproof", "run", "--json", "out.json", "script.py", script=script, sources=SOURCES)
    found = verdicts(tmp_path / "out.json")
    assert status == 1 and "zeros [0 0] 0.0" in output and "interpreted 2048.0" in output, output
    known = {"make": "proved", "earlier": "proved", "faulty": "refuted", "copy": "proved"}
    known |= {"later": "proved"} if SEES_BUFFERS else {}
    assert len(found) == 14 and found == dict.fromkeys(found, "unknown") | known, output
    assert (
        "results were stand-ins" in output
        and "stand-ins" in json.loads((tmp_path / "out.json").read_text())["notes"][0]
    )


@pytest.mark.parametrize(
    "read", ["np.asarray(table)", "table.tolist()", "table.addressable_shards[0].data", "table.addressable_data(0)"]
)
def test_a_table_is_unknown_after_the_host_reads_a_stand_in(python, tmp_path, read):
    script = f"""
        from sources import *
        table = made(2)
        use("safe_on_zeros", jnp.asarray({read}))
        use("unsafe_on_zeros", jnp.asarray({read}), -1)
        use("earlier", ids)
        number = int(made(2, dtype="float32")[0])
        jax.jit(lambda: use("from_a_number", jnp.full(2, number - 1)))()
        steps = int(made(2)[0]) + 1
        spec = pl.BlockSpec((8, 128), lambda i: (i, 0))
        pl.pallas_call(lambda a, b: copy(0, a, b), x, grid=(steps,), in_specs=[spec], out_specs=spec, name="sized")(x)
    """
    status, output = python("gridproof", "run", "--json", "out.json", "script.py", script=script, sources=SOURCES)
    found = verdicts(tmp_path / "out.json")
    assert status == 3 and {name for name in found if found[name] == "proved"} == {"make", "earlier"}, output


def test_a_mesh_kernel_has_a_stand_in(python):
    script = """
        from kernels import *
        mesh = getattr(pltpu, "TensorCoreMesh", None)
        mesh = mesh(axis_name="core") if mesh else pltpu.create_tensorcore_mesh("core")
        print("sum", pl.kernel(lambda a, b: pltpu.sync_copy(a, b), x, mesh=mesh)(x).sum())
        assert gather(ids, x, 0, False).sum() == 2048
    """
    status, output = python("gridproof", "run", "--device", "TPU v6e", "script.py", script=script)
    assert status == 2 and "sum 0.0" in output and "2 proved" in output and "because of the stand-ins" in output, output


def test_pytest_does_not_blame_a_kernel_for_a_stand_in(python):
    suite = """
        from sources import *
        def test_shape(): assert use("a", ids).shape == x.shape
        def test_values(): np.testing.assert_array_equal(use("a", ids), x)
        def test_faulty(): np.testing.assert_array_equal(use("b", jnp.array([1, 2])), x)
        def test_unrelated(): assert gather(ids, x).sum() == 0
    """
    status, output = run_pytest(python, "--gridproof-stand-ins", "-v", test_suite=suite, sources=SOURCES)
    outcomes = re.findall(r"^test_suite.py::\w+ (\w+)", output, re.MULTILINE)
    assert status == 1 and outcomes == ["PASSED", "SKIPPED", "FAILED", "FAILED"], output
    assert "error[block-bounds]" in output and "results were stand-ins" in output
