"""The run directory after a kill, and after the disk has filled."""

import csv
import resource
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from blockstep.agents.checkpoint import CHECKPOINT_FILE_NAME, Budget
from blockstep.bridge.job import BridgeJob
from blockstep.training.rollouts import RolloutConfig
from blockstep.training.train import train_checkpoint


@pytest.fixture
def run_copy(run_directory, tmp_path):
    return Path(shutil.copytree(run_directory, tmp_path / "run"))


def limit_file_size(max_bytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def test_resume_discards_progress_that_is_newer_than_the_checkpoint(run_directory, run_copy, checkpoint):
    progress_path = run_copy / "progress.csv"
    saved_rows = progress_path.read_text()
    saved_steps = checkpoint.counters.steps
    config = RolloutConfig(BridgeJob(task=checkpoint.task, clients=("embedded",), num_envs=16), num_bridges=0)

    # Simulate a run that was killed while it wrote a checkpoint and a row.
    train_checkpoint(replace(checkpoint, budget=Budget("steps", saved_steps + 20_000)), run_copy, config)
    shutil.copy(run_directory / CHECKPOINT_FILE_NAME, run_copy)
    (run_copy / f".{CHECKPOINT_FILE_NAME}.1.part").write_bytes(b"partial")
    with progress_path.open("a") as file:
        file.write("12")

    resumed = train_checkpoint(
        replace(checkpoint, budget=Budget("steps", saved_steps + 5000)), run_copy, config
    )
    assert resumed.arrays["updates"] > checkpoint.arrays["updates"]
    assert progress_path.read_text().startswith(saved_rows)
    assert not list(run_copy.glob(".*"))
    with progress_path.open() as file:
        logged_steps = [int(row["steps"]) for row in csv.DictReader(file)]
    assert logged_steps == sorted(logged_steps)
    assert saved_steps < logged_steps[-1] <= resumed.counters.steps
    events = EventAccumulator(str(run_copy)).Reload().Tensors("episode/reward")
    assert [event.step for event in events] == logged_steps


def test_full_disk_leaves_the_checkpoint_intact(cli, run_copy):
    contents = {path: path.read_bytes() for path in run_copy.iterdir()}
    max_bytes = len(contents[run_copy / CHECKPOINT_FILE_NAME]) // 2
    arguments = ("dungeon", "--size", 8, "--out", run_copy, "--resume", "--steps", 5000, "--bridges", 0)
    result = cli("train", *arguments, status=1, preexec_fn=partial(limit_file_size, max_bytes))
    assert "Free some space, then pass --resume" in result.stderr
    assert {path: path.read_bytes() for path in run_copy.iterdir()} == contents


def test_full_disk_leaves_no_partial_recording(cli, tmp_path):
    cli(
        "run",
        "dungeon",
        "--size",
        8,
        "--record",
        tmp_path,
        status=1,
        preexec_fn=partial(limit_file_size, 200),
    )
    assert not list(tmp_path.iterdir())
