"""Alignment of a recording's separate logs into steps, by timestamp."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Generic

from blockstep.recordings.logs import (
    LogEntry,
    RecordedDecision,
    RecordedPose,
    Rewards,
    Value,
    get_observed_pose,
    sum_dimensions,
)
from blockstep.recordings.reader import Recording

_MAX_TIME = datetime.max.replace(tzinfo=UTC)
_POSE_SEARCH_LENGTH = 100  # observations; a mission's first few lack the server's statistics


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordedStep:
    """The commands of one step, and everything that was received before the next step's commands."""

    number: int  # starts at 1
    time: datetime
    commands: tuple[str, ...]
    reward_lines: tuple[Rewards, ...]
    observation: Mapping[str, Any]  # the latest at the end of the step
    pose: RecordedPose | None  # the latest at the end of the step
    has_new_pose: bool  # whether `pose` was received during this step
    decision: RecordedDecision | None

    @property
    def reward(self) -> float:
        """The step's reward, summed over all dimensions."""
        return sum(map(sum_dimensions, self.reward_lines), 0.0)

    @property
    def total_rewards(self) -> Rewards:
        """The step's reward in each dimension."""
        dimensions = {dimension for line in self.reward_lines for dimension in line}
        return {
            dimension: sum(line.get(dimension, 0.0) for line in self.reward_lines) for dimension in dimensions
        }


def read_steps(recording: Recording) -> Iterator[RecordedStep]:
    """Yield the `recording.steps` steps. The first one includes any rewards that precede it."""
    starts = read_step_starts(recording)
    end_times = [*(time for time, _ in starts[1:]), _MAX_TIME]
    command_log = _LogCursor(recording.commands())
    reward_log = _LogCursor(recording.rewards())
    observation_log = _LogCursor(recording.observations())
    frame_log = _LogCursor(recording.frame_poses())
    observation: Mapping[str, Any] = {}
    pose = None
    observations_have_poses = False
    for number, ((start_time, start), end_time) in enumerate(zip(starts, end_times, strict=False), 1):
        has_new_pose = False
        for time, observation in observation_log.read_until(end_time):
            if new_pose := get_observed_pose(observation):
                pose = new_pose
                has_new_pose = time > start_time
                observations_have_poses = True
        for time, new_pose in frame_log.read_until(end_time):
            if new_pose and not observations_have_poses:
                pose = new_pose
                has_new_pose = time > start_time
        if isinstance(start, RecordedDecision):
            commands = tuple(command for _, command in command_log.read_until(end_time, inclusive=False))
        else:
            commands = (start,) if isinstance(start, str) else ()
        if isinstance(start, dict):
            reward_lines: tuple[Rewards, ...] = (start,)
        else:
            reward_lines = tuple(rewards for _, rewards in reward_log.read_until(end_time))
        yield RecordedStep(
            number=number,
            time=start_time,
            commands=commands,
            reward_lines=reward_lines,
            observation=observation,
            pose=pose,
            has_new_pose=has_new_pose,
            decision=start if isinstance(start, RecordedDecision) else None,
        )


def read_step_starts(recording: Recording) -> Sequence[tuple[datetime, RecordedDecision | str | Rewards]]:
    """Return the log with one entry per step: the decisions, or else the commands, or else the rewards."""
    if recording.provenance:
        return list(recording.decisions())
    return list(recording.commands()) or list(recording.rewards())


def read_track(recording: Recording) -> Iterator[LogEntry[RecordedPose]]:
    """Yield every pose, from the observations if they have poses, and otherwise from the frame index."""
    first_observations = islice(recording.observations(), _POSE_SEARCH_LENGTH)
    if any(get_observed_pose(observation) for _, observation in first_observations):
        poses = ((time, get_observed_pose(observation)) for time, observation in recording.observations())
    else:
        poses = ((time, pose) for time, pose in recording.frame_poses())
    return (LogEntry(time, pose) for time, pose in poses if pose)


class _LogCursor(Generic[Value]):
    def __init__(self, entries: Iterable[LogEntry[Value]]) -> None:
        self._entries = iter(entries)
        self._next = next(self._entries, None)

    def read_until(self, end_time: datetime, inclusive: bool = True) -> Iterator[LogEntry[Value]]:
        """Yield the unread entries up to `end_time`.

        A reply with the same timestamp as the next command precedes it, since the agent waited for the reply.
        """
        while self._next and (self._next.time < end_time or (inclusive and self._next.time == end_time)):
            yield self._next
            self._next = next(self._entries, None)
