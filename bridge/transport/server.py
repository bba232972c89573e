"""The agent server. It handles each bridge's batch on arrival, independently of the other bridges."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import zmq

from blockstep.bridge.transport import protocol
from blockstep.bridge.transport.authentication import require_key, require_same_user
from blockstep.bridge.transport.keys import CurveKey
from blockstep.bridge.transport.listener import Listener
from blockstep.bridge.transport.protocol import BATCH_MARKER, BatchBuffer, ProtocolError
from blockstep.bridge.turns import (
    Agent,
    AgentDisconnectedError,
    AgentSession,
    EncodingMismatchError,
    StepBatch,
)
from blockstep.engine.jit.decorators import kernel
from blockstep.errors import UsageError
from blockstep.tasks.task import Array

RECEIVE_TIMEOUT_SECONDS = 0.1  # short, so that the caller's loop can do its periodic work
BUSY_WAIT_SECONDS = 0.0005  # before a blocking receive, because waking up takes as long as a small step
IDLE_SESSION_TIMEOUT_SECONDS = 3600
MAX_SESSIONS = 4096
MAX_SESSION_BYTES = 2**33  # the total size of all sessions' step buffers
MAX_MAGNITUDE = 1e15  # the limit for a number in a batch; its square still fits in a float32
POLLIN = int(zmq.POLLIN)  # `&` on the enum member is slow


class _ConnectedBridge:
    """The server's state for one bridge."""

    def __init__(self, session: AgentSession, step_buffer: BatchBuffer, decision_buffer: BatchBuffer) -> None:
        self.session = session
        self.step_buffer = step_buffer
        self.decision_buffer = decision_buffer
        self.sequence_number = 0
        self.last_message_time = time.monotonic()
        self.batch = batch = StepBatch(*step_buffer.arrays)

        # The arguments of `_is_valid_batch`, as flat views. Integer observations need no check.
        observations = (
            batch.observations.ravel() if batch.observations.dtype.kind == "f" else batch.rewards[:0]
        )
        flags = batch.first, batch.terminated, batch.truncated, batch.success, batch.action_mask.ravel()
        self.checked_arrays = (
            observations,
            batch.rewards,
            batch.score,
            *(flag.view(np.uint8) for flag in flags),
        )


class AgentServer:
    """Serves `agent` to bridges. It admits only the peer of `key` or, without a key, only this user.

    Parameters
    ----------
    address:
        An address, or a Listener that was opened with the same `key`. The server closes the Listener.
    may_restart:
        Returns whether a stop is temporary, in which case bridges may wait for a new server.

    Attributes
    ----------
    batch_count:
        The number of batches answered.
    heartbeats:
        The indices of the bridges that have sent a heartbeat. The caller clears it.
    """

    def __init__(
        self,
        agent: Agent,
        address: str | Listener,
        key: CurveKey | None = None,
        may_restart: Callable[[], bool] = lambda: False,
    ) -> None:
        listener = address if isinstance(address, Listener) else Listener(address, key)
        self.address = listener.address
        self.public_address = listener.public_address
        self.batch_count = 0
        self.heartbeats: set[int] = set()
        self._agent = agent
        self._may_restart = may_restart
        self._bridges: dict[bytes, _ConnectedBridge] = {}  # by ZeroMQ routing id
        with ExitStack() as resources:
            resources.enter_context(closing(listener))
            context = resources.enter_context(zmq.Context[zmq.Socket[bytes]]())
            self._socket = resources.enter_context(
                protocol.open_socket(context, zmq.ROUTER, RECEIVE_TIMEOUT_SECONDS, key)
            )
            if key:
                resources.enter_context(require_key(self._socket, key.peer))
            elif listener.port:  # an ipc socket is protected by its file's mode
                resources.enter_context(require_same_user(self._socket, listener.port))
            listener.transfer_to(self._socket)
            resources.callback(listener.close)  # unlink first, before a new server can bind the same path
            self._resources = resources.pop_all()

    def handle_request(self) -> None:
        """Handle one message, or return after RECEIVE_TIMEOUT_SECONDS without one."""
        busy_wait_end = time.perf_counter() + BUSY_WAIT_SECONDS
        while not int(self._socket.getsockopt(zmq.EVENTS)) & POLLIN and time.perf_counter() < busy_wait_end:
            os.sched_yield()
        try:
            sender = self._socket.recv()
        except zmq.Again:
            return
        frame = self._socket.recv(copy=False)
        message = frame.buffer
        try:
            if frame.more:
                while self._socket.recv(copy=False).more:
                    pass
                raise ProtocolError("A message must be a single frame, sent from a DEALER socket.")
            if message and message[0] == BATCH_MARKER:
                self._handle_batch(sender, message)
            else:
                self._handle_control(sender, protocol.decode_control(message))
        except EncodingMismatchError as error:
            self._send(sender, protocol.encode_refusal(str(error), encoding=error.encoding))
        except (ProtocolError, UsageError, AgentDisconnectedError) as error:  # the agent may be a RemoteAgent
            self._bridges.pop(sender, None)
            can_rejoin = isinstance(error, AgentDisconnectedError)
            self._send(sender, protocol.encode_refusal(str(error), rejoin=can_rejoin))

    def close(self) -> None:
        """Send `stop` to every bridge, and close the socket."""
        for receiver in self._bridges:
            self._send_stop(receiver)
        self._bridges.clear()
        self._resources.close()

    def _handle_batch(self, sender: bytes, message: memoryview) -> None:
        bridge = self._bridges.get(sender)
        if bridge is None:
            reason = "This bridge has not joined, or the server has restarted. Send a new hello."
            self._send(sender, protocol.encode_refusal(reason, rejoin=True))
            return
        sequence_number = bridge.step_buffer.unpack_message(message)
        if sequence_number != bridge.sequence_number + 1:
            raise ProtocolError(f"Expected batch {bridge.sequence_number + 1}, got batch {sequence_number}.")
        if not _is_valid_batch(*bridge.checked_arrays):
            raise ProtocolError(
                f"Batch {sequence_number} contains a NaN, a magnitude above {MAX_MAGNITUDE:g} or a flag "
                "that is not 0 or 1. Check the env's observations and rewards."
            )
        bridge.sequence_number = sequence_number
        bridge.last_message_time = time.monotonic()
        if decision := bridge.session.act(bridge.batch):
            self._send(sender, bridge.decision_buffer.pack_arrays(sequence_number, decision))
            self.batch_count += 1
            bridge.session.reflect()
        else:
            self._send_stop(sender)

    def _handle_control(self, sender: bytes, fields: dict[str, Any]) -> None:
        if fields["kind"] == protocol.HEARTBEAT_KIND:
            self.heartbeats.add(protocol.parse_heartbeat(fields))
            return
        self._bridges.pop(sender, None)
        if fields["kind"] == "bye":
            return
        spec = protocol.parse_hello(fields)
        step_buffer = protocol.create_step_buffer(spec)
        decision_buffer = protocol.create_decision_buffer(spec)
        self._evict_idle_sessions()
        self._require_capacity(len(step_buffer.buffer))
        session, first_seed = self._agent.join(spec)
        self._bridges[sender] = _ConnectedBridge(session, step_buffer, decision_buffer)
        self._send(sender, protocol.encode_control("welcome", first_seed=first_seed))

    def _evict_idle_sessions(self) -> None:
        cutoff_time = time.monotonic() - IDLE_SESSION_TIMEOUT_SECONDS
        self._bridges = {
            sender: bridge
            for sender, bridge in self._bridges.items()
            if bridge.last_message_time > cutoff_time
        }

    def _require_capacity(self, new_bytes: int) -> None:
        used_bytes = sum(len(bridge.step_buffer.buffer) for bridge in self._bridges.values())
        if len(self._bridges) >= MAX_SESSIONS or used_bytes + new_bytes > MAX_SESSION_BYTES:
            raise ProtocolError(
                f"The server is full: it allows {MAX_SESSIONS} bridges and {MAX_SESSION_BYTES >> 30} GiB "
                "of batches. Use fewer bridges or envs."
            )

    def _send_stop(self, receiver: bytes) -> None:
        self._send(receiver, protocol.encode_control("stop", rejoin=self._may_restart()))

    def _send(self, receiver: bytes, message: bytes | memoryview) -> None:
        self._socket.send(receiver, zmq.SNDMORE)
        self._socket.send(message)


@kernel
def _is_valid_batch(observations: Array, rewards: Array, score: Array, *flag_arrays: Array) -> bool:
    """Return whether all numbers are within MAX_MAGNITUDE and all flags are 0 or 1.

    One NaN would propagate through the network's weights, and corrupt them for every bridge.
    """
    is_in_range = True
    for index in range(len(observations)):
        is_in_range &= abs(observations[index]) <= MAX_MAGNITUDE
    for env in range(len(rewards)):
        is_in_range &= (abs(rewards[env]) <= MAX_MAGNITUDE) & (abs(score[env]) <= MAX_MAGNITUDE)
    flag_bits = 0
    for flags in flag_arrays:
        for index in range(len(flags)):
            flag_bits |= flags[index]
    return is_in_range and flag_bits <= 1
