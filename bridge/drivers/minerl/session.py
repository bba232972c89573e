"""One mission's connection to MineRL. It sends the same messages as the official Python client."""

import json
import math
import uuid
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.bridge.drivers.framing import Channel, WireError, encode_messages, iter_attempts
from blockstep.bridge.drivers.minerl import wire
from blockstep.bridge.drivers.mission_init import create_experiment_init
from blockstep.mission_xml.dialects import Dialect
from blockstep.mission_xml.elements.observations import VideoProducer
from blockstep.mission_xml.messages import write_mission_init
from blockstep.mission_xml.model import Mission
from blockstep.tasks.client import ClientError

DISCONNECT_TIMEOUT_SECONDS = 1
MESSAGES_PER_REPLY = 3  # the frame, the result and the observation
PLACEHOLDER_VIDEO = VideoProducer(width=64, height=64)  # MineRL cannot answer a step without a frame


_decode_json = json.JSONDecoder().raw_decode  # faster than `loads`; orjson would reject Java's NaN


@lru_cache(256)  # action spaces are small
def _encode_tick_request(commands: str) -> bytes:
    return encode_messages(wire.encode_step_request(commands), wire.STEP_SERVER)


class TickReply(NamedTuple):
    """The reply to one tick. `frame` and `info` stay encoded, because most are never used."""

    frame: bytes
    reward: float
    done: bool
    info: bytes


class MineRLSession:
    """The protocol state of one mission, which must have a VideoProducer.

    The constructor validates the mission's XML and sends nothing.
    """

    _channel: Channel

    def __init__(self, mission: Mission, dialect: Dialect, seed: int) -> None:
        experiment_id = str(uuid.uuid4())
        init = create_experiment_init(mission, dialect, experiment_id)
        self._init_message = write_mission_init(init).encode()
        signed_seed = (seed + 2**63) % 2**64 - 2**63  # the mod parses it as a Java long
        # The fields are the experiment, role, reset count, agent count, synchronous mode and seed.
        self._token = f"{experiment_id}:0:0:1:true:{signed_seed}".encode()
        (video,) = mission.find_all(VideoProducer)
        self._frame_shape = video.height, video.width, 4 if video.want_depth else 3

    def start_mission(self, channel: Channel) -> None:
        """End the client's current mission, start this one, and block until its world has been generated."""
        self._channel = channel
        channel.send_messages(wire.HELLO, wire.QUIT)
        channel.read_message()
        self._send_mission_init()
        channel.send_messages(wire.PEEK)
        if not channel.read_message():
            raise self._create_malmo_env_error()
        channel.read_message()  # the observation
        done = channel.read_message()
        if done != b"\0":
            raise ClientError(f"{channel.peer} ended the mission before its first step. See its log.")

    def run_tick(self, commands: str = "") -> TickReply:
        """Run one tick. Never call this after `done`: 0.4 then disconnects, and 1.0 never replies."""
        channel = self._channel
        channel.send(_encode_tick_request(commands))
        frame = channel.read_message()
        result = channel.read_message()
        info = channel.read_message()
        if len(result) == wire.STEP_RESULT.size:
            reward, done, _ = wire.STEP_RESULT.unpack(result)
            if math.isfinite(reward):
                return TickReply(frame, reward, done, info)
        raise self._create_malformed_error("reward")

    def decode_pixels(self, reply: TickReply) -> NDArray[np.uint8]:
        if len(reply.frame) != math.prod(self._frame_shape):
            raise self._create_malformed_error(
                f"frame ({len(reply.frame):,} bytes for the shape {self._frame_shape})"
            )
        return np.ndarray(self._frame_shape, np.uint8, reply.frame)[::-1].copy()

    def decode_info(self, reply: TickReply) -> dict[str, Any]:
        return self._parse_json(reply.info)

    def quit_mission(self) -> None:
        with suppress(WireError):
            self._channel.send_messages(wire.QUIT)
            self._channel.read_message()

    def close(self) -> None:
        """Disconnect cleanly. Closing with an unread reply resets the connection, and 1.0 stops listening."""
        with self._channel, suppress(WireError):
            self._channel.send_messages(wire.DISCONNECT)
            for _ in range(MESSAGES_PER_REPLY + 1):  # at most one pending reply, then the end of the stream
                self._channel.read_message(DISCONNECT_TIMEOUT_SECONDS)

    def _send_mission_init(self) -> None:
        channel = self._channel
        for _ in iter_attempts(channel.timeout):
            channel.send_messages(self._init_message, self._token)
            if channel.read_message() == wire.YES:
                return
            channel.send_messages(wire.STATUS)
            if not (status := channel.read_message()):
                raise self._create_malmo_env_error()
            if reason := self._parse_json(status).get(wire.REJECTION_KEY):
                raise ClientError(f"{channel.peer} rejected the mission: {reason}")
        raise ClientError(
            f"{channel.peer} was still busy, or rejected the mission, after {channel.timeout:g} s. "
            "See its log, and restart it if it is busy."
        )

    def _parse_json(self, text: bytes) -> dict[str, Any]:
        try:
            value, _ = _decode_json(text.decode().strip() or "{}")
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise self._create_malformed_error("observation")
        return value

    def _create_malformed_error(self, subject: str) -> ClientError:
        return ClientError(f"{self._channel.peer} sent a malformed {subject}. See its log.")

    def _create_malmo_env_error(self) -> ClientError:
        """Return the error for Malmo's MalmoEnv, which appends an empty turn key to its MissionInit reply."""
        return ClientError(
            f"{self._channel.peer} is Malmo's MalmoEnv, which cannot keep lock-step. "
            "Launch Malmo without -env, and use malmo:// for it."
        )
