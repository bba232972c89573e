"""Classic DQN: a replay buffer and a target network. Double DQN and prioritised replay are optional."""

from collections.abc import Iterator

import numpy as np

from blockstep.agents.action_selection import select_greedy_actions
from blockstep.agents.array_types import Floats
from blockstep.agents.config import ReplayConfig
from blockstep.agents.networks.q_function import QFunction
from blockstep.agents.rollout_buffer import RolloutBuffer, flatten_steps
from blockstep.tasks.task import Array

MAX_INPUT_BYTES = 2**29  # with frames, this limits the buffer before its capacity does
PRIORITY_EXPONENT = 0.6  # alpha in prioritised replay
IMPORTANCE_SAMPLING_EXPONENT = 0.5  # beta in prioritised replay
PRIORITY_EPSILON = 1e-3  # added to each error, so that every transition can be sampled


class ReplayLearner:
    """Stores transitions in a ring buffer, and trains on batches sampled from it."""

    def __init__(
        self,
        q_function: QFunction,
        target_function: QFunction,
        config: ReplayConfig,
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._q_function = q_function
        self._target_function = target_function
        self._config = config
        self._batch_size = batch_size
        self._rng = rng
        self._buffer: dict[str, Array] = {}  # allocated from the shapes of the first rollout
        self._max_priority = 1.0
        self._stored_count = 0  # including overwritten transitions
        self._update_count = 0
        self._samples_due = 0.0

    def iter_updates(self, rollout: RolloutBuffer, learning_rate: float, discount: float) -> Iterator[None]:
        """Store `rollout`, then train on `samples_per_step` samples per transition, yielding per batch."""
        self._samples_due += self._config.samples_per_step * self._store_rollout(rollout)
        while self._samples_due >= self._batch_size:
            self._samples_due -= self._batch_size
            self._train_on_batch(learning_rate, discount)
            yield

    def _store_rollout(self, rollout: RolloutBuffer) -> int:
        """Return the number of transitions stored."""
        indices = rollout.get_transition_indices()
        next_indices = indices + rollout.num_envs
        transitions = {
            "inputs": flatten_steps(rollout.inputs)[indices],
            "actions": flatten_steps(rollout.actions)[indices],
            "rewards": flatten_steps(rollout.rewards)[next_indices],
            "terminated": flatten_steps(rollout.terminated)[next_indices],
            "next_inputs": flatten_steps(rollout.inputs)[next_indices],
            "next_action_mask": flatten_steps(rollout.action_mask)[next_indices],
            "priorities": np.full(len(indices), self._max_priority),
        }
        capacity = min(self._config.capacity, MAX_INPUT_BYTES // (2 * rollout.inputs[0, 0].nbytes))
        buffer_indices = (self._stored_count + np.arange(len(indices))) % capacity
        for name, rows in transitions.items():
            if name not in self._buffer:
                self._buffer[name] = np.zeros((capacity, *rows.shape[1:]), rows.dtype)
            self._buffer[name][buffer_indices] = rows
        self._stored_count += len(indices)
        return len(indices)

    def _train_on_batch(self, learning_rate: float, discount: float) -> None:
        if self._update_count % self._config.target_update_interval == 0:
            self._target_function.load(self._q_function.get_state())
        self._update_count += 1
        indices, weights = self._sample_indices()
        batch = {name: column.take(indices, axis=0) for name, column in self._buffer.items()}
        target_values = self._target_function.compute_values(batch["next_inputs"])
        selection_values = (
            self._q_function.compute_values(batch["next_inputs"]) if self._config.double else target_values
        )
        next_actions = select_greedy_actions(selection_values, batch["next_action_mask"])
        next_values = target_values[np.arange(len(indices)), next_actions]
        targets = batch["rewards"] + discount * next_values * ~batch["terminated"]
        errors = self._q_function.accumulate_gradients(batch["inputs"], batch["actions"], targets, weights)
        self._q_function.apply_gradients(learning_rate)
        if self._config.prioritised:
            priorities = (np.abs(errors) + PRIORITY_EPSILON) ** PRIORITY_EXPONENT
            self._buffer["priorities"][indices] = priorities
            self._max_priority = max(self._max_priority, float(priorities.max()))

    def _sample_indices(self) -> tuple[Array, Floats | float]:
        """Return a batch of buffer indices, and their importance-sampling weights."""
        priorities = self._buffer["priorities"][: self._stored_count]
        if not self._config.prioritised:
            return self._rng.integers(len(priorities), size=self._batch_size), 1 / self._batch_size
        cumulative = priorities.cumsum()
        indices = cumulative.searchsorted(self._rng.random(self._batch_size) * cumulative[-1])
        weights = priorities[indices] ** -IMPORTANCE_SAMPLING_EXPONENT
        return indices, (weights / weights.max() / self._batch_size).astype(np.float32)
