"""A vector env with one env per client."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from blockstep.tasks.env_pool import EnvPool
from blockstep.tasks.task import TaskEnv


class ClientVectorEnv(EnvPool):
    """Steps each env in its own thread, since a step mostly waits for the game."""

    def __init__(self, envs: Sequence[TaskEnv], clients: Sequence[str]) -> None:
        self.clients = clients  # each env's URL, or EMBEDDED
        self._executor = ThreadPoolExecutor(len(envs))
        super().__init__(envs, self._executor.map if len(envs) > 1 else map)

    def close_extras(self, **_: object) -> None:
        self._executor.shutdown()
        super().close_extras()
