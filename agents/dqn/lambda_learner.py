"""Q-learning on lambda-returns, without replay or a target network. `td_lambda=0` is one-step Q-learning."""

from collections.abc import Iterator

import numpy as np

from blockstep.agents.action_selection import find_best_action
from blockstep.agents.array_types import Floats
from blockstep.agents.config import QLearningConfig
from blockstep.agents.networks.q_function import QFunction
from blockstep.agents.rollout_buffer import RolloutBuffer, flatten_steps
from blockstep.engine.jit.decorators import kernel
from blockstep.tasks.task import Array

MIN_CHUNK_SIZE = 256  # transitions; below this, call overhead exceeds the arithmetic


class LambdaLearner:
    """Trains on each transition once, in random order, accumulating gradients up to `batch_size`."""

    def __init__(self, q_function: QFunction, config: QLearningConfig, rng: np.random.Generator) -> None:
        self._q_function = q_function
        self._config = config
        self._rng = rng
        self._accumulated_count = 0  # the transitions in the current gradient

    def iter_updates(self, rollout: RolloutBuffer, learning_rate: float, discount: float) -> Iterator[None]:
        """Train on `rollout`, yielding after each step's worth of transitions.

        This spreads the work over the next rollout, so that it overlaps with the bridge's steps.
        """
        config = self._config
        targets = self._compute_targets(rollout, discount)
        shuffled_indices = self._rng.permutation(rollout.get_transition_indices())
        inputs = flatten_steps(rollout.inputs)
        actions = flatten_steps(rollout.actions)
        batch_size = min(config.batch_size, len(shuffled_indices))
        weight = 1 / config.batch_size
        num_envs = rollout.num_envs
        chunk_size = min(config.batch_size, max(MIN_CHUNK_SIZE, num_envs))
        for start in range(0, len(shuffled_indices), chunk_size):
            chunk = shuffled_indices[start : start + chunk_size]
            self._q_function.accumulate_gradients(
                inputs.take(chunk, axis=0), actions[chunk], targets.take(chunk), weight
            )
            self._accumulated_count += len(chunk)
            if self._accumulated_count >= batch_size:
                self._q_function.apply_gradients(learning_rate)
                self._accumulated_count = 0
            if (start + chunk_size) % num_envs < chunk_size:
                yield

    def _compute_targets(self, rollout: RolloutBuffer, discount: float) -> Floats:
        config = self._config
        rewards = rollout.rewards.clip(min=config.min_reward)
        is_terminal_penalty = rollout.terminated & (rewards < 0)
        rewards = np.where(is_terminal_penalty, config.terminal_penalty_scale * rewards, rewards)
        return compute_lambda_returns(
            rollout.outputs,
            rollout.action_mask,
            rollout.actions,
            rewards,
            rollout.first,
            rollout.terminated,
            float(discount),
            float(config.td_lambda),
            float(config.advantage_coef),
        )


@kernel
def compute_lambda_returns(
    values: Floats,
    action_mask: Array,
    actions: Array,
    rewards: Floats,
    first: Array,
    terminated: Array,
    discount: float,
    td_lambda: float,
    advantage_coef: float,
) -> Floats:
    """Return the target of each action: its lambda-return, minus `advantage_coef` times its action gap.

    A return stops at a termination. It bootstraps at a truncation and at the end of the rollout.
    """
    step_count = len(rewards) - 1
    num_envs = rewards.shape[1]
    targets = np.zeros((step_count, num_envs), np.float32)
    next_returns = np.zeros(num_envs)
    for step in range(step_count, -1, -1):
        step_values = values[step]
        step_mask = action_mask[step]
        for env in range(num_envs):
            best_value = step_values[env, find_best_action(step_values, step_mask, env)]
            if step == step_count or first[step + 1, env]:
                next_returns[env] = 0.0 if terminated[step, env] else best_value
                continue
            action_return = rewards[step + 1, env] + discount * next_returns[env]
            action_gap = best_value - step_values[env, actions[step, env]]
            targets[step, env] = action_return - advantage_coef * action_gap
            next_returns[env] = td_lambda * action_return + (1 - td_lambda) * best_value
    return targets
