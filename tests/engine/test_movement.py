"""Player physics, and the continuous, discrete and absolute movement commands."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.games import CHAT, CONTINUOUS, DISCRETE, HUMAN_LEVEL, create_game, draw_block, run_commands
from support.missions import draw_cuboid

from blockstep.engine.voxel.opcodes import VERBS

ABSOLUTE = "<AbsoluteMovementCommands/>"
JUMP_HEIGHTS = [0.42, 0.7532, 1.0013, 1.1661, 1.2492, 1.2522, 1.1768, 1.0244, 0.7967, 0.4952, 0.1213, 0]


def record_heights(game, ticks):
    heights = []
    for _ in range(ticks):
        run_commands(game)
        heights.append(game.pose.y)
    return heights


def measure_top_speed(game, *commands):
    run_commands(game, *commands, ticks=40)
    start_pose = game.pose
    run_commands(game)
    return math.dist(start_pose[:3], game.pose[:3])


def test_jump_follows_minecrafts_trajectory():
    game = create_game(CONTINUOUS)
    game.run_command("jump 1")
    assert record_heights(game, 12) == pytest.approx([4 + height for height in JUMP_HEIGHTS], abs=1e-4)


def test_fall_follows_minecrafts_trajectory():
    game = create_game(ABSOLUTE)
    game.run_command("tpy 20")
    assert record_heights(game, 5) == pytest.approx([20, 19.9216, 19.7664, 19.5358, 19.2315], abs=1e-4)


@pytest.mark.parametrize(
    ("handlers", "commands", "speed"),
    [
        (CONTINUOUS, ["move 1"], 0.2159),
        (CONTINUOUS, ["move 7"], 0.2159),
        (CONTINUOUS, ["move -0.5"], 0.1079),
        (CONTINUOUS, ["move 1", "strafe 1"], 0.2203),
        (CONTINUOUS, ["move 1", "crouch 1"], 0.0648),
        (HUMAN_LEVEL, ["forward 1"], 0.2159),
        (HUMAN_LEVEL, ["forward 1", "sprint 1"], 0.2806),
        (HUMAN_LEVEL, ["forward 1", "back 1"], 0),
    ],
)
def test_top_speeds(handlers, commands, speed):
    assert measure_top_speed(create_game(handlers), *commands) == pytest.approx(speed, abs=1e-4)


@pytest.mark.parametrize(
    ("handlers", "command", "direction"),
    [(CONTINUOUS, "strafe 1", (-1, 0)), (HUMAN_LEVEL, "left 1", (1, 0)), (HUMAN_LEVEL, "back 1", (0, -1))],
)
def test_movement_directions_when_facing_south(handlers, command, direction):
    game = create_game(handlers)
    run_commands(game, command, ticks=5)
    assert (round(game.pose.x - 0.5), round(game.pose.z - 0.5)) == direction


def test_turning_uses_the_mission_turn_speed_and_clamps_pitch():
    game = create_game('<ContinuousMovementCommands turnSpeedDegs="360"/>')
    run_commands(game, "turn 0.5", "pitch 1", ticks=50)
    assert game.pose[3:] == (450, 90)
    assert game.get_stats()["Yaw"] == 90


def test_camera_and_mouse_commands_rotate_the_player():
    game = create_game(HUMAN_LEVEL + "<CameraCommands/>")
    run_commands(game, "camera 10 -20", "moveMouse 100 100 -1")
    assert game.pose[3:] == pytest.approx((-5, -5))
    assert game.selected_slot == 1


@pytest.mark.parametrize(
    ("obstacle", "jump_value", "is_passable"),
    [("stone", 0, False), ("stone", 1, True), ("stone_slab", 0, True), ("fence", 1, False)],
)
def test_obstacles_block_movement_unless_low_enough(obstacle, jump_value, is_passable):
    game = create_game(CONTINUOUS, draw_cuboid(obstacle, -2, 4, 2, 2, 4, 2))
    run_commands(game, "move 1", f"jump {jump_value}", ticks=60)
    assert (game.pose.z > 3) == is_passable
    assert is_passable or game.pose.z == pytest.approx(1.7 if obstacle == "stone" else 2.075)


def test_crouching_stops_at_an_edge():
    game = create_game(CONTINUOUS, draw_block("stone", 0, 9, 0), position=(0.5, 10, 0.5))
    run_commands(game, "crouch 1", "move 1", ticks=60)
    assert game.pose.y == 10 and 1 < game.pose.z < 1.3


def test_walking_into_a_ladder_climbs_it():
    ladder = '<DrawCuboid type="ladder" face="NORTH" x1="0" y1="4" z1="1" x2="0" y2="20" z2="1"/>'
    game = create_game(CONTINUOUS, draw_cuboid("stone", 0, 4, 2, 0, 20, 2), ladder)
    assert measure_top_speed(game, "move 1") == pytest.approx(0.1176, abs=1e-4)
    assert game.pose.y > 7


def test_player_sinks_slowly_in_water_and_swims_up():
    game = create_game(CONTINUOUS, draw_cuboid("water", -3, 4, -3, 3, 30, 3), position=(0.5, 20, 0.5))
    assert measure_top_speed(game) == pytest.approx(0.1, abs=1e-3)
    start_y = game.pose.y
    run_commands(game, "jump 1", ticks=40)
    assert game.pose.y > start_y + 2


def test_ice_is_slippery_and_web_slows_movement():
    def measure_walk_and_slide(*draw_objects):
        game = create_game(HUMAN_LEVEL, *draw_objects)
        run_commands(game, "forward 1", ticks=20)
        release_z = game.pose.z
        run_commands(game, "forward 0", ticks=60)
        return release_z, game.pose.z - release_z

    walk_z, slide_distance = measure_walk_and_slide()
    assert measure_walk_and_slide(draw_cuboid("ice", 0, 3, 0, 0, 3, 30))[1] > 4 * slide_distance
    assert measure_walk_and_slide(draw_cuboid("web", 0, 4, 0, 0, 4, 30))[0] < walk_z / 3


@pytest.mark.parametrize(
    ("commands", "pose"),
    [
        (["movenorth 1"], (0.5, 4, -0.5, 0, 0)),
        (["MoveEast whatever"], (1.5, 4, 0.5, 0, 0)),
        (["move 0.1", "strafe 1"], (-0.5, 4, 1.5, 0, 0)),
        (["turn 1", "move 1"], (-0.5, 4, 0.5, 90, 0)),
        (["turn -1", "move -1", "look 1"], (-0.5, 4, 0.5, 270, 45)),
        (["turn 0", "look 0"], (0.5, 4, 0.5, 0, 0)),
    ],
)
def test_discrete_moves(commands, pose):
    game = create_game(DISCRETE)
    run_commands(game, *commands)
    assert game.pose == pose


@pytest.mark.parametrize("command", ["move 0", "move", "turn 6,1E-05", "turn nan", "fly 1", "", " move 1"])
def test_invalid_discrete_command_is_not_handled(command):
    assert not create_game(DISCRETE).run_command(command)


def test_blocked_discrete_move_is_handled_and_undone():
    game = create_game(DISCRETE, draw_block("stone", 0, 5, 1))
    run_commands(game, "move 1")
    assert game.pose[:3] == (0.5, 4, 0.5)


def test_discrete_move_from_off_centre_is_undone():
    game = create_game(DISCRETE, position=(0, 4, 0))
    run_commands(game, "move 1")
    assert game.pose[:3] == (0, 4, 0)


@pytest.mark.parametrize(
    ("setting", "command"), [("", "jumpsouth 1"), ("", "jumpmove 1"), ('autoJump="true"', "move 1")]
)
def test_jumping_onto_a_block(setting, command):
    game = create_game(f"<DiscreteMovementCommands {setting}/>", draw_block("stone", 0, 4, 1))
    run_commands(game, command)
    assert game.pose[:3] == (0.5, 5, 1.5)


@pytest.mark.parametrize(("auto_fall", "y"), [("true", 4), ("false", 6.7664)])
def test_auto_fall_lands_within_the_command(auto_fall, y):
    handler = f'<DiscreteMovementCommands autoFall="{auto_fall}"/>'
    game = create_game(handler, draw_block("stone", 0, 6, 0), position=(0.5, 7, 0.5))
    run_commands(game, "move 1")
    assert game.pose.y == pytest.approx(y, abs=1e-4)


def test_absolute_commands():
    game = create_game(ABSOLUTE)
    run_commands(game, "tp 7.25 4 -3", "tpx 2", "setYaw 45", "setPitch -10")
    assert game.pose == (2, 4, -3, 45, -10)
    assert not game.run_command("tp 1 2") and not game.run_command("tpx 1e30")


@pytest.mark.parametrize(
    ("list_type", "expected"), [("allow-list", (True, False)), ("deny-list", (False, True))]
)
def test_modifier_list_filters_verbs(list_type, expected):
    modifier_list = f'<ModifierList type="{list_type}"><command>move</command></ModifierList>'
    game = create_game(f"<ContinuousMovementCommands>{modifier_list}</ContinuousMovementCommands>")
    assert (game.run_command("move 1"), game.run_command("turn 1")) == expected


def test_first_accepting_handler_takes_the_command():
    game = create_game(DISCRETE + CONTINUOUS)
    run_commands(game, "move 1", "pitch 1")
    assert game.pose == (0.5, 4, 1.5, 0, 9)
    assert game.run_command("move 0")


def test_spectator_moves_through_walls():
    game = create_game(
        CONTINUOUS, draw_cuboid("stone", 0, 4, 2, 0, 12, 2), position=(0.5, 8, 0.5), mode="Spectator"
    )
    run_commands(game, "move 1", ticks=40)
    assert game.pose.z > 5 and game.pose.y > 7.5 and game.get_stats()["Life"] == 20


def test_double_jump_starts_flight_in_creative_mode():
    game = create_game(CONTINUOUS, mode="Creative")
    for command in ("jump 1", "jump 0", "jump 1"):
        run_commands(game, command, ticks=2)
    run_commands(game, ticks=20)
    run_commands(game, "jump 0", ticks=40)
    assert game.pose.y > 9


ARGUMENT_WORDS = [
    "1",
    "0",
    "-1",
    "1e9",
    "nan",
    "~",
    "~5",
    "@e",
    "@p",
    "@e[c=-1,r=9]",
    "stone",
    "zombie",
    "item",
    "{",
    "0:1",
    "",
]
SLASH_COMMANDS = (
    "setblock fill summon tp kill give clear gamemode difficulty time entitydata replaceitem gamerule"
)
ALL_HANDLERS = (
    DISCRETE + ABSOLUTE + CHAT + HUMAN_LEVEL + "<InventoryCommands/><SimpleCraftCommands/><PlaceCommands/>"
)


@given(st.lists(st.tuples(
    st.sampled_from([*VERBS, *(f"chat /{name}" for name in SLASH_COMMANDS.split())]),
    st.lists(st.sampled_from(ARGUMENT_WORDS) | st.text(max_size=3), max_size=8),
), max_size=30))  # fmt: skip
def test_random_commands_keep_the_pose_finite(commands):
    game = create_game(ALL_HANDLERS, inventory=[("stone", 5)])
    for verb, words in commands:
        game.run_command(" ".join([verb, *words]))
        game.tick()
    assert all(map(math.isfinite, game.pose))
