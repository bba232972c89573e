"""Asynchronous advantage actor-critic (A3C)."""
