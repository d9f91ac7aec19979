"""The public functions: their options, their errors, and what they leave behind."""

import functools
import os
import signal
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import gridproof
from gridproof import Ints
from helpers import f32, gather_blocks, i32, look_up, outcome


def test_assert_safe_raises_unless_everything_is_proved():
    gridproof.assert_safe(look_up, Ints((4,), 0, 3))
    with pytest.raises(AssertionError, match=r"(?s)refuted.*block-bounds"):
        gridproof.assert_safe(look_up, Ints((4,), 0, 4))
    with pytest.raises(AssertionError, match="unknown"):
        gridproof.assert_safe(look_up, i32(4))


def test_arguments_may_be_any_pytree():
    assert outcome(lambda d: look_up(d["ids"][0] + d["by"]), {"ids": [Ints((4,), 0, 2)], "by": 1}) == "proved"


def test_allow_and_strict():
    assert outcome(look_up, Ints((4,), 0, 4), allow=["block-bounds"]) == "proved"
    spec = pl.BlockSpec((8, 128), lambda i: (i, 0))
    ragged = pl.pallas_call(lambda _: None, f32(12, 128), grid=(2,), out_specs=spec)
    assert (outcome(ragged), outcome(ragged, strict=True)) == ("proved", "refuted: block-divides")


def test_a_kernel_that_was_not_traced_cannot_be_waived():
    def kernel(ref):
        ref[pl.ds(4, 8)] = ref[...]

    assert outcome(pl.pallas_call(kernel, f32(8, 128)), allow=["ref-bounds"]) == "refuted: ref-bounds"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gridproof.check(jax.numpy.exp, f32(4)), ValueError, "launches no Pallas kernel"),
        (lambda: gridproof.check("kernel.py"), TypeError, "must be a function"),
        (lambda: gridproof.check(look_up, i32(4), device="H1000"), ValueError, "unknown device 'H1000'.*H100"),
        (lambda: gridproof.check(look_up, i32(4), allow=["coverag"]), ValueError, "coverage"),
        (lambda: gridproof.check(look_up, i32(4), assume=["tabel > 0"]), ValueError, "(?s)fits no kernel.*table"),
        (lambda: gridproof.check(look_up, i32(4), assume=["table >"]), ValueError, "not an expression"),
        (lambda: gridproof.check(look_up, i32(4), assume=[True]), TypeError, "is a string"),
        (lambda: gridproof.check(look_up, Ints((4,), 0, 3), assume=["table > 3"]), ValueError, "contradictory"),
        (lambda: gridproof.check(look_up, np.arange(4), assume=["table > 3"]), ValueError, "is false"),
        (lambda: gridproof.check(look_up, Ints((4,), 0, 2, distinct=True)), ValueError, "contradictory"),
        (lambda: gridproof.check(lambda: 1 // 0), ZeroDivisionError, "zero"),
        (lambda: Ints(4), TypeError, "must be a tuple"),
        (lambda: Ints((4,), 3, 2), ValueError, "above max"),
        (lambda: Ints((4,), 0.5), TypeError, "must be an integer"),
        (lambda: Ints((4,), 0, 128, dtype="int8"), ValueError, "from -128 to 127"),
        (lambda: Ints((4,), dtype="float32"), ValueError, "dtype"),
    ],
)
def test_bad_input_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_function_is_traced_afresh():
    shift = 0

    def fn():
        return gather_blocks(lambda i: i + shift)

    assert outcome(fn) == "proved"
    shift = 1
    assert outcome(fn) == "refuted: block-bounds"


@pytest.mark.parametrize(
    ("query", "small", "large"),
    [
        (lambda: pltpu.get_tpu_info().generation - 1, "TPU v5e", "TPU v6e"),
        (lambda: jax.devices()[0].core_count // 29, "H100", "B200"),
    ],
)
def test_device_queries_are_answered_and_then_undone(query, small, large):
    before = jax.devices()
    fn = jax.jit(lambda: gather_blocks(lambda i: i, steps=query()))
    assert gridproof.check(fn, device=small).verdict == "proved"
    assert gridproof.check(fn, device=large).verdict == "refuted"
    assert jax.devices() == before
    with pytest.raises((ValueError, AttributeError)) as raised:
        gridproof.check(fn)
    assert "device=" in raised.value.__notes__[-1]


def test_ctrl_c_stops_the_prover_which_holds_no_lock(request):
    # A shell starts its background jobs with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    # Nothing settles this in any time that matters, and the signal comes from a Python thread.
    hard = "(i * i * j ^ j * j * 40503 * i ^ i >> 7) * (j ^ i * 31337) % 2147483629"
    outputs = [
        {"shape": [2**31 - 1], "block_shape": [1], "index_map": f"lambda i, j: {hard} + {n}"} for n in range(999)
    ]
    spec = gridproof.Spec({"name": "hard", "grid": [2**15, 2**15], "outputs": outputs})
    threading.Timer(0.3, functools.partial(os.kill, os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        gridproof.Report([spec])


def test_only_tracing_needs_jax():
    program = """
import sys, gridproof, gridproof.__main__
sys.argv = ["gridproof", "explain", "revisit"]
assert gridproof.__main__.main() == 0 and not {"jax", "numpy"} & set(sys.modules)
sys.modules["jax"] = None
gridproof.check(print)
"""
    assert "gridproof[jax]" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
