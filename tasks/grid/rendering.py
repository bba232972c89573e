"""First-person frames for grid envs, whose kernels have no voxel world to render.

An episode is a function of its seed and its actions. A step therefore only logs its actions, and a request
for a frame replays the pending ones on a replica of the env, which runs on an engine client.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockstep.tasks.client import RenderingClient
from blockstep.tasks.task import Array, Task, TaskEnv

TRIM_INTERVAL = 256  # steps between removals of finished episodes' actions from the log


@dataclass(slots=True)
class _Replica:
    client: RenderingClient
    env: TaskEnv
    start_step: int = -1  # the batch's step count when the replica's episode started
    move_count: int = 0  # replayed so far


class GridRenderer:
    """Renders the envs of one batch on demand."""

    def __init__(
        self, task: Task, agent_states: NDArray[np.void], open_client: Callable[[], RenderingClient]
    ) -> None:
        """`agent_states` is the batch's own array, whose `moves` field counts each episode's steps."""
        self._task = task
        self._agent_states = agent_states
        self._open_client = open_client
        self._action_log: list[bytes] = []  # one int64 array per recent step
        self._trimmed_count = 0
        self._trim_length = TRIM_INTERVAL
        self._replicas: dict[int, _Replica] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A voxel simulation cannot be copied, so the copy rebuilds its replicas from the log.
        return vars(self) | {"_replicas": {}}

    def log_actions(self, actions: NDArray[np.int64]) -> None:
        """Log the actions of a step that the batch has taken. A reset counts as a step."""
        log = self._action_log
        log.append(actions.tobytes())
        if len(log) >= self._trim_length:
            obsolete_count = len(log) - int(self._agent_states["moves"].max())
            del log[:obsolete_count]
            self._trimmed_count += obsolete_count
            self._trim_length = len(log) + TRIM_INTERVAL

    def render_frame(self, index: int, seed: int, size: tuple[int, int]) -> Array | None:
        """Render env `index`, whose running episode has `seed`."""
        if index not in self._replicas:
            client = self._open_client()
            self._replicas[index] = _Replica(client, self._task.client_env(client))
        replica = self._replicas[index]
        first_action_offset = len(self._action_log) - int(self._agent_states["moves"][index])
        start_step = self._trimmed_count + first_action_offset
        if replica.start_step != start_step:
            replica.env.reset(seed=seed)
            replica.start_step = start_step
            replica.move_count = 0
        for actions in self._action_log[first_action_offset + replica.move_count :]:
            replica.env.step(np.frombuffer(actions, np.int64).item(index))
            replica.move_count += 1
        return replica.client.render_frame(size)
