"""Runs gridproof beside other ways of deciding `revisit`, and writes the figures into the docs."""
