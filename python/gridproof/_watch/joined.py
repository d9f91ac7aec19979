"""One JSON, SARIF and HTML report for a whole test run, from pieces that may come from other processes."""

import json
from collections.abc import Collection, Iterable

from gridproof import _native
from gridproof._results import Report

#: By format: one for each kernel, under a key that is the same for duplicates. SARIF has one for each result.
Pieces = dict[str, dict[str, str]]


def pieces(report: Report, formats: Collection[str]) -> Pieces:
    if not formats:
        return {}
    kernels = [json.dumps(kernel) for kernel in json.loads(report._checked.json([]))["kernels"]]
    found = {"json": dict.fromkeys(kernels, "")} if "json" in formats else {}
    if "sarif" in formats:
        found["sarif"] = dict.fromkeys(map(json.dumps, json.loads(report.to_sarif())["runs"][0]["results"]), "")
    if "html" in formats:
        found["html"] = dict(zip(kernels, report._checked.html_parts(), strict=True))
    return found


def whole(kind: str, everything: Iterable[Pieces], notes: list[str]) -> str:
    """Sorted, so that it does not depend on which worker finished first."""
    own = dict(sorted(piece for each in everything for piece in each.get(kind, {}).items()))
    if kind == "html":
        return _native.html_page(list(own.values()))
    items, empty = list(map(json.loads, own)), Report([])
    if kind == "json":
        return json.dumps(json.loads(empty._checked.json(notes)) | {"kernels": items})
    log = json.loads(empty.to_sarif())
    log["runs"][0]["results"] = items
    return json.dumps(log)
