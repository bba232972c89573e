"""A replacement for Malmo's `malmo` package."""
