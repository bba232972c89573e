"""Agents that act without learning: the random baseline, and the greedy policy of a Q-function."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from blockstep.agents.action_selection import EpisodeRng, sample_actions, select_greedy_actions
from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.compatibility import require_compatible
from blockstep.agents.config import DojoConfig, TabularConfig
from blockstep.agents.dojo.skills import DojoSession, SkillSet, load_skills
from blockstep.agents.networks.factory import load_q_function
from blockstep.agents.networks.q_function import QFunction
from blockstep.agents.rollout_buffer import get_reward_unit
from blockstep.bridge.turns import AgentSession, Decision, SessionSpec, StepBatch
from blockstep.errors import UsageError
from blockstep.tasks.registry import build_task
from blockstep.tasks.task import BaseTask

SessionFactory = Callable[[QFunction], AgentSession]


class RandomPolicy:
    """Samples uniformly among the valid actions. It is both an agent and its session."""

    def __init__(self, seed: int) -> None:
        self._rng = EpisodeRng(seed)

    def join(self, spec: SessionSpec) -> tuple[AgentSession, None]:
        return self, None

    def create_seeded_session(self, spec: SessionSpec, seed: int) -> AgentSession:
        return RandomPolicy(seed)

    def act(self, batch: StepBatch) -> Decision:
        values = np.full(batch.action_mask.shape, np.nan, np.float32)
        return Decision(sample_actions(values, batch.action_mask, 1.0, 0.0, self._rng(batch)), values)

    def reflect(self) -> None:
        pass


class GreedyPolicy:
    """Takes the action with the highest Q-value, for a tabular, DQN or dojo checkpoint.

    Pass `task` if the checkpoint's task is already built. In a dojo network, `q_function` is the meta
    module, whose actions are the skills.
    """

    def __init__(self, checkpoint: Checkpoint, task: BaseTask | None = None) -> None:
        self.task = task or build_task(checkpoint.task)
        self.q_function = load_q_function(checkpoint, self.task)
        self.skills: SkillSet | None = load_skills(checkpoint, self.task) if checkpoint.skills else None
        self._checkpoint = checkpoint
        self._random_meta_module = RandomPolicy(checkpoint.seed)

    @cached_property
    def reward_unit(self) -> float:
        """Computed on first use: it may load the task's kernels, which would delay a server's start."""
        return get_reward_unit(self.task, self._checkpoint.config)

    def join(self, spec: SessionSpec) -> tuple[AgentSession, None]:
        return self.create_session(spec, self.create_greedy_session, self.create_greedy_session), None

    def create_greedy_session(self, q_function: QFunction) -> AgentSession:
        return _GreedySession(q_function, self.reward_unit)

    def create_session(
        self, spec: SessionSpec, create_main_session: SessionFactory, create_skill_session: SessionFactory
    ) -> AgentSession:
        """Validate `spec`, and combine a session for `q_function` with one for `skills`, if there are any."""
        self._require_compatible(spec)
        config = self._checkpoint.config
        if not (self.skills and isinstance(config, DojoConfig)):
            return create_main_session(self.q_function)
        meta_session = self._random_meta_module if config.cointoss else create_main_session(self.q_function)
        skill_session = create_skill_session(self.skills)
        return DojoSession(meta_session, skill_session, self.skills, config.hold_steps, spec.num_envs)

    def get_checkpoint(self) -> Checkpoint:
        """Return the checkpoint with the current weights, which it shares rather than copies."""
        modules = self.skills.modules if self.skills else {}
        skills = {
            name: replace(self._checkpoint.skills[name], arrays=module.get_state())
            for name, module in modules.items()
        }
        return replace(self._checkpoint, arrays=self.q_function.get_state(), skills=skills)

    def _require_compatible(self, spec: SessionSpec) -> None:
        require_compatible(self.task, spec)
        if not isinstance(self._checkpoint.config, TabularConfig):
            return
        is_same_task = spec.task in (self.task.spec, self.task.get_training_spec())
        has_same_encoding = self.task.spec.encoding and spec.task.encoding  # compared above
        if not (is_same_task or has_same_encoding):
            raise UsageError(
                f"The table was trained on {self.task.spec}, and cannot play {spec.task}. "
                "Pass the task that it was trained on."
            )


class _GreedySession:
    def __init__(self, q_function: QFunction, reward_unit: float) -> None:
        self._q_function = q_function
        self._reward_unit = reward_unit

    def act(self, batch: StepBatch) -> Decision:
        values = self._q_function.compute_values(self._q_function.get_inputs(batch))
        return Decision(select_greedy_actions(values, batch.action_mask), values * self._reward_unit)

    def reflect(self) -> None:
        pass
