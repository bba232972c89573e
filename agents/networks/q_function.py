"""The interface that the table and the networks share."""

from typing import Protocol

from blockstep.agents.array_types import Floats, NamedArrays
from blockstep.bridge.turns import StepBatch
from blockstep.tasks.task import Array


class QFunction(Protocol):
    """An action-value function, together with its optimiser."""

    def get_inputs(self, batch: StepBatch) -> Array:
        """Return the part of `batch` that the Q-values depend on, with one row per env."""

    def compute_values(self, inputs: Array) -> Floats:
        """Return the Q-values, indexed by row of `inputs`, then action."""

    def accumulate_gradients(
        self, inputs: Array, actions: Array, targets: Floats, weights: Floats | float
    ) -> Floats:
        """Accumulate the gradient of `sum(weights * errors**2 / 2)`, and return the errors.

        The errors are the Q-values of `actions` minus `targets`.
        """

    def apply_gradients(self, learning_rate: float) -> None:
        """Take one optimiser step, and clear the accumulated gradient."""

    def get_state(self) -> NamedArrays:
        """Return the weights and the optimiser state, under their names in a checkpoint."""

    def load(self, state: NamedArrays) -> None:
        """Restore the result of `get_state`."""
