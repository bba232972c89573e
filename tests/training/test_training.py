"""The `train` command end to end: its files, its processes, and how it stops and resumes."""

import csv
import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from blockstep.agents.checkpoint import CHECKPOINT_FILE_NAME, load_checkpoint
from blockstep.recordings.reader import Recording
from blockstep.training.train import train
from blockstep.utils.locks import lock_output_directory

TASK = ("dungeon", "--size", 8)
STEPS = 300_000


@pytest.fixture(scope="module")
def run_directory(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("training") / "run"
    recording_options = "--record", directory / "recordings", "--every", 1000
    cli("train", *TASK, "--steps", STEPS, "--out", directory, *recording_options)
    return directory


@contextmanager
def start_command(*arguments):
    command = [sys.executable, "-m", "blockstep", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read_server_address(process):
    return next(line for line in process.stderr if "--agent" in line).split()[-1]


def read_progress_rows(directory):
    with (directory / "progress.csv").open() as file:
        return list(csv.DictReader(file))


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


def test_seed_gives_the_same_weights_with_and_without_a_bridge(run_directory, tmp_path):
    train("dungeon", output_directory=tmp_path, task_options={"size": "8"}, steps=STEPS, bridges=0)
    np.testing.assert_equal(load_checkpoint(tmp_path).arrays, load_checkpoint(run_directory).arrays)


def test_training_writes_curves_and_records_only_training_seeds(run_directory):
    rows = read_progress_rows(run_directory)
    assert float(rows[-1]["success_rate"]) > float(rows[0]["success_rate"]) + 0.5
    events = EventFileLoader(str(next(run_directory.glob("events.*")))).Load()
    tags = [value.tag for event in events for value in event.summary.value]
    assert tags.count("episode/reward") == len(rows)
    archives = list(run_directory.glob("recordings/*.tgz"))
    assert len(archives) == pytest.approx(int(rows[-1]["episodes"]) / 1000, abs=2)
    assert min(Recording(path).provenance.seed for path in archives) >= 2**32


def test_eval_run_and_recordings_report_the_same_episodes(cli, run_directory, tmp_path):
    evaluation = json.loads(cli("eval", run_directory, "--episodes", 20, "--json").stdout)
    output = cli(
        "run", *TASK, "--agent", run_directory, "--episodes", 20, "--record", tmp_path, "--json"
    ).stdout
    rows = list(csv.DictReader(cli("csv", tmp_path).stdout.splitlines()))
    assert [(int(row["iteration"]), int(row["steps"]), float(row["reward"])) for row in rows] == [
        (episode["seed"], episode["steps"], episode["reward"]) for episode in json.loads(output)["episodes"]
    ]
    assert evaluation["reward"] == pytest.approx(np.mean([float(row["reward"]) for row in rows]))
    assert evaluation["success_rate"] >= 0.9
    assert 1 <= evaluation["path_ratio"] < 2


def test_serve_runs_until_sigterm(cli, run_directory):
    with start_command("serve", run_directory, "--bind", "tcp://127.0.0.1:*") as server:
        address = read_server_address(server)
        output = cli("run", *TASK, "--agent", address, "--episodes", 3, "--max-steps", 2, "--json").stdout
        assert [episode["steps"] for episode in json.loads(output)["episodes"]] == [2, 2, 2]
        server.terminate()
        assert server.wait(30) == 0


def test_training_accepts_an_external_bridge_survives_a_killed_one_and_resumes(cli, tmp_path):
    arguments = ("train", *TASK, "--out", tmp_path, "--json")
    with start_command(
        *arguments, "--seconds", 600, "--bridges", 2, "--bind", "tcp://127.0.0.1:*"
    ) as trainer:
        external_run = json.loads(cli("run", *TASK, "--agent", read_server_address(trainer), "--json").stdout)
        assert external_run["episodes"][0]["seed"] >= 2**32
        children = psutil.Process(trainer.pid).children()
        next(child for child in children if "resource_tracker" not in "".join(child.cmdline())).kill()
        next(line for line in trainer.stderr if "A bridge has failed" in line)
        trainer.send_signal(signal.SIGINT)
        interrupted = json.loads(trainer.communicate(timeout=60)[0])
    assert trainer.returncode == 0
    saved = load_checkpoint(tmp_path)
    rows = read_progress_rows(tmp_path)
    assert saved.counters.steps == interrupted["steps"] > 0

    resumed = json.loads(cli(*arguments, "--resume", "--steps", 20_000, "--bridges", 0).stdout)
    assert 0 <= resumed["steps"] - interrupted["steps"] - 20_000 < 1000
    assert load_checkpoint(tmp_path).arrays["updates"] > saved.arrays["updates"]
    assert read_progress_rows(tmp_path)[: len(rows)] == rows


def test_trainer_locks_its_directory_and_leaves_a_checkpoint_but_no_process_when_killed(cli, tmp_path):
    with start_command("train", *TASK, "--out", tmp_path, "--bridges", 2) as trainer:
        wait_until((tmp_path / CHECKPOINT_FILE_NAME).exists)
        assert "is running in" in cli("train", *TASK, "--out", tmp_path, "--resume", status=2).stderr
        children = psutil.Process(trainer.pid).children()
        *_, running_bridge, suspended_bridge = children
        suspended_bridge.suspend()  # it must neither hold the lock nor keep the other bridge alive
        trainer.kill()
    try:
        wait_until(lambda: has_exited(running_bridge), 30)
        with lock_output_directory(tmp_path, "A bridge"):
            pass
    finally:
        suspended_bridge.resume()
    wait_until(lambda: all(map(has_exited, children)), 30)
    assert load_checkpoint(tmp_path).counters.steps > 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train dungen --out {new}", "Did you mean dungeon?"),
        ("train dungeon --size 2 --out {new}", "got 2x2"),
        ("train dungeon --size 8 --out {run}", "already holds a run"),
        ("train dungeon --out {run} --resume --steps 9", "was trained on dungeon --size 8"),
        ("train dungeon --size 8 --out {run} --resume --steps 9 --double", "other agent options"),
        ("train dungeon --out {new} --client nowhere", "is not a client"),
        ("train dungeon --out {new} --agent dojo", "has no dojos"),
        ("eval {new}", "no checkpoint"),
        ("run simple --agent {run} --record {new}", "trained on dungeon --size 8"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(cli, run_directory, tmp_path, command, message):
    modification_times = get_modification_times(run_directory)
    arguments = command.format(run=run_directory, new=tmp_path / "new").split()
    (line,) = cli(*arguments, status=2).stderr.splitlines()
    assert message in line
    assert get_modification_times(run_directory) == modification_times
    assert not list(tmp_path.rglob("*.*"))
