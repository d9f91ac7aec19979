"""Holds gridproof against JAX itself: generated specs become real Pallas programs."""
