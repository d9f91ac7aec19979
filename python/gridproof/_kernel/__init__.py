"""Turns one launch into a program."""
