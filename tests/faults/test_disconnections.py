"""Clients that disconnect or hang, during `run` and during training."""

import math
import threading
from dataclasses import replace
from itertools import count

import pytest

from blockstep.agents.checkpoint import Budget, Checkpoint, load_checkpoint
from blockstep.agents.config import DqnConfig
from blockstep.agents.dqn.trainer import QLearningTrainer
from blockstep.agents.networks.sparse_mlp import SparseMlp
from blockstep.agents.policies import RandomPolicy
from blockstep.bridge import envs, rollout_worker, threads
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.runner import run_episodes
from blockstep.errors import BlockstepError
from blockstep.recordings.plots.curves import CurveCollection
from blockstep.recordings.reader import Recording
from blockstep.recordings.table import EPISODE_COLUMNS, create_episode_row
from blockstep.tasks.client import ClientError
from blockstep.tasks.registry import find_task
from blockstep.training import run_logger
from blockstep.training.rollouts import RolloutConfig, open_rollouts
from blockstep.training.train import train_checkpoint
from blockstep.utils.timeouts import Timeouts


class HookedClient(EmbeddedClient):
    """Calls `hook` before each `start` and each `step`. `start` calls `step`, so it calls `hook` twice."""

    def __init__(self, hook):
        super().__init__()
        self._hook = hook

    def start(self, *arguments):
        self._hook()
        return super().start(*arguments)

    def step(self, *arguments, **options):
        self._hook()
        return super().step(*arguments, **options)


@pytest.fixture
def register_clients(monkeypatch):
    """A function that takes hooks, and returns the URL of a HookedClient for each."""
    hooks_by_url = {}

    def register_hooks(*hooks):
        hooks_by_url.update({f"malmo://127.0.0.1:{port}": hook for port, hook in enumerate(hooks, 1)})
        return tuple(hooks_by_url)

    monkeypatch.setattr(envs, "create_client", lambda url: HookedClient(hooks_by_url[url]))
    return register_hooks


def create_failing_hook(should_fail):
    """Return a hook that raises ClientError if `should_fail(call_index)`."""
    call_counter = count()

    def raise_if_failing():
        if should_fail(next(call_counter)):
            raise ClientError("The client crashed.")

    return raise_if_failing


def collect_in_process(learner, job):
    with open_rollouts(RolloutConfig(job, num_bridges=0)) as collect_rollouts:
        collect_rollouts(learner, lambda: None)


def test_dropped_episodes_are_marked_and_repeated_with_the_same_result(
    checkpoint, register_clients, tmp_path
):
    job = BridgeJob(task=checkpoint.task, clients=("embedded",), num_envs=1, episodes=6)
    expected = run_episodes(job, RandomPolicy(5), 5, max_steps=20)
    urls = register_clients(
        create_failing_hook(lambda call_index: call_index >= 2),
        create_failing_hook(lambda call_index: 2 <= call_index < 5),
    )
    job = replace(job, clients=urls, recording_directory=tmp_path)
    assert run_episodes(job, RandomPolicy(5), 5, max_steps=20) == expected

    rows = [create_episode_row(Recording(path)) for path in tmp_path.glob("*.tgz")]
    statuses = [row[EPISODE_COLUMNS.index("status")] for row in rows]
    assert statuses.count("DROPPED") == len(statuses) - 6 > 0
    curves = CurveCollection()
    curves.add_path(tmp_path)
    assert curves.curves[0].points["reward"].tolist() == [result.reward for result in expected]


def test_returns_do_not_cross_a_disconnection_and_dropped_episodes_are_not_logged(
    register_clients, tmp_path, monkeypatch
):
    """Every episode is dropped after three steps. Each step has reward -1, and all values are still 0."""
    task = find_task("dungeon", {"enemies": 0, "bonuses": 0})
    config = DqnConfig(
        rollout_steps=5, scale_rewards=False, discount=1, td_lambda=1, advantage_coef=0, warmup_steps=0
    )
    checkpoint = Checkpoint(task=task.spec, config=config, seed=0, budget=Budget("steps", 60))
    urls = register_clients(create_failing_hook(lambda call_index: call_index % 6 == 5))
    job = BridgeJob(task=task.spec, clients=urls, num_envs=1)
    monkeypatch.setattr(rollout_worker, "MAX_RECONNECT_DELAY_SECONDS", 0)
    returns = []
    monkeypatch.setattr(
        SparseMlp,
        "accumulate_gradients",
        lambda _, inputs, actions, targets, weights: returns.extend(targets),
    )

    counters = train_checkpoint(checkpoint, tmp_path, RolloutConfig(job, num_bridges=0)).counters
    assert (counters.steps, counters.episodes) == (60, 0)
    assert (tmp_path / "progress.csv").read_text().count("\n") == 1
    assert set(returns) == {-1, -2, -3}


@pytest.mark.parametrize(
    ("should_fail", "recovery_timeout", "message"),
    [
        (lambda call_index: True, 600, "^The client crashed"),
        (lambda call_index: call_index >= 3, 0.3, "Timed out after 0.3 s waiting for a client"),
        (lambda call_index: call_index % 3 == 2, 600, "disconnected 10 times in seed 0"),
    ],
)
def test_run_fails_with_the_cause_if_its_client_does_not_recover(
    checkpoint, register_clients, should_fail, recovery_timeout, message
):
    job = BridgeJob(
        task=checkpoint.task,
        clients=register_clients(create_failing_hook(should_fail)),
        num_envs=1,
        episodes=1,
        timeouts=Timeouts.from_recovery_timeout(recovery_timeout),
    )
    with pytest.raises(BlockstepError, match=message):
        run_episodes(job, RandomPolicy(0), 0, None)


def test_hung_client_blocks_neither_other_clients_nor_the_exit(
    checkpoint, register_clients, tmp_path, monkeypatch
):
    monkeypatch.setattr(threads, "JOIN_TIMEOUT_SECONDS", 0.2)
    hang_started = threading.Event()
    test_finished = threading.Event()
    call_counter = count()

    def hang_on_fourth_call():
        if next(call_counter) == 3:
            hang_started.set()
            test_finished.wait(600)

    urls = register_clients(hang_on_fourth_call, lambda: hang_started.wait(600))
    job = BridgeJob(task=checkpoint.task, clients=urls, num_envs=1, recording_directory=tmp_path)
    trainer = QLearningTrainer(checkpoint)
    try:
        collect_in_process(trainer, job)
        assert trainer.progress.fraction_used == 1
        assert next(call_counter) == 4
        assert not list(tmp_path.glob(".*.draft"))
    finally:
        test_finished.set()


def test_time_budget_expires_while_every_client_is_disconnected(
    checkpoint, register_clients, tmp_path, monkeypatch
):
    monkeypatch.setattr(run_logger, "MAX_ROW_INTERVAL_SECONDS", 0.05)
    checkpoint = replace(checkpoint, budget=Budget("seconds", checkpoint.counters.seconds + 1))
    urls = register_clients(create_failing_hook(lambda call_index: call_index >= 3))
    job = BridgeJob(task=checkpoint.task, clients=urls, num_envs=1)
    result = train_checkpoint(checkpoint, tmp_path, RolloutConfig(job, num_bridges=0))
    assert result.counters == load_checkpoint(tmp_path).counters


def test_learner_without_a_progress_timeout_waits_for_its_client(checkpoint, register_clients):
    """An A3C worker has these timeouts, because its parent enforces the progress timeout."""
    timeouts = replace(Timeouts.from_recovery_timeout(0.01), progress_seconds=math.inf)
    urls = register_clients(create_failing_hook(lambda call_index: 3 <= call_index < 7))
    trainer = QLearningTrainer(checkpoint)
    collect_in_process(trainer, BridgeJob(task=checkpoint.task, clients=urls, num_envs=1, timeouts=timeouts))
    assert trainer.progress.fraction_used == 1
