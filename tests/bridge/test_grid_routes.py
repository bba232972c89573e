"""The grid tasks' engine envs, compared with their client envs on servers that inject delays and races.

For the full run, set ROUTE_SEEDS=100.
"""

import os
import random
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest
from gymnasium.utils.env_checker import data_equivalence
from support.embedded_servers import get_server_port
from support.grid_policies import NearestDiamondPolicy

from blockstep.bridge.clients import create_client
from blockstep.bridge.drivers.handlers import merge_handlers
from blockstep.mission_xml.elements.observations import ObservationFromNearbyEntities, Range
from blockstep.mission_xml.model import ModSettings
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.writer import write_mission
from blockstep.tasks.client import ClientError
from blockstep.tasks.registry import find_task

SEED_COUNT = int(os.environ.get("ROUTE_SEEDS", 0))
MAX_MOVES = 14  # per episode on each driver, unless ROUTE_SEEDS is set
ROOMS = ("simple", "complex", "dojo-diamond", "dojo-zombie", "dojo-explore")


class MobObservingClient:
    """A client wrapper that uses the shortest tick, and also observes the positions of mobs."""

    def __init__(self, client):
        self._client = client
        self.step = client.step
        self.close = client.close

    def start(self, mission, seed):
        mobs = ObservationFromNearbyEntities(ranges=(Range(name="mobs", xrange=99, yrange=9, zrange=99),))
        mission = replace(merge_handlers(mission, mobs), mod_settings=ModSettings(ms_per_tick=1))
        return self._client.start(mission, seed)


def get_zombie_positions(entities):
    return {
        entity["name"]: (entity["x"], entity["z"])
        for entity in entities
        if entity["name"].startswith("zombie")
    }


def compare_envs(task, url, seeds, max_moves=None):
    """Assert that both envs agree, and count the moves and endings. The policy is random for odd seeds."""
    engine_env = task.single_env()
    counts = Counter()
    with closing(task.client_env(MobObservingClient(create_client(url)))) as client_env:
        for seed in seeds:
            assert data_equivalence(client_env.reset(seed=seed), engine_env.reset(seed=seed), exact=True), (
                seed
            )
            rng = random.Random(seed)
            greedy_policy = NearestDiamondPolicy(task, seed)
            for move in range(max_moves or task.config.max_moves):
                action = (
                    rng.randrange(5) if seed % 2 or not task.config.diamond_count else greedy_policy.act()
                )
                assert data_equivalence(client_env.step(action), engine_env.step(action), exact=True), (
                    seed,
                    move,
                )
                actual, expected = client_env.get_client_step(), engine_env.get_client_step()
                assert (actual.rewards, actual.ending) == (expected.rewards, expected.ending)
                for key in ("XPos", "ZPos", "Yaw", "Pitch", "entities"):
                    assert actual.observation[key] == expected.observation[key], (seed, move, key)
                assert get_zombie_positions(actual.observation["mobs"]) == get_zombie_positions(
                    expected.observation["entities"]
                )
                counts["moves"] += 1
                if expected.ending:
                    counts[expected.ending.description] += 1
                    break
    return counts


@pytest.mark.parametrize("driver", ["malmo", "minerl"])
@pytest.mark.parametrize("name", ROOMS)
def test_room_on_a_driver_matches_the_engine_env(name, driver):
    url = f"{driver}://127.0.0.1:{get_server_port(f'faulty-{driver}')}"
    counts = compare_envs(find_task(name), url, range(SEED_COUNT or 1), None if SEED_COUNT else MAX_MOVES)
    print(f"{name} through {driver}: {dict(counts)}")
    assert counts["moves"] > 2


def test_every_room_ending_matches_on_the_embedded_client():
    counts = compare_envs(find_task("complex"), "embedded", range(24))
    counts += compare_envs(find_task("dojo-explore", {"setting": "simple"}), "embedded", [0])
    assert counts.keys() == {"moves", "caught", "lava", "all_diamonds", "out_of_moves"}


def test_flipped_maps_of_several_sizes_match_on_the_embedded_client(tmp_path):
    (tmp_path / "wide.txt").write_text("0000000\n0120000\n0000010\n")
    (tmp_path / "tall.txt").write_text("0000\n0020\n0000\n0100\n0000\n")
    options = {"maps": tmp_path, "flip_maps": True, "zombies": 3, "all_chase": True}
    assert compare_envs(find_task("complex", options), "embedded", range(12))["moves"] > 24


def test_blocks_and_pose_are_read_from_the_client():
    task = find_task("dojo-explore", {"setting": "simple"})
    client = create_client("embedded")
    with closing(task.client_env(client)) as env:
        env.reset(seed=0)
        client.step(["chat /setblock 1 3 0 diamond_block", "chat /tp @p 0.5 4 0.5"])
        observation, *_ = env.step(0)
        assert observation[task.layers.index("diamonds")].nonzero() == ([4], [5])
        client.step(["chat /tp @p -9.5 3 0.5"])
        with pytest.raises(ClientError, match="outside the grid"):
            env.step(0)


@pytest.mark.parametrize(
    "options", [{}, {"size": "12x9", "lava": 5, "walls": 3}], ids=["default", "obstacles"]
)
def test_dungeon_mission_matches_the_engine_env(options):
    """Covers the client env, and the standalone mission, whose own handlers reward and end the episode."""
    task = find_task("dungeon", options)
    engine_env = task.single_env()
    client_env = task.client_env(create_client("embedded"))
    standalone_client = create_client("embedded")
    endings = set()
    for seed in range(200):
        _, info = reset_result = engine_env.reset(seed=seed)
        assert data_equivalence(client_env.reset(seed=seed), reset_result, exact=True), seed
        standalone_client.start(parse_mission(write_mission(task.mission(seed))), seed)
        rng = random.Random(seed)
        distances = task.compute_goal_distances(seed)
        ending = None
        while not ending:
            row, column = divmod(info["state"], distances.shape[1])
            neighbours = ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1))
            neighbour_distances = [distances[cell] for cell in neighbours]
            is_random = rng.random() < seed % 3 / 2
            action = rng.randrange(4) if is_random else neighbour_distances.index(distances[row, column] - 1)
            *_, info = step = engine_env.step(action)
            assert data_equivalence(client_env.step(action), step, exact=True), seed
            expected = engine_env.get_client_step()
            actual = standalone_client.step(task.commands(action))
            assert actual.rewards == expected.rewards, seed
            assert all(actual.observation[key] == expected.observation[key] for key in ("XPos", "ZPos"))
            ending = expected.ending and expected.ending.description
            assert (actual.ending and actual.ending.description) == ending
        endings.add(ending)
    assert endings >= {"lapis_block", "red_sandstone", "out_of_moves", *(["lava"] if options else [])}
