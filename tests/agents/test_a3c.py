"""A3C's model, loss, shared optimiser and recurrent state."""

from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from support.training import compute_mean_metric, create_checkpoint

from blockstep.agents.a3c.loss import compute_advantages, compute_loss, compute_policy_targets
from blockstep.agents.a3c.model import load_model
from blockstep.agents.a3c.shared_parameters import A3cCoordinator
from blockstep.agents.a3c.worker import A3cWorker
from blockstep.agents.config import A3cConfig
from blockstep.agents.rollout_buffer import RolloutBuffer
from blockstep.bridge.loop import create_session_spec, iter_steps
from blockstep.bridge.turns import StepBatch
from blockstep.errors import UsageError
from blockstep.tasks.external.task import TRUSTED_MODULES_VARIABLE
from blockstep.tasks.registry import find_task
from blockstep.training.algorithms import create_policy


def create_workers(checkpoint, count):
    coordinator = A3cCoordinator(checkpoint, count)
    return coordinator, [
        A3cWorker(checkpoint, coordinator.shared_parameters, index) for index in range(count)
    ]


def run_worker(worker, task, num_envs):
    """Step `task` until the worker's budget is used up."""
    session, seed = worker.join(create_session_spec(task, num_envs))
    with closing(iter_steps(task.vector_env(num_envs), session, seed)) as steps:
        for _ in steps:
            pass


def sum_parameters(worker):
    return sum(parameter.sum() for parameter in worker.model.parameters())


def create_rollout(rewards, first=(), terminated=(), actions=0):
    """Return a rollout of one env. `first` and `terminated` are step indices."""
    rollout = RolloutBuffer(len(rewards) - 1, np.zeros((1, 1)), 2)
    rollout.rewards[:, 0] = rewards
    rollout.actions[:, 0] = actions
    rollout.first[:] = rollout.terminated[:] = False
    rollout.first[list(first)] = rollout.terminated[list(terminated)] = True
    return rollout


def create_batch(observations, first):
    zeros = np.zeros(len(first), bool)
    return StepBatch(
        observations=np.float32(observations),
        rewards=zeros,
        first=np.array(first),
        terminated=zeros,
        truncated=zeros,
        success=zeros,
        score=zeros,
        action_mask=np.ones((len(first), 2), bool),
        state=zeros,
    )


def open_session(policy, num_envs):
    session, _ = policy.join(create_session_spec(policy.task, num_envs))
    return session


@pytest.mark.parametrize(("task_name", "expected_count"), [("mario", 33_032), ("treechop", 33_545)])
def test_paper_preset_has_the_published_parameter_count(task_name, expected_count):
    task = find_task(task_name)
    state = load_model(create_checkpoint(task, "a3c", preset="paper"), task).get_state()
    assert sum(array.size for name, array in state.items() if "lstm" not in name) == expected_count
    assert sum(array.size for name, array in state.items() if "lstm" in name) == 3_411_968


@pytest.mark.parametrize(
    ("boundaries", "returns"),
    [
        (
            {},
            [1 + 2 / 2 + 4 / 4 + 8 / 8 + 160 / 16, 2 + 4 / 2 + 8 / 4 + 160 / 8, 4 + 8 / 2 + 160 / 4, 8 + 80],
        ),
        ({"terminated": [2], "first": [3]}, [1 + 2 / 2, 2, None, 8 + 80]),
        ({"first": [3]}, [1 + 2 / 2 + 40 / 4, 2 + 40 / 2, None, 8 + 80]),  # truncated or disconnected
    ],
)
def test_advantages_match_n_step_returns(boundaries, returns):
    values = [10, 20, 40, 80, 160]
    rollout = create_rollout([99, 1, 2, 4, 8], **boundaries)
    advantages = compute_advantages(rollout, np.float32(values)[:, None], discount=0.5, td_lambda=1)
    expected = [0 if total is None else total - value for total, value in zip(returns, values, strict=False)]
    assert advantages[:, 0].tolist() == expected


def test_loss_gradients_match_the_analytic_ones():
    probabilities = np.array([[0.25, 0.75], [0.6, 0.4], [0.5, 0.5]])
    entropy_coef = 0.1
    logits = torch.tensor(np.log(probabilities)[:, None], requires_grad=True)
    values = torch.tensor([[1.0], [3.0], [4.0]], requires_grad=True)
    log_probs = logits.log_softmax(-1)
    rollout = create_rollout([0, 2, -2], actions=[1, 0, 0])
    targets = compute_policy_targets(rollout, log_probs, values, discount=0.5, td_lambda=1)
    compute_loss(log_probs, values, targets, A3cConfig(value_coef=0.25), entropy_coef).backward()

    advantages = np.array([[2 - 2 / 2 + 4 / 4 - 1], [-2 + 4 / 2 - 3], [0]])
    entropy = -(probabilities * np.log(probabilities)).sum(1, keepdims=True)
    entropy_gradient = probabilities * (-np.log(probabilities) - entropy)
    one_hot_actions = np.array([[0, 1], [1, 0], [0, 0]])
    expected_gradient = -advantages * (one_hot_actions - probabilities) - entropy_coef * entropy_gradient
    np.testing.assert_allclose(logits.grad[:, 0], expected_gradient)
    np.testing.assert_allclose(values.grad, -2 * 0.25 * advantages)


def test_two_workers_share_one_adam_state():
    checkpoint = create_checkpoint(find_task("dungeon"), "a3c", hidden=(4,), memory=2)
    coordinator, workers = create_workers(checkpoint, 2)
    parameter_count = sum(parameter.numel() for parameter in workers[0].model.parameters())
    shared_weights = coordinator.shared_parameters.get_tensor("weights")[:parameter_count]
    reference_weights = shared_weights.clone().requires_grad_()
    reference_optimizer = torch.optim.Adam([reference_weights], lr=0.01)
    for worker, gradient in zip(workers * 2, (0.01, -0.03, 0.02, 0.005), strict=True):
        worker.optimizer.minimize_loss(gradient * sum_parameters(worker), 0.01)
        reference_weights.grad = torch.full_like(reference_weights, gradient)
        reference_optimizer.step()
    torch.testing.assert_close(shared_weights, reference_weights.detach())
    arrays = coordinator.get_checkpoint().arrays
    model_arrays = {name: array for name, array in arrays.items() if name.startswith("model/")}
    np.testing.assert_equal(workers[1].model.get_state(), model_arrays)


def test_nan_gradient_is_skipped():
    coordinator, [worker] = create_workers(create_checkpoint(find_task("dungeon"), "a3c"), 1)
    initial_arrays = coordinator.get_checkpoint().arrays
    worker.optimizer.minimize_loss(torch.nan * sum_parameters(worker), 0.01)
    np.testing.assert_equal(coordinator.get_checkpoint().arrays, initial_arrays)


def test_workers_have_distinct_seeds_and_their_own_entropy_coefficients():
    task = find_task("dungeon")
    _, workers = create_workers(create_checkpoint(task, "a3c", entropy=(0, 0.05)), 3)
    assert [worker.entropy_coef for worker in workers] == [0, 0.05, 0]
    assert len({worker.join(create_session_spec(task, 1))[1] for worker in workers}) == 3


@pytest.fixture(scope="module")
def train_on_memory_task():
    def train_with_lstm_size(lstm_size):
        task = find_task("gym:support.memory_env:Recall-v0")
        checkpoint = create_checkpoint(task, "a3c", 24_000, hidden=(16,), rate=0.01, memory=lstm_size)
        config = msgspec.structs.replace(checkpoint.config, rollout_steps=8)
        coordinator, [worker] = create_workers(replace(checkpoint, config=config), 1)
        run_worker(worker, task, 32)
        return coordinator.get_checkpoint()

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(TRUSTED_MODULES_VARIABLE, "support.memory_env")
        yield train_with_lstm_size


@pytest.fixture(scope="module")
def lstm_checkpoint(train_on_memory_task):
    return train_on_memory_task(lstm_size=16)


def test_memory_task_is_solved_only_with_the_lstm(lstm_checkpoint, train_on_memory_task):
    assert compute_mean_metric(lstm_checkpoint, "reward") == 1
    assert 0.4 < compute_mean_metric(train_on_memory_task(lstm_size=0), "reward") < 0.6


def test_lstm_state_is_per_env_and_session_and_resets_with_the_episode(lstm_checkpoint):
    policy = create_policy(lstm_checkpoint)
    session, other_session, new_session = (open_session(policy, 2) for _ in range(3))
    session.act(create_batch([[1, 0], [-1, 0]], [True, True]))
    other_session.act(create_batch([[-1, 0], [1, 0]], [True, True]))
    for observation in ([0, 0], [0, 0], [0, 0], [0, 1]):
        batch = create_batch([observation] * 2, [False] * 2)
        actions = [session.act(batch).actions.tolist(), other_session.act(batch).actions.tolist()]
    assert actions == [[1, 0], [0, 1]]

    batch = create_batch([[0, 0], [0, 0]], [True, False])
    session.act(batch)
    new_session.act(batch)
    assert torch.equal(session.lstm_state[:, 0], new_session.lstm_state[:, 0])
    assert not torch.equal(session.lstm_state[:, 1], new_session.lstm_state[:, 1])


def test_nan_in_the_lstm_state_is_cleared_by_the_next_episode(lstm_checkpoint):
    session = open_session(create_policy(lstm_checkpoint), 1)
    for cue in (np.nan, 1):
        session.act(create_batch([[cue, 0]], [True]))
    assert session.lstm_state.isfinite().all()


@pytest.mark.parametrize("load", [create_policy, lambda checkpoint: A3cCoordinator(checkpoint, 1)])
def test_weights_that_do_not_match_the_task_are_rejected(lstm_checkpoint, load):
    with pytest.raises(UsageError, match="have changed since"):
        load(replace(lstm_checkpoint, task=find_task("snake").spec))


def test_update_starts_from_the_lstm_state_that_collected_the_rollout():
    task = find_task("snake")
    _, [worker] = create_workers(create_checkpoint(task, "a3c", 2000), 1)
    contains_reset = []

    @torch.no_grad()
    def check_rollout(rollout, lstm_state, initial_actions):
        last_actions = np.vstack([initial_actions, rollout.actions[:-1]])
        log_probs, _, _ = worker.model(
            rollout.inputs, rollout.action_mask, rollout.first, last_actions, lstm_state
        )
        np.testing.assert_allclose(log_probs, rollout.outputs, atol=1e-6)
        contains_reset.append(rollout.first[1:].any())

    worker.learn_from = check_rollout
    run_worker(worker, task, 16)
    assert len(contains_reset) > 3 and any(contains_reset)
