"""Action selection with an actor-critic model."""

from collections.abc import Callable

import numpy as np
import torch

from blockstep.agents.a3c.model import ActorCritic, load_model
from blockstep.agents.action_selection import EpisodeRng, sample_actions, select_greedy_actions
from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.compatibility import require_compatible
from blockstep.bridge.turns import AgentSession, Decision, SessionSpec, StepBatch
from blockstep.tasks.registry import build_task
from blockstep.tasks.task import Array


class ActorSession:
    """Runs the policy for one bridge. It keeps an LSTM state per env, and resets it with each episode.

    `draw_uniforms` returns one random number per env. If it is None, the most probable action is taken.
    """

    def __init__(
        self, model: ActorCritic, num_envs: int, draw_uniforms: Callable[[StepBatch], Array] | None
    ) -> None:
        self._model = model
        self._draw_uniforms = draw_uniforms
        self.lstm_state = model.create_initial_state(num_envs)
        self.last_actions = np.zeros(num_envs, np.int64)

    def act(self, batch: StepBatch) -> Decision:
        with torch.no_grad():
            log_probs, _, self.lstm_state = self._model(
                batch.observations[None],
                batch.action_mask[None],
                batch.first[None],
                self.last_actions[None],
                self.lstm_state,
            )
        self.log_probs = log_probs[0].cpu().numpy()
        if self._draw_uniforms:
            uniforms = self._draw_uniforms(batch)
            self.last_actions = sample_actions(self.log_probs, batch.action_mask, 0.0, 1.0, uniforms)
        else:
            self.last_actions = select_greedy_actions(self.log_probs, batch.action_mask)
        return Decision(self.last_actions, np.full_like(self.log_probs, np.nan))

    def reflect(self) -> None:
        pass


class ActorCriticPolicy:
    """A trained A3C agent. It samples its actions from `sample_seed`, or is greedy if that is None."""

    def __init__(self, checkpoint: Checkpoint, sample_seed: int | None) -> None:
        torch.set_num_threads(1)  # the batches are small, and the envs need the other cores
        self.task = build_task(checkpoint.task)
        self._sample_seed = sample_seed
        self._model = load_model(checkpoint, self.task)

    @property
    def is_sampling(self) -> bool:
        return self._sample_seed is not None

    def join(self, spec: SessionSpec) -> tuple[AgentSession, None]:
        require_compatible(self.task, spec)
        return self.create_seeded_session(spec, self._sample_seed or 0), None

    def create_seeded_session(self, spec: SessionSpec, seed: int) -> AgentSession:
        return ActorSession(self._model, spec.num_envs, EpisodeRng(seed) if self.is_sampling else None)
