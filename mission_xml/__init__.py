"""Malmo and MineRL mission XML: a typed model, with a reader, a writer and diagnostics for each dialect."""
