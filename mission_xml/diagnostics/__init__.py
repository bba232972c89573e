"""Diagnostics for `blockstep check`: where the engine's behaviour differs from that of real clients."""
