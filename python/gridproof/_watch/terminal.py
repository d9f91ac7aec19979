"""Prints for a reader who may have left, as `head` does."""

import os
import sys
from typing import TextIO

from gridproof import _native


def say(text: str, stream: TextIO | None = None, end: str = "\n") -> None:
    stream = stream or sys.stdout
    try:
        print("\n".join(map(_native.printable, text.split("\n"))), end=end, file=stream, flush=True)
    except BrokenPipeError:
        # Python would fail again, when the script prints or when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
