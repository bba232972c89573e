"""Authenticates connections to an agent server: by CURVE key or, without keys, by the peer's uid.

Both checks use ZeroMQ's authentication protocol (ZAP), so they cost nothing per message.
"""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import zmq
from zmq.utils.monitor import parse_monitor_message

from blockstep.utils.access import KEYS_HINT, UserFilter

ZAP_DOMAIN = "blockstep"
ZAP_ENDPOINT = "inproc://zeromq.zap.01"
MONITORED_EVENTS = zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED | zmq.EVENT_MONITOR_STOPPED


@contextmanager
def require_key(router: "zmq.Socket[bytes]", public_key: str) -> Iterator[None]:
    """Admit only the holder of the CURVE key whose public key is `public_key`."""
    from zmq.auth.thread import ThreadAuthenticator  # imported late: it imports asyncio

    authenticator = ThreadAuthenticator(router.context)
    authenticator.start()
    try:
        authenticator.configure_curve_callback(ZAP_DOMAIN, _KeyValidator(public_key.encode()))
        router.setsockopt(zmq.CURVE_SERVER, True)
        _enable_zap(router)
        yield
    finally:
        authenticator.stop()


@contextmanager
def require_same_user(router: "zmq.Socket[bytes]", port: int) -> Iterator[None]:
    """Admit only this user's connections to the loopback `port`, with the NULL mechanism."""
    with router.context.socket(zmq.REP) as zap, router.get_monitor_socket(MONITORED_EVENTS) as monitor:
        zap.linger = 0
        zap.bind(ZAP_ENDPOINT)
        _enable_zap(router)
        thread = threading.Thread(target=_UserAuthenticator(zap, monitor, port).run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            router.disable_monitor()  # sends EVENT_MONITOR_STOPPED, which ends the thread
            thread.join()


def _enable_zap(router: "zmq.Socket[bytes]") -> None:
    router.setsockopt_string(zmq.ZAP_DOMAIN, ZAP_DOMAIN)
    router.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, True)  # without a ZAP handler, every handshake fails


@dataclass(frozen=True, slots=True)
class _KeyValidator:
    public_key: bytes

    def callback(self, _domain: str, public_key: bytes) -> bool:
        return public_key == self.public_key


class _UserAuthenticator:
    """Shuts down other users' connections while ZAP holds their handshakes.

    A ZAP request does not identify its connection, but with one I/O thread it always follows that
    connection's EVENT_ACCEPTED. So a request is approved once every earlier connection has passed the
    filter or has disconnected. If a file descriptor has been reused by the time it is checked, its first
    connection is closed, and can no longer complete a handshake.
    """

    def __init__(self, zap: "zmq.Socket[bytes]", monitor: "zmq.Socket[bytes]", port: int) -> None:
        self._zap = zap
        self._monitor = monitor
        self._port = port
        self._filter = UserFilter(KEYS_HINT)
        self._refused_descriptors: set[int] = set()  # each is removed at its EVENT_DISCONNECTED
        self._is_running = True

    def run(self) -> None:
        poller = zmq.Poller()
        poller.register(self._zap, zmq.POLLIN)
        poller.register(self._monitor, zmq.POLLIN)
        while self._is_running:
            request = self._zap.recv_multipart() if self._zap in dict(poller.poll()) else None
            while self._is_running and (self._refused_descriptors or self._monitor.poll(0)):
                self._handle_event()
            if request and self._is_running:
                version, request_id = request[:2]
                self._zap.send_multipart([version, request_id, b"200", b"OK", b"", b""])

    def _handle_event(self) -> None:
        message = parse_monitor_message(self._monitor.recv_multipart())
        event = message["event"]
        descriptor = int(message["value"])
        if event == zmq.EVENT_MONITOR_STOPPED:
            self._is_running = False
        elif event == zmq.EVENT_DISCONNECTED:
            self._refused_descriptors.discard(descriptor)
        elif not self._check_connection(descriptor):
            self._refused_descriptors.add(descriptor)

    def _check_connection(self, descriptor: int) -> bool:
        """Return whether the connection is admitted. Shut it down if it is not."""
        with suppress(OSError), ExitStack() as resources:
            duplicate = os.dup(descriptor)
            resources.callback(os.close, duplicate)
            connection = socket.socket(fileno=duplicate)
            resources.callback(connection.detach)
            # ZeroMQ may have closed the descriptor, and its number may have been reused.
            if connection.family == socket.AF_INET and connection.getsockname()[1] == self._port:
                if self._filter.is_allowed(connection):
                    return True
                connection.shutdown(socket.SHUT_RDWR)
        return False
