"""The report of the A3C experiment."""

import csv
import json
from dataclasses import replace

import pytest

from blockstep.launch.cli import app
from blockstep.launch.experiments import a3c, figures
from blockstep.launch.experiments.design import ExperimentResults
from blockstep.tasks.external.mario import Mario

PROGRESS_CSV = """steps,seconds,episodes,reward,reward_std,moves,moves_std,score,success_rate
100,1,10,100,0,10,0,200,0
400,2,40,500,0,10,0,900,0.1
"""


def write_fake_results(experiment, output_directory, variant_names):
    for run in experiment.plan_runs(output_directory, 2, variant_names):
        run.directory.mkdir(parents=True)
        (run.directory / "progress.csv").write_text(PROGRESS_CSV)
        for evaluation, score in (("sampled", 900), ("greedy", 700)):
            metrics = {"episodes": 2, "reward": 1, "score": score + run.seed, "success_rate": 0.5}
            run.get_metrics_path(evaluation).write_text(json.dumps(metrics))
    return ExperimentResults(experiment.variants, output_directory, 2)


def test_report_plots_rolling_reward_with_its_deviation_and_success_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(Mario, "require_installed", lambda _: None)
    monkeypatch.setattr(figures, "_encode_png", lambda name, axes: (name, axes))
    (tmp_path / "random.json").write_text('{"episodes": 2, "reward": 0, "score": 300, "success_rate": 0}')
    experiment = a3c.create_experiment("mario", None)
    results = write_fake_results(experiment, tmp_path, ["workers-6", "no-entropy"])
    files = dict(experiment.create_report(results))

    rows = csv.DictReader(files["mario.csv"].decode().splitlines())
    assert [(row["agent"], row["play"], row["score"]) for row in rows] == [
        ("workers-6", "sampled", "900.5"),
        ("workers-6", "greedy", "700.5"),
        ("no-entropy", "sampled", "900.5"),
        ("no-entropy", "greedy", "700.5"),
        ("random", "", "300.0"),
    ]
    assert "paper" not in files
    assert files["entropy"].get_legend_handles_labels()[1] == ["without"]
    assert files["workers"].lines[0].get_xydata().tolist() == [[10, 100], [40, 400]]
    band_vertices = files["workers"].collections[0].get_paths()[0].vertices
    assert band_vertices[:, 1].max() == pytest.approx(400 + 30_000**0.5)
    assert files["workers-clears"].lines[0].get_ydata().tolist() == [0, 3]


def test_baseline_matches_eval_random(tmp_path, capsys):
    experiment = a3c.create_experiment("treechop", None)
    results = replace(write_fake_results(experiment, tmp_path, ["paper"]), episodes=1)
    baseline = json.loads(dict(experiment.create_report(results))["random.json"])
    app(["eval", "random", "--task", "treechop", "--episodes", "1", "--json"])
    assert baseline == json.loads(capsys.readouterr().out)
