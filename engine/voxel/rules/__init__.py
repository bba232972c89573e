"""Reward and quit handlers, compiled into a table of rules per agent and evaluated in the kernels."""
