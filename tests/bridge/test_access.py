"""UserFilter, and the ports of the embedded client and of the Malmo driver that it protects."""

import os
import queue
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, closing
from ipaddress import ip_address
from unittest.mock import Mock

import psutil
import pytest
from support.embedded_servers import get_server_port
from support.other_user import (
    OTHER_UID,
    TIMEOUT_SECONDS,
    connect_as_other_user,
    create_foreign_socket,
    read_as_other_user,
    requires_root,
    run_as_other_user,
)

from blockstep.bridge.drivers.framing import Channel, create_listener, encode_messages
from blockstep.bridge.drivers.malmo import control
from blockstep.bridge.drivers.malmo.session import AgentHostSession
from blockstep.bridge.drivers.minerl.wire import ECHO, HELLO
from blockstep.emulator.listener import serve_connections
from blockstep.mission_xml.elements.observations import VideoProducer
from blockstep.mission_xml.messages import create_mission_init, parse_mission_init
from blockstep.mission_xml.reader import parse_mission
from blockstep.utils import socket_owners
from blockstep.utils.access import UserFilter
from blockstep.utils.socket_owners import find_listener_uid, find_peer_uid

LOOPBACK = "127.0.0.1"
MISSION = parse_mission("""<Mission xmlns="http://ProjectMalmo.microsoft.com"><About><Summary/></About>
<ServerSection><ServerHandlers><FlatWorldGenerator/></ServerHandlers></ServerSection>
<AgentSection><Name>Agent</Name><AgentStart/><AgentHandlers><MissionQuitCommands/></AgentHandlers>
</AgentSection></Mission>""")


def find_external_host():
    for entries in psutil.net_if_addrs().values():
        for entry in entries:
            if entry.family == socket.AF_INET and not ip_address(entry.address).is_loopback:
                return entry.address
    return pytest.skip("needs a non-loopback address")


@pytest.fixture(params=["sock_diag", "proc_net"])
def _each_socket_table(request, monkeypatch):
    if request.param == "proc_net":
        monkeypatch.setattr(socket_owners, "_query_sock_diag", lambda *_: None)


@requires_root
@pytest.mark.usefixtures("_each_socket_table")
@pytest.mark.parametrize(
    ("bind_host", "connect_host"),
    [
        (LOOPBACK, LOOPBACK),
        ("127.0.0.2", "127.0.0.2"),
        ("::1", "::1"),
        (LOOPBACK, "::ffff:127.0.0.1"),  # as Java connects
        ("::ffff:127.0.0.1", LOOPBACK),
        (None, None),
    ],
)
def test_filter_identifies_both_users_on_every_local_address(bind_host, connect_host):
    bind_host = bind_host or find_external_host()
    connect_host = connect_host or bind_host
    bind_family, family = (
        socket.AF_INET6 if ":" in host else socket.AF_INET for host in (bind_host, connect_host)
    )
    try:
        listener = socket.create_server((bind_host, 0), family=bind_family, dualstack_ipv6=":" in bind_host)
        socket.socket(family).close()
    except (OSError, ValueError):
        pytest.skip("needs IPv6")
    address = connect_host, listener.getsockname()[1]
    with listener:
        assert find_listener_uid(address) == os.geteuid()
        with socket.create_connection(address), listener.accept()[0] as accepted:
            assert UserFilter().is_allowed(accepted)
        with connect_as_other_user(*address, family), listener.accept()[0] as accepted:
            assert find_peer_uid(accepted) == OTHER_UID
            assert not UserFilter().is_allowed(accepted)
            assert UserFilter(trusted_uid=OTHER_UID).is_allowed(accepted)
    assert find_listener_uid(address) is None


@requires_root
@pytest.mark.usefixtures("_each_socket_table")
@pytest.mark.parametrize("close_mode", ["close", "acknowledged_close", "reset"])
def test_closed_socket_of_another_user_is_not_attributed_to_root(close_mode):
    with create_listener(LOOPBACK) as listener, connect_as_other_user(*listener.getsockname()) as peer:
        peer.sendall(b"quit\n")
        if close_mode == "reset":
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()
        with listener.accept()[0] as accepted:
            if close_mode == "acknowledged_close":
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            assert not UserFilter().is_allowed(accepted)


def test_half_closed_connection_of_this_user_is_allowed():
    with create_listener(LOOPBACK) as listener, socket.create_connection(listener.getsockname()) as peer:
        peer.shutdown(socket.SHUT_WR)
        with listener.accept()[0] as accepted:
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            assert UserFilter().is_allowed(accepted)


@requires_root
@pytest.mark.parametrize(("flags", "expected"), [(["--map-root-user"], "True False"), ([], "False False")])
def test_unmapped_users_are_refused_in_a_user_namespace(flags, expected):
    """Without a mapping, every user has the overflow uid, including the listener's."""
    unshare = ["unshare", "--user", *flags]
    if subprocess.run(" ".join([*unshare, "true"]), shell=True).returncode:
        pytest.skip("needs user namespaces")
    script = """
import socket
from blockstep.utils.access import UserFilter
listener = socket.socket(fileno=0)
print(*(UserFilter().is_allowed(listener.accept()[0]) for _ in range(2)))
"""
    with (
        create_listener(LOOPBACK) as listener,
        socket.create_connection(listener.getsockname()),
        connect_as_other_user(*listener.getsockname()),
    ):
        command = [*unshare, sys.executable, "-c", script]
        output = subprocess.check_output(command, stdin=listener, text=True, timeout=TIMEOUT_SECONDS)
    assert output.strip() == expected


@requires_root
@pytest.mark.parametrize(
    ("server_name", "message"), [("malmo", b"MALMO_FIND_SERVERx\n"), ("minerl", encode_messages(HELLO, ECHO))]
)
def test_embedded_client_serves_only_its_user(server_name, message):
    assert read_as_other_user(get_server_port(server_name), message) == b""
    with Channel.connect(LOOPBACK, get_server_port(server_name), TIMEOUT_SECONDS) as channel:
        channel.send(message)
        assert channel.read_message().startswith((b"MALMONOSERVER", b"<Echo"))


@requires_root
def test_refused_driver_reports_the_cause_and_the_fix():
    imports = "from blockstep.bridge.drivers.malmo.control import ClientError, probe_version"
    body = f"""
try:
    probe_version("{LOOPBACK}", {get_server_port("malmo")}, 60)
except ClientError as error:
    print(error)
"""
    output = run_as_other_user(body, imports)
    assert "belongs to another user (uid 0)" in output
    assert output.endswith("--expose.\n")


@requires_root
def test_refusal_is_logged_once_and_a_port_probe_is_not_logged(caplog):
    with serve_connections(LOOPBACK, 0, lambda connection: connection.sendall(b"served")) as port:
        socket.create_connection((LOOPBACK, port)).close()
        assert [read_as_other_user(port, b"") for _ in range(3)] == [b""] * 3
    (message,) = caplog.messages
    assert f"port {port} from another user (uid {OTHER_UID})" in message


@requires_root
def test_exposed_port_serves_another_user():
    with serve_connections("0.0.0.0", 0, lambda connection: connection.sendall(b"served")) as port:
        assert read_as_other_user(port, b"") == b"served"


@requires_root
def test_commands_port_accepts_only_the_missions_user():
    events = queue.Queue()
    listener = Mock(on_begin=events.put, on_end=events.put, on_failure=events.put)
    session = AgentHostSession.reserve_and_start(
        LOOPBACK, get_server_port("malmo"), "0.37.0", MISSION, "access", listener, TIMEOUT_SECONDS
    )
    with closing(session):
        try:
            connection = parse_mission_init(events.get(timeout=TIMEOUT_SECONDS)).connection
            assert read_as_other_user(connection.client_commands_port, b"quit\n") == b""
            assert events.empty()
        finally:
            session.send_commands(["quit"])
        assert "MissionEnded" in events.get(timeout=TIMEOUT_SECONDS)


@requires_root
@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("is_client_foreign", [False, True])
def test_driver_ports_admit_only_this_user_and_the_clients_user(monkeypatch, is_external, is_client_foreign):
    host = find_external_host() if is_external else LOOPBACK
    monkeypatch.setattr(control, "send_request", lambda *_: control.OK)
    observations = queue.Queue()
    with ExitStack() as stack:
        client = stack.enter_context(create_foreign_socket() if is_client_foreign else socket.socket())
        client.bind((host, 0))
        client.listen()
        producers = [VideoProducer(width=4, height=4)]
        listener = Mock(on_observation=observations.put)
        session = AgentHostSession(
            *client.getsockname(), create_mission_init(MISSION), producers, listener, TIMEOUT_SECONDS
        )
        stack.callback(session.close)
        ports = session.init.connection
        if is_client_foreign:
            peer = stack.enter_context(connect_as_other_user(host, ports.agent_observations_port))
        else:
            for name in ("mission_control", "observations", "rewards", "video"):
                port = getattr(ports, f"agent_{name}_port")
                assert read_as_other_user(port, encode_messages(b"forged"), host) == b""
            peer = stack.enter_context(socket.create_connection((host, ports.agent_observations_port)))
        peer.sendall(encode_messages(b"genuine"))
        assert observations.get(timeout=TIMEOUT_SECONDS) == "genuine"
        assert listener.mock_calls == []
