"""`blockstep mission`: print a task's mission XML."""

from typing import Literal

from blockstep.launch.parameters import DEFAULT_TASK_OPTIONS, Seed, TaskOptionsParameter
from blockstep.mission_xml.writer import write_mission
from blockstep.tasks.registry import find_task


def main(
    task: str,
    /,
    *,
    seed: Seed = 0,
    dialect: Literal["malmo", "minerl"] = "malmo",
    options: TaskOptionsParameter = DEFAULT_TASK_OPTIONS,
) -> None:
    """Print a task's mission XML.

    Parameters
    ----------
    task:
        A task name, a mission XML file, or a Python file that defines a task.
    seed:
        The episode seed, which determines the layout.
    dialect:
        The XML dialect: malmo for Malmo 0.37, or minerl for MineRL 0.4.
    """
    minecraft_task = find_task(task, options.to_dict()).as_minecraft_task()
    print(write_mission(minecraft_task.get_dialect_mission(dialect, seed), dialect), end="")
