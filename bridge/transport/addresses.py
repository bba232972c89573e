"""Agent server addresses. An address that other machines can reach requires keys."""

import ipaddress
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blockstep.bridge.transport.keys import CurveKey, Side, get_default_key_directory, load_key
from blockstep.errors import UsageError

DEFAULT_ADDRESS = "tcp://127.0.0.1:5555"
MAX_PORT = 65535


def is_local_address(address: str) -> bool:
    """Return whether only this machine can reach `address`. Raise UsageError if it is malformed."""
    scheme, _, location = address.partition("://")
    if scheme == "ipc" and location.startswith("@"):
        raise UsageError(f"{address} is an abstract socket, which every user can reach. Pass a file path.")
    if scheme == "ipc" and location:
        return True
    host, _, port = location.rpartition(":")
    # Six digits are enough to exceed MAX_PORT, and `int` refuses very long strings.
    is_valid_port = port == "*" or (port.isascii() and port.isdecimal() and int(port[:6]) <= MAX_PORT)
    if scheme != "tcp" or not is_valid_port or not host or set(host) & set(":;/"):
        raise UsageError(f"{address!r} is not an address. Write it as {DEFAULT_ADDRESS} or ipc://PATH.")
    try:
        return ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        return host == "localhost"


def resolve_endpoint(address: str, key: CurveKey | None) -> str:
    """Return the ZeroMQ endpoint for `address`. Raise UsageError if it requires a `key` and has none."""
    if not is_local_address(address) and key is None:
        raise UsageError(f"{address} is not a loopback address, so it needs keys. Run `blockstep keys`.")
    return address.replace("tcp://localhost:", "tcp://127.0.0.1:")


def offset_address(address: str, offset: int) -> str:
    """Return `address` with `offset` added to its port, or appended to its ipc path."""
    if address.startswith("ipc://"):
        return f"{address}-{offset}" if offset else address
    host, _, port = address.rpartition(":")
    if port == "*" or int(port) == 0:  # each server gets a free port
        return address
    if int(port) + offset > MAX_PORT:
        raise UsageError(
            f"Each worker needs its own port, but {port} + {offset} exceeds {MAX_PORT}. "
            f"Pass a lower port than that of {address}."
        )
    return f"{host}:{int(port) + offset}"


def load_key_for_address(address: str, directory: Path | None, side: Side) -> CurveKey | None:
    """Load a key from `directory`. Without one, use the default directory if `address` requires a key."""
    if is_local_address(address) and directory is None:
        return None
    return load_key(directory or get_default_key_directory(), side)


@contextmanager
def open_private_address() -> Iterator[str]:
    """Yield an ipc address in a temporary directory that only this user can access."""
    with tempfile.TemporaryDirectory(prefix="blockstep-") as directory:
        yield f"ipc://{directory}/agent"
