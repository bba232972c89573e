"""Saving, loading and migrating checkpoints."""

import json
from dataclasses import fields
from pathlib import Path
from shutil import copy

import numpy as np
import pytest
import safetensors
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st
from support.training import compute_mean_metric, create_checkpoint, play_checkpoint, train_agent

from blockstep.agents.checkpoint import CHECKPOINT_FILE_NAME, load_checkpoint, save_checkpoint
from blockstep.agents.networks.input_spec import create_input_spec
from blockstep.agents.options import AgentOptions
from blockstep.errors import BlockstepError
from blockstep.tasks.registry import find_task
from blockstep.training.train import train

STORED_DIRECTORY = Path(__file__).with_name("stored")
FORMAT_3_PATH = Path(__file__).parents[1] / "compatibility/a44fab7/checkpoints/dqn_dungeon.safetensors"

COMMON_KEYS = (
    "num_envs rollout_steps discount td_lambda learning_rate anneal_fraction scale_rewards clip_penalties"
)
TABULAR_KEYS = f"""{COMMON_KEYS} batch_size advantage_coef warmup_steps terminal_penalty_scale temperature
    exploration_bonus epsilon epsilon_decay"""
DQN_KEYS = f"""{TABULAR_KEYS} network hidden_sizes dueling weight_decay channel_gains channel_radii
    masked_channels replay"""
CONFIG_KEYS = {
    "tabular": TABULAR_KEYS,
    "dqn": DQN_KEYS,
    "dojo": f"{DQN_KEYS} skill_inputs unfreeze cointoss extra_module hold_steps skill_directories",
    "a3c": f"""{COMMON_KEYS} network hidden_sizes lstm_size worker_count entropy_coefs value_coef
        max_grad_norm update_epochs advantage_norm_epsilon""",
}


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def saved(run_directory):
    """Return a dojo network that has been saved in `run_directory`."""
    return train_agent(
        run_directory, 20_000, "simple", "dojo", agent_options={"double": True, "hidden": (8,)}
    )


def to_dict(checkpoint):
    values = {field.name: getattr(checkpoint, field.name) for field in fields(checkpoint)}
    return values | {"skills": {name: to_dict(skill) for name, skill in checkpoint.skills.items()}}


def test_checkpoint_round_trips(run_directory, saved):
    np.testing.assert_equal(to_dict(load_checkpoint(run_directory)), to_dict(saved))


@pytest.mark.parametrize("algorithm", CONFIG_KEYS)
def test_header_has_the_keys_of_format_4(tmp_path, algorithm):
    checkpoint = create_checkpoint(find_task("simple"), algorithm)
    save_checkpoint(checkpoint, tmp_path)
    with safetensors.safe_open(tmp_path / CHECKPOINT_FILE_NAME, "numpy") as file:
        header = json.loads(file.metadata()["run"])
    assert header["algorithm"] == algorithm
    assert set(header["config"]) == set(CONFIG_KEYS[algorithm].split())
    assert set(header["budget"]) == {"unit", "total", "start"}
    assert set(header["counters"]) == {"steps", "seconds", "episodes", "bridges"}
    assert load_checkpoint(tmp_path) == checkpoint


@given(st.data())
def test_truncated_or_corrupted_file_is_rejected_or_loads_unchanged(run_directory, saved, data):
    content = bytearray((run_directory / CHECKPOINT_FILE_NAME).read_bytes())
    index = data.draw(st.integers(0, len(content) - 1))
    path = run_directory / "copy"
    path.write_bytes(content[:index])
    with pytest.raises(BlockstepError, match="damaged"):
        load_checkpoint(path)

    content[index] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        loaded = load_checkpoint(path)
    except BlockstepError:
        return
    np.testing.assert_equal(to_dict(loaded), to_dict(saved))


def test_format_1_checkpoint_keeps_its_policy():
    stored = load_checkpoint(STORED_DIRECTORY / "format_1.safetensors")
    assert stored.counters.episodes == 34_597
    assert compute_mean_metric(stored, "reward") == 995


def test_format_2_a3c_checkpoint_keeps_its_policy_and_resumes(cli, tmp_path):
    stored = load_checkpoint(copy(STORED_DIRECTORY / "format_2.safetensors", tmp_path / CHECKPOINT_FILE_NAME))
    assert sum(result.reward for result in play_checkpoint(stored, 20)) == 1789
    cli("train", "gym:CartPole-v1", "--agent", "a3c", "--resume", "--steps", 2000, "--out", tmp_path)
    resumed = load_checkpoint(tmp_path)
    assert resumed.counters.steps >= stored.counters.steps + 2000
    assert resumed.arrays["adam/step"] > stored.arrays["adam/step"]


def test_format_1_checkpoint_resumes_with_its_original_options(tmp_path):
    stored = load_checkpoint(copy(STORED_DIRECTORY / "format_1.safetensors", tmp_path / CHECKPOINT_FILE_NAME))
    train(
        "dungeon",
        output_directory=tmp_path,
        task_options=stored.task.options.to_dict(),
        agent_options=AgentOptions(hidden=(4,)),
        resume=True,
        steps=100,
        bridges=0,
    )
    resumed = load_checkpoint(tmp_path)
    assert resumed.config == stored.config
    assert resumed.max_last_axis_channels == stored.max_last_axis_channels


@pytest.mark.parametrize(
    ("shape", "channels_last", "channels_last_before_format_3"),
    [
        ((210, 160, 3), True, True),
        ((84, 84, 12), True, False),
        ((210, 160, 12), True, False),
        ((32, 32, 48), True, False),
        ((4, 84, 84), False, False),
        ((12, 210, 160), False, False),
        ((48, 32, 32), False, False),
    ],
)
def test_channel_axis_is_detected_as_in_the_format_that_trained_the_agent(
    shape, channels_last, channels_last_before_format_3
):
    space = Box(0, 255, shape, np.uint8)
    for checkpoint, expected in (
        (create_checkpoint(find_task("dungeon")), channels_last),
        (load_checkpoint(FORMAT_3_PATH), channels_last),
        (load_checkpoint(STORED_DIRECTORY / "format_2.safetensors"), channels_last_before_format_3),
    ):
        assert create_input_spec(space, checkpoint).channels_last == expected


def test_newer_format_asks_for_an_upgrade(run_directory, saved):
    path = run_directory / "newer"
    path.write_bytes(
        (run_directory / CHECKPOINT_FILE_NAME).read_bytes().replace(b'"blockstep":"4"', b'"blockstep":"5"')
    )
    with pytest.raises(BlockstepError, match="needs a newer blockstep"):
        load_checkpoint(path)
