"""Reassembly of Malmo's independent, unnumbered message streams into ticks."""

import json
import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from blockstep.bridge.drivers.handlers import RECENT_COMMANDS_KEY, get_verb
from blockstep.bridge.drivers.malmo.instrumentation import PLAYER_RANGE_NAME
from blockstep.bridge.drivers.malmo.video import VideoFrame
from blockstep.mission_xml.elements.observations import FrameProducer, VideoProducer
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.messages import parse_mission_ended, parse_rewards
from blockstep.mission_xml.pose import Pose
from blockstep.mission_xml.rewards import add_rewards
from blockstep.tasks.client import ClientError

EVENT_KEYS = (RECENT_COMMANDS_KEY, "Chat", "events")  # lists whose entries are reported in one tick only
POSE_HISTORY_TICKS = 64
MAX_UNPAIRED_MESSAGES = 10_000
MIN_POSE_CHANGE = 1e-4  # the smallest distance between two poses that counts as movement
POSITION_TOLERANCE_BLOCKS = 0.05  # the client does not send the server a move of under 0.03 blocks
ANGLE_TOLERANCE_DEGREES = 0.5


class TickCounts(NamedTuple):
    """The tick counts of the game's client and server, which tick independently. Either may stall."""

    client: int = 0
    server: int = 0

    def has_advanced(self, start: "TickCounts", ticks: int) -> bool:
        """Return whether both counts are at least `ticks` ahead of `start`."""
        return self.client >= start.client + ticks and self.server >= start.server + ticks


class TickSynchronizer:
    """A `SessionListener` that pairs each observation with its reward, and tracks the player's pose.

    It sums the rewards as they arrive, so they do not accumulate in memory while the driver is paused.
    Hold `lock` while reading its attributes. `wait_until` releases the lock while it waits.
    """

    def __init__(self) -> None:
        self.lock = threading.Condition()
        self.has_begun = False
        self.ticks = TickCounts()
        self.observation: dict[str, Any] = {}  # of the latest tick whose reward has also arrived
        self.pose: Pose | None = None  # the client-side pose
        self.last_move_tick = 0  # the latest client tick in which the pose changed
        self.server_pose_tick = 0  # the latest client tick whose pose the server's statistics show
        self.frame: VideoFrame | None = None
        self.frame_count = 0
        self.acknowledged_verbs: Counter[str] = Counter()
        self.ending: MissionEnded | None = None
        self._failure: ClientError | None = None
        self._unpaired_observations: deque[dict[str, Any]] = deque()
        self._unpaired_rewards: deque[Mapping[int, float]] = deque()
        self._pose_history: deque[tuple[int, Pose]] = deque(maxlen=POSE_HISTORY_TICKS)  # newest first
        self._reward_sums: dict[int, float] = {}
        self._events: dict[str, list[Any]] = {}

    def wait_until(self, condition: Callable[[], object], timeout: float) -> bool:
        """Block until `condition` holds or the mission ends. Return False after `timeout` seconds."""
        result = self.lock.wait_for(lambda: self._failure or self.ending or condition(), timeout)
        if self._failure:
            raise self._failure
        return bool(result)

    def pop_rewards(self) -> dict[int, float]:
        """Return the rewards since the last call, excluding those in the MissionEnded message."""
        rewards, self._reward_sums = self._reward_sums, {}
        return rewards

    def pop_observation(self) -> dict[str, Any]:
        """Return the latest observation, with all the events since the last call."""
        if self.ending:
            if not self._unpaired_observations:
                # The mod sends no observation for the last tick, and an earlier one may predate the step.
                return {}
            self._apply_observation(self._unpaired_observations.pop())
        events, self._events = self._events, {}
        return self.observation | events

    def on_observation(self, text: str) -> None:
        self._enqueue_message(self._unpaired_observations, json.loads(text))

    def on_reward(self, text: str) -> None:
        self._enqueue_message(self._unpaired_rewards, parse_rewards(text))

    def on_frame(self, producer: FrameProducer, frame: VideoFrame) -> None:
        if isinstance(producer, VideoProducer):
            with self.lock:
                self.frame = frame
                self.frame_count += 1
                self.lock.notify()

    def on_begin(self, xml: str) -> None:
        self.has_begun = True

    def on_end(self, xml: str) -> None:
        with self.lock:
            while self._unpaired_rewards:
                add_rewards(self._reward_sums, self._unpaired_rewards.popleft())
            self.ending = parse_mission_ended(xml)
            self.lock.notify()

    def on_failure(self, error: ClientError) -> None:
        with self.lock:
            self._failure = error
            self.lock.notify()

    def _enqueue_message(self, queue: deque[Any], message: object) -> None:
        with self.lock:
            queue.append(message)
            if len(queue) > MAX_UNPAIRED_MESSAGES:
                raise ClientError("The client does not send an observation and a reward in every tick.")
            if self._unpaired_observations and self._unpaired_rewards:
                add_rewards(self._reward_sums, self._unpaired_rewards.popleft())
                self._apply_observation(self._unpaired_observations.popleft())
                self._track_pose()
                self.lock.notify()

    def _apply_observation(self, observation: dict[str, Any]) -> None:
        self.ticks = TickCounts(self.ticks.client + 1, observation.get("TotalTime", 0))
        self.acknowledged_verbs.update(map(get_verb, observation.get(RECENT_COMMANDS_KEY, ())))
        for key in EVENT_KEYS:
            if isinstance(observation.get(key), list):
                self._events.setdefault(key, []).extend(observation.pop(key))
        self.observation = observation

    def _track_pose(self) -> None:
        stats = self.observation
        if "XPos" not in stats:
            return
        server_pose = Pose(stats["XPos"], stats["YPos"], stats["ZPos"], stats["Yaw"], stats["Pitch"])
        # Prefer the entity with the player's name, in case another one is at the same position.
        entities = stats.get(PLAYER_RANGE_NAME, ())
        player = max(entities, key=lambda entity: entity["name"] == stats["Name"], default=None)
        pose = server_pose
        if player:
            pose = Pose(player["x"], player["y"], player["z"], player["yaw"], player["pitch"])
        if self.pose is None or math.dist(pose, self.pose) > MIN_POSE_CHANGE:
            self.last_move_tick = self.ticks.client
        self.pose = pose
        self._pose_history.appendleft((self.ticks.client, pose))
        self.server_pose_tick = next(
            (tick for tick, past_pose in self._pose_history if are_poses_close(past_pose, server_pose)), 0
        )


def are_poses_close(first: Pose, second: Pose) -> bool:
    """Compare two poses, allowing for the server wrapping the yaw and clamping the pitch."""
    yaw_difference = (first.yaw - second.yaw + 180) % 360 - 180
    pitch_difference = min(max(first.pitch, -90), 90) - min(max(second.pitch, -90), 90)
    return (
        math.dist(first[:3], second[:3]) < POSITION_TOLERANCE_BLOCKS
        and math.hypot(yaw_difference, pitch_difference) < ANGLE_TOLERANCE_DEGREES
    )
