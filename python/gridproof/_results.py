"""What `extract` and `check` return."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gridproof import _keys, _native


class Settings(NamedTuple):
    strict: bool
    counterexamples: int | None
    require: list[str]
    only: list[str]
    budget: float


class Spec:
    """One kernel, in the format that `gridproof check` reads."""

    def __init__(self, keys: dict[str, Any]) -> None:
        self._keys, self._generated = keys, False

    @property
    def name(self) -> str:
        """The kernel's name, as reports and `assume` have it."""
        return str(self._keys["name"])

    def to_toml(self) -> str:
        """A spec file, which gets the same verdicts from the command line."""
        return _keys.to_toml(self._keys)

    def __repr__(self) -> str:
        return f"<gridproof.Spec {self.name}>"


class Report:
    """The checks on every kernel of a function. `str(report)` is the report for people."""

    def __init__(
        self,
        specs: Iterable[Spec],
        *,
        strict: bool = False,
        counterexamples: int | None = None,
        require: str | Sequence[str] = (),
        budget: float = 1,
        only: str | Sequence[str] = (),
    ) -> None:
        if counterexamples is not None and not 1 <= counterexamples <= _native.MOST_COUNTEREXAMPLES:
            raise ValueError(f"counterexamples must be from 1 to {_native.MOST_COUNTEREXAMPLES}, not {counterexamples}")
        files = [_keys.to_file(spec._keys, generated=spec._generated) for spec in specs]
        settings = Settings(strict, counterexamples, words(require), words(only), budget)
        self._checked = _native.check(files, settings, lambda position, outline: "[]")
        self._notes: list[str] = []

    @property
    def verdict(self) -> Literal["proved", "refuted", "unknown"]:
        """The worst verdict of any check."""
        return self._checked.verdict()

    def to_json(self) -> str:
        """The report for programs, as `gridproof check --format json` prints it."""
        return self._checked.json(self._notes)

    def to_sarif(self) -> str:
        """The findings as SARIF 2.1.0, pointing at the lines of Python that they are about."""
        return self._checked.sarif()

    def to_html(self) -> str:
        """One self-contained page, with pictures. A notebook shows it too."""
        return self._checked.html()

    _repr_html_ = to_html

    def write_replays(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes a Pallas script for each finding, which shows it on a CPU. Returns their paths."""
        return self._checked.write_replays(Path(folder))

    def write_smtlib(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes an SMT-LIB 2 script for each check, which is `unsat` if the check holds. Returns their paths."""
        return self._checked.write_smtlib(Path(folder))

    def __str__(self) -> str:
        return self._checked.text()

    def __repr__(self) -> str:
        return f"<gridproof.Report {self.verdict}>"

    def __bool__(self) -> bool:
        """True only if everything is proved, so that `assert gridproof.check(...)` cannot pass by accident."""
        return self.verdict == "proved"


def words(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def generated(keys: dict[str, Any]) -> Spec:
    """A spec that gridproof wrote. If it cannot be read, that is an internal error and not the user's."""
    spec = Spec(keys)
    spec._generated = True
    return spec


def refuse_unknown_rules(allow: Sequence[str]) -> None:
    for word in allow:
        _native.rules_of(word)


def merged(reports: Iterable[Report]) -> Report:
    """One report on the kernels of several."""
    whole = Report([])
    whole._checked = _native.Report([report._checked for report in reports])
    return whole
