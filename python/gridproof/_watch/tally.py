"""The last lines of a watched run."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from gridproof._results import Report
from gridproof._waivers import Waivers, stale_notes

STAND_INS = (
    "note: kernels that a CPU cannot run were checked but not run. Their results were stand-ins (zeros), "
    "so nothing that was computed from them is real"
)


class Outcome(NamedTuple):
    """Plain data, so that it can cross from pytest's workers."""

    #: The verdict, or "waived" or "internal error".
    standing: str
    undecided: list[str]

    @staticmethod
    def of(report: Report) -> "Outcome":
        return Outcome(report._checked.standing(), report._checked.undecided_rules())


def text(report: Report) -> str:
    """Without its notes on waivers, since another kernel of the run may need them."""
    return report._checked.text()


def unused(waivers: Waivers) -> dict[str, bool]:
    """No report mentions a waiver for a kernel that is never traced."""
    return dict.fromkeys(map(str, waivers), False)


def notes(waiver_uses: Iterable[Mapping[str, bool]], *, stood_in: bool) -> list[str]:
    return [*sorted(stale_notes(waiver_uses)), *([STAND_INS] if stood_in else [])]


def line(outcomes: Collection[Outcome]) -> str:
    counts = sorted(Counter(outcome.standing for outcome in outcomes).items())
    undecided = ", ".join(dict.fromkeys(rule for outcome in outcomes for rule in outcome.undecided))
    return ", ".join(f"{count} {word}" for word, count in counts) + (undecided and f"; not proved: {undecided}")
