"""Static data tables for Minecraft 1.11: blocks, block shapes, items, mobs and recipes."""
