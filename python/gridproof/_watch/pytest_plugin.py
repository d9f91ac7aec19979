"""`pytest --gridproof`. Without that flag, this only declares its options."""

import contextlib
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from gridproof._results import Report
from gridproof._watch.watcher import Watcher


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gridproof").addoption
    add("--gridproof", action="store_true", help="check every Pallas kernel that a test traces")
    add("--gridproof-device", metavar="NAME", help='answer device queries as this device would, such as "TPU v6e"')
    add("--gridproof-allow", action="append", default=[], metavar="RULE", help="waive a rule")
    add("--gridproof-strict", action="store_true", help="also check `injective` and `block-divides`")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("gridproof"):
        config.pluginmanager.register(_Checks(config))


class _Checks:
    def __init__(self, config: pytest.Config) -> None:
        #: What has been launched since a test or a collector last reported.
        self._launched: dict[int, Report] = {}
        #: The verdict of each kernel's text report. It is filled from pytest's reports, which cross processes.
        self._verdicts: dict[str, str] = {}
        options, stack = config.option, contextlib.ExitStack()
        try:
            self._watcher = Watcher(
                self._tell, options.gridproof_device, options.gridproof_allow, options.gridproof_strict
            )
        except ValueError as error:
            raise pytest.UsageError(f"gridproof: {error}") from None
        stack.enter_context(self._watcher.watching())
        config.add_cleanup(stack.close)

    def _tell(self, report: Report) -> None:
        self._launched[id(report)] = report

    def _judge(self, outcome: Any) -> None:
        verdicts = {str(report): report.verdict for report in self._launched.values()}
        self._launched.clear()
        outcome.gridproof = verdicts
        findings = "\n".join(text for text, verdict in verdicts.items() if verdict == "refuted")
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
        self._verdicts |= getattr(report, "gridproof", {})

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._verdicts |= getattr(report, "gridproof", {})

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("gridproof")
        for text, verdict in self._verdicts.items():
            if verdict == "unknown" or (verdict == "proved" and terminalreporter.verbosity > 0):
                terminalreporter.line(text)
        counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(Counter(self._verdicts.values()).items()))
        terminalreporter.line(f"gridproof: {counts or 'no Pallas kernel was traced'}")
