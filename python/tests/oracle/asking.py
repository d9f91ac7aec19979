"""The ways to ask JAX about a program on a CPU. Each returns the program's result, or raises what JAX raises."""

import contextlib
import inspect
from unittest import mock

import jax
import numpy as np
from jax.experimental.pallas import tpu as pltpu


def pretending(target):
    kind, platform = ("TPU v5 lite", "tpu") if target == "tpu" else ("NVIDIA H100", "gpu")
    fields = {"device_kind": kind, "num_cores": 1}
    if "platform" in inspect.signature(jax.sharding.AbstractDevice).parameters:
        fields["platform"] = platform
    device = jax.sharding.AbstractDevice(**fields)
    return jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device))


def trace(build, spec):
    with pretending(spec["target"]):
        fn, args = build(spec)
        return jax.jit(fn).trace(*args)


def lower(build, spec):
    with pretending(spec["target"]):
        lowered = trace(build, spec).lower(lowering_platforms=("tpu" if spec["target"] == "tpu" else "cuda",))
    assert "custom_call" in lowered.as_text(), "the kernel was dropped as dead code, so nothing was checked"


def lower_with_room(build, spec):
    """Lowers as if shared memory had no limit, which would otherwise hide the rules for large copies."""
    with mock.patch("jax.local_devices", return_value=[mock.Mock(shared_memory_per_block_optin=2**40)]):
        lower(build, spec)


def interpret(build, spec):
    try:
        with pltpu.force_tpu_interpret_mode(pltpu.InterpretParams()), contextlib.redirect_stdout(None):
            fn, args = build(spec)
            return np.asarray(jax.jit(fn)(*args))
    finally:
        # A failed run leaves state behind, which would fail the next one.
        pltpu.reset_tpu_interpret_mode_state()
