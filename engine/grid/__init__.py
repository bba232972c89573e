"""Batched kernels for the 2D grid tasks: Dungeon, the dojo rooms and Snake. One step is one move."""
