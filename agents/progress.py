"""The progress of a training run: its counters, its budget, and the seeds that it assigns to bridges."""

import math
from copy import copy

import numpy as np

from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.episode_statistics import PROCESS_TOTALS, RUNNING_EPISODE, EpisodeStatistics
from blockstep.bridge.turns import AgentSession, Decision, SessionSpec, StepBatch
from blockstep.engine.jit.runtime import get_time_excluding_compilation
from blockstep.errors import UsageError
from blockstep.tasks.task import Array, BaseTask

# Commands accept seeds below 2**32, so evaluation never runs a training episode.
MIN_TRAINING_SEED = 2**61
MAX_TRAINING_SEED = 2**62
GRACE_SECONDS = 0.25  # how long a running step may overrun a time budget


class TrainingProgress:
    """Counts a learner's steps against the budget of `initial`, the checkpoint that training started from.

    Processes that train one model together pass `statistics` objects that share their memory.
    """

    def __init__(
        self, initial: Checkpoint, task: BaseTask, statistics: EpisodeStatistics | None = None
    ) -> None:
        self.initial = initial
        self.budget = initial.budget
        self.statistics = statistics or EpisodeStatistics(np.zeros(1, PROCESS_TOTALS), 0)
        self.counters = copy(initial.counters)
        self.fraction_used = self.budget.get_fraction_used(self.counters)
        self.anneal_factor = self._compute_anneal_factor()
        self.stop_requested = False
        self._task = task
        self._clock_origin: float | None = None
        # The latest value of `counters.seconds` that `expire_overdue_budget` saw, and when it first saw it.
        self._observed_seconds = self.counters.seconds
        self._observed_time = math.inf

    @property
    def is_done(self) -> bool:
        return self.stop_requested or self.fraction_used >= 1

    @property
    def steps_since_start(self) -> int:
        """The steps taken since `initial`."""
        return self.counters.steps - self.initial.counters.steps

    def request_stop(self) -> None:
        """End training before the budget is used up."""
        self.stop_requested = True

    def register_session(self, spec: SessionSpec, session: AgentSession) -> tuple[AgentSession, int]:
        """Return `session` wrapped so that its steps are counted, and a unique seed for its episodes."""
        initial = self.initial
        if spec.task not in (initial.task, self._task.get_training_spec()):
            raise UsageError(f"The agent is training on {initial.task}, not {spec.task}. Pass the same task.")
        self.statistics.record_session()
        self.refresh_counters()
        rng = np.random.default_rng(
            [initial.seed, self.counters.bridges, initial.counters.steps, self.statistics.process_index]
        )
        first_seed = int(rng.integers(MIN_TRAINING_SEED, MAX_TRAINING_SEED))
        return _CountingSession(session, self, spec.num_envs), first_seed

    def record_step(self, batch: StepBatch, running_episodes: Array) -> None:
        """Count `batch`. The run's clock starts at the first call."""
        if self._clock_origin is None:
            _, seconds, _, _ = self.statistics.get_totals()
            self._clock_origin = get_time_excluding_compilation() - seconds
        seconds = get_time_excluding_compilation() - self._clock_origin
        self.statistics.record_step(batch, running_episodes, seconds)
        self.refresh_counters()

    def expire_overdue_budget(self) -> None:
        """End a time budget whose deadline has passed during a slow step. Call this periodically.

        Without it, `counters.seconds` advances only when a step completes.
        """
        now = get_time_excluding_compilation()
        if self._observed_seconds != self.counters.seconds:
            self._observed_seconds = self.counters.seconds
            self._observed_time = now
            return
        seconds = self._observed_seconds + now - self._observed_time
        if seconds > self.budget.total + GRACE_SECONDS:
            self.statistics.set_seconds(seconds - self.initial.counters.seconds)
            self.refresh_counters()

    def refresh_counters(self) -> None:
        """Update `counters`, `fraction_used` and `anneal_factor` from the totals of all processes."""
        counters = self.counters
        initial = self.initial.counters
        steps, seconds, episodes, bridges = self.statistics.get_totals()
        counters.steps = initial.steps + steps
        counters.seconds = initial.seconds + seconds
        counters.episodes = initial.episodes + episodes
        counters.bridges = initial.bridges + bridges
        self.fraction_used = self.budget.get_fraction_used(counters)
        self.anneal_factor = self._compute_anneal_factor()

    def _compute_anneal_factor(self) -> float:
        """Return the multiplier in [0, 1] for the learning rate and the exploration."""
        anneal_fraction = self.initial.config.anneal_fraction
        return min(1.0, (1 - self.fraction_used) / anneal_fraction) if anneal_fraction else 1.0


class _CountingSession:
    """Counts a session's steps against the budget, and ends the session when training is done."""

    def __init__(self, session: AgentSession, progress: TrainingProgress, num_envs: int) -> None:
        self._session = session
        self._progress = progress
        self._running_episodes = np.zeros(num_envs, RUNNING_EPISODE)

    def act(self, batch: StepBatch) -> Decision | None:
        self._batch = batch
        return None if self._progress.is_done else self._session.act(batch)

    def reflect(self) -> None:
        self._progress.record_step(self._batch, self._running_episodes)
        self._session.reflect()
