"""Knows which concrete values may come from a stand-in, so that none is taken for a known table.

An array is *tainted* if a program with a stand-in made it, or one that was given a tainted array. Programs are seen
only on JAX's Python dispatch path, so the C++ one is shut from the first stand-in on.

A tainted value *escapes* when the host reads it other than to print it. It cannot be followed from there, so
afterwards only the clean arrays that existed before are trusted.
"""

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from gridproof._jax.release import private

#: Among what an executable keeps alive, it says that there is a stand-in inside.
SOURCE = object()

_Arrays = weakref.WeakValueDictionary[int, Any]
_thread = threading.local()


@dataclass(frozen=True)
class Escape:
    trusted: _Arrays
    #: Whether integers were read, which may since have become a kernel's sizes.
    of_integers: bool


@dataclass
class State:
    listeners: list[Callable[[], None]] = field(default_factory=list)
    has_begun: bool = False
    tainted: _Arrays = field(default_factory=weakref.WeakValueDictionary)
    escape: Escape | None = None
    #: How often a tainted value has escaped.
    reads: int = 0


STATE = State()


@contextlib.contextmanager
def tracking(tell: Callable[[], None]) -> Iterator[None]:
    _install_hooks()
    STATE.listeners.append(tell)
    try:
        yield
    finally:
        STATE.listeners.remove(tell)


def distrust(value: Any) -> str | None:
    """Why a concrete value is not known, to follow its name in a message."""
    if not STATE.has_begun:
        return None
    if _is_tainted(value):
        return "comes from a stand-in for a kernel's result"
    if STATE.escape and id(_storage(value)) not in STATE.escape.trusted:
        return "may come from a stand-in for a kernel's result, since the host has read one"
    return None


def _storage(value: Any) -> Any:
    """The plain array behind a ref, or behind random keys."""
    if isinstance(value, private("core").Ref):
        value = getattr(value._refs, "_buf", value)
    return value._base_array if type(value).__name__ == "PRNGKeyArray" else value


def _is_tainted(value: Any) -> bool:
    return id(_storage(value)) in STATE.tainted


def _taint(values: Iterable[Any]) -> None:
    for array in map(_storage, values):
        if isinstance(array, jax.Array):
            STATE.tainted[id(array)] = array


def _escape(*, of_integers: bool) -> None:
    STATE.reads += 1
    if before := STATE.escape:
        STATE.escape = Escape(before.trusted, before.of_integers or of_integers)
    else:
        clean = {id(array): array for array in private("api").live_arrays() if not _is_tainted(array)}
        STATE.escape = Escape(weakref.WeakValueDictionary(clean), of_integers)


@contextlib.contextmanager
def _harmless_reads() -> Iterator[None]:
    before, _thread.harmless = getattr(_thread, "harmless", False), True
    try:
        yield
    finally:
        _thread.harmless = before


def _reading(read: Callable[..., Any]) -> Callable[..., Any]:
    def noted(array: Any, *args: Any, **kwargs: Any) -> Any:
        if id(array) in STATE.tainted and not getattr(_thread, "harmless", False):
            _escape(of_integers=jax.numpy.issubdtype(array.dtype, np.integer))
        return read(array, *args, **kwargs)

    return noted


def _executing(execute: Callable[..., Any]) -> Callable[..., Any]:
    def followed(program: Any, *args: Any) -> Any:
        is_source = any(each is SOURCE for each in program.keepalive or ())
        if not (is_source or STATE.has_begun):
            return execute(program, *args)
        inputs = [*args, *(program.mut.in_mut if program.mut else ())]
        if not (is_source or any(map(_is_tainted, inputs))):
            return execute(program, *args)
        if is_source:
            _note_source()
        # Before Python 3.12 there is no way to see NumPy read an array's buffer.
        if program.has_host_callbacks or sys.version_info < (3, 12):
            _escape(of_integers=False)
        with _harmless_reads():
            results = execute(program, *args)
        _taint([*results, *(each for each in inputs if isinstance(each, private("core").Ref))])
        return results

    return followed


def _note_source() -> None:
    if not STATE.has_begun:
        STATE.has_begun = True
        pjit = private("pjit")
        pjit._cpp_pjit_cache_fun_only.clear()
        pjit._cpp_pjit_cache_explicit_attributes.clear()
        type(pjit._cpp_pjit_cache_fun_only).clear_all()
    for tell in tuple(STATE.listeners):
        tell()


def _moving(move: Callable[..., Any]) -> Callable[..., Any]:
    def followed(*arrays: Any, **params: Any) -> Any:
        if not STATE.has_begun:
            return move(*arrays, **params)
        with _harmless_reads():
            moved = move(*arrays, **params)
        _taint(after for before, after in zip(arrays, moved, strict=True) if _is_tainted(before))
        return moved

    return followed


@functools.cache
def _install_hooks() -> None:
    """They stay, since tainted arrays do. Until a stand-in runs they change nothing but the speed of `Compiled`."""
    pxla, dispatch, pjit = private("interpreters.pxla"), private("dispatch"), private("pjit")
    array, fast_path = private("array").ArrayImpl, pjit._get_fastpath_data
    pjit._get_fastpath_data = lambda *args, **kwargs: None if STATE.has_begun else fast_path(*args, **kwargs)
    pxla.MeshExecutable.create_cpp_call = lambda *_, **__: None
    pxla.ExecuteReplicated.__call__ = _executing(pxla.ExecuteReplicated.__call__)
    dispatch._batched_device_put_impl = _moving(dispatch._batched_device_put_impl)
    dispatch.device_put_p.impl = _moving(dispatch.device_put_p.impl)
    for name in ("_value", "_arrays"):
        usual = getattr(array, name)
        setattr(array, name, property(_reading(usual.fget), usual.fset))
    views = ("__buffer__", "__dlpack__", "unsafe_buffer_pointer", "addressable_data", "_fully_replicated_shard")
    for name in filter(functools.partial(hasattr, array), views):
        setattr(array, name, _reading(getattr(array, name)))
    for name in ("__repr__", "__str__", "__format__"):
        setattr(array, name, _harmless_reads()(getattr(array, name)))
