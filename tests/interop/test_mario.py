"""The Mario task against gym-super-mario-bros, in the interpreter that `make mario` sets up."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / ".venv-mario" / "bin" / "python"
ACTIONS_TO_FLAG = (
    "4444443444444344444434434444443443443444444344444434444443333344333443444444344444434433344333334444"
    "4434444443444444344444433344344344333444444333334434444443443443334444443443334444443444444344344444"
    "4344444433344444433333443444444344344344333334434444443334434444443334434434444443333344444434433344"
    "44443334434444443443443443443443443334444443444444333444"
)
ACTIONS_TO_DEATH = "6" * 25 + "0" * 5 + "525" + "1" * 80


def compare_with_reference(actions, directory):
    (directory / "blockstep").symlink_to(ROOT)
    command = [PYTHON, "-P", Path(__file__).with_name("official_mario.py"), "0", actions]
    environment = os.environ | {"PYTHONPATH": str(directory)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["actual"] == report["expected"]
    assert report["max_pixel_error"] <= 1  # the emulator rounds luma differently
    return report["actual"]


def test_flag_ends_the_level_with_reward_500(tmp_path):
    reward, terminated, success, distance = compare_with_reference(ACTIONS_TO_FLAG, tmp_path)[-1]
    assert (terminated, success, distance) == (True, True, 3161)
    assert 499 <= reward <= 515


def test_moving_back_and_dying_are_penalised(tmp_path):
    steps = compare_with_reference(ACTIONS_TO_DEATH, tmp_path)
    assert min(reward for reward, *_ in steps[:25]) < -1
    reward, terminated, success, _ = steps[-1]
    assert (terminated, success) == (True, False)
    assert -70 < reward < -50


@pytest.mark.parametrize("agent", ["a3c", "dqn"])
def test_agent_trains_and_plays_through_an_external_interpreter(cli, tmp_path, agent):
    options = ("--python", PYTHON, "--json")
    train_result = cli(
        "train", "mario", "--agent", agent, "--steps", 300, "--envs", 2, "--out", tmp_path, *options
    )
    assert json.loads(train_result.stdout)["steps"] >= 300
    result = json.loads(cli("eval", tmp_path, "--episodes", 2, "--max-steps", 10, *options).stdout)
    assert result["moves"] == 10
    assert 0 < result["score"] < 250
