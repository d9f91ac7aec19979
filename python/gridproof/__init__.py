"""Proves JAX Pallas kernels safe over the whole grid, or shows the step that fails."""

from gridproof._api import assert_safe, check, extract
from gridproof._ints import Ints
from gridproof._native import VERSION as __version__
from gridproof._results import Report, Spec

__all__ = ["Ints", "Report", "Spec", "__version__", "assert_safe", "check", "extract"]
