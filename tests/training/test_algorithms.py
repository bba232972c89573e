"""The registry of algorithms, and the functions that the commands call."""

import json
from dataclasses import fields

import pytest

from blockstep.agents.config import CONFIG_TYPES
from blockstep.agents.options import AgentOptions
from blockstep.errors import UsageError
from blockstep.launch.cli import app
from blockstep.tasks.registry import find_task
from blockstep.training.algorithms import ALGORITHMS, create_config
from blockstep.training.evaluate import evaluate
from blockstep.training.run import run_agent
from blockstep.training.train import train


def test_every_config_class_and_option_belongs_to_an_algorithm():
    task = find_task("simple")
    assert {name: type(create_config(name, task)) for name in ALGORITHMS} == CONFIG_TYPES
    accepted_options = {option for algorithm in ALGORITHMS.values() for option in algorithm.option_names}
    assert accepted_options == {field.name for field in fields(AgentOptions)}


@pytest.mark.parametrize(
    ("agent", "arguments", "message"),
    [
        ("dqn", "--workers 2", "does not accept --workers. Remove it, or pass --agent a3c"),
        ("dqn", "--unfreeze", "does not accept --unfreeze. Remove it, or pass --agent dojo"),
        ("dqn", "--rate 0", "--rate must be greater than 0"),
        ("dqn", "--discount 2", "--discount must be between 0 and 1, got 2"),
        ("dqn", "--hidden 0", "--hidden must be between 1 and 8192, got 0"),
        ("tabular", "--hidden 8", "does not accept --hidden"),
        ("dojo", "--hold 0", "--hold must be at least 1, got 0"),
        ("a3c", "--replay", "does not accept --replay"),
        ("a3c", "--network linear", "does not support --network linear"),
        ("a3c", "--workers 0", "--workers must be between 1 and 256, got 0"),
        ("a3c", "--entropy 2", "--entropy must be between 0 and 1, got 2"),
        ("a3c", "--preset paper --hidden 8", "no dense layer"),
    ],
)
def test_invalid_agent_option_is_rejected(tmp_path, agent, arguments, message):
    with pytest.raises(UsageError, match=message):
        app(
            ["train", "simple", "--agent", agent, *arguments.split(), f"--out={tmp_path}"],
            exit_on_error=False,
        )
    assert not list(tmp_path.iterdir())


def test_unknown_algorithm_is_rejected(tmp_path):
    with pytest.raises(UsageError, match="one of dqn, tabular, dojo, a3c, got 'sarsa'"):
        train("dungeon", output_directory=tmp_path, agent="sarsa")


def test_results_have_the_json_keys_of_their_commands(tmp_path):
    task_options = {"size": "8"}
    training = train("dungeon", output_directory=tmp_path, task_options=task_options, steps=2000, bridges=0)
    assert training.steps >= 2000
    assert list(training.to_json()) == ["steps", "seconds", "episodes", "out"]

    evaluation = evaluate(tmp_path, episodes=4)
    data = json.loads(json.dumps(evaluation.to_json()))
    assert data == {key: getattr(evaluation, key) for key in data}
    assert set(data) == {field.name for field in fields(evaluation)} - {"choices"}

    (episode,) = run_agent("dungeon", task_options=task_options, seed=7).to_json()["episodes"]
    assert list(episode) == ["seed", "steps", "reward", "score", "success"]
    assert episode["seed"] == 7
