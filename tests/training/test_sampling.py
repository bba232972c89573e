"""`eval`, `run` and `serve` sample a stochastic policy, unless they are given --greedy."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest

from blockstep.errors import UsageError
from blockstep.launch.cli import app
from blockstep.tasks.env_pool import EnvPool
from blockstep.tasks.grid.dungeon import Dungeon
from blockstep.tasks.wrappers import TruncateOnStall

FIXTURES = Path(__file__).parents[1] / "compatibility/a44fab7"
A3C, DQN = (FIXTURES / f"checkpoints/{name}_dungeon.safetensors" for name in ("a3c", "dqn"))
# Larger than the training dungeon, so that the policy is uncertain and the modes differ.
TASK = "dungeon", "--size=12"
EPISODES = "--episodes=30", "--seed=5"


@pytest.fixture
def run_command(capsys):
    def run_in_process(*arguments):
        capsys.readouterr()
        app([*map(str, arguments), "--json"], exit_on_error=False)
        return json.loads(capsys.readouterr().out)

    return run_in_process


@pytest.fixture
def evaluate(run_command):
    return lambda agent, *options: run_command("eval", agent, "--task", *TASK, *EPISODES, *options)


def approximate_mean_reward(result):
    return pytest.approx(fmean(episode["reward"] for episode in result["episodes"]))


def test_eval_samples_by_default_independently_of_the_env_count(evaluate):
    default, greedy = evaluate(A3C), evaluate(A3C, "--greedy")
    assert (default["policy"], greedy["policy"]) == ("sampled", "greedy")
    assert default["reward"] != greedy["reward"]
    assert default == evaluate(A3C, "--sample") == evaluate(A3C, "--envs=1") == evaluate(A3C, "--envs=7")


@pytest.mark.parametrize(("agent", "policy"), [(DQN, "greedy"), ("random", "random")])
def test_greedy_changes_nothing_for_other_agents(evaluate, agent, policy):
    default = evaluate(agent)
    assert default["policy"] == policy
    assert default == evaluate(agent, "--greedy")


def test_run_with_greedy_matches_eval(evaluate, run_command):
    result = run_command("run", *TASK, *EPISODES, "--agent", A3C, "--greedy")
    assert approximate_mean_reward(result) == evaluate(A3C, "--greedy")["reward"]


@pytest.mark.parametrize("options", [(), ("--greedy",)])
def test_serve_matches_eval(evaluate, run_command, options):
    arguments = "serve", A3C, "--bind=tcp://127.0.0.1:*", "--seed=5", *options
    command = sys.executable, "-m", "blockstep", *arguments
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
            result = run_command("run", *TASK, *EPISODES, "--envs=4", "--agent", address)
        finally:
            server.send_signal(signal.SIGTERM)
    assert approximate_mean_reward(result) == evaluate(A3C, *options)["reward"]


class StallLimitedDungeon(Dungeon):
    def vector_env(self, num_envs):
        return EnvPool([TruncateOnStall(Dungeon(self.spec).single_env(), 1) for _ in range(num_envs)])


def test_stall_limit_applies_only_to_greedy_policies(evaluate, monkeypatch):
    sampled, random = evaluate(A3C), evaluate("random")
    monkeypatch.setattr(Dungeon, "with_stall_limit", lambda task: StallLimitedDungeon(task.spec))
    assert (evaluate(A3C), evaluate("random", "--greedy")) == (sampled, random)
    assert evaluate(A3C, "--greedy")["moves"] < 3 < sampled["moves"]
    assert evaluate(DQN)["moves"] < 3 < evaluate(DQN, "--max-steps=50")["moves"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("eval", A3C, "--sample", "--greedy"), "mutually exclusive"),
        (("run", "dungeon", "--agent", A3C, "--sample", "--greedy"), "mutually exclusive"),
        (("serve", A3C, "--sample", "--greedy"), "mutually exclusive"),
        (("eval", DQN, "--sample"), "no policy to sample"),
        (("eval", "random", "--task", "dungeon", "--sample"), "no policy to sample"),
        (("run", "dungeon", "--agent=ipc://unused", "--greedy"), "Pass --greedy to `blockstep serve`"),
    ],
)
def test_conflicting_options_are_rejected(arguments, message):
    with pytest.raises(UsageError, match=message):
        app(list(map(str, arguments)), exit_on_error=False)
