"""Integer arrays as functions from an index to a term, and the JAX primitives on them."""
