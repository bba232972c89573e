"""Tests of the validation of `train --ray` options, which does not need Ray."""

import pytest

from blockstep.errors import UsageError
from blockstep.launch.cli import app


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--launch malmo", "Add --ray"),
        ("--ray auto --dir game", "Add --launch"),
        ("--ray auto --bridge-memory 0", "--bridge-memory must be greater than 0"),
        ("--ray auto --python python3", "Remove --python"),
        ("--ray auto", r"Install blockstep\[ray\]"),
    ],
)
def test_invalid_cluster_options_are_rejected_without_ray(tmp_path, monkeypatch, options, expected_message):
    monkeypatch.setattr("blockstep.launch.cluster.options.find_spec", lambda _: None)
    with pytest.raises(UsageError, match=expected_message):
        app(["train", "dungeon", "--out", str(tmp_path), *options.split()], exit_on_error=False)
