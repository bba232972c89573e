"""The experiments: their variants, statistics, reports, output directory and processes."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from blockstep.agents.checkpoint import (
    CHECKPOINT_FILE_NAME,
    Budget,
    Checkpoint,
    load_checkpoint,
    save_checkpoint,
)
from blockstep.agents.config import DqnConfig
from blockstep.errors import UsageError
from blockstep.launch.experiments import a3c, dojo, dungeon, snake
from blockstep.launch.experiments.design import ExperimentResults, ExperimentRun, Variant, read_metrics
from blockstep.launch.experiments.directory import open_experiment_directory
from blockstep.launch.experiments.runner import complete_runs
from blockstep.launch.experiments.tables import compute_t_critical_value, estimate_mean
from blockstep.tasks.external.mario import Mario
from blockstep.tasks.registry import find_task
from blockstep.tasks.spec import TaskSpec
from blockstep.training.algorithms import create_config

pytestmark = pytest.mark.slow


def parse_csv(content):
    return list(csv.DictReader(content.decode().splitlines()))


def write_map_sets(directory, row="00000"):
    for name in dojo.MAP_SETS:
        (directory / name).mkdir(parents=True)
        (directory / name / "a.txt").write_text(f"{row}\n" * 5)
    return directory


@pytest.mark.parametrize(
    ("degrees_of_freedom", "expected"), [(1, 12.706), (2, 4.303), (9, 2.262), (9999, 1.960)]
)
def test_t_critical_value_matches_published_tables(degrees_of_freedom, expected):
    assert compute_t_critical_value(degrees_of_freedom) == pytest.approx(expected, abs=1e-3)


def test_confidence_interval_is_over_seeds_or_else_over_episodes():
    metrics = [{"episodes": 10_000, "score": score, "score_std": 2, "success_rate": 1} for score in (7, 8, 9)]
    assert estimate_mean(metrics, "score") == pytest.approx((8, 4.303 / 3**0.5), abs=1e-3)
    assert estimate_mean(metrics[:1], "score") == pytest.approx((7, 1.96 * 2 / 100), abs=1e-4)
    assert 0 < estimate_mean(metrics[:1], "success_rate").margin < 1e-3
    assert estimate_mean([{"path_ratio": 1.0}, {"path_ratio": None}], "path_ratio") is None


@pytest.mark.parametrize(
    ("module", "arguments"),
    [(dojo, ()), (snake, ()), (dungeon, ()), (a3c, ("treechop", None)), (a3c, ("mario", None))],
)
def test_every_variant_has_valid_options(module, arguments, monkeypatch):
    monkeypatch.setattr(Mario, "require_installed", lambda _: None)
    for variant in module.create_experiment(*arguments).variants:
        task = find_task(variant.task, variant.task_options)
        create_config(variant.agent, task, variant.preset or "default", variant.agent_options)
        for evaluation in variant.evaluations.values():
            task.spec.with_options(**evaluation.task_options)


def test_budgets_scale_and_figure_variants_have_one_seed(tmp_path):
    runs = dojo.create_experiment().with_duration(6).plan_runs(tmp_path, 2, ["*simple-dqn", "Complex-DQN"])
    assert [(str(run), run.variant.seconds) for run in runs] == [
        ("complex-dqn, seed 0", 6),
        ("simple-dqn, seed 0", 2),
        ("short-simple-dqn, seed 0", 1.5),
        ("complex-dqn, seed 1", 6),
        ("simple-dqn, seed 1", 2),
    ]
    with pytest.raises(UsageError, match="Did you mean simple-dqn"):
        dojo.create_experiment().plan_runs(tmp_path, 1, ["simple-dq"])


def test_training_uses_only_training_maps_and_maps_are_identified_by_content(tmp_path):
    def get_checksum(name, row):
        return dojo.create_experiment(write_map_sets(tmp_path / name, row)).maps_checksum

    experiment = dojo.create_experiment(write_map_sets(tmp_path / "a"))
    training_maps = {(variant.task, variant.task_options.get("maps")) for variant in experiment.variants}
    assert training_maps == {("simple", None), ("complex", str(tmp_path / "a" / "train"))}
    assert get_checksum("copy", "00000") == experiment.maps_checksum != get_checksum("other", "00100")
    with pytest.raises(UsageError, match="has no directory train"):
        dojo.create_experiment(tmp_path)


def test_output_directory_holds_exactly_one_experiment(tmp_path):
    def get_error_message(directory, seconds):
        with pytest.raises(UsageError) as error, open_experiment_directory(directory, {"--seconds": seconds}):
            pass
        return str(error.value)

    with open_experiment_directory(tmp_path / "out", {"--seconds": 1}):
        assert "is running" in get_error_message(tmp_path / "out", 1)
    assert "created with --seconds 1, not 2" in get_error_message(tmp_path / "out", 2)
    assert "holds other files" in get_error_message(tmp_path, 1)
    assert "is a file" in get_error_message(tmp_path / "out" / "experiment.json", 1)


def test_dojo_report_puts_each_result_in_its_row(tmp_path):
    experiment = dojo.create_experiment()
    scores = {"own": 9, "16": 8, "test10": 7, "test16": 6}
    checkpoint = Checkpoint(task=TaskSpec("simple"), config=DqnConfig(), seed=0, budget=Budget("seconds", 2))
    for run in experiment.plan_runs(tmp_path, 2):
        run.directory.mkdir(parents=True)
        (run.directory / "progress.csv").write_text("episodes,seconds,score\n10,1,1\n20,2,2\n")
        save_checkpoint(checkpoint, run.directory)
        for name in run.variant.evaluations:
            score = scores[name] - ("frozen" in run.variant.name) + run.seed / 5
            metrics = {"episodes": 10, "score": score, "moves": 30, "choices": {"diamond": 3, "zombie": 1}}
            run.get_metrics_path(name).write_text(json.dumps(metrics))

    files = dict(experiment.create_report(ExperimentResults(experiment.variants, tmp_path, 10)))

    assert {name for name in files if name.endswith(".png")} == {f"figure-5.{n}.png" for n in range(3, 10)}
    rows = parse_csv(files["table-5.1.csv"])
    assert len(rows) == 5 * 4
    assert [(row["score"], row["thesis_score"]) for row in rows if row["network"] == "frozen"] == [
        ("8.1", "6.2"),
        ("7.1", "4.2"),
        ("8.1", "7.2"),
        ("6.1", "5.8"),
        ("5.1", "5.2"),
    ]
    assert "| simple 8 | dqn | 2 | 9.10 ± 1.27 | 30.0 ± 0.0 | 7.9 | 27.4 |" in files["table-5.1.md"].decode()
    assert {(row["task"], row["options"]) for row in parse_csv(files["short-runs.csv"])} >= {
        ("simple", "--agent dojo --inputs limited --unfreeze"),
        ("complex", "--agent dqn --zombies 0"),
    }


def test_dungeon_baseline_always_succeeds_by_a_shortest_path():
    metrics = dungeon.evaluate_shortest_path_baseline(dungeon.VARIANTS_BY_LAYOUT["new 25x25"][0], 300)
    assert (metrics["success_rate"], metrics["path_ratio"]) == (1, 1)


def test_failed_run_is_reported_and_does_not_stop_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    invalid_run, valid_run = (
        ExperimentRun(Variant(name=task, task=task, agent="tabular", seconds=0.05), 0, tmp_path)
        for task in ("snail", "dungeon")
    )
    [error_message] = complete_runs([invalid_run, valid_run], episodes=2, jobs=1)
    assert error_message.startswith("snail, seed 0: There is no task 'snail'")
    assert read_metrics(valid_run.get_metrics_path("own"))["episodes"] == 2


@contextmanager
def start_experiment(arguments, run_directory):
    """Yield the process, in a new process group, once it has saved. Assert that no child outlives it."""
    command = [sys.executable, "-m", "blockstep", *map(str, arguments)]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        deadline = time.monotonic() + 300
        checkpoint_path = run_directory / CHECKPOINT_FILE_NAME
        while not checkpoint_path.exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        run_processes = [child for child in process.children() if "--multiprocessing-fork" in child.cmdline()]
        yield process
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert [child.is_running() for child in run_processes] == [False]


def test_interrupted_experiment_resumes_and_a_finished_one_is_not_repeated(cli, tmp_path):
    arguments = ["experiment", "snake", "--out", tmp_path, "--only", "table", "--seeds", 1, "--episodes", 50]
    arguments += ["--seconds", 12]  # the table trains for a quarter of this
    run_directory = tmp_path / "runs" / "table" / "seed0"
    with start_experiment(arguments, run_directory) as process:
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    assert load_checkpoint(run_directory).counters.seconds < 3
    assert not list(tmp_path.rglob("eval-*"))

    assert "| table | 1 |" in cli(*arguments).stdout
    assert "Resuming table, seed 0" in run_directory.with_suffix(".log").read_text()
    checkpoint = load_checkpoint(run_directory)
    assert checkpoint.budget.total == 3 <= checkpoint.counters.seconds
    [row] = parse_csv((tmp_path / "head.csv").read_bytes())
    assert float(row["shortest_rate"]) <= float(row["success_rate"])

    modification_time = (run_directory / CHECKPOINT_FILE_NAME).stat().st_mtime_ns
    report_paths = json.loads(cli(*arguments, "--json").stdout)["files"]
    assert report_paths == [str(tmp_path / name) for name in ("head.md", "head.csv")]
    assert (run_directory / CHECKPOINT_FILE_NAME).stat().st_mtime_ns == modification_time
