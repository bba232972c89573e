"""Fuzzes the embedded client's AgentHost ports. An input is some requests, and then a mission's commands."""

import re
import selectors
import socket
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import fields
from functools import partial

import msgpack
from fuzz.missions import maybe_mutate_xml
from fuzz.mutation import mutate_bytes
from fuzz.serving import (
    HOST,
    TIMEOUT_SECONDS,
    generate_command,
    generate_interactive_mission,
    open_connection,
    run_servers,
)

from blockstep.bridge.drivers.framing import create_listener
from blockstep.bridge.drivers.malmo import control
from blockstep.emulator.malmo.server import run_server
from blockstep.mission_xml.messages import (
    ClientAgentConnection,
    MessageError,
    create_mission_init,
    parse_mission_init,
    write_mission_init,
)

PORT_PLACEHOLDER = "@port@"
AGENT_PORTS = [
    field.name for field in fields(ClientAgentConnection) if re.fullmatch("agent.*port", field.name)
]
REQUESTS = (
    f"{control.REQUEST_CLIENT}0.37.0:20000:trial-seed-7",
    f"{control.REQUEST_CLIENT}0.36.0:1:other",
    *(control.CANCEL_REQUEST, control.KILL_CLIENT, f"{control.FIND_SERVER}trial", "MissionInit", ""),
)


def generate_input(rng):
    requests = [rng.choice(REQUESTS).encode() for _ in range(rng.randrange(4))]
    requests = [mutate_bytes(request, rng) if rng.random() < 0.5 else request for request in requests]
    connection = ClientAgentConnection(**dict.fromkeys(AGENT_PORTS, PORT_PLACEHOLDER))
    init = create_mission_init(
        *generate_interactive_mission(rng), experiment_uid="trial-seed-7", connection=connection
    )
    requests.append(maybe_mutate_xml(write_mission_init(init).encode(), rng))
    command_batches = [
        b"".join(generate_command(rng) + b"\n" for _ in range(rng.randrange(8)))
        for _ in range(rng.choice([0, 3, 15]))
    ]
    return msgpack.packb([requests, command_batches])


@contextmanager
def open_target(directory):
    with run_servers(run_server) as (ports, raise_server_errors):

        def run_input(data):
            port = ports[len(data) % 4 == 0]
            outcome = _send_requests(port, *msgpack.unpackb(data))
            _send_request(port, control.CANCEL_REQUEST.encode())
            control.reserve_client(HOST, port, "0.37.0", "availability-probe", TIMEOUT_SECONDS)
            _send_request(port, control.CANCEL_REQUEST.encode())
            raise_server_errors()
            return outcome

        yield run_input


def _send_requests(port, requests, command_batches):
    with create_listener(HOST) as listener:
        listener_port = listener.getsockname()[1]
        for request in requests:
            request = request.replace(PORT_PLACEHOLDER.encode(), b"%d" % listener_port).partition(b"\n")[0]
            if (connection := _parse_connection(request)) and _has_foreign_ports(connection, listener_port):
                return "not sent"
            if _send_request(port, request).endswith(control.OK.encode()) and connection:
                _play_mission(listener, command_batches)
                return "played"
    return "rejected"


def _parse_connection(request):
    with suppress(MessageError):
        return parse_mission_init(request.decode(errors="replace").removesuffix("\r")).connection


def _has_foreign_ports(connection, listener_port):
    """Return whether the server would connect to, or bind, a port that may belong to another program."""
    ports = {getattr(connection, name) for name in (*AGENT_PORTS, "client_commands_port")}
    return any(0 < port < 2**16 for port in ports - {listener_port})


def _send_request(port, request):
    with open_connection(port) as connection, suppress(ConnectionError):
        connection.sendall(request + b"\n")
        return b"".join(iter(partial(connection.recv, 2**16), b""))
    return b""


def _play_mission(listener, command_batches):
    """Send a batch of commands after each message from the game, and then disconnect."""
    listener.settimeout(TIMEOUT_SECONDS)
    with ExitStack() as stack, suppress(ConnectionError):
        control_socket, received = stack.enter_context(listener.accept()[0]), b""
        control_socket.settimeout(TIMEOUT_SECONDS)
        while not (port_match := re.search(rb"<ClientCommandsPort>(\d+)<", received)):
            if not (chunk := control_socket.recv(2**16)):
                return
            received += chunk
        command_socket = stack.enter_context(open_connection(int(port_match[1])))
        command_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        selector = stack.enter_context(closing(selectors.DefaultSelector()))
        for source in (listener, control_socket):
            selector.register(source, selectors.EVENT_READ)
        for command_batch in [*command_batches, b"", b""]:
            command_socket.sendall(command_batch)
            if not _receive_from_any(selector, listener, stack):
                return


def _receive_from_any(selector, listener, stack):
    """Wait for data on any stream, and return whether the mission is still running."""
    while True:
        ready = selector.select(TIMEOUT_SECONDS)
        assert ready, "Timed out waiting for the game."
        if streams := [key.fileobj for key, _ in ready if key.fileobj is not listener]:
            return all(stream.recv(2**24) for stream in streams)
        selector.register(stack.enter_context(listener.accept()[0]), selectors.EVENT_READ)
