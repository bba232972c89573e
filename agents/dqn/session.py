"""The session of a Q-learning agent during training."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from blockstep.agents.action_selection import sample_actions
from blockstep.agents.dqn.exploration import VisitCounter
from blockstep.agents.dqn.schedule import Schedule
from blockstep.agents.networks.q_function import QFunction
from blockstep.agents.rollout_buffer import RolloutBuffer
from blockstep.bridge.turns import Decision, StepBatch


class QLearner(Protocol):
    """An update rule for a Q-function."""

    def iter_updates(self, rollout: RolloutBuffer, learning_rate: float, discount: float) -> Iterator[None]:
        """Train on `rollout`, yielding after each part of the work."""


class LearningSession:
    """Explores for one bridge. It trains incrementally on one rollout while it collects the next."""

    def __init__(
        self,
        q_function: QFunction,
        learner: QLearner,
        schedule: Schedule,
        visit_counter: VisitCounter,
        reward_unit: float,
        rng: np.random.Generator,
    ) -> None:
        self._q_function = q_function
        self._learner = learner
        self._schedule = schedule
        self._visit_counter = visit_counter
        self._reward_unit = reward_unit
        self._rng = rng
        self._rollouts: list[RolloutBuffer] = []  # the one being collected, then the one being trained on
        self._pending_updates: Iterator[None] = iter(())

    def act(self, batch: StepBatch) -> Decision:
        schedule = self._schedule
        inputs = self._q_function.get_inputs(batch)
        values = self._q_function.compute_values(inputs)
        uniforms = self._rng.random(len(values))
        actions = sample_actions(values, batch.action_mask, schedule.epsilon, schedule.temperature, uniforms)
        if bonus := schedule.exploration_bonus:
            intrinsic_rewards = bonus * self._reward_unit * self._visit_counter.record_visits(batch)
            batch = batch._replace(rewards=batch.rewards + intrinsic_rewards)
        self._latest_step = batch, inputs, values, actions
        return Decision(actions, values * self._reward_unit)

    def reflect(self) -> None:
        schedule = self._schedule
        if not self._rollouts:
            _, inputs, values, _ = self._latest_step
            step_count = schedule.config.rollout_steps
            self._rollouts = [RolloutBuffer(step_count, inputs, values.shape[1]) for _ in range(2)]
        current, previous = self._rollouts
        current.append(*self._latest_step, self._reward_unit)
        if current.is_full:
            for _ in self._pending_updates:  # finish with `previous` before it is overwritten
                pass
            self._pending_updates = self._learner.iter_updates(
                current, schedule.learning_rate, schedule.discount
            )
            self._rollouts.reverse()
            previous.clear()
            previous.append(*self._latest_step, self._reward_unit)  # consecutive rollouts share a step
        next(self._pending_updates, None)
