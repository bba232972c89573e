"""Comparisons of the engine with recordings of real Minecraft."""

import itertools
import math

import pytest
from support.games import CONTINUOUS, create_game, run_commands

from blockstep.engine.voxel.game import Game
from blockstep.mission_xml.reader import parse_mission
from blockstep.recordings.reader import Recording


def get_positions(recording):
    return [
        (observation["XPos"], observation["YPos"], observation["ZPos"])
        for _, observation in recording.observations()
        if "XPos" in observation
    ]


def remove_repeats(values):
    return [value for value, _ in itertools.groupby(values)]


@pytest.mark.parametrize("ticks", [1, 3])
@pytest.mark.parametrize(
    ("name", "has_ending"),
    [
        ("cliff_goal_031", True),
        ("cliff_lava_031", True),
        ("cliff_interrupted_031", False),
        ("dungeon_goal_036", True),
    ],
)
def test_recorded_commands_reproduce_positions_rewards_and_ending(shared, name, has_ending, ticks):
    recording = Recording(shared / f"recordings/wild/{name}.tgz")
    game = Game(parse_mission(recording.mission_init), seed=0)
    game.tick()
    positions = []
    step_rewards = []
    for _, command in recording.commands():
        positions.append(game.pose[:3])  # before the move, since the last position is never observed
        step_rewards.append({0: run_commands(game, command, ticks=ticks)})
    assert remove_repeats(positions) == remove_repeats(get_positions(recording))
    assert step_rewards == [rewards for _, rewards in recording.rewards()]
    assert bool(game.ending) == has_ending
    assert recording.ending in (None, game.ending)


def test_walking_speed_matches_the_recording(shared):
    recorded = remove_repeats(get_positions(Recording(shared / "recordings/wild/walk_turn_036.tgz")))
    game = create_game(CONTINUOUS)
    run_commands(game, "move 1", ticks=16)
    start_position = game.pose[:3]
    run_commands(game)
    assert math.dist(start_position, game.pose[:3]) == pytest.approx(math.dist(*recorded[15:17]), abs=0.001)


def test_turning_jump_from_rest_follows_the_recorded_path(shared):
    recording = Recording(shared / "recordings/wild/walk_jump_037.tgz")
    recorded = remove_repeats(
        [observation[key] for key in ("XPos", "YPos", "ZPos", "Yaw")]
        for _, observation in recording.observations()
    )
    start = next(
        index
        for index in range(len(recorded))
        if recorded[index + 1][1] - recorded[index][1] == pytest.approx(0.42)
    )
    x, ground_y, z, _ = recorded[start]
    game = create_game(CONTINUOUS + "<AbsoluteMovementCommands/>", position=(x, 4, z))
    for x, y, z, yaw in recorded[start + 1 : start + 9]:  # until it lands on an unrecorded block
        run_commands(game, "move 1", "jump 1", f"setYaw {yaw}")
        assert game.pose[:3] == pytest.approx((x, y - ground_y + 4, z), abs=0.001)


def test_ray_hit_matches_the_recording(shared):
    recording = Recording(shared / "recordings/wild/turn_inventory_ray_037.tgz")
    recorded = next(
        observation
        for _, observation in recording.observations()
        if "XPos" in observation and "LineOfSight" in observation
    )
    game = create_game(
        "<ObservationFromRay/>",
        position=(recorded["XPos"], 4, recorded["ZPos"]),
        yaw=recorded["Yaw"],
        pitch=recorded["Pitch"],
    )
    for key in ("x", "z", "distance", "inRange"):
        assert game.observe()["LineOfSight"][key] == pytest.approx(recorded["LineOfSight"][key], abs=1e-6)
