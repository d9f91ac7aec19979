"""Proves JAX Pallas kernels safe over the whole grid, or shows the step that fails."""

from gridproof._native import VERSION as __version__

__all__ = ["__version__"]
