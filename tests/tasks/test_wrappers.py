"""The TruncateOnStall wrapper, and its use by Mario."""

import pytest

from blockstep.tasks.external import mario
from blockstep.tasks.registry import find_task
from blockstep.tasks.wrappers import TruncateOnStall


def run_episode(env):
    """Return the step count, `terminated` and `truncated` of an episode that repeats action 0."""
    env.reset(seed=0)
    step_count = 0
    terminated = truncated = False
    while not (terminated or truncated):
        _, _, terminated, truncated, _ = env.step(0)
        step_count += 1
    return step_count, terminated, truncated


def test_episode_without_score_increase_is_truncated():
    env = TruncateOnStall(find_task("dungeon", {"enemies": 0, "bonuses": 0}).single_env(), max_stall_steps=3)
    assert [run_episode(env), run_episode(env)] == [(3, False, True)] * 2


def test_episode_with_increasing_score_is_not_truncated():
    task = find_task("gym:CartPole-v1")
    assert run_episode(TruncateOnStall(task.single_env(), max_stall_steps=3)) == run_episode(
        task.single_env()
    )


@pytest.mark.parametrize(("has_limit", "expected_steps"), [(True, mario.MAX_STALL_STEPS), (False, 150)])
def test_mario_applies_the_stall_limit_on_request(has_limit, expected_steps, monkeypatch):
    dungeon = find_task("dungeon", {"enemies": 0, "bonuses": 0})  # its own limit is 150 steps
    monkeypatch.setattr(mario, "MarioEnv", lambda _: dungeon.single_env())
    task = find_task("mario")
    assert run_episode((task.with_stall_limit() if has_limit else task).single_env())[0] == expected_steps
