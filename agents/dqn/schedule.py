"""The hyperparameters of Q-learning that change during training."""

from blockstep.agents.config import QLearningConfig
from blockstep.agents.progress import TrainingProgress

INITIAL_WARMUP_FACTOR = 0.4  # the fraction of the horizon and of the temperature at step 0


class Schedule:
    """The values in `config` after warm-up, epsilon decay and annealing, at the current `progress`."""

    def __init__(self, config: QLearningConfig, progress: TrainingProgress) -> None:
        self.config = config
        self._progress = progress

    @property
    def learning_rate(self) -> float:
        return self._progress.anneal_factor * self.config.learning_rate

    @property
    def epsilon(self) -> float:
        epsilon = self.config.epsilon
        if self.config.epsilon_decay:
            epsilon = max(epsilon, self.config.epsilon_decay**self._progress.counters.episodes)
        return self._progress.anneal_factor * epsilon

    @property
    def temperature(self) -> float:
        return self._progress.anneal_factor * self._get_warmup_factor() * self.config.temperature

    @property
    def exploration_bonus(self) -> float:
        return self._progress.anneal_factor**2 * self.config.exploration_bonus

    @property
    def discount(self) -> float:
        """The discount whose horizon, `1 / (1 - discount)`, is scaled by the warm-up factor."""
        return max(0.0, 1 - (1 - self.config.discount) / self._get_warmup_factor())

    def _get_warmup_factor(self) -> float:
        if not self.config.warmup_steps:
            return 1
        growth = (1 - INITIAL_WARMUP_FACTOR) * self._progress.counters.steps / self.config.warmup_steps
        return min(1, INITIAL_WARMUP_FACTOR + growth)
