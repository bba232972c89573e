"""Action selection: greedy, epsilon-greedy and softmax, restricted by an action mask."""

import numpy as np

from blockstep.agents.array_types import Floats
from blockstep.bridge.turns import StepBatch
from blockstep.engine.jit.decorators import kernel
from blockstep.engine.splitmix import GOLDEN_GAMMA, mix_bits
from blockstep.tasks.task import Array

MIN_LOGIT = -10  # relative to the best action; an action at or below it has probability 0


@kernel
def sample_actions(
    values: Floats, action_mask: Array, epsilon: float, temperature: float, uniforms: Array
) -> Array:
    """Sample one valid action per env, using that env's random number in `uniforms`.

    With probability `epsilon` the action is uniform. Otherwise it follows the softmax of
    `values / temperature`, or is greedy if `temperature` is 0.
    """
    actions = np.empty(len(values), np.int64)
    weights = np.empty(values.shape[1])
    for env in range(len(values)):
        best_action = find_best_action(values, action_mask, env)
        uniform = uniforms[env]
        is_random = uniform < epsilon
        actions[env] = best_action
        if not (is_random or temperature > 0):
            continue
        total_weight = 0.0
        for action in range(len(weights)):
            logit = 0.0 if is_random else (values[env, action] - values[env, best_action]) / temperature
            weights[action] = (
                np.exp(np.float32(logit)) if action_mask[env, action] and logit > MIN_LOGIT else 0
            )
            total_weight += weights[action]
        # Rescaled to [0, 1), the number that selected the branch also selects the action.
        remainder = total_weight * (uniform / epsilon if is_random else (uniform - epsilon) / (1 - epsilon))
        for action in range(len(weights)):
            remainder -= weights[action]
            if remainder < 0:
                actions[env] = action
                break
    return actions


@kernel(inline="always")
def find_best_action(values: Floats, action_mask: Array, row: int) -> int:
    """Return the valid action with the highest value in `row`."""
    best_action = 0
    best_value = np.float32(-np.inf)
    for action in range(values.shape[1]):
        value = values[row, action] if action_mask[row, action] else np.float32(-np.inf)
        best_action, best_value = (action, value) if value > best_value else (best_action, best_value)
    return best_action


def select_greedy_actions(values: Floats, action_mask: Array) -> Array:
    """Return the valid action with the highest value in each row."""
    return sample_actions(values, action_mask, 0.0, 0.0, np.zeros(len(values)))


class EpisodeRng:
    """Random numbers that depend only on an episode's seed and step, and not on the number of envs.

    Episodes must run in batches that start together, with consecutive seeds from `seed`.
    """

    def __init__(self, seed: int) -> None:
        self._batch_seed = seed
        self._next_batch_seed = seed
        self._step = 0

    def __call__(self, batch: StepBatch) -> Array:
        """Return one uniform number in [0, 1) per env."""
        if batch.first.all():
            self._batch_seed = self._next_batch_seed
            self._next_batch_seed += len(batch.first)
            self._step = 0
        self._step += 1
        return _hash_to_uniforms(self._batch_seed, self._step, len(batch.first))


@kernel
def _hash_to_uniforms(first_seed: int, step: int, count: int) -> Array:
    """Hash `step` with each of `count` consecutive seeds to a number in [0, 1)."""
    uniforms = np.empty(count)
    for env in range(count):
        bits = mix_bits(mix_bits(np.uint64(first_seed + env) + GOLDEN_GAMMA) + np.uint64(step) * GOLDEN_GAMMA)
        uniforms[env] = (bits >> np.uint64(11)) / 2**53  # the top 53 bits fill a float64's mantissa
    return uniforms
