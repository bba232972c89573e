"""The ZeroMQ protocol between bridges and an agent server. docs/protocol.md specifies it."""

import itertools
import math
import reprlib
import struct
from typing import Any

import msgpack
import numpy as np
import zmq

from blockstep.bridge.transport.keys import CurveKey
from blockstep.bridge.turns import Decision, SessionSpec, StepBatch
from blockstep.errors import BlockstepError, UsageError
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Array

VERSION = 1
OBSERVATION_DTYPES = ("uint8", "float32", "float64")
HEARTBEAT_KIND = "pulse"
UNICODE_ERRORS = "surrogateescape"  # a task's file name need not be UTF-8

MAX_MESSAGE_BYTES = 2**30
MAX_CONTROL_BYTES = 2**26  # a hello contains its task's mission or maps
MAX_ENVS = 2**20
MAX_ACTIONS = 2**16
MAX_DIMENSIONS = 8
MAX_CONTAINERS = 16  # lists and maps in one control message
MAX_LIST_LENGTH = 2**14
MAX_MAP_LENGTH = 64
MAX_BRIDGE_INDEX = 2**20
MAX_REASON_LENGTH = 1000
MAX_QUEUED_MESSAGES = 16  # per peer; a peer that sends more is blocked

CURVE_OVERHEAD_BYTES = 33  # per message
LINGER_SECONDS = 0.2  # how long a closed socket keeps trying to send its last message

# A message that starts with this byte is a batch. Any other is a control message: a msgpack map.
BATCH_MARKER = 0
BATCH_HEADER = struct.Struct("<B7xQ")  # BATCH_MARKER, then the sequence number
ALIGNMENT_BYTES = 8


class ProtocolError(BlockstepError):
    """The peer sent a message that this protocol version does not allow."""


class BatchBuffer:
    """A reusable batch message: a header, followed by the raw bytes of each array.

    `layout` has each array's dtype and its shape per env. `arrays` are views of `buffer`.
    """

    def __init__(self, num_envs: int, layout: list[tuple[str, tuple[int, ...]]]) -> None:
        offsets = []
        total_bytes = BATCH_HEADER.size
        for dtype, shape in layout:
            offsets.append(total_bytes)
            total_bytes += num_envs * math.prod(shape) * np.dtype(dtype).itemsize
            total_bytes += -total_bytes % ALIGNMENT_BYTES
        if total_bytes > MAX_MESSAGE_BYTES:
            raise UsageError(f"A batch exceeds the limit of {MAX_MESSAGE_BYTES >> 20} MiB. Use fewer envs.")
        self.buffer = memoryview(np.zeros(total_bytes, np.uint8))  # type: ignore[arg-type]
        self.arrays: list[Array] = [
            np.ndarray((num_envs, *shape), dtype, self.buffer, offset)
            for (dtype, shape), offset in zip(layout, offsets, strict=True)
        ]

    def pack_arrays(self, sequence_number: int, arrays: StepBatch | Decision) -> memoryview:
        """Copy `arrays` into the buffer, and return it as a message."""
        BATCH_HEADER.pack_into(self.buffer, 0, BATCH_MARKER, sequence_number)
        for destination, source in zip(self.arrays, arrays, strict=True):
            destination[...] = source
        return self.buffer

    def unpack_message(self, message: bytes | memoryview) -> int:
        """Copy `message` into `arrays`, and return its sequence number."""
        if len(message) != len(self.buffer):
            raise ProtocolError(f"Expected a batch of {len(self.buffer)} bytes, got {len(message)}.")
        self.buffer[:] = message
        sequence_number: int = BATCH_HEADER.unpack_from(message)[1]
        return sequence_number


def create_step_buffer(spec: SessionSpec) -> BatchBuffer:
    """Return a buffer for a StepBatch. The order of the arrays is part of the protocol."""
    return BatchBuffer(
        spec.num_envs,
        [
            (spec.observation_dtype, spec.observation_shape),  # observations
            ("<f8", ()),  # rewards
            ("?", ()),  # first
            ("?", ()),  # terminated
            ("?", ()),  # truncated
            ("?", ()),  # success
            ("<f8", ()),  # score
            ("?", (spec.actions,)),  # action_mask
            ("<i8", ()),  # state
        ],
    )


def create_decision_buffer(spec: SessionSpec) -> BatchBuffer:
    """Return a buffer for a Decision: `actions`, then `values`."""
    return BatchBuffer(spec.num_envs, [("<i8", ()), ("<f4", (spec.actions,))])


def encode_control(kind: str, **fields: Any) -> bytes:
    return msgpack.packb({"version": VERSION, "kind": kind, **fields}, unicode_errors=UNICODE_ERRORS)


def encode_hello(spec: SessionSpec) -> bytes:
    return encode_control(
        "hello",
        task=spec.task.to_json(),
        num_envs=spec.num_envs,
        observation_shape=spec.observation_shape,
        observation_dtype=spec.observation_dtype,
        actions=spec.actions,
    )


def encode_heartbeat(bridge_index: int) -> bytes:
    return encode_control(HEARTBEAT_KIND, bridge=bridge_index)


def encode_refusal(reason: str, rejoin: bool = False, **fields: Any) -> bytes:
    return encode_control("refusal", reason=reason[:MAX_REASON_LENGTH], rejoin=rejoin, **fields)


def decode_control(message: bytes | memoryview) -> dict[str, Any]:
    """Return the fields of a control message. They include `kind`, and `version` has been checked."""
    if len(message) > MAX_CONTROL_BYTES:
        raise ProtocolError(f"A control message exceeds the limit of {MAX_CONTROL_BYTES >> 20} MiB.")
    try:
        fields = _unpack_with_limits(message)
    except (ValueError, TypeError, msgpack.UnpackException):
        fields = None
    if not isinstance(fields, dict) or "version" not in fields or "kind" not in fields:
        raise ProtocolError("The message is not in blockstep's protocol. Check the address.")
    version = fields["version"]
    if type(version) is not int or version != VERSION:
        raise ProtocolError(
            f"Expected protocol version {VERSION}, got version {reprlib.repr(version)}. "
            "Use the same blockstep version on both sides."
        )
    return fields


def parse_hello(fields: dict[str, Any]) -> SessionSpec:
    if fields["kind"] != "hello":
        raise ProtocolError(f"A bridge may send hello, pulse or bye, not {reprlib.repr(fields['kind'])}.")
    try:
        spec = SessionSpec(
            task=TaskSpec.from_json(fields["task"]),
            num_envs=fields["num_envs"],
            observation_shape=tuple(fields["observation_shape"]),
            observation_dtype=fields["observation_dtype"],
            actions=fields["actions"],
        )
    except (TypeError, KeyError) as error:
        raise ProtocolError(f"The hello message is malformed ({error!r}).") from None
    if not all(
        type(size) is int and size > 0 for size in (spec.num_envs, spec.actions, *spec.observation_shape)
    ):
        raise ProtocolError(
            "The hello message's num_envs, actions and observation_shape must be positive integers."
        )
    if spec.observation_dtype not in OBSERVATION_DTYPES:
        raise ProtocolError(f"The hello message's observation_dtype must be one of {OBSERVATION_DTYPES}.")
    if spec.num_envs > MAX_ENVS or spec.actions > MAX_ACTIONS or len(spec.observation_shape) > MAX_DIMENSIONS:
        raise ProtocolError(
            f"The hello message exceeds the limit of {MAX_ENVS} envs, {MAX_ACTIONS} actions "
            f"or {MAX_DIMENSIONS} dimensions."
        )
    return spec


def parse_heartbeat(fields: dict[str, Any]) -> int:
    """Return the index of the bridge that sent the heartbeat."""
    index = fields.get("bridge")
    if type(index) is not int or not 0 <= index < MAX_BRIDGE_INDEX:
        raise ProtocolError(
            f"A heartbeat's bridge index must be an integer from 0 to {MAX_BRIDGE_INDEX - 1}."
        )
    return index


def open_socket(
    context: "zmq.Context[Any]", socket_type: zmq.SocketType, receive_timeout: float, key: CurveKey | None
) -> "zmq.Socket[bytes]":
    """Return an unconnected socket with the protocol's limits. `receive_timeout` is in seconds."""
    socket: zmq.Socket[bytes] = context.socket(socket_type)
    socket.setsockopt(zmq.RCVTIMEO, int(1000 * receive_timeout))
    socket.setsockopt(zmq.LINGER, int(1000 * LINGER_SECONDS))
    socket.setsockopt(zmq.MAXMSGSIZE, MAX_MESSAGE_BYTES + (CURVE_OVERHEAD_BYTES if key else 0))
    socket.setsockopt(zmq.RCVHWM, MAX_QUEUED_MESSAGES)
    if key:
        socket.setsockopt_string(zmq.CURVE_SECRETKEY, key.secret)
        socket.setsockopt_string(zmq.CURVE_PUBLICKEY, key.public)
    return socket


def _unpack_with_limits(message: bytes | memoryview) -> Any:
    """Decode `message`. An empty list or map takes one byte, so containers are limited in count too."""
    container_counter = itertools.count()

    def count_container(container: object) -> object:
        if next(container_counter) > MAX_CONTAINERS:
            raise ValueError
        return container

    return msgpack.unpackb(
        message,
        list_hook=count_container,
        object_hook=count_container,
        max_array_len=MAX_LIST_LENGTH,
        max_map_len=MAX_MAP_LENGTH,
        unicode_errors=UNICODE_ERRORS,
    )
