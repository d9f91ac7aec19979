"""Writes what was extracted as the keys of a spec."""
