"""Seconds until the greedy policy solves 95% of unseen dungeons, against Stable-Baselines3 on the same env.

Every algorithm uses both cores. Imports and evaluations are not timed, and evaluation applies action masks.
"""

import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from harness import print_result
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecEnv

from blockstep.agents.action_selection import select_greedy_actions
from blockstep.agents.checkpoint import Budget, Checkpoint
from blockstep.agents.config import DqnConfig
from blockstep.agents.dqn.trainer import QLearningTrainer
from blockstep.agents.progress import MIN_TRAINING_SEED
from blockstep.bridge.loop import collect_episodes, create_session_spec, iter_steps
from blockstep.bridge.turns import Decision
from blockstep.tasks.registry import find_task

DUNGEON = find_task("dungeon")
SEEDS = range(5)
TARGET_SUCCESS_RATE = 0.95
EVAL_EPISODE_COUNT = 1000
STEPS_PER_EVAL = 32_768
TIMEOUT_SECONDS = 15.0

ValueFunction = Callable[[np.ndarray], np.ndarray]


class Sb3VecEnv(VecEnv):
    """Adapts a blockstep vector env to Stable-Baselines3, with rewards scaled as for blockstep's trainer."""

    def __init__(self, task, num_envs, seed):
        self.envs = task.vector_env(num_envs)
        self.first_seed = MIN_TRAINING_SEED + seed * num_envs
        self.reward_unit = task.reward_unit()
        super().__init__(num_envs, task.observation_space, task.action_space)

    def reset(self):
        return self.envs.reset(seed=self.first_seed)[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observations, rewards, terminated, truncated, _ = self.envs.step(self.actions)
        infos = [{}] * self.num_envs
        for env_index in np.flatnonzero(truncated):
            infos[env_index] = {"terminal_observation": observations[env_index], "TimeLimit.truncated": True}
        return observations, rewards / self.reward_unit, terminated | truncated, infos

    def get_attr(self, name, indices=None):
        return [getattr(self.envs, name)] * self.num_envs

    def env_is_wrapped(self, wrapper, indices=None):
        return [False] * self.num_envs

    def raise_not_implemented(self, *arguments, **options):
        raise NotImplementedError

    close = set_attr = env_method = raise_not_implemented


class GreedySession:
    def __init__(self, compute_values: ValueFunction):
        self.compute_values = compute_values

    def act(self, batch):
        values = self.compute_values(batch.observations)
        return Decision(select_greedy_actions(values, batch.action_mask), values)

    def reflect(self):
        pass


def train_blockstep(seed: int, **overrides) -> Iterator[ValueFunction]:
    config = DqnConfig(**overrides)
    trainer = QLearningTrainer(
        Checkpoint(task=DUNGEON.spec, config=config, seed=seed, budget=Budget("steps", 5e7))
    )
    steps = iter_steps(
        DUNGEON.vector_env(config.num_envs), *trainer.join(create_session_spec(DUNGEON, config.num_envs))
    )
    for step, _ in enumerate(steps):
        if step * config.num_envs % STEPS_PER_EVAL == 0:
            yield trainer.policy.q_function.compute_values


def train_sb3_model(model, compute_scores) -> Iterator[ValueFunction]:
    def compute_values(observations):
        with torch.no_grad():
            return compute_scores(torch.from_numpy(observations).float()).numpy()

    while True:
        yield compute_values
        model.learn(STEPS_PER_EVAL, reset_num_timesteps=False, log_interval=None)


# The best of seven settings tried for PPO, and of two for DQN.
PPO_SETTINGS = {"n_steps": 64, "batch_size": 1024, "n_epochs": 1, "learning_rate": 6e-3, "gae_lambda": 0.98}
DQN_SETTINGS = {
    "batch_size": 256,
    "train_freq": 2,
    "learning_rate": 2e-3,
    "gamma": 0.97,
    "n_steps": 10,
    "buffer_size": 100_000,
    "target_update_interval": 4000,
    "exploration_fraction": 0.05,
    "exploration_final_eps": 0.02,
}


def train_ppo(seed: int) -> Iterator[ValueFunction]:
    model = PPO("MlpPolicy", Sb3VecEnv(DUNGEON, 128, seed), seed=seed, **PPO_SETTINGS)
    return train_sb3_model(model, lambda batch: model.policy.get_distribution(batch).distribution.logits)


def train_dqn(seed: int) -> Iterator[ValueFunction]:
    model = DQN("MlpPolicy", Sb3VecEnv(DUNGEON, 64, seed), seed=seed, **DQN_SETTINGS)
    return train_sb3_model(model, model.q_net)


def measure_time_to_target(
    value_functions: Iterator[ValueFunction], timeout: float = TIMEOUT_SECONDS
) -> float:
    seconds, compute_values = 0.0, next(value_functions)
    while seconds < timeout:
        outcomes = collect_episodes(
            DUNGEON.vector_env(EVAL_EPISODE_COUNT), GreedySession(compute_values), 0, EVAL_EPISODE_COUNT
        )
        if statistics.fmean(outcome.success for outcome in outcomes) >= TARGET_SUCCESS_RATE:
            return seconds
        start = time.perf_counter()
        compute_values = next(value_functions)
        seconds += time.perf_counter() - start
    return timeout


if __name__ == "__main__":
    measure_time_to_target(train_blockstep(0), timeout=0.1)  # compiles
    medians = {}
    for train_agent in (train_blockstep, train_ppo, train_dqn):
        seconds = [measure_time_to_target(train_agent(seed)) for seed in SEEDS]
        medians[train_agent] = statistics.median(seconds)
        print(
            f"{train_agent.__name__}, by seed, stopped at {TIMEOUT_SECONDS:.0f} s:",
            *(f"{duration:.2f}" for duration in seconds),
        )
    best_baseline = min((train_ppo, train_dqn), key=medians.get)
    print_result(
        "runs to 95% success",
        60 / medians[train_blockstep],
        "per minute",
        f"SB3 {best_baseline.__name__}",
        60 / medians[best_baseline],
    )
