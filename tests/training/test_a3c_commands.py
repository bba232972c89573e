"""A3C through the commands, with real worker processes."""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

from blockstep.agents.checkpoint import CHECKPOINT_FILE_NAME, load_checkpoint
from blockstep.bridge.loop import create_session_spec, iter_steps
from blockstep.bridge.transport.addresses import offset_address
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.tasks.registry import build_task

pytestmark = pytest.mark.slow

TASK = ("dungeon", "--size=6", "--enemies=0", "--lava=0", "--bonuses=0", "--walls=0")
TWO_WORKERS = ("--agent=a3c", "--workers=2")


@pytest.fixture(scope="module")
def run_directory(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("a3c") / "run"
    options = "--hidden=32", "--rate=0.004", "--envs=64", "--steps=60000"
    cli("train", *TASK, *TWO_WORKERS, *options, "--out", directory)
    return directory


def test_two_workers_learn_a_grid_task_and_run_matches_eval(cli, run_directory):
    evaluation = json.loads(cli("eval", run_directory, "--episodes", 100, "--json").stdout)
    assert evaluation["policy"] == "sampled"
    assert evaluation["success_rate"] == 1 and evaluation["path_ratio"] < 1.3
    output = cli("run", *TASK, "--agent", run_directory, "--episodes", 100, "--envs", 7, "--json").stdout
    assert np.mean([episode["steps"] for episode in json.loads(output)["episodes"]]) == evaluation["moves"]


def test_resume_through_a_bridge_keeps_the_optimizer_state_and_the_counters(cli, run_directory, tmp_path):
    before = load_checkpoint(shutil.copy(run_directory / CHECKPOINT_FILE_NAME, tmp_path))
    options = "--resume", "--envs=64", "--workers=1", "--bridges=1", "--steps=5000"
    cli("train", *TASK, *options, "--out", tmp_path)
    after = load_checkpoint(tmp_path)
    assert 5000 <= after.counters.steps - before.counters.steps < 5100
    assert 3 <= (after.arrays["adam/step"] - before.arrays["adam/step"]).item() <= 8
    assert not np.array_equal(after.arrays["model/actor.weight"], before.arrays["model/actor.weight"])


def test_each_worker_accepts_bridges_at_its_own_address(run_directory, tmp_path):
    task = build_task(load_checkpoint(run_directory).task)
    base_address = f"ipc://{tmp_path}/agent"
    options = *TWO_WORKERS, "--seconds=600", "--bind", base_address, "--out", tmp_path / "run"
    command = [sys.executable, "-m", "blockstep", *map(str, ("train", *TASK, *options))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as trainer:
        try:
            announced_addresses = (line.split()[-1] for line in trainer.stderr if "may join" in line)
            addresses = sorted(islice(announced_addresses, 2))
            assert addresses == [base_address, f"{base_address}-1"]
            for address in addresses:
                with closing(RemoteAgent(address, 120)) as agent:
                    steps = iter_steps(task.vector_env(1), *agent.join(create_session_spec(task, 1)))
                    assert len(list(islice(steps, 20))) == 20
        finally:
            trainer.terminate()
        assert "Traceback" not in trainer.stderr.read()
    assert trainer.returncode == 0


@pytest.mark.parametrize(("base_port", "expected_port"), [("5555", "5557"), ("*", "*"), ("0", "0")])
def test_worker_port_is_offset_by_its_index(base_port, expected_port):
    assert offset_address(f"tcp://localhost:{base_port}", 2) == f"tcp://localhost:{expected_port}"
