"""A TCP relay between the host's loopback interface and a client in a private network namespace."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial

from blockstep.bridge.drivers.framing import Channel, WireError, encode_messages
from blockstep.bridge.drivers.malmo.control import OK
from blockstep.launch.clients.network.ports import SocketFactory, open_connection, open_listener
from blockstep.utils.access import EXPOSE_HINT, UserFilter

RECEIVE_BUFFER_BYTES = 2**16
CONTROL_TIMEOUT_SECONDS = 60
MISSION_TIMEOUT_SECONDS = 86_400  # the supervisor restarts an unresponsive game much sooner
REPLY_EXPECTED_PATTERN = re.compile(rb"<(StepClient|Step\d|Peek|Quit|MissionInit)")
PORT_ELEMENT_PATTERN = re.compile(rb"(<(?:\w+:)?(Agent\w+Port|ClientCommandsPort)>)\s*(\d{1,5})")

# Relays data between an accepted connection and its target connection until both are closed.
ConnectionHandler = Callable[[socket.socket, socket.socket], None]


class PortForwarder:
    """Connects each connection to `listener` with `target_port` in another network, and runs `handler`.

    A listener in the host's network needs a `user_filter`. Other users cannot enter the private network.
    """

    def __init__(
        self,
        listener: socket.socket,
        create_target_socket: SocketFactory,
        target_port: int,
        handler: ConnectionHandler,
        user_filter: UserFilter | None,
    ) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._connect_to_target = partial(open_connection, create_target_socket, target_port)
        self._handler = handler
        self._user_filter = user_filter
        self._accept_thread = _start_thread(self._accept_connections)

    def close(self) -> None:
        """Stop accepting connections. Existing ones stay open until either peer closes them."""
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._accept_thread.join()
        self._listener.close()

    def _accept_connections(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                if self._user_filter is None or self._user_filter.is_allowed(connection):
                    _start_thread(partial(self._forward_connection, connection))
                else:
                    connection.close()

    def _forward_connection(self, connection: socket.socket) -> None:
        with connection, suppress(OSError, WireError), self._connect_to_target() as target:
            for endpoint in (connection, target):
                endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._handler(connection, target)


class Relay:
    """Forwards `listener` to the same port in the private network, and detects a stalled game."""

    def __init__(
        self, listener: socket.socket, create_private_socket: SocketFactory, *, uses_malmoenv: bool
    ) -> None:
        self._create_private_socket = create_private_socket
        self._wait_start_times: dict[socket.socket, float] = {}  # keyed by the connection to the game
        self._mission_ports: _MissionPorts | None = None
        self._lock = threading.Lock()
        handler = self._relay_malmoenv if uses_malmoenv else self._relay_control_request
        port = listener.getsockname()[1]
        self._forwarder = PortForwarder(
            listener, create_private_socket, port, handler, UserFilter(EXPOSE_HINT)
        )

    def get_stall_seconds(self) -> float:
        """Return the longest current wait for a reply, or for the ping that Malmo sends every second."""
        now = time.monotonic()
        return now - min(self._wait_start_times.copy().values(), default=now)

    def close(self) -> None:
        self._forwarder.close()
        self._replace_mission_ports(None)

    def _relay_malmoenv(self, driver: socket.socket, game: socket.socket) -> None:
        def iter_requests() -> Iterator[bytes]:
            for chunk in _iter_chunks(driver):
                if REPLY_EXPECTED_PATTERN.search(chunk):
                    self._wait_start_times.setdefault(game, time.monotonic())
                yield chunk

        def iter_replies() -> Iterator[bytes]:
            for chunk in _iter_chunks(game):
                self._wait_start_times.pop(game, None)
                yield chunk
            self._wait_start_times.pop(game, None)

        _relay_both_directions(driver, game, iter_requests(), iter_replies())
        self._wait_start_times.pop(game, None)

    def _relay_control_request(self, driver: socket.socket, game: socket.socket) -> None:
        """Relay one AgentHost request and its reply. If it starts a mission, forward the mission's ports."""
        driver_channel = Channel(driver, "The driver", CONTROL_TIMEOUT_SECONDS)
        game_channel = Channel(game, "The game", CONTROL_TIMEOUT_SECONDS)
        with ExitStack() as cleanup:
            ports = _MissionPorts(self._create_private_socket, self._relay_mission_control)
            cleanup.callback(ports.close)
            game_channel.send(ports.rewrite_request(driver_channel.read_line().encode()) + b"\n")
            reply = game_channel.read_message()
            if reply == OK.encode() and ports.forwarders:
                cleanup.pop_all()
                self._replace_mission_ports(ports)
            driver_channel.send_messages(reply)

    def _relay_mission_control(
        self, ports: "_MissionPorts", game: socket.socket, driver: socket.socket
    ) -> None:
        def iter_messages() -> Iterator[bytes]:
            channel = Channel(game, "The game", MISSION_TIMEOUT_SECONDS)
            with suppress(WireError):
                while True:
                    self._wait_start_times[game] = time.monotonic()
                    yield encode_messages(ports.rewrite_game_message(channel.read_message()))
            del self._wait_start_times[game]

        _relay_both_directions(game, driver, iter_messages(), _iter_chunks(driver))
        self._wait_start_times.pop(game, None)

    def _replace_mission_ports(self, ports: "_MissionPorts | None") -> None:
        with self._lock:
            previous_ports, self._mission_ports = self._mission_ports, ports
        if previous_ports:
            previous_ports.close()


class _MissionPorts:
    """The port forwarders of one Malmo mission.

    Malmo connects to the driver's ports listed in MissionInit, and adds its commands port when it echoes that
    message. A port that is free in one network may be in use in the other, so each is mapped to a new one.
    """

    def __init__(
        self,
        create_private_socket: SocketFactory,
        control_handler: Callable[["_MissionPorts", socket.socket, socket.socket], None],
    ) -> None:
        self.forwarders: list[PortForwarder] = []
        self._create_private_socket = create_private_socket
        self._control_handler = partial(control_handler, self)
        self._driver_ports: dict[bytes, int] = {}

    def rewrite_request(self, request: bytes) -> bytes:
        """Replace the driver's ports in `request` with forwarded ports in the private network."""

        def map_port(name: bytes, port: int) -> int:
            if name == b"ClientCommandsPort":
                return port
            self._driver_ports[name] = port
            handler = self._control_handler if name == b"AgentMissionControlPort" else _relay_unmodified
            return self._forward_port(self._create_private_socket, socket.socket, port, handler)

        return _replace_ports(request, map_port)

    def rewrite_game_message(self, message: bytes) -> bytes:
        """Restore the driver's ports in `message`, and replace the commands port with a forwarded one."""

        def map_port(name: bytes, port: int) -> int:
            if name == b"ClientCommandsPort":
                return self._forward_port(socket.socket, self._create_private_socket, port, _relay_unmodified)
            return self._driver_ports.get(name, port)

        return _replace_ports(message, map_port)

    def close(self) -> None:
        for forwarder in self.forwarders:
            forwarder.close()

    def _forward_port(
        self, source: SocketFactory, target: SocketFactory, target_port: int, handler: ConnectionHandler
    ) -> int:
        """Forward a new port in the `source` network to `target_port` in `target`, and return it."""
        user_filter = None if source is self._create_private_socket else UserFilter()
        forwarder = PortForwarder(open_listener(source), target, target_port, handler, user_filter)
        self.forwarders.append(forwarder)
        return forwarder.port


def _replace_ports(xml: bytes, map_port: Callable[[bytes, int], int]) -> bytes:
    """Replace each valid port in `xml` with `map_port(element_name, port)`. Port 0 means unused."""

    def replace_match(match: re.Match[bytes]) -> bytes:
        opening_tag, name, port = match[1], match[2], int(match[3])
        return b"%b%d" % (opening_tag, map_port(name, port) if 0 < port < 2**16 else port)

    return PORT_ELEMENT_PATTERN.sub(replace_match, xml)


def _relay_unmodified(source: socket.socket, target: socket.socket) -> None:
    _relay_both_directions(source, target, _iter_chunks(source), _iter_chunks(target))


def _iter_chunks(connection: socket.socket) -> Iterator[bytes]:
    return iter(partial(connection.recv, RECEIVE_BUFFER_BYTES), b"")


def _relay_both_directions(
    source: socket.socket, target: socket.socket, to_target: Iterator[bytes], to_source: Iterator[bytes]
) -> None:
    reverse_thread = _start_thread(partial(_send_chunks, to_source, target, source))
    _send_chunks(to_target, source, target)
    reverse_thread.join()


def _send_chunks(chunks: Iterator[bytes], source: socket.socket, target: socket.socket) -> None:
    try:
        for chunk in chunks:
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        for endpoint in (source, target):  # unblocks the thread of the opposite direction
            with suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)


def _start_thread(function: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread
