"""Measuring an agent's performance, without learning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from blockstep.agents.policies import GreedyPolicy
from blockstep.bridge.clients import EMBEDDED
from blockstep.bridge.job import BridgeJob, choose_num_envs
from blockstep.bridge.loop import EpisodeResult
from blockstep.errors import UsageError
from blockstep.tasks.registry import build_task
from blockstep.tasks.task import BaseTask
from blockstep.training.external_bridge import find_task_in_interpreter, run_episodes_in_interpreter
from blockstep.training.serving import get_agent_task, get_policy_mode, load_agent
from blockstep.utils.timeouts import Timeouts


@dataclass(frozen=True, slots=True, kw_only=True)
class EvaluationResult:
    """Means and standard deviations over the episodes of an evaluation."""

    episodes: int
    reward: float
    reward_std: float
    score: float
    score_std: float
    moves: float  # the episode length
    moves_std: float
    success_rate: float
    # The next two are None unless the task knows its shortest paths.
    path_ratio: float | None = None  # length / shortest length, over the successful episodes, if any
    shortest_rate: float | None = None  # the fraction of episodes that succeeded by a shortest path
    policy: str  # "greedy", "sampled", "random" or "custom"
    choices: Mapping[str, int] | None = None  # the steps taken by each skill of a dojo network

    def to_json(self) -> dict[str, object]:
        """Return the output of `eval --json`, which omits the metrics that do not apply."""
        data: dict[str, object] = {
            "episodes": self.episodes,
            "reward": self.reward,
            "reward_std": self.reward_std,
            "score": self.score,
            "score_std": self.score_std,
            "moves": self.moves,
            "moves_std": self.moves_std,
            "success_rate": self.success_rate,
        }
        if self.shortest_rate is not None:
            data |= {"path_ratio": self.path_ratio, "shortest_rate": self.shortest_rate}
        data["policy"] = self.policy
        if self.choices is not None:
            data["choices"] = self.choices
        return data


def evaluate(
    agent: str | Path,
    *,
    task: str | None = None,
    task_options: Mapping[str, object] = {},
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    clients: Sequence[str] = (EMBEDDED,),
    envs: int | None = None,
    sample: bool | None = None,
    python: Path | None = None,
    recovery_timeout: float | None = None,
) -> EvaluationResult:
    """Run `agent` on the episodes from `seed` on, which training never uses, and return their statistics.

    The parameters mirror the options of `blockstep eval`. `sample=False` is `--greedy`.
    """
    agent = str(agent)
    training_spec = get_agent_task(agent)
    if task:
        built_task = find_task_in_interpreter(python, task, task_options, training_spec)
    elif training_spec:
        built_task = build_task(build_task(training_spec).get_evaluation_spec().with_options(**task_options))
    else:
        raise UsageError(f"The agent {agent} has no task of its own. Pass --task, such as --task dungeon.")
    policy = load_agent(agent, seed, sample)
    policy_mode = get_policy_mode(policy)
    episodes = episodes or built_task.evaluation_episodes
    job = BridgeJob(
        task=built_task.spec,
        clients=tuple(clients),
        num_envs=envs or choose_num_envs(built_task, episodes),
        episodes=episodes,
        limits_stalls=policy_mode == "greedy" and not max_steps,
        timeouts=Timeouts.from_recovery_timeout(recovery_timeout),
    )
    episode_results = run_episodes_in_interpreter(python, job, policy, seed, max_steps)
    result = summarize_episodes(built_task, episode_results, policy_mode)
    if isinstance(policy, GreedyPolicy) and (skills := policy.skills):
        return replace(
            result, choices=dict(zip(skills.modules, skills.selection_counts.tolist(), strict=True))
        )
    return result


def summarize_episodes(
    task: BaseTask, episodes: Sequence[EpisodeResult], policy_mode: str
) -> EvaluationResult:
    """Return the statistics of `episodes`, which were run on `task`."""
    seeds, lengths, rewards, scores, successes = map(np.array, zip(*episodes, strict=True))
    path_ratio = shortest_rate = None
    if task.compute_shortest_path_length(episodes[0].seed):
        shortest_lengths = [task.compute_shortest_path_length(seed) for seed in seeds[successes].tolist()]
        ratios = lengths[successes] / shortest_lengths
        path_ratio = float(ratios.mean()) if len(ratios) else None
        shortest_rate = float((ratios == 1).sum() / len(episodes))
    return EvaluationResult(
        episodes=len(episodes),
        reward=float(rewards.mean()),
        reward_std=float(rewards.std()),
        score=float(scores.mean()),
        score_std=float(scores.std()),
        moves=float(lengths.mean()),
        moves_std=float(lengths.std()),
        success_rate=float(successes.mean()),
        path_ratio=path_ratio,
        shortest_rate=shortest_rate,
        policy=policy_mode,
    )
