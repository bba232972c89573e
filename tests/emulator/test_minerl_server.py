"""The embedded client's `--env` server, tested at the protocol level without the driver."""

import json
import queue
import re
import threading
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.embedded_servers import get_server_port
from support.missions import create_drawing, create_mission_xml, draw_cuboid
from support.recording_proxy import TIMEOUT_SECONDS

from blockstep.bridge.drivers.framing import Channel, PeerClosedError, WireError
from blockstep.bridge.drivers.minerl import wire
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.emulator.minerl.server import run_server
from blockstep.errors import BlockstepError
from blockstep.mission_xml.reader import parse_mission

HANDLERS = """<DiscreteMovementCommands/><HumanLevelCommands/><ObservationFromFullStats/>
<ObservationFromFullInventory flat="false"/><ObservationFromEquippedItem/>
<RewardForSendingCommand reward="-1"/><AgentQuitFromReachingCommandQuota total="3"/>
<VideoProducer><Width>16</Width><Height>12</Height></VideoProducer>"""
START = """<Placement x="0.5" y="4" z="0.5"/>
<Inventory><InventoryItem slot="0" type="log" variant="birch" metadata="2" quantity="2"/></Inventory>"""
ARENA = create_mission_xml(create_drawing(draw_cuboid("gold_block", -1, 4, 4, 1, 5, 4)), START, HANDLERS)
START_1_0 = """<GuiScale>1</GuiScale><Inventory><InventoryObject slot="0" type="birch_log" quantity="2"/>
<InventoryObject slot="1" type="log"/><InventoryObject slot="2" type="soul_lantern"/></Inventory>"""
ARENA_FOR_1_0 = ARENA.replace(START, START_1_0).replace(HANDLERS, f"{HANDLERS * 2}<IsGuiOpen/>")  # no schema
MALMOENV_TOKEN = b"exp:0:1:1"
MINERL_TOKEN = b"exp:0:0:1:true:7"


def encode_mission_init(xml):
    return f'<MissionInit xmlns="http://ProjectMalmo.microsoft.com">{xml.partition("?>")[2]}</MissionInit>'.encode()


def open_channel(port=None):
    channel = Channel.connect("127.0.0.1", port or get_server_port("minerl"), TIMEOUT_SECONDS)
    channel.send_messages(wire.HELLO)
    return channel


def send_request(channel, *request, replies=1):
    channel.send_messages(*request)
    return [channel.read_message() for _ in range(replies)]


def start_mission(channel, xml, token):
    """Start a mission, and return the number of busy replies before the client accepted it."""
    assert send_request(channel, wire.QUIT) == [wire.YES]
    for busy_count in range(10):
        if (
            send_request(
                channel, encode_mission_init(xml), token, replies=2 if token == MALMOENV_TOKEN else 1
            )[0]
            == wire.YES
        ):
            return busy_count
    raise AssertionError(send_request(channel, wire.STATUS))


def run_step(channel, commands):
    frame, outcome, info = send_request(
        channel, wire.encode_step_request(commands), wire.STEP_SERVER, replies=3
    )
    return frame, *wire.STEP_RESULT.unpack(outcome)[:2], json.loads(info)


def assert_dropped(channel, *request):
    with pytest.raises(PeerClosedError):
        send_request(channel, *request)


def test_minerl_0_4_uses_its_own_keys_and_bottom_up_frames():
    engine = EmbeddedClient()
    engine.start(parse_mission(ARENA), 7)
    with open_channel() as channel:
        start_mission(channel, ARENA, MINERL_TOKEN)
        run_step(channel, "")
        frame, reward, done, info = run_step(channel, "movesouth 1")
        assert frame == engine.step(["movesouth 1"]).frame[::-1].tobytes()
        assert (reward, done, info["zpos"], info["life"], info["current_item_index"]) == (
            -1,
            False,
            1.5,
            20,
            0,
        )
        assert "ZPos" not in info and info["stat"]["mob_kills"] == 0
        assert [(stack["type"], stack["metadata"], stack["quantity"]) for stack in info["inventory"]] == [
            ("log", 2, 2),
            *[("air", 0, 0)] * 364,
        ]
        assert run_step(channel, "turn 1\nturn 1")[1:3] == (-2, True)
        assert_dropped(channel, wire.encode_step_request(""))


def test_minerl_1_0_ignores_the_arena_and_releases_unlisted_keys():
    with open_channel() as channel:
        start_mission(channel, ARENA_FOR_1_0, MINERL_TOKEN)
        for commands, held in (("hotbar.2 1", "air"), ("hotbar.1 1", "birch_log")) * 2:
            _, reward, done, info = run_step(channel, commands)
            assert (reward, done, json.loads(info["equipped_items"]["mainhand"])["type"]) == (0, False, held)
        assert info["ypos"] > 40 and info["life_stats"]["food"] == 20 and info["isGuiOpen"] is False
        assert info["inventory"] == [{"type": "birch_log", "quantity": 2}]
        run_step(channel, "jump 1")
        heights = [run_step(channel, "")[3]["ypos"] for _ in range(30)]
        assert max(heights) > info["ypos"] and set(heights[15:]) == {info["ypos"]}
        assert_dropped(channel, wire.encode_step_request("place none"))


@pytest.mark.parametrize(("option", "has_info", "has_key"), [(0, 1, 1), (1, 0, 1), (2, 1, 0), (3, 0, 0)])
def test_malmoenv_step_reply_depends_on_the_option_digit(option, has_info, has_key):
    request = [f"<Step{option}>movesouth 1</Step{option} >".encode(), *[b""] * has_key]
    with open_channel() as channel:
        start_mission(channel, ARENA, MALMOENV_TOKEN)
        frame, outcome, *rest, status = send_request(
            channel, *request, wire.STATUS, replies=3 + has_info + has_key
        )
    assert (len(frame), wire.STEP_RESULT.unpack(outcome), status) == (16 * 12 * 3, (-1, False, True), b"{}")
    assert [json.loads(info)["ZPos"] for info in rest[:has_info]] == [1.5] * has_info
    assert rest[has_info:] == [b""] * has_key


def test_faulty_malmoenv_replies_before_acting_and_is_busy_after_a_mission():
    with open_channel(get_server_port("faulty-minerl")) as channel:
        assert sum(start_mission(channel, ARENA, MALMOENV_TOKEN) for _ in range(8)) > 0
        replies = [send_request(channel, b"<Step2>turn 1</Step2 >", replies=3) for _ in range(5)]
    outcomes = [wire.STEP_RESULT.unpack(outcome)[:2] for _, outcome, _ in replies]
    assert outcomes == [(0, False), (-1, False), (-1, False), (-1, True), (0, True)]
    assert replies[3][2] == b""  # the last move has no observation


def test_mission_init_during_a_mission_ends_it_and_must_be_retried():
    with open_channel() as channel:
        start_mission(channel, ARENA, MINERL_TOKEN)
        assert [send_request(channel, encode_mission_init(ARENA), MINERL_TOKEN)[0] for _ in range(2)] == [
            wire.NO,
            wire.YES,
        ]


def test_version_probe_does_not_affect_a_running_mission():
    with open_channel() as channel:
        start_mission(channel, ARENA, MINERL_TOKEN)
        assert wire.probe_version("127.0.0.1", get_server_port("minerl"), TIMEOUT_SECONDS) == "0.4"
        assert run_step(channel, "turn 1")[1:3] == (-1, False)


@pytest.mark.parametrize(
    ("xml", "reason"),
    [
        (ARENA.replace("gold_block", "gould_block"), "gould_block"),
        (ARENA[:-40], "not well-formed"),
        (create_mission_xml(), "VideoProducer"),
        (ARENA.replace(">16<", ">2000000000<"), "2000000000|2,000,000,000"),
        (ARENA.replace(">16<", ">-4<"), "-4"),
    ],
    ids=["name", "truncated", "no video", "huge video", "negative video"],
)
def test_invalid_mission_is_rejected_and_a_retry_is_disconnected(xml, reason):
    with open_channel() as channel:
        assert send_request(channel, wire.QUIT, encode_mission_init(xml), MINERL_TOKEN, replies=2) == [
            wire.YES,
            wire.NO,
        ]
        assert re.search(reason, json.loads(send_request(channel, wire.STATUS)[0])["refused"])
        assert_dropped(channel, encode_mission_init(xml), MINERL_TOKEN)


@pytest.mark.parametrize(
    "request_",
    [
        [b"<Dance/>"],
        [wire.PEEK],
        [wire.encode_step_request("jump 1")],
        [b"<StepClient0>jump 1</StepClient0>"],
        [encode_mission_init(ARENA), b"no token"],
        [encode_mission_init(ARENA), b"exp:0:0:1:false"],
        [b"<Find>exp:1:1</Find>"],
    ],
    ids=lambda request: request[-1][:20],
)
def test_unexpected_request_drops_the_connection(request_):
    with open_channel() as channel:
        assert_dropped(channel, *request_)


@pytest.mark.parametrize("prefix", [b"\xff\xff\xff\xff", b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0\5hello"])
def test_other_protocols_are_disconnected_immediately(prefix):
    with (
        Channel.connect("127.0.0.1", get_server_port("minerl"), 30) as channel,
        pytest.raises(PeerClosedError),
    ):
        channel.send(prefix)
        channel.read_message()


@given(
    st.sampled_from([b"", b"<Step0>", b"<StepClient0>", b"<MissionInit", b"<Peek"]), st.binary(max_size=30)
)
def test_malformed_requests_do_not_stop_the_server(prefix, rest):
    with open_channel() as channel, suppress(PeerClosedError):
        send_request(channel, prefix + rest, MINERL_TOKEN, b"<Dance/>", replies=9)
    assert wire.probe_version("127.0.0.1", get_server_port("minerl"), TIMEOUT_SECONDS) == "0.4"


def test_server_stops_on_exit_and_reports_a_port_in_use():
    ports = queue.Queue()
    server = threading.Thread(target=run_server, kwargs={"port": 0, "on_ready": ports.put}, daemon=True)
    server.start()
    port = ports.get(timeout=TIMEOUT_SECONDS)
    with pytest.raises(BlockstepError, match=f"Cannot listen on 127.0.0.1:{port}"):
        run_server(port=port)
    with open_channel(port) as channel:
        assert send_request(channel, b"<Exit>NOW</Exit>") == [wire.YES]
    server.join(TIMEOUT_SECONDS)
    with pytest.raises(WireError, match="Cannot connect"):
        open_channel(port)


@pytest.mark.parametrize(
    ("transcript", "mission", "shape"),
    [
        ("malmoenv-0.0.8", None, (12, 16, 3)),
        ("minerl-0.4.4-treechop", "minerl-0.4.4-treechop", (64, 64, 3)),
        ("minerl-0.4.4-navigate-dense", "minerl-0.4.4-navigate-dense", (64, 64, 3)),
        ("minerl-1.0.2-obtain-diamond-shovel", "minerl-1.0.2-obtain-diamond-shovel", (360, 640, 3)),
    ],
)
def test_official_transcripts_get_the_expected_replies(shared, transcript, mission, shape):
    validators = {
        "u32 ok": lambda reply: reply == wire.YES,
        "turn key": lambda reply: reply == b"",
        "frame": lambda reply: np.frombuffer(reply, np.uint8).reshape(shape).std() > 0,
        "i8 done": lambda reply: reply == b"\0",
        "f64 reward, i8 done, i8 sent": lambda reply: wire.STEP_RESULT.unpack(reply)[2],
        "info json": lambda reply: isinstance(json.loads(reply), dict),
    }
    init = (shared / f"missions/minerl/{mission}.xml").read_bytes() if mission else encode_mission_init(ARENA)
    channels = {}
    for line in map(json.loads, (shared / f"transcripts/{transcript}.jsonl").read_text().splitlines()):
        if line["conn"] not in channels:
            channels[line["conn"]] = Channel.connect("127.0.0.1", get_server_port("minerl"), TIMEOUT_SECONDS)
            if not mission and line["conn"] == 1:  # malmoenv assumes that the client is idle
                with open_channel() as other:
                    send_request(other, wire.QUIT)
        channel = channels[line["conn"]]
        if "send" in line:
            request = init if line["send"] == "<MissionInit ...>" else line["send"].encode()
            replies = send_request(channel, request, replies=len(line["expects"]))
            assert all(
                validators[kind](reply) for kind, reply in zip(line["expects"], replies, strict=True)
            ), line
        else:
            channel.close()
