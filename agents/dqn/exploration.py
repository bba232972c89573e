"""A count-based exploration bonus, which leads an agent to a distant goal despite nearby penalties."""

import numpy as np

from blockstep.bridge.turns import NO_STATE, StepBatch
from blockstep.tasks.task import Array

BUCKET_COUNT = 1_000_003  # a prime; states that share a bucket share a count


class VisitCounter:
    """Counts visits to states. States that are equal modulo `state_count` share a count."""

    def __init__(self, state_count: int | None = None) -> None:
        self._state_count = state_count
        self._counts = np.zeros(BUCKET_COUNT, np.int64)

    def record_visits(self, batch: StepBatch) -> Array:
        """Count the states of `batch`, and return `1 / sqrt(count)` for each, or 0 for a terminal state."""
        states = batch.state % self._state_count if self._state_count else batch.state
        buckets = states % BUCKET_COUNT
        np.add.at(self._counts, buckets, 1)
        novelty: Array = ((batch.state != NO_STATE) & ~batch.terminated) / np.sqrt(self._counts[buckets])
        return novelty
