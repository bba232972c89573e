"""`train` and `experiment` on a Ray cluster."""

import csv
import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
from support.launcher.fake_install import find_free_ports, wait_until

from blockstep.agents.checkpoint import load_checkpoint
from blockstep.recordings.reader import Recording

TRAINING_STEPS = 150_000


@pytest.fixture
def start_command(tmp_path):
    @contextmanager
    def start(*arguments):
        """Yield a function that waits for the command to succeed, and returns its JSON output and its log."""

        def wait_for_result(signal_number=None):
            if signal_number:
                process.send_signal(signal_number)
            output, _ = process.communicate(timeout=600)
            log = log_path.read_text()
            assert process.returncode == 0 and "Traceback" not in log
            return json.loads(output), log

        command = [sys.executable, "-m", "blockstep", *map(str, arguments), "--json"]
        log_path = tmp_path / "log"
        with (
            log_path.open("w") as log_file,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log_file) as process,
        ):
            try:
                yield wait_for_result
            finally:
                process.kill()
                print(log_path.read_text())

    return start


def read_logged_steps(run_directory):
    with suppress(FileNotFoundError, IndexError, TypeError, ValueError):  # no complete row yet
        rows = list(csv.DictReader((run_directory / "progress.csv").read_text().splitlines()))
        return float(rows[-1]["steps"])
    return 0


def test_training_finishes_after_a_node_fails(start_cluster, start_command, tmp_path):
    cluster = start_cluster()
    run_directory = tmp_path / "run"
    recording_directory = tmp_path / "recordings"
    arguments = (
        "train",
        "dungeon",
        "--ray",
        cluster.address,
        "--out",
        run_directory,
        "--steps",
        TRAINING_STEPS,
    )
    options = "--bridges", 2, "--envs", 48, "--record", recording_directory, "--every", 50
    with start_command(*arguments, *options) as wait_for_result:
        wait_until(lambda: cluster.find_processes(cluster.head) and cluster.find_processes(cluster.worker))
        wait_until(lambda: read_logged_steps(run_directory) >= TRAINING_STEPS / 2)
        [head_bridge] = cluster.find_processes(cluster.head)
        head_bridge.suspend()  # so that only the restarted bridge can finish the run
        cluster.kill_worker_node()
        steps_at_failure = read_logged_steps(run_directory)
        recording_count_at_failure = len(list(recording_directory.iterdir()))
        result, log = wait_for_result()
    assert steps_at_failure < TRAINING_STEPS <= result["steps"]
    assert "will be restarted: Ray lost the process" in log
    recordings = [Recording(path) for path in recording_directory.iterdir()]
    assert len(recordings) > recording_count_at_failure
    assert not any(recording.problems for recording in recordings)
    assert len({recording.iteration for recording in recordings}) == len(recordings)


def test_sigterm_saves_while_a_bridge_is_queued(start_cluster, start_command, tmp_path):
    cluster = start_cluster()
    run_directory = tmp_path / "run"
    arguments = "train", "dungeon", "--ray", cluster.address, "--out", run_directory, "--seconds", 999
    with start_command(*arguments, "--bridges", 3, "--bridge-memory", 4) as wait_for_result:
        wait_until(lambda: read_logged_steps(run_directory))
        wait_until(lambda: cluster.find_processes(cluster.head) and cluster.find_processes(cluster.worker))
        result, _ = wait_for_result(signal.SIGTERM)
    assert load_checkpoint(run_directory).counters.steps == result["steps"] > 0


def test_error_on_a_node_is_reported_with_its_host_name(start_cluster, cli, tmp_path):
    options = "--ray", start_cluster().address, "--launch", "malmo", "--dir", tmp_path / "missing"
    error_message = cli("train", "dungeon", "--out", tmp_path / "run", *options, status=2).stderr
    assert f"On {socket.gethostname()}" in error_message and str(tmp_path / "missing") in error_message


def test_launched_clients_are_scheduled_by_memory(
    start_cluster, start_command, harness, confinement, tmp_path
):
    harness.set_behaviours("engine")
    cluster = start_cluster(head_memory_gib=5, worker_memory_gib=13)  # each MineRL client needs 6 GiB
    arguments = "train", "dungeon", "--ray", cluster.address, "--out", tmp_path / "run"
    options = "--launch", "minerl", "--dir", harness.minerl, "--bridges", 2, "--agent", "a3c", "--steps", 200
    with start_command(*arguments, *options) as wait_for_result:
        wait_until(lambda: len(cluster.find_processes(cluster.worker)) == 2)
        assert not cluster.find_processes(cluster.head)
        result, _ = wait_for_result()
    assert result["steps"] >= 200
    starts = harness.read_starts()
    assert len({start["port"] for start in starts}) == len({start["network"] for start in starts}) == 2


def test_experiment_runs_are_spread_and_resume_after_a_node_fails(start_cluster, start_command, tmp_path):
    cluster = start_cluster()
    output_directory = tmp_path / "experiment"
    arguments = "experiment", "dungeon", "--ray", cluster.address, "--out", output_directory
    options = "--only", "table", "--seeds", 2, "--seconds", 40, "--episodes", 10
    with start_command(*arguments, *options) as wait_for_result:
        wait_until(lambda: len(list(output_directory.glob("runs/*/*/progress.csv"))) == 2)
        assert len(cluster.find_processes(cluster.head)) == len(cluster.find_processes(cluster.worker)) == 1
        cluster.kill_worker_node()
        result, log = wait_for_result()
    assert "will resume from its last checkpoint" in log
    assert sum("Resuming" in path.read_text() for path in output_directory.glob("runs/*/*.log")) == 1
    assert result["runs"] == len(list(output_directory.glob("runs/*/*/eval-own.json"))) == 2


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [("local", 2, "HOST:PORT"), ("127.0.0.1:{}", 1, "No Ray cluster responds"), ("auto", 1, "Cannot join")],
)
def test_missing_cluster_is_reported_and_never_started(cli, tmp_path, address, status, message):
    address = address.format(find_free_ports())
    result = cli("train", "dungeon", "--ray", address, "--out", tmp_path / "run", status=status)
    assert message in result.stderr and result.stderr.count("\n") == 1
