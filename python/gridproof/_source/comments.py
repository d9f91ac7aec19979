"""`# gridproof: allow RULE`."""

import ast
import contextlib
import io
import re
import tokenize
from collections.abc import Iterator
from typing import Any

from gridproof._keys import Keys
from gridproof._native import RULE_WORDS, SpecError
from gridproof._source import file
from gridproof._waivers import Waiver, known

_MARK = re.compile(r"#\s*gridproof:\s*(?P<verb>\w+)(?P<rules>((?!\s--\s)[^#])*)")


def waivers(keys: Keys, definition: Keys | None) -> list[Waiver]:
    """Those that bear on this kernel. `definition` is the source of its function."""
    sources = {(each["file"], each["line"]): each for each in _sources([keys, {"source": definition}])}
    found = []
    for path in dict.fromkeys(path for path, _ in sources):
        if "gridproof:" not in (text := file.text_of(path)):
            continue
        parsed, own = file.read(path), definition["line"] if definition and definition["file"] == path else None
        kernel = next(
            (each for each in parsed.on_line(own or 0, ast.FunctionDef) if own in _header(parsed, each)), None
        )
        for number, verb, rules in _comments(text):
            functions = parsed.on_line(number, ast.FunctionDef)
            headed = next((each for each in functions if number in _header(parsed, each)), None)
            opened = (
                [headed] if headed else [each for each in parsed.on_line(number, ast.Call) if each.lineno == number]
            )
            reach = {number, *(line for each in opened for line in file.lines_of(each))}
            lines = [source for (where, line), source in sources.items() if where == path and line in reach]
            if lines or (kernel and number in file.lines_of(kernel)):
                # What was launched may be a mere wrapper of the function that has the whole body.
                body = keys.get("lines") or [None]
                is_whole = headed is not None and (
                    headed is kernel or (not _launches(headed) and all(each in lines for each in body))
                )
                place = f"{path}:{number}"
                if verb != "allow":
                    raise SpecError(f"{place}: unknown word `{verb}`; a waiver is `# gridproof: allow RULE`")
                if not (words := rules.replace(",", " ").split()):
                    raise SpecError(f"{place}: `# gridproof: allow` names no rule")
                found += [Waiver(known(word, place), place, None, None if is_whole else lines, True) for word in words]
    return found


def _launches(function: ast.FunctionDef) -> bool:
    return any(file.called(node) in ("pallas_call", "kernel", "core_map") for node in ast.walk(function))


def _header(parsed: file.File, function: ast.FunctionDef) -> range:
    """The lines of its decorators and its signature."""
    below = range(function.lineno, file.lines_of(function.body[0]).start)
    code = [line for line in below if parsed.lines[line - 1].strip()[:1] not in (b"", b"#")]
    return range(file.lines_of(function).start, max(code, default=function.lineno) + 1)


def _comments(text: str) -> Iterator[tuple[int, str, str]]:
    # A cell of a notebook need not be Python to its end.
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                marks = filter(_is_meant_to_waive, _MARK.finditer(token.string))
                yield from ((token.start[0], mark["verb"], mark["rules"]) for mark in marks)


def _is_meant_to_waive(mark: re.Match[str]) -> bool:
    """Another word before nothing but rules is a slip, as in `ignore[coverage]`. Anything else is prose."""
    words = re.findall(r"[\w-]+", mark["rules"])
    return mark["verb"] == "allow" or (bool(words) and set(words) <= set(RULE_WORDS))


def _sources(value: Any) -> Iterator[Keys]:
    if isinstance(value, dict) and "file" in value and "line" in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _sources(each)
