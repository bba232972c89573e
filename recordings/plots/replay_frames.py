"""An episode as a sequence of frames, taken from a recording or from a running env."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate

from blockstep.mission_xml.arena import FULL_FLOOR_GRID
from blockstep.recordings.logs import (
    LogEntry,
    Positions,
    RecordedDecision,
    RecordedPose,
    get_entity_positions,
    get_observed_pose,
    sum_dimensions,
)
from blockstep.recordings.reader import Recording
from blockstep.recordings.steps import read_step_starts, read_track
from blockstep.recordings.video import Frame, read_frames
from blockstep.tasks.client import ClientStep


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplayFrame:
    """The state of an episode at one time, for display and for comparison with a replay."""

    step: int  # the number of steps taken so far
    total_reward: float
    pose: RecordedPose | None
    entity_positions: Positions | None = None  # None if the mission does not observe entities
    floor: object = None  # the unvalidated FULL_FLOOR_GRID observation
    q_values: tuple[float, ...] | None = None  # those that select the next action
    image: Frame | None = None

    @staticmethod
    def from_reset(reset_step: ClientStep) -> "ReplayFrame":
        """Return the first frame of an episode. A reset has no reward."""
        return replace(INITIAL_FRAME.apply_step(reset_step, 0), total_reward=0.0)

    def apply_step(self, client_step: ClientStep, step: int) -> "ReplayFrame":
        """Return the next frame. Values that `client_step` lacks, as a last step can, are carried over."""
        observation = client_step.observation
        return ReplayFrame(
            step=step,
            total_reward=self.total_reward + sum_dimensions(client_step.rewards),
            pose=get_observed_pose(observation) or self.pose,
            entity_positions=get_entity_positions(observation) if observation else self.entity_positions,
            floor=observation.get(FULL_FLOOR_GRID, self.floor),
            image=self.image if client_step.frame is None else client_step.frame,
        )


INITIAL_FRAME = ReplayFrame(step=0, total_reward=0.0, pose=None)


class RecordingTimeline:
    """A recording's logs, indexed by time."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.trajectory: list[LogEntry[RecordedPose]] = []
        self._observation_times: list[datetime] = []
        # The entity positions and the floor before the first observation, and then in each observation.
        self._surroundings: list[tuple[Positions | None, object]] = [(None, None)]
        for time, observation in recording.observations():
            if pose := get_observed_pose(observation):
                self.trajectory.append(LogEntry(time, pose))
            self._observation_times.append(time)
            floor = recording.provenance and observation.get(FULL_FLOOR_GRID)
            self._surroundings.append((get_entity_positions(observation), floor))
        self.trajectory = self.trajectory or list(read_track(recording))
        self._trajectory_times = [time for time, _ in self.trajectory]
        starts = read_step_starts(recording)
        self.step_times = [time for time, _ in starts]
        self._q_values = [start.q_values for _, start in starts if isinstance(start, RecordedDecision)]
        reward_entries = list(recording.rewards())
        self.reward_times = [time for time, _ in reward_entries]
        self.cumulative_rewards = [0.0, *accumulate(sum_dimensions(rewards) for _, rewards in reward_entries)]

    def get_frame_at(self, time: datetime) -> ReplayFrame:
        step = bisect_left(self.step_times, time)
        pose_index = max(bisect_right(self._trajectory_times, time) - 1, 0)
        entity_positions, floor = self._surroundings[bisect_right(self._observation_times, time)]
        return ReplayFrame(
            step=step,
            total_reward=self.cumulative_rewards[bisect_right(self.reward_times, time)],
            pose=self.trajectory[pose_index].value if self.trajectory else None,
            entity_positions=entity_positions,
            floor=floor,
            q_values=self._q_values[step] if step < len(self._q_values) else None,
        )

    def iter_frames(self) -> Iterator[ReplayFrame]:
        """Yield a frame for each visible change, and one for the end, for which Malmo has no observation."""
        previous = None
        for time, _ in self.trajectory:
            frame = self.get_frame_at(time)
            if (
                not previous
                or self._q_values
                or (frame.pose, frame.entity_positions) != (previous.pose, previous.entity_positions)
            ):
                previous = frame
                yield frame
        if previous:
            last = replace(previous, step=len(self.step_times), total_reward=self.cumulative_rewards[-1])
            if last != previous:
                yield last

    def iter_video_frames(self) -> Iterator[ReplayFrame]:
        """Yield a frame for each image of the recorded video."""
        times = [time for time, _ in self._recording.frame_poses()]
        for index, image in enumerate(read_frames(self._recording)):
            frame = self.get_frame_at(times[min(index, len(times) - 1)]) if times else INITIAL_FRAME
            yield replace(frame, image=image)
