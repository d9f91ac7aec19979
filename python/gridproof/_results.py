"""What `extract` and `check` return."""

import json
from collections.abc import Iterable
from typing import Any, Literal

from gridproof import _native


class Spec:
    """One kernel, in the format that `gridproof check` reads."""

    def __init__(self, keys: dict[str, Any]) -> None:
        self._keys = keys

    @property
    def name(self) -> str:
        """The kernel's name, as reports and `assume` have it."""
        return str(self._keys["name"])

    def to_toml(self) -> str:
        """A spec file, which gets the same verdicts from the command line."""
        return _native.to_toml(json.dumps(self._keys))

    def __repr__(self) -> str:
        return f"<gridproof.Spec {self.name}>"


class Report:
    """The checks on every kernel of a function. `str(report)` is the report for people."""

    def __init__(self, specs: Iterable[Spec], *, strict: bool = False) -> None:
        self._checked = _native.check([(f"{spec.name}.toml", spec.to_toml()) for spec in specs], strict=strict)

    @property
    def verdict(self) -> Literal["proved", "refuted", "unknown"]:
        """The worst verdict of any check."""
        return self._checked.verdict()

    def to_json(self) -> str:
        """The report for programs, as `gridproof check --format json` prints it."""
        return self._checked.json()

    def __str__(self) -> str:
        return self._checked.text()

    def __repr__(self) -> str:
        return f"<gridproof.Report {self.verdict}>"

    def __bool__(self) -> bool:
        """True only if everything is proved, so that `assert gridproof.check(...)` cannot pass by accident."""
        return self.verdict == "proved"
