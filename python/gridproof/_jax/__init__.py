"""Tracing, and everything that reaches into JAX's internals."""

# A watcher imports these modules as soon as JAX is imported, so none of them may be half loaded then.
import jax  # noqa: F401
