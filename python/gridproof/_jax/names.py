"""The user's own names for kernels and their arguments, made into names that a spec accepts."""

import keyword
import re
from collections.abc import Container
from typing import Any

from gridproof._jax import compat

_SAYS_NOTHING = re.compile(r"(|None|_+|(\w+_)?(args|refs|kwargs|a)\[.*)")


def identifier(text: str) -> str:
    """`metadata[0]` becomes `metadata_0`."""
    name = re.sub(r"[^A-Za-z0-9_]+", "_", re.sub(r"[^A-Za-z0-9_]+$", "", text))
    return f"_{name}" if not name or name[0].isdigit() or keyword.iskeyword(name) else name


def fresh(wanted: str, taken: Container[str], separator: str = "_") -> str:
    name, count = wanted, 1
    while name in taken:
        count += 1
        name = f"{wanted}{separator}{count}"
    return name


def given_names(jaxpr: Any) -> list[str | None]:
    """One for each of its binders. None where the user gave none, as with `*args`."""
    names = [str(name) for name in compat.opened(jaxpr).debug_info.arg_names or ()]
    count = len(compat.binders(jaxpr))
    names = [""] * (count - len(names)) + names if len(names) <= count else [""] * count
    return [None if _SAYS_NOTHING.fullmatch(name) else identifier(name) for name in names]


def argument_names(jaxpr: Any, default: str) -> list[str]:
    return [name or f"{default}_{position}" for position, name in enumerate(given_names(jaxpr))]


def function_name(jaxpr: Any) -> str:
    return str(compat.opened(jaxpr).debug_info.func_name)
