"""The threaded TCP listener and the helpers that the embedded client's two servers share."""

import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import orjson

from blockstep.bridge.drivers.framing import create_listener
from blockstep.errors import BlockstepError
from blockstep.mission_xml.reader import parse_mission
from blockstep.utils.access import EXPOSE_HINT, UserFilter
from blockstep.utils.caching import cache_last_call
from blockstep.utils.socket_owners import parse_endpoint

MAX_CONNECTIONS = 64  # served concurrently; further connections wait in the backlog
MAX_REQUEST_BYTES = 10_000_000  # the mod's limit

parse_mission_cached = cache_last_call(parse_mission)


def resolve_seed(requested_seed: int | None) -> int:
    """Return `requested_seed` modulo 2**63, or a random seed if it is None, as the mod does."""
    return secrets.randbits(63) if requested_seed is None else requested_seed % 2**63


def encode_observation(observation: dict[str, Any]) -> bytes:
    return orjson.dumps(observation, option=orjson.OPT_SERIALIZE_NUMPY)


@contextmanager
def serve_connections(
    host: str, port: int, handle_connection: Callable[[socket.socket], None]
) -> Iterator[int]:
    """Listen on `host` and `port`, and yield the bound port. Port 0 selects any free port.

    Each connection is passed to `handle_connection` on its own thread, and closed when that returns. A
    loopback `host` accepts only the current user. Any other `host` exposes the port to everyone who can reach
    it.
    """
    try:
        listener = create_listener(host, port)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BlockstepError(f"Cannot listen on {host}:{port} ({cause}). Choose another port.") from error
    connection_slots = threading.Semaphore(MAX_CONNECTIONS)
    is_exposed = not parse_endpoint(listener.getsockname()).host.is_loopback
    user_filter = UserFilter(EXPOSE_HINT)

    def run_connection(connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):
                if is_exposed or user_filter.is_allowed(connection):
                    handle_connection(connection)
        finally:
            connection_slots.release()

    def accept_connections() -> None:
        while listener.fileno() >= 0:
            connection_slots.acquire()
            try:
                threading.Thread(target=run_connection, args=(listener.accept()[0],), daemon=True).start()
            except OSError:
                connection_slots.release()

    with listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # closing alone does not wake `accept`
