"""Fixes, conditions, further counterexamples and output files, for kernels that come from Python."""

import json
from pathlib import Path

import jax.numpy as jnp
import pytest

import gridproof
from answers import command, reduce_outermost
from helpers import f32, gather_blocks, having, i32, look_up


def only_kernel(report):
    [kernel] = json.loads(report.to_json())["kernels"]
    return kernel


def test_a_fix_points_at_the_lines_to_change():
    report = gridproof.check(reduce_outermost, f32(32, 384))
    assert only_kernel(report)["fix"]["changes_result"] is False
    assert "+        grid=(4, 3)," in str(report) and "lambda i, k: (i, 0))," in str(report)


@pytest.mark.parametrize(
    ("fn", "argument", "verdict", "condition"),
    [
        (look_up, i32(4), "unknown", ["0 <= table < 4"]),
        (look_up, gridproof.Ints((4,), min=-1, max=3), "refuted", ["table >= 0"]),
        (lambda t: look_up(jnp.cumprod(t)), i32(4), "unknown", ["0 <= table_0 < 4"]),
        (lambda t: look_up(jnp.cumprod(t) + 1), i32(4), "unknown", ["-1 <= table_0_source < 3"]),
        (lambda t: gather_blocks(lambda i, t: t[i] - 1, t), gridproof.Ints((4,), min=0, max=4), "refuted", ["t >= 1"]),
    ],
)
def test_a_condition_can_be_pasted_into_assume(fn, argument, verdict, condition):
    kernel = only_kernel(gridproof.check(fn, argument))
    assert (kernel["verdict"], kernel["safe_when"]) == (verdict, condition)
    gridproof.assert_safe(fn, argument, assume=condition)


def test_counterexamples_are_listed_on_request():
    [check] = having("refuted", gridproof.check(reduce_outermost, f32(32, 384), counterexamples=2))
    assert check["counterexamples"] == {"steps": [[1, 0], [1, 1]], "more": True}
    with pytest.raises(ValueError, match="counterexamples must be from 1"):
        gridproof.check(reduce_outermost, f32(32, 384), counterexamples=0)


def test_run_writes_every_output_where_it_was_started(tmp_path):
    script = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
os.chdir("..")
import jax, answers
jax.eval_shape(answers.reduce_outermost, jax.ShapeDtypeStruct((32, 384), "float32"))
"""
    (tmp_path / "train.py").write_text(script)
    flags = ["--counterexamples=2", "--html=r.html", "--sarif=r.sarif", "--replay=replays", "--smtlib=smt"]
    done = command("run", *flags, "train.py", cwd=tmp_path)
    assert (done.returncode, "the first 2 failing steps" in done.stdout) == (1, True), done.stderr
    assert "<svg" in (tmp_path / "r.html").read_text()
    assert len(json.loads((tmp_path / "r.sarif").read_text())["runs"][0]["results"]) == 1
    assert [path.name for path in (tmp_path / "replays").iterdir()] == ["total.o_ref.revisit.py"]
    assert (tmp_path / "smt/total.o_ref.revisit.smt2").exists()

    forgotten = command("run", "--html", "train.py", "train.py", cwd=tmp_path)
    assert (forgotten.returncode, (tmp_path / "train.py").read_text()) == (2, script)
