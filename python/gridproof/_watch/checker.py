"""Checks programs under one set of options, and each distinct kernel only once."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from gridproof._keys import Keys, fingerprint
from gridproof._results import Report, generated
from gridproof._watch.options import Options, Statement

_SIZES_IN_DOUBT = "the host has read integers from a stand-in for a kernel's result, and they may have set its sizes"


def _needs_values(spec: Keys) -> bool:
    untested = any("test" not in condition for condition in spec.get("launched_if", ()))
    return untested or any("inexact" in table for table in spec.get("tables", ()))


def _parsed(kind: Callable[[Any], Any], statements: Sequence[Statement]) -> Any:
    by_kernel: dict[str | None, list[str]] = {}
    for text, kernel, place in statements:
        try:
            kind([text])
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        by_kernel.setdefault(kernel, []).append(text)
    return kind(by_kernel)


class Checker:
    """Nothing imports JAX before a program is given, since the script may first set JAX's environment."""

    def __init__(self, options: Options, by_spec: dict[str, Report]) -> None:
        """Checkers may share `by_spec`."""
        self.options, self._by_spec = options, by_spec
        self.has_seen_a_kernel = False
        #: None for one whose checks depend on the values of its arguments.
        self._by_jaxpr: weakref.WeakKeyDictionary[Any, list[Report] | None] = weakref.WeakKeyDictionary()

    def of_jaxpr(self, jaxpr: Any, args: Sequence[Any] | None) -> list[Report]:
        """Raises ValueError if a statement, or a waiver in the source, makes no sense."""
        if jaxpr not in self._by_jaxpr:
            general = self._extract(jaxpr, None)
            self._by_jaxpr[jaxpr] = None if any(map(_needs_values, general)) else list(map(self._check, general))
        reports = self._by_jaxpr[jaxpr]
        return list(map(self._check, self._extract(jaxpr, args))) if reports is None else reports

    def of_rejection(self, error: BaseException) -> Report | None:
        from gridproof import _extract
        from gridproof._kernel.translation import Extraction

        spec = _extract.of_rejection(error, "kernel", Extraction(self.options.device, self.options.allow))
        return None if spec is None else self._check(spec)

    def unapplied(self) -> list[Statement]:
        """The statements that have fitted no kernel, if there was any."""
        if not self.has_seen_a_kernel:
            return []
        idle = {each for stated in self._stated for each in stated.unapplied()}
        return [each for each in (*self.options.assume, *self.options.matters) if (each.text, each.kernel) in idle]

    @functools.cached_property
    def _stated(self) -> tuple[Any, Any]:
        from gridproof._kernel.matters import Matters
        from gridproof._spec.assumptions import Assumptions

        return _parsed(Assumptions, self.options.assume), _parsed(Matters, self.options.matters)

    def _extract(self, jaxpr: Any, args: Sequence[Any] | None) -> list[Keys]:
        from gridproof import _extract
        from gridproof._jax import taint
        from gridproof._kernel.translation import Extraction

        options, (assumptions, matters) = self.options, self._stated
        extraction = Extraction(
            options.device, options.allow, assumptions, matters=matters, default_vmem_limit=options.default_vmem_limit
        )
        specs = _extract.of_jaxpr(jaxpr, args, extraction)
        self.has_seen_a_kernel |= bool(specs)
        if (escape := taint.STATE.escape) and escape.of_integers:
            return [
                spec | {"launched_if": [*spec.get("launched_if", ()), {"reason": _SIZES_IN_DOUBT}]} for spec in specs
            ]
        return specs

    def _check(self, spec: Keys) -> Report:
        settings = self.options.for_report()
        content = fingerprint({"spec": spec, "settings": settings})
        if content not in self._by_spec:
            self._by_spec.setdefault(content, Report([generated(spec)], **settings))
        return self._by_spec[content]
