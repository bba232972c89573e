"""The external tasks: `gym:ID`, the conversion of its spaces, and the tasks that need an extra."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from blockstep.errors import UsageError
from blockstep.tasks.external import gym_task
from blockstep.tasks.external.gym_spaces import SpaceAdapter, create_observation_space
from blockstep.tasks.external.mario import sample_start_sequence
from blockstep.tasks.registry import build_task, find_task
from blockstep.tasks.spec import EnvInterface, TaskSpec

IMAGE_SPACE = Box(0, 255, (20, 30, 3), np.uint8)


@pytest.mark.parametrize(
    ("space", "observation_type", "shape", "omitted_keys"),
    [
        (Box(-1, 1, (2, 3), np.float64), "reals", (6,), []),
        (Box(-1, 1, ()), "reals", (1,), []),
        (Discrete(4, start=-2), "flags", (4,), []),
        (spaces.Tuple([Discrete(3), MultiBinary(2), MultiDiscrete([2, 2])]), "flags", (9,), []),
        (Box(0, 255, (128,), np.uint8), "counts", (128,), []),
        (IMAGE_SPACE, "picture", (20, 30, 3), []),
        (Box(0, 255, (20, 30), np.uint8), "picture", (20, 30, 1), []),
        (Box(0, 255, (4, 84, 84), np.uint8), "picture", (4, 84, 84), []),
        (
            spaces.Dict(ammo=Discrete(9), camera=spaces.Dict(left=IMAGE_SPACE)),
            "picture",
            (20, 30, 3),
            ["ammo"],
        ),
        (spaces.Dict(grid=Box(0, 255, (7, 7, 3), np.uint8), goal=spaces.Text(9)), "counts", (147,), ["goal"]),
    ],
)
def test_observation_is_converted_to_one_array(space, observation_type, shape, omitted_keys):
    adapter = SpaceAdapter("gym:Toy", space, Discrete(2))
    assert (adapter.interface, adapter.omitted_keys) == (
        EnvInterface(observation_type, shape, 2),
        omitted_keys,
    )
    space.seed(0)
    observations = [adapter.convert_observation(space.sample()) for _ in range(9)]
    assert all(observation in create_observation_space(adapter.interface) for observation in observations)
    assert len(np.unique(observations, axis=0)) > 1


@pytest.mark.parametrize(
    ("space", "action_count"),
    [(Discrete(3, start=-1), 3), (MultiDiscrete([2, 3], start=[5, -1]), 6), (MultiBinary((2, 2)), 16)],
)
def test_every_discrete_action_has_one_index(space, action_count):
    adapter = SpaceAdapter("gym:Toy", Discrete(2), space)
    actions = [adapter.convert_action(index) for index in range(adapter.interface.action_count)]
    assert all(action in space for action in actions)
    assert len(np.unique(actions, axis=0)) == len(actions) == action_count


@pytest.mark.parametrize(
    ("observation_space", "action_space", "message"),
    [
        (Discrete(2), Box(-1, 1), "continuous actions"),
        (Discrete(2), MultiBinary(40), "over 4,096 actions"),
        (spaces.Text(5), Discrete(2), "contains no array"),
        (Box(0, 1, (300, 300)), Discrete(2), "the limit is 65,536"),
    ],
)
def test_unsupported_spaces_are_rejected(observation_space, action_space, message):
    with pytest.raises(UsageError, match=message):
        SpaceAdapter("gym:Toy", observation_space, action_space)


def test_episode_matches_the_wrapped_env():
    envs = find_task("GYM:CartPole-v1").vector_env(3)
    reference = gymnasium.make("CartPole-v1")
    np.testing.assert_array_equal(envs.reset(seed=5)[0][2], reference.reset(seed=7)[0])
    is_done = False
    step_count = 0
    while not is_done:
        observations, rewards, terminated, _, info = envs.step(np.array([0, 0, 1]))
        observation, reward, is_done, *_ = reference.step(1)
        step_count += 1
        np.testing.assert_array_equal(observations[2], observation)
        assert (rewards[2], terminated[2], info["score"][2]) == (reward, is_done, step_count)


def test_training_seeds_above_32_bits_give_different_episodes():
    env = find_task("gym:support.toy_gym_envs:Echo-v0").single_env()
    first_observations = [env.reset(seed=2**61)[0], *(env.reset()[0] for _ in range(20))]
    assert len(np.unique(first_observations, axis=0)) == 3


def test_env_without_a_time_limit_is_truncated(monkeypatch):
    monkeypatch.setattr(gym_task, "DEFAULT_MAX_EPISODE_STEPS", 3)
    env = find_task("gym:support.toy_gym_envs:EndlessEcho-v0").single_env()
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]


def test_action_mask_is_forwarded():
    taxi_id = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    _, info = find_task(f"gym:{taxi_id}").single_env().reset(seed=1)
    _, expected_info = gymnasium.make(taxi_id).reset(seed=1)
    assert info["action_mask"].tolist() == expected_info["action_mask"].tolist() != [1] * 6


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gym:CartPol-v1", "Did you mean: `CartPole`"),
        ("gym:", "Cannot make"),
        ("gym:absent_module:Toy-v0", "No module named"),
        ("gym:../toy:Toy-v0", "not a module name"),
        ("gym:Pendulum-v1", "continuous"),
    ],
)
def test_invalid_task_name_is_rejected(name, message):
    with pytest.raises(UsageError, match=message):
        find_task(name)


def test_stored_spec_builds_without_importing_its_module(tmp_path, monkeypatch):
    (tmp_path / "untrusted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    spec = replace(find_task("gym:CartPole-v1").spec, name="gym:untrusted:CartPole-v1")
    task = build_task(TaskSpec.from_json(json.loads(json.dumps(spec.to_json()))))
    assert (task.spec, task.observation_space.shape, task.action_space.n) == (spec, (4,), 2)
    for build in (task.single_env, lambda: build_task(replace(spec, interface=None))):
        with pytest.raises(UsageError, match="not a trusted module"):
            build()


def test_env_whose_spaces_have_changed_is_rejected():
    spec = replace(find_task("gym:CartPole-v1").spec, name="gym:Acrobot-v1")
    with pytest.raises(UsageError, match="have changed"):
        build_task(spec).single_env()


@pytest.mark.parametrize(("name", "action_count"), [("mario", 7), ("gym:MineRLTreechop-v0", 8)])
def test_task_builds_without_its_extra_and_reports_how_to_install_it(monkeypatch, name, action_count):
    for module in ("mario", "minerl"):
        monkeypatch.setattr(f"blockstep.tasks.external.{module}.find_spec", lambda _: None)
    task = find_task(name)
    assert (task.observation_space, task.action_space.n) == (Box(0, 255, (4, 84, 84), np.uint8), action_count)
    with pytest.raises(UsageError, match=r"pip install 'blockstep\["):
        task.vector_env(1)


def test_mario_start_sequences_vary_and_differ_between_training_and_evaluation():
    evaluation_starts = {str(sample_start_sequence(seed)) for seed in range(500)}
    training_starts = {str(sample_start_sequence(2**61 + episode * 2**32)) for episode in range(2000)}
    assert len(evaluation_starts) > 490
    assert len(training_starts) > 1900
    assert not evaluation_starts & training_starts
