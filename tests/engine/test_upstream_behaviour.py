"""The engine matches the source code of Malmo's and MineRL's handlers, including their defects."""

import pytest
from support.games import (
    CHAT,
    CONTINUOUS,
    DISCRETE,
    NEARBY,
    count_inventory_items,
    create_flat_xml,
    create_game,
    create_grid_handler,
    draw_block,
    draw_item,
    get_other_entities,
    run_commands,
)
from support.missions import create_mission_xml

from blockstep.engine.voxel.game import Game
from blockstep.engine.voxel.rng import JavaRandom
from blockstep.engine.voxel.rules.table import is_minerl
from blockstep.engine.voxel.world.maze_layout import MazeLayout
from blockstep.mission_xml.elements.decorators import MazeDecorator
from blockstep.mission_xml.elements.rewards import RewardForPossessingItem, RewardItem
from blockstep.mission_xml.model import AgentSection, Mission
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.writer import write_mission

CAMERA, PLACE = "<CameraCommands/>", "<PlaceCommands/>"
COMMAND_COST = '<RewardForSendingCommand reward="-1"/>'
POSSESSION_REWARD = (
    '<RewardForPossessingItem {}><Item type="coal" amount="1" reward="1"/></RewardForPossessingItem>'
)
MAZE = """<MazeDecorator><Seed>1</Seed><SizeAndPosition width="4" length="3" yOrigin="3"/>
    <StartBlock/><EndBlock/><PathBlock/><FloorBlock/><GapBlock/><GapProbability>0.6</GapProbability>
    <AllowDiagonalMovement>false</AllowDiagonalMovement></MazeDecorator>"""


def create_inventory_xml(attributes):
    return f"<Inventory><InventoryObject {attributes}/></Inventory>"


@pytest.mark.parametrize(("spelling", "expected"), [('sparse="false"', 2), ('Sparse="false"', 1)])
def test_case_of_sparse_attribute_selects_the_possession_rules(spelling, expected):
    game = create_game(
        DISCRETE + POSSESSION_REWARD.format(spelling), draw_item("coal", 0, 4, 2), draw_item("coal", 0, 4, 4)
    )
    assert sum(run_commands(game, "movesouth 1", ticks=2) for _ in range(4)) == expected


@pytest.mark.parametrize(
    "xml_arguments",
    [
        {"handlers": POSSESSION_REWARD.format('sparse="true"')},
        {"handlers": POSSESSION_REWARD.format('excludeLoops="true"')},
        {"start": create_inventory_xml('slot="0" type="dirt" metadata="0"')},
        {"start": "<BreakSpeedMultiplier>1</BreakSpeedMultiplier>"},
    ],
)
def test_minerl_only_xml_selects_minerl_rules_after_a_round_trip(xml_arguments):
    mission = parse_mission(create_mission_xml(**xml_arguments))
    assert is_minerl(mission) and is_minerl(parse_mission(write_mission(mission, "minerl")))


@pytest.mark.parametrize("exclude_loops", [False, True])
def test_minerl_only_value_selects_minerl_rules_without_source_text(exclude_loops):
    handler = RewardForPossessingItem(
        items=(RewardItem(type=("coal",), reward=1),), exclude_loops=exclude_loops
    )
    assert is_minerl(Mission(agents=(AgentSection(handlers=(handler,)),))) != exclude_loops


@pytest.mark.parametrize(("ms_per_tick", "expected"), [(50, 10), (10, 2)])
def test_cooldown_is_wall_clock_time(ms_per_tick, expected):
    reward = '<Block type="grass" reward="1" behaviour="oncePerTimeSpan" cooldownInMs="200"/>'
    xml = create_flat_xml(f"<RewardForTouchingBlockType>{reward}</RewardForTouchingBlockType>")
    settings = f"</About><ModSettings><MsPerTick>{ms_per_tick}</MsPerTick></ModSettings>"
    game = Game(parse_mission(xml.replace("</About>", settings)), 0)
    assert run_commands(game, ticks={50: 50, 10: 42}[ms_per_tick]) == expected


def test_maze_with_equal_start_and_end_routes_via_the_first_open_neighbour():
    maze = parse_mission(create_mission_xml(MAZE)).find(MazeDecorator)
    layouts = [MazeLayout(maze, JavaRandom(seed * 7919)) for seed in range(100)]
    loops = [layout for layout in layouts if layout.start == layout.end]
    assert len(loops) >= 3
    for layout in loops:
        z, x = divmod(start := layout.start, 4)
        sides = ((start - 1, x > 0), (start + 1, x < 3), (start - 4, z > 0), (start + 4, z < 2))
        neighbour = next(cell for cell, exists in sides if exists and layout.passable[cell])
        assert layout.route == [start, neighbour, start]
        assert layout.find_subgoals(has_walls=False) == [start, start]
        assert start not in layout.sample_waypoints(12) and layout.passable.sum() == 5


@pytest.mark.parametrize(("handlers", "expected"), [(DISCRETE, 90), (DISCRETE + CONTINUOUS, 45)])
def test_only_the_continuous_handler_clamps_a_discrete_look(handlers, expected):
    game = create_game(handlers)
    for command in ("look 1", "look 1", "look 1", "look -1"):
        run_commands(game, command)
    assert game.pose.pitch == expected


@pytest.mark.parametrize(("command", "expected"), [("place wool", "WHITE"), ("use 1", "BLUE")])
def test_place_loses_the_colour_and_discrete_use_keeps_it(command, expected):
    inventory = create_inventory_xml('slot="0" type="wool" colour="BLUE"')
    game = create_game(
        PLACE + DISCRETE + "<ObservationFromRay/>", draw_block("log", 0, 5, 3), start=inventory
    )
    run_commands(game, command)
    assert game.observe()["LineOfSight"]["colour"] == expected and not count_inventory_items(game)


@pytest.mark.parametrize(("handlers", "is_handled"), [(PLACE, False), (PLACE + CAMERA, True)])
def test_only_minerl_handles_place_without_the_item(handlers, is_handled):
    game = create_game(handlers + COMMAND_COST)
    assert (game.run_command("place sand"), run_commands(game)) == (is_handled, -is_handled)


@pytest.mark.parametrize(
    ("handlers", "command", "expected"),
    [
        (DISCRETE, "use 1", ["stone", "vine"]),
        (PLACE, "place stone", ["stone", "vine"]),
        (CONTINUOUS, "use 1", ["air", "stone"]),
    ],
)
def test_only_the_use_key_replaces_its_target(handlers, command, expected):
    game = create_game(
        handlers + create_grid_handler((0, 5, 2), (0, 5, 3)), draw_block("vine", 0, 5, 3), inventory=["stone"]
    )
    run_commands(game, command)
    assert game.observe()["grid"] == expected


def test_minerl_counts_a_single_compass_as_slot_0():
    game = create_game(
        CAMERA + "<InventoryCommands/><ObservationFromCompass/>",
        start=create_inventory_xml('slot="4" type="compass"'),
    )
    assert game.observe()["hasMainHandCompass"]
    run_commands(game, "hotbar.5 1", "hotbar.5 0")
    assert not game.observe()["hasMainHandCompass"]


@pytest.mark.parametrize(("handlers", "has_colour"), [("", True), (CAMERA, False)])
def test_only_malmo_reports_the_colour_of_a_flat_slot(handlers, has_colour):
    game = create_game(
        handlers + "<ObservationFromHotBar/><ObservationFromFullInventory/>", inventory=["wool"]
    )
    assert [key in game.observe() for key in ("Hotbar_0_colour", "InventorySlot_0_colour")] == [
        has_colour
    ] * 2


def test_pause_counts_as_a_command():
    assert run_commands(create_game("<PauseCommand/>" + COMMAND_COST), "pause 1") == -1


def test_give_drops_excess_items():
    game = create_game(CHAT + NEARBY, inventory=["stick"] * 36)
    run_commands(game, "chat /give @p coal 3")
    assert [(entity["name"], entity["quantity"]) for entity in get_other_entities(game)] == [("coal", 3)]
