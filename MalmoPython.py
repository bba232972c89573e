"""The API of Malmo's official binding: `from blockstep import MalmoPython`. See docs/scripts.md."""

from blockstep.malmo_compat.binding.arguments import ArgumentParser, ParameterSet
from blockstep.malmo_compat.binding.enums import (
    FrameType,
    LoggingComponent,
    LoggingSeverityLevel,
    MissionErrorCode,
    MissionException,
    MissionExceptionDetails,
    ObservationsPolicy,
    RewardsPolicy,
    VideoPolicy,
)
from blockstep.malmo_compat.binding.host import AgentHost
from blockstep.malmo_compat.binding.log import appendToLog, setLogging, setLoggingComponent
from blockstep.malmo_compat.binding.mission_spec import MissionSpec
from blockstep.malmo_compat.binding.record import MissionRecordSpec
from blockstep.malmo_compat.binding.values import (
    ClientInfo,
    ClientPool,
    TimestampedReward,
    TimestampedString,
    TimestampedVideoFrame,
    WorldState,
)

# The official binding's vector types behave like lists.
ClientInfoVector = StringVector = TimestampedStringVector = list
TimestampedRewardVector = TimestampedVideoFrameVector = list

__all__ = [
    "AgentHost",
    "ArgumentParser",
    "ClientInfo",
    "ClientInfoVector",
    "ClientPool",
    "FrameType",
    "LoggingComponent",
    "LoggingSeverityLevel",
    "MissionErrorCode",
    "MissionException",
    "MissionExceptionDetails",
    "MissionRecordSpec",
    "MissionSpec",
    "ObservationsPolicy",
    "ParameterSet",
    "RewardsPolicy",
    "StringVector",
    "TimestampedReward",
    "TimestampedRewardVector",
    "TimestampedString",
    "TimestampedStringVector",
    "TimestampedVideoFrame",
    "TimestampedVideoFrameVector",
    "VideoPolicy",
    "WorldState",
    "appendToLog",
    "setLogging",
    "setLoggingComponent",
]
