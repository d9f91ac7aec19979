"""Gathers what every process of a test run has found, prints the end of it, and writes its files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import pytest

from gridproof._watch import joined, tally


class News(TypedDict, total=False):
    """What a process has not told yet. It is plain data, since it rides on pytest's reports between processes."""

    #: By each kernel's text report.
    outcomes: dict[str, tuple[str, list[str]]]
    waiver_uses: list[dict[str, bool]]
    pieces: list[joined.Pieces]
    stood_in: bool


class Summary:
    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = paths
        self._outcomes: dict[str, tally.Outcome] = {}
        self._waiver_uses: list[dict[str, bool]] = []
        self._pieces: list[joined.Pieces] = []
        self._stood_in = False
        #: What fails the run, though no test is left to fail.
        self._failures: list[str] = []
        self._still_running = 0

    def _note(self, news: News) -> None:
        self._outcomes |= {text: tally.Outcome(*outcome) for text, outcome in news.get("outcomes", {}).items()}
        self._waiver_uses += news.get("waiver_uses", ())
        self._pieces += news.get("pieces", ()) if self._paths else ()
        self._stood_in |= news.get("stood_in", False)

    def note_late(self, news: Sequence[News], findings: str, still_running: int) -> None:
        """What a process tells after its last test."""
        for each in news:
            self._note(each)
        self._failures += [f"A thread traced this after the last test:\n{findings}"] if findings else []
        self._still_running += still_running

    def _notes(self) -> list[str]:
        return tally.notes(self._waiver_uses if self._outcomes else [], stood_in=self._stood_in)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._note(getattr(report, "gridproof", News()))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note(getattr(report, "gridproof", News()))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.note_late(*getattr(node, "workeroutput", {}).get("gridproof", ([], "", 0)))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for kind, path in self._paths.items():
            try:
                path.write_text(joined.whole(kind, self._pieces, self._notes()), encoding="utf-8")
            except OSError as error:
                self._failures.append(f"error: {error}")
        if self._failures and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("gridproof")
        for text, (standing, _) in self._outcomes.items():
            if standing == "unknown" or (standing in ("proved", "waived") and terminalreporter.verbosity > 0):
                terminalreporter.line(text)
        for failure in self._failures:
            terminalreporter.line(failure, red=True)
        if self._still_running:
            terminalreporter.line(f"{self._still_running} threads are still running; what they trace is not checked")
        for note in self._notes():
            terminalreporter.line(note)
        terminalreporter.line(f"gridproof: {tally.line(self._outcomes.values()) or 'no Pallas kernel was traced'}")
