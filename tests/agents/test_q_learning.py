"""The targets and the action selection of Q-learning."""

import numpy as np
import pytest

from blockstep.agents.action_selection import sample_actions
from blockstep.agents.dqn.lambda_learner import compute_lambda_returns


def test_lambda_returns_stop_at_termination_and_bootstrap_at_truncation():
    # Both envs end after two steps, reset, and take one more step. Env 0 terminates; env 1 is truncated.
    values = np.float32([[4, 2], [6, 9], [8, 1], [3, 5], [10, 0]])[:, None].repeat(2, axis=1)
    action_mask = np.ones((5, 2, 2), bool)
    action_mask[1, :, 1] = False
    actions = np.array([[1, 1], [0, 0], [0, 0], [1, 1], [0, 0]])
    rewards = np.float32([[0, 0], [1, 1], [2, 2], [0, 0], [3, 3]])
    first, terminated = np.zeros((2, 5, 2), bool)
    first[[0, 3]] = terminated[2, 0] = True

    targets = compute_lambda_returns(values, action_mask, actions, rewards, first, terminated, 0.5, 0.5, 0.25)

    assert targets[1].tolist() == [2, 2 + 0.5 * 8]
    gap_penalty = 0.25 * (4 - 2)
    assert targets[0].tolist() == [1 + 0.5 * (2 + 6) / 2 - gap_penalty, 1 + 0.5 * (6 + 6) / 2 - gap_penalty]
    assert targets[3].tolist() == [3 + 0.5 * 10] * 2


@pytest.mark.parametrize(
    ("epsilon", "temperature", "expected_frequencies"),
    [(0, 0, [0, 0, 1, 0]), (0.3, 0, [0.1, 0.1, 0.8, 0]), (0, 1, [1 / 7, 2 / 7, 4 / 7, 0])],
)
def test_sampled_actions_follow_the_distribution_and_the_mask(epsilon, temperature, expected_frequencies):
    count = 7000
    values = np.log(np.tile(np.float32([1, 2, 4, 100]), (count, 1)))
    action_mask = np.tile([True, True, True, False], (count, 1))
    actions = sample_actions(
        values, action_mask, float(epsilon), float(temperature), np.arange(count) / count
    )
    assert np.bincount(actions, minlength=4) / count == pytest.approx(expected_frequencies, abs=1e-3)
