"""The agent that trains a table, a DQN or a dojo network on the steps of any number of bridges."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.config import DojoConfig, DqnConfig, QLearningConfig
from blockstep.agents.dojo.skills import UNFREEZE_FRACTION, load_skills
from blockstep.agents.dqn.exploration import VisitCounter
from blockstep.agents.dqn.lambda_learner import LambdaLearner
from blockstep.agents.dqn.replay_learner import ReplayLearner
from blockstep.agents.dqn.schedule import Schedule
from blockstep.agents.dqn.session import LearningSession, QLearner
from blockstep.agents.networks.factory import load_q_function
from blockstep.agents.networks.q_function import QFunction
from blockstep.agents.policies import GreedyPolicy
from blockstep.agents.progress import TrainingProgress
from blockstep.bridge.turns import AgentSession, Decision, SessionSpec, StepBatch
from blockstep.tasks.task import BaseTask


class QLearningTrainer:
    """Continues training from `checkpoint`. Pass `task` if the checkpoint's task is already built."""

    def __init__(self, checkpoint: Checkpoint, task: BaseTask | None = None) -> None:
        assert isinstance(checkpoint.config, QLearningConfig)
        self.policy = GreedyPolicy(checkpoint, task)
        self.progress = TrainingProgress(checkpoint, self.policy.task)
        self._config = checkpoint.config
        self._schedule = Schedule(self._config, self.progress)
        self._visit_counter = VisitCounter(self.policy.task.arena_state_count)
        self._rng = np.random.default_rng([checkpoint.seed, checkpoint.counters.steps])
        self._learners: dict[QFunction, QLearner] = {}  # shared by all sessions
        self.progress.refresh_counters()  # loads its kernel now, and not while a bridge waits

    def join(self, spec: SessionSpec) -> tuple[AgentSession, int]:
        session = self.policy.create_session(spec, self._create_learning_session, self._create_skill_session)
        return self.progress.register_session(spec, session)

    def get_checkpoint(self) -> Checkpoint:
        """Return the current state. It shares the live arrays, so save it before the next step."""
        return replace(self.policy.get_checkpoint(), counters=copy(self.progress.counters))

    def _create_learning_session(self, q_function: QFunction) -> AgentSession:
        if q_function not in self._learners:
            self._learners[q_function] = self._create_learner(q_function)
        return LearningSession(
            q_function,
            self._learners[q_function],
            self._schedule,
            self._visit_counter,
            self.policy.reward_unit,
            self._rng,
        )

    def _create_learner(self, q_function: QFunction) -> QLearner:
        config = self._config
        if not (isinstance(config, DqnConfig) and config.replay):
            return LambdaLearner(q_function, config, self._rng)
        load_copy = load_skills if q_function is self.policy.skills else load_q_function
        target_function = load_copy(self.progress.initial, self.policy.task)
        return ReplayLearner(q_function, target_function, config.replay, config.batch_size, self._rng)

    def _create_skill_session(self, skills: QFunction) -> AgentSession:
        assert isinstance(self._config, DojoConfig)
        if self._config.cointoss:
            return self._create_learning_session(skills)
        frozen_session = self.policy.create_greedy_session(skills)
        if not self._config.unfreeze:
            return frozen_session
        return _SwitchingSession(
            frozen_session,
            self._create_learning_session(skills),
            should_switch=lambda: self.progress.fraction_used >= UNFREEZE_FRACTION,
        )


class _SwitchingSession:
    """Delegates to `first` until `should_switch` returns true, and to `second` from then on."""

    def __init__(self, first: AgentSession, second: AgentSession, should_switch: Callable[[], bool]) -> None:
        self._current = first
        self._second = second
        self._should_switch = should_switch

    def act(self, batch: StepBatch) -> Decision | None:
        if self._should_switch():
            self._current = self._second
        return self._current.act(batch)

    def reflect(self) -> None:
        self._current.reflect()
