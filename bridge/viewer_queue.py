"""Passes a rollout worker's steps to the live mini-map of `train --watch`."""

from collections import deque
from collections.abc import Callable
from functools import partial

from blockstep.bridge.turns import Decision, StepBatch
from blockstep.tasks.task import BaseTask, TaskVectorEnv


class ViewerQueue:
    """Buffers the first env's steps. Any thread may add one, but only the main thread can draw a window."""

    def __init__(self, task: BaseTask) -> None:
        from blockstep.recordings.plots.window import LiveViewer  # imported late: it is slow to import

        self._viewer = LiveViewer(task.as_minecraft_task())
        self._pending_calls = deque[Callable[[], None]]()
        self._previous_values: list[float] | None = None  # action values of the previous decision

    def add_step(self, envs: TaskVectorEnv, batch: StepBatch, decision: Decision) -> None:
        assert envs.seeds is not None
        if self._viewer.closed:
            return
        client_step = envs.get_client_step(0)
        if batch.first[0]:
            self._pending_calls.append(partial(self._viewer.start_episode, int(envs.seeds[0]), client_step))
        else:
            self._pending_calls.append(partial(self._viewer.add_step, client_step, self._previous_values))
        self._previous_values = decision.values[0].tolist()

    def flush(self) -> None:
        """Pass the buffered steps to the viewer. Call it from the main thread."""
        while self._pending_calls:
            self._pending_calls.popleft()()

    def close(self) -> None:
        self._viewer.close()
