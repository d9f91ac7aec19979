"""Times one decision, in CPU seconds. Every tool gets the same treatment: the best of a few runs, if they are short."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .index_map import IndexMap, Inexpressible

ROOT = Path(__file__).parents[2]
REPEATS = 5
SHORT = 0.05

# Reads a map, and returns the work to time. That says whether the map is safe, if it can tell.
Peer = Callable[[IndexMap], Callable[[], bool | None]]


class Result(NamedTuple):
    verdict: str  # "safe", "unsafe", "unknown", "timeout" or "inexpressible"
    seconds: float
    method: str = ""
    steps: tuple[list[int], ...] = ()

    @property
    def decided(self) -> bool:
        return self.verdict in ("safe", "unsafe")


def best(once: Callable[[], Result]) -> Result:
    first = once()
    again = [once() for _ in range(REPEATS - 1)] if first.seconds < SHORT else []
    return min([first, *again], key=lambda result: result.seconds)


class Stopwatch:
    """gridproof in a process that is already running, as its peers are."""

    def __init__(self) -> None:
        program = ROOT / "target/release/stopwatch"
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, request: dict[str, Any]) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def time(self, engine: str, index_map: IndexMap) -> Result:
        return best(lambda: Result(**self.ask({engine: index_map.to_toml()})))


def time_peer(prepare: Peer, index_map: IndexMap, limit: float) -> Result:
    """Runs in a child, which is killed at the limit. Reading the map is not timed; building the query is."""

    def once(decide: Callable[[], bool | None]) -> Result:
        began = time.process_time()
        safe = decide()
        return Result("unknown" if safe is None else "safe" if safe else "unsafe", time.process_time() - began)

    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            try:
                decide = prepare(index_map)
                signal.setitimer(signal.ITIMER_REAL, limit)  # A CPU timer would make the CPU clock coarse.
                result = best(lambda: once(decide))
            except Inexpressible:
                result = Result("inexpressible", 0)
            os.write(writing, json.dumps(result).encode())
        except Exception as error:
            print(f"{index_map.name}: {error!r}", flush=True)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        reply = pipe.read()
    status = os.waitpid(child, 0)[1]
    assert reply or os.WTERMSIG(status) == signal.SIGALRM, "a peer failed"
    return Result(*json.loads(reply)) if reply else Result("timeout", limit)
