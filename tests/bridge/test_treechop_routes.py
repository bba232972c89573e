"""Treechop's engine env, compared with its client env on every driver."""

import logging
from contextlib import closing

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from support.embedded_servers import get_server_port

from blockstep.bridge.clients import create_client
from blockstep.bridge.envs import open_envs
from blockstep.bridge.recorder import Recorder
from blockstep.recordings.logs import get_observed_pose
from blockstep.recordings.reader import Recording
from blockstep.recordings.video import read_frames
from blockstep.replay.player import open_replay
from blockstep.tasks.registry import find_task
from blockstep.utils.logs import log_warning_once

MINERL_1_0_OPTIONS = {"instant_breaking": False, "frozen_time": False}


def get_client_url(client):
    if client == "embedded":
        return client
    if client.startswith("malmo"):
        return f"malmo://127.0.0.1:{get_server_port(client)}"
    return f"minerl://127.0.0.1:{get_server_port('minerl')}?version={client}"


def open_client_env(client, **options):
    return closing(find_task("treechop", options).client_env(create_client(get_client_url(client))))


def sample_actions(seed, count):
    """Return random actions, weighted towards walking so that the agent collects some wood."""
    return np.random.default_rng(seed).choice(8, count, p=np.array([3, 4, 4, 1, 1, 3, 1, 1]) / 18).tolist()


@pytest.mark.parametrize(
    ("client", "options", "seeds"),
    [
        ("embedded", {}, [0, 1]),
        ("embedded", {"held_attack": False, "layout_seed": 42}, [0]),
        ("0.4", {}, [2]),
        ("1.0", {}, [4, 5]),
    ],
)
def test_client_env_matches_the_engine_env(client, options, seeds):
    total_reward = 0
    with open_client_env(client, **options) as client_env:
        engine_env = client_env.task.single_env()
        for seed in seeds:
            assert data_equivalence(client_env.reset(seed=seed), engine_env.reset(seed=seed), exact=True)
            for step_index, action in enumerate(sample_actions(seed, 100)):
                step = engine_env.step(action)
                assert data_equivalence(client_env.step(action), step, exact=True), (seed, step_index)
                total_reward += step[1]
            engine_step, client_step = engine_env.get_client_step(), client_env.get_client_step()
            assert engine_step.ending == client_step.ending is not None
            assert get_observed_pose(engine_step.observation) == get_observed_pose(client_step.observation)
        with pytest.raises(ResetNeeded):
            client_env.step(0)
    assert total_reward >= 10


@pytest.mark.parametrize(("client", "background"), [("embedded", True), ("0.4", False), ("1.0", False)])
def test_recording_has_video_and_replays_on_the_engine(client, background, tmp_path):
    task = find_task("treechop", {"rebuild_every": 30})
    with closing(
        Recorder(open_envs(task, [get_client_url(client)], 1), tmp_path, background=background)
    ) as envs:
        envs.reset(seed=1)
        total_reward = sum(envs.step(np.array([action]))[1][0] for action in sample_actions(1, 30))
    (recording,) = map(Recording, tmp_path.iterdir())
    assert [frame.shape for frame in read_frames(recording)] == [(84, 84, 3)] * 31
    replay = open_replay(recording)
    assert {frame.image.shape for frame in replay.play_frames(with_images=True)} == {(480, 640, 3)}
    assert (replay.difference, replay.latest_frame.total_reward, replay.frames_per_second) == (
        None,
        total_reward,
        4,
    )


def test_malmo_respects_the_pitch_limit_and_truncates_on_the_last_step():
    with open_client_env("malmo", rebuild_every=3) as env:
        observation, _ = env.reset(seed=0)
        assert observation in env.observation_space
        assert [env.step(action)[3] for action in (4, 4, 5)] == [False, False, True]
        pose = get_observed_pose(env.get_client_step().observation)
        assert (pose.pitch, pose.yaw) == (50, 50)


@pytest.mark.parametrize(
    ("client", "options", "expected_phrases", "absent_phrases"),
    [
        ("embedded", {}, [], ["sticks", "ignores", "has no"]),
        ("0.4", {}, ["no sticks"], ["ignores", "has no"]),
        ("1.0", {}, ["no instant breaking or frozen time", "mobs"], ["sticks"]),
        ("1.0", MINERL_1_0_OPTIONS, ["mobs"], ["has no"]),
        ("malmo", {}, ["no sticks", "no instant breaking", "seed", "does not wait"], []),
        ("malmo-0.36", {}, ["select the forest biome"], ["seed"]),
    ],
)
def test_client_limitations_are_logged(client, options, expected_phrases, absent_phrases, caplog):
    log_warning_once.cache_clear()
    with caplog.at_level(logging.WARNING), open_client_env(client, **options) as env:
        env.reset(seed=0)
    assert [
        phrase for phrase in expected_phrases + absent_phrases if phrase in caplog.text
    ] == expected_phrases
