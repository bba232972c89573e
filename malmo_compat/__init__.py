"""Compatibility with Malmo's Python binding: the MalmoPython API, its clocks, and the script runner."""
