"""Tests of `gym:ID` tasks in the CLI, and of bridges in an external interpreter (`--python`)."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from blockstep.agents.policies import RandomPolicy
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.turns import AgentDisconnectedError
from blockstep.errors import UsageError
from blockstep.launch.cli import app
from blockstep.tasks.registry import find_task
from blockstep.training.external_bridge import run_episodes_in_interpreter

pytestmark = pytest.mark.slow

ECHO_TASK = "gym:toy_gym_envs:Echo-v0"
SUPPORT_DIRECTORY = Path(__file__).parents[1] / "support"


@pytest.fixture(scope="module")
def external_python(tmp_path_factory):
    """Return an interpreter that can import the toy envs, unlike this one, but not torch or numba."""
    directory = tmp_path_factory.mktemp("other")
    for name in ("torch", "numba"):
        (directory / f"{name}.py").write_text("raise ImportError")
    (python := directory / "python").write_text(
        f'#!/bin/sh\nPYTHONPATH="{directory}:{SUPPORT_DIRECTORY}" exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o700)
    return python


@pytest.fixture(scope="module")
def tabular_run(cli, external_python, tmp_path_factory):
    directory = tmp_path_factory.mktemp("echo")
    options = ("--agent", "tabular", "--steps", 6000, "--envs", 8, "--python", external_python)
    cli("train", ECHO_TASK, *options, "--out", directory)
    return directory


def test_env_in_external_interpreter_is_learned(cli, external_python, tabular_run):
    result = cli(
        "run", ECHO_TASK, "--agent", tabular_run, "--episodes", 3, "--python", external_python, "--json"
    )
    episodes = json.loads(result.stdout)["episodes"]
    assert [(episode["reward"], episode["success"]) for episode in episodes] == [(5, True)] * 3


def test_checkpoint_module_is_imported_only_with_task_option(cli, tabular_run, tmp_path):
    marker = tmp_path / "imported"
    process_options = {"cwd": SUPPORT_DIRECTORY, "env": os.environ | {"TOY_IMPORTED": str(marker)}}
    assert f"add --task {ECHO_TASK}" in cli("eval", tabular_run, status=2, **process_options).stderr
    assert not marker.exists()
    result = cli("eval", tabular_run, "--task", ECHO_TASK, "--episodes", 20, "--json", **process_options)
    assert json.loads(result.stdout)["success_rate"] == 1
    assert marker.exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("mission", "mario"), "not a Minecraft mission"),
        (("run", "gym:CartPole-v1", "--record", "output"), "not a Minecraft mission"),
        (("run", "gym:CartPole-v1", "--client", "malmo://127.0.0.1:1"), "Remove --client"),
        (("train", "gym:CartPole-v1", "--agent", "tabular", "--out", "output"), "discrete observations"),
        (("run", "mario", "--python", "missing"), "Cannot run missing"),
        (("run", "dungeon", "--python", sys.executable), "--python is for mario and gym:ID"),
    ],
)
def test_invalid_usage_gives_one_line_error_and_no_files(tmp_path, monkeypatch, arguments, expected_message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=expected_message) as error_info:
        app(arguments)
    assert "\n" not in str(error_info.value)
    assert not list(tmp_path.iterdir())


def test_missing_packages_error_shows_pip_command(cli, tmp_path):
    (bare_python := tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    bare_python.chmod(0o700)
    assert "-m pip install gymnasium" in cli("run", "mario", "--python", bare_python, status=2).stderr


def test_external_bridge_rejoins_after_agent_disconnects(external_python):
    class DisconnectingAgent:
        join_count = step_count = 0

        def join(self, spec):
            self.join_count += 1
            self.session, _ = RandomPolicy(0).join(spec)
            return self, None

        def act(self, batch):
            self.step_count += 1
            if self.step_count == 4:
                raise AgentDisconnectedError("The agent disconnected.")
            return self.session.act(batch)

        def reflect(self):
            pass

    job = BridgeJob(task=find_task("gym:CartPole-v1").spec, clients=(), num_envs=1, episodes=3)
    results = run_episodes_in_interpreter(external_python, job, agent := DisconnectingAgent(), 0, max_steps=5)
    assert [(episode.seed, episode.steps) for episode in results] == [(0, 5), (1, 5), (2, 5)]
    assert agent.join_count > 1


def test_external_interpreter_exits_when_parent_is_killed(external_python):
    arguments = ["run", ECHO_TASK, "--episodes", "9999999", "--python", external_python]
    command = [sys.executable, "-m", "blockstep", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        try:
            assert "Step output.\n" in iter(parent.stderr.readline, "")
            [child] = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
        start_time = time.monotonic()
        parent.stderr.read()  # EOF arrives when the child also closes stderr
    assert time.monotonic() - start_time < 60  # half of a bridge's timeout for its agent
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE or not child.wait(30)
