"""`pytest --gridproof`. Without that flag, this only declares its options."""

import contextlib
import queue
import sys
import threading
import time
from collections.abc import Generator, Iterable, Mapping
from typing import Any

import pytest

from gridproof._results import Report
from gridproof._watch.tally import Outcome, line
from gridproof._watch.watcher import Watcher

#: In seconds.
_PATIENCE_WITH_THREADS = 10


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gridproof").addoption
    add("--gridproof", action="store_true", help="check every Pallas kernel that a test traces")
    add("--gridproof-device", metavar="NAME", help='answer device queries as this device would, such as "TPU v6e"')
    add("--gridproof-allow", action="append", default=[], metavar="RULE", help="waive a rule")
    add(
        "--gridproof-require",
        action="append",
        default=[],
        metavar="RULE",
        help="count an undecided check of this rule, or of `all` rules, as unknown",
    )
    add("--gridproof-strict", action="store_true", help="also check `injective` and `block-divides`")
    add("--gridproof-budget", type=float, default=1, metavar="TIMES", help="multiply the work that each kernel gets")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("gridproof"):
        config.pluginmanager.register(_Checks(config))


class _Checks:
    def __init__(self, config: pytest.Config) -> None:
        #: What has been launched since a test or a collector last reported.
        self._launched: queue.SimpleQueue[Report] = queue.SimpleQueue()
        #: By each kernel's text report. It is filled from pytest's reports, which cross processes.
        self._outcomes: dict[str, Outcome] = {}
        #: The reports that fail, among those that came after the last test.
        self._late: list[str] = []
        self._still_running = 0
        self._earlier_threads = set(threading.enumerate())
        options, stack = config.option, contextlib.ExitStack()
        try:
            self._watcher = Watcher(
                self._launched.put,
                options.gridproof_device,
                options.gridproof_allow,
                options.gridproof_strict,
                options.gridproof_require,
                budget=options.gridproof_budget,
            )
        except ValueError as error:
            raise pytest.UsageError(f"gridproof: {error}") from None
        stack.enter_context(self._watcher.watching())
        config.add_cleanup(stack.close)

    def _collect(self) -> tuple[dict[str, tuple[str, list[str]]], str]:
        """The outcomes since the last call, and the text of those that fail a test."""
        reports = dict.fromkeys(self._launched.get() for _ in range(self._launched.qsize()))
        failing = (report for report in reports if report.verdict == "refuted" or report._checked.has_internal_error())
        return {str(report): (*Outcome.of(report),) for report in reports}, "\n".join(map(str, failing))

    def _note(self, outcomes: Mapping[str, tuple[str, list[str]]]) -> None:
        self._outcomes |= {text: Outcome(*outcome) for text, outcome in outcomes.items()}

    def _judge(self, outcome: Any) -> None:
        outcome.gridproof, findings = self._collect()
        if findings and outcome.failed:
            outcome.sections.append(("gridproof", findings))
        elif findings:
            outcome.outcome, outcome.longrepr = "failed", findings
            vars(outcome).pop("wasxfail", None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        outcome = yield
        if call.excinfo and outcome.failed:
            self._watcher.explain(call.excinfo.value)
        self._judge(outcome)
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        outcome = yield
        self._judge(outcome)
        return outcome

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._note(getattr(report, "gridproof", {}))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note(getattr(report, "gridproof", {}))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A thread that outlives its test may still trace a kernel. That fails the run, since no test is left."""
        deadline = time.monotonic() + _PATIENCE_WITH_THREADS
        while (working := _working(set(threading.enumerate()) - self._earlier_threads)) and time.monotonic() < deadline:
            working[0].join(0.05)
        late = (*self._collect(), len(working))
        getattr(session.config, "workeroutput", {})["gridproof"] = late
        self._note_late(*late)
        if self._late and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._note_late(*getattr(node, "workeroutput", {}).get("gridproof", ({}, "", 0)))

    def _note_late(self, outcomes: Mapping[str, tuple[str, list[str]]], findings: str, still_running: int) -> None:
        self._note(outcomes)
        self._late += filter(None, [findings])
        self._still_running += still_running

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("gridproof")
        for text, (standing, _) in self._outcomes.items():
            if standing == "unknown" or (standing in ("proved", "waived") and terminalreporter.verbosity > 0):
                terminalreporter.line(text)
        for findings in self._late:
            terminalreporter.line(f"A thread traced this after the last test:\n{findings}", red=True)
        if self._still_running:
            terminalreporter.line(f"{self._still_running} threads are still running; what they trace is not checked")
        terminalreporter.line(f"gridproof: {line(self._outcomes.values()) or 'no Pallas kernel was traced'}")


def _working(threads: Iterable[threading.Thread]) -> list[threading.Thread]:
    """Those that Python waits for at exit, but for the idle workers of thread pools."""
    frames = sys._current_frames()
    running = ((thread, frames.get(thread.ident or 0)) for thread in threads if not thread.daemon)
    return [thread for thread, frame in running if frame and frame.f_globals["__name__"] != "concurrent.futures.thread"]
