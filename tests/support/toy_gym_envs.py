"""Small Gymnasium envs that register themselves on import, like a user's module."""

import os
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

if marker := os.environ.get("TOY_IMPORTED"):
    Path(marker).touch()
print("Import-time output, which must not reach the command's stdout.")


class EchoEnv(gymnasium.Env):
    """An env that rewards the action equal to the observed `sign`.

    It accepts only 32-bit seeds, has no `TimeLimit` wrapper, and prints to stdout on every step.
    """

    observation_space = spaces.Dict(sign=spaces.Discrete(3, start=1), caption=spaces.Text(5))
    action_space = spaces.Discrete(3, start=1)

    def __init__(self, episode_steps=5):
        self._episode_steps = episode_steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._rng = np.random.RandomState(seed)
        self._remaining_steps = self._episode_steps
        self._error_count = 0
        return self._sample_observation(), {}

    def step(self, action):
        assert action in self.action_space
        print("Step output.")
        is_correct = action == self._sign
        self._remaining_steps -= 1
        self._error_count += not is_correct
        return (
            self._sample_observation(),
            float(is_correct),
            not self._remaining_steps,
            False,
            {"is_success": not self._error_count},
        )

    def _sample_observation(self):
        self._sign = self._rng.randint(1, 4)
        return {"sign": self._sign, "caption": "hello"}


gymnasium.register("Echo-v0", EchoEnv)
gymnasium.register("EndlessEcho-v0", EchoEnv, kwargs={"episode_steps": -1})
