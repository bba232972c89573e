"""The changes that blockstep makes to a user's mission before it runs as a task."""

from collections.abc import Collection
from dataclasses import replace

from blockstep.mission_xml.elements.observations import FrameProducer, VideoProducer
from blockstep.mission_xml.elements.quits import AgentQuitFromTimeUp, ServerQuitFromTimeUp
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.success import SuccessCriteria, label_endings

DEFAULT_TIME_LIMIT_MS = 600_000  # for a mission that has none


def replace_video(mission: Mission, size: tuple[int, int] | None) -> Mission:
    """Return `mission` with one VideoProducer of `size` (width, height), or with none if `size` is None."""
    handlers = [handler for handler in mission.agent.handlers if not isinstance(handler, FrameProducer)]
    if size:
        width, height = size
        video = mission.find(VideoProducer) or VideoProducer(width=width, height=height)
        handlers.append(replace(video, width=width, height=height))
    return mission.with_handlers(handlers)


def prepare_endings(mission: Mission, goal_names: Collection[str] | None = None) -> Mission:
    """Return `mission` with a time limit, and with descriptions that identify the type of each ending."""
    if not (mission.find(ServerQuitFromTimeUp) or mission.find(AgentQuitFromTimeUp)):
        time_limit = ServerQuitFromTimeUp(time_limit_ms=DEFAULT_TIME_LIMIT_MS)
        mission = mission.with_server_handlers(quits=(time_limit, *mission.server.handlers.quits))
    return label_endings(mission, SuccessCriteria(mission, goal_names))
