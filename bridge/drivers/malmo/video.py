"""The wire format of video frames: the camera's pose, followed by the pixel rows from bottom to top."""

import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.mission_xml.elements.observations import (
    ColourMapProducer,
    DepthProducer,
    FrameProducer,
    LuminanceProducer,
    VideoProducer,
)
from blockstep.mission_xml.pose import Pose
from blockstep.tasks.client import ClientError

_POSE_HEADER = struct.Struct(">5f")
_LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)  # the mod's weights for red, green and blue


class VideoFrame(NamedTuple):
    pose: Pose
    pixels: NDArray[Any]  # top row first


class VideoStream(NamedTuple):
    """The wire properties of one type of frame producer."""

    port_field: str  # the field of ClientAgentConnection that holds the stream's port
    frame_type: str  # the stream's name in the diagnostics of MissionEnded
    channels: int
    dtype: str = "u1"


VIDEO_STREAMS: dict[type[FrameProducer], VideoStream] = {
    VideoProducer: VideoStream("agent_video_port", "VIDEO", 3),
    DepthProducer: VideoStream("agent_depth_port", "DEPTH_MAP", 1, "<f4"),
    LuminanceProducer: VideoStream("agent_luminance_port", "LUMINANCE", 1),
    ColourMapProducer: VideoStream("agent_colour_map_port", "COLOUR_MAP", 3),
}


def compute_luminance(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.asarray(np.rint(pixels[..., :3] @ _LUMINANCE_WEIGHTS), np.uint8)


def encode_frame(frame: VideoFrame) -> bytes:
    return _POSE_HEADER.pack(*frame.pose) + frame.pixels[::-1].tobytes()


def decode_frame(message: bytes, producer: FrameProducer) -> VideoFrame:
    """Decode a message from `producer`. The returned pixels are a read-only view of `message`."""
    stream = VIDEO_STREAMS[type(producer)]
    has_depth = isinstance(producer, VideoProducer) and producer.want_depth
    channels = stream.channels + has_depth
    expected_size = (
        _POSE_HEADER.size + producer.height * producer.width * channels * np.dtype(stream.dtype).itemsize
    )
    if len(message) != expected_size:
        raise ClientError(f"The client sent a frame of {len(message):,} bytes; expected {expected_size:,}.")
    pixels = np.frombuffer(message, stream.dtype, offset=_POSE_HEADER.size)
    return VideoFrame(
        Pose(*_POSE_HEADER.unpack_from(message)), pixels.reshape(producer.height, -1, channels)[::-1]
    )
