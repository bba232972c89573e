"""Tests of custom tasks and agents in user files, using the examples in docs/extending.md."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support.embedded_servers import get_server_port

from blockstep.agents.custom_agent import CustomAgent
from blockstep.agents.policies import RandomPolicy
from blockstep.bridge.clients import create_client
from blockstep.bridge.loop import collect_episodes, create_session_spec
from blockstep.bridge.recorder import Recorder
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.errors import UsageError
from blockstep.tasks.registry import build_task, find_task
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.user_modules import TRUSTED_TASKS_VARIABLE

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text()
TASK_EXAMPLE, GYMNASIUM_EXAMPLE, AGENT_EXAMPLE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
TASK_COMMANDS, AGENT_COMMANDS = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
SMALL_DUNGEON = {"size": "8", "bonuses": 0, "layout_seed": 1}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.setenv(TRUSTED_TASKS_VARIABLE, "")
    monkeypatch.setattr(sys, "path", list(sys.path))
    for example in (TASK_EXAMPLE, AGENT_EXAMPLE):
        (tmp_path / example.split()[1]).write_text(example)
    with chdir(tmp_path):
        yield tmp_path


def run_example_commands(cli, commands):
    """Run each `[NAME=VALUE...] blockstep ...` line of `commands`, and yield its stdout."""
    for line in commands.splitlines():
        tokens = shlex.split(line)
        program_index = tokens.index("blockstep")
        variables = dict(token.split("=") for token in tokens[:program_index])
        yield cli(*tokens[program_index + 1 :], env=os.environ | variables).stdout


def load_example_task(old="", new=""):
    """Write the example task with `old` replaced by `new`, and load it."""
    assert old in TASK_EXAMPLE
    Path("treasure.py").write_text(TASK_EXAMPLE.replace(old, new))
    return find_task("treasure.py")


def test_example_task_trains_and_replays_but_loads_only_if_trusted(cli, working_directory):
    _, eval_output, _, replay_output = run_example_commands(cli, TASK_COMMANDS)
    assert float(re.search(r"success_rate: (.*)", eval_output)[1]) > 0.9
    assert "matches exactly" in replay_output

    Path("treasure.py").write_text(TASK_EXAMPLE.replace("1, (7, 7)", "1, (7, 9)"))
    assert "have changed" in cli("eval", "runs/treasure", "--task", "treasure.py", status=2).stderr

    Path("treasure.py").write_text("open('ran', 'w')")
    assert TRUSTED_TASKS_VARIABLE in cli("eval", "runs/treasure", status=2).stderr
    assert TRUSTED_TASKS_VARIABLE in json.loads(cli("replay", "runs/hunts", "--json").stdout)["reason"]
    assert not Path("ran").exists()


def test_task_path_in_a_stored_spec_is_not_trusted(working_directory):
    load_example_task()
    for name in (working_directory / "q_learner.py", working_directory / "treasure.py", "./treasure.py"):
        with pytest.raises(UsageError, match=TRUSTED_TASKS_VARIABLE):
            build_task(TaskSpec(str(name)))


def test_example_task_passes_gymnasium_check_env():
    exec(GYMNASIUM_EXAMPLE, namespace := {})
    assert namespace["observations"].sum(axis=(1, 2)).tolist() == [1] * 8
    check_env(gymnasium.make("blockstep/Task-v0", task=Path("treasure.py")).unwrapped)


@pytest.mark.parametrize("scheme", ["malmo", "minerl"])
def test_example_task_matches_through_a_client(scheme):
    def walk_to_goal(env):
        observation, _ = env.reset(seed=3)
        steps = [(observation.tolist(), 0, False)]
        while not steps[-1][2]:
            ((z, x),) = np.argwhere(observation) - 3
            observation, reward, terminated, *_ = env.step(int(z > 0) if z else 2 + int(x > 0))
            steps.append((observation.tolist(), reward, terminated))
        return steps

    task = load_example_task()
    with closing(task.client_env(create_client(f"{scheme}://127.0.0.1:{get_server_port(scheme)}"))) as env:
        assert walk_to_goal(env) == walk_to_goal(task.single_env())


def test_task_that_prints_can_be_recorded_in_the_background(working_directory, monkeypatch):
    monkeypatch.setattr("blockstep.bridge.recording_process.TIMEOUT_SECONDS", 120)
    task = load_example_task("def xml(self, seed):\n", "def xml(self, seed):\n        print('.' * 2**20)\n")
    with closing(Recorder(task.vector_env(1), working_directory / "recordings", background=True)) as envs:
        collect_episodes(envs, RandomPolicy(0), 0, 1)
    assert len(list(working_directory.glob("recordings/*.tgz"))) == 1


def test_command_quota_truncates_the_episode():
    env = load_example_task('total="20"', 'total="1"').single_env()
    env.reset(seed=0)
    *_, terminated, truncated, info = env.step(0)
    assert (terminated, truncated, info["success"]) == (False, True, False)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("Treasure(PythonTask)", "Treasure", "defines 0 tasks"),
        ("def observe", "def look", "Implement observe"),
        ("observation_space", "space", "needs an observation_space"),
        ("(7, 7), np", "(49,), np", r"shape \(7, 7\)"),
        ('"gold_block" x', '"golden" x', "golden"),
        ("Verdict(reward=0.1", "(0.1", "Return a Verdict"),
        ("reward=0.1 if", "reward=np.nan if True else 0 if", "finite reward"),
    ],
)
def test_invalid_task_raises_usage_error(old, new, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        env = load_example_task(old, new).single_env()
        env.reset(seed=0)
        env.step(0)


def test_example_agent_learns_in_process_and_saves_its_table(cli):
    _, eval_output = run_example_commands(cli, AGENT_COMMANDS)
    assert "shortest_rate: 1\n" in eval_output
    assert np.load("q_learner.npy").max() > 0  # the goal reward arrives in an episode's final batch


def test_example_agent_learns_through_the_agent_server():
    task = find_task("dungeon", SMALL_DUNGEON)
    command = [sys.executable, "-m", "blockstep", "serve", "q_learner.py", "--bind", "tcp://127.0.0.1:*"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            with closing(
                RemoteAgent(server.stderr.readline().split()[-1], connect_timeout=60)
            ) as remote_agent:
                session, _ = remote_agent.join(create_session_spec(task, 1))
                last_episode = collect_episodes(task.vector_env(1), session, 0, 300)[-1]
        finally:
            server.terminate()
    assert (last_episode.success, last_episode.steps) == (True, task.compute_shortest_path_length(0))
    assert np.load("q_learner.npy").any()


@pytest.mark.parametrize(
    "return_value", ["None", "1", "[0]", "[0.5, 1]", "[0, 4]", "[-1, 0]", "Decision([0, 1], [0])"]
)
def test_invalid_act_result_raises_usage_error(return_value):
    Path("wrong.py").write_text(
        "from types import SimpleNamespace\nfrom blockstep.bridge.turns import Decision\n"
        f"join = lambda spec: SimpleNamespace(act=lambda batch: {return_value})"
    )
    task = find_task("dungeon", SMALL_DUNGEON)
    session, _ = CustomAgent(Path("wrong.py")).join(create_session_spec(task, 2))
    with pytest.raises(UsageError, match=r"act in wrong\.py"):
        collect_episodes(task.vector_env(2), session, 0, 2)
