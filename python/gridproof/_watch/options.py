"""The options of a watched run. A project's defaults, the flags and a test's marker each give a layer of them."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gridproof import _devices
from gridproof._results import Report, words
from gridproof._waivers import Waivers


class Statement(NamedTuple):
    """One of `assume` or `matters`."""

    text: str
    #: None if it is for every kernel that it fits.
    kernel: str | None
    place: str


@dataclass(frozen=True)
class Options:
    """None leaves an option to the layer below."""

    device: _devices.Device | None = None
    allow: Waivers = field(default_factory=Waivers)
    assume: tuple[Statement, ...] = ()
    matters: tuple[Statement, ...] = ()
    strict: bool | None = None
    require: tuple[str, ...] | None = None
    budget: float | None = None
    only: tuple[str, ...] | None = None
    default_vmem_limit: int | None = None
    counterexamples: int | None = None

    def over(self, below: "Options") -> "Options":
        """Waivers and statements add up. Any other option replaces the one below."""
        own = {key: value for key, value in vars(self).items() if value is not None}
        joined = {key: getattr(below, key) + own[key] for key in ("allow", "assume", "matters")}
        return dataclasses.replace(below, **own | joined)

    def for_report(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _OF_A_REPORT if getattr(self, key) is not None}


def _is_text(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list | tuple) and all(isinstance(x, str) for x in value))


def _is_text_by_kernel(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(kernel, str) and _is_text(own) for kernel, own in value.items())
    return _is_text(value)


_OF_A_REPORT = ("strict", "require", "budget", "only", "counterexamples")
_BY_KERNEL = _is_text_by_kernel, "a list of strings, or such lists by kernel name"
_TYPES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "device": (lambda value: isinstance(value, str), "a string"),
    "allow": _BY_KERNEL,
    "assume": _BY_KERNEL,
    "matters": _BY_KERNEL,
    "strict": (lambda value: isinstance(value, bool), "true or false"),
    "require": (_is_text, "a string or a list of strings"),
    "budget": (lambda value: type(value) in (int, float), "a number"),
    "only": (_is_text, "a string or a list of strings"),
    "default_vmem_limit": (lambda value: type(value) is int and 0 < value < 2**63, "a positive number of bytes"),
    "counterexamples": (lambda value: type(value) is int, "an integer"),
}


def read(given: Mapping[str, Any], place_of: Callable[[str], str]) -> Options:
    """Raises ValueError, which starts with the place of the key that makes no sense."""
    return Options(**{key: _value(key, value, place_of(key)) for key, value in given.items()})


def _value(key: str, value: Any, place: str) -> Any:
    if key not in _TYPES:
        raise ValueError(f"{place}: unknown key `{key}`; expected one of: {', '.join(_TYPES)}")
    fits, expected = _TYPES[key]
    if value is None and getattr(Options(), key) is None:
        return None
    if not fits(value):
        raise ValueError(f"{place}: `{key}` must be {expected}, not {value!r}")
    if key == "allow":
        return Waivers(value, place)
    if key in ("assume", "matters"):
        by_kernel = value.items() if isinstance(value, Mapping) else [(None, value)]
        return tuple(Statement(text, kernel, place) for kernel, texts in by_kernel for text in words(texts))
    if key in ("require", "only"):
        value = tuple(word for each in words(value) for word in each.split(","))
    try:
        if key in _OF_A_REPORT:
            Report([], **{key: value})
        return _devices.find(value) if key == "device" else value
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{place}: {str(error).removeprefix('error: ')}") from None
