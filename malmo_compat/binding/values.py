"""The binding's value types: timestamped messages, the world state and client addresses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from blockstep.bridge.clients import DEFAULT_PORTS
from blockstep.malmo_compat.binding.enums import BindingError, FrameType


@dataclass(frozen=True, slots=True)
class TimestampedString:
    timestamp: datetime  # naive and in UTC, like every timestamp in this module
    text: str

    def __str__(self) -> str:
        return f"{_format_prefix(self)}, {self.text}"


@dataclass(frozen=True, slots=True)
class TimestampedReward:
    timestamp: datetime
    values: Mapping[int, float]  # by dimension

    def hasValueOnDimension(self, dimension: int) -> bool:
        return dimension in self.values

    def getValueOnDimension(self, dimension: int) -> float:
        if dimension not in self.values:
            raise BindingError(f"The reward has no dimension {dimension}. Call hasValueOnDimension first.")
        return self.values[dimension]

    def getValue(self) -> float:
        return self.getValueOnDimension(0)

    def __str__(self) -> str:
        values = (f"{dimension}:{value:g}" for dimension, value in sorted(self.values.items()))
        return ", ".join([_format_prefix(self), *values])


@dataclass(frozen=True, slots=True)
class TimestampedVideoFrame:
    timestamp: datetime
    frametype: FrameType
    width: int
    height: int
    channels: int  # bytes per pixel
    pixels: bytearray = field(repr=False)  # top row first
    xPos: float
    yPos: float
    zPos: float
    yaw: float
    pitch: float

    def __str__(self) -> str:
        size = f"{self.width} x {self.height} x {self.channels}"
        pose = f"{self.xPos:g},{self.yPos:g},{self.zPos:g} - yaw:{self.yaw:g}, pitch:{self.pitch:g}"
        return f"{_format_prefix(self)}, type {self.frametype.label}, {size}, ({pose})"


@dataclass
class WorldState:
    has_mission_begun: bool = False
    is_mission_running: bool = False
    number_of_observations_since_last_state: int = 0
    number_of_rewards_since_last_state: int = 0
    number_of_video_frames_since_last_state: int = 0
    observations: list[TimestampedString] = field(default_factory=list)
    rewards: list[TimestampedReward] = field(default_factory=list)
    video_frames: list[TimestampedVideoFrame] = field(default_factory=list)
    mission_control_messages: list[TimestampedString] = field(default_factory=list)
    errors: list[TimestampedString] = field(default_factory=list)

    def __str__(self) -> str:
        phase = "running" if self.is_mission_running else "ended" if self.has_mission_begun else "not running"
        return (
            f"WorldState ({phase}): {self.number_of_observations_since_last_state} obs, "
            f"{self.number_of_rewards_since_last_state} rewards, "
            f"{self.number_of_video_frames_since_last_state} frames since last state."
        )


class ClientInfo:
    def __init__(
        self, ip_address: str | None = None, control_port: int | None = None, command_port: int = 0
    ) -> None:
        if control_port is None:
            control_port = 0 if ip_address is None else DEFAULT_PORTS["malmo"]
        self.ip_address = ip_address or ""
        self.control_port = control_port
        self.command_port = command_port

    def __str__(self) -> str:
        return f"ClientInfo: {self.ip_address}:{self.control_port}:{self.command_port}"


class ClientPool:
    def __init__(self) -> None:
        self.clients: list[ClientInfo] = []

    def add(self, client: ClientInfo) -> None:
        self.clients.append(client)

    def __str__(self) -> str:
        return (
            "\n    ".join(["ClientPool:", *map(str, self.clients)]) if self.clients else "ClientPool (empty)"
        )


def _format_prefix(value: TimestampedString | TimestampedReward | TimestampedVideoFrame) -> str:
    return f"{type(value).__name__}: {value.timestamp:%Y-%b-%d %H:%M:%S.%f}"
