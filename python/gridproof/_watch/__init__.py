"""Checks the kernels of a program that knows nothing of gridproof: a script, or a test suite."""
