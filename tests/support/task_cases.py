"""The Gymnasium id and keyword arguments of one small env per task type."""

from pathlib import Path

MISSION_DIRECTORY = Path(__file__).parents[1] / "compatibility/a44fab7/missions"
GRID_CASES = {
    "dungeon": ("blockstep/Dungeon-v0", {"size": 6, "lava": 4}),
    "complex": ("blockstep/Complex-v0", {}),
    "simple": ("blockstep/Simple-v0", {}),
    "snake": ("blockstep/Snake-v0", {"size": 4}),
}
STATE_CASES = GRID_CASES | {
    "mission": ("blockstep/Mission-v0", {"xml": MISSION_DIRECTORY / "items.xml"}),
    "maze": ("blockstep/Mission-v0", {"xml": MISSION_DIRECTORY / "maze.xml"}),
    "python": ("blockstep/Task-v0", {"task": Path(__file__).with_name("maze_task.py")}),
}
CASES = STATE_CASES | {
    "pixels": (
        "blockstep/Mission-v0",
        {"xml": MISSION_DIRECTORY / "maze.xml", "observe": "pixels", "frame": (16, 12)},
    ),
    "treechop": ("blockstep/Treechop-v0", {"rebuild_every": 5, "layout_seed": 1}),
}
