"""Integer expressions, as programs have them."""
