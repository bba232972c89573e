"""The Malmo driver against a scripted mod, for failures that the embedded client cannot produce."""

import json
import socket
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import psutil
import pytest

from blockstep.bridge.drivers.framing import Channel, WireError, create_listener
from blockstep.bridge.drivers.malmo.control import ClientBusyError
from blockstep.bridge.drivers.malmo.driver import MalmoClient
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.commands import (
    DiscreteMovementCommands,
    NearbyCraftCommands,
    TurnBasedCommands,
)
from blockstep.mission_xml.elements.observations import VideoProducer
from blockstep.mission_xml.elements.rewards import EndReward, RewardForMissionEnd
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.messages import parse_mission_init, write_mission_ended, write_mission_init
from blockstep.mission_xml.model import AgentSection, Mission
from blockstep.tasks.client import ClientError

HOST = "127.0.0.1"
STATS = {"XPos": 0.5, "YPos": 4, "ZPos": 0.5, "Yaw": 0, "Pitch": 0, "Name": "Agent"}


def create_mission(*handlers):
    return Mission(agents=(AgentSection(handlers=(DiscreteMovementCommands(), *handlers)),))


class ScriptedMod:
    """A fake mod that ticks until it receives a command, and then calls `on_command` with itself."""

    def __init__(
        self,
        on_command=None,
        version="0.37.0",
        reservation_reply="MALMOOK",
        mission_init_reply="MALMOOK",
        extra_observation=(),
    ):
        self.on_command = on_command
        self.version = version
        self.reservation_reply = reservation_reply
        self.mission_init_reply = mission_init_reply
        self.extra_observation = dict(extra_observation)
        self.requests = []
        self.tick_count = 0
        self.stopped = threading.Event()

    def serve_requests(self, server):
        with suppress(OSError):
            while True:
                with suppress(WireError), Channel(server.accept()[0], "driver", 30) as channel:
                    self.requests.append(line := channel.read_line())
                    channel.send_messages(self.get_reply(line).encode())
                    if line.startswith("<") and self.mission_init_reply == "MALMOOK":
                        self.run_mission(parse_mission_init(line))

    def get_reply(self, line):
        if line.startswith("<"):
            return self.mission_init_reply
        expected = f"MALMO_REQUEST_CLIENT:{self.version}:"
        if line.startswith(expected):
            return self.reservation_reply
        return f"MALMOERRORVERSIONMISMATCH in reservation string (Got {line}, expected {expected} - check)"

    def run_mission(self, init):
        with ExitStack() as stack, create_listener(HOST) as server:
            ports = self.ports = init.connection
            self.control, self.observations, self.rewards = (
                stack.enter_context(Channel.connect(HOST, port, 30))
                for port in (
                    ports.agent_mission_control_port,
                    ports.agent_observations_port,
                    ports.agent_rewards_port,
                )
            )
            echoed_init = replace(
                init, connection=replace(ports, client_commands_port=server.getsockname()[1])
            )
            self.control.send_messages(b"<ping/>", write_mission_init(echoed_init).encode())
            commands = stack.enter_context(Channel(server.accept()[0], "driver", 0.002))
            if ports.agent_video_port:
                stack.enter_context(Channel.connect(HOST, ports.agent_video_port, 30)).send_messages(
                    bytes(21)
                )
            while not self.stopped.is_set():
                with suppress(WireError):
                    commands.fill_buffer()
                self.command = commands.pop_line()
                if self.command:
                    return self.on_command(self)
                self.send_tick(**self.extra_observation)
        return None

    def send_tick(self, **extra_observation):
        self.tick_count += 1
        self.observations.send_messages(
            json.dumps(STATS | extra_observation | {"TotalTime": self.tick_count}).encode()
        )
        self.rewards.send_messages(b"1:1.0")

    def send_ending(self, **ending):
        self.control.send_messages(write_mission_ended(MissionEnded(**ending)).encode())


@contextmanager
def open_client(mod, **timeouts):
    with create_listener(HOST) as server:
        threading.Thread(target=mod.serve_requests, args=(server,), daemon=True).start()
        try:
            with closing(MalmoClient(*server.getsockname(), **timeouts)) as client:
                yield client
        finally:
            mod.stopped.set()
            server.shutdown(socket.SHUT_RDWR)


def test_reward_that_arrives_after_the_ending_belongs_to_the_last_step():
    def on_command(mod):
        mod.send_ending(description="goal", rewards={0: 100, 1: 1})
        mod.control.close()
        mod.stopped.wait(0.05)
        mod.rewards.send_messages(b"0:-1.0,1:1.0")

    with open_client(ScriptedMod(on_command)) as client:
        client.start(create_mission(), 0)
        step = client.step(["move 1"])
        assert (step.rewards, step.observation) == ({0: 99}, {})
        assert step.ending == MissionEnded(description="goal", rewards={0: 100})
        with pytest.raises(ClientError, match="No mission is running"):
            client.step(["move 1"])


@pytest.mark.parametrize(
    ("on_command", "message"),
    [
        (lambda mod: None, "disconnected during a mission"),
        (
            lambda mod: mod.send_ending(status="MOD_SERVER_ABORTED_MISSION"),
            "aborted .*MOD_SERVER_ABORTED_MISSION",
        ),
        (
            lambda mod: mod.send_ending(description="MALMO_VIDEO_NOT_RESPONDING"),
            "aborted .*VIDEO_NOT_RESPONDING",
        ),
        (lambda mod: (mod.observations.send_messages(b"{"), mod.stopped.wait()), "malformed"),
        (
            lambda mod: (mod.observations.send_messages(b"[]"), mod.send_tick(), mod.stopped.wait()),
            "malformed",
        ),
        (lambda mod: (mod.rewards.send_messages(b"0:NaN"), mod.stopped.wait()), "malformed"),
        (lambda mod: (mod.control.send_messages(b"\0"), mod.stopped.wait()), "malformed"),
    ],
)
def test_client_failure_raises_instead_of_ending_the_episode(on_command, message):
    with open_client(ScriptedMod(on_command)) as client:
        client.start(create_mission(), 0)
        with pytest.raises(ClientError, match=message):
            client.step(["move 1"])


def test_stalled_client_times_out():
    with open_client(ScriptedMod(lambda mod: mod.stopped.wait()), timeout=2) as client:
        client.start(create_mission(), 0)
        with pytest.raises(ClientError, match=r"Timed out after 2 s waiting for .* to tick"):
            client.step(["move 1"])


def test_command_that_runs_after_its_step_raises():
    step_finished = threading.Event()
    command_executed = threading.Event()

    def on_command(mod):
        while not step_finished.wait(0.002):
            mod.send_tick()
        mod.send_tick(CommandsSinceLastObservation=["move 1"])
        while not mod.stopped.wait(0.002):
            mod.send_tick()
            command_executed.set()

    with open_client(ScriptedMod(on_command)) as client:
        client.start(create_mission(), 0)
        client.step(["move 1"])
        step_finished.set()
        assert command_executed.wait(30)
        client.step([])
        with pytest.raises(ClientError, match="ran `move` after its step"):
            client.step(["turn 1"])


@pytest.mark.parametrize(("jump_count", "description", "reward"), [(2, "goal", 100), (1, "goal;goal", 200)])
def test_end_reward_doubled_by_repeated_jump_is_deduplicated(jump_count, description, reward):
    end_reward = RewardForMissionEnd(rewards=(EndReward(description="Goal", reward=100),))
    with open_client(
        ScriptedMod(lambda mod: mod.send_ending(description="goal;goal", rewards={0: 200}))
    ) as client:
        client.start(create_mission(end_reward), 0)
        step = client.step(["jumpsouth 1"] * jump_count)
    assert (step.ending.description, step.rewards) == (description, {0: reward})


def test_turn_based_command_includes_the_turn_key():
    def on_command(mod):
        mod.send_tick(CommandsSinceLastObservation=[mod.command])
        mod.send_ending()

    mod = ScriptedMod(on_command, extra_observation={"turn_key": "abcde"})
    turn_based_handler = TurnBasedCommands(handlers=(DiscreteMovementCommands(),))
    with open_client(mod) as client:
        client.start(Mission(agents=(AgentSection(handlers=(turn_based_handler,)),)), 0)
        client.step(["move 1"])
    assert mod.command == "abcde move 1"


def test_frame_of_wrong_size_raises():
    with open_client(ScriptedMod()) as client, pytest.raises(ClientError, match="frame of 21 bytes"):
        client.start(create_mission(VideoProducer(width=4, height=4)), 0)


def test_busy_client_is_retried_until_timeout():
    mod = ScriptedMod(reservation_reply="MALMOBUSY")
    with (
        open_client(mod, start_timeout=1) as client,
        pytest.raises(ClientBusyError, match="still busy after 1 s"),
    ):
        client.start(create_mission(), 0)
    assert len(mod.requests) > 2


def test_rejection_reports_the_cause_and_cancels_the_reservation():
    mod = ScriptedMod(mission_init_reply="MALMOERRORcvc-complex-type:\n bad")
    with (
        open_client(mod) as client,
        pytest.raises(ClientError, match="rejected the mission: cvc-complex-type: bad"),
    ):
        client.start(create_mission(), 0)
    assert mod.requests[-1] == "MALMO_CANCEL_REQUEST"


@pytest.mark.parametrize(
    ("mission", "message"),
    [
        (create_mission(NearbyCraftCommands()), "NearbyCraftCommands"),
        (create_mission(VideoProducer(width=30, height=20)), "multiple of 4"),
        (Mission(agents=create_mission().agents * 2), "2 agents"),
    ],
)
def test_unsupported_mission_is_not_sent(mission, message):
    mod = ScriptedMod(version="0.36.0")
    with open_client(mod) as client, pytest.raises(UsageError, match=message):
        client.start(mission, 0)
    assert len(mod.requests) == 1


def test_unsupported_version_is_reported():
    with pytest.raises(ClientError, match=r"runs Malmo 0\.21\.0"), open_client(ScriptedMod(version="0.21.0")):
        pass


def test_listeners_bind_to_loopback_and_close_with_the_mission():
    def get_listening_addresses():
        sockets = psutil.Process().net_connections("tcp")
        return {connection.laddr for connection in sockets if connection.status == psutil.CONN_LISTEN}

    with open_client(ScriptedMod()) as client:
        initial_addresses = get_listening_addresses()
        client.start(create_mission(), 0)
        mission_addresses = get_listening_addresses() - initial_addresses
        assert {address.ip for address in mission_addresses} == {HOST}
        client.close()
        assert len(mission_addresses - get_listening_addresses()) >= 3
