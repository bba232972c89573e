"""An A3C worker, which acts with a local copy of the model and updates the shared one after each rollout."""

import numpy as np
import torch

from blockstep.agents.a3c.actor import ActorSession
from blockstep.agents.a3c.loss import compute_loss, compute_policy_targets
from blockstep.agents.a3c.model import load_model
from blockstep.agents.a3c.shared_parameters import SharedAdam, SharedParameters
from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.compatibility import require_compatible
from blockstep.agents.config import A3cConfig
from blockstep.agents.progress import TrainingProgress
from blockstep.agents.rollout_buffer import RolloutBuffer, get_reward_unit
from blockstep.bridge.turns import AgentSession, Decision, SessionSpec, StepBatch
from blockstep.tasks.registry import build_task
from blockstep.tasks.task import Array


class A3cWorker:
    """The agent in worker process `index`. Its weights come from `shared`, not from `checkpoint`."""

    def __init__(self, checkpoint: Checkpoint, shared: SharedParameters, index: int) -> None:
        assert isinstance(checkpoint.config, A3cConfig)
        torch.set_num_threads(1)
        self.config = config = checkpoint.config
        self._task = build_task(checkpoint.task)
        self.reward_unit = get_reward_unit(self._task, config)
        self.model = load_model(checkpoint, self._task)
        self.optimizer = SharedAdam(self.model, shared, config.max_grad_norm)
        self.entropy_coef = config.entropy_coefs[index % len(config.entropy_coefs)]
        self.progress = TrainingProgress(checkpoint, self._task, shared.get_statistics(index))
        self.progress.refresh_counters()
        self.rng = np.random.default_rng([checkpoint.seed, self.progress.counters.steps, index])

    def join(self, spec: SessionSpec) -> tuple[AgentSession, int]:
        require_compatible(self._task, spec)
        return self.progress.register_session(spec, _WorkerSession(self, spec.num_envs))

    def learn_from(self, rollout: RolloutBuffer, lstm_state: torch.Tensor, initial_actions: Array) -> None:
        """Update the shared model. `lstm_state` and `initial_actions` precede the rollout's first step."""
        config = self.config
        last_actions = np.vstack([initial_actions, rollout.actions[:-1]])
        np.maximum(rollout.rewards, config.min_reward, out=rollout.rewards)
        anneal_factor = self.progress.anneal_factor
        targets = None
        for _ in range(config.update_epochs):
            log_probs, values, _ = self.model(
                rollout.inputs, rollout.action_mask, rollout.first, last_actions, lstm_state
            )
            if targets is None:
                targets = compute_policy_targets(
                    rollout, log_probs, values, config.discount, config.td_lambda
                )
            loss = compute_loss(log_probs, values, targets, config, anneal_factor * self.entropy_coef)
            self.optimizer.minimize_loss(loss / rollout.num_envs, anneal_factor * config.learning_rate)


class _WorkerSession:
    """Collects one bridge's rollouts. The last step of a rollout is also the first step of the next."""

    def __init__(self, worker: A3cWorker, num_envs: int) -> None:
        self._worker = worker
        self._actor = ActorSession(worker.model, num_envs, lambda _: worker.rng.random(num_envs))
        self._rollout: RolloutBuffer | None = None
        self._state_before_rollout = self._actor.lstm_state, self._actor.last_actions

    def act(self, batch: StepBatch) -> Decision:
        actor = self._actor
        self._state_before_step = actor.lstm_state, actor.last_actions
        decision = actor.act(batch)
        self._latest_step = batch, batch.observations, actor.log_probs, decision.actions
        return decision

    def reflect(self) -> None:
        worker = self._worker
        if self._rollout is None:
            _, observations, log_probs, _ = self._latest_step
            self._rollout = RolloutBuffer(worker.config.rollout_steps, observations, log_probs.shape[1])
        self._rollout.append(*self._latest_step, worker.reward_unit)
        if self._rollout.is_full:
            worker.learn_from(self._rollout, *self._state_before_rollout)
            self._state_before_rollout = self._state_before_step
            self._rollout.clear()
            self._rollout.append(*self._latest_step, worker.reward_unit)
