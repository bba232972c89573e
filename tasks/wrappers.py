"""Env wrappers."""

from blockstep.tasks.client import ClientStep
from blockstep.tasks.task import Array, EnvStep, Info, TaskEnv


class TruncateOnStall(TaskEnv):
    """Truncates an episode after `max_stall_steps` consecutive steps without a rise in `info["score"]`."""

    def __init__(self, env: TaskEnv, max_stall_steps: int) -> None:
        super().__init__(env.task)
        self._env = env
        self._max_stall_steps = max_stall_steps
        self._previous_score = 0.0
        self._stall_steps = 0

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        self._previous_score = 0.0
        self._stall_steps = 0
        return self._env.reset(seed=seed)

    def step(self, action: int) -> EnvStep:
        observation, reward, terminated, truncated, info = self._env.step(action)
        self._stall_steps = 0 if info["score"] > self._previous_score else self._stall_steps + 1
        self._previous_score = info["score"]
        is_stalled = self._stall_steps >= self._max_stall_steps
        return observation, float(reward), terminated, truncated or is_stalled, info

    def get_client_step(self) -> ClientStep:
        return self._env.get_client_step()

    def close(self) -> None:
        self._env.close()
