"""Each bug of the real clients is reproduced by the embedded client, and worked around by the drivers."""

from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.embedded_servers import get_server_port
from support.missions import create_drawing, create_mission_xml, draw_cuboid

from blockstep.bridge.drivers.framing import Channel
from blockstep.bridge.drivers.handlers import merge_handlers
from blockstep.bridge.drivers.malmo.driver import MalmoClient
from blockstep.bridge.drivers.minerl import episode_1_0
from blockstep.bridge.drivers.minerl.driver import MineRLClient
from blockstep.bridge.drivers.minerl.inventory_0_4 import convert_slot_from_0_4, convert_slot_to_0_4
from blockstep.bridge.drivers.minerl.observation_keys import convert_observation_from_0_4
from blockstep.bridge.drivers.minerl.session import PLACEHOLDER_VIDEO, MineRLSession
from blockstep.bridge.drivers.workarounds import apply_workarounds
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.observations import ObservationFromNearbyEntities, Range
from blockstep.mission_xml.reader import parse_mission
from blockstep.tasks.client import ClientError

TIMEOUT_SECONDS = 240  # the engine may have to compile
DISCRETE = "<DiscreteMovementCommands/>"
KEYS = "<HumanLevelCommands/><CameraCommands/>"
STATS = "<ObservationFromFullStats/>"
INVENTORY = '<ObservationFromFullInventory flat="false"/>'
COLLECTING = """<RewardForCollectingItem dimension="2">
  <Item type="apple grass dirt" reward="3"/><Item type="wool" colour="RED" reward="0.5"/>
</RewardForCollectingItem>"""
DAMAGING = '<RewardForDamagingEntity><Mob type="Cow" reward="1"/></RewardForDamagingEntity>'
ITEMS = create_drawing(
    '<DrawItem type="apple" x="0" y="4" z="2"/><DrawItem type="wool" colour="RED" x="0" y="4" z="4"/>',
    '<DrawItem type="wool" colour="BLUE" x="0" y="4" z="4"/>',
    '<DrawItem type="log" variant="birch" x="0" y="4" z="6"/>',
)
MAZE = """<MazeDecorator><Seed>3</Seed>
  <SizeAndPosition width="4" length="4" height="3" xOrigin="20" yOrigin="3" zOrigin="20"/>
  <StartBlock type="gold_block" fixedToEdge="true"/><EndBlock type="iron_block" fixedToEdge="true"/>
  <PathBlock type="stone"/><FloorBlock type="stone"/><GapBlock type="air"/>
  <GapProbability>0</GapProbability><AllowDiagonalMovement>false</AllowDiagonalMovement>
</MazeDecorator>"""
RANGES = """<ObservationFromNearbyEntities>
  <Range name="third" xrange="9" yrange="2" zrange="9" update_frequency="3"/>
  <Range name="second" xrange="5" yrange="2" zrange="5" update_frequency="2"/>
  <Range name="always" xrange="1" yrange="2" zrange="1"/>
</ObservationFromNearbyEntities>"""
TIME_KEYS = {"TimeAlive", "TotalTime", "WorldTime"}  # a driver spends more ticks on a discrete step


def build_mission(handlers, server="", stacks="", pitch=0, **options):
    start = f'<Placement x="0.5" y="4" z="0.5" pitch="{pitch}"/>' * ("generator" not in options)
    start += f"<Inventory>{stacks}</Inventory>" * bool(stacks)
    return parse_mission(create_mission_xml(server, start, handlers, **options))


def build_stack(slot, item, attributes=""):
    return f'<InventoryObject slot="{slot}" type="{item}" {attributes}/>'


@contextmanager
def open_raw_session(mission, dialect="minerl"):
    """Send `mission` without workarounds. Yield a function that runs a tick and returns (reward, info)."""
    session = MineRLSession(merge_handlers(mission, PLACEHOLDER_VIDEO), dialect, 0)

    def run_tick(commands=""):
        tick = session.run_tick(commands)
        return tick.reward, session.decode_info(tick)

    with closing(session):
        session.start_mission(Channel.connect("127.0.0.1", get_server_port("minerl"), TIMEOUT_SECONDS))
        yield run_tick


def play_steps(client, mission, commands):
    with closing(client):
        steps = [client.start(mission, 0)]
        for command in commands:
            if not steps[-1].ending:
                steps.append(client.step([command]))
    return steps


def play_on_minerl(mission, commands, server="minerl", version=None):
    return play_steps(MineRLClient("127.0.0.1", get_server_port(server), version), mission, commands)


def assert_equals_engine(mission, commands, server="minerl"):
    """Assert that the MineRL driver's steps equal the engine's, and return them."""

    def summarize_step(step):
        rewards = {dimension: round(reward, 4) for dimension, reward in step.rewards.items() if reward}
        if step.ending:
            return rewards, step.ending.description
        return rewards, {key: value for key, value in step.observation.items() if key not in TIME_KEYS}

    steps = play_on_minerl(mission, commands, server)
    expected = play_steps(EmbeddedClient(), mission, commands)
    assert list(map(summarize_step, steps)) == list(map(summarize_step, expected))
    return steps


def sum_rewards(steps):
    return [sum(step.rewards.values()) for step in steps]


@pytest.mark.parametrize("handler", [COLLECTING, DAMAGING], ids=["collecting", "damaging"])
def test_0_4_rejects_handler_whose_constructor_throws(handler):
    with pytest.raises(ClientError, match="throws an exception"), open_raw_session(build_mission(handler)):
        pass


@pytest.mark.parametrize("server", ["minerl", "faulty-minerl"])
def test_driver_evaluates_collected_item_rewards_and_quits(server):
    quit_handler = """<AgentQuitFromCollectingItem>
      <Item type="log" description="done"/></AgentQuitFromCollectingItem>"""
    mission = build_mission(DISCRETE + COLLECTING + quit_handler, ITEMS, build_stack(3, "apple"), pitch=90)
    steps = assert_equals_engine(mission, [*["movesouth 1"] * 3, "movesouth 1", "attack 1"], server)
    assert sum(sum_rewards(steps)) == 3 + 0.5 + 3
    assert assert_equals_engine(mission, ["movesouth 1"] * 6, server)[-1].ending.description == "done"


def test_driver_rewards_items_collected_while_walking():
    mission = build_mission("<ContinuousMovementCommands/>" + COLLECTING, ITEMS)
    assert sum(sum_rewards(assert_equals_engine(mission, ["move 1"] * 25))) == 3.5


def test_driver_applies_malmo_rules_to_possessing_reward():
    handler = """<RewardForPossessingItem Sparse="false">
      <Item type="wool" amount="2" reward="1"/></RewardForPossessingItem>"""
    steps = assert_equals_engine(build_mission(DISCRETE + handler, ITEMS), ["movesouth 1"] * 4)
    assert sum(sum_rewards(steps)) == 2


@pytest.mark.parametrize(
    ("handlers", "stacks", "message"),
    [
        (DAMAGING, "", "RewardForDamagingEntity throws.*malmo://"),
        ("", build_stack(40, "shield", 'metadata="0"'), "off hand"),
        (
            '<RewardForTouchingBlockType><Block type="grass" reward="1" behaviour="oncePerTimeSpan"/>'
            "</RewardForTouchingBlockType>",
            "",
            "oncePerTimeSpan.*constant",
        ),
    ],
    ids=["damaging", "off hand", "cooldown"],
)
def test_driver_rejects_untranslatable_missions(handlers, stacks, message):
    with pytest.raises(UsageError, match=message):
        play_on_minerl(build_mission(DISCRETE + handlers, stacks=stacks), [])


def test_0_4_turns_twice_as_fast_and_the_driver_halves_the_speed():
    mission = build_mission(f'<ContinuousMovementCommands turnSpeedDegs="90"/>{STATS}')
    with open_raw_session(mission) as run_tick:
        _, info = run_tick("turn 1\npitch -1")
    assert (info["yaw"], info["pitch"]) == (9, -9)
    steps = assert_equals_engine(mission, ["turn 1", "pitch -1", "move 1", "turn -0.5"])
    assert steps[1].observation["Yaw"] == 4.5


def test_0_4_names_all_dropped_items_item_and_the_driver_restores_their_names():
    entities = """<ObservationFromNearbyEntities>
      <Range name="nearby" xrange="8" yrange="2" zrange="8"/></ObservationFromNearbyEntities>"""
    mission = build_mission("<ContinuousMovementCommands/>" + entities, ITEMS)
    with open_raw_session(mission) as run_tick:
        _player, *items = run_tick()[1]["nearby"]
    assert {item["name"] for item in items} == {"Item"}
    assert [(item["type"], item["metadata"]) for item in items] == [
        *(("apple", 0), ("wool", 14), ("wool", 11), ("log", 2))
    ]
    _player, apple, wool, _, log = assert_equals_engine(mission, [""])[-1].observation["nearby"]
    assert (apple["name"], wool["colour"], log["variation"]) == ("apple", "RED", "birch")


@pytest.mark.parametrize("server", ["minerl", "faulty-minerl"])
def test_idle_ticks_keep_late_pickups_but_drop_per_tick_rewards(server):
    handlers = """<DiscreteMovementCommands><ModifierList><command>attack</command></ModifierList>
      </DiscreteMovementCommands><AbsoluteMovementCommands/><CameraCommands/>
      <RewardForSendingCommand reward="-0.25"/>
      <RewardForTouchingBlockType>
        <Block type="grass" reward="0.1" behaviour="constant"/><Block type="gold_block" reward="7"/>
        <Block type="iron_block" reward="-2" behaviour="constant"/>
      </RewardForTouchingBlockType>
      <RewardForReachingPosition>
        <Marker x="0.5" y="4" z="1.5" tolerance="0.2" reward="5" oneshot="false"/>
      </RewardForReachingPosition>
      <RewardForPossessingItem sparse="false">
        <Item type="apple" amount="1" reward="30"/></RewardForPossessingItem>
      <AgentQuitFromReachingPosition>
        <Marker x="1.5" y="2" z="3.5" description="goal"/></AgentQuitFromReachingPosition>"""
    world = create_drawing(
        '<DrawItem type="apple" x="0" y="4" z="3"/>',
        *(draw_cuboid("gold_block", 0, 3, 1, 0, 3, 1), draw_cuboid("iron_block", 5, 3, 0, 5, 3, 0)),
        *(draw_cuboid("air", 0, 2, 3, 1, 3, 3), draw_cuboid("iron_block", 0, 1, 3, 1, 1, 3)),
    )
    commands = ["tp 5.5 4 0.5", "tp 0.5 4 0.5"] * 3 + ["movesouth 1", "turn 1", "movesouth 1", "movesouth 1"]
    steps = assert_equals_engine(build_mission(handlers, world), [*commands, "moveeast 1"], server)
    assert sum_rewards(steps[:3]) == pytest.approx([0.1, -4.25, -0.05])
    assert max(sum_rewards(steps)) > 20 and steps[-1].ending.description == "goal"


def test_0_4_has_365_slots_and_the_driver_reports_malmos_41():
    stacks = build_stack(0, "wool", 'colour="RED" quantity="4"') + build_stack(39, "iron_helmet")
    mission = build_mission(f"<HumanLevelCommands/><InventoryCommands/>{INVENTORY}", stacks=stacks)
    with open_raw_session(mission) as run_tick:
        _, info = run_tick("swapHands 1")
    carried = [
        (stack["index"], stack["type"], stack["metadata"]) for stack in info["inventory"] if stack["quantity"]
    ]
    assert carried == [(39, "iron_helmet", 0), (364, "wool", 0)]  # not worn, and the colour is ignored
    assert len(info["inventory"]) == info["inventories_available"][0]["size"] == 365
    assert [stack["index"] for stack in convert_observation_from_0_4(info)["inventory"]] == [40, 44]

    steps = assert_equals_engine(mission, ["swapHands 1", "swapInventoryItems inventory:39 36"])
    assert [stack["index"] for stack in steps[1].observation["inventory"]] == [39, 40]
    assert [stack["index"] for stack in steps[2].observation["inventory"]] == [36, 40]


@given(st.integers(0, 400))
def test_slot_conversion_is_a_round_trip(slot):
    assert convert_slot_from_0_4(convert_slot_to_0_4(slot)) == slot


def test_0_4_has_no_flat_colours_and_the_driver_derives_them():
    stacks = build_stack(1, "wool", 'colour="RED"') + build_stack(38, "log", 'variant="birch"')
    mission = build_mission(
        f"{DISCRETE}<ObservationFromHotBar/><ObservationFromFullInventory/>", stacks=stacks
    )
    with open_raw_session(mission) as run_tick:
        _, info = run_tick()
    assert info["InventorySlot_364_item"] == "air"
    assert not any(key.endswith(("_colour", "_variant")) for key in info)
    observation = assert_equals_engine(mission, ["turn 1"], "faulty-minerl")[-1].observation
    assert (observation["Hotbar_1_colour"], observation["InventorySlot_38_variant"]) == ("RED", "birch")


def test_0_4_reports_fixed_slots_as_equipment_and_the_driver_the_real_ones():
    stacks = build_stack(0, "dirt") + build_stack(1, "iron_axe") + build_stack(7, "apple")
    stacks += build_stack(39, "pumpkin")
    mission = build_mission("<InventoryCommands/><ObservationFromEquippedItem/>", stacks=stacks)
    with open_raw_session(mission) as run_tick:
        equipment = run_tick("hotbar.8 1")[1]["equipped_items"]
    assert (equipment["mainhand"]["type"], equipment["feet"]["type"]) == ("dirt", "iron_axe")
    steps = assert_equals_engine(mission, ["hotbar.2 1", "hotbar.8 1"], "faulty-minerl")
    held = [step.observation["equipped_items"]["mainhand"]["type"] for step in steps]
    assert held == ["dirt", "iron_axe", "apple"]


def test_0_4_counts_sprinting_as_distance_and_the_driver_does_not():
    mission = build_mission(KEYS + STATS)
    with open_raw_session(mission) as run_tick:
        *_, (_, info) = (run_tick("forward 1\nsprint 1") for _ in range(10))
    assert info["distance_travelled_cm"] >= info["stat"]["sprint_one_cm"] > 100 > info["stat"]["walk_one_cm"]
    steps = assert_equals_engine(mission, ["forward 1", "", "", "sprint 1", *[""] * 10])
    assert 0 < steps[-1].observation["DistanceTravelled"] < 100


def test_0_4_crashes_at_the_inventory_key_and_the_driver_only_counts_it():
    mission = build_mission(f'{KEYS}<RewardForSendingCommand reward="-1"/>')
    with open_raw_session(mission) as run_tick, pytest.raises(ClientError):
        run_tick("inventory 1")
    assert sum_rewards(assert_equals_engine(mission, ["inventory 1", "inventory 0"])) == [0, -1, -1]


def test_maze_needs_a_placement_and_both_drivers_add_one():
    mission = parse_mission(create_mission_xml(MAZE, "", DISCRETE + STATS))
    with pytest.raises(ClientError, match=r"MazeDecorator throws.*Placement"), open_raw_session(mission):
        pass
    (expected,) = assert_equals_engine(mission, [])
    (step,) = play_steps(MalmoClient("127.0.0.1", get_server_port("malmo")), mission, [])
    assert [step.observation[key] for key in ("XPos", "ZPos")] == [
        expected.observation[key] for key in ("XPos", "ZPos")
    ]


def test_drivers_prevent_misnamed_entity_ranges():
    mission = build_mission(DISCRETE + RANGES, ITEMS)
    with open_raw_session(mission) as run_tick:
        _, info = run_tick()
    assert {name: len(entities) for name, entities in info.items()} == {"third": 1}

    counts = {"third": 5, "second": 4, "always": 1}
    steps = play_on_minerl(mission, ["turn 1"] * 5)
    expected = play_steps(EmbeddedClient(), mission, ["turn 1"] * 5)
    assert [step.observation.keys() for step in steps] == [step.observation.keys() for step in expected]
    mission = replace(mission, mod_settings=replace(mission.mod_settings, ms_per_tick=1))
    for step in steps + play_steps(
        MalmoClient("127.0.0.1", get_server_port("malmo")), mission, ["turn 1"] * 5
    ):
        assert "always" in step.observation
        assert {name: len(entities) for name, entities in step.observation.items()}.items() <= counts.items()


@given(st.lists(st.integers(0, 12), min_size=1, max_size=4), st.integers(1, 100))
def test_due_ranges_are_always_listed_first(periods, tick):
    ranges = tuple(
        Range(name=f"range{index}", xrange=1, yrange=1, zrange=1, update_frequency=period)
        for index, period in enumerate(periods)
    )
    mission = merge_handlers(build_mission(""), ObservationFromNearbyEntities(ranges=ranges))
    sent = apply_workarounds(mission).find(ObservationFromNearbyEntities).ranges
    is_due = {entity_range.name: tick % entity_range.update_frequency == 0 for entity_range in sent}
    assert list(is_due.values()) == sorted(is_due.values(), reverse=True)
    assert all(
        is_due[entity_range.name]
        for entity_range in ranges
        if tick % max(entity_range.update_frequency, 1) == 0
    )


@pytest.mark.parametrize(
    ("command", "description"), [("movesouth 1", "b;tag"), ("moveeast 1", "A;tag"), ("movewest 1", "a")]
)
def test_ending_description_is_preserved(command, description):
    handlers = """<AgentQuitFromReachingPosition>
      <Marker x="9" y="4" z="9" description="A"/><Marker x="-0.5" y="4" z="0.5" description="a"/>
      <Marker x="1.5" y="4" z="0.5" description="A;tag"/><Marker x="0.5" y="4" z="1.5" description="b;tag"/>
    </AgentQuitFromReachingPosition>
    <RewardForMissionEnd><Reward description="a" reward="4"/></RewardForMissionEnd>"""
    steps = assert_equals_engine(build_mission(DISCRETE + handlers), [command])
    assert steps[-1].ending.description == description


def test_starting_inventory_does_not_change_the_difficulty():
    zombie = create_drawing('<DrawEntity type="Zombie" x="0.5" y="4" z="1.5"/>')
    mission = build_mission(f"<ContinuousMovementCommands/>{STATS}", zombie, build_stack(0, "iron_sword"))
    assert assert_equals_engine(mission, [""] * 30)[-1].observation["Life"] < 20


def test_1_0_omits_slots_and_the_off_hand_and_the_driver_restores_them():
    stacks = build_stack(0, "dirt", 'quantity="5"') + build_stack(1, "dirt", 'quantity="2"')
    stacks += build_stack(2, "apple", 'quantity="3"') + build_stack(39, "iron_helmet")
    discarding = '<RewardForDiscardingItem><Item type="dirt apple" reward="-1"/></RewardForDiscardingItem>'
    handlers = KEYS + INVENTORY + COLLECTING + discarding
    mission = build_mission(handlers, stacks=stacks, generator='<DefaultWorldGenerator seed="1"/>')
    with open_raw_session(episode_1_0.translate_mission_to_1_0(mission), "minerl-1.0") as run_tick:
        inventory = run_tick("swapHands 1")[1]["inventory"]
    assert inventory == [{"type": "dirt", "quantity": 2}, {"type": "apple", "quantity": 3}]

    swap = ["swapHands 1", "swapHands 0"]
    commands = [*swap, *swap, *swap, "hotbar.2 1", *swap, "hotbar.3 1", *swap, "drop 1"]
    steps = play_on_minerl(mission, commands, version="1.0")
    expected = play_steps(EmbeddedClient(), mission, commands)
    assert sum_rewards(steps) == sum_rewards(expected) == [0] * len(commands) + [-1]
    assert steps[0].observation == expected[0].observation

    def summarize_step(step):
        stacks = step.observation["inventory"]
        carried = [(max(stack["index"], 35), stack["type"], stack["quantity"]) for stack in stacks]
        return carried, step.observation["currentItemIndex"]

    assert list(map(summarize_step, steps)) == list(map(summarize_step, expected))
