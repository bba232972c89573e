"""The binding's enumerations and exceptions."""

from enum import IntEnum, auto
from typing import NamedTuple

from blockstep.errors import BlockstepError


class _BoostEnum(IntEnum):
    """An enumeration that is numbered from 0 and prints as its name, like those of Boost.Python."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count

    def __str__(self) -> str:
        return self.name


class MissionErrorCode(_BoostEnum):
    MISSION_BAD_ROLE_REQUEST = auto()
    MISSION_BAD_VIDEO_REQUEST = auto()
    MISSION_ALREADY_RUNNING = auto()
    MISSION_INSUFFICIENT_CLIENTS_AVAILABLE = auto()
    MISSION_TRANSMISSION_ERROR = auto()
    MISSION_SERVER_WARMING_UP = auto()
    MISSION_SERVER_NOT_FOUND = auto()
    MISSION_NO_COMMAND_PORT = auto()
    MISSION_BAD_INSTALLATION = auto()
    MISSION_CAN_NOT_KILL_BUSY_CLIENT = auto()
    MISSION_CAN_NOT_KILL_IRREPLACEABLE_CLIENT = auto()


class VideoPolicy(_BoostEnum):
    LATEST_FRAME_ONLY = auto()
    KEEP_ALL_FRAMES = auto()


class RewardsPolicy(_BoostEnum):
    LATEST_REWARD_ONLY = auto()
    SUM_REWARDS = auto()
    KEEP_ALL_REWARDS = auto()


class ObservationsPolicy(_BoostEnum):
    LATEST_OBSERVATION_ONLY = auto()
    KEEP_ALL_OBSERVATIONS = auto()


class FrameType(_BoostEnum):
    VIDEO = auto()
    DEPTH_MAP = auto()
    LUMINANCE = auto()
    COLOUR_MAP = auto()

    @property
    def label(self) -> str:
        """The name that the official binding prints for this frame type."""
        return ("video", "depth", "luminance", "colourmap")[self]


class LoggingSeverityLevel(_BoostEnum):
    LOG_OFF = auto()
    LOG_ERRORS = auto()
    LOG_WARNINGS = auto()
    LOG_INFO = auto()
    LOG_FINE = auto()
    LOG_TRACE = auto()
    LOG_ALL = auto()


class LoggingComponent(_BoostEnum):
    LOG_TCP = 1
    LOG_RECORDING = 2
    LOG_VIDEO = 4
    LOG_AGENTHOST = 8
    LOG_ALL_COMPONENTS = 31


for _enum in _BoostEnum.__subclasses__():  # Boost.Python adds these two attributes to every enumeration
    setattr(_enum, "names", dict(_enum.__members__))  # noqa: B010
    setattr(_enum, "values", {member.value: member for member in _enum})  # noqa: B010


class BindingError(BlockstepError, RuntimeError):
    """An error of the binding. It is a RuntimeError, because that is what scripts catch."""


class MissionExceptionDetails(NamedTuple):
    message: str
    errorCode: MissionErrorCode


class MissionException(BindingError):
    """A mission failed to start or was lost. The default `code` is Malmo's for any client rejection."""

    def __init__(
        self, message: str, code: MissionErrorCode = MissionErrorCode.MISSION_INSUFFICIENT_CLIENTS_AVAILABLE
    ) -> None:
        super().__init__(message)
        self.details = MissionExceptionDetails(message, code)
