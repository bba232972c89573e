"""Tests that each diagnostic is reported at the right line, and only if the mission meets its condition."""

import json

import pytest
from support.missions import (
    HANDLERS_LINE,
    SERVER_LINE,
    START_LINE,
    create_drawing,
    create_mission_xml,
    draw_cuboid,
)

from blockstep.engine.voxel.content.blocks import BLOCK_TYPES, get_drop
from blockstep.launch.commands import check as check_command
from blockstep.mission_xml.check import check_file, check_source, find_warnings
from blockstep.mission_xml.diagnostics.block_states import ALLOWED_FACES
from blockstep.mission_xml.diagnostics.contents import MissionContents
from blockstep.mission_xml.reader import parse_mission, read_mission

DISCRETE = "<DiscreteMovementCommands/>"
CONTINUOUS = "<ContinuousMovementCommands/>"
CAMERA = "<CameraCommands/>"
CRAFT = "<SimpleCraftCommands/>"
HOTBAR = "<InventoryCommands/>"
TELEPORT = "<AbsoluteMovementCommands/>"
INVENTORY = "<ObservationFromFullInventory/>"
STATS = "<ObservationFromFullStats/>"
EQUIPPED = "<ObservationFromEquippedItem/>"
PLACEMENT = '<Placement x="0.5" y="4" z="0.5"/>'
COAL = create_drawing('<DrawItem type="coal" x="0" y="4" z="3"/>')


@pytest.fixture(autouse=True)
def unset_schema_path(monkeypatch):
    monkeypatch.delenv("MALMO_XSD_PATH", raising=False)


def draw_block(name, attributes="", y=4):
    return create_drawing(f'<DrawBlock type="{name}" x="0" y="{y}" z="0" {attributes}/>')


def create_inventory(*names, first_slot=0):
    items = (f'<InventoryItem slot="{slot}" type="{name}"/>' for slot, name in enumerate(names, first_slot))
    return f"<Inventory>{''.join(items)}</Inventory>"


def create_item_handler(tag, name="coal"):
    reward = 'reward="1"' if tag.startswith("Reward") else ""
    return f'<{tag}><Item type="{name}" {reward}/></{tag}>'


def animate_stone(formula):
    motion = f"<Parametric><x>0</x><y>4</y><z>{formula}</z></Parametric>"
    return f"<AnimationDecorator>{motion}{draw_block('stone')}</AnimationDecorator>"


def create_maze(gap_probability=0.2, path='type="stone"'):
    return (
        '<MazeDecorator><Seed>1</Seed><SizeAndPosition width="4" length="4"/><StartBlock/><EndBlock/>'
        f"<PathBlock {path}/><FloorBlock/><GapBlock/><GapProbability>{gap_probability}</GapProbability>"
        "<AllowDiagonalMovement>false</AllowDiagonalMovement></MazeDecorator>"
    )


def create_ranges(*periods):
    size = 'xrange="1" yrange="1" zrange="1"'
    ranges = (f'<Range name="r{period}" {size} update_frequency="{period}"/>' for period in periods)
    return f"<ObservationFromNearbyEntities>{''.join(ranges)}</ObservationFromNearbyEntities>"


def create_deny_list(tag, verb):
    return f'<{tag}><ModifierList type="deny-list"><command>{verb}</command></ModifierList></{tag}>'


def create_touch_reward(behaviour):
    block = f'<Block type="grass" reward="1" behaviour="{behaviour}"/>'
    return f"<RewardForTouchingBlockType>{block}</RewardForTouchingBlockType>"


def find_diagnostics(text, **parts):
    report = check_source(create_mission_xml(**parts))
    assert report.is_valid, report.problems
    return [problem for problem in report.problems + report.notes if text in problem.text]


POSSESSING = create_item_handler("RewardForPossessingItem")
COLLECTING = create_item_handler("RewardForCollectingItem")
ORE = draw_block("coal_ore")
# Text of the message, its line, a mission with the condition, and a change that removes the condition.
DIFFERENCES = [
    ("no Placement", SERVER_LINE, {"server": create_maze()}, {"start": PLACEMENT}),
    ("two open cells", SERVER_LINE, {"server": create_maze(0.9)}, {"server": create_maze(0.8)}),
    ("opens a screen", HANDLERS_LINE, {"handlers": "<HumanLevelCommands/>"},
     {"handlers": create_deny_list("HumanLevelCommands", "inventory")}),
    ("discrete `attack`", HANDLERS_LINE, {"server": ORE, "handlers": DISCRETE + POSSESSING},
     {"server": COAL}),
    ("discrete `attack`", HANDLERS_LINE, {"server": ORE, "handlers": DISCRETE + POSSESSING},
     {"handlers": CONTINUOUS + DISCRETE + POSSESSING}),
    ("wall clock", HANDLERS_LINE, {"handlers": create_touch_reward("oncePerTimeSpan")},
     {"handlers": create_touch_reward("constant")}),
    ('type="leaves"', SERVER_LINE,
     {"server": draw_block("leaves2") + draw_block("leaves2", 'variant="birch"')},
     {"server": draw_block("leaves2", 'variant="acacia"')}),
    ('type="log2"', SERVER_LINE, {"server": create_maze(path='type="stone log" variant="oak dark_oak"')},
     {"server": create_maze(path='type="planks" variant="dark_oak"')}),
    ("torch DOWN", SERVER_LINE, {"server": draw_block("torch", 'face="DOWN"')},
     {"server": draw_block("torch", 'face="UP"')}),
    ("at least twice", HANDLERS_LINE, {"handlers": CRAFT + POSSESSING},
     {"handlers": CRAFT + CAMERA + POSSESSING}),
    ("shapeless", HANDLERS_LINE, {"handlers": CRAFT + create_item_handler("RewardForCraftingItem", "stick")},
     {"handlers": CRAFT + create_item_handler("AgentQuitFromPossessingItem", "log")}),
    ("parentheses", SERVER_LINE, {"server": animate_stone("t % -2")}, {"server": animate_stone("t%(-2)")}),
    ("parentheses", SERVER_LINE, {"server": animate_stone("1+sin-t")},
     {"server": animate_stone("sin(-t)")}),
    ("at t = 0", SERVER_LINE, {"server": animate_stone("5%(t+0.4)")}, {"server": animate_stone("5%(t+1)")}),
    ("later frame", SERVER_LINE, {"server": animate_stone("5%(t-30)")},
     {"server": animate_stone("5%(t-30)") + '<ServerQuitFromTimeUp timeLimitMs="1000"/>'}),
    ("infinite", SERVER_LINE, {"server": animate_stone("1/t")}, {"server": animate_stone("rand/(t+1)")}),
    ("earlier name", HANDLERS_LINE, {"handlers": create_ranges(4, 1)}, {"handlers": create_ranges(1, 4)}),
    ("earlier name", HANDLERS_LINE, {"handlers": create_ranges(2, 3)}, {"handlers": create_ranges(2, 6)}),
    ("mainhand", HANDLERS_LINE, {"handlers": EQUIPPED + COLLECTING, "server": COAL}, {"server": ""}),
    ("selected slot", HANDLERS_LINE,
     {"handlers": "<PlaceCommands/>", "start": create_inventory("coal", "sand")},
     {"start": create_inventory("sand", "coal")}),
    ("every attempt", HANDLERS_LINE,
     {"server": COAL, "handlers": COLLECTING, "start": create_inventory(*["bone"] * 36)},
     {"start": create_inventory(*["bone"] * 35)}),
    ("ignores the ModifierList", HANDLERS_LINE, {"handlers": create_deny_list("EquipCommands", "equip")},
     {"handlers": "<EquipCommands/>"}),
    ("does not pause", HANDLERS_LINE, {"handlers": "<PauseCommand/>"}, {"handlers": CAMERA}),
    ("XP and Score", SERVER_LINE,
     {"server": ORE, "handlers": CONTINUOUS + STATS, "start": create_inventory("iron_pickaxe")},
     {"start": ""}),
    ("derive no action", HANDLERS_LINE, {"server": COAL, "handlers": CONTINUOUS + HOTBAR}, {"server": ""}),
    ("derive no action", HANDLERS_LINE, {"handlers": CONTINUOUS + HOTBAR + CRAFT},
     {"handlers": CONTINUOUS + CRAFT}),
    ("no wool from sheep", START_LINE, {"start": create_inventory("shears"), "handlers": CONTINUOUS},
     {"handlers": ""}),
    ("thrown", START_LINE, {"start": create_inventory("egg"), "handlers": CONTINUOUS},
     {"handlers": DISCRETE}),
    ("thrown", START_LINE, {"start": create_inventory("snowball")}, {"start": create_inventory("bone")}),
    ("not a fuel", START_LINE, {"start": create_inventory("wooden_axe"), "handlers": CRAFT},
     {"handlers": ""}),
    ("not a fuel", START_LINE, {"start": create_inventory("lava_bucket"), "handlers": CRAFT},
     {"start": create_inventory("wooden_slab")}),
    ("wear out", START_LINE, {"start": create_inventory("iron_boots", first_slot=36)}, {"mode": "Creative"}),
    ("It suffocates", SERVER_LINE, {"server": draw_block("leaves"), "handlers": TELEPORT},
     {"handlers": DISCRETE}),
    ("not suffocate", SERVER_LINE, {"server": draw_block("barrier", y=5), "start": PLACEMENT},
     {"server": draw_block("barrier", y=5) + create_drawing(draw_cuboid("air", -1, 4, -1, 1, 6, 1))}),
    ("flint", SERVER_LINE, {"server": draw_block("gravel"), "handlers": DISCRETE + INVENTORY},
     {"handlers": create_deny_list("DiscreteMovementCommands", "attack") + INVENTORY}),
    ("at random", SERVER_LINE, {"server": draw_block("glowstone"), "handlers": CONTINUOUS + INVENTORY},
     {"handlers": CONTINUOUS}),
    ("decay", SERVER_LINE, {"server": draw_block("leaves")},
     {"server": draw_block("leaves") + draw_block("log", y=5)}),
    ("no wool", SERVER_LINE, {"server": create_drawing('<DrawEntity type="Sheep" x="0" y="4" z="2"/>')},
     {"server": COAL}),
    ("villagers", SERVER_LINE, {"server": create_drawing('<DrawEntity type="Husk" x="0" y="4" z="2"/>')},
     {"server": COAL}),
    *((word, HANDLERS_LINE, {"handlers": "<ChatCommands/>"}, {"handlers": ""})
      for word in ("/effect", "destroy", "Passengers")),
]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "line", "parts", "change"), DIFFERENCES, ids=[case[0] for case in DIFFERENCES]
)
def test_difference_is_reported_only_where_it_applies(text, line, parts, change):
    (problem,) = find_diagnostics(text, **parts)
    assert (problem.severity, problem.line) == ("approximate", line)
    assert not find_diagnostics(text, **parts | change)


def test_handler_that_crashes_minerl_removes_that_dialect():
    report = check_source(create_mission_xml(handlers=COLLECTING))
    (note,) = report.notes
    assert (report.engine_support, note.severity, note.clients) == ("exact", "warning", ("minerl",))
    assert "malmo" in report.dialects and "minerl" not in report.dialects
    assert check_source(create_mission_xml(handlers=COLLECTING + CAMERA)).engine_support == "approximate"


@pytest.mark.parametrize(
    ("x", "z", "parts", "is_expected"),
    [
        (0, 0, {}, True),
        (-2.5, 3, {}, True),
        (0.52, 0.5, {}, True),
        (-2.5, 0.505, {}, False),
        (0, 0, {"server": create_maze()}, False),
        (0, 0, {"handlers": CONTINUOUS}, False),
    ],
)
def test_off_centre_start_warns(x, z, parts, is_expected):
    parts = {"start": f'<Placement x="{x}" y="4" z="{z}"/>', "handlers": DISCRETE} | parts
    problems = [(problem.severity, problem.line) for problem in find_diagnostics("off centre", **parts)]
    assert problems == [("warning", START_LINE)] * is_expected


@pytest.mark.parametrize("yaw", [-360, -270, -180, -90, -46, -45, -10, 0, 270])
def test_yaw_below_minus_45_warns(yaw):
    start = f'<Placement x="0.5" y="4" z="0.5" yaw="{yaw}"/>'
    assert len(find_diagnostics(f'yaw="{yaw % 360}"', start=start, handlers=DISCRETE)) == (yaw < -45)
    assert not find_diagnostics("yaw", start=start, handlers=CONTINUOUS)


def test_mission_without_rewards_warns():
    (warning,) = find_warnings(parse_mission(create_mission_xml(handlers=DISCRETE)))
    assert "no reward handler" in warning.text
    assert len(find_diagnostics("no reward handler")) == 1
    assert not find_diagnostics("no reward handler", handlers="<RewardForSendingCommand/>")


@pytest.mark.parametrize(
    ("handlers", "is_expected"),
    [
        ("<PlaceCommands/>", True),
        (COLLECTING.replace("reward=", 'amount="1" reward='), True),
        ("<SimpleCraftCommands><ViewToCraft>false</ViewToCraft></SimpleCraftCommands>", True),
        ("<ObservationFromCompass/>", False),
        ("<PlaceCommands/>" + CAMERA, False),
    ],
)
def test_master_only_feature_warns(handlers, is_expected):
    problems = find_diagnostics("release rejects", handlers=handlers)
    assert [(problem.severity, problem.line) for problem in problems] == [
        ("warning", HANDLERS_LINE)
    ] * is_expected


def test_check_command_names_affected_clients(tmp_path, capsys):
    (path := tmp_path / "mission.xml").write_text(create_mission_xml(ORE, "", DISCRETE + POSSESSING), "utf-8")
    check_command.main(path)
    text = capsys.readouterr().out
    assert "Affects MineRL 0.4." in text and "valid for Malmo master, MineRL 0.4" in text
    check_command.main(path, json=True)
    result = json.loads(capsys.readouterr().out)
    assert result["needs_malmo_master"] and [problem["clients"] for problem in result["problems"]] == [
        ["minerl"]
    ]


def test_drop_and_face_tables_match_engine():
    contents = MissionContents(parse_mission(create_mission_xml()), ())
    for block_id, block_type in BLOCK_TYPES.items():
        if drop := get_drop(block_id << 4):
            contents.blocks = {block_type.name: None}
            assert contents.can_drop_any({drop[0]}), block_type.name
        for faces in (
            block_property.values
            for block_property in block_type.properties
            if block_property.key == "facing"
        ):
            assert {face.lower() for face in ALLOWED_FACES[block_type.name]} <= set(faces), block_type.name


def test_readers_accept_string_paths(tmp_path):
    (path := tmp_path / "mission.xml").write_text(create_mission_xml(), "utf-8")
    assert read_mission(str(path)) == check_file(str(path)).mission == read_mission(path)


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_line_numbers_are_independent_of_line_endings(line_end):
    (problem,) = check_source(
        create_mission_xml(handlers="<Unknown/>").replace("\n", line_end).encode()
    ).problems
    assert problem.line == HANDLERS_LINE
