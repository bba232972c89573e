"""The driver on MineRL 0.4. `test_lockstep.py` compares it with the engine over many steps."""

import json
import socket
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from support.embedded_servers import get_server_port
from support.missions import create_drawing, create_mission_xml, draw_cuboid
from support.recording_proxy import normalize_messages, start_recording_proxy, start_scripted_server

from blockstep.bridge import clients
from blockstep.bridge.drivers.minerl import episode_0_4, wire
from blockstep.bridge.drivers.minerl.clock import remove_clock_handlers
from blockstep.bridge.drivers.minerl.driver import MineRLClient
from blockstep.bridge.drivers.minerl.ending_code import EndingCodec
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.errors import UsageError
from blockstep.mission_xml.reader import parse_mission, read_mission
from blockstep.tasks.client import ClientError

PLACEMENT = '<Placement x="0.5" y="4" z="0.5" pitch="20"/>'
GRID = """<ObservationFromGrid>
  <Grid name="ahead"><min x="0" y="-1" z="1"/><max x="0" y="-1" z="1"/></Grid>
</ObservationFromGrid>"""
STRIPES = create_drawing(
    draw_cuboid("gold_block", 0, 3, 1, 0, 3, 1), draw_cuboid("lapis_block", 0, 3, 2, 0, 3, 2)
)
VIDEO = "<VideoProducer><Width>16</Width><Height>12</Height></VideoProducer>"
QUITS = """<DiscreteMovementCommands/><ChatCommands/><MissionQuitCommands quitDescription="gave up"/>
<AgentQuitFromTouchingBlockType>
  <Block type="lapis_block" description="goal"/>
</AgentQuitFromTouchingBlockType>
<AgentQuitFromReachingCommandQuota total="2" description="tired"/>
<RewardForSendingCommand reward="-0.125"/>
<RewardForMissionEnd dimension="3" rewardForDeath="-7">
  <Reward description="GOAL" reward="100"/><Reward description="tired" reward="-20" distribution="me:0.5"/>
</RewardForMissionEnd>"""
MARKERS = "".join(f'<Marker x="{x}" y="4" z="0" description="marker {x}"/>' for x in range(12))
ONE_PIXEL = "<VideoProducer><Width>1</Width><Height>1</Height></VideoProducer>"
VALID_REPLIES = {
    b"<Close": [wire.YES],
    b"<Echo": [b"<Echo><Echo/></Echo>"],
    b"<Quit": [wire.YES],
    b"<MissionInit": [wire.YES],
    b"<Status": [b"{}"],
    b"<Peek": [b"rgb", b"{}", b"\0"],
    b"<StepClient": [b"rgb", wire.STEP_RESULT.pack(0, False, True), b"{}"],
}


def create_arena(handlers, server=STRIPES, start=""):
    return parse_mission(create_mission_xml(server, PLACEMENT + start, handlers))


def create_touch_reward(block, reward, dimension=0):
    block_xml = f'<Block type="{block}" reward="{reward}"/>'
    return f'<RewardForTouchingBlockType dimension="{dimension}">{block_xml}</RewardForTouchingBlockType>'


def open_client(port, **options):
    return closing(MineRLClient("127.0.0.1", port, **options))


@pytest.fixture
def client():
    with open_client(get_server_port("faulty-minerl")) as client:
        yield client


@pytest.mark.parametrize(
    ("commands", "description", "last_rewards"),
    [
        (["quit"], "gave up", {0: -0.125, 3: 0}),
        (["turn 1", "turn 1"], "tired", {0: -0.125, 3: -10}),
        (["move 1", "move 1"], "goal;tired", {0: -0.125, 3: 90}),
        (["chat /kill"], "MALMO_AGENT_DIED", {3: -7}),
    ],
)
def test_ending_has_its_description_and_is_rewarded_once(client, commands, description, last_rewards):
    client.start(create_arena(QUITS), 0)
    *_, last = (client.step([command]) for command in commands)
    assert last.ending.description == description
    assert last.ending.status == ("PLAYER_DIED" if "DIED" in description else "ENDED")
    assert last.rewards == {0: -0.125} | last_rewards
    with pytest.raises(ClientError, match="No mission is running"):
        client.step([])


@given(st.lists(st.integers(0, 2), min_size=4, max_size=4), st.floats(-1000, 1000, width=32))
def test_ending_codec_preserves_the_mission_reward(times_listed, reward):
    codec = EndingCodec(remove_clock_handlers(create_arena(QUITS)))
    cases = list(zip(codec.handler.rewards, times_listed, strict=True))
    encoded_ending = np.float32(sum(case.reward * times for case, times in cases))
    descriptions, decoded_reward = codec.decode_reward(float(encoded_ending) + reward)
    assert descriptions == ([case.description for case, times in cases if times] or [""])
    assert decoded_reward == pytest.approx(reward, abs=1e-8)


def test_large_last_reward_is_not_decoded_as_a_description(client):
    touch_reward = create_touch_reward("lapis_block", 3_000_000_000)
    client.start(create_arena(QUITS.replace('total="2"', 'total="9"') + touch_reward), 0)
    client.step(["move 1"])
    last = client.step(["move 1"])
    assert (last.ending.description, last.rewards) == ("goal", {0: pytest.approx(3e9), 3: 100})


def test_stale_last_observation_is_omitted(client):
    assert client.start(create_arena(QUITS + GRID), 0).observation == {"ahead": ["gold_block"]}
    assert client.step(["move 1"]).observation == {"ahead": ["lapis_block"]}
    assert client.step(["move 1"]).observation == {}


def test_grids_are_stale_without_idle_ticks(client, monkeypatch):
    def collect_grids():
        client.start(create_arena("<DiscreteMovementCommands/>" + GRID), 0)
        return [client.step([f"move {direction}"]).observation.get("ahead") for direction in (1, -1) * 8]

    expected = [["lapis_block"], ["gold_block"]] * 8
    assert collect_grids() == expected
    monkeypatch.setattr(episode_0_4, "SETTLE_TICKS", 0)
    assert collect_grids() != expected


def test_step_waits_until_the_player_lands(client):
    pit = create_drawing(draw_cuboid("air", 0, 1, 1, 0, 3, 1), draw_cuboid("gold_block", 0, 0, 1, 0, 0, 2))
    clock = '<RewardForTimeTaken initialReward="0" delta="1" density="PER_TICK" dimension="1"/>'
    mission = create_arena(
        "<DiscreteMovementCommands/>" + GRID + create_touch_reward("gold_block", 5) + clock, server=pit
    )
    engine = EmbeddedClient()
    client.start(mission, 0)
    engine.start(mission, 0)
    landed = client.step(["move 1"])
    assert landed == engine.step(["move 1"])
    assert (landed.observation, landed.rewards[0]) == ({"ahead": ["gold_block"]}, 5)
    assert landed.rewards[1] > 5  # the fall takes time


def test_step_with_held_keys_lasts_exactly_its_ticks():
    mission = create_arena(f"<HumanLevelCommands/><CameraCommands/><ObservationFromFullStats/>{VIDEO}")
    engine = EmbeddedClient()
    with open_client(get_server_port("minerl")) as client:
        assert client.start(mission, 5).observation == engine.start(mission, 5).observation
        for commands, ticks in ((["forward 1"], 1), ([], 5), (["camera 5 30", "jump 1"], 3)):
            actual = client.step(commands, ticks)
            expected = engine.step(commands, ticks)
            assert actual.observation == expected.observation  # including TotalTime
            np.testing.assert_array_equal(actual.frame, expected.frame)


@pytest.mark.parametrize("density", ["PER_TICK", "PER_TICK_ACCUMULATED", "MISSION_END"])
def test_idle_ticks_do_not_advance_the_mission_clock(client, density):
    clock = f'<RewardForTimeTaken initialReward="100" delta="-1" density="{density}" dimension="2"/>'
    limit = '<ServerQuitFromTimeUp timeLimitMs="500" description="goal"/>'
    mission = create_arena(QUITS.replace('total="2"', 'total="99"') + clock + GRID, server=STRIPES + limit)
    engine = EmbeddedClient()
    assert client.start(mission, 0) == engine.start(mission, 0)
    for ticks in (1, 1, 4, 1, 1, 9):
        assert (actual := client.step(["turn 1"], ticks)) == engine.step(["turn 1"], ticks)
    assert actual.ending.rewards[3] == 100


def test_summed_reward_dimensions_are_reported(client, caplog):
    client.start(create_arena(QUITS + create_touch_reward("gold_block", 5, dimension=7)), 0)
    assert client.step(["move 1"]).rewards == {0: 4.875}
    assert "adds up the reward dimensions [0, 7]" in caplog.text


def test_observations_use_malmo_keys(client):
    inventory = """<Inventory><InventoryItem slot="3" type="wool" colour="RED" quantity="5"/>
      <InventoryItem slot="4" type="log" variant="birch"/>
      <InventoryItem slot="9" type="apple"/></Inventory>"""
    handlers = """<ChatCommands/><DiscreteMovementCommands/><ObservationFromFullInventory flat="false"/>
      <ObservationFromRecentCommands/><ObservationFromChat/>"""
    mission = create_arena(handlers, start=inventory)
    engine = EmbeddedClient()
    first = client.start(mission, 0)
    assert first.frame is None
    assert first.observation == engine.start(mission, 0).observation
    assert first.observation["inventory"][0]["colour"] == "RED"
    for commands in (["turn 1", "", "chat héllo </StepClient0 >"], []):
        assert client.step(commands).observation == engine.step(commands).observation


def test_abandoned_mission_does_not_affect_the_next(client):
    mission = create_arena("<ChatCommands/>" + GRID, server="")
    client.start(mission, 0)
    assert client.step(["chat /setblock 0 3 1 wool"]).observation == {"ahead": ["wool"]}
    assert client.start(mission, 0).observation == {"ahead": ["grass"]}


def test_driver_raises_when_another_driver_takes_over_the_client(client):
    client.start(create_arena(QUITS), 0)
    with open_client(get_server_port("faulty-minerl")) as other:
        other.start(create_arena(QUITS), 1)
        with pytest.raises(ClientError, match=r"closed the connection|was lost"):
            client.step(["move 1"])
        assert other.step(["move 1"]).rewards == {0: -0.125}


def test_embedded_client_rejection_reason_is_reported(client):
    saved_world = parse_mission(create_mission_xml(generator='<FileWorldGenerator src="home"/>'))
    with pytest.raises(ClientError, match=r"rejected the mission.*FileWorldGenerator"):
        client.start(saved_world, 0)
    assert client.start(create_arena(GRID), 0).observation == {"ahead": ["gold_block"]}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"handlers": GRID.replace("ahead", "food")}, "statistic as 'food'"),
        ({"start": "<GuiScale>2</GuiScale>"}, r"GuiScale.*MineRL 0\.4 does not accept"),
        (
            {"handlers": f"<AgentQuitFromReachingPosition>{MARKERS}</AgentQuitFromReachingPosition>"},
            "11 quit descriptions",
        ),
    ],
)
def test_unsupported_mission_is_not_sent(parts, message):
    with start_scripted_server(VALID_REPLIES) as (port, requests), open_client(port) as client:
        with pytest.raises(UsageError, match=message):
            client.start(parse_mission(create_mission_xml(**parts)), 0)
        assert not any(request.startswith(b"<MissionInit") for request in requests)


def test_command_with_line_break_is_rejected_without_ending_the_mission(client):
    client.start(create_arena(QUITS), 0)
    with pytest.raises(UsageError, match="line break"):
        client.step(["chat hello\nquit"])
    assert client.step(["turn 1"]).ending is None


def test_turn_based_command_includes_the_latest_turn_key():
    replies = VALID_REPLIES | {
        b"<StepClient": [b"rgb", wire.STEP_RESULT.pack(0, False, True), b'{"turn_key":"AbCdE"}']
    }
    with start_scripted_server(replies) as (port, requests), open_client(port) as client:
        client.start(
            create_arena("<TurnBasedCommands><DiscreteMovementCommands/></TurnBasedCommands>" + ONE_PIXEL), 0
        )
        client.step(["move 1"])
    assert b"<StepClient0>AbCdE move 1</StepClient0 >" in requests


@pytest.mark.parametrize(
    ("request_start", "reply", "message"),
    [
        (b"<Echo", [b"HTTP/1.1 400"], "Is MineRL on"),
        (b"<Echo", None, "Is MineRL on"),
        (b"<MissionInit", [wire.NO], "still busy, or rejected|timed out"),
        (b"<MissionInit", [wire.YES, b""], "is Malmo's MalmoEnv"),
        (b"<MissionInit", [wire.NO, b""], "is Malmo's MalmoEnv"),
        (b"<Peek", [b"rgb", b"{}", b"\1"], "before its first step"),
        (b"<StepClient", None, "closed the connection|was lost"),
        (b"<StepClient", [b"rgb"], "timed out"),
        (b"<StepClient", [b"rgb", b"short", b"{}"], "malformed reward"),
        (
            b"<StepClient",
            [b"rgb", wire.STEP_RESULT.pack(float("nan"), True, True), b"{}"],
            "malformed reward",
        ),
        (b"<StepClient", [b"rgba", wire.STEP_RESULT.pack(0, False, True), b"{}"], "malformed frame"),
        (b"<StepClient", [b"rgb", wire.STEP_RESULT.pack(0, False, True), b"[\xff"], "malformed observation"),
    ],
)
def test_client_failure_raises_instead_of_returning_a_step(request_start, reply, message):
    start_timeout = 0.3 if "timed out" in message else 60
    with (
        start_scripted_server(VALID_REPLIES | {request_start: reply}) as (port, _),
        pytest.raises(ClientError, match=message),
        open_client(port, start_timeout=start_timeout) as client,
    ):
        client.start(create_arena(ONE_PIXEL), 0)


def test_closed_port_and_unknown_version_are_reported():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ClientError, match="Cannot connect to"):
            MineRLClient(*unused.getsockname())
        with pytest.raises(UsageError, match=r"version=0\.4"):
            MineRLClient(*unused.getsockname(), "2")


def test_misspelt_url_option_is_rejected():
    with pytest.raises(UsageError, match=r"no option 'timout'.*It accepts timeout and version"):
        clients.create_client(f"minerl://127.0.0.1:{get_server_port('minerl')}?timout=5")


def test_cached_mission_uses_each_seed_and_detects_changes(client):
    for block in ("wool", "wool", "glass"):
        mission = create_arena(GRID, server=create_drawing(draw_cuboid(block, 0, 3, 1, 0, 3, 1)))
        assert client.start(mission, 0).observation == {"ahead": [block]}
    hills = parse_mission(create_mission_xml(handlers=VIDEO, generator="<DefaultWorldGenerator/>"))
    first, other, repeated = (client.start(hills, seed).frame.tobytes() for seed in (1, 2, 1))
    assert first == repeated != other


def test_messages_follow_the_official_order():
    with (
        start_recording_proxy(get_server_port("minerl")) as (port, conversations),
        open_client(port) as client,
    ):
        client.start(create_arena("<HumanLevelCommands/>"), 42)
        client.step(["forward 1", "jump 0"])
    _probe, mission = conversations
    assert normalize_messages(mission) == [
        *("<MalmoEnv0.37.0/>", "<Quit/>", "<MissionInit ...>", "uuid:0:0:1:true:42", "<Peek/>"),
        *("<StepClient0></StepClient0 >", "<StepServer></StepServer>"),
        *("<StepClient0>forward 1\njump 0</StepClient0 >", "<StepServer></StepServer>"),
        *("<Quit/>", "<Disconnect/>"),
    ]


@pytest.mark.parametrize("name", ["minerl-0.4.4-treechop", "minerl-0.4.4-navigate-dense"])
def test_messages_match_the_official_transcript(shared, name):
    lines = map(json.loads, (shared / f"transcripts/{name}.jsonl").read_text().splitlines())
    official = normalize_messages(line["send"] for line in lines if line["conn"] == 1 and "send" in line)
    mission = read_mission(shared / f"missions/minerl/{name}.xml")
    with (
        start_recording_proxy(get_server_port("minerl")) as (port, conversations),
        open_client(port) as client,
    ):
        client.start(mission, 42)
        for message in official:
            if message.startswith("<StepClient0>"):
                client.step(message.removeprefix("<StepClient0>").removesuffix("</StepClient0 >").split("\n"))
        client.start(mission, 42)
    sent_messages = conversations[1]
    idle = "|<StepClient0></StepClient0 >|<StepServer></StepServer>"
    assert "|".join(normalize_messages(sent_messages)).replace(idle, "").split("|") == official
    schema = etree.XMLSchema(etree.parse(shared / "malmo-schemas/minerl-0.4/MissionInit.xsd"))
    schema.assertValid(etree.fromstring(sent_messages[2]))
