"""The JSON of the observation handlers, and rendered frames."""

import json

import pytest
from support.games import (
    CHAT,
    DISCRETE,
    NEARBY,
    count_inventory_items,
    create_game,
    create_grid_handler,
    draw_block,
    draw_item,
    draw_mob,
    get_other_entities,
    run_commands,
)

ABSOLUTE = "<AbsoluteMovementCommands/>"
RAY = "<ObservationFromRay/>"


def test_observation_is_empty_without_handlers():
    assert create_game(DISCRETE).observe() == {}


def test_full_stats():
    time = "<Time><StartTime>100</StartTime></Time>"
    game = create_game(DISCRETE + "<ObservationFromFullStats/>", pitch=12.3, conditions=time)
    run_commands(game, "move 1")
    assert json.loads(json.dumps(game.observe())) == {
        "DistanceTravelled": 100, "TimeAlive": 2, "MobsKilled": 0, "PlayersKilled": 0, "DamageTaken": 0,
        "DamageDealt": 0, "Life": 20, "Score": 0, "Food": 20, "XP": 0, "IsAlive": True, "Air": 300,
        "Name": "Ada", "XPos": 0.5, "YPos": 4, "ZPos": 1.5, "Pitch": 12.3, "Yaw": 0, "WorldTime": 102,
        "TotalTime": 2,
    }  # fmt: skip


def test_grid_is_ordered_by_x_then_z_then_y_relative_to_the_feet():
    draw_objects = (
        draw_block("gold_block", -4, 3, -8),
        draw_block("log", -5, 3, -7),
        draw_block("wool", -5, 4, -7),
    )
    game = create_game(
        create_grid_handler((0, -1, 0), (1, 0, 1), absolute=False),
        *draw_objects,
        position=(-4.5, 4, -7.5),
        yaw=90,
    )
    assert game.observe()["grid"] == ["grass", "gold_block", "log", "grass", "air", "air", "wool", "air"]


def test_nearby_entities():
    ranges = """<ObservationFromNearbyEntities><Range name="close" xrange="3" yrange="3" zrange="3"/>
        <Range name="far" xrange="9" yrange="9" zrange="9" update_frequency="2"/>
        </ObservationFromNearbyEntities>"""
    game = create_game(ranges, draw_item("wool", 0, 4, 3, 'colour="RED"'), draw_mob("Pig", 2, 4, 2))
    observation = game.observe()
    assert [(entity["name"], entity["life"]) for entity in observation.pop("close")] == [
        ("Ada", 20),
        ("Pig", 10),
    ]
    assert observation == {}
    run_commands(game)
    far_entities = game.observe()["far"]
    assert (
        far_entities[1]["name"],
        far_entities[1]["colour"],
        far_entities[1]["quantity"],
        far_entities[1]["z"],
    ) == ("wool", "RED", 1, 3.5)
    assert len({entity["id"] for entity in far_entities}) == 3


def test_ray_hits_blocks_and_mobs_or_misses():
    game = create_game(
        ABSOLUTE + RAY,
        '<DrawBlock type="wool" colour="RED" x="0" y="5" z="9"/>',
        draw_mob("Villager", 3, 4, 0.5),
    )
    assert game.observe()["LineOfSight"] == {
        "hitType": "block", "type": "wool", "colour": "RED", "x": 0.5, "y": pytest.approx(5.62), "z": 9,
        "inRange": False, "distance": 8.5,
    }  # fmt: skip
    run_commands(game, "setYaw -90")
    observation = game.observe()["LineOfSight"]
    assert (observation["hitType"], observation["type"], observation["inRange"]) == (
        "entity",
        "Villager",
        True,
    )
    run_commands(game, "setPitch -45")
    assert game.observe() == {}


def test_inventory_and_hotbar():
    observation = create_game(
        "<ObservationFromFullInventory/><ObservationFromHotBar/>", inventory=["bow", ("planks", 5)]
    ).observe()
    assert (observation["InventorySlot_1_item"], observation["InventorySlot_1_size"]) == ("planks", 5)
    assert (observation["InventorySlot_1_variant"], observation["InventorySlot_40_item"]) == ("oak", "air")
    assert (observation["Hotbar_0_item"], observation["Hotbar_8_size"], observation["currentItemIndex"]) == (
        "bow",
        0,
        0,
    )
    assert "Hotbar_9_item" not in observation and observation["inventoriesAvailable"] == [
        {"name": "inventory", "size": 41}
    ]


def test_recent_commands_and_chat_are_reported_once():
    game = create_game(DISCRETE + CHAT + "<ObservationFromRecentCommands/><ObservationFromChat/>")
    game.run_command("fly 1")
    run_commands(game, "MOVE 1", "attack", "chat Hello")
    assert game.observe() == {
        "CommandsSinceLastObservation": ["move 1", "attack ", "chat Hello"],
        "Chat": ["<Ada> Hello"],
    }
    assert game.observe() == {}


def test_distance_and_cell():
    marker = '<ObservationFromDistance><Marker name="Home" x="3.25" y="8" z="-2"/></ObservationFromDistance>'
    game = create_game(marker + "<ObservationFromDiscreteCell/>", position=(0.25, 4, -2))
    assert game.observe() == {"distanceFromHome": 5, "cell": "(0,-2)"}


def test_subgoals_are_reported_in_order():
    points = '<Point x="0.5" y="4" z="1.5" description="a"/><Point x="-5" y="4" z="1.5" description="b"/>'
    game = create_game(
        f"{DISCRETE}<ObservationFromSubgoalPositionList>{points}</ObservationFromSubgoalPositionList>"
    )
    assert (game.observe()["yawDelta"], game.observe()["nextSubgoal"]["description"]) == (0, "a")
    run_commands(game, "move 1")
    assert (game.observe()["yawDelta"], game.observe()["nextSubgoal"]["description"]) == (0.5, "b")


def test_malmo_compass_requires_a_compass_item():
    assert create_game("<ObservationFromCompass/>").observe() == {"set": False}
    game = create_game(ABSOLUTE + "<ObservationFromCompass/>", inventory=["compass"])
    run_commands(game, "tp 3 4 4")
    assert (game.observe()["relative-x"], game.observe()["distance"]) == (-3, 5)


def test_minerl_compass_angle_converges_to_the_target():
    game = create_game(ABSOLUTE + "<CameraCommands/><ObservationFromCompass/>", inventory=["compass"])
    run_commands(game, "tp 10 4 0")
    assert abs(game.observe()["compassAngle"]) < 45
    run_commands(game, ticks=100)
    assert game.observe()["compassAngle"] == pytest.approx(90, abs=0.01)


def test_frames_reflect_changes_to_the_world():
    video = '<VideoProducer want_depth="true"><Width>32</Width><Height>24</Height></VideoProducer>'
    game = create_game(CHAT + video)
    empty_frame = game.render_frame()
    assert empty_frame.shape == (24, 32, 4) and game.render_frame(8, 6).shape == (6, 8, 4)
    run_commands(game, "chat /summon villager 0 4 3 {NoAI:1}")
    assert (game.render_frame()[14, 16, :3] != empty_frame[14, 16, :3]).any()
    run_commands(game, "chat /fill -5 4 2 5 9 2 redstone_block")
    assert game.render_frame()[12, 16, :3].argmax() == 0 and game.render_depth(8, 6)[3, 4] == pytest.approx(
        1.5, abs=0.01
    )


@pytest.mark.parametrize(("generator", "is_reused"), [("", True), ('forceReset="true"', False)])
def test_reused_world_keeps_its_blocks_entities_and_statistics(generator, is_reused):
    handlers = CHAT + NEARBY + create_grid_handler((2, 4, 2), (2, 4, 2))
    first = create_game(
        handlers, draw_mob("Pig", 5.5, 4, 5.5), draw_mob("Cow", 9.5, 4, 9.5), inventory=["bow"]
    )
    run_commands(first, "chat /setblock 2 4 2 log")
    second = create_game(
        handlers, draw_block("air", 9, 4, 9), previous=first, generator=f"<FlatWorldGenerator {generator}/>"
    )
    remaining = (
        second.observe()["grid"],
        [entity["name"] for entity in get_other_entities(second)],
        count_inventory_items(second),
        second.get_stats()["TotalTime"],
    )
    assert remaining == ((["log"], ["Pig"], {"bow": 1}, 3) if is_reused else (["air"], [], {}, 1))
