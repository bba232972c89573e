"""Playing a task's episodes with the keyboard."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from time import monotonic

from blockstep.recordings.episode_recorder import EpisodeRecorder
from blockstep.recordings.plots.images import create_live_minimap, get_active_commands
from blockstep.recordings.plots.minimap import join_side_by_side
from blockstep.recordings.plots.replay_frames import ReplayFrame
from blockstep.recordings.plots.window import Window
from blockstep.replay.player import TICKS_PER_SECOND
from blockstep.replay.schedule import is_continuous
from blockstep.tasks.task import Task, TaskEnv

# Each key is bound to the first of its commands that the task supports. Compass moves match the mini-map.
_CANDIDATE_COMMANDS = {
    "w": "move 1,forward 1,movesouth 1",
    "s": "move -1,back 1,movenorth 1",
    "a": "strafe -1,left 1,moveeast 1",
    "d": "strafe 1,right 1,movewest 1",
    "up": "move 1,forward 1,movesouth 1",
    "down": "move -1,back 1,movenorth 1",
    "left": "turn -1,camera 0 -10,moveMouse -70 0,moveeast 1,strafe -1",
    "right": "turn 1,camera 0 10,moveMouse 70 0,movewest 1,strafe 1",
    "r": "pitch -1,look -1,camera -10 0,moveMouse 0 70",
    "f": "pitch 1,look 1,camera 10 0,moveMouse 0 -70",
    "space": "jump 1,jumpmove 1",
    "left shift": "sprint 1",
    "q": "attack 1",
    "e": "use 1",
}
_FALLBACK_KEYS = "1234567890tyuiopghjklzxcvbnm"  # bound to the task's remaining commands
_POLL_INTERVAL_SECONDS = 0.1  # between polls of the window's events
_MIN_WAIT_SECONDS = 0.001


class KeyBindings:
    """A mapping from keys to a task's commands, and from key combinations to its actions."""

    def __init__(self, task: Task) -> None:
        self._actions = [set(commands) for commands in get_active_commands(task)]
        nonempty_actions = [commands for commands in self._actions if commands]
        # Commands that are part of every action, such as a held attack, need no key.
        self._implied_commands = set.intersection(*nonempty_actions) if len(nonempty_actions) > 1 else set()
        task_commands = sorted(set().union(*self._actions))
        self.commands = {}  # keyed by key name
        for key, choices in _CANDIDATE_COMMANDS.items():
            if command := next((choice for choice in choices.split(",") if choice in task_commands), None):
                self.commands[key] = command
        if set() in self._actions:
            self.commands.setdefault("space", "wait")
        unbound_commands = [command for command in task_commands if command not in self.commands.values()]
        self.commands |= dict(zip(_FALLBACK_KEYS, unbound_commands, strict=False))

    def select_action(self, keys: Sequence[str]) -> int | None:
        """Return the action that best covers the commands of `keys` and has no other command, or None.

        Each key outweighs all the keys before it.
        """
        weights = {self.commands[key]: 2**index for index, key in enumerate(keys) if key in self.commands}
        weights = dict.fromkeys(self._implied_commands, 0) | weights
        candidates = [action for action, commands in enumerate(self._actions) if commands <= weights.keys()]
        return max(
            candidates,
            key=lambda action: sum(weights[command] for command in self._actions[action]),
            default=None,
        )

    def __str__(self) -> str:
        bindings = (f"{key}: {command}" for key, command in self.commands.items())
        return "\n".join([*bindings, "return: next episode", "escape: stop"])


def play_keyboard_episodes(
    env: TaskEnv, window: Window, output_directory: Path, seed: int, on_engine: bool = True
) -> Iterator[tuple[Path, ReplayFrame]]:
    """Yield the archive path and the last frame of each episode, until the window is closed.

    An episode that is interrupted by Ctrl-C is still saved.
    """
    bindings = KeyBindings(env.task.as_minecraft_task())
    iteration = 0
    while not window.closed:
        episode = _KeyboardEpisode(env, window, seed + iteration, iteration, on_engine)
        try:
            episode.run(bindings)
        finally:
            path = episode.save(output_directory)
        if path:
            yield path, episode.frame
        while (
            episode.success is not None
            and not window.closed
            and "return" not in window.poll_key_presses(_POLL_INTERVAL_SECONDS)
        ):
            episode.render()
        iteration += 1


class _KeyboardEpisode:
    def __init__(self, env: TaskEnv, window: Window, seed: int, iteration: int, on_engine: bool) -> None:
        self._env = env
        self._window = window
        self._task = env.task.as_minecraft_task()
        self._is_real_time = is_continuous(self._task.mission(seed))
        env.reset(seed=seed)
        self._recorder = EpisodeRecorder(
            self._task, seed, iteration, env.get_client_step(), on_engine=on_engine
        )
        self.frame = ReplayFrame.from_reset(env.get_client_step())
        self.success: bool | None = None  # None until the episode ends
        self._minimap = create_live_minimap(self._task, seed, self.frame)
        self._minimap.add_frame(self.frame)

    def run(self, bindings: KeyBindings) -> None:
        """Play until the episode ends or the user leaves it.

        A discrete mission takes one step per key press. A continuous one runs in real time after the first.
        """
        window = self._window
        next_step_time = monotonic()
        while self.success is None:
            self.render()
            pressed_keys = window.poll_key_presses(0 if self._is_real_time else _POLL_INTERVAL_SECONDS)
            while self._is_real_time and (wait_seconds := next_step_time - monotonic()) > _MIN_WAIT_SECONDS:
                pressed_keys += window.poll_key_presses(wait_seconds)
            next_step_time = max(next_step_time + self._task.ticks_per_step / TICKS_PER_SECOND, monotonic())
            bound_keys = [key for key in pressed_keys if key in bindings.commands]
            if self._is_real_time and (bound_keys or self._recorder.step_count):
                combinations = [[*bound_keys, *window.held_keys]]
            else:
                combinations = [[key] for key in bound_keys]
            for keys in combinations:
                if self.success is None and (action := bindings.select_action(keys)) is not None:
                    self._step(action)
            if window.closed or "return" in pressed_keys:
                return

    def save(self, output_directory: Path) -> Path | None:
        """Write the recording and return its path. Return None if no step was taken."""
        return self._recorder.save(output_directory, self.success) if self._recorder.step_count else None

    def render(self) -> None:
        self._window.show_image(join_side_by_side(self.frame.image, self._minimap.render()))

    def _step(self, action: int) -> None:
        _, _, terminated, truncated, info = self._env.step(action)
        client_step = self._env.get_client_step()
        self._recorder.record_step(action, client_step)
        self.frame = self.frame.apply_step(client_step, self._recorder.step_count)
        self._minimap.add_frame(self.frame)
        if terminated or truncated:
            self.success = bool(info["success"])
