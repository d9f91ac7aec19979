"""The files that a watched run writes beside its report."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from gridproof._results import Report

FILES = {
    "json": (Report.to_json, "the JSON report"),
    "sarif": (Report.to_sarif, "the findings as SARIF"),
    "html": (Report.to_html, "the report as one page, with pictures"),
}
_FOLDERS = {
    "replay": (Report.write_replays, "for each finding, a Pallas script that shows it on a CPU"),
    "smtlib": (Report.write_smtlib, "for each check, an SMT-LIB 2 script that is `unsat` if the check holds"),
}


def declare(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("files to write")
    for flag, (_, meaning) in (*FILES.items(), *_FOLDERS.items()):
        group.add_argument(f"--{flag}", metavar="FILE" if flag in FILES else "DIR", help=meaning)


def reserve(given: Mapping[str, str | None], prefix: str = "--") -> dict[str, Path]:
    """Fails before the script runs if a path is unusable. The paths are absolute, since it may change folder."""
    paths = {flag: Path(name).absolute() for flag in (*FILES, *_FOLDERS) if (name := given.get(flag))}
    for flag, path in paths.items():
        if flag in _FOLDERS:
            path.mkdir(parents=True, exist_ok=True)
        elif path.suffix == ".py":
            raise ValueError(f"{prefix}{flag} takes the file to write, and will not replace {path.name}")
        else:
            path.open("a").close()
    return paths


def write(report: Report, paths: dict[str, Path]) -> None:
    for flag, path in paths.items():
        if flag in FILES:
            path.write_text(FILES[flag][0](report), encoding="utf-8")
        else:
            _FOLDERS[flag][0](report, path)
