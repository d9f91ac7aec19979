"""Reads the author's Python as text: its waivers, its names, and the changes that a fix makes to it."""
