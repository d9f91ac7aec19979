"""Proves JAX Pallas kernels safe over the whole grid, or shows the step that fails."""

from gridproof._native import VERSION as __version__

__all__ = ["Ints", "Report", "Spec", "__version__", "assert_safe", "check", "extract"]

# The command imports this file, and loading the API, or even `typing`, takes longer than most checks do.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gridproof._api import assert_safe, check, extract
    from gridproof._ints import Ints
    from gridproof._results import Report, Spec
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'gridproof' has no attribute {name!r}")
        from gridproof import _api, _ints, _results

        return next(getattr(module, name) for module in (_results, _ints, _api) if hasattr(module, name))

    def __dir__() -> list[str]:
        return __all__
