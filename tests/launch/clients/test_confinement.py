"""Tests of a real client's private network namespace, and of the relay that connects drivers to it."""

import json
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from support.launcher import remote_host_scenario
from support.launcher.fake_install import require_namespaces, require_programs, wait_until
from support.paths import create_script_environment

from blockstep.bridge.drivers.framing import Channel
from blockstep.errors import BlockstepError
from blockstep.launch.clients.diagnostics.client_test import check_client
from blockstep.launch.clients.network.namespace import PrivateNetwork
from blockstep.launch.clients.network.ports import open_connection, open_listener
from blockstep.launch.clients.network.relay import Relay

pytestmark = pytest.mark.slow

UNSHARE_COMMAND = ["unshare", "--user", "--map-root-user", "--net"]


def run_remote_host_scenario(*arguments):
    require_programs("unshare", "nsenter", "ip")
    if subprocess.run([*UNSHARE_COMMAND, "ip", "link", "add", "type", "veth"]).returncode:
        pytest.skip("needs user namespaces and veth")
    command = [sys.executable, remote_host_scenario.__file__, *map(str, arguments)]
    return json.loads(
        subprocess.check_output([*UNSHARE_COMMAND, *command], timeout=600, env=create_script_environment())
    )


@pytest.mark.parametrize("game", ["malmo", "minerl"])
def test_remote_host_reaches_client_only_if_exposed(harness, confinement, game):
    harness.set_behaviours("engine")
    assert run_remote_host_scenario("client", game, getattr(harness, game), harness.port) == {
        "exposed": {"is_playable": True, "is_reachable": True},
        "default": {"is_playable": True, "is_reachable": False},
    }


def test_remote_bridge_trains_only_with_the_right_key(harness, tmp_path):
    assert run_remote_host_scenario("key", tmp_path) == {
        "no key": "DISCONNECTED",
        "wrong key": [2, True],
        "right key": [0, True, True],
    }


@pytest.mark.parametrize("game", ["malmo", "minerl"])
def test_drivers_keep_lock_step_with_confined_client(harness, confinement, game):
    harness.set_behaviours("engine")
    with harness.launch_clients(game, hang_timeout=600) as clients:
        checks = check_client(clients.urls[0])
    assert [check for check in checks if check.status != "ok"] == []
    assert len(harness.read_starts()) == 1


def test_real_client_is_rejected_if_confinement_is_unavailable(harness, xvfb, monkeypatch):
    def raise_not_permitted():
        raise OSError("unshare: Operation not permitted")

    monkeypatch.setattr("blockstep.launch.clients.network.namespace.PrivateNetwork", raise_not_permitted)
    with pytest.raises(BlockstepError, match=r"not permitted.*--expose"), harness.launch_clients("malmo"):
        pass
    assert not harness.read_starts()


class RelayHarness:
    """A relay whose driver side and game side are both controlled by the test."""

    def __init__(self, stack):
        require_namespaces()
        self.enter_context = stack.enter_context
        self.create_private_socket = self.enter_context(closing(PrivateNetwork())).create_socket
        relay_listener = open_listener(socket.socket)
        self._port = get_port(relay_listener)
        self._game_listener = self.enter_context(open_listener(self.create_private_socket, self._port))
        self.relay = self.enter_context(
            closing(Relay(relay_listener, self.create_private_socket, uses_malmoenv=False))
        )

    def open_channel(self, create_socket, port):
        return self.enter_context(Channel(open_connection(create_socket, port), "peer", 60))

    def accept_channel(self, listener):
        listener.settimeout(60)
        return self.enter_context(Channel(listener.accept()[0], "peer", 60))

    def request_mission(self, reply):
        """Return the driver's mission control listener, and the request that the game received."""
        listener = self.enter_context(open_listener(socket.socket))
        driver = self.open_channel(socket.socket, self._port)
        driver.send_lines(create_ports_xml(0, get_port(listener)))
        game = self.accept_channel(self._game_listener)
        request = game.read_line()
        game.send_messages(reply)
        assert driver.read_message() == reply
        return listener, request


def get_port(listener):
    return listener.getsockname()[1]


def create_ports_xml(commands_port, control_port):
    return (
        f"<ClientCommandsPort>{commands_port}</ClientCommandsPort>"
        f"<AgentMissionControlPort>{control_port}</AgentMissionControlPort><AgentVideoPort>0</AgentVideoPort>"
    )


def parse_ports(xml):
    return [int(port) for port in re.findall(r"\d+", xml)]


@pytest.fixture
def relay_harness():
    with ExitStack() as stack:
        yield RelayHarness(stack)


def test_relay_remaps_mission_ports_that_are_in_use_in_the_other_network(relay_harness):
    listener, request = relay_harness.request_mission(b"MALMOOK")
    relay_harness.request_mission(b"MALMOBUSY")  # a rejected mission must not replace the forwarded ports
    _, private_control_port, video_port = parse_ports(request)
    assert video_port == 0

    conflicting_port = get_port(relay_harness.enter_context(open_listener(socket.socket)))
    commands_listener = relay_harness.enter_context(
        open_listener(relay_harness.create_private_socket, conflicting_port)
    )
    relay_harness.open_channel(relay_harness.create_private_socket, private_control_port).send_messages(
        create_ports_xml(conflicting_port, private_control_port).encode()
    )
    host_commands_port, control_port, _ = parse_ports(
        relay_harness.accept_channel(listener).read_message().decode()
    )
    assert control_port == get_port(listener)
    relay_harness.open_channel(socket.socket, host_commands_port).send_lines("move 1")
    assert relay_harness.accept_channel(commands_listener).read_line() == "move 1"


def test_relay_measures_stalls_only_during_a_mission(relay_harness):
    listener, request = relay_harness.request_mission(b"MALMOOK")
    assert relay_harness.relay.get_stall_seconds() == 0
    game = relay_harness.open_channel(relay_harness.create_private_socket, parse_ports(request)[1])
    relay_harness.accept_channel(listener).close()  # the driver disconnects from a frozen game
    wait_until(lambda: relay_harness.relay.get_stall_seconds() > 0.2)
    game.close()
    wait_until(lambda: relay_harness.relay.get_stall_seconds() == 0)


def test_relay_closes_the_previous_missions_ports(relay_harness):
    _, old_request = relay_harness.request_mission(b"MALMOOK")
    relay_harness.request_mission(b"MALMOOK")
    with pytest.raises(ConnectionRefusedError):
        open_connection(relay_harness.create_private_socket, parse_ports(old_request)[1])
