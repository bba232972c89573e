"""Bridges and A3C workers that exit or hang."""

import math
import subprocess
import sys
from dataclasses import replace

import pytest

from blockstep.agents.config import A3cConfig
from blockstep.agents.dqn.trainer import QLearningTrainer
from blockstep.bridge.job import BridgeJob
from blockstep.errors import BlockstepError, UsageError
from blockstep.processes import supervisor as supervisor_module
from blockstep.processes.handle import ProcessHandle, ProcessKilledError
from blockstep.processes.supervisor import ProcessSupervisor
from blockstep.training import watchdog
from blockstep.training.rollouts import RolloutConfig, open_rollouts
from blockstep.training.train import train_checkpoint
from blockstep.utils.timeouts import Timeouts

SIGTERM_SCRIPT = """
import atexit, os, signal, time
from blockstep.utils.signals import exit_on_sigterm

def send_sigterm(*_):
    os.kill(os.getpid(), signal.SIGTERM)

atexit.register(send_sigterm)
with exit_on_sigterm():
    type("Finalizer", (), {"__del__": send_sigterm})()
    time.sleep(600)
"""


class FakeProcess(ProcessHandle):
    """A process that has already exited with `failure` or, without one, runs until it is terminated."""

    is_running = is_queued = False

    def __init__(self, failure=None, is_queued=False):
        self.is_running = failure is None
        self.is_queued = is_queued
        self._failure = failure

    def get_failure(self):
        return self._failure

    def terminate(self):
        self.is_running = False

    kill = terminate


@pytest.fixture
def short_timeout_job(checkpoint, monkeypatch):
    monkeypatch.setattr(watchdog, "STARTUP_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(watchdog, "MAX_SECONDS_PER_CHECK", 0.05)  # makes the test independent of the CPU load
    timeouts = Timeouts.from_recovery_timeout(0.6)
    return BridgeJob(task=checkpoint.task, clients=("embedded",), num_envs=1, timeouts=timeouts)


@pytest.mark.parametrize(
    ("failure", "work_started", "expected_start_count"),
    [
        (UsageError("x"), True, 1),
        (BlockstepError("x"), False, 1),
        (BlockstepError("x"), True, 3),
        (ProcessKilledError("x"), False, 6),
    ],
)
def test_supervisor_restarts_unless_the_failure_is_permanent(
    monkeypatch, failure, work_started, expected_start_count
):
    monkeypatch.setattr(supervisor_module, "MAX_RESTART_DELAY_SECONDS", 0)
    restart_flags = []

    def start_process(is_restart):
        restart_flags.append(is_restart)
        return FakeProcess(failure if len(restart_flags) < 6 else UsageError("x"))

    with ProcessSupervisor("bridge", [start_process]) as supervisor, pytest.raises(BlockstepError, match="x"):
        while True:
            supervisor.restart_exited(work_started)
    assert restart_flags == [False] + [True] * (expected_start_count - 1)


@pytest.mark.parametrize(("is_queued", "expected_start_count"), [(False, 2), (True, 1)])
def test_bridge_without_heartbeats_is_restarted_unless_queued(
    checkpoint, short_timeout_job, is_queued, expected_start_count
):
    handles = []

    class FakeLauncher:
        def start(self, job, address):
            assert not any(handle.is_running for handle in handles)
            assert job.is_restart == bool(handles)
            handles.append(FakeProcess(is_queued=is_queued))
            return handles[-1]

    config = RolloutConfig(short_timeout_job, num_bridges=1, launcher=FakeLauncher())
    with (
        pytest.raises(BlockstepError, match="No client or bridge has taken a step"),
        open_rollouts(config) as collect_rollouts,
    ):
        collect_rollouts(QLearningTrainer(checkpoint), lambda: None)
    assert len(handles) == expected_start_count


def test_hung_worker_is_restarted_until_the_progress_timeout(
    checkpoint, short_timeout_job, monkeypatch, tmp_path
):
    worker_jobs = []

    def start_fake_worker(*arguments, fork):
        worker_jobs.append(arguments[-1].job)
        return FakeProcess()

    monkeypatch.setattr("blockstep.training.a3c_workers.ChildProcess", start_fake_worker)
    checkpoint = replace(checkpoint, config=A3cConfig(worker_count=1), arrays={})
    with pytest.raises(BlockstepError, match="No client or bridge has taken a step"):
        train_checkpoint(checkpoint, tmp_path, RolloutConfig(short_timeout_job, num_bridges=0))
    assert [job.is_restart for job in worker_jobs] == [False, True]
    assert [job.timeouts.progress_seconds for job in worker_jobs] == [math.inf, math.inf]


def test_child_exits_silently_on_sigterm_in_a_finalizer_or_exit_handler():
    result = subprocess.run([sys.executable, "-c", SIGTERM_SCRIPT], capture_output=True, timeout=180)
    assert (result.returncode, result.stderr) == (0, b"")
