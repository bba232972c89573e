"""An end-to-end test of training, replaying and evaluating Treechop."""

import json

import pytest

pytestmark = pytest.mark.slow


def test_training_uses_rebuild_every_and_evaluation_runs_100_steps(cli, tmp_path):
    task = ("treechop", "--layout-seed", 42, "--rebuild-every", 6)
    budget = ("--envs", 2, "--steps", 60)
    run_directory = tmp_path / "run"
    recordings = tmp_path / "recordings"
    cli(
        "train",
        *task,
        "--agent",
        "a3c",
        "--workers",
        1,
        *budget,
        "--record",
        recordings,
        "--out",
        run_directory,
    )
    assert "6 steps" in cli("replay", recordings, "--verify").stdout
    assert (
        json.loads(cli("eval", run_directory, "--episodes", 4, "--sample", "--json").stdout)["moves"] == 100
    )
