"""The helper process of a PrivateNetwork. It runs as a script and imports only the standard library.

Stdin is a Unix socket to the launcher. The helper first sends either the namespace descriptors or an error
message. It then answers each request with a new TCP socket, until the launcher disconnects.
"""

import ctypes
import fcntl
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def main(channel: socket.socket) -> None:
    try:
        namespace_fds = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in _unshare_network()]
    except OSError as error:
        channel.send(str(error).encode())
        return
    socket.send_fds(channel, [b"!"], namespace_fds)
    while channel.recv(1):
        with socket.socket() as new_socket:
            socket.send_fds(channel, [b"!"], [new_socket.fileno()])


def _unshare_network() -> list[str]:
    """Enter a new network namespace, enable its loopback interface, and return the namespace types used."""
    libc = ctypes.CDLL(None, use_errno=True)
    namespace_types = ["net"]
    if libc.unshare(CLONE_NEWNET):  # an unprivileged process also needs a user namespace
        namespace_types.insert(0, "user")
        uid, gid = os.geteuid(), os.getegid()
        if libc.unshare(CLONE_NEWUSER | CLONE_NEWNET):
            raise OSError(f"unshare: {os.strerror(ctypes.get_errno())}")
        # Keep the same uid. As root, Java would look for its caches in root's home directory.
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    return namespace_types


if __name__ == "__main__":
    with suppress(ConnectionError):  # the launcher was killed
        main(socket.socket(fileno=0))
