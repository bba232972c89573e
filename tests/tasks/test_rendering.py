"""`render_mode` defers all work to `render`, whose frames equal those of an env that renders every step."""

import copy
import sys
import tracemalloc

import gymnasium
import numpy as np
import pytest
from support.task_cases import CASES, GRID_CASES, STATE_CASES

from blockstep.bridge.envs import open_env, open_envs
from blockstep.tasks.task import VIDEO_SIZE

ENV_COUNT = 2


def make_env(case, render_mode="rgb_array"):
    env_id, options = CASES[case]
    return gymnasium.make(env_id, render_mode=render_mode, **options).unwrapped


def make_vector_env(case, env_count=ENV_COUNT, render_mode="rgb_array"):
    env_id, options = CASES[case]
    return gymnasium.make_vec(env_id, env_count, render_mode=render_mode, **options)


def sample_actions(*shape):
    return np.random.default_rng(0).integers(4, size=shape)


@pytest.mark.parametrize("interval", [1, 7])
@pytest.mark.parametrize("case", CASES)
def test_single_env_renders_the_eager_frame(case, interval):
    env = make_env(case)
    eager_env = open_env(env.task, "embedded", VIDEO_SIZE)
    # Every episode has one seed, so only the actions distinguish a new episode from the previous one.
    env.reset(seed=3)
    eager_env.reset(seed=3)
    for step, action in enumerate(sample_actions(12 if case == "treechop" else 42), 1):
        is_done = any(env.step(action)[2:4])
        eager_env.step(action)
        if step % interval == 0:
            np.testing.assert_array_equal(env.render(), eager_env.get_client_step().frame)
        if is_done:
            env.reset(seed=3)
            eager_env.reset(seed=3)
    env.reset(seed=4)
    eager_env.reset(seed=4)
    np.testing.assert_array_equal(env.render(), eager_env.get_client_step().frame)


@pytest.mark.parametrize("case", CASES)
def test_vector_env_renders_the_eager_frames_across_autoresets(case, monkeypatch):
    monkeypatch.setattr("blockstep.tasks.grid.rendering.TRIM_INTERVAL", 4)
    envs = make_vector_env(case)
    eager_envs = open_envs(envs.task, ["embedded"], ENV_COUNT, video=True)
    envs.reset(seed=0)
    eager_envs.reset(seed=0)
    episode_count = 0
    has_reset = False
    for step, actions in enumerate(sample_actions(12 if case == "treechop" else 45, ENV_COUNT), 1):
        _, _, terminated, truncated, _ = envs.step(actions)
        eager_envs.step(actions)
        is_done = terminated | truncated
        if step % 5 == 0 or is_done.any() or has_reset:
            expected = [eager_envs.get_client_step(index).frame for index in range(ENV_COUNT)]
            np.testing.assert_array_equal(envs.render(), expected)
        episode_count += is_done.sum()
        has_reset = is_done.any()
    assert episode_count > 0


def count_calls(env, actions):
    """Return the number of Python function calls in an episode's first step."""
    events = []
    env.reset(seed=0)
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        env.step(actions)
    finally:
        sys.setprofile(None)
    return events.count("call")


@pytest.mark.parametrize("case", STATE_CASES)
def test_render_mode_adds_one_call_or_none_to_a_step(case):
    for factory, actions in ((make_env, 0), (make_vector_env, np.zeros(ENV_COUNT, np.int64))):
        plain_env = factory(case, render_mode=None)
        rendering_env = factory(case)
        for env in (plain_env, rendering_env):
            count_calls(env, actions)  # loads the kernels
        rendering_env.render()
        assert count_calls(rendering_env, actions) <= count_calls(plain_env, actions) + 1


def test_action_log_does_not_grow_with_the_step_count():
    envs = make_vector_env("snake", 256)
    actions = np.zeros(256, np.int64)
    envs.reset(seed=0)
    tracemalloc.start()
    for _ in range(2000):
        envs.step(actions)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 2000 * actions.nbytes / 4


@pytest.mark.parametrize("case", GRID_CASES)
def test_copy_of_a_grid_env_renders_its_own_state(case):
    env = make_env(case)
    env.reset(seed=1)
    first_frame = env.render()
    duplicate = copy.deepcopy(env)
    env.step(1)
    np.testing.assert_array_equal(duplicate.render(), first_frame)
    duplicate.step(1)
    np.testing.assert_array_equal(duplicate.render(), env.render())
