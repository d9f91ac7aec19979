"""Waits for the program to import a module, since it may first set the environment that the module reads."""

import contextlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action, self._searching = name, action, False

    def find_spec(self, fullname: str, *_: object, **__: object) -> ModuleSpec | None:
        if fullname != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(fullname)
        finally:
            self._searching = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_then_act(module: ModuleType) -> None:
            # Another finder may be waiting for the same module.
            vars(spec.loader).pop("exec_module", None)
            execute(module)
            self._action()

        spec.loader.exec_module = execute_then_act
        found: ModuleSpec = spec
        return found


@contextlib.contextmanager
def once_imported(name: str, action: Callable[[], None]) -> Iterator[None]:
    if name in sys.modules:
        action()
        yield
        return
    finder = _Finder(name, action)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
