"""The MissionEnded message, and the flags that classify the cause of an ending."""

from collections.abc import Mapping
from dataclasses import dataclass, field

DEATH = "MALMO_AGENT_DIED"  # the quit description that Malmo reports for a death
# Bit flags for the cause of an ending. BY_GOAL accompanies BY_LIMIT or BY_EVENT, and BY_HAZARD accompanies
# BY_EVENT.
ENDED, BY_LIMIT, BY_EVENT, BY_DEATH, BY_GOAL, BY_HAZARD = 1, 2, 4, 8, 16, 32


@dataclass(frozen=True, slots=True, kw_only=True)
class MissionEnded:
    """The content of Malmo's MissionEnded message."""

    status: str = "ENDED"
    description: str = ""  # the quit handlers' descriptions, joined by ";"
    rewards: Mapping[int, float] = field(default_factory=dict)  # the final reward, by dimension
