"""The table of tasks: the constructor and the options class that belong to each name."""

from typing import NamedTuple

from blockstep.tasks import options

GYM_PREFIX = "gym:"


class TaskEntry(NamedTuple):
    """How to construct one type of task."""

    # "module:callable", relative to this package, so that a task's kernels are imported only when it is used.
    entry_point: str
    options_class: type[options.TaskOptions]


BUILT_IN_TASKS = {
    "dungeon": TaskEntry("grid.dungeon:Dungeon", options.DungeonOptions),
    "simple": TaskEntry("grid.room:Room", options.RoomOptions),
    "complex": TaskEntry("grid.room:Room", options.RoomOptions),
    "dojo-diamond": TaskEntry("grid.room:Room", options.DojoOptions),
    "dojo-zombie": TaskEntry("grid.room:Room", options.ZombieDojoOptions),
    "dojo-explore": TaskEntry("grid.room:Room", options.DojoOptions),
    "snake": TaskEntry("grid.snake:Snake", options.SnakeOptions),
    "mario": TaskEntry("external.mario:Mario", options.TaskOptions),
    "treechop": TaskEntry("treechop.task:Treechop", options.TreechopOptions),
}
MISSION_FILE_ENTRY = TaskEntry("mission.task:MissionTask", options.MissionOptions)
PYTHON_FILE_ENTRY = TaskEntry("user_modules:create_user_task", options.GridOptions)
GYM_ENTRY = TaskEntry("external.gym_task:create_gym_task", options.TaskOptions)


def find_task_entry(name: str, is_mission_file: bool) -> TaskEntry | None:
    """Return the entry for the task `name`, or None if there is no such task."""
    if is_mission_file:
        return MISSION_FILE_ENTRY
    if name.endswith(".py"):
        return PYTHON_FILE_ENTRY
    return GYM_ENTRY if name.startswith(GYM_PREFIX) else BUILT_IN_TASKS.get(name)
