"""`@pytest.mark.gridproof(...)`: options for one test, a class or a module."""

import linecache
from pathlib import Path
from typing import Any

import pytest

from gridproof._watch import options, project

HELP = (
    "gridproof(device, allow, assume, matters, strict, require, budget, only, default_vmem_limit, counterexamples): "
    "how `--gridproof` checks the kernels of this test"
)


def of_test(item: pytest.Item) -> options.Options | None:
    """The marker nearest to the test is the top layer. Raises ValueError if one makes no sense."""
    found = None
    for node, mark in item.iter_markers_with_node("gridproof"):
        own = _read(mark, _place(node))
        found = found.over(own) if found else own
    return found


def _read(mark: pytest.Mark, place: str) -> options.Options:
    if mark.args:
        raise ValueError(f"{place}: the marker takes only keywords, as in allow=[...], not {mark.args[0]!r}")
    return options.read(mark.kwargs, lambda _: place)


def _place(node: Any) -> str:
    """Pytest knows where a node starts, which for a function is its first decorator."""
    path, start, _ = node.reportinfo()
    start, lines = max(start or 0, 0), linecache.getlines(str(path))
    for number, line in enumerate(lines[start:], start):
        if "mark.gridproof" in line:
            start = number
        if "mark.gridproof" in line or line.lstrip().startswith(("def ", "async def ", "class ")):
            break
    return f"{project.shown(Path(path))}:{start + 1}"
