"""The queue of episode seeds that `run` and `eval` distribute among rollout workers."""

from collections import Counter, deque

from blockstep.bridge.loop import EpisodeResult
from blockstep.errors import BlockstepError
from blockstep.tasks.client import ClientError

MAX_DROPS_PER_SEED = 10  # at this count, the episode itself is assumed to crash the client


class SeedQueue:
    """Distributes `seeds` in batches of `batch_size`, until `results` has an entry for every seed.

    `max_steps` limits the length of each episode.
    """

    def __init__(self, seeds: range, batch_size: int, max_steps: int | None) -> None:
        self.seeds = seeds
        self.max_steps = max_steps
        self.results: dict[int, EpisodeResult] = {}  # by seed
        self.is_cancelled = False  # the agent has stopped
        self._new_batches = (seeds[start : start + batch_size] for start in range(0, len(seeds), batch_size))
        self._dropped_batches = deque[range]()
        self._drop_counts = Counter[int]()  # by a batch's first seed

    @property
    def is_finished(self) -> bool:
        return self.is_cancelled or len(self.results) == len(self.seeds)

    def get_next_batch(self) -> range | None:
        """Return the next seeds to run, dropped ones first, or None if all are finished or running."""
        return self._dropped_batches.popleft() if self._dropped_batches else next(self._new_batches, None)

    def requeue_batch(self, seeds: range, client_error: ClientError | None) -> None:
        """Queue `seeds` again unless all have results. A `client_error` counts towards MAX_DROPS_PER_SEED."""
        if all(seed in self.results for seed in seeds):
            return
        if client_error is not None:
            self._drop_counts[seeds.start] += 1
        if self._drop_counts[seeds.start] >= MAX_DROPS_PER_SEED:
            raise BlockstepError(
                f"The client disconnected {MAX_DROPS_PER_SEED} times in seed {seeds.start}: {client_error}"
            )
        self._dropped_batches.append(seeds)
