"""`info["is_success"]`, which Stable-Baselines3 reads, equals `info["success"]` in every env."""

import gymnasium
import numpy as np
import pytest
from support.task_cases import CASES

from blockstep.bridge.embedded import EmbeddedClient

ALL_CASES = CASES | {"gym": ("blockstep/Task-v0", {"task": "gym:FrozenLake-v1"})}


def collect_episode_infos(env, seed):
    infos = [env.reset(seed=seed)[1]]
    is_done = False
    rng = np.random.default_rng(seed)
    while not is_done:
        _, _, terminated, truncated, info = env.step(rng.integers(4))
        infos.append(info)
        is_done = terminated or truncated
    return infos


@pytest.mark.parametrize("case", ALL_CASES)
def test_single_env_reports_is_success_on_the_engine_and_on_a_client(case):
    env_id, options = ALL_CASES[case]
    env = gymnasium.make(env_id, **options).unwrapped
    envs = [env] if case == "gym" else [env, env.task.client_env(EmbeddedClient())]
    for tested_env in envs:
        for info in collect_episode_infos(tested_env, seed=2):
            assert info["is_success"] is info["success"]
            assert type(info["is_success"]) is bool


@pytest.mark.parametrize("case", ALL_CASES)
def test_vector_env_reports_is_success_with_its_mask(case):
    env_id, options = ALL_CASES[case]
    envs = gymnasium.make_vec(env_id, 3, **options)
    envs.action_space.seed(0)
    infos = [envs.reset(seed=0)[1], *(envs.step(envs.action_space.sample())[4] for _ in range(8))]
    for info in infos:
        np.testing.assert_array_equal(info["is_success"], info["success"], strict=True)
        assert info["_is_success"].tolist() == [True] * 3


def test_stable_baselines3_measures_the_success_rate(tmp_path):
    from stable_baselines3 import A2C
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.monitor import Monitor

    env_id, options = CASES["maze"]
    monitor = Monitor(gymnasium.make(env_id, **options))
    monitor.reset(seed=0)
    callback = EvalCallback(monitor, n_eval_episodes=40, eval_freq=5, deterministic=False, log_path=tmp_path)
    A2C("MlpPolicy", gymnasium.make(env_id, **options), seed=0, device="cpu").learn(5, callback)

    expected = [reward > 0 for reward in monitor.get_episode_rewards()]  # only the goal is rewarded
    assert np.load(tmp_path / "evaluations.npz")["successes"].tolist() == [expected]
    assert 0 < sum(expected) < len(expected)
