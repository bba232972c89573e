"""Storage for the consecutive steps of one session, from which a learner computes its updates."""

import numpy as np

from blockstep.agents.array_types import Floats
from blockstep.agents.config import AgentConfig
from blockstep.bridge.turns import StepBatch
from blockstep.tasks.task import Array, BaseTask


class RolloutBuffer:
    """Arrays indexed by step, then env. Step `t` holds the result of the action taken at step `t - 1`.

    A rollout of `step_count` actions therefore has `step_count + 1` entries. `inputs` is an example batch.
    """

    def __init__(self, step_count: int, inputs: Array, action_count: int) -> None:
        shape = (step_count + 1, len(inputs))
        self.size = 0
        self.inputs = np.empty((step_count + 1, *inputs.shape), inputs.dtype)
        self.action_mask = np.empty((*shape, action_count), np.bool_)
        self.outputs = np.empty((*shape, action_count), np.float32)  # Q-values or log-probabilities
        self.actions = np.empty(shape, np.int64)
        self.rewards = np.empty(shape, np.float32)  # in reward units
        self.first = np.empty(shape, np.bool_)
        self.terminated = np.empty(shape, np.bool_)

    @property
    def num_envs(self) -> int:
        return int(self.first.shape[1])

    @property
    def is_full(self) -> bool:
        return self.size == len(self.inputs)

    def append(
        self, batch: StepBatch, inputs: Array, outputs: Floats, actions: Array, reward_unit: float
    ) -> None:
        """Store `batch` with the network's `inputs` and `outputs` for it, and the `actions` taken."""
        index = self.size
        self.inputs[index] = inputs
        self.action_mask[index] = batch.action_mask
        self.outputs[index] = outputs
        self.actions[index] = actions
        self.rewards[index] = batch.rewards / reward_unit
        self.first[index] = batch.first
        self.terminated[index] = batch.terminated
        self.size += 1

    def clear(self) -> None:
        self.size = 0

    def get_transition_indices(self) -> Array:
        """Return the flat indices of the steps whose action was executed and whose result is stored."""
        return np.flatnonzero(~self.first[1:])


def flatten_steps(array: Array) -> Array:
    """Merge the step and env axes of a rollout's `array`."""
    return array.reshape(-1, *array.shape[2:])


def get_reward_unit(task: BaseTask, config: AgentConfig) -> float:
    """Return the value that an agent with `config` divides the rewards of `task` by."""
    return task.reward_unit() if config.scale_rewards else 1.0
