"""Answers the device queries that kernels make while they are traced.

The queries are functions of JAX's modules, which all threads share. So they are replaced once, for as long as any
thread pretends, by functions that look up the calling thread's device and otherwise ask JAX.
"""

import contextlib
import dataclasses
import functools
import math
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import jax.extend.backend
import numpy as np

from gridproof._devices import Device
from gridproof._jax import compat
from gridproof._jax.shared import Shared

#: Part of the key of JAX's caches, so that a trace for one device is never reused for another, or for none.
_cache_key = compat.config.make_user_context(None)
_thread = threading.local()
#: The devices of threads that have none of their own. The last one counts.
_defaults: list[Device] = []


@contextlib.contextmanager
def to_be(device: Device | None) -> Iterator[None]:
    """For the calling thread alone."""
    if device is None:
        yield
        return
    with contextlib.ExitStack() as stack:
        stack.enter_context(_QUERIES)
        stack.enter_context(mock.patch.object(_thread, "device", device, create=True))
        stack.enter_context(_cache_key(device))
        stack.enter_context(compat.abstract_device(device))
        if device.platform == "gpu":
            stack.enter_context(_CUDA)
        yield


@contextlib.contextmanager
def everywhere(device: Device | None) -> Iterator[None]:
    """For every thread that does not pretend otherwise."""
    with to_be(device), contextlib.ExitStack() as stack:
        if device is not None:
            _defaults.append(device)
            stack.callback(_defaults.pop)
        yield


def _current() -> Device | None:
    return getattr(_thread, "device", None) or next(reversed(_defaults), None)


def _answers(device: Device) -> dict[tuple[Any, str], Any]:
    """By the module and the name of each query. There are as many devices as the mesh in force has."""
    own, count = compat.device_queries(device), math.prod(jax.sharding.get_abstract_mesh().axis_sizes)
    devices = [dataclasses.replace(device, id=number) for number in range(count)]
    return {
        (jax, "devices"): devices,
        (jax, "local_devices"): devices,
        (jax, "device_count"): count,
        (jax, "local_device_count"): count,
        (jax, "default_backend"): device.platform,
        (jax.extend.backend, "get_default_device"): device,
    } | {(module, name): answer for module, name, answer in own}


def _answering(query: tuple[Any, str]) -> Callable[..., Any]:
    real = getattr(*query)

    @functools.wraps(real)
    def answer(*args: Any, **kwargs: Any) -> Any:
        answers = _answers(device) if (device := _current()) else {}
        return answers[query] if query in answers else real(*args, **kwargs)

    return answer


def _making_meshes(real: Callable[..., Any]) -> Callable[..., Any]:
    """While a function is only traced, a mesh of devices that are not there is an abstract one."""

    @functools.wraps(real)
    def make_mesh(sizes: Any, names: Any, axis_types: Any = None, *, devices: Any = None) -> Any:
        device, given = _current(), () if devices is None else np.ravel(devices)
        if device is None or compat.core.trace_state_clean() or not all(isinstance(each, Device) for each in given):
            return real(sizes, names, axis_types=axis_types, devices=devices)
        # The default differs between releases.
        types = axis_types or real([1] * len(sizes), names).axis_types
        return compat.abstract_mesh(device, tuple(sizes), tuple(names), types)

    return make_mesh


@contextlib.contextmanager
def _replaced_queries() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(jax, "make_mesh", _making_meshes(jax.make_mesh)))
        for query in _answers(Device("", "tpu")) | _answers(Device("", "gpu")):
            stack.enter_context(mock.patch.object(*query, _answering(query)))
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


_QUERIES, _CUDA = Shared(_replaced_queries), Shared(_cuda_runtime)
