"""Checks each distinct kernel that JAX traces while it is watching."""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gridproof import _devices
from gridproof._keys import Keys, fingerprint
from gridproof._results import Report, generated, refuse_unknown_rules
from gridproof._watch.imports import once_imported


def _needs_values(spec: Keys) -> bool:
    untested = any("test" not in condition for condition in spec.get("launched_if", ()))
    return untested or any("inexact" in table for table in spec.get("tables", ()))


class Watcher:
    """`tell` is given a kernel's report each time it is launched. Equal kernels share one report."""

    def __init__(
        self,
        tell: Callable[[Report], None],
        device: str | None,
        allow: Sequence[str],
        strict: bool,
        require: Sequence[str],
        counterexamples: int | None = None,
        budget: float = 1,
    ) -> None:
        """Raises ValueError if an option makes no sense."""
        refuse_unknown_rules(allow)
        required = [word for each in require for word in each.split(",")]
        self._report = functools.partial(
            Report, strict=strict, counterexamples=counterexamples, require=required, budget=budget
        )
        self._report([])
        self._tell, self._allow = tell, allow
        self._device = None if device is None else _devices.find(device)
        self._by_spec: dict[str, Report] = {}
        #: None for one whose checks depend on the values of its arguments.
        self._by_jaxpr: weakref.WeakKeyDictionary[Any, list[Report] | None] = weakref.WeakKeyDictionary()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack, once_imported("jax", lambda: self._hook(stack)):
            yield

    def _hook(self, stack: contextlib.ExitStack) -> None:
        from gridproof._jax import backward, compat, pretend

        stack.enter_context(backward.OWN_LINES)
        stack.enter_context(pretend.everywhere(self._device))
        stack.enter_context(compat.observe(self._see))

    def _see(self, jaxpr: Any, args: Sequence[Any] | None) -> bool:
        # Nothing that has not imported Pallas can hold a kernel, which keeps other programs fast.
        if "jax._src.pallas.core" not in sys.modules:
            return False
        if jaxpr not in self._by_jaxpr:
            general = self._extract(jaxpr, None)
            self._by_jaxpr[jaxpr] = None if any(map(_needs_values, general)) else list(map(self._check, general))
        reports = self._by_jaxpr[jaxpr]
        if reports is None:
            reports = list(map(self._check, self._extract(jaxpr, args)))
        for report in reports:
            self._tell(report)
        return bool(reports)

    def _extract(self, jaxpr: Any, args: Sequence[Any] | None) -> list[Keys]:
        from gridproof import _extract

        return _extract.of_jaxpr(jaxpr, args, self._extraction())

    def _extraction(self) -> Any:
        from gridproof._kernel.translation import Extraction

        return Extraction(self._device, self._allow)

    def _check(self, spec: Keys) -> Report:
        content = fingerprint(spec)
        if content not in self._by_spec:
            self._by_spec.setdefault(content, self._report([generated(spec)]))
        return self._by_spec[content]

    def explain(self, error: BaseException) -> bool:
        """Reports `error` as a finding, if it is JAX refusing a kernel for breaking one of the rules."""
        if "jax._src.pallas.core" not in sys.modules:
            return False
        from gridproof import _extract

        spec = _extract.of_rejection(error, "kernel", self._extraction())
        if spec is not None:
            self._tell(self._check(spec))
        return spec is not None
