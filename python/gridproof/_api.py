"""The functions that check a JAX function."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gridproof import _devices
from gridproof._results import Report, Spec, generated
from gridproof._waivers import Allow, Waivers

Assume = Sequence[str] | Mapping[str, Sequence[str]]


def require_jax() -> None:
    if importlib.util.find_spec("jax") is None:
        raise ImportError("tracing a kernel needs JAX: pip install 'gridproof[jax]'")


def extract(
    fn: Callable[..., Any],
    /,
    *args: Any,
    device: str | None = None,
    allow: Allow = (),
    assume: Assume = (),
    matters: Assume = (),
    default_vmem_limit: int | None = None,
    **kwargs: Any,
) -> list[Spec]:
    """Traces `fn(*args)` on the CPU, and returns a spec for each distinct kernel that it launches.

    The arguments are those of `check`.
    """
    require_jax()
    from gridproof import _extract
    from gridproof._kernel.matters import Matters
    from gridproof._kernel.translation import Extraction
    from gridproof._spec.assumptions import Assumptions

    def extraction() -> Extraction:
        return Extraction(
            None if device is None else _devices.find(device),
            Waivers(allow),
            Assumptions(assume),
            matters=Matters(matters),
            default_vmem_limit=default_vmem_limit,
        )

    return [generated(keys) for keys in _extract.of_function(fn, args, kwargs, extraction)]


def check(
    fn: Callable[..., Any],
    /,
    *args: Any,
    device: str | None = None,
    allow: Allow = (),
    assume: Assume = (),
    strict: bool = False,
    counterexamples: int | None = None,
    require: str | Sequence[str] = (),
    budget: float = 1,
    matters: Assume = (),
    only: str | Sequence[str] = (),
    default_vmem_limit: int | None = None,
    **kwargs: Any,
) -> Report:
    """Proves or refutes every kernel that `fn(*args)` launches. No kernel is run, and no accelerator is needed.

    Args:
        fn: Any function that JAX can trace.
        *args: Its arguments, as pytrees of arrays, `jax.ShapeDtypeStruct`s and `Ints`. Integer arrays are taken
            as known. Nothing is assumed about an integer `ShapeDtypeStruct`.
        device: Answers the kernel's device queries, such as `"TPU v6e"`, `"H100"` or `"B200"`.
        allow: The rules to waive, or families of them such as `"tpu"`. A mapping gives them by kernel name.
        assume: Facts about tables, such as `"is_sorted(group_ids)"`, which are trusted. Each applies to the
            kernels that have its names. A mapping gives them by kernel name.
        strict: Also check the rules `injective` and `block-divides`.
        counterexamples: List this many of each finding's first failing grid indices.
        require: `"all"`, or the ids of rules. An undecided check of one of them makes the verdict unknown.
        budget: Give each kernel this many times the usual work. What is left when that ends is unknown.
        matters: The parts of outputs that have to be right, such as `"out[:sum(sizes)]"`. The rest of such an
            output may hold garbage. A mapping gives them by kernel name.
        only: Check these rules or families, and no others.
        default_vmem_limit: The bytes of VMEM that a kernel with no `vmem_limit_bytes` may use, if a flag moves that.
        **kwargs: Any other keyword goes to `fn`.

    Raises:
        ValueError: `fn` launches no kernel, or an option or an assumption makes no sense.
    """
    specs = extract(
        fn,
        *args,
        device=device,
        allow=allow,
        assume=assume,
        matters=matters,
        default_vmem_limit=default_vmem_limit,
        **kwargs,
    )
    return Report(specs, strict=strict, counterexamples=counterexamples, require=require, budget=budget, only=only)


def assert_safe(
    fn: Callable[..., Any],
    /,
    *args: Any,
    device: str | None = None,
    allow: Allow = (),
    assume: Assume = (),
    strict: bool = False,
    require: str | Sequence[str] = (),
    budget: float = 1,
    matters: Assume = (),
    only: str | Sequence[str] = (),
    default_vmem_limit: int | None = None,
    **kwargs: Any,
) -> None:
    """Like `check`, but raises `AssertionError` with the report if anything is refuted or unknown."""
    __tracebackhide__ = True
    report = check(
        fn,
        *args,
        device=device,
        allow=allow,
        assume=assume,
        strict=strict,
        require=require,
        budget=budget,
        matters=matters,
        only=only,
        default_vmem_limit=default_vmem_limit,
        **kwargs,
    )
    if report.verdict != "proved":
        raise AssertionError(f"gridproof: {report.verdict}\n\n{report}")
