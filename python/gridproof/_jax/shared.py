"""Changes to JAX that several threads may need at once."""

import contextlib
import threading
from collections.abc import Callable


class Shared:
    """A change to the process that lasts from the first thread's entry to the last thread's exit."""

    def __init__(self, change: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self._change, self._lock, self._users, self._undo = change, threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()
