"""A report says what it rests on, what it left out, and when the fault is gridproof's own."""

import json
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import gridproof
from four_rows import launch, write_row
from gridproof import Ints
from gridproof._host.walk import Walk
from helpers import check_indices, checks, copy_block, f32, look_up


def kernel_of(report):
    return json.loads(report.to_json())["kernels"][0]


@pytest.mark.parametrize(
    ("fn", "table", "concrete"),
    [
        (lambda ids: look_up(ids), np.zeros(4, np.int32), {"ids": "[0, 0, 0, 0]"}),
        (lambda ids: look_up(ids), np.zeros(64, np.int32), {"ids": "[0 (x64)]"}),
        (lambda ids: launch(write_row, ids + 1), np.zeros(1, np.int32), {"ids": "[0]"}),
        (lambda _: launch(write_row, np.array([2], np.int32)), 0, {"t": "[2]"}),
        (lambda ids: look_up(ids), Ints((4,), 0, 3), {}),
    ],
)
def test_concrete_values_are_named_even_if_they_were_folded_away(fn, table, concrete):
    report = check_indices(fn, table)
    assert report and concrete.items() <= kernel_of(report)["concrete"].items()
    assert ("only for the concrete values" in str(report)) == bool(concrete)
    assert all(f"{name} = {values}" in str(report) for name, values in concrete.items())


def test_a_waiver_has_its_reason_and_is_no_proof():
    fn, table = lambda t: launch(write_row, t), Ints((1,), 0, 9)
    assert re.search(
        "waived: ref-bounds, .*since it is allowed for this kernel", str(check_indices(fn, table, allow="ref-bounds"))
    )
    report = check_indices(fn, table, allow={check["rule"] for check in checks(check_indices(fn, table))})
    assert report and kernel_of(report)["all_waived"]
    assert str(report).startswith("write_row: nothing was checked") and "proved" not in str(report)


def test_only_what_no_rule_covers_is_said_not_to_be_examined():
    def waits_for_ever(t, out):
        pl.run_scoped(lambda sem: pl.semaphore_wait(sem, 1), pltpu.SemaphoreType.REGULAR)

    report = gridproof.check(lambda t: launch(waits_for_ever, t), Ints((1,), 0, 3))
    assert "error[deadlock]" in str(report)
    [unexamined] = kernel_of(report)["unexamined"]
    assert unexamined == "the compiler's own temporaries in VMEM and SMEM; TPUs before v4 or after 7x"


def copies_an_empty_array(x):
    return pl.pallas_call(copy_block, x)(jax.lax.empty(x.shape, x.dtype))


def test_an_undecided_check_counts_only_if_it_is_required():
    call = copies_an_empty_array, f32(8, 128)
    report = gridproof.check(*call)
    [undecided] = kernel_of(report)["undecided"]
    assert report and undecided["rule"] == "uninitialized" and undecided["subject"] and undecided["reason"]
    assert "; not proved: " in str(report).splitlines()[0]
    for require, verdict in (("all", "unknown"), (["uninitialized"], "unknown"), (["smem"], "proved")):
        assert gridproof.check(*call, require=require).verdict == verdict
    with pytest.raises(AssertionError, match="unknown"):
        gridproof.assert_safe(*call, require="all")
    with pytest.raises(ValueError, match="did you mean `revisit`"):
        gridproof.check(*call, require=["revisits"])


def test_an_internal_error_is_loud_and_cannot_be_waived(monkeypatch):
    monkeypatch.setattr(Walk, "run", lambda *_: 1 // 0)
    report = check_indices(look_up, Ints((4,), 0, 3), allow="ref-bounds")
    assert report.verdict == "unknown" and [check["internal_error"] for check in checks(report)] == [True]
    assert str(report).startswith("internal error: ") and "Please report it" in str(report)
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        gridproof.assert_safe(look_up, Ints((4,), 0, 3))


def test_only_the_users_own_spec_is_a_spec_error():
    [spec] = gridproof.extract(look_up, Ints((4,), 0, 3))
    spec._keys["grid"] = ["1 +"]
    assert [check["internal_error"] for check in checks(gridproof.Report([spec]))] == [True]
    with pytest.raises(ValueError, match="expected"):
        gridproof.Report([gridproof.Spec(spec._keys)])


def test_control_characters_in_a_name_are_escaped():
    text = str(check_indices(lambda: launch(write_row, jnp.array([4]), name="a\x1b[2Jb")))
    assert "\x1b" not in text and "[2Jb" in text


def test_json_escapes_the_control_characters_that_it_could_leave_raw():
    name = "a\x7f\x9b\u202eb"
    report = check_indices(lambda: launch(write_row, jnp.array([4]), name=name))
    assert (report.to_json() + report.to_sarif()).isprintable() and kernel_of(report)["name"] == name


LATE = """
import atexit, concurrent.futures, threading, time
import jax, jax.numpy as jnp, numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def write(row):
    def body(t, out):
        out[...] = jnp.zeros(out.shape)
        out[t[0]] = jnp.ones((8, 128))
    grid_spec = pltpu.PrefetchScalarGridSpec(1, (1,), [], pl.BlockSpec((4, 8, 128), lambda *_: (0, 0, 0)))
    out = jax.ShapeDtypeStruct((4, 8, 128), "float32")
    pl.pallas_call(body, out, grid_spec=grid_spec, interpret=True)(np.array([row], "int32"))

def later():
    time.sleep(0.5)
    write(9)

pool = concurrent.futures.ThreadPoolExecutor()
"""


def run(tmp_path, text, *words):
    (tmp_path / "test_it.py").write_text(LATE + text)
    command = [sys.executable, "-m", *words, "test_it.py"]
    return subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)


@pytest.mark.parametrize(
    "start", ["threading.Thread(target=later).start()", "pool.submit(later)", "atexit.register(later)"]
)
def test_run_waits_for_what_python_waits_for(tmp_path, start):
    done = run(tmp_path, f"write(1); {start}", "gridproof", "run")
    assert done.returncode == 1 and "1 proved, 1 refuted" in done.stdout, done.stdout + done.stderr


def test_a_closed_pipe_is_no_finding(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""], stdin=subprocess.PIPE) as reader:
        (tmp_path / "test_it.py").write_text(LATE + "write(1)")
        command = [sys.executable, "-m", "gridproof", "run", "test_it.py"]
        writer = subprocess.Popen(command, cwd=tmp_path, stdout=reader.stdin, stderr=subprocess.PIPE, text=True)
    assert (writer.communicate()[1], writer.returncode) == ("", 0)


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_pytest_fails_for_a_thread_that_outlives_its_test(tmp_path, workers):
    text = "def test_it():\n    pool.submit(int)\n    threading.Thread(target=later).start()"
    done = run(tmp_path, text, "pytest", "--gridproof", workers)
    assert done.returncode == 1 and "error[ref-bounds]" in done.stdout, done.stdout


def test_pytest_fails_on_an_internal_error(tmp_path):
    text = "def test_it(monkeypatch):\n    monkeypatch.setattr('gridproof._host.walk.Walk.run', None)\n    write(1)"
    done = run(tmp_path, text, "pytest", "--gridproof", "--gridproof-require", "all")
    assert done.returncode == 1 and "gridproof: 1 internal error" in done.stdout, done.stdout
