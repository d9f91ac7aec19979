"""The last line of a watched run."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from gridproof._results import Report


class Outcome(NamedTuple):
    """Plain data, so that it can cross from pytest's workers."""

    #: The verdict, or "waived" or "internal error".
    standing: str
    undecided: list[str]

    @staticmethod
    def of(report: Report) -> "Outcome":
        return Outcome(report._checked.standing(), report._checked.undecided_rules())


def line(outcomes: Collection[Outcome]) -> str:
    counts = sorted(Counter(outcome.standing for outcome in outcomes).items())
    undecided = ", ".join(dict.fromkeys(rule for outcome in outcomes for rule in outcome.undecided))
    return ", ".join(f"{count} {word}" for word, count in counts) + (undecided and f"; not proved: {undecided}")
