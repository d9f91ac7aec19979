"""Which JAX is installed, and what that release does. The table of boundaries is in `model/src/spec/releases.rs`."""

import importlib
import warnings
from typing import Any

import jax

from gridproof import _native

VERSION: str = jax.__version__
_BEHAVIOURS = _native.jax_behaviours(VERSION)


class NewerJaxWarning(UserWarning):
    """The installed JAX is newer than any that this gridproof was written for."""


def has(behaviour: str) -> bool:
    return _BEHAVIOURS[behaviour]


def private(module: str) -> Any:
    return importlib.import_module(f"jax._src.{module}")


def _admit() -> None:
    age, oldest, newest = _native.jax_age(VERSION), _native.JAX_RELEASES[0], _native.JAX_RELEASES[-1]
    if age == "older":
        raise ImportError(f"gridproof needs JAX {oldest} or later, and this is {VERSION}")
    if age == "newer":
        message = (
            f"gridproof {_native.VERSION} knows JAX up to {newest}, and this is {VERSION}. It applies the rules of "
            f"{newest}, and reports what it does not recognise as unknown. Upgrade gridproof if you can."
        )
        warnings.warn(message, NewerJaxWarning, stacklevel=1)


# A module is run once, so a process gets one warning.
_admit()
