"""Checks each distinct kernel that JAX traces while it is watching."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gridproof._results import Report
from gridproof._watch.checker import Checker
from gridproof._watch.imports import once_imported
from gridproof._watch.options import Options


def _has_pallas() -> bool:
    """Nothing that has not imported Pallas can hold a kernel, which keeps other programs fast."""
    return "jax._src.pallas.core" in sys.modules


class Watcher:
    def __init__(
        self,
        options: Options,
        tell: Callable[[Report], None],
        complain: Callable[[str], object],
        stood_in: Callable[[], None] | None,
    ) -> None:
        """
        Args:
            options: Those of the whole run.
            tell: Is given a kernel's report each time it is launched. Equal kernels share one report.
            complain: Is given the user's mistakes in what they state or waive. Raised, a program could swallow them.
            stood_in: Is called each time that a stand-in runs. Without it there are none.
        """
        self._tell, self._complain, self._stood_in = tell, complain, stood_in
        self._by_spec: dict[str, Report] = {}
        self._device, self._checker = options.device, Checker(options, self._by_spec)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack, once_imported("jax", lambda: self._hook(stack)):
            yield

    @contextlib.contextmanager
    def using(self, options: Options) -> Iterator[Checker]:
        """Lays these options over those of the run, in every thread."""

        def pretend_to_be() -> None:
            from gridproof._jax import pretend

            stack.enter_context(pretend.everywhere(options.device))

        usual, self._checker = self._checker, Checker(options.over(self._checker.options), self._by_spec)
        try:
            with contextlib.ExitStack() as stack, once_imported("jax", pretend_to_be):
                yield self._checker
        finally:
            self._checker = usual

    def _hook(self, stack: contextlib.ExitStack) -> None:
        from gridproof._jax import backward, compat, pretend, stand_ins, whole_pipelines

        def twin_pipelines(module: str) -> None:
            stack.enter_context(whole_pipelines.twinned_pipelines(module))

        stack.enter_context(backward.OWN_LINES)
        stack.enter_context(pretend.everywhere(self._device))
        stack.enter_context(compat.observe(self._see))
        for module in whole_pipelines.MODULES:
            stack.enter_context(once_imported(module, functools.partial(twin_pipelines, module)))
        if self._stood_in:
            stack.enter_context(stand_ins.standing_in(self._stood_in))
            for module in stand_ins.PRIMITIVES:
                stack.enter_context(once_imported(module, functools.partial(stand_ins.install, module)))

    def _see(self, jaxpr: Any, args: Sequence[Any] | None) -> bool:
        try:
            reports = self._checker.of_jaxpr(jaxpr, args) if _has_pallas() else []
        except ValueError as error:
            self._complain(str(error).removeprefix("error: "))
            return True
        for report in reports:
            self._tell(report)
        return bool(reports)

    def explain(self, error: BaseException) -> bool:
        """Reports `error` as a finding, if it is JAX refusing a kernel for breaking one of the rules."""
        report = self._checker.of_rejection(error) if _has_pallas() else None
        if report is not None:
            self._tell(report)
        return report is not None
