"""A short run of each fuzz target, and the cost of rejecting input that exceeds a limit."""

import json
import subprocess
import sys
from importlib import import_module
from random import Random

import pytest
from fuzz.fuzzer import TARGETS, run_fuzzer
from support.paths import create_script_environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="measures memory in /proc")


@pytest.mark.parametrize("target", TARGETS)
def test_target_handles_generated_inputs(target, tmp_path):
    module = import_module(f"fuzz.{target}")
    with module.open_target(tmp_path) as run_input:
        outcomes = {run_input(module.generate_input(Random(seed))) for seed in range(40)}
    assert len(outcomes) > 1  # some inputs are accepted, and some are rejected


def test_fuzzer_saves_each_distinct_failure_once_and_continues(tmp_path):
    outcomes, _ = run_fuzzer(
        "failing_target", tmp_path, replay=[b"raise", b"abort", b"raise", b"hang", b"ok"]
    )
    assert outcomes["ok"] == 1 and outcomes.total() == 5
    assert sorted(path.read_bytes() for path in tmp_path.rglob("*.input")) == [b"abort", b"hang", b"raise"]


def test_input_over_a_limit_is_rejected_within_two_seconds_and_one_gigabyte(tmp_path):
    output = subprocess.check_output(
        [sys.executable, "-m", "fuzz.limit_violations", tmp_path],
        env=create_script_environment(),
        timeout=600,
    )
    for expected_text, (error_message, cpu_seconds, peak_memory) in json.loads(output).items():
        assert expected_text in error_message and cpu_seconds < 2 and peak_memory < 10**9, (
            expected_text,
            error_message,
            cpu_seconds,
            peak_memory,
        )
