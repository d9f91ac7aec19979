"""Interprets a kernel's body over its integers, and records what it does to refs."""
