"""Agents trained in this process, for tests that need one."""

from statistics import fmean

from blockstep.agents.checkpoint import Budget, Checkpoint
from blockstep.agents.options import AgentOptions
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.runner import run_episodes
from blockstep.tasks.registry import find_task
from blockstep.training.algorithms import create_config, create_policy
from blockstep.training.rollouts import RolloutConfig
from blockstep.training.train import train_checkpoint


def create_checkpoint(task, agent="dqn", steps=1, preset="default", **agent_options):
    """Return an untrained checkpoint for the built `task`."""
    config = create_config(agent, task, preset, AgentOptions(**agent_options))
    return Checkpoint(task=task.spec, config=config, seed=0, budget=Budget("steps", steps))


def train_agent(
    output_directory, steps, task="dungeon", agent="dqn", preset="default", agent_options=None, **task_options
):
    initial = create_checkpoint(find_task(task, task_options), agent, steps, preset, **agent_options or {})
    job = BridgeJob(task=initial.task, clients=("embedded",), num_envs=initial.config.num_envs)
    return train_checkpoint(initial, output_directory, RolloutConfig(job, num_bridges=0))


def play_checkpoint(checkpoint, episodes=500, agent=None):
    """Return the episode results of `agent`, or else of the greedy policy, on the task of `checkpoint`."""
    job = BridgeJob(
        task=checkpoint.task, clients=("embedded",), num_envs=min(episodes, 250), episodes=episodes
    )
    return run_episodes(job, agent or create_policy(checkpoint), seed=0, max_steps=None)


def compute_mean_metric(checkpoint, metric):
    return fmean(getattr(result, metric) for result in play_checkpoint(checkpoint))
