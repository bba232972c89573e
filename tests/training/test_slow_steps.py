"""Training ends on time even while a step is still running."""

import subprocess
import sys
import time

import pytest
from support.games import DISCRETE, create_flat_xml

from blockstep.agents.checkpoint import load_checkpoint

pytestmark = pytest.mark.slow

TIMEOUT_SECONDS = 120
TASK_SOURCE = """
import time
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box

from blockstep.bridge.python_task import PythonTask, Verdict


class SlowTask(PythonTask):
    actions = ("movenorth 1", "movesouth 1")
    observation_space = Box(0, 1, (2,), np.uint8)
    step_count = 0

    def xml(self, seed):
        return {xml!r}

    def observe(self, step):
        return np.zeros(2, np.uint8)

    def judge(self, before, after):
        SlowTask.step_count += 1
        if SlowTask.step_count > {fast_step_count}:
            Path({marker_path!r}).touch()
            time.sleep(600)
        return Verdict(reward=1)
"""


@pytest.fixture
def start_training(tmp_path):
    """Start `train`, and return its process once a step that takes ten minutes has begun."""
    processes = []

    def start_process(fast_step_count, *options):
        task_path = tmp_path / "slow_task.py"
        marker_path = tmp_path / "marker"
        xml = create_flat_xml(DISCRETE + "<ObservationFromFullStats/>")
        task_path.write_text(
            TASK_SOURCE.format(xml=xml, fast_step_count=fast_step_count, marker_path=str(marker_path))
        )
        command = [sys.executable, "-m", "blockstep", "train", task_path, "--out", tmp_path / "run"]
        processes.append(process := subprocess.Popen([*command, "--envs", "1", *options]))
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not marker_path.exists():
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        return process

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize("bridge_count", ["0", "1"])
def test_time_budget_cancels_a_step(start_training, tmp_path, bridge_count):
    process = start_training(0, "--seconds", "0.5", "--bridges", bridge_count)
    assert process.wait(8) == 0  # a bridge that ignored SIGTERM would be killed only after 10 s
    checkpoint = load_checkpoint(tmp_path / "run")
    assert checkpoint.is_finished and checkpoint.counters.seconds < 1.5


def test_sigterm_cancels_a_step_and_saves(start_training, tmp_path):
    process = start_training(3, "--steps", "1000")
    process.terminate()
    assert process.wait(8) == 0
    assert load_checkpoint(tmp_path / "run").counters.steps == 3
