"""A Gymnasium env that only a recurrent agent can solve."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

DELAY_STEPS = 4


class RecallEnv(gymnasium.Env):
    """A delayed recall task: repeating the initial cue after `DELAY_STEPS` steps gives reward 1."""

    observation_space = Box(-1, 1, (2,), np.float32)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        self.remaining_steps = DELAY_STEPS
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.remaining_steps -= 1
        terminated = self.remaining_steps < 0
        observation = np.array([0, self.remaining_steps == 0], np.float32)
        reward = float(terminated and action == self.cue)
        return observation, reward, terminated, False, {}


gymnasium.register("Recall-v0", RecallEnv)
