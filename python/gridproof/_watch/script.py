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

from gridproof._results import Report, merged
from gridproof._watch import outputs, tally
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
    parser.add_argument("--device", help='answer device queries as this device would, such as "TPU v6e" or H100')
    parser.add_argument("--allow", action="append", default=[], metavar="RULE", help="waive a rule")
    parser.add_argument("--strict", action="store_true", help="also check `injective` and `block-divides`")
    parser.add_argument(
        "--require", action="append", default=[], metavar="RULE", help="count an undecided check as unknown; or `all`"
    )
    parser.add_argument("--counterexamples", type=int, metavar="N", help="list the first N failing grid indices")
    parser.add_argument(
        "--budget", type=float, default=1, metavar="TIMES", help="give each kernel this many times the usual work"
    )
    outputs.declare(parser)
    parser.add_argument("script", metavar="SCRIPT.py")
    parser.add_argument("args", nargs=argparse.REMAINDER, metavar="ARGS", help="the script's own arguments")
    return parser


def main(words: Sequence[str]) -> int:
    options = _parser().parse_args(words)
    reports: dict[int, Report] = {}

    def tell(report: Report) -> None:
        # At once, since the kernel may be about to crash or hang the script.
        if id(report) not in reports:
            reports[id(report)] = report
            say(str(report))

    with contextlib.ExitStack() as stack:
        try:
            if not os.path.isfile(options.script):
                raise ValueError(f"{options.script}: no such file")
            watcher = Watcher(
                tell,
                options.device,
                options.allow,
                options.strict,
                options.require,
                options.counterexamples,
                options.budget,
            )
            paths = outputs.reserve(options)
            stack.enter_context(watcher.watching())
        except (ValueError, OSError) as error:
            return _complain(str(error))
        try:
            finished = _run_to_the_end(options.script, options.args, watcher)
        except KeyboardInterrupt:
            return 130
    try:
        outputs.write(merged(reports.values()), paths)
    except OSError as error:
        return _complain(str(error))
    return _conclude(list(reports.values()), finished)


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
        return False
    return True


def _conclude(reports: Sequence[Report], finished: bool) -> int:
    verdicts = {report.verdict for report in reports}
    say(f"gridproof: {tally.line([tally.Outcome.of(report) for report in reports])}\n" if reports else "", end="")
    if not finished:
        _complain("the script failed, so any kernels after that point were not checked")
    elif not verdicts:
        _complain("the script traced no Pallas kernel, so there was nothing to check")
    if "refuted" in verdicts:
        return 1
    return 2 if not (finished and verdicts) else 3 if "unknown" in verdicts else 0


def _complain(message: str) -> int:
    say(f"error: {message.removeprefix('error: ')}", sys.stderr)
    return 2
