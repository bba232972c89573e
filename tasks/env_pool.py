"""A vector env that is composed of single envs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.seeds import get_next_seed
from blockstep.tasks.client import ClientStep
from blockstep.tasks.task import Array, EnvStep, Info, TaskEnv, TaskVectorEnv, VectorStep


class EnvPool(TaskVectorEnv):
    """Steps `envs` with `map_function`: sequentially by default, or concurrently with `Executor.map`."""

    def __init__(self, envs: Sequence[TaskEnv], map_function: Callable[..., Iterator[EnvStep]] = map) -> None:
        super().__init__(envs[0].task, len(envs))
        self._envs = envs
        self._map = map_function
        self._needs_reset = np.zeros(len(envs), np.bool_)

    def start_episodes(self, seeds: NDArray[np.int64]) -> tuple[Array, Info]:
        observations, *_, info = self._stack_steps(self._map(self._reset_env, range(self.num_envs)))
        return observations, info

    def step(self, actions: Array) -> VectorStep:
        actions = self.validate_actions(actions)
        assert self.seeds is not None
        self.seeds[self._needs_reset] = get_next_seed(self.seeds[self._needs_reset])
        return self._stack_steps(self._map(self._step_env, range(self.num_envs), actions.tolist()))

    def get_client_step(self, index: int) -> ClientStep:
        return self._envs[index].get_client_step()

    def render_frame(self, index: int, size: tuple[int, int]) -> Array | None:
        return self._envs[index].render_frame(size)

    def close_extras(self, **_: object) -> None:
        with ExitStack() as stack:  # closes every env, even if one raises
            for env in self._envs:
                stack.callback(env.close)

    def _reset_env(self, index: int) -> EnvStep:
        assert self.seeds is not None
        observation, info = self._envs[index].reset(seed=int(self.seeds[index]))
        return observation, 0.0, False, False, info

    def _step_env(self, index: int, action: int) -> EnvStep:
        if self._needs_reset[index]:
            return self._reset_env(index)
        observation, reward, terminated, truncated, info = self._envs[index].step(action)
        return observation, float(reward), terminated, truncated, info

    def _stack_steps(self, steps: Iterator[EnvStep]) -> VectorStep:
        *columns, infos = zip(*steps, strict=True)
        observations, rewards, terminated, truncated = map(np.array, columns)
        self._needs_reset = terminated | truncated
        info = self.create_info(**{key: np.array([info[key] for info in infos]) for key in infos[0]})
        return observations, rewards, terminated, truncated, info
