"""Malmo's AgentHost protocol, and a lock-step driver on top of it."""
