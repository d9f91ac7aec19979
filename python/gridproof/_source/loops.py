"""The author's loops: `pl.loop` and `fori_loop`, as they are written."""

import ast
from types import CodeType
from typing import NamedTuple

from gridproof._source import file
from gridproof._source.file import File, Function, called, is_set


class Loop(NamedTuple):
    counter: str
    stop: ast.expr
    #: Whether the counter is the number of the iteration.
    is_plain: bool


def of_body(source: File, function: Function) -> Loop | None:
    """The loop that has this function for its body."""
    calls = [each for each in getattr(function, "decorator_list", ()) if called(each) == "loop"]
    scope = next(each for each in source.around(function) if isinstance(each, Function | ast.Module))
    for call in (each for each in ast.walk(scope) if isinstance(each, ast.Call) and called(each) == "fori_loop"):
        if any(arg is function or ast.unparse(arg) == getattr(function, "name", None) for arg in call.args[2:3]):
            calls.append(call)
    name = getattr(function, "name", None)
    # A name that is bound again, as to a `partial`, no longer has the counter for its first parameter.
    is_rebound = any(isinstance(each, ast.Name) and each.id == name and is_set(each) for each in ast.walk(scope))
    if (
        (is_rebound and not getattr(function, "decorator_list", ()))
        or len(calls) != 1
        or len(calls[0].args) < 2
        or not function.args.args
    ):
        return None
    is_plain = ast.unparse(calls[0].args[0]) == "0" and all(each.arg == "unroll" for each in calls[0].keywords)
    return Loop(function.args.args[0].arg, calls[0].args[1], is_plain)


def counter_name(code: CodeType | None) -> str | None:
    """The author's name for the number of an iteration of the loop with this body."""
    if code is None:
        return None
    source = file.read(code.co_filename)
    loops = [of_body(source, function) for function in source.functions_at(code.co_firstlineno)]
    name = loops[0].counter if len(loops) == 1 and loops[0] and loops[0].is_plain else None
    return name if name and name.strip("_") else None
