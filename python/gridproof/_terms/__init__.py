"""Integer expressions, as the spec language has them."""
