"""Listening, connecting and health probes on loopback, in the host's network or in a private one."""

import errno
import socket
from collections.abc import Callable
from contextlib import suppress

import psutil

from blockstep.bridge.drivers.framing import Channel, WireError
from blockstep.bridge.drivers.malmo.control import FIND_SERVER
from blockstep.bridge.drivers.minerl.wire import ECHO, HELLO
from blockstep.errors import BlockstepError

LOOPBACK = "127.0.0.1"
CONNECT_TIMEOUT_SECONDS = 10

# Selects a network: `socket.socket` for the host's, or `PrivateNetwork.create_socket`.
SocketFactory = Callable[[], socket.socket]


class PortInUseError(BlockstepError):
    """A client's port, or the directory for that port, is unavailable. Another port may work."""


def open_listener(create_socket: SocketFactory, port: int = 0) -> socket.socket:
    """Return a socket that listens on the loopback `port`. Port 0 selects a free port."""
    listener = create_socket()
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((LOOPBACK, port))
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener


def open_connection(create_socket: SocketFactory, port: int) -> socket.socket:
    """Return a blocking socket that is connected to the loopback `port`."""
    connection = create_socket()
    try:
        connection.settimeout(CONNECT_TIMEOUT_SECONDS)
        connection.connect((LOOPBACK, port))
    except OSError:
        connection.close()
        raise
    connection.settimeout(None)
    return connection


def bind_port(port: int) -> socket.socket:
    """Listen on the host's loopback `port`, or raise a PortInUseError that names the process using it."""
    try:
        return open_listener(socket.socket, port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = f"Port {port} is in use{_describe_port_owner(port)}. Stop that program, or choose"
        else:
            cause = f"Port {port} cannot be used ({error.strerror}). Choose"
        raise PortInUseError(f"{cause} another with --port.") from None


def _describe_port_owner(port: int) -> str:
    with suppress(psutil.Error):
        for entry in psutil.net_connections("tcp"):
            if entry.status == psutil.CONN_LISTEN and entry.laddr and entry.laddr.port == port and entry.pid:
                return f" by {psutil.Process(entry.pid).name()} (process {entry.pid})"
    return ""


def probe_client(create_socket: SocketFactory, port: int, *, uses_malmoenv: bool, timeout: float) -> bool:
    """Return whether the client on `port` answers a request that is valid in any state and has no effect."""
    try:
        with Channel(open_connection(create_socket, port), "The client", timeout) as channel:
            if uses_malmoenv:
                channel.send_messages(HELLO, ECHO)
            else:
                channel.send_lines(f"{FIND_SERVER}blockstep-probe")
            return channel.read_message().startswith(b"<Echo" if uses_malmoenv else b"MALMO")
    except (OSError, WireError):
        return False
