"""Turns one launch into a spec."""
