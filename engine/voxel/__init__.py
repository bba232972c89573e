"""A batched simulation of Minecraft 1.11 that runs Malmo and MineRL missions.

`state` defines the memory layout, `simulation` allocates it, and `tick` steps it. `game` wraps a batch of one
env in the mod's interface of text commands and JSON observations.
"""
