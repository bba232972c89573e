"""An agent server's listening socket. Binding starts no ZeroMQ thread, so the process can still fork."""

import errno
import os
import socket
from contextlib import ExitStack
from pathlib import Path

import zmq

from blockstep.bridge.transport.addresses import resolve_endpoint
from blockstep.bridge.transport.keys import CurveKey
from blockstep.errors import UsageError

ALL_INTERFACES = "0.0.0.0"
PROBE_TIMEOUT_SECONDS = 0.1


class Listener:
    """A bound socket. Bridges on this machine connect to `address`, and other bridges to `public_address`."""

    def __init__(self, address: str, key: CurveKey | None = None) -> None:
        address = resolve_endpoint(address, key)
        self.port: int | None = None  # None for an ipc address
        scheme, _, location = address.partition("://")
        try:
            with ExitStack() as resources:
                if scheme == "tcp":
                    self._socket = resources.enter_context(socket.socket())
                    address = self._bind_tcp(location)
                else:
                    self._socket = resources.enter_context(socket.socket(socket.AF_UNIX))
                    self._bind_ipc(Path(location))
                    resources.callback(Path(location).absolute().unlink, missing_ok=True)
                self._socket.listen(socket.SOMAXCONN)
                self._socket.setblocking(False)
                self._resources = resources.pop_all()
        except (OSError, OverflowError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise UsageError(
                f"Cannot listen on {address}: {cause}. Pass another address to --bind."
            ) from None
        self.address = address.replace(f"//{ALL_INTERFACES}:", "//127.0.0.1:")
        self.public_address = address.replace(f"//{ALL_INTERFACES}:", f"//{socket.gethostname()}:")

    def transfer_to(self, router: "zmq.Socket[bytes]") -> None:
        """Make `router` accept the connections. It closes the file descriptor when it is closed."""
        router.setsockopt(zmq.USE_FD, self._socket.detach())
        router.bind(self.address)

    def close(self) -> None:
        self._resources.close()

    def _bind_tcp(self, location: str) -> str:
        """Bind to HOST:PORT, and return the resolved address."""
        host, _, port = location.rpartition(":")
        host = ALL_INTERFACES if host == "*" else socket.gethostbyname(host)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind((host, 0 if port == "*" else int(port)))
        self.port = self._socket.getsockname()[1]
        return f"tcp://{host}:{self.port}"

    def _bind_ipc(self, path: Path) -> None:
        if _is_stale_socket(path):
            path.unlink()
        previous_umask = os.umask(0o077)  # only this user may connect
        try:
            self._socket.bind(str(path))
        finally:
            os.umask(previous_umask)


def _is_stale_socket(path: Path) -> bool:
    """Return whether `path` is a socket file on which no server listens."""
    if not path.is_socket():
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(PROBE_TIMEOUT_SECONDS)
        return probe.connect_ex(str(path)) == errno.ECONNREFUSED
