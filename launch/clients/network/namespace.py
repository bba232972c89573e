"""A private network namespace with only a loopback interface, which only the launcher can reach.

A socket belongs to the namespace in which it was created. A helper process (`namespace_main`) therefore
stays inside the namespace, and passes new sockets to the launcher on request.
"""

import os
import socket
import subprocess
import sys
import threading

from blockstep.errors import BlockstepError
from blockstep.launch.clients.network import namespace_main

HELPER_TIMEOUT_SECONDS = 60
MAX_ERROR_BYTES = 1024
MAX_NAMESPACE_COUNT = 2  # user and network


class PrivateNetwork:
    """A new network namespace. The constructor raises OSError if this user cannot create one.

    To enter it, call `setns` on each of `namespace_fds` in order.
    """

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("network namespaces exist only on Linux")
        self._lock = threading.Lock()
        self._channel, helper_channel = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.settimeout(HELPER_TIMEOUT_SECONDS)
        with helper_channel:
            self._helper = subprocess.Popen(
                [sys.executable, "-I", namespace_main.__file__],
                stdin=helper_channel.fileno(),
                start_new_session=True,
            )
        message, self.namespace_fds, _, _ = socket.recv_fds(
            self._channel, MAX_ERROR_BYTES, MAX_NAMESPACE_COUNT
        )
        if not self.namespace_fds:
            self.close()
            raise OSError(message.decode() or "the namespace helper process exited")

    def create_socket(self) -> socket.socket:
        """Return a new TCP socket in this namespace."""
        with self._lock:
            self._channel.send(b"?")
            _, socket_fds, _, _ = socket.recv_fds(self._channel, 1, 1)
        if not socket_fds:
            raise OSError("the namespace helper process exited")
        return socket.socket(fileno=socket_fds[0])

    def is_alive(self) -> bool:
        return self._helper.poll() is None

    def close(self) -> None:
        self._channel.close()
        self._helper.wait(HELPER_TIMEOUT_SECONDS)
        for namespace_fd in self.namespace_fds:
            os.close(namespace_fd)


def create_private_network() -> PrivateNetwork:
    """Return a new PrivateNetwork, or raise a BlockstepError that explains the alternatives."""
    try:
        return PrivateNetwork()
    except OSError as error:
        raise BlockstepError(
            f"A real client has no authentication, and cannot be confined to a private network ({error}). "
            "Enable user namespaces, or pass --expose if a firewall or container protects this machine."
        ) from None
