"""`gridproof run`: runs a script as Python would, and checks the kernels that it traces."""

import argparse
import atexit
import contextlib
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Sequence
from pathlib import Path

from gridproof._results import Report, merged
from gridproof._watch import flags, outputs, project, tally
from gridproof._watch.terminal import say
from gridproof._watch.watcher import Watcher

_EXIT_STATUS = """exit status:
  0  everything is proved or waived
  1  something is refuted, even if the script then fails
  2  bad usage, no kernel was traced, or the script failed
  3  nothing is refuted, but something is unknown"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gridproof run",
        description="Run an unmodified Python script, and check every kernel that it traces.",
        epilog=_EXIT_STATUS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    flags.declare(parser.add_argument)
    parser.add_argument("--no-stand-ins", action="store_true", help="let JAX refuse a kernel that a CPU cannot run")
    outputs.declare(parser)
    parser.add_argument("script", metavar="SCRIPT.py")
    parser.add_argument("args", nargs=argparse.REMAINDER, metavar="ARGS", help="the script's own arguments")
    return parser


class _Seen:
    """Prints each thing once, and at once, since the kernel may be about to crash or hang the script."""

    def __init__(self) -> None:
        self.reports: list[Report] = []
        self.mistakes: set[str] = set()
        self.stood_in = False
        self._told: set[Report] = set()

    def report(self, report: Report) -> None:
        if report not in self._told:
            self._told.add(report)
            self.reports.append(report)
            say(tally.text(report))

    def mistake(self, message: str) -> None:
        if message not in self.mistakes:
            self.mistakes.add(message)
            _complain(message)

    def stand_in(self) -> None:
        if not self.stood_in:
            self.stood_in = True
            say("note: a CPU cannot run this kernel, so the script goes on with zeros as stand-ins for its results")


def main(words: Sequence[str]) -> int:
    given, seen = _parser().parse_args(words), _Seen()
    with contextlib.ExitStack() as stack:
        try:
            if not os.path.isfile(given.script):
                raise ValueError(f"{given.script}: no such file")
            options = flags.read(given).over(project.defaults(Path(given.script).resolve().parent, Path.cwd()))
            watcher = Watcher(options, seen.report, seen.mistake, None if given.no_stand_ins else seen.stand_in)
            paths = outputs.reserve(vars(given))
            stack.enter_context(watcher.watching())
        except (ValueError, OSError) as error:
            return _complain(str(error))
        try:
            finished = _run_to_the_end(given.script, given.args, watcher)
        except KeyboardInterrupt:
            return 130
    uses = [tally.unused(options.allow), *(report._waiver_use() for report in seen.reports)] if seen.reports else []
    whole = merged(seen.reports)
    whole._notes = tally.notes(uses, stood_in=seen.stood_in)
    try:
        outputs.write(whole, paths)
    except OSError as error:
        return _complain(str(error))
    for note in whole._notes:
        say(note)
    return _conclude(seen, finished)


def _run_to_the_end(script: str, args: Sequence[str], watcher: Watcher) -> bool:
    """Also does what Python does on its way out, since a thread or an exit handler may yet trace a kernel."""
    usual_hook, failures = threading.excepthook, []

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_type is not SystemExit:
            failures.append(failure.exc_type)
        if not (failure.exc_value and watcher.explain(failure.exc_value)):
            usual_hook(failure)

    threading.excepthook = thread_failed
    finished = _run(script, args, watcher)
    # Joining the threads one by one would wait for ever on the idle workers of a thread pool.
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    return finished and not failures


def _run(script: str, args: Sequence[str], watcher: Watcher) -> bool:
    """Whether the script ran to its end."""
    sys.argv, sys.path[0] = [script, *args], os.path.dirname(os.path.realpath(script))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            say(str(stop.code), sys.stderr)
        return not stop.code
    except Exception as error:
        if not watcher.explain(error):
            frames = error.__traceback__
            while frames and frames.tb_frame.f_code.co_filename != script:
                frames = frames.tb_next
            say("".join(traceback.format_exception(type(error), error, frames)), sys.stderr, end="")
            if "device kind" in str(error):
                say('gridproof: the script asks about its device; name one, as in --device "TPU v6e".', sys.stderr)
        return False
    return True


def _conclude(seen: _Seen, finished: bool) -> int:
    verdicts = {report.verdict for report in seen.reports}
    if verdicts:
        say(f"gridproof: {tally.line([tally.Outcome.of(report) for report in seen.reports])}")
    if not finished:
        why = ", perhaps because of the stand-ins" if seen.stood_in else ""
        _complain(f"the script failed{why}, so any kernels after that point were not checked")
    elif seen.mistakes:
        _complain("some kernels were not checked, because of the errors above")
    elif not verdicts:
        _complain("the script traced no Pallas kernel, so there was nothing to check")
    if "refuted" in verdicts:
        return 1
    return 2 if seen.mistakes or not (finished and verdicts) else 3 if "unknown" in verdicts else 0


def _complain(message: str) -> int:
    say(f"error: {message.removeprefix('error: ')}", sys.stderr)
    return 2
