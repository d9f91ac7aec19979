"""A kernel's body as statements of the program language, before anything in it has a name."""
