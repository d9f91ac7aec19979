"""The keys of a spec, in which a known table's `values` are an int32 array, as text."""

import hashlib
import json
from typing import Any, NamedTuple

from gridproof import _native

Keys = dict[str, Any]


class SpecFile(NamedTuple):
    path: str
    text: str
    attached: list[Any]
    generated: bool


class Settings(NamedTuple):
    """How the prover is to check them."""

    strict: bool
    counterexamples: int | None
    require: list[str]
    only: list[str]
    budget: float


def to_toml(keys: Keys) -> str:
    return _native.to_toml(json.dumps(keys, default=lambda values: values.tolist()))


def to_file(keys: Keys, *, generated: bool) -> SpecFile:
    """For the prover. A long table goes beside the text."""
    attached: list[Any] = []

    def written(table: Keys) -> Keys:
        if not generated or len(table.get("values", ())) < _native.LONG_TABLE:
            return table
        attached.append(table["values"])
        return table | {"values": {"attached": len(attached) - 1}}

    tables = {"tables": list(map(written, keys["tables"]))} if "tables" in keys else {}
    return SpecFile(f"{keys['name']}.toml", to_toml(keys | tables), attached, generated)


def fingerprint(keys: Keys) -> str:
    """The same for equal keys, and only for those."""
    return json.dumps(keys, default=lambda values: hashlib.sha256(values).hexdigest())
