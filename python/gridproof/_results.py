"""What `extract` and `check` return."""

import functools
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gridproof import _keys, _native, _waivers
from gridproof._keys import Settings
from gridproof._source import patches


@dataclass(frozen=True)
class Finding:
    """A refuted check. `counterexample` is as in the JSON report."""

    kernel: str
    rule: str
    subject: str
    message: str
    file: str
    line: int
    counterexample: dict[str, Any]


class Spec:
    """One kernel, in the format that `gridproof check` reads."""

    def __init__(self, keys: dict[str, Any]) -> None:
        self._keys, self._generated = keys, False
        self._unwaived, self._waivers = keys, list[_waivers.Waiver]()
        #: The source of the kernel's function.
        self._definition: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        """The kernel's name, as reports and `assume` have it."""
        return str(self._keys["name"])

    def to_toml(self) -> str:
        """A spec file, which gets the same verdicts from the command line."""
        return _keys.to_toml(self._keys)

    def _patches(self, outline: str) -> str:
        return json.dumps(patches.of_fix(self._keys | {"definition": self._definition}, json.loads(outline)))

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
        self._specs = given = list(specs)
        self._settings = Settings(strict, counterexamples, words(require), words(only), budget)
        self._checked = _native.check(
            [_keys.to_file(spec._keys, generated=spec._generated) for spec in given],
            self._settings,
            lambda position, outline: given[position]._patches(outline),
        )

    @property
    def verdict(self) -> Literal["proved", "refuted", "unknown"]:
        """The worst verdict of any check."""
        return self._checked.verdict()

    @property
    def findings(self) -> list[Finding]:
        """The refuted checks, in the order of the report."""
        return [
            Finding(
                kernel["name"],
                check["rule"],
                check["subject"],
                check["message"],
                check["location"]["file"],
                check["location"]["line"],
                check["counterexample"],
            )
            for kernel in json.loads(self._checked.json([]))["kernels"]
            for check in kernel["checks"]
            if check["verdict"] == "refuted"
        ]

    def _waiver_use(self) -> dict[str, bool]:
        """Whether each waiver waives anything."""
        return _waivers.joined(_waivers.use(spec._waivers, spec._unwaived, self._settings) for spec in self._specs)

    @functools.cached_property
    def _notes(self) -> list[str]:
        return _waivers.stale_notes([self._waiver_use()])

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
        return "\n".join([self._checked.text(), *map(_native.printable, self._notes)])

    def __repr__(self) -> str:
        return f"<gridproof.Report {self.verdict}>"

    def __bool__(self) -> bool:
        """True only if everything is proved, so that `assert gridproof.check(...)` cannot pass by accident."""
        return self.verdict == "proved"


def words(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def generated(keys: dict[str, Any]) -> Spec:
    """A spec that gridproof wrote. If it cannot be read, that is an internal error and not the user's."""
    unwaived = {key: value for key, value in keys.items() if key not in ("waivers", "definition")}
    spec = Spec(_waivers.applied(unwaived, keys.get("waivers", ())))
    spec._generated, spec._unwaived, spec._waivers = True, unwaived, keys.get("waivers", [])
    spec._definition = keys.get("definition")
    return spec


def refuse_unknown_rules(allow: Sequence[str]) -> None:
    _waivers.Waivers(allow)


def merged(reports: Iterable[Report]) -> Report:
    """One report on the kernels of several."""
    whole = Report([])
    whole._checked = _native.Report([report._checked for report in reports])
    return whole
