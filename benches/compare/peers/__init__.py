"""The other tools. Each decides whether a map is safe, or raises `Inexpressible`."""
