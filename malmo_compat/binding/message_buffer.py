"""The buffer that collects a mission's messages for the next world state and for the recording."""

import threading
from copy import copy
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from blockstep.bridge.drivers.malmo.session import NORMAL_END_STATUSES
from blockstep.bridge.drivers.malmo.video import VIDEO_STREAMS, VideoFrame
from blockstep.malmo_compat.binding.enums import (
    FrameType,
    MissionErrorCode,
    MissionException,
    ObservationsPolicy,
    RewardsPolicy,
    VideoPolicy,
)
from blockstep.malmo_compat.binding.record import MissionRecord
from blockstep.malmo_compat.binding.values import (
    TimestampedReward,
    TimestampedString,
    TimestampedVideoFrame,
    WorldState,
)
from blockstep.malmo_compat.runtime.clock import RealTimeClock, to_datetime
from blockstep.mission_xml.elements.observations import FrameProducer
from blockstep.mission_xml.messages import format_rewards, parse_mission_ended, parse_rewards
from blockstep.mission_xml.rewards import add_rewards
from blockstep.recordings import logs


@dataclass
class RetentionPolicies:
    """Which messages are kept between two calls to `getWorldState`."""

    video: VideoPolicy = VideoPolicy.LATEST_FRAME_ONLY
    rewards: RewardsPolicy = RewardsPolicy.SUM_REWARDS
    observations: ObservationsPolicy = ObservationsPolicy.LATEST_OBSERVATION_ONLY


class MessageBuffer:
    """A `SessionListener` that accumulates a `WorldState`.

    The engine calls the same methods, but after the fact, so it sets `message_time_ns` to the time at which
    each message would have arrived.
    """

    def __init__(self, policies: RetentionPolicies, record: MissionRecord, clock: RealTimeClock) -> None:
        self.record = record
        self.message_time_ns: int | None = None  # overrides the clock in timestamps
        self.is_running = False
        self.is_over = False
        self.lock = threading.RLock()
        self._policies = policies
        self._clock = clock
        self._state = WorldState()
        self._has_begun = False
        self._failure: Exception | None = None

    def get_world_state(self, *, clear: bool) -> WorldState:
        """Return the accumulated state, and start a new one if `clear` is set.

        If the mission was lost, raise MissionException once, so that no script mistakes it for a normal end.
        """
        with self.lock:
            if failure := self._failure:
                self._failure = None
                raise MissionException(str(failure), MissionErrorCode.MISSION_TRANSMISSION_ERROR)
            state = self._state
            if clear:
                self._state = WorldState()
            else:
                state = WorldState(**{name: copy(value) for name, value in vars(state).items()})
            state.has_mission_begun = self._has_begun
            state.is_mission_running = self.is_running
            return state

    def on_begin(self, xml: str) -> None:
        with self.lock:
            self._has_begun = self.is_running = True
            self._state.mission_control_messages.append(TimestampedString(self._get_timestamp(), xml))

    def on_command(self, command: str) -> None:
        with self.lock:
            self.record.add_log_line(logs.COMMANDS, self._get_timestamp(), command)

    def on_error(self, text: str) -> None:
        with self.lock:
            self._state.errors.append(TimestampedString(self._get_timestamp(), text))

    def on_observation(self, text: str) -> None:
        with self.lock:
            state = self._state
            timestamp = self._get_timestamp()
            if self._policies.observations == ObservationsPolicy.LATEST_OBSERVATION_ONLY:
                state.observations.clear()
            state.observations.append(TimestampedString(timestamp, text))
            state.number_of_observations_since_last_state += 1
            self.record.add_log_line(logs.OBSERVATIONS, timestamp, text)

    def on_reward(self, text: str) -> None:
        with self.lock:
            state = self._state
            timestamp = self._get_timestamp()
            values = parse_rewards(text)
            if self._policies.rewards == RewardsPolicy.SUM_REWARDS:
                for previous in state.rewards:
                    add_rewards(values, previous.values)
            if self._policies.rewards != RewardsPolicy.KEEP_ALL_REWARDS:
                state.rewards.clear()
            state.rewards.append(TimestampedReward(timestamp, values))
            state.number_of_rewards_since_last_state += 1
            self.record.add_log_line(logs.REWARDS, timestamp, text)

    def needs_frame(self, producer: FrameProducer) -> bool:
        """Return whether an intermediate frame would be kept. If not, `count_frame` is sufficient."""
        keeps_all = self._policies.video == VideoPolicy.KEEP_ALL_FRAMES
        return keeps_all or self.record.needs_frame(_get_frame_type(producer), self._get_timestamp())

    def count_frame(self) -> None:
        self._state.number_of_video_frames_since_last_state += 1

    def on_frame(self, producer: FrameProducer, frame: VideoFrame) -> None:
        frame_type = _get_frame_type(producer)
        width, height = producer.width, producer.height
        frame = frame._replace(pixels=np.ascontiguousarray(frame.pixels).reshape(height, width, -1))
        pixels = bytearray(frame.pixels.data)
        pose = np.array(frame.pose, np.float32).tolist()  # 32-bit precision, as on the wire
        with self.lock:
            frames = self._state.video_frames
            timestamp = self._get_timestamp()
            if self._policies.video == VideoPolicy.LATEST_FRAME_ONLY:
                frames.clear()
            channels = len(pixels) // (width * height)
            frames.append(
                TimestampedVideoFrame(timestamp, frame_type, width, height, channels, pixels, *pose)
            )
            self.count_frame()
            self.record.add_frame(frame_type, timestamp, frame)

    def on_end(self, xml: str) -> None:
        ending = parse_mission_ended(xml)
        with self.lock:
            if not self._has_begun:  # with the official binding, the script would wait forever
                cause = f"{ending.status} {ending.description}".strip()
                self._failure = MissionException(f"The client aborted the mission before it began: {cause}")
            elif ending.status not in NORMAL_END_STATUSES:
                self.on_error(f"Mission ended abnormally: {ending.description}")
            if ending.rewards:
                self.on_reward(format_rewards(ending.rewards))
            self._state.mission_control_messages.append(TimestampedString(self._get_timestamp(), xml))
            self.record.add_document(logs.MISSION_ENDED, xml)
            self.is_running = False
            self.is_over = True

    def on_failure(self, error: Exception) -> None:
        with self.lock:
            self._failure = error
            self.is_running = False
            self.is_over = True

    def _get_timestamp(self) -> datetime:
        return to_datetime(self.message_time_ns or self._clock.now_ns())


def _get_frame_type(producer: FrameProducer) -> FrameType:
    return FrameType[VIDEO_STREAMS[type(producer)].frame_type]
