"""MalmoPython in the test process. tests/interop compares it with the official binding."""

import io
import json
import re
import socket
import tarfile
import threading
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from support.embedded_servers import get_server_port
from support.paths import ORCHARD_PATH

from blockstep import MalmoPython as Malmo
from blockstep.bridge.drivers.framing import Channel, create_listener
from blockstep.malmo_compat.binding import host as host_module
from blockstep.malmo_compat.binding.environment import ScriptContext
from blockstep.malmo_compat.binding.log import print_notice_once
from blockstep.malmo_compat.runtime.clock import SECOND_NS, RealTimeClock, VirtualClock
from blockstep.mission_xml.messages import parse_mission_init
from blockstep.recordings.reader import Recording
from blockstep.recordings.video import read_frames

ORCHARD = ORCHARD_PATH.read_text()
ORCHARD = ORCHARD.replace('<Item type="apple" reward="30"/>', "")  # this reward depends on timing
GOAL_COMMANDS = ["moveeast 1", "movesouth 1", "movesouth 1", "movesouth 1"]
TICK_NS = SECOND_NS // 20
ErrorCode = Malmo.MissionErrorCode


@pytest.fixture
def create_host(monkeypatch):
    """Return a factory of (host, clock). Without client ports, it uses the engine and a virtual clock."""

    def create_agent_host(*ports):
        clients = [Malmo.ClientInfo("127.0.0.1", port) for port in ports]
        context = ScriptContext(clients, RealTimeClock() if ports else VirtualClock(), count())
        monkeypatch.setattr(host_module, "get_script_context", lambda: context)
        return Malmo.AgentHost(), context.clock

    return create_agent_host


def create_orchard_spec():
    spec = Malmo.MissionSpec(ORCHARD.replace("<MsPerTick>1<", "<MsPerTick>50<"), True)
    spec.forceWorldReset()
    return spec


def start_mission(host, spec, record=None):
    host.startMission(spec, record or Malmo.MissionRecordSpec())
    return wait_until(host, lambda state: state.has_mission_begun)


def wait_until(host, condition):
    for _ in range(400_000):
        if condition(host.peekWorldState()):
            return host.getWorldState()
    pytest.fail("The world state never met the condition.")


def run_commands(host, commands=GOAL_COMMANDS):
    rewards = []
    for command in commands:
        host.sendCommand(command)
        rewards += [reward.getValue() for reward in wait_until(host, lambda state: state.rewards).rewards]
    return rewards


def get_start_error(host, spec, *arguments):
    with pytest.raises(RuntimeError) as exc_info:
        host.startMission(spec, *arguments or [Malmo.MissionRecordSpec()])
    return exc_info.value.details


def test_sleep_runs_ticks_but_peek_then_get_does_not(create_host):
    host, clock = create_host()
    assert not start_mission(host, create_orchard_spec()).observations
    for ticks in (1, 2, 7):
        clock.wait(ticks * TICK_NS)
        assert host.peekWorldState().number_of_observations_since_last_state == ticks
        state = host.getWorldState()
        assert (len(state.observations), len(state.video_frames)) == (1, 1)
        assert state.number_of_video_frames_since_last_state == ticks
        assert not host.getWorldState().observations


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("SUM_REWARDS", [1]), ("LATEST_REWARD_ONLY", [2]), ("KEEP_ALL_REWARDS", [-1, 2])],
)
def test_rewards_policy_selects_the_rewards_to_keep(create_host, policy, expected):
    host, clock = create_host()
    host.setRewardsPolicy(Malmo.RewardsPolicy.names[policy])
    start_mission(host, create_orchard_spec())
    for command in GOAL_COMMANDS[:2]:
        host.sendCommand(command)
        clock.wait(2 * TICK_NS)
    state = host.getWorldState()
    assert [reward.getValue() for reward in state.rewards] == expected
    assert state.number_of_rewards_since_last_state == 2


def test_world_is_reused_unless_reset(create_host):
    host, _ = create_host()
    pool = Malmo.ClientPool()
    pool.add(Malmo.ClientInfo("10.0.0.7", 10003))
    floor_blocks = []
    for edit in (lambda spec: spec.drawBlock(0, 226, 0, "glass"), str, Malmo.MissionSpec.forceWorldReset):
        spec = Malmo.MissionSpec()
        spec.timeLimitInSeconds(0.2)
        spec.startAt(0.5, 227, 0.5)
        spec.observeGrid(0, -1, 0, 0, -1, 0, "floor")
        edit(spec)
        host.startMission(spec, pool, Malmo.MissionRecordSpec(), 0, "")
        state = wait_until(host, lambda state: state.has_mission_begun and not state.is_mission_running)
        floor_blocks += json.loads(state.observations[-1].text)["floor"]
    assert floor_blocks == ["glass", "glass", "grass"]


@pytest.mark.parametrize("frame_format", ["mp4", "bitmaps"])
def test_archive_is_written_at_mission_end_in_malmo_format(create_host, tmp_path, frame_format):
    host, _ = create_host()
    (path := tmp_path / "data.tgz").write_bytes(b"previous archive")
    record = Malmo.MissionRecordSpec(str(path))
    record.recordCommands()
    record.recordRewards()
    if frame_format == "mp4":
        record.recordMP4(10, 400_000)
    else:
        record.recordBitmaps(Malmo.FrameType.VIDEO)
    start_mission(host, create_orchard_spec(), record)
    Path(host.getRecordingTemporaryDirectory(), "notes.txt").write_text("user notes")
    assert path.read_bytes() == b"previous archive"
    rewards = run_commands(host)

    recording = Recording(path)
    assert not recording.problems
    assert [command.value for command in recording.commands()] == GOAL_COMMANDS
    assert (recording.reward, recording.ending.description) == (sum(rewards), "goal")
    assert len(list(read_frames(recording))) == {"mp4": 4, "bitmaps": 8}[frame_format]
    assert "notes.txt" in recording.member_names
    assert "observations.txt" not in recording.member_names


def test_depth_frames_are_floats_and_are_recorded_as_arrays(create_host, tmp_path):
    host, clock = create_host()
    record = Malmo.MissionRecordSpec(tmp_path / "depth.tgz")
    record.recordBitmaps(Malmo.FrameType.DEPTH_MAP)
    start_mission(host, Malmo.MissionSpec(ORCHARD.replace("VideoProducer", "DepthProducer"), True), record)
    clock.wait(SECOND_NS // 1000)
    (frame,) = host.getWorldState().video_frames
    del host  # finalizing the host saves the unfinished recording
    assert (frame.frametype, frame.channels) == (Malmo.FrameType.DEPTH_MAP, 4)
    with tarfile.open(tmp_path / "depth.tgz") as outer:
        member = next(entry for entry in outer if entry.name.endswith("depth_frames/bmps_000000.tar.gz"))
        with tarfile.open(fileobj=outer.extractfile(member)) as inner:
            recorded = np.load(io.BytesIO(inner.extractfile("frame_000000.npy").read()))
    np.testing.assert_array_equal(np.frombuffer(frame.pixels, "<f4").reshape(12, 16), recorded)
    assert 1 < recorded[-1, 8] < 2


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('type="gold_block" reward', 'type="gold_blok" reward', "line 42: Block.*Did you mean 'gold_block'"),
        (
            "<ChatCommands/>",
            "<ObservationFromSystem/>",
            "ObservationFromSystem: The engine does not implement",
        ),
    ],
)
def test_rejected_mission_reports_its_cause(create_host, capsys, old, new, cause):
    host, _ = create_host()
    with pytest.raises(Malmo.MissionException, match=cause) as exc_info:
        host.startMission(Malmo.MissionSpec(ORCHARD.replace(old, new), True), Malmo.MissionRecordSpec())
    assert exc_info.value.details.errorCode == ErrorCode.MISSION_INSUFFICIENT_CLIENTS_AVAILABLE
    assert str(exc_info.value) in capsys.readouterr().err


def test_misuse_raises_the_official_error_codes(create_host):
    host, _ = create_host()
    bad_video_spec = create_orchard_spec()
    bad_video_spec.requestVideo(30, 20)
    assert get_start_error(host, bad_video_spec).errorCode == ErrorCode.MISSION_BAD_VIDEO_REQUEST
    pool = Malmo.ClientPool()
    record = Malmo.MissionRecordSpec()
    assert (
        get_start_error(host, create_orchard_spec(), pool, record, 1, "").errorCode
        == ErrorCode.MISSION_BAD_ROLE_REQUEST
    )
    host.sendCommand("move 1")
    assert "not open" in host.getWorldState().errors[0].text
    start_mission(host, create_orchard_spec())
    assert get_start_error(host, create_orchard_spec()).errorCode == ErrorCode.MISSION_ALREADY_RUNNING


def test_retrying_start_mission_advances_virtual_time(create_host):
    host, _ = create_host()
    (spec := Malmo.MissionSpec()).timeLimitInSeconds(0.5)
    start_mission(host, spec)
    for _ in range(100):
        with suppress(Malmo.MissionException):
            return host.startMission(spec, Malmo.MissionRecordSpec())
    pytest.fail("Game time did not advance.")


def test_script_without_commands_gets_a_notice(create_host, monkeypatch, capsys):
    monkeypatch.setattr("blockstep.malmo_compat.binding.engine_mission.INACTIVITY_WARNING_TICKS", 5)
    host, clock = create_host()
    start_mission(host, Malmo.MissionSpec())
    for ticks in (4, 4, 6):
        host.sendCommand("move 0")
        clock.wait(ticks * TICK_NS)
        host.getWorldState()
        assert ("no command" in capsys.readouterr().err) == (ticks > 5)


def test_client_rewards_match_the_engine_in_consecutive_missions(create_host):
    host, _ = create_host()
    start_mission(host, create_orchard_spec())
    expected = run_commands(host)
    with create_listener("127.0.0.1") as closed_listener:
        closed_port = closed_listener.getsockname()[1]
    host, _ = create_host(closed_port, get_server_port("malmo-0.36"))
    for _ in range(2):
        start_mission(host, Malmo.MissionSpec(ORCHARD, True))
        assert run_commands(host) == expected
        assert not host.getWorldState().is_mission_running
    assert (
        "Unknown"
        in get_start_error(host, Malmo.MissionSpec(ORCHARD.replace("Chat", "Unknown"), True)).message
    )


@contextmanager
def start_scripted_client(replies, version="0.37.0"):
    """Serve a control port that selects `replies` by request prefix. Yield the port and the requests."""
    replies = {"MALMO_REQUEST_CLIENT:0.0.0": f"expected MALMO_REQUEST_CLIENT:{version}:", **replies}
    requests = []

    def serve_requests():
        while (channel := Channel(server.accept()[0], "host", 60)) and (line := channel.read_line()):
            with channel:
                requests.append(line)
                channel.send_messages(next(replies[key] for key in replies if line.startswith(key)).encode())
        channel.close()

    with create_listener("127.0.0.1") as server:
        (thread := threading.Thread(target=serve_requests, daemon=True)).start()
        yield server.getsockname()[1], requests
        with socket.create_connection(server.getsockname()) as shutdown_connection:
            shutdown_connection.sendall(b"\n")
            thread.join(60)


def test_version_mismatch_reports_the_version(create_host):
    with start_scripted_client({}, "0.31.0") as (port, _):
        assert "runs Malmo 0.31.0" in get_start_error(create_host(port)[0], create_orchard_spec()).message


def test_disconnected_client_raises_instead_of_ending_the_mission(create_host):
    with start_scripted_client({"": "MALMOOK"}) as (port, requests):
        host, _ = create_host(port)
        host.startMission(create_orchard_spec(), Malmo.MissionRecordSpec())
    control_port = parse_mission_init(requests[-1]).connection.agent_mission_control_port
    with socket.create_connection(("127.0.0.1", control_port)):
        host.peekWorldState()  # accepts the connection while its owner can still be looked up
    with pytest.raises(Malmo.MissionException, match="disconnected"):
        wait_until(host, lambda state: False)


def test_later_role_joins_the_game_of_role_0(create_host):
    agent_xml = ORCHARD[ORCHARD.index("<AgentSection") : ORCHARD.index("</Mission>")]
    spec = Malmo.MissionSpec(ORCHARD.replace(agent_xml, 2 * agent_xml), True)
    pool = Malmo.ClientPool()
    record = Malmo.MissionRecordSpec()
    find_server_replies = {
        "MALMO_FIND_SERVERearly": "MALMONOSERVERYET",
        "MALMO_FIND_SERVER": "MALMOS10.0.0.1:25565",
    }
    with (
        start_scripted_client(find_server_replies | {"": "MALMOOK"}) as (port, first_requests),
        start_scripted_client({"MALMO_FIND": "MALMONOSERVER", "": "MALMOOK"}) as (
            other_port,
            second_requests,
        ),
    ):
        assert "Pass one --client for each" in get_start_error(create_host(port)[0], spec).message
        assert first_requests[-1] == "MALMO_CANCEL_REQUEST"
        hosts = [create_host(port, other_port)[0] for _ in range(2)]
        assert (
            get_start_error(hosts[1], spec, pool, record, 1, "early").errorCode
            == ErrorCode.MISSION_SERVER_WARMING_UP
        )
        for role, host in enumerate(hosts):
            host.startMission(spec, pool, record, role, "game")
    assert "MALMO_REQUEST_CLIENT:0.37.0:20000:game" in second_requests
    role_1_init = parse_mission_init(second_requests[-1])
    assert (role_1_init.role, role_1_init.server, role_1_init.experiment_uid) == (
        1,
        ("10.0.0.1", 25565),
        "game",
    )


def create_pool(*ports):
    pool = Malmo.ClientPool()
    for port in ports:
        pool.add(Malmo.ClientInfo("127.0.0.1", port))
    return pool


def test_concurrent_hosts_use_different_pool_entries(create_host):
    first, clock = create_host()
    second, third = Malmo.AgentHost(), Malmo.AgentHost()
    (spec := Malmo.MissionSpec()).timeLimitInSeconds(0.5)
    arguments = spec, create_pool(10000, 10001), Malmo.MissionRecordSpec(), 0, ""

    def start_and_get_port(host):
        host.startMission(*arguments)
        message = wait_until(host, lambda state: state.has_mission_begun).mission_control_messages[0]
        return parse_mission_init(message.text).connection.client_mission_control_port

    assert [start_and_get_port(first), start_and_get_port(second)] == [10000, 10001]
    details = get_start_error(third, *arguments)
    assert details.errorCode == ErrorCode.MISSION_INSUFFICIENT_CLIENTS_AVAILABLE
    assert "127.0.0.1:10000, 127.0.0.1:10001" in details.message
    del second
    assert start_and_get_port(third) == 10001
    clock.wait(SECOND_NS)  # the first mission ends, although its host does not poll
    assert start_and_get_port(third) == 10000
    assert not first.getWorldState().is_mission_running


def test_retrying_on_a_busy_pool_advances_virtual_time(create_host):
    first, _ = create_host()
    (spec := Malmo.MissionSpec()).timeLimitInSeconds(0.5)
    start_mission(first, spec)
    second = Malmo.AgentHost()
    rejection_count = 0
    while rejection_count < 100:
        with suppress(Malmo.MissionException):
            second.startMission(spec, Malmo.MissionRecordSpec())
            break
        rejection_count += 1
    assert 0 < rejection_count < 100


FRAME_TYPE = Malmo.FrameType


@pytest.mark.parametrize(
    ("producer", "calls", "expected"),
    [
        (None, [("recordBitmaps", FRAME_TYPE.VIDEO)], ["VideoProducer"]),
        (None, [("recordMP4", 20, 400)], ["VideoProducer"]),
        ("VideoProducer", [("recordMP4", 20, 400)], []),
        ("DepthProducer", [("recordMP4", 20, 400)], []),
        ("DepthProducer", [("recordBitmaps", FRAME_TYPE.DEPTH_MAP)], []),
        ("DepthProducer", [("recordMP4", FRAME_TYPE.VIDEO, 20, 400, False)], ["VideoProducer"]),
        ("VideoProducer", [("recordBitmaps", FRAME_TYPE.DEPTH_MAP)], ["DepthProducer"]),
        ("VideoProducer", [("recordBitmaps", FRAME_TYPE.COLOUR_MAP)], ["ColourMapProducer"]),
        (
            "VideoProducer",
            [("recordMP4", 20, 400), ("recordMP4", FRAME_TYPE.LUMINANCE, 20, 400, True)],
            ["LuminanceProducer"],
        ),
    ],
)
def test_recording_frames_without_a_producer_warns(create_host, tmp_path, capsys, producer, calls, expected):
    print_notice_once.cache_clear()
    record = Malmo.MissionRecordSpec(tmp_path / "frames.tgz")
    for name, *arguments in calls:
        getattr(record, name)(*arguments)
    element = f"<{producer}><Width>16</Width><Height>12</Height></{producer}>" if producer else ""
    xml = Malmo.MissionSpec().getAsXML().replace("</AgentHandlers>", f"{element}</AgentHandlers>")
    create_host()[0].startMission(Malmo.MissionSpec(xml), record)
    assert re.findall(r"mission has no (\w+)", capsys.readouterr().err) == expected
