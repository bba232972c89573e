"""The blocks of a world: their storage, the terrain generator and the mission's decorators."""
