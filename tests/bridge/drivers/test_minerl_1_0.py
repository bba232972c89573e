"""The driver on MineRL 1.0, which has no reward or quit handlers and ignores most of a mission."""

import json
from contextlib import closing

import numpy as np
import pytest
from support.embedded_servers import get_server_port
from support.missions import create_drawing, create_mission_xml, draw_cuboid
from support.recording_proxy import normalize_messages, start_recording_proxy, start_scripted_server

from blockstep.bridge.drivers.minerl import wire
from blockstep.bridge.drivers.minerl.driver import MineRLClient
from blockstep.bridge.drivers.minerl.episode_1_0 import UnsupportedMissionError
from blockstep.bridge.drivers.minerl.item_rules import ItemRuleEvaluator
from blockstep.bridge.drivers.minerl.observation_keys import convert_observation_from_1_0
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.mission_xml.reader import parse_mission, read_mission
from blockstep.tasks.client import ClientError

FOREST = """<DefaultWorldGenerator generatorOptions='{"fixedBiome": 4}'/>"""
AXE = '<Inventory><InventoryObject slot="0" type="diamond_axe"/></Inventory>'
KEYS = "<HumanLevelCommands/><CameraCommands/><ObservationFromFullStats/>"
REPLIES_1_0 = {b"<Echo": [b"<Echo><Echo/></Echo>"]}  # 1.0 does not reply to a Close request


def create_survival_mission(handlers="", server="", generator=FOREST, **options):
    return parse_mission(create_mission_xml(server, AXE, KEYS + handlers, generator=generator, **options))


def open_client(port):
    return closing(MineRLClient("127.0.0.1", port, "1.0"))


@pytest.fixture
def client():
    with open_client(get_server_port("minerl")) as client:
        yield client


def test_version_is_detected_from_the_client():
    assert MineRLClient("127.0.0.1", get_server_port("minerl")).version == "0.4"
    with start_scripted_server(REPLIES_1_0) as (port, _):
        assert MineRLClient("127.0.0.1", port).version == "1.0"
        with pytest.raises(ClientError, match=r"runs MineRL 1\.0, not 0\.4"):
            MineRLClient("127.0.0.1", port, "0.4")


@pytest.mark.parametrize(
    ("parts", "expected_name"),
    [
        ({"generator": "<FlatWorldGenerator/>"}, "FlatWorldGenerator"),
        ({"server": create_drawing(draw_cuboid("stone", 0, 0, 0, 1, 1, 1))}, "DrawingDecorator"),
        ({"handlers": "<DiscreteMovementCommands/><RewardForSendingCommand/>"}, "Discrete.*RewardForSending"),
        ({"handlers": "<ObservationFromFullInventory/>"}, "flat inventory"),
        ({"mode": "Creative"}, "Creative"),
    ],
)
def test_unsupported_features_are_rejected_before_sending(parts, expected_name):
    with (
        start_scripted_server(REPLIES_1_0) as (port, requests),
        pytest.raises(UnsupportedMissionError, match=f"own terrain.*{expected_name}"),
    ):
        MineRLClient("127.0.0.1", port).start(create_survival_mission(**parts), 0)
    assert not any(request.startswith(b"<MissionInit") for request in requests)


def test_ignored_setting_is_reported_once(client, caplog):
    for _ in range(2):
        client.start(create_survival_mission(conditions="<Weather>rain</Weather>"), 0)
    assert caplog.text.count("MineRL 1.0 ignores Weather") == 1


def test_item_rewards_and_quits_match_the_engine(client):
    mission = create_survival_mission("""<VideoProducer><Width>16</Width><Height>12</Height></VideoProducer>
      <RewardForCollectingItem><Item type="log" reward="10"/></RewardForCollectingItem>
      <AgentQuitFromPossessingItem>
        <Item type="log" amount="2" description="enough"/>
      </AgentQuitFromPossessingItem>
      <RewardForMissionEnd><Reward description="enough" reward="5"/></RewardForMissionEnd>""")
    engine = EmbeddedClient()
    total = 0
    client.start(mission, 1)
    engine.start(mission, 1)
    for step in range(1500):
        commands = [f"jump {step % 12 == 11:d}", f"camera 0 {77 * (step % 12 == 0)}"]
        commands += ["forward 1", "attack 1"] * (step == 0)  # held from then on
        actual = client.step(commands, 5)
        expected = engine.step(commands, 5)
        assert (actual.rewards, actual.ending) == (expected.rewards, expected.ending)
        assert actual.observation.items() <= expected.observation.items()
        np.testing.assert_array_equal(actual.frame, expected.frame)
        total += actual.rewards.get(0, 0)
        if actual.ending:
            break
    assert (total, actual.ending.description) == (25, "enough")


def test_time_limit_and_quit_command_end_the_mission(client):
    limit = '<ServerQuitFromTimeUp timeLimitMs="400" description="late"/>'
    clock = '<RewardForTimeTaken initialReward="3" delta="2" density="PER_TICK_ACCUMULATED"/>'
    mission = create_survival_mission(f'<MissionQuitCommands quitDescription="bored"/>{clock}', limit)
    engine = EmbeddedClient()
    for commands, description in (([], "late"), (["quit"], "bored")):
        client.start(mission, 0)
        engine.start(mission, 0)
        actual = client.step(commands, 30)
        expected = engine.step(commands, 30)
        assert (actual.rewards, actual.ending) == (expected.rewards, expected.ending)
        assert actual.ending.description == description


def test_invalid_commands_are_not_sent(client):
    yaw = client.start(create_survival_mission(), 0).observation["Yaw"]
    turned = client.step(
        ["place none", "chat hi", "forward fast", "camera nan 1", "camera 0 10", "camera 0 5"]
    )
    assert turned.observation["Yaw"] == pytest.approx(yaw + 15)


def test_unknown_starting_item_raises(client):
    inventory = AXE.replace("diamond_axe", "log")
    with pytest.raises(ClientError, match="left log out of the starting inventory"):
        client.start(parse_mission(create_mission_xml(start=inventory, handlers=KEYS, generator=FOREST)), 0)


def test_mission_world_seed_overrides_episode_seed():
    seeded = create_survival_mission(generator='<DefaultWorldGenerator seed="-7"/>')
    with (
        start_recording_proxy(get_server_port("minerl")) as (port, conversations),
        open_client(port) as client,
    ):
        client.start(seeded, 3)
    assert normalize_messages(conversations[1])[3] == "uuid:0:0:1:true:-7"


POSSESSING = '<RewardForPossessingItem {}><Item type="log" amount="2" reward="1"/></RewardForPossessingItem>'


@pytest.mark.parametrize(
    ("handler", "expected_rewards"),
    [
        (POSSESSING.format('sparse="true"'), [0, 1, 0, 0, 0]),
        (POSSESSING.format('sparse="false" excludeLoops="true"'), [0, 1, 0, 0, 1]),
        (POSSESSING.format('sparse="false" excludeLoops="false"'), [0, 0, 0, 1, 1]),
        ('<RewardForCollectingItem><Item type="log" reward="2"/></RewardForCollectingItem>', [2, 2, 0, 4, 6]),
        (
            '<RewardForCollectingItem><Item type="log" variant="oak" reward="2"/></RewardForCollectingItem>',
            [0] * 5,
        ),
        (
            '<RewardForDiscardingItem><Item type="log" reward="-1"/></RewardForDiscardingItem>',
            [0, 0, -2, 0, 0],
        ),
    ],
)
def test_item_rewards_count_from_the_starting_inventory(handler, expected_rewards):
    def compute_reward(log_count):
        stacks = [
            {"type": "birch_log", "quantity": log_count},
            {"type": "netherite_axe", "quantity": log_count},
        ]
        return evaluator.evaluate_inventory(convert_observation_from_1_0({"inventory": stacks})["inventory"])[
            0
        ].get(0, 0)

    evaluator = ItemRuleEvaluator(create_survival_mission(handler))
    assert [compute_reward(log_count) for log_count in (9, 10, 11, 9, 11, 14)] == [0, *expected_rewards]


def test_death_ends_the_mission_without_discard_rewards():
    handlers = """<VideoProducer><Width>1</Width><Height>1</Height></VideoProducer>
      <RewardForDiscardingItem><Item type="diamond_axe" reward="-1"/></RewardForDiscardingItem>
      <RewardForMissionEnd rewardForDeath="-9"><Reward description="x" reward="1"/></RewardForMissionEnd>"""
    alive_reply = [
        b"rgb",
        wire.STEP_RESULT.pack(0, False, True),
        b'{"inventory":[{"type":"diamond_axe","quantity":1}]}',
    ]
    replies = REPLIES_1_0 | {
        b"<Quit": [wire.YES],
        b"<MissionInit": [wire.YES],
        b"<Peek": [b"rgb", b"{}", b"\0"],
    }
    replies[b"<StepClient"] = alive_reply
    with start_scripted_server(replies) as (port, _), open_client(port) as client:
        client.start(create_survival_mission(handlers), 0)
        replies[b"<StepClient"] = [b"rgb", wire.STEP_RESULT.pack(0, True, True), b'{"isGuiOpen":true}']
        last = client.step([], 5)
    assert (last.ending.status, last.rewards) == ("PLAYER_DIED", {0: -9})


def test_messages_match_the_official_transcript(shared):
    def normalize_step(message):
        """Drop released keys and zero camera moves, which 1.0 treats the same as omitted ones."""
        if not message.startswith("<StepClient0>"):
            return message
        lines = message.removeprefix("<StepClient0>").removesuffix("</StepClient0 >").split("\n")
        return {line for line in lines if not line.endswith(" 0")} - {"camera 0.0 0.0"}

    name = "minerl-1.0.2-obtain-diamond-shovel"
    lines = map(json.loads, (shared / f"transcripts/{name}.jsonl").read_text().splitlines())
    official = normalize_messages(line["send"] for line in lines if line["conn"] == 1 and "send" in line)
    mission = read_mission(shared / f"missions/minerl/{name}.xml")
    with (
        start_recording_proxy(get_server_port("minerl")) as (port, conversations),
        open_client(port) as client,
    ):
        client.start(mission, 42)  # its idle step matches the transcript's first step
        client.step(["forward 1", "attack 1", "camera -2.5 10.0"])
        client.step(["forward 0", "attack 0", "jump 1"])
        client.start(mission, 42)
    sent_messages = conversations[1]
    assert list(map(normalize_step, normalize_messages(sent_messages))) == list(map(normalize_step, official))
    assert parse_mission(sent_messages[2]).agent.start == mission.agent.start
