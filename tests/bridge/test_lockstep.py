"""Compares each driver with the in-process engine, on a client that injects every delay and race.

For the full test, set LOCKSTEP_STEPS=10000.
"""

import json
import os
import queue
import random
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support.embedded_servers import get_server_port
from support.paths import ORCHARD_PATH

from blockstep.bridge.drivers.malmo.driver import MalmoClient
from blockstep.bridge.drivers.malmo.session import AgentHostSession
from blockstep.bridge.drivers.minerl.driver import MineRLClient
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.mission_xml.messages import parse_rewards
from blockstep.mission_xml.reader import read_mission
from blockstep.tasks.registry import find_task

STEP_COUNT = int(os.environ.get("LOCKSTEP_STEPS", 120))
TIMEOUT_SECONDS = 120
ORCHARD = read_mission(ORCHARD_PATH)
MOVE_COMMANDS = ("movenorth 1", "movesouth 1", "moveeast 1", "movewest 1")
OTHER_COMMANDS = (
    *("move 1", "turn 1", "turn -1", "move 0", "dance 1", "tp 3.5 4 2.5"),
    *("chat /setblock 3 3 2 wool", "chat /setblock 3 3 2 glass", "chat /setblock 9 4 9 stone"),
)
TIME_KEYS = {"TimeAlive", "TotalTime", "WorldTime"}  # a client spends more ticks on a step
PICKUP_DELAY_TICKS = 30  # drawn items cannot be picked up at first


@pytest.fixture(params=["malmo", "minerl"])
def client(request):
    client_class = {"malmo": MalmoClient, "minerl": MineRLClient}[request.param]
    with closing(client_class("127.0.0.1", get_server_port(f"faulty-{request.param}"))) as client:
        yield client


class FastTickClient:
    """Wraps a client, and runs each mission with the shortest tick."""

    def __init__(self, client):
        self._client = client
        self.step = client.step
        self.close = client.close

    def start(self, mission, seed):
        return self._client.start(replace(mission, mod_settings=ORCHARD.mod_settings), seed)


class NaiveLoop:
    """The loop of most Malmo programs, which treats the next observation as the result of a command."""

    def __init__(self):
        self._observations = queue.Queue()
        self._rewards = queue.Queue()
        self.on_observation = self._observations.put
        self.on_reward = self._rewards.put
        self.on_begin = self.on_frame = self.on_end = self.on_failure = lambda *_: None

    def wait_for_result(self):
        drain_queue(self._observations)
        while "XPos" not in (observation := json.loads(self._observations.get(timeout=TIMEOUT_SECONDS))):
            pass
        return observation, sum(parse_rewards(text).get(0, 0) for text in drain_queue(self._rewards))


def drain_queue(messages):
    return [messages.get() for _ in range(messages.qsize())]


def assert_steps_equal(actual, expected, label):
    assert get_rewards_and_ending(actual) == get_rewards_and_ending(expected), label
    if actual.observation or not actual.ending:
        assert remove_time_keys(actual.observation) == remove_time_keys(expected.observation), label
    if not actual.ending:
        np.testing.assert_array_equal(actual.frame, expected.frame, label)


def get_rewards_and_ending(step):
    """MineRL sends a reward as one number, so a missing reward is normalized to 0."""
    ending = step.ending and replace(step.ending, rewards=step.ending.rewards.get(0, 0))
    return {0: 0} | dict(step.rewards), ending


def remove_time_keys(observation):
    return {key: value for key, value in observation.items() if key not in TIME_KEYS}


def test_dungeon_on_a_client_matches_the_grid_kernel(client):
    task = find_task("dungeon", {"size": "9", "bonuses": 8, "enemies": 1, "lava": 2, "walls": 1})
    client_env = task.client_env(FastTickClient(client))
    kernel_env = task.single_env()
    rng = random.Random(0)
    reward_counts = Counter()
    episode_count = 0
    done = True
    for step in range(STEP_COUNT):
        if done:
            observation, _ = client_env.reset(seed=episode_count)
            np.testing.assert_array_equal(observation, kernel_env.reset(seed=episode_count)[0])
            episode_count += 1
        action = rng.randrange(task.action_space.n)
        observation, reward, terminated, truncated, _ = client_env.step(action)
        expected_observation, *expected_result, _ = kernel_env.step(action)
        assert [reward, terminated, truncated] == expected_result, step
        np.testing.assert_array_equal(observation, expected_observation, str(step))
        reward_counts[reward] += 1
        done = terminated or truncated
    print(f"{STEP_COUNT} steps in {episode_count} episodes, with rewards {dict(reward_counts)}")
    assert episode_count > 1 and len(reward_counts) > 2


def test_mission_on_a_client_matches_the_in_process_engine(client):
    engine = EmbeddedClient()
    rng = random.Random(0)
    ending_counts = Counter()
    pickup_count = 0
    done = True
    for step in range(STEP_COUNT):
        if done:
            # The first frames are not compared, because they may show the items at different heights.
            actual, expected = (
                replace(backend.start(ORCHARD, step), frame=None) for backend in (client, engine)
            )
            assert_steps_equal(actual, expected, "start")
            assert_steps_equal(
                client.step([], PICKUP_DELAY_TICKS), engine.step([], PICKUP_DELAY_TICKS), "wait"
            )
        command = rng.choice(MOVE_COMMANDS if rng.random() < 0.7 else OTHER_COMMANDS)
        actual = client.step([command])
        assert_steps_equal(actual, engine.step([command]), f"step {step}: {command}")
        done = bool(actual.ending)
        if done:
            ending_counts[actual.ending.description] += 1
        elif actual.rewards.get(0, 0) > 10:
            pickup_count += 1
    print(f"{STEP_COUNT} steps with {pickup_count} pickups, and endings {dict(ending_counts)}")
    assert pickup_count > 1 and len(ending_counts) > 1


def test_naive_loop_gets_wrong_results_on_the_same_client():
    mission = replace(ORCHARD, mod_settings=replace(ORCHARD.mod_settings, ms_per_tick=10))
    engine = EmbeddedClient()
    engine.start(mission, 0)
    loop = NaiveLoop()
    mismatch_counts = Counter()
    session = AgentHostSession.reserve_and_start(
        "127.0.0.1", get_server_port("faulty-malmo"), "0.37.0", mission, "naive", loop, TIMEOUT_SECONDS
    )
    with closing(session):
        loop.wait_for_result()
        for command in ("movenorth 1", "movesouth 1") * 14:
            session.send_commands([command])
            observation, reward = loop.wait_for_result()
            expected = engine.step([command])
            mismatch_counts["observations"] += observation["ZPos"] != expected.observation["ZPos"]
            mismatch_counts["rewards"] += reward != expected.rewards[0]
    print(f"Mismatches in 28 steps: {dict(mismatch_counts)}")
    assert mismatch_counts["observations"] > 0 and mismatch_counts["rewards"] > 0
