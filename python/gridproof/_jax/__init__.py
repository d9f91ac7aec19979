"""Tracing, and everything that reaches into JAX's internals."""
