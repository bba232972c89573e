"""`blockstep play`: play a task with the keyboard."""

import sys
from contextlib import closing
from pathlib import Path

from blockstep.bridge.clients import EMBEDDED
from blockstep.bridge.envs import open_env
from blockstep.launch.parameters import DEFAULT_TASK_OPTIONS, Seed, TaskOptionsParameter
from blockstep.launch.ui.keyboard import KeyBindings, play_keyboard_episodes
from blockstep.recordings.plots.window import Window
from blockstep.replay.player import VIEW_SIZE
from blockstep.tasks.registry import find_task
from blockstep.utils.files import require_directory


def main(
    task: str,
    /,
    *,
    record: Path = Path("runs/play"),
    seed: Seed = 0,
    client: str = EMBEDDED,
    options: TaskOptionsParameter = DEFAULT_TASK_OPTIONS,
) -> None:
    """Play a task in a window with the keyboard, and record each episode.

    Parameters
    ----------
    task:
        A task name, a mission XML file, or a Python file that defines a task.
    record:
        The output directory for the recordings.
    seed:
        The first episode's seed.
    client:
        The client: embedded, malmo://HOST:PORT or minerl://HOST:PORT.
    """
    minecraft_task = find_task(task, options.to_dict()).as_minecraft_task()
    with (
        closing(Window(f"blockstep: {task}")) as window,
        closing(open_env(minecraft_task, client, VIEW_SIZE)) as env,
    ):
        require_directory(record)
        print(KeyBindings(minecraft_task), file=sys.stderr)
        for path, last_frame in play_keyboard_episodes(
            env, window, record, seed, on_engine=client == EMBEDDED
        ):
            print(f"{path}: {last_frame.step:,} steps, reward {last_frame.total_reward:.10g}", flush=True)
