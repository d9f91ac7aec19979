"""A project's defaults: `[tool.gridproof]` in its `pyproject.toml`."""

import contextlib
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from gridproof._watch import options


def defaults(*starts: Path) -> options.Options:
    """From the nearest file that has the table, at or above the first of these folders that has one."""
    for folder in (folder for start in starts for folder in (start, *start.parents)):
        path = folder / "pyproject.toml"
        if os.path.isfile(path) and (found := _read(path)):
            return found
    return options.Options()


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _read(path: Path) -> options.Options | None:
    content = b""
    try:
        content = path.read_bytes()
        text = content.decode("utf-8-sig")
        table = _table(text)
    except (OSError, ValueError) as error:
        # A broken file that says nothing of gridproof is some other tool's to report.
        if b"gridproof" not in content:
            return None
        raise ValueError(f"{shown(path)}: {error}") from None
    if table is None:
        return None
    if not isinstance(table, dict):
        raise ValueError(f"{shown(path)}:{_line(text, 'gridproof')}: `tool.gridproof` must be a table")
    return options.read(table, lambda key: f"{shown(path)}:{_line(text, key)}")


def _table(text: str) -> Any:
    tools = tomllib.loads(text).get("tool")
    return tools.get("gridproof") if isinstance(tools, dict) else None


def _line(text: str, key: str) -> int:
    """`tomllib` keeps no places. The key is on the first line where renaming it changes the table."""
    for match in re.finditer(rf"(?<![\w-]){re.escape(key)}(?![\w-])", text):
        with contextlib.suppress(ValueError):
            renamed = _table(f"{text[: match.end()]}-renamed{text[match.end() :]}")
            if renamed is None if key == "gridproof" else f"{key}-renamed" in (renamed or ()):
                return text.count("\n", 0, match.start()) + 1
    return 1
