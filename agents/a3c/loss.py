"""Generalised advantage estimation and the actor-critic loss."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from blockstep.agents.array_types import Floats
from blockstep.agents.config import A3cConfig
from blockstep.agents.rollout_buffer import RolloutBuffer

CLIP_RANGE = 0.2  # PPO's limit on the probability ratio; it has no effect in the first epoch


class PolicyTargets(NamedTuple):
    """The constants of the loss, indexed by step, then env. The rollout's last step is excluded."""

    is_valid: Tensor  # whether the action was executed and its result is known
    actions: Tensor
    old_log_probs: Tensor  # of `actions`, in the first epoch
    advantages: Tensor
    returns: Tensor


def compute_advantages(rollout: RolloutBuffer, values: Floats, discount: float, td_lambda: float) -> Floats:
    """Return the GAE advantages. With `td_lambda=1`, each is the n-step return minus the value.

    A return stops at a termination. It bootstraps at a truncation and at the end of the rollout.
    """
    next_values = np.where(rollout.terminated[1:], 0, values[1:])
    td_errors = rollout.rewards[1:] + discount * next_values - values[:-1]
    advantages = np.zeros_like(values)
    for step in reversed(range(len(td_errors))):
        advantage = td_errors[step] + discount * td_lambda * advantages[step + 1]
        advantages[step] = np.where(rollout.first[step + 1], 0, advantage)
    return advantages[:-1]


def compute_policy_targets(
    rollout: RolloutBuffer, log_probs: Tensor, values: Tensor, discount: float, td_lambda: float
) -> PolicyTargets:
    """Return the targets for `rollout`, given the model's `log_probs` and `values` in the first epoch."""
    device = values.device
    values = values.detach()
    actions = torch.as_tensor(rollout.actions[:-1, :, None], device=device)
    advantages = torch.as_tensor(
        compute_advantages(rollout, values.cpu().numpy(), discount, td_lambda), device=device
    )
    return PolicyTargets(
        is_valid=torch.as_tensor(~rollout.first[1:], device=device),
        actions=actions,
        old_log_probs=log_probs[:-1].detach().gather(-1, actions)[..., 0],
        advantages=advantages,
        returns=advantages + values[:-1],
    )


def compute_loss(
    log_probs: Tensor, values: Tensor, targets: PolicyTargets, config: A3cConfig, entropy_coef: float
) -> Tensor:
    """Return the loss summed over the rollout. In the first epoch all ratios are 1, as in standard A3C."""
    log_probs, values = log_probs[:-1], values[:-1]
    advantages = targets.advantages
    if config.advantage_norm_epsilon and targets.is_valid.sum() > 1:
        valid_advantages = advantages[targets.is_valid]
        advantages = (advantages - valid_advantages.mean()) / (
            valid_advantages.std() + config.advantage_norm_epsilon
        )
    ratio = (log_probs.gather(-1, targets.actions)[..., 0] - targets.old_log_probs).exp()
    surrogate = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE) * advantages)
    entropy = -(log_probs.exp() * log_probs).sum(-1)
    losses = config.value_coef * (values - targets.returns).square() - surrogate - entropy_coef * entropy
    return losses[targets.is_valid].sum()
