"""Finds the user's own line for an equation, a function or an exception."""

import contextlib
import functools
import itertools
import linecache
import os
import traceback
from collections.abc import Iterable
from types import CodeType
from typing import Any, NamedTuple

from gridproof._jax import compat

_NOT_THE_USERS = (
    os.path.join(compat.JAX_FOLDER, "_src", ""),
    os.path.join(compat.JAX_FOLDER, "experimental", "mosaic", ""),
    os.path.join(os.path.dirname(os.path.dirname(__file__)), ""),
    contextlib.__file__,
    functools.__file__,
)


class Line(NamedTuple):
    file: str
    number: int

    def keys(self) -> dict[str, Any]:
        here = os.path.join(os.getcwd(), "")
        text = linecache.getline(self.file, self.number).rstrip()
        return {"file": self.file.removeprefix(here), "line": self.number, "text": text}

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.number}"


def _innermost(frames: Iterable[tuple[str | None, int | None]]) -> Line | None:
    return next((Line(f, n) for f, n in frames if f and n and n > 0 and not f.startswith(_NOT_THE_USERS)), None)


def of_equation(eqn: Any) -> Line | None:
    stack = eqn.source_info.traceback
    if stack is None:
        return None
    frames = (frame for frame in zip(*stack.raw_frames(), strict=True))
    users = ((code, at) for code, at in frames if not code.co_filename.startswith(_NOT_THE_USERS))
    return _innermost((code.co_filename, stack.code_addr2line(code, at)) for code, at in users)


def at(eqn: Any) -> str:
    """Where an equation is, to follow a noun in a message."""
    line = of_equation(eqn)
    return f" at {line}" if line else ""


def of_function(jaxpr: Any) -> Line | None:
    info = compat.opened(jaxpr).debug_info
    return _innermost([(info.func_filename, info.func_lineno)])


def function_code(body: Any) -> CodeType | None:
    """The function that the author gave as this body. JAX's wrappers may have called it inside a scope of theirs."""
    for eqn in compat.opened(body).eqns:
        stack = eqn.source_info.traceback
        inside = itertools.takewhile(lambda c: "trace_to_" not in c.co_name, stack.raw_frames()[0] if stack else ())
        if users := [code for code in inside if not code.co_filename.startswith(_NOT_THE_USERS)]:
            found: CodeType = users[-1]
            return found
        if eqn.primitive.name == "run_scoped" and (code := function_code(eqn.params["jaxpr"])):
            return code
    return None


def of_kernel(body: Any) -> Line | None:
    return of_function(body) or ((code := function_code(body)) and Line(code.co_filename, code.co_firstlineno)) or None


def of_launch(eqn: Any, body: Any) -> Line | None:
    """A launch that is itself traced, as by `jax.vmap(pl.pallas_call(...))`, has no frame of the user's."""
    return of_equation(eqn) or of_kernel(body) or of_caller()


def of_caller() -> Line | None:
    return _innermost((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))


def of_exception(error: BaseException) -> Line | None:
    # Generated code, such as a dataclass's `__init__`, has no file but belongs to a module.
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    users = ((f, line) for f, line in frames if not str(f.f_globals.get("__file__")).startswith(_NOT_THE_USERS))
    return _innermost((frame.f_code.co_filename, line) for frame, line in users)


def made_in(eqn: Any, module: str) -> bool:
    """Whether a module of Pallas, given by its path, made this equation since the user's code last ran."""
    stack, file = eqn.source_info.traceback, os.path.join(compat.JAX_FOLDER, "_src", "pallas", *module.split("/"))
    files = (code.co_filename for code in stack.raw_frames()[0]) if stack else ()
    return file in itertools.takewhile(lambda each: each.startswith(_NOT_THE_USERS), files)
