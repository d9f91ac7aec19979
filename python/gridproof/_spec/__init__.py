"""Writes what was transcribed as the keys of a program."""
