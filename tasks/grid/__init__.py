"""Tasks on a two-dimensional grid of blocks: the dungeon, the rooms and snake."""
