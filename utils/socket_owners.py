"""Looks up the uid that owns a TCP socket in this network namespace, in Linux's socket tables."""

import os
import re
import socket
import struct
import sys
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Any, NamedTuple

UNMAPPED_UID = -1  # represents every uid that this user namespace does not map
TCP_ESTABLISHED = 1
TCP_FIN_WAIT1 = 4
TCP_FIN_WAIT2 = 5
TCP_LISTEN = 10
NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20
NLM_F_REQUEST = 1
ALL_BITS = 2**32 - 1
FIRST_KERNEL_WITH_ORPHAN_UID = (6, 17)  # older kernels report root as the owner of every closed socket

# See sock_diag(7). Both start with nlmsghdr, and continue with inet_diag_req_v2 and inet_diag_msg.
_REQUEST = struct.Struct("=IHH8x BB2xI 4s16s16s4xII")
_RESPONSE = struct.Struct("=4xH10x xB2x 48x 12xII")


class Endpoint(NamedTuple):
    host: IPv4Address | IPv6Address
    port: int


class _SocketEntry(NamedTuple):
    state: int
    uid: int
    inode: int  # 0 once the owner has closed the socket


def parse_endpoint(address: tuple[Any, ...]) -> Endpoint:
    """Convert a result of `getsockname` or `getpeername`. An IPv4-mapped address becomes IPv4."""
    host = ip_address(address[0].partition("%")[0])
    return Endpoint(getattr(host, "ipv4_mapped", None) or host, address[1])


def is_local_host(host: IPv4Address | IPv6Address) -> bool:
    if host.is_loopback:
        return True
    import psutil  # imported late: loopback connections do not need it

    interfaces = psutil.net_if_addrs().values()
    return any(entry.address.partition("%")[0] == str(host) for entries in interfaces for entry in entries)


def find_peer_uid(connection: socket.socket) -> int | None:
    """Return the owner of the connection's other end, or None if that end is remote or already closed."""
    try:
        entry = _find_socket(
            parse_endpoint(connection.getpeername()), parse_endpoint(connection.getsockname())
        )
        connection.getpeername()  # fails after a reset, when the entry may be a newer connection's
    except OSError:
        return None
    if entry is None or entry.state not in (TCP_ESTABLISHED, TCP_FIN_WAIT1, TCP_FIN_WAIT2):
        return None
    if not entry.inode and not (entry.state == TCP_FIN_WAIT1 and _reports_orphan_uid()):
        return None
    return _resolve_uid(entry.uid)


def find_listener_uid(address: tuple[Any, ...]) -> int | None:
    """Return the owner of the socket that listens at (host, port), or None if this machine has none."""
    listener = parse_endpoint(address)
    if not is_local_host(listener.host):
        return None
    entry = _find_socket(listener, Endpoint(type(listener.host)(0), 0))
    return _resolve_uid(entry.uid) if entry and entry.state == TCP_LISTEN else None


def _find_socket(local: Endpoint, remote: Endpoint) -> _SocketEntry | None:
    """Look up a socket with sock_diag, falling back to /proc/net.

    sock_diag takes microseconds, but some kernels lack it, and it misses sockets bound to a device.
    """
    if sys.platform != "linux":
        return None
    return _query_sock_diag(local, remote) or _search_proc_net(local, remote)


def _query_sock_diag(local: Endpoint, remote: Endpoint) -> _SocketEntry | None:
    family = socket.AF_INET if local.host.version == 4 else socket.AF_INET6
    header = _REQUEST.size, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST
    socket_id = struct.pack(">HH", local.port, remote.port), local.host.packed, remote.host.packed
    request = _REQUEST.pack(*header, family, socket.IPPROTO_TCP, ALL_BITS, *socket_id, ALL_BITS, ALL_BITS)
    with (
        suppress(OSError, struct.error),  # an error response is shorter than _RESPONSE
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as netlink,
    ):
        netlink.send(request)
        message_type, *fields = _RESPONSE.unpack_from(netlink.recv(4096, socket.MSG_DONTWAIT))
        entry = _SocketEntry(*fields)
        # Where no connection matches, the kernel returns a listener on `local`.
        if message_type == SOCK_DIAG_BY_FAMILY and (entry.state == TCP_LISTEN) == (remote.port == 0):
            return entry
    return None


def _search_proc_net(local: Endpoint, remote: Endpoint) -> _SocketEntry | None:
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in Path("/proc/net", table).read_text().splitlines()[1:]:
                fields = row.split()
                source, destination = map(_parse_proc_endpoint, fields[1:3])
                if (source.port, destination.port) != (local.port, remote.port):
                    continue
                if remote.port:
                    is_match = (source, destination) == (local, remote)
                else:
                    is_match = source.host == local.host or source.host.is_unspecified
                if is_match:
                    return _SocketEntry(state=int(fields[3], 16), uid=int(fields[7]), inode=int(fields[9]))
    return None


def _parse_proc_endpoint(text: str) -> Endpoint:
    """Parse HOST:PORT from /proc/net. HOST is hexadecimal 32-bit words in native byte order."""
    host, port = text.split(":")
    packed = b"".join(int(word, 16).to_bytes(4, sys.byteorder) for word in re.findall(".{8}", host))
    return parse_endpoint((str(ip_address(packed)), int(port, 16)))


@cache
def _reports_orphan_uid() -> bool:
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return version >= FIRST_KERNEL_WITH_ORPHAN_UID


def _resolve_uid(uid: int) -> int:
    return UNMAPPED_UID if uid == _read_overflow_uid() else uid


@cache
def _read_overflow_uid() -> int | None:
    """Return the uid under which all unmapped users appear, or None if the namespace maps every user."""
    with suppress(FileNotFoundError):  # a kernel without user namespaces
        if Path("/proc/self/uid_map").read_text().split()[2:] != [str(ALL_BITS)]:
            return int(Path("/proc/sys/kernel/overflowuid").read_text())
    return None
