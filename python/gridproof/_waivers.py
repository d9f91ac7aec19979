"""The rules that a user waives, where each was waived, and which of those waivers are still of use."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gridproof import _native
from gridproof._keys import Keys, Settings, to_file

Allow = str | Sequence[str] | Mapping[str, str | Sequence[str]]


class Waiver(NamedTuple):
    #: A rule or a family.
    word: str
    place: str
    #: None if it is for every kernel.
    kernel: str | None = None
    #: The sources of the checks that it waives. None if it is for all of a kernel.
    lines: list[Keys] | None = None
    in_the_source: bool = False

    def __str__(self) -> str:
        return f"`{self.word}`{f' for `{self.kernel}`' if self.kernel else ''} ({self.place})"

    def is_for(self, kernel: str) -> bool:
        """The second launch of `name` is `name#2`."""
        return self.kernel in (None, kernel, kernel.rpartition("#")[0])

    def rules(self) -> set[str]:
        """With those that report the same fault under another id."""
        return {rule for own, others in _native.rules_of(self.word).items() for rule in (own, *others)}

    def covers(self, check: Keys) -> bool:
        at = check.get("location") or {}
        here = self.lines is None or any((at.get("file"), at.get("line")) == (s["file"], s["line"]) for s in self.lines)
        own = _native.rules_of(self.word)
        return (here and check["rule"] in own) or any(check["rule"] in others for others in own.values())


def known(word: object, place: str) -> str:
    if not isinstance(word, str):
        raise _native.SpecError(f"{place}: expected the name of a rule, not {word!r}")
    try:
        _native.rules_of(word)
    except _native.SpecError as error:
        raise _native.SpecError(f"{place}: {error}") from None
    return word


def _whole_kernel(name: str | None, place: str) -> str | None:
    """Reports name a pipeline by its line, which the next edit would move."""
    if pipeline := re.fullmatch(r"(.+)/pipeline(:\d+)?", str(name)):
        raise _native.SpecError(
            f"{place}: `{name}` is a pipeline; name its kernel `{pipeline[1]}`, "
            "or put `# gridproof: allow RULE` on the line of the finding"
        )
    return name


class Waivers:
    """Those that a caller gives. Raises ValueError for an unknown rule."""

    def __init__(self, allow: Allow = (), place: str = "allow") -> None:
        by_kernel = allow.items() if isinstance(allow, Mapping) else [(None, allow)]
        self._all = [
            Waiver(known(word, place), place, _whole_kernel(kernel, place))
            for kernel, given in by_kernel
            for word in (given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
        ]

    def __add__(self, other: "Waivers") -> "Waivers":
        both = Waivers()
        both._all = self._all + other._all
        return both

    def __iter__(self) -> Iterator[Waiver]:
        return iter(self._all)

    def require_kernels(self, names: Sequence[str]) -> None:
        for waiver in self._all:
            if not any(map(waiver.is_for, names)):
                listed = ", ".join(f"`{name}`" for name in names)
                raise _native.SpecError(f"{waiver.place}: no kernel is named `{waiver.kernel}`; there is {listed}")


def applied(keys: Keys, waivers: Sequence[Waiver]) -> Keys:
    """The spec with these waivers written into it."""
    whole = [*keys.get("allow", ()), *(waiver.word for waiver in waivers if waiver.lines is None)]
    by_line = [{"source": line, "allow": [waiver.word]} for waiver in waivers for line in waiver.lines or ()]
    pipelines = [_on_operands(pipeline, by_line) for pipeline in keys.get("pipelines", ())]
    added = {"allow": whole, "allow_at": by_line, "pipelines": pipelines}
    return _on_operands(keys, by_line) | {key: value for key, value in added.items() if value}


def _on_operands(launch: Keys, by_line: Sequence[Keys]) -> Keys:
    """The waiver of a BlockSpec must also cover what shows the same fault at another line."""

    def waived(operand: Keys) -> Keys:
        words = [word for each in by_line if each["source"] == operand.get("source") for word in each["allow"]]
        rules = [rule for word in words for rule, others in _native.rules_of(word).items() if others]
        return operand | {"allow": [*operand.get("allow", ()), *rules]} if rules else operand

    return launch | {key: list(map(waived, launch[key])) for key in ("inputs", "outputs") if key in launch}


def use(waivers: Sequence[Waiver], unwaived: Keys, settings: Settings) -> dict[str, bool]:
    """Whether some check would not be proved without each. It takes a second check, of their rules alone."""
    # To waive these for every kernel is also how one saves their time.
    slow = {*_native.rules_of("contents"), *_native.rules_of("order")}
    doubted = [
        each for each in waivers if each.kernel or each.in_the_source or not slow & {*_native.rules_of(each.word)}
    ]
    if not doubted:
        return {}
    again = settings._replace(only=sorted({rule for each in doubted for rule in each.rules()}), require=["all"])
    kernels = json.loads(_native.check([to_file(unwaived, generated=True)], again, None).json([]))["kernels"]
    failing = [check for kernel in kernels for check in kernel["checks"] if check["verdict"] in ("refuted", "unknown")]
    return joined({str(each): any(map(each.covers, failing))} for each in doubted)


def joined(uses: Iterable[Mapping[str, bool]]) -> dict[str, bool]:
    """A waiver is of use if any kernel needs it."""
    needed: dict[str, bool] = {}
    for each in uses:
        needed |= {waiver: is_used or needed.get(waiver, False) for waiver, is_used in each.items()}
    return needed


def stale_notes(uses: Iterable[Mapping[str, bool]]) -> list[str]:
    return [f"note: the waiver of {waiver} waives nothing here" for waiver, used in joined(uses).items() if not used]
