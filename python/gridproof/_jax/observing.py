"""Shows observers the programs that JAX traces and runs, in every thread."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from gridproof._jax.release import private

Observer = Callable[[Any, Sequence[Any] | None], bool]

_core, _pjit = private("core"), private("pjit")
_thread, _lock = threading.local(), threading.Lock()
_observers: list[Observer] = []


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hides this thread's traces from `observe`."""
    before, _thread.hidden = getattr(_thread, "hidden", False), True
    try:
        yield
    finally:
        _thread.hidden = before


@contextlib.contextmanager
def observe(see: Observer) -> Iterator[None]:
    """Shows `see` each whole program and its arguments: after it is traced, and before it is lowered or run.

    A program that is only traced has no arguments, since what is compiled from it may be called with any.
    Eager calls and transformations all end in a `jit`, so they are seen too. If `see` returns True, the program
    stays off JAX's C++ dispatch path, so that its later calls are seen as well.
    """
    with _lock:
        _install_hooks()
        _observers.append(see)
    try:
        yield
    finally:
        with _lock:
            _observers.remove(see)


def _show(jaxpr: Any, args: Sequence[Any] | None) -> bool:
    if getattr(_thread, "hidden", False):
        return False
    with unobserved():
        again = [see(jaxpr, args) for see in tuple(_observers)]
    return any(again)


@functools.cache
def _install_hooks() -> None:
    """They stay, since another thread may still need them. With no observer they change nothing."""
    run, trace, fast_path = _pjit._pjit_call_impl_python, _pjit.jit_trace, _pjit._get_fastpath_data

    def observed_run(*args: Any, **params: Any) -> Any:
        again = _show(params["jaxpr"], args)
        results = run(*args, **params)
        _thread.stays_slow = again
        return results

    def observed_fast_path(*args: Any, **kwargs: Any) -> Any:
        return None if vars(_thread).pop("stays_slow", False) else fast_path(*args, **kwargs)

    def observed_trace(jitted: Any, /, *args: Any, **kwargs: Any) -> Any:
        traced = trace(jitted, *args, **kwargs)
        # Under another trace, its kernels are seen when that one ends, with more known about their tables.
        if _observers and _core.trace_state_clean():
            _show(traced.jaxpr, None)
        return traced

    jitted: Any = type(jax.jit(abs))
    _pjit._pjit_call_impl_python, _pjit._get_fastpath_data = observed_run, observed_fast_path
    _pjit.jit_trace = jitted.trace = observed_trace
