"""A3C's default preset on treechop, compared with Stable-Baselines3's A2C on the same vector env and cores.

The target is the reward in the A3C thesis, measured as there: the mean over the latest training episodes.
"""

import statistics
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import psutil
import torch
from harness import print_result
from learning import Sb3VecEnv
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import VecMonitor

from blockstep.agents.a3c.shared_parameters import A3cCoordinator
from blockstep.agents.checkpoint import Budget, Checkpoint
from blockstep.bridge.job import BridgeJob
from blockstep.tasks.registry import find_task
from blockstep.training.a3c_workers import run_workers
from blockstep.training.algorithms import create_config
from blockstep.training.rollouts import RolloutConfig
from blockstep.utils.system import count_cores

TREECHOP = find_task("treechop")
SEEDS = range(3)
TARGET_REWARD = 45
WINDOW_SIZE = 96  # the number of episodes in the mean reward
TIMEOUT_SECONDS = 120.0
BUDGET = Budget("seconds", 1200)
A2C_ENV_COUNT = 16
A2C_SETTINGS = {"gamma": 0.9, "ent_coef": 0.01}


class TrainingRun(NamedTuple):
    seconds: float
    steps: int


def train_a3c(seed: int, worker_count: int, should_stop: Callable[[A3cCoordinator], bool]) -> TrainingRun:
    config = create_config("a3c", TREECHOP)
    coordinator = A3cCoordinator(
        Checkpoint(task=TREECHOP.spec, config=config, seed=seed, budget=BUDGET), worker_count
    )
    results = []

    def on_poll() -> None:
        if should_stop(coordinator):
            results.append(
                TrainingRun(coordinator.progress.counters.seconds, coordinator.progress.counters.steps)
            )
            coordinator.progress.request_stop()

    job = BridgeJob(task=TREECHOP.spec, clients=("embedded",), num_envs=config.num_envs)
    run_workers(coordinator, RolloutConfig(job, num_bridges=0), on_poll)
    return results[0]


def train_a3c_to_target(seed: int) -> TrainingRun:
    rewards, counted_episodes = deque(maxlen=WINDOW_SIZE), 0

    def should_stop(coordinator: A3cCoordinator) -> bool:
        nonlocal counted_episodes
        if new_count := coordinator.progress.counters.episodes - counted_episodes:
            rewards.extend([coordinator.progress.statistics.pop_summary().reward] * new_count)
            counted_episodes += new_count
        return has_reached_target(rewards) or coordinator.progress.counters.seconds > TIMEOUT_SECONDS

    return train_a3c(seed, count_cores(), should_stop)


def train_a2c_to_target(seed: int) -> TrainingRun:
    torch.set_num_threads(count_cores())
    envs = VecMonitor(Sb3VecEnv(TREECHOP, A2C_ENV_COUNT, seed))
    model = A2C("CnnPolicy", envs, seed=seed, stats_window_size=WINDOW_SIZE, **A2C_SETTINGS)
    envs.reset()  # loads the kernels
    start = time.perf_counter()

    def should_continue(*_) -> bool:
        rewards = [episode["r"] * envs.venv.reward_unit for episode in model.ep_info_buffer]
        return not has_reached_target(rewards) and time.perf_counter() < start + TIMEOUT_SECONDS

    model.learn(10**9, should_continue, log_interval=None)
    return TrainingRun(time.perf_counter() - start, model.num_timesteps)


def has_reached_target(rewards) -> bool:
    return len(rewards) == WINDOW_SIZE and statistics.fmean(rewards) >= TARGET_REWARD


def measure_worker_memory(worker_count: int) -> tuple[float, float]:
    """Return the workers' total proportional set size, and the largest resident set size, in MB."""
    sizes = []

    def should_stop(coordinator: A3cCoordinator) -> bool:
        if coordinator.progress.statistics.rows["episodes"].all():
            sizes.extend(child.memory_full_info() for child in psutil.Process().children())
        return bool(sizes)

    train_a3c(0, worker_count, should_stop)
    return sum(size.pss for size in sizes) / 1e6, max(size.rss for size in sizes) / 1e6


if __name__ == "__main__":
    measure_worker_memory(1)  # compiles
    (two_worker_pss, _), (six_worker_pss, max_rss) = measure_worker_memory(2), measure_worker_memory(6)
    print_result("memory of each added worker, from two to six", (six_worker_pss - two_worker_pss) / 4, "MB")
    print_result("a worker's resident memory, including shared libraries", max_rss, "MB")
    speeds, times = {}, {}
    for train_to_target in (train_a3c_to_target, train_a2c_to_target):
        runs = [train_to_target(seed) for seed in SEEDS]
        speeds[train_to_target] = statistics.median(run.steps / run.seconds for run in runs)
        times[train_to_target] = statistics.median(run.seconds for run in runs)
        print(
            f"{train_to_target.__name__}, by seed, stopped at {TIMEOUT_SECONDS:.0f} s:",
            *(f"{run.seconds:.1f}" for run in runs),
        )
    print_result(
        "training", speeds[train_a3c_to_target], "transitions/s", "SB3 A2C", speeds[train_a2c_to_target]
    )
    print_result(
        f"runs to a reward of {TARGET_REWARD}",
        3600 / times[train_a3c_to_target],
        "per hour",
        "SB3 A2C",
        3600 / times[train_a2c_to_target],
    )
