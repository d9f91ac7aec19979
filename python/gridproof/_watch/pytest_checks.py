"""Watches the tests of one process, and fails each that launches a refuted kernel."""

import contextlib
import queue
import sys
import threading
import time
from collections.abc import Collection, Generator, Iterable
from typing import Any, TypeVar

import pytest

from gridproof._results import Report
from gridproof._watch import flags, joined, marker, project, tally
from gridproof._watch.checker import Checker
from gridproof._watch.options import Options
from gridproof._watch.pytest_summary import News, Summary
from gridproof._watch.watcher import Watcher

PREFIX = "gridproof_"
#: In seconds.
_PATIENCE_WITH_THREADS = 10
_FAILED_ON_STAND_INS = "gridproof: the kernels' results were stand-ins, and the test failed after it read one"
_T = TypeVar("_T")


class Checks:
    def __init__(self, config: pytest.Config, summary: Summary, formats: Collection[str]) -> None:
        """Raises ValueError if an option makes no sense."""
        self._summary, self._formats = summary, formats
        #: What has happened since a test or a collector last reported.
        self._launched: queue.SimpleQueue[Report] = queue.SimpleQueue()
        self._mistakes: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._stood_in = threading.Event()
        self._told: set[Report] = set()
        self._collected: list[News] = []
        #: The options of the current test's markers, and what checks under them.
        self._marked: tuple[Options, Checker] | None = None
        self._reads_before_test = 0
        self._earlier_threads = set(threading.enumerate())
        options = flags.read(config.option, PREFIX).over(project.defaults(config.rootpath))
        self._untold_waivers = [tally.unused(options.allow)]
        stood_in = self._stood_in.set if config.option.gridproof_stand_ins else None
        self._watcher, stack = (
            Watcher(options, self._launched.put, self._mistakes.put, stood_in),
            contextlib.ExitStack(),
        )
        stack.enter_context(self._watcher.watching())
        config.add_cleanup(stack.close)

    def _collect(self) -> tuple[News, str]:
        """The news since the last call, and the text of all that fails a test."""
        reports = _drained(self._launched)
        new = [report for report in reports if report not in self._told]
        self._told.update(new)
        news = News(
            outcomes={tally.text(report): (*tally.Outcome.of(report),) for report in reports},
            waiver_uses=[*self._untold_waivers, *(report._waiver_use() for report in new)],
            pieces=[joined.pieces(report, self._formats) for report in new],
            stood_in=self._stood_in.is_set(),
        )
        self._untold_waivers = []
        self._stood_in.clear()
        failing = (report for report in reports if report.verdict == "refuted" or report._checked.has_internal_error())
        mistakes = (f"gridproof: {mistake}" for mistake in _drained(self._mistakes))
        # pytest's short summary shows only the first line.
        return news, "\n".join([*mistakes, *(report._checked.worst_first().text() for report in failing)])

    def _judge(self, outcome: Any) -> None:
        outcome.gridproof, findings = self._collect()
        if outcome.failed and outcome.gridproof["stood_in"]:
            outcome.sections.append(("gridproof", tally.STAND_INS))
        if findings and outcome.failed:
            outcome.sections.append(("gridproof", findings))
        elif findings:
            outcome.outcome, outcome.longrepr = "failed", findings
            vars(outcome).pop("wasxfail", None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._marked, self._reads_before_test = None, _reads()
        with contextlib.ExitStack() as stack:
            try:
                if options := marker.of_test(item):
                    self._marked = options, stack.enter_context(self._watcher.using(options))
            except ValueError as error:
                self._mistakes.put(str(error))
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        """What a test reads from a stand-in is taken to end with it. What a fixture or a module reads may last."""
        before = getattr(_taint(), "escape", None)
        try:
            return (yield)
        finally:
            if state := _taint():
                state.escape = before

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        outcome = yield
        if call.excinfo and outcome.failed:
            is_finding = self._watcher.explain(call.excinfo.value) or "gridproof: refuted" in call.excinfo.exconly()
            if call.when == "call" and not is_finding and _reads() > self._reads_before_test:
                place = str(item.path), (item.location[1] or 0) + 1
                outcome.outcome, outcome.longrepr = "skipped", (*place, _FAILED_ON_STAND_INS)
        if call.when == "call" and self._marked and self._marked[1].has_seen_a_kernel:
            self._note_idle_options(*self._marked, is_finished=outcome.passed)
        self._judge(outcome)
        return outcome

    def _note_idle_options(self, own: Options, checker: Checker, *, is_finished: bool) -> None:
        self._untold_waivers.append(tally.unused(own.allow))
        for statement in checker.unapplied() if is_finished else ():
            if statement in (*own.assume, *own.matters):
                self._mistakes.put(f"{statement.place}: {statement.text!r} fits no kernel of this test")

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        outcome = yield
        self._judge(outcome)
        # An xdist worker sends the controller no collector's report that passed, so this is told again.
        self._collected += [outcome.gridproof] if any(outcome.gridproof.values()) else []
        return outcome

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A thread that outlives its test may still trace a kernel. That fails the run, since no test is left."""
        deadline = time.monotonic() + _PATIENCE_WITH_THREADS
        while (working := _working(set(threading.enumerate()) - self._earlier_threads)) and time.monotonic() < deadline:
            working[0].join(0.05)
        news, findings = self._collect()
        late = [*self._collected, news], findings, len(working)
        getattr(session.config, "workeroutput", {})["gridproof"] = late
        self._summary.note_late(*late)


def _drained(items: "queue.SimpleQueue[_T]") -> list[_T]:
    return list(dict.fromkeys(items.get() for _ in range(items.qsize())))


def _taint() -> Any:
    """None until the tests import JAX."""
    return getattr(sys.modules.get("gridproof._jax.taint"), "STATE", None)


def _reads() -> int:
    return getattr(_taint(), "reads", 0)


def _working(threads: Iterable[threading.Thread]) -> list[threading.Thread]:
    """Those that Python waits for at exit, but for the idle workers of thread pools."""
    frames = sys._current_frames()
    running = ((thread, frames.get(thread.ident or 0)) for thread in threads if not thread.daemon)
    return [thread for thread, frame in running if frame and frame.f_globals["__name__"] != "concurrent.futures.thread"]
