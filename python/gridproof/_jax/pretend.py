"""Answers the device queries that kernels make while they are traced."""

import contextlib
import sys
import types
from collections.abc import Iterator
from unittest import mock

import jax
import jax.extend.backend

from gridproof._devices import Device
from gridproof._jax import compat

#: Part of the key of JAX's caches, so that a trace for one device is never reused for another, or for none.
_pretended = compat.config.make_user_context(None)


@contextlib.contextmanager
def to_be(device: Device | None) -> Iterator[None]:
    if device is None:
        yield
        return
    answers = [
        (jax, "devices", [device]),
        (jax, "local_devices", [device]),
        (jax, "device_count", 1),
        (jax, "local_device_count", 1),
        (jax, "default_backend", device.platform),
        (jax.extend.backend, "get_default_device", device),
        *compat.device_queries(device.platform, device.device_kind, device.num_cores),
    ]
    with contextlib.ExitStack() as stack:
        for owner, name, answer in answers:
            stack.enter_context(mock.patch.object(owner, name, lambda *_, _answer=answer, **__: _answer))
        stack.enter_context(_pretended(device))
        stack.enter_context(compat.abstract_device(device.platform, device.device_kind, device.num_cores))
        if device.platform == "gpu":
            stack.enter_context(_cuda_runtime())
        yield


@contextlib.contextmanager
def _cuda_runtime() -> Iterator[None]:
    """Modules import `cuda_versions` by name, so each has its own reference, which is None without CUDA."""
    recent = types.SimpleNamespace(cuda_runtime_get_version=lambda: 13000)

    def replace(old: object, new: object) -> None:
        for name, module in list(sys.modules.items()):
            internal = name.startswith("jax._src.") and name != "jax._src.lib"
            if not internal and getattr(module, "__dict__", {}).get("cuda_versions", module) is old:
                vars(module)["cuda_versions"] = new

    replace(None, recent)
    try:
        yield
    finally:
        replace(recent, None)
