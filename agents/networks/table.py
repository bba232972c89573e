"""A tabular Q-function, with one row of Q-values per visited state."""

from hashlib import blake2b

import numpy as np

from blockstep.agents.array_types import Floats, NamedArrays
from blockstep.bridge.turns import NO_STATE, StepBatch
from blockstep.errors import BlockstepError
from blockstep.tasks.task import Array

MAX_STATES = 10_000_000


class QTable:
    """A QFunction indexed by the task's state id, or by a hash of the observation if the task has none."""

    def __init__(self, action_count: int, initial_value: float) -> None:
        self._row_by_state: dict[int, int] = {}
        self._pending_updates: list[tuple[Array, Array, Floats]] = []  # rows, actions and errors
        self._values = np.full((1, action_count), initial_value, np.float32)  # row 0: all unvisited states

    def get_inputs(self, batch: StepBatch) -> Array:
        if batch.state[0] != NO_STATE:
            return batch.state.astype(np.int64)
        digests = b"".join(blake2b(row.tobytes(), digest_size=8).digest() for row in batch.observations)
        return np.frombuffer(digests, np.int64)

    def compute_values(self, inputs: Array) -> Floats:
        return self._values[[self._row_by_state.get(state, 0) for state in inputs.tolist()]]

    def accumulate_gradients(
        self, inputs: Array, actions: Array, targets: Floats, weights: Floats | float
    ) -> Floats:
        """Queue an update of each entry by its own error. `weights` is ignored."""
        row_by_state = self._row_by_state
        rows = np.array([row_by_state.setdefault(state, len(row_by_state) + 1) for state in inputs.tolist()])
        if len(row_by_state) > MAX_STATES:
            raise BlockstepError(f"The table exceeds {MAX_STATES:,} states. Use --agent dqn for this task.")
        if len(row_by_state) >= len(self._values):
            self._values = np.vstack([self._values, np.tile(self._values[0], (len(row_by_state), 1))])
        errors: Floats = self._values[rows, actions] - targets
        self._pending_updates.append((rows, actions, errors))
        return errors

    def apply_gradients(self, learning_rate: float) -> None:
        rows, actions, errors = map(np.concatenate, zip(*self._pending_updates, strict=True))
        self._values[rows, actions] -= learning_rate * errors
        self._pending_updates.clear()

    def get_state(self) -> NamedArrays:
        return {
            "states": np.fromiter(self._row_by_state, np.int64),
            "values": self._values[: len(self._row_by_state) + 1],
        }

    def load(self, state: NamedArrays) -> None:
        stored_count, expected_count = state["values"].shape[1], self._values.shape[1]
        if stored_count != expected_count:
            raise ValueError(f"The table has {stored_count} actions, expected {expected_count}.")
        self._row_by_state = {key: row for row, key in enumerate(state["states"].tolist(), 1)}
        self._values = state["values"].copy()
