"""Comparison of a replay with its recording, to find their first difference."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from blockstep.recordings.logs import RecordedPose, Rewards, get_observed_pose, sum_dimensions
from blockstep.recordings.plots.replay_frames import RecordingTimeline, ReplayFrame
from blockstep.recordings.steps import RecordedStep
from blockstep.tasks.client import ClientStep

MAX_REPLY_LAG = timedelta(seconds=0.5)  # of Minecraft's observations and rewards after a command
MAX_SERVER_LAG = timedelta(seconds=0.1)  # this is many ticks if MsPerTick is small
# Tolerances for continuous missions.
TICK_TOLERANCE = 6  # in each direction
POSITION_TOLERANCE = 1.0  # blocks
DRIFT_TOLERANCE = 0.01  # a fraction of the distance travelled, added to POSITION_TOLERANCE

_ROUNDING_TOLERANCE = 1e-5  # Malmo writes a final reward and a frame's pose with six digits
_SUM_TOLERANCE = 1e-12  # the order of summing the dimensions affects the last digit


@dataclass(frozen=True, slots=True)
class Difference:
    """A quantity whose replayed value differs from the recorded one."""

    step: int  # starts at 1; 0 is the initial state
    quantity: str
    recorded: object
    replayed: object

    def __str__(self) -> str:
        return f"step {self.step}: {self.quantity}: recorded {self.recorded}, replayed {self.replayed}"

    def to_json(self) -> dict[str, object]:
        return {
            "step": self.step,
            "what": self.quantity,
            "recorded": self.recorded,
            "replayed": self.replayed,
        }


def compare_step(
    step: RecordedStep,
    client_step: ClientStep,
    rewards: Rewards | None,
    action_commands: tuple[str, ...] | None,
) -> Difference | None:
    """Compare one `step` of a blockstep recording with the replayed `client_step`.

    `rewards` are the replayed rewards by dimension; if it is None, only the sums are compared.
    `action_commands` are the commands that the task assigns to the recorded action.
    """
    pose = get_observed_pose(client_step.observation)
    if step.has_new_pose and step.pose and pose:
        for quantity, recorded, replayed in (
            ("position", step.pose[:3], pose[:3]),
            ("view", step.pose[3:], pose[3:]),
        ):
            if recorded != replayed and None not in (*recorded, *replayed):  # grid kernels report no view
                return Difference(step.number, quantity, recorded, replayed)
    reward = sum_dimensions(client_step.rewards)
    if not math.isclose(step.reward, reward, rel_tol=_SUM_TOLERANCE, abs_tol=_SUM_TOLERANCE):
        return Difference(step.number, "reward", step.reward, reward)
    if rewards is not None:
        recorded_rewards = step.total_rewards
        for dimension in sorted({*recorded_rewards, *rewards}):
            recorded_reward = recorded_rewards.get(dimension, 0.0)
            replayed_reward = rewards.get(dimension, 0.0)
            if recorded_reward != replayed_reward:
                quantity = f"reward {dimension}" if dimension else "reward"
                return Difference(step.number, quantity, recorded_reward, replayed_reward)
    if step.commands != action_commands:
        return Difference(step.number, "command", step.commands, action_commands)
    return None


def compare_discrete(
    timeline: RecordingTimeline, frames: Sequence[ReplayFrame], with_rewards: bool
) -> Difference | None:
    """Compare a discrete Malmo recording with its replay. Values must be equal, but may be recorded late.

    `frames` has the replay's initial frame, and then one frame per command.
    """
    return _get_earliest(
        _compare_discrete_positions(timeline, frames),
        _compare_discrete_rewards(timeline, frames) if with_rewards else None,
    )


def compare_continuous(
    timeline: RecordingTimeline,
    frames: Sequence[ReplayFrame],
    get_tick: Callable[[datetime], int],
    with_rewards: bool,
) -> Difference | None:
    """Compare a continuous Malmo recording with its replay, whose `frames` are one per tick."""

    def get_nearby_frames(time: datetime) -> Sequence[ReplayFrame]:
        first_tick = min(get_tick(time - MAX_SERVER_LAG), len(frames) - 1)
        last_tick = min(get_tick(time), len(frames) - 1)
        return frames[max(first_tick - TICK_TOLERANCE, 0) : last_tick + TICK_TOLERANCE + 1]

    def compare_positions() -> Difference | None:
        distance_travelled = 0.0
        for (_, previous_pose), (time, pose) in pairwise([*timeline.trajectory[:1], *timeline.trajectory]):
            distance_travelled += math.dist(previous_pose[:3], pose[:3])
            if positions := [frame.pose[:3] for frame in get_nearby_frames(time) if frame.pose]:
                error, nearest = min((math.dist(position, pose[:3]), position) for position in positions)
                if error > POSITION_TOLERANCE + DRIFT_TOLERANCE * distance_travelled:
                    return Difference(timeline.get_frame_at(time).step, "position", pose[:3], nearest)
        return None

    def compare_rewards() -> Difference | None:
        for time, recorded in zip(timeline.reward_times, timeline.cumulative_rewards[1:], strict=True):
            totals = [frame.total_reward for frame in get_nearby_frames(time)]
            if not min(totals) <= recorded <= max(totals) and not _is_close_to_any(recorded, totals):
                step = timeline.get_frame_at(time).step
                return Difference(step, "total reward", recorded, totals[len(totals) // 2])
        final_total = timeline.cumulative_rewards[-1]
        if not _is_close_to_any(final_total, [frame.total_reward for frame in frames[-TICK_TOLERANCE:]]):
            return Difference(frames[-1].step, "total reward", final_total, frames[-1].total_reward)
        return None

    return _get_earliest(compare_positions(), compare_rewards() if with_rewards else None)


def _compare_discrete_positions(
    timeline: RecordingTimeline, frames: Sequence[ReplayFrame]
) -> Difference | None:
    matched_step = 0  # the earliest step that matches the previous observation
    for time, pose in timeline.trajectory:
        max_step = bisect_right(timeline.step_times, time)
        min_step = max(matched_step, bisect_left(timeline.step_times, time - MAX_REPLY_LAG))
        matching_steps = (
            step for step in range(min_step, max_step + 1) if _is_same_pose(pose, frames[step].pose)
        )
        if (next_matched_step := next(matching_steps, None)) is not None:
            matched_step = next_matched_step
            continue
        # Report the first step that moved the replay away from the last matching pose.
        matched_pose = frames[matched_step].pose
        moved_steps = (
            step
            for step in range(matched_step, max_step + 1)
            if matched_pose and not _is_same_pose(matched_pose, frames[step].pose)
        )
        wrong_step = min(next(moved_steps, max_step), bisect_left(timeline.step_times, time))
        replayed_pose = frames[wrong_step].pose
        return Difference(wrong_step, "position", pose[:4], replayed_pose and replayed_pose[:4])
    return None


def _compare_discrete_rewards(
    timeline: RecordingTimeline, frames: Sequence[ReplayFrame]
) -> Difference | None:
    if not timeline.step_times:
        recorded, replayed = timeline.cumulative_rewards[-1], frames[0].total_reward
        return None if _is_close(recorded, replayed) else Difference(0, "total reward", recorded, replayed)
    replayed_totals = [frame.total_reward for frame in frames[1:]]
    replayed_rewards = [after - before for before, after in pairwise([0.0, *replayed_totals])]
    recorded_rewards = [after - before for before, after in pairwise(timeline.cumulative_rewards)]
    if len(recorded_rewards) != len(replayed_rewards) or not all(replayed_rewards):
        has_time_rewards = len(recorded_rewards) > len(replayed_rewards)
        return _compare_delayed_totals(timeline, replayed_totals, has_time_rewards)
    # There is one reward line per command, so lag is irrelevant.
    for step, (recorded, replayed) in enumerate(zip(recorded_rewards, replayed_rewards, strict=True), 1):
        if not _is_close(recorded, replayed):
            return Difference(step, "reward", recorded, replayed)
    return None


def _compare_delayed_totals(
    timeline: RecordingTimeline, replayed_totals: Sequence[float], has_time_rewards: bool
) -> Difference | None:
    """Compare the total reward after each step. The recorded total may be up to `MAX_REPLY_LAG` late."""
    times = timeline.step_times
    recorded_totals = [timeline.get_frame_at(time).total_reward for time in times[1:]]
    recorded_totals.append(timeline.cumulative_rewards[-1])
    first_mismatch = None  # the first step since the totals were last equal
    for step, (recorded, replayed) in enumerate(zip(recorded_totals, replayed_totals, strict=True), 1):
        if _is_close(recorded, replayed):
            first_mismatch = None
            continue
        first_mismatch = first_mismatch or step
        index = first_mismatch - 1
        if step < len(recorded_totals):
            if times[step] - times[index] <= MAX_REPLY_LAG:
                continue
            recent = replayed_totals[bisect_left(times, times[step] - MAX_REPLY_LAG) - 1 : step]
            # Time rewards arrive between commands, so a late total can lie between those of two steps.
            is_between = has_time_rewards and min(recent, default=0) < recorded < max(recent, default=0)
            if is_between or _is_close_to_any(recorded, recent):
                continue
        return Difference(first_mismatch, "total reward", recorded_totals[index], replayed_totals[index])
    return None


def _is_same_pose(recorded: RecordedPose, replayed: RecordedPose | None) -> bool:
    """Compare position and yaw. Ignore y during a fall, which continues in real time between commands."""
    if replayed is None:
        return True
    yaw_error = 0.0
    if recorded.yaw is not None and replayed.yaw is not None:
        yaw_error = math.remainder(recorded.yaw - replayed.yaw, 360)
    is_on_ground = recorded.y % 1 == replayed.y % 1 == 0
    return (
        _is_close(recorded.x, replayed.x)
        and _is_close(recorded.z, replayed.z)
        and (not is_on_ground or recorded.y == replayed.y)
        and _is_close(360 + yaw_error, 360)  # the tolerance is relative to a full turn
    )


def _is_close(recorded: float, replayed: float) -> bool:
    return math.isclose(recorded, replayed, rel_tol=_ROUNDING_TOLERANCE, abs_tol=_ROUNDING_TOLERANCE)


def _is_close_to_any(recorded: float, candidates: Sequence[float]) -> bool:
    return any(_is_close(recorded, candidate) for candidate in candidates)


def _get_earliest(*differences: Difference | None) -> Difference | None:
    return min(filter(None, differences), key=lambda difference: difference.step, default=None)
