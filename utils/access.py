"""Restricts a TCP listener to this user. The check runs once per connection, before anything is read."""

import logging
import os
import socket
import sys
from contextlib import suppress
from typing import Any

from blockstep.utils.socket_owners import (
    UNMAPPED_UID,
    find_listener_uid,
    find_peer_uid,
    is_local_host,
    parse_endpoint,
)

EXPOSE_HINT = "To admit other users, launch the client with --expose."
KEYS_HINT = "To admit other users, run `blockstep keys` and pass --keys DIR to the server and the bridge."

logger = logging.getLogger(__name__)


class UserFilter:
    """Admits the local connections of this user and of `trusted_uid`, and logs each refused uid once.

    A connection from another machine has no uid. It is admitted, so the caller must check its address.
    `hint` is appended to the log message.
    """

    def __init__(self, hint: str = "", trusted_uid: int | None = None) -> None:
        self._hint = hint
        self._allowed_uids = {os.geteuid(), trusted_uid} - {None, UNMAPPED_UID}
        self._logged_uids: set[int | None] = set()

    def is_allowed(self, connection: socket.socket) -> bool:
        if sys.platform != "linux":  # other systems have no socket tables to consult
            return True
        try:
            local, peer = map(parse_endpoint, (connection.getsockname(), connection.getpeername()))
        except OSError:  # the peer has reset the connection
            return False
        if not local.host.is_loopback and not is_local_host(peer.host):
            return True
        uid = find_peer_uid(connection)
        if uid in self._allowed_uids:
            return True
        if uid not in self._logged_uids and (uid is not None or not _is_at_eof(connection)):
            self._logged_uids.add(uid)
            hint = "Keep a connection open until it is accepted." if uid is None else self._hint
            message = f"Refused a connection to port {local.port} from {_describe_user(uid)}. {hint}"
            logger.warning(message.rstrip())
        return False


def explain_refusal(address: tuple[Any, ...], hint: str) -> str | None:
    """Return the cause and `hint` if another user of this machine listens at (host, port), else None."""
    uid = find_listener_uid(address)
    if uid in (None, os.geteuid()):
        return None
    return f"It belongs to {_describe_user(uid)}, and admits only that user by default. {hint}"


def _describe_user(uid: int | None) -> str:
    if uid is None:
        return "an unidentified user"
    return (
        "a user that is unmapped in this user namespace"
        if uid == UNMAPPED_UID
        else f"another user (uid {uid})"
    )


def _is_at_eof(connection: socket.socket) -> bool:
    """Return whether the peer closed without sending, as a port probe does. Probes are not logged."""
    with suppress(OSError):
        return not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    return False
