"""Replay of recordings on the engine or on a client, and verification that the results match."""
