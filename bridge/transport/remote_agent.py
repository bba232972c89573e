"""The bridge's end of the connection to an agent server."""

import os
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import zmq
from zmq.utils.monitor import parse_monitor_message

from blockstep.bridge.threads import raise_if_stop_requested
from blockstep.bridge.transport import protocol
from blockstep.bridge.transport.addresses import resolve_endpoint
from blockstep.bridge.transport.keys import CurveKey
from blockstep.bridge.transport.protocol import BATCH_MARKER, ProtocolError
from blockstep.bridge.turns import (
    AgentDisconnectedError,
    AgentSession,
    Decision,
    EncodingMismatchError,
    SessionSpec,
    StepBatch,
)
from blockstep.errors import BlockstepError, UsageError
from blockstep.utils.access import KEYS_HINT, explain_refusal
from blockstep.utils.timeouts import DEFAULT_TIMEOUTS, Timeouts

CONNECT_TIMEOUT_SECONDS = 5
REPLY_TIMEOUT_SECONDS = 120  # long enough for a first compilation, or for a slow update
POLL_INTERVAL_SECONDS = 0.1  # timeouts count polls, so time during which the process is suspended is excluded
HEARTBEAT_INTERVAL_SECONDS = 1
MAX_FAILED_HANDSHAKES = 3  # a single failure may come from a server that was shutting down

MONITORED_EVENTS = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_DISCONNECTED
)


class RemoteAgent:
    """An Agent that forwards its calls to the agent server at `address`.

    Parameters
    ----------
    connect_timeout:
        Seconds to wait for the first connection. After that, the address is assumed to be wrong.
    timeouts:
        Its reconnect timeout applies once the server has accepted a session.
    on_poll:
        Called every POLL_INTERVAL_SECONDS during a wait. It may raise to end the wait.
    waits_for_restart:
        Treat a `stop` message with `rejoin` set as a disconnection, rather than as the end of the session.
    """

    def __init__(
        self,
        address: str,
        connect_timeout: float = CONNECT_TIMEOUT_SECONDS,
        *,
        key: CurveKey | None = None,
        timeouts: Timeouts = DEFAULT_TIMEOUTS,
        on_poll: Callable[[], None] = lambda: None,
        waits_for_restart: bool = True,
    ) -> None:
        self.address = resolve_endpoint(address, key)
        self.on_poll = on_poll
        self.waits_for_restart = waits_for_restart
        self._key = key
        self._connect_timeout = connect_timeout
        self._timeouts = timeouts
        self._start_time = time.monotonic()
        self._has_joined = False
        self._sessions = weakref.WeakSet[_RemoteSession]()
        self._heartbeat_socket: zmq.Socket[bytes] | None = None
        self._next_heartbeat_time = 0.0

    def join(self, spec: SessionSpec) -> tuple[AgentSession, int | None]:
        timeout = self._connect_timeout
        if self._has_joined:
            timeout = self._timeouts.get_reconnect_timeout(time.monotonic() - self._start_time)
        remaining_polls = timeout / POLL_INTERVAL_SECONDS
        failed_handshakes = 0
        while remaining_polls > 0 and failed_handshakes < MAX_FAILED_HANDSHAKES:
            session = _RemoteSession(self, spec)
            self._sessions.add(session)
            try:
                first_seed = session.send_hello(remaining_polls)
            except AgentDisconnectedError:
                remaining_polls -= session.poll_count
                is_refused = session.has_failed_handshake and not self._has_joined
                failed_handshakes = failed_handshakes + 1 if is_refused else 0
            else:
                self._has_joined = True
                return session, first_seed
        if failed_handshakes:
            raise UsageError(
                f"The server at {self.address} refused this bridge's handshake. {self._explain_refusal()}"
            )
        raise self._create_timeout_error(timeout)

    def send_heartbeat(self, bridge_index: int) -> None:
        """Tell the trainer that this bridge is responsive, at most once per HEARTBEAT_INTERVAL_SECONDS."""
        now = time.monotonic()
        if now <= self._next_heartbeat_time:
            return
        self._next_heartbeat_time = now + HEARTBEAT_INTERVAL_SECONDS
        if self._heartbeat_socket is None:
            self._heartbeat_socket = self.create_socket()
            self.connect_socket(self._heartbeat_socket)
        with suppress(zmq.Again):
            self._heartbeat_socket.send(protocol.encode_heartbeat(bridge_index), zmq.DONTWAIT)

    def close(self) -> None:
        for session in list(self._sessions):
            session.close()
        if self._heartbeat_socket:
            self._heartbeat_socket.close(linger=0)

    def create_socket(self) -> "zmq.Socket[bytes]":
        socket = protocol.open_socket(zmq.Context.instance(), zmq.DEALER, POLL_INTERVAL_SECONDS, self._key)
        if self._key:
            socket.setsockopt_string(zmq.CURVE_SERVERKEY, self._key.peer)
        return socket

    def connect_socket(self, socket: "zmq.Socket[bytes]") -> None:
        try:
            socket.connect(self.address)
        except zmq.ZMQError as error:
            raise UsageError(f"Cannot connect to {self.address}: {error}") from None

    def _create_timeout_error(self, timeout: float) -> BlockstepError:
        if self._has_joined:
            return BlockstepError(
                f"Timed out after {timeout:g} s waiting for the agent at {self.address} to reconnect. "
                "Increase --recovery-timeout."
            )
        if self.address.startswith("ipc://") and _is_access_denied(Path(self.address.removeprefix("ipc://"))):
            return UsageError(
                f"{self.address} belongs to another user. To share an agent, serve it at a tcp:// address, "
                "and pass --keys DIR to the server and the bridge."
            )
        return BlockstepError(
            f"No agent server responds at {self.address}. Start one with `blockstep serve DIR`."
        )

    def _explain_refusal(self) -> str:
        if self._key:
            return "Copy bridge.key from the server's machine."
        host, _, port = self.address.removeprefix("tcp://").rpartition(":")
        cause = self.address.startswith("tcp://") and explain_refusal((host, int(port)), KEYS_HINT)
        return cause or "If the server uses keys, pass --keys DIR."


class _RemoteSession:
    """An AgentSession with its own socket, so that no later session receives an earlier server's reply."""

    def __init__(self, agent: RemoteAgent, spec: SessionSpec) -> None:
        self.poll_count = 0  # during the latest request
        self._agent = agent
        self._spec = spec
        self._step_buffer = protocol.create_step_buffer(spec)
        self._decision_buffer = protocol.create_decision_buffer(spec)
        self._decision = Decision(*self._decision_buffer.arrays)
        self._sequence_number = 0
        self._events = 0  # the union of the monitor's events so far
        self._socket = agent.create_socket()
        self._monitor = self._socket.get_monitor_socket(MONITORED_EVENTS)
        self.close = weakref.finalize(self, _close_session_sockets, self._socket, self._monitor)
        agent.connect_socket(self._socket)

    @property
    def has_failed_handshake(self) -> bool:
        return bool(self._events) and not self._events & zmq.EVENT_HANDSHAKE_SUCCEEDED

    def send_hello(self, max_connect_polls: float) -> int | None:
        """Open the session, and return the agent's first seed."""
        reply = protocol.decode_control(
            self._send_request(protocol.encode_hello(self._spec), max_connect_polls)
        )
        if reply["kind"] != "welcome":
            message = f"The agent at {self._agent.address} refused the session: {reply.get('reason')}"
            if isinstance(encoding := reply.get("encoding"), str):
                raise EncodingMismatchError(message, encoding)
            raise UsageError(message)
        seed = reply.get("first_seed")
        if seed is not None and not (type(seed) is int and seed >= 0):
            raise ProtocolError(
                f"The agent at {self._agent.address} sent an invalid seed. Check the address."
            )
        return seed

    def act(self, batch: StepBatch) -> Decision | None:
        self._sequence_number += 1
        request = self._step_buffer.pack_arrays(self._sequence_number, batch)
        message = self._send_request(request, REPLY_TIMEOUT_SECONDS / POLL_INTERVAL_SECONDS)
        if not message or message[0] != BATCH_MARKER:
            self._raise_unless_final_stop(message)
            return None
        sequence_number = self._decision_buffer.unpack_message(message)
        if sequence_number != self._sequence_number:
            raise ProtocolError(
                f"Expected the decision for batch {self._sequence_number}, got the one for {sequence_number}."
            )
        return self._decision

    def reflect(self) -> None:
        """Do nothing: the server calls `reflect` itself, while the envs step."""

    def _raise_unless_final_stop(self, message: bytes) -> None:
        reply = protocol.decode_control(message)
        if reply["kind"] == "stop":
            if reply.get("rejoin") and self._agent.waits_for_restart:
                raise self._close_with_error("stopped")
        elif reply.get("rejoin"):
            raise self._close_with_error("has lost this bridge's session")
        else:
            raise ProtocolError(f"The agent at {self._agent.address} refused a batch: {reply.get('reason')}")

    def _send_request(self, message: bytes | memoryview, max_connect_polls: float) -> bytes:
        """Send `message` and return the reply. `max_connect_polls` is the timeout until the handshake."""
        with suppress(zmq.Again):  # the monitor reports the cause
            self._socket.send(message, zmq.DONTWAIT)
        self.poll_count = 0
        while True:
            try:
                return self._socket.recv()
            except zmq.Again:
                self.poll_count += 1
            raise_if_stop_requested()
            self._agent.on_poll()
            while self._monitor.poll(0):
                self._events |= parse_monitor_message(self._monitor.recv_multipart())["event"]
            if self._events & ~zmq.EVENT_HANDSHAKE_SUCCEEDED and not self._socket.poll(0):
                raise self._close_with_error("disconnected")
            max_polls = REPLY_TIMEOUT_SECONDS / POLL_INTERVAL_SECONDS if self._events else max_connect_polls
            if self.poll_count >= max_polls:
                raise self._close_with_error("does not respond")

    def _close_with_error(self, reason: str) -> AgentDisconnectedError:
        self.close()
        return AgentDisconnectedError(f"The agent at {self._agent.address} {reason}.")


def _is_access_denied(path: Path) -> bool:
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, PermissionError)
    return not os.access(path, os.W_OK)


def _close_session_sockets(socket: "zmq.Socket[bytes]", monitor: "zmq.Socket[bytes]") -> None:
    socket.disable_monitor()
    monitor.close(linger=0)
    with suppress(zmq.Again):
        socket.send(protocol.encode_control("bye"), zmq.DONTWAIT)
    socket.close()
