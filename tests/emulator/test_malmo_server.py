"""The embedded client's AgentHost server, tested at the protocol level without the driver."""

import json
import queue
import select
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from support.embedded_servers import get_server_port
from support.paths import ORCHARD_PATH

from blockstep.bridge.drivers.framing import PeerClosedError, create_listener
from blockstep.bridge.drivers.handlers import merge_handlers
from blockstep.bridge.drivers.malmo import control
from blockstep.bridge.drivers.malmo.session import AgentHostSession
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.emulator.malmo.server import run_server
from blockstep.errors import BlockstepError
from blockstep.mission_xml.elements.observations import (
    DepthProducer,
    LuminanceProducer,
    ObservationFromRecentCommands,
    VideoProducer,
)
from blockstep.mission_xml.elements.quits import ServerQuitFromTimeUp
from blockstep.mission_xml.elements.rewards import RewardForTimeTaken
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.messages import (
    ClientAgentConnection,
    create_mission_init,
    parse_mission_ended,
    parse_rewards,
    write_mission_init,
)
from blockstep.mission_xml.reader import read_mission

HOST = "127.0.0.1"
ORCHARD = read_mission(ORCHARD_PATH)
AGENT_PORTS = [f"agent_{name}_port" for name in ("mission_control", "observations", "rewards", "video")]
INIT = write_mission_init(create_mission_init(ORCHARD))


def send_request(line):
    return control.send_request(control.open_control_channel(HOST, get_server_port("malmo"), 120), line)


def wait_until_free():
    control.reserve_client(HOST, get_server_port("malmo"), "0.37.0", "", 60)
    assert send_request("MALMO_CANCEL_REQUEST") == "MALMOOK"


class RecordingListener:
    def __init__(self):
        self.observations = []
        self.rewards = []
        self.frames = {}
        self.events = queue.Queue()
        self.reward_received = threading.Event()
        self.on_end = self.on_failure = self.events.put

    def on_begin(self, xml):
        self.events.put("begun")

    def on_observation(self, text):
        self.observations.append(json.loads(text))

    def on_reward(self, text):
        self.rewards.append(parse_rewards(text))
        if 0 in self.rewards[-1]:
            self.reward_received.set()

    def on_frame(self, producer, frame):
        self.frames.setdefault(type(producer), []).append(frame)


def run_mission(mission, commands=(), server="malmo", later_commands=()):
    listener = RecordingListener()
    with closing(
        AgentHostSession.reserve_and_start(
            HOST, get_server_port(server), "0.37.0", mission, "test", listener, 120
        )
    ) as session:
        assert listener.events.get(timeout=120) == "begun"
        session.send_commands(commands)
        if later_commands:
            assert listener.reward_received.wait(120)
            session.send_commands(later_commands)
        listener.ended_xml = listener.events.get(timeout=120)
    return listener


def limit_ticks(ticks, mission=ORCHARD):
    return mission.with_server_handlers(quits=(ServerQuitFromTimeUp(time_limit_ms=50 * ticks),))


def test_reservation_requests():
    wait_until_free()
    assert send_request("MALMO_KILL_CLIENT") == "MALMOERRORNOTKILLABLE"
    assert send_request("MALMO_CANCEL_REQUEST").startswith("MALMOERROR")
    assert send_request("MALMO_REQUEST_CLIENT:0.35.0:20000:a").startswith("MALMOERRORVERSIONMISMATCH")
    assert send_request("MALMO_REQUEST_CLIENT:0.36.0:0:lapses") == "MALMOOK"
    assert send_request("MALMO_REQUEST_CLIENT:0.36.0:600000:a:b") == "MALMOOK"
    assert send_request("MALMO_REQUEST_CLIENT:0.37.0:20000:a:b") == "MALMOBUSY"
    assert send_request("MALMO_KILL_CLIENT") == "MALMOBUSY"
    assert send_request("MALMO_FIND_SERVERa:b") == "MALMONOSERVER"
    assert send_request(INIT) == "MALMOBUSY"
    assert send_request("MALMO_CANCEL_REQUEST") == "MALMOOK"


@pytest.mark.parametrize(
    ("request_line", "cause"),
    [
        (INIT[:-40], "cannot be parsed"),
        (INIT.replace("gold_block", "gold_blok"), "gold_blok"),
        (INIT.replace("0.37.0", "0.35.0"), "VERSIONMISMATCH"),
        (INIT.replace("FlatWorldGenerator generatorString", "FileWorldGenerator src"), "FileWorldGenerator"),
        (INIT, "no valid agent mission control port"),
        ("MALMO_REQUEST_CLIENT:0.37.0:soon:a", "milliseconds"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_request_is_rejected_with_its_cause(request_line, cause):
    wait_until_free()
    reply = send_request(request_line)
    assert reply.startswith("MALMOERROR") and cause in reply and len(reply) <= 1024
    wait_until_free()


# Hypothesis also draws string constants from the source. Those that start a request do get a reply.
@given(st.binary(max_size=200).filter(lambda data: b"MissionInit" not in data and b"MALMO_" not in data))
def test_random_bytes_get_no_reply_and_do_not_stop_the_server(data):
    with (
        control.open_control_channel(HOST, get_server_port("malmo"), 60) as channel,
        pytest.raises(PeerClosedError),
    ):
        channel.send(data + b"\n")
        channel.read_message()
    assert control.probe_version(HOST, get_server_port("malmo"), 60) == "0.37.0"


def test_idle_connection_does_not_block_others():
    with control.open_control_channel(HOST, get_server_port("malmo"), 60):
        assert send_request("MALMO_FIND_SERVERx") == "MALMONOSERVER"


def test_mission_begins_only_after_its_acceptance_is_read():
    wait_until_free()
    with create_listener(HOST) as agent:
        ports = dict.fromkeys(AGENT_PORTS, agent.getsockname()[1])
        init = write_mission_init(create_mission_init(ORCHARD, connection=ClientAgentConnection(**ports)))
        with control.open_control_channel(HOST, get_server_port("malmo"), 120) as request:
            request.send_lines(init)
            assert request.read_message() == b"MALMOOK"
            assert select.select([agent], [], [], 0.1)[0] == []
        assert select.select([agent], [], [], 120)[0] == [agent]


def test_port_in_use_is_reported():
    with pytest.raises(BlockstepError, match=f"Cannot listen on {HOST}:{get_server_port('malmo')}"):
        run_server(HOST, get_server_port("malmo"))


def test_mission_runs_freely_and_sends_video_and_depth():
    listener = run_mission(merge_handlers(limit_ticks(30), DepthProducer(width=16, height=12)))
    times = [observation["TotalTime"] for observation in listener.observations]
    assert np.diff(times).tolist() == [1] * (len(times) - 1)
    assert len(listener.observations) >= 30
    first = listener.frames[VideoProducer][0]
    assert first.pose == (3.5, 4, 3.5, 0, 30)
    np.testing.assert_array_equal(listener.frames[VideoProducer][-1].pixels, get_settled_step(ORCHARD).frame)
    assert (
        1
        < listener.frames[DepthProducer][0].pixels[-1, 8, 0]
        < listener.frames[DepthProducer][0].pixels[6, 8, 0]
    )
    assert f'frameType="VIDEO" framesSent="{len(listener.frames[VideoProducer])}"' in listener.ended_xml


@pytest.mark.parametrize("other_producers", [(), (VideoProducer(width=32, height=8, want_depth=True),)])
def test_luminance_has_one_channel_and_its_own_size(other_producers):
    mission = ORCHARD.with_handlers((LuminanceProducer(width=16, height=12), *other_producers))
    grey = run_mission(limit_ticks(30, mission)).frames[LuminanceProducer][-1].pixels
    np.testing.assert_allclose(
        grey, get_settled_step(ORCHARD).frame @ [[0.2126], [0.7152], [0.0722]], atol=0.501
    )


def get_settled_step(mission):
    engine = EmbeddedClient()
    engine.start(mission, 0)
    return engine.step([], 30)


def test_commands_can_be_sent_after_a_zero_length_mission():
    listener = RecordingListener()
    with closing(
        AgentHostSession.reserve_and_start(
            HOST, get_server_port("malmo"), "0.37.0", limit_ticks(0), "test", listener, 120
        )
    ) as session:
        assert listener.events.get(timeout=120) == "begun"
        assert "<MissionEnded" in listener.events.get(timeout=120)
        wait_until_free()
        for _ in range(3):
            session.send_commands(["movenorth 1"])
    assert not any(run_mission(limit_ticks(5)).rewards)


def test_ending_matches_the_schema(shared):
    schema = etree.XMLSchema(file=str(shared / "malmo-schemas/0.36/MissionEnded.xsd"))
    schema.assertValid(etree.fromstring(run_mission(limit_ticks(2)).ended_xml.encode()))


TICK_COUNTER = RewardForTimeTaken(dimension=2, initial_reward=0, delta=1, density="PER_TICK")


def test_command_echo_effect_and_reward_share_a_tick():
    mission = merge_handlers(ORCHARD, TICK_COUNTER, ObservationFromRecentCommands())
    listener = run_mission(mission, ["move x", "\x00", "movenorth 1"], later_commands=["moveeast 1"] * 3)
    (tick,) = (index for index, rewards in enumerate(listener.rewards) if 0 in rewards)
    assert listener.observations[tick]["CommandsSinceLastObservation"] == ["movenorth 1"]
    assert [observation["ZPos"] for observation in listener.observations[: tick + 1]] == [3.5] * tick + [2.5]


def test_last_move_is_unobserved_and_rewarded_only_in_the_ending():
    listener = run_mission(
        merge_handlers(ORCHARD, TICK_COUNTER), ["movenorth 1", *["moveeast 1"] * 5], "faulty-malmo"
    )
    assert all(rewards == {2: 1} for rewards in listener.rewards)
    assert all(observation.get("ZPos", 3.5) == 3.5 for observation in listener.observations)
    assert parse_mission_ended(listener.ended_xml) == MissionEnded(
        description="trap", rewards={0: -4 - 50, 2: 1}
    )


def test_reused_world_keeps_blocks_only_with_the_persistent_world_fault():
    for server, is_block_kept in [("malmo", False), ("faulty-malmo", True)]:
        start = replace(ORCHARD.agent.start, placement=replace(ORCHARD.agent.start.placement, x=20.5))
        outside = ORCHARD.with_agent(start=start)
        run_mission(outside, ["chat /setblock 20 3 3 diamond_block"], server)
        ending = parse_mission_ended(run_mission(limit_ticks(20, outside), server=server).ended_xml)
        assert (ending.description == "goal") == is_block_kept
