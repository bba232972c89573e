"""A vector env wrapper that records episodes as Malmo archives."""

import math
import re
import time
from contextlib import ExitStack
from pathlib import Path
from threading import RLock
from typing import Any

from gymnasium.vector import VectorWrapper

from blockstep.bridge.clients import EMBEDDED
from blockstep.bridge.pool import ClientVectorEnv
from blockstep.bridge.recording_process import ActionLog, RecordingProcess
from blockstep.engine.seeds import SEED_LIMIT
from blockstep.errors import UsageError
from blockstep.recordings.episode_recorder import EpisodeRecorder, recover_episodes
from blockstep.tasks.task import Array, Info, TaskVectorEnv, VectorStep
from blockstep.utils.files import require_directory


class Recorder(VectorWrapper):
    """Records episodes of `env` in the directory `folder`. `reset` and `close` save the running episodes.

    Set `q_values` before a step to store them with that step.

    Parameters
    ----------
    every:
        Record one in this many episodes. Iteration numbers are multiples of it.
    first_iteration:
        The number of episodes that a resumed run has already completed.
    bridge_index, bridge_count:
        This recorder's position among those that share the directory. Their iteration numbers interleave.
    episodes:
        Record only this many consecutive seeds, once each. `first_seed` is iteration 0.
    first_seed:
        Defaults to the seed of the first `reset`.
    background:
        Log only the actions, and let a RecordingProcess replay them and write the archive. `env` must run on
        the engine. Only episodes that finish, or that a fault drops, are recorded.
    write_ahead:
        Also log running episodes to disk, so that they can be recovered as dropped if this process is killed.
    """

    env: TaskVectorEnv

    def __init__(
        self,
        env: TaskVectorEnv,
        folder: Path,
        *,
        every: int = 1,
        first_iteration: int = 0,
        bridge_index: int = 0,
        bridge_count: int = 1,
        episodes: int | None = None,
        first_seed: int | None = None,
        background: bool = False,
        write_ahead: bool = False,
    ) -> None:
        super().__init__(env)
        self.q_values: Array | None = None
        self._running_episodes: dict[int, EpisodeRecorder | ActionLog] = {}  # by env index
        self._process: RecordingProcess | None = None
        self._task = env.task.as_minecraft_task()
        if every < 1:
            raise UsageError(f"every must be at least 1, got {every}.")
        require_directory(folder)  # detects an unwritable directory before the first episode
        recover_episodes(folder)
        self._directory = folder
        self._log_directory = folder if write_ahead else None
        self._interval = every
        self._episode_limit = episodes
        self._first_seed = first_seed

        # A restarted bridge starts at a later iteration, and must still use only the numbers of its index.
        first_slot = math.ceil(first_iteration / every)
        self._next_iteration = (first_slot + (bridge_index - first_slot) % bridge_count) * every
        self._iteration_stride = bridge_count * every
        self._episodes_to_skip = 0
        self._saved_iterations: set[int] = set()  # a requeued batch of seeds must not record them again
        self._resetting_envs: list[int] = []  # indices of the envs whose next step is an autoreset
        self._lock = RLock()  # another thread may call `abort_episodes`
        if background:
            self._process = RecordingProcess(env.task.spec, folder)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        self.abort_episodes()
        observations, info = self.env.reset(seed=seed, options=options)
        if self._first_seed is None:
            self._first_seed = int(info["seed"][0])
        self._resetting_envs = []
        self._select_episodes(list(range(self.env.num_envs)), info["seed"], time.time())
        return observations, info

    def step(self, actions: Any) -> VectorStep:
        result = _, rewards, terminated, truncated, info = self.env.step(actions)
        finished_envs = (terminated | truncated).nonzero()[0].tolist()
        timestamp = time.time()
        q_values = self.q_values
        self.q_values = None
        with self._lock:
            for index, episode in tuple(self._running_episodes.items()):
                action = int(actions[index])
                action_values = None if q_values is None else q_values[index].tolist()
                if isinstance(episode, ActionLog):
                    episode.steps.append((action, rewards.item(index), action_values, timestamp))
                else:
                    episode.record_step(action, self.env.get_client_step(index), action_values, timestamp)
                if index in finished_envs:
                    self._save_episode(index, bool(info["success"][index]))
            self._select_episodes(self._resetting_envs, info["seed"], timestamp)
        self._resetting_envs = finished_envs
        return result

    def abort_episodes(self, fault: str | None = None) -> None:
        """Save the running episodes unfinished: as dropped if there is a `fault`, otherwise as stopped."""
        with self._lock:
            for index, episode in tuple(self._running_episodes.items()):
                if fault or (isinstance(episode, EpisodeRecorder) and episode.step_count):
                    self._save_episode(index, None, fault)
                elif isinstance(episode, EpisodeRecorder):
                    episode.discard_log()
            self._running_episodes.clear()

    def close(self, **kwargs: Any) -> None:
        with ExitStack() as cleanup:
            cleanup.callback(self.env.close, **kwargs)
            if self._process:
                cleanup.callback(self._process.close)
            self.abort_episodes()

    def _select_episodes(self, env_indices: list[int], seeds: Array, timestamp: float) -> None:
        """Start recording those of the new episodes in `env_indices` that the interval and limit select."""
        if self._episode_limit is not None and self._first_seed is not None:
            for index in env_indices:
                iteration = (seeds.item(index) - self._first_seed) % SEED_LIMIT
                is_selected = iteration < self._episode_limit and iteration % self._interval == 0
                if is_selected and iteration not in self._saved_iterations:
                    self._start_episode(index, seeds.item(index), iteration, timestamp)
            return
        for index in env_indices[self._episodes_to_skip :: self._interval]:
            self._start_episode(index, seeds.item(index), self._next_iteration, timestamp)
            self._next_iteration += self._iteration_stride
        self._episodes_to_skip = (self._episodes_to_skip - len(env_indices)) % self._interval

    def _start_episode(self, index: int, seed: int, iteration: int, timestamp: float) -> None:
        if self._process:
            self._running_episodes[index] = ActionLog(seed, iteration, timestamp, [])
            return
        is_on_engine = not isinstance(self.env, ClientVectorEnv) or self.env.clients[index] == EMBEDDED
        reset_step = self.env.get_client_step(index)
        self._running_episodes[index] = EpisodeRecorder(
            self._task, seed, iteration, reset_step, timestamp, self._log_directory, is_on_engine
        )

    def _save_episode(self, index: int, success: bool | None, fault: str | None = None) -> None:
        episode = self._running_episodes.pop(index)
        if isinstance(episode, EpisodeRecorder):
            episode.save(self._directory, success, fault)
        elif self._process:
            self._process.send(episode, success, fault)
        if self._episode_limit is not None and not fault:
            self._saved_iterations.add(episode.iteration)


def find_next_iteration(directory: Path) -> int:
    """Return the iteration number that follows the highest one recorded in `directory`, or 0."""
    matches = (re.search(r"-rep(\d+)\.tgz$", path.name) for path in directory.glob("*.tgz"))
    return max((int(match[1]) + 1 for match in matches if match), default=0)
