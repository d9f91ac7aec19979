"""The flags that `gridproof run` and pytest share. Pytest's have a prefix."""

import argparse
from collections.abc import Callable
from typing import Any

from gridproof._watch import options

_RULES = {"action": "append", "metavar": "RULE"}
_FLAGS: dict[str, dict[str, Any]] = {
    "device": {"metavar": "NAME", "help": 'answer device queries as this device would, such as "TPU v6e" or H100'},
    "allow": {**_RULES, "help": "waive a rule, or a family of rules"},
    "only": {**_RULES, "help": "check only this rule, or this family of rules"},
    "require": {**_RULES, "help": "count an undecided check of this rule, or of `all` rules, as unknown"},
    "strict": {"action": "store_true", "help": "also check `injective` and `block-divides`"},
    "counterexamples": {"type": int, "metavar": "N", "help": "list the first N failing grid indices"},
    "budget": {"type": float, "metavar": "TIMES", "help": "give each kernel this many times the usual work"},
    "default_vmem_limit": {"type": int, "metavar": "BYTES", "help": "the VMEM limit of a kernel that sets none"},
}


def _flag(prefix: str, key: str) -> str:
    return f"--{prefix}{key}".replace("_", "-")


def declare(add: Callable[..., object], prefix: str = "") -> None:
    for key, keywords in _FLAGS.items():
        add(_flag(prefix, key), default=None, **keywords)


def read(parsed: argparse.Namespace, prefix: str = "") -> options.Options:
    given = {key: value for key in _FLAGS if (value := getattr(parsed, prefix + key)) is not None}
    if "allow" in given:
        given["allow"] = [word for each in given["allow"] for word in each.split(",")]
    return options.read(given, lambda key: _flag(prefix, key))
