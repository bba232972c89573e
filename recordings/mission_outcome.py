"""Derivation of success from a recording's mission and ending, for recordings that do not store it."""

import math
import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from blockstep.errors import BlockstepError
from blockstep.mission_xml.elements import quits
from blockstep.mission_xml.elements.observations import ObservationFromFullStats
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.messages import parse_mission_init
from blockstep.mission_xml.model import GAME_MS_PER_TICK, Mission
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.success import QUIT, SuccessCriteria, is_successful
from blockstep.recordings import logs
from blockstep.recordings.reader import Recording

NEAR_TIME_LIMIT = 0.9  # a fraction of the limit; Minecraft sends no observations for a mission's first ticks
_FIRST_VERSION_WITH_ENDING = (0, 34)  # earlier Malmo versions do not record MissionEnded
_ROLE = re.compile(rb"ClientRole>\s*([0-9]{1,9})")
# Success does not depend on these elements, which are large or differ in each episode of a run.
_REPLACED_CONTENT = {b"Summary": b"", b"DrawingDecorator": b'<DrawBlock x="0" y="0" z="0" type="air"/>'}


def derive_success(recording: Recording) -> bool | None:
    """Return whether the episode succeeded, or None if its mission is invalid or its ending is ambiguous."""
    document = recording.mission_init or b""
    role = int(match[1]) if (match := _ROLE.search(document)) else 0
    classifier = _create_classifier(_normalize_document(document), role) or _create_classifier(document, role)
    return classifier.get_success(recording) if classifier else None


class _SuccessClassifier:
    """A classifier for the recordings of one single-agent mission."""

    def __init__(self, mission: Mission, records_ending: bool) -> None:
        self._records_ending = records_ending
        self._ms_per_tick = mission.ms_per_tick
        self._observes_every_tick = bool(mission.find(ObservationFromFullStats))
        self._time_limit_ms = mission.time_limit_ms
        self._quota_handlers = mission.find_all(quits.AgentQuitFromReachingCommandQuota)
        self._criteria = SuccessCriteria(mission)
        other_handlers = (
            handler for handler in mission.agent.handlers if handler not in self._quota_handlers
        )
        self._criteria_without_quotas = SuccessCriteria(mission.with_handlers(other_handlers))

    def get_success(self, recording: Recording) -> bool | None:
        if not (ending := recording.ending):
            return False if self._records_ending else self._infer_from_last_reward(recording)
        criteria = (
            self._criteria if self._may_have_reached_quota(recording) else self._criteria_without_quotas
        )
        reward = recording.final_reward or 0.0
        if recording.provenance:  # a task gives each of its limits a description
            return criteria.is_success(ending, reward, timed_out=None if ending.description else False)
        if (is_goal := self._classify_quit_command(recording, ending)) is not None:
            return is_goal
        success_if_timed_out = criteria.is_success(ending, reward, timed_out=True)
        success_otherwise = criteria.is_success(ending, reward, timed_out=False)
        if success_if_timed_out == success_otherwise:
            return success_otherwise
        if (timed_out := self._infer_timed_out(recording)) is not None:
            return success_if_timed_out if timed_out else success_otherwise
        if criteria.is_success(ending, reward):
            return True
        # The final reward does not distinguish an unrewarded goal from a time limit.
        has_unrewarded_goal = any(
            is_successful(condition.kind) and not condition.reward for condition in criteria.conditions
        )
        return None if has_unrewarded_goal else False

    def _infer_timed_out(self, recording: Recording) -> bool | None:
        """Return whether the time limit was reached, or None if the logs do not determine it.

        The observation count is a lower bound on the tick count, and the duration gives an upper bound.
        """
        if self._time_limit_ms is None:
            return False
        max_ticks = round((recording.seconds or 0) * 1000 / self._ms_per_tick) + 1
        # The engine ends a mission on the tick after its limit.
        limit = math.ceil(self._time_limit_ms / GAME_MS_PER_TICK) + bool(recording.engine_version)
        near_limit = limit * (1 if recording.engine_version else NEAR_TIME_LIMIT)
        if (
            max_ticks < near_limit
            and self._observes_every_tick
            and logs.OBSERVATIONS in recording.member_names
        ):
            return False
        min_ticks = recording.count_observations()
        if min_ticks >= limit or (min_ticks >= near_limit and limit <= max_ticks <= limit / NEAR_TIME_LIMIT):
            return True
        logs_cover_mission = 2 * min_ticks >= max_ticks
        return False if logs_cover_mission and max_ticks < near_limit else None

    def _may_have_reached_quota(self, recording: Recording) -> bool:
        if not self._quota_handlers or logs.COMMANDS not in recording.member_names:
            return True
        verb_counts = Counter(command.partition(" ")[0].lower() for _, command in recording.commands())
        for handler in self._quota_handlers:
            if handler.total is not None and verb_counts.total() >= handler.total:
                return True
            for quota in handler.quotas:
                if sum(verb_counts[verb.lower()] for verb in quota.commands) >= quota.quota:
                    return True
        return False

    def _classify_quit_command(self, recording: Recording, ending: MissionEnded) -> bool | None:
        """Return whether the `quit` command that ended the mission is a success, or None if none ended it."""
        for condition in self._criteria.conditions:
            is_match = condition.name == QUIT and condition.description == ending.description
            if is_match and ending.status == "ENDED" and recording.has_command(QUIT):
                return is_successful(condition.kind)
        return None

    def _infer_from_last_reward(self, recording: Recording) -> bool | None:
        """Return the success of the endings whose reward is closest to the last one, if they all agree."""
        endings = [(0.0, False)]  # an interrupted episode
        endings += (
            (condition.reward, is_successful(condition.kind)) for condition in self._criteria.conditions
        )
        if logs.REWARDS in recording.member_names:
            last_reward = recording.last_reward or 0.0
            min_error = min(abs(reward - last_reward) for reward, _ in endings)
            endings = [ending for ending in endings if abs(ending[0] - last_reward) == min_error]
        outcomes = {is_goal for _, is_goal in endings}
        return outcomes.pop() if len(outcomes) == 1 else None


@lru_cache(maxsize=64)
def _create_classifier(document: bytes, role: int) -> _SuccessClassifier | None:
    try:
        version = tuple(map(int, re.findall(r"[0-9]{1,9}", parse_mission_init(document).platform_version)))
        mission = parse_mission(document)
    except BlockstepError:
        return None
    if role >= len(mission.agents):
        return None
    mission = replace(mission, agents=(mission.agents[role],))
    return _SuccessClassifier(mission, records_ending=version >= _FIRST_VERSION_WITH_ENDING)


def _normalize_document(document: bytes) -> bytes:
    """Remove the episode-specific parts of a MissionInit, for caching. Unusual XML may become malformed."""
    mission, end_tag, _ = document.rpartition(b"Mission>")  # the ports and the experiment ID follow
    for tag, content in _REPLACED_CONTENT.items():
        start, end = b"<%b>" % tag, b"</%b>" % tag
        head, *elements = mission.split(start)
        mission = head + b"".join(start + content + end + element.partition(end)[2] for element in elements)
    return mission + end_tag + document[document.rfind(b"</") :]
