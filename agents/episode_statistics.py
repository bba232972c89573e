"""Step counts and episode statistics of a training run, which several processes may accumulate."""

import math
from typing import NamedTuple

import numpy as np

from blockstep.bridge.turns import StepBatch
from blockstep.engine.jit.decorators import kernel
from blockstep.tasks.task import Array

RUNNING_EPISODE = np.dtype([("reward", "f8"), ("length", "f8")])
_EPISODE_SUMS = ("episodes", "reward", "reward_squared", "length", "length_squared", "score", "success")
PROCESS_TOTALS = np.dtype([(name, "f8") for name in ("steps", "seconds", "bridges", *_EPISODE_SUMS)])


class EpisodeSummary(NamedTuple):
    """Means and standard deviations over a set of completed episodes."""

    reward: float
    reward_std: float
    length: float
    length_std: float
    score: float
    success_rate: float


class EpisodeStatistics:
    """Running totals, with one PROCESS_TOTALS record in `rows` per learning process.

    A process writes only to the record at `process_index`, so no lock is needed, and reads all of them.
    """

    def __init__(self, rows: Array, process_index: int) -> None:
        self.rows = rows
        self.process_index = process_index
        self._reported_sums = np.zeros(len(_EPISODE_SUMS))

    def record_step(self, batch: StepBatch, running_episodes: Array, seconds: float) -> None:
        """Add `batch` to the totals, and update `running_episodes`: one RUNNING_EPISODE per env."""
        _accumulate_step(
            self.rows,
            self.process_index,
            seconds,
            running_episodes,
            batch.rewards,
            batch.first,
            batch.terminated | batch.truncated,
            batch.score.astype(float),
            batch.success,
        )

    def record_session(self) -> None:
        self.rows["bridges"][self.process_index] += 1

    def set_seconds(self, seconds: float) -> None:
        self.rows["seconds"][self.process_index] = seconds

    def get_totals(self) -> tuple[int, float, int, int]:
        """Return the steps, seconds, episodes and bridges of all processes. The seconds are the maximum."""
        return _sum_totals(self.rows)

    def pop_summary(self) -> EpisodeSummary | None:
        """Summarise the episodes completed since the previous call, or return None if there are none."""
        rows = self.rows.copy()
        sums = np.array([rows[name].sum() for name in _EPISODE_SUMS])
        new_sums = dict(zip(_EPISODE_SUMS, (sums - self._reported_sums).tolist(), strict=True))
        if not new_sums["episodes"]:
            return None
        self._reported_sums = sums
        means = {name: total / new_sums["episodes"] for name, total in new_sums.items()}
        return EpisodeSummary(
            reward=means["reward"],
            reward_std=_compute_std(means["reward"], means["reward_squared"]),
            length=means["length"],
            length_std=_compute_std(means["length"], means["length_squared"]),
            score=means["score"],
            success_rate=means["success"],
        )


def _compute_std(mean: float, mean_square: float) -> float:
    return math.sqrt(max(0, mean_square - mean**2))


@kernel
def _accumulate_step(
    rows: Array,
    process_index: int,
    seconds: float,
    running_episodes: Array,
    rewards: Array,
    first: Array,
    done: Array,
    score: Array,
    success: Array,
) -> None:
    totals = rows[process_index]
    step_count = 0
    for env, episode in enumerate(running_episodes):
        if first[env]:
            episode["reward"] = episode["length"] = 0
            continue
        step_count += 1
        episode["reward"] += rewards[env]
        episode["length"] += 1
        if done[env]:
            totals["episodes"] += 1
            totals["reward"] += episode["reward"]
            totals["reward_squared"] += episode["reward"] ** 2
            totals["length"] += episode["length"]
            totals["length_squared"] += episode["length"] ** 2
            totals["score"] += score[env]
            totals["success"] += success[env]
    totals["steps"] += step_count
    totals["seconds"] = seconds


@kernel
def _sum_totals(rows: Array) -> tuple[int, float, int, int]:
    steps = seconds = episodes = bridges = 0.0
    for totals in rows:
        steps += totals["steps"]
        seconds = max(seconds, totals["seconds"])
        episodes += totals["episodes"]
        bridges += totals["bridges"]
    return int(steps), seconds, int(episodes), int(bridges)
