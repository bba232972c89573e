"""The lock-step loop: the agent receives one batch of observations, and returns that batch's actions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorEnv

from blockstep.bridge.turns import NO_STATE, AgentSession, Decision, SessionSpec, StepBatch
from blockstep.errors import BlockstepError
from blockstep.tasks.task import Array, BaseTask, VectorStep

Envs = VectorEnv[Array, Array, Array]
StepCallback = Callable[[StepBatch, Decision], None]  # called before the envs execute the decision


class EpisodeResult(NamedTuple):
    """The summary of one episode. `reward` is the undiscounted return."""

    seed: int
    steps: int
    reward: float
    score: float
    success: bool

    def to_json(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "steps": self.steps,
            "reward": self.reward,
            "score": self.score,
            "success": self.success,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(data["seed"], data["steps"], data["reward"], data["score"], data["success"])


def create_session_spec(task: BaseTask, num_envs: int) -> SessionSpec:
    space = task.observation_space
    return SessionSpec(task.spec, num_envs, space.shape, str(space.dtype), int(task.action_space.n))


def iter_steps(
    envs: Envs, session: AgentSession, seed: int | None, callbacks: Sequence[StepCallback] = ()
) -> Iterator[StepBatch]:
    """Reset `envs`, then yield the result of each step with the session's actions, until the agent stops."""
    num_envs = envs.num_envs
    assert isinstance(envs.single_action_space, Discrete)
    default_action_mask = np.ones((num_envs, envs.single_action_space.n), np.bool_)
    default_state = np.full(num_envs, NO_STATE)

    def create_batch(step: VectorStep, first: Array) -> StepBatch:
        observations, rewards, terminated, truncated, info = step
        return StepBatch(
            observations,
            rewards,
            first,
            terminated,
            truncated,
            info["success"],
            info["score"],
            info.get("action_mask", default_action_mask),
            info.get("state", default_state),
        )

    observations, info = envs.reset(seed=seed)
    all_false = np.zeros(num_envs, np.bool_)
    batch = create_batch((observations, np.zeros(num_envs), all_false, all_false, info), first=~all_false)
    while decision := session.act(batch):
        session.reflect()
        for callback in callbacks:
            callback(batch, decision)
        batch = create_batch(envs.step(decision.actions), first=batch.terminated | batch.truncated)
        yield batch


def collect_episodes(envs: Envs, session: AgentSession, seed: int, episodes: int) -> list[EpisodeResult]:
    """Run the episodes `seed`, `seed + 1` and so on. All run to their end, so short ones are not favored."""
    seeds = range(seed, seed + episodes)
    results: dict[int, EpisodeResult] = {}
    for start in range(0, episodes, envs.num_envs):
        if not run_episode_batch(envs, session, seeds[start : start + envs.num_envs], results):
            break
    return sort_results(results, episodes)


def sort_results(results: dict[int, EpisodeResult], min_count: int) -> list[EpisodeResult]:
    """Return the results in order of seed. Raise BlockstepError if there are fewer than `min_count`."""
    if len(results) < min_count:
        raise BlockstepError(f"The agent stopped after {len(results)} of {min_count} episodes.")
    return sorted(results.values())


def run_episode_batch(
    envs: Envs,
    session: AgentSession,
    seeds: range,
    results: dict[int, EpisodeResult],
    max_steps: int | None = None,
    callbacks: Sequence[StepCallback] = (),
) -> bool:
    """Run one episode per seed, each in its own env. Return False if the agent has stopped.

    Each finished episode is added to `results` unless its seed is there already, even if an exception is
    raised. An episode is truncated after `max_steps`.
    """
    is_running = np.arange(envs.num_envs) < len(seeds)
    lengths = np.zeros(envs.num_envs, np.int64)
    returns = np.zeros(envs.num_envs)
    scores = np.zeros(envs.num_envs)
    successes = np.zeros(envs.num_envs, np.bool_)
    try:
        for step, batch in enumerate(iter_steps(envs, session, seeds.start, callbacks), 1):
            lengths += is_running
            np.add(returns, batch.rewards, out=returns, where=is_running)
            np.copyto(scores, batch.score, where=is_running)
            np.copyto(successes, batch.success, where=is_running)
            is_running &= ~(batch.terminated | batch.truncated | (step == max_steps))
            if not is_running.any():
                break
        else:
            return False
    finally:
        columns = lengths.tolist(), returns.tolist(), scores.tolist(), successes.tolist()
        for result in compress(map(EpisodeResult, seeds, *columns), ~is_running):
            results.setdefault(result.seed, result)
    if not session.act(batch):  # a learner needs the final reward too
        return False
    session.reflect()
    return True
