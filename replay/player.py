"""Replay of a recording's commands, on the engine or on a client."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from blockstep.bridge.clients import EMBEDDED, create_client
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.bridge.envs import open_env
from blockstep.engine.version import LEGACY_ENGINE_VERSION
from blockstep.mission_xml.check import require_supported
from blockstep.mission_xml.elements.observations import ObservationFromFullStats, VideoProducer
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.model import Mission
from blockstep.recordings import logs
from blockstep.recordings.episode_recorder import get_step_rewards
from blockstep.recordings.plots.replay_frames import INITIAL_FRAME, RecordingTimeline, ReplayFrame
from blockstep.recordings.reader import Recording
from blockstep.recordings.reconstruction import (
    NotReproducibleError,
    build_engine_worlds,
    build_recorded_task,
    get_reproducible_mission,
)
from blockstep.recordings.steps import read_steps
from blockstep.replay.schedule import CommandSchedule, is_continuous
from blockstep.replay.verification import Difference, compare_continuous, compare_discrete, compare_step
from blockstep.tasks.task import Task

VIEW_SIZE = (640, 480)  # pixels
TICKS_PER_SECOND = 20
DISCRETE_MOVES_PER_SECOND = 6  # slow enough for a viewer to follow


class Replay(ABC):
    """A re-execution of a recording, which is compared with the recording as it runs."""

    comparison: Literal["exact", "tolerant", "none"] = "exact"
    notes: tuple[str, ...] = ()  # the engine's approximations of the mission
    frame_count: int  # yielded by `play_frames`, unless the mission ends early
    latest_frame = INITIAL_FRAME
    difference: Difference | None = None  # the first one; final once `play_frames` is exhausted

    @abstractmethod
    def play_frames(self, with_images: bool = False) -> Iterator[ReplayFrame]:
        """Run the replay and yield its frames. With `with_images`, each has a first-person image."""

    @property
    @abstractmethod
    def mission(self) -> Mission: ...

    @property
    def frames_per_second(self) -> int:
        return TICKS_PER_SECOND if is_continuous(self.mission) else DISCRETE_MOVES_PER_SECOND


def open_replay(recording: Recording, client: str = EMBEDDED) -> Replay:
    """Return a replay of `recording` on `client`. Raise `NotReproducibleError` if none is possible."""
    return TaskReplay(recording, client) if recording.provenance else MalmoReplay(recording, client)


class TaskReplay(Replay):
    """A replay of a blockstep recording, which runs its task with its seed and requires an exact match."""

    def __init__(self, recording: Recording, client: str) -> None:
        assert recording.provenance
        self._recording = recording
        self._provenance = recording.provenance
        self._client = client
        self._task = build_recorded_task(self._provenance.task)
        self.frame_count = self._provenance.step_count + 1
        if client == EMBEDDED and self._task.spec.xml:  # it may have been recorded on a real client
            _require_engine_support(self._task)

    @property
    def mission(self) -> Mission:
        return self._task.mission(self._provenance.seed)

    @property
    def frames_per_second(self) -> int:
        return super().frames_per_second // self._task.ticks_per_step

    def play_frames(self, with_images: bool = False) -> Iterator[ReplayFrame]:
        task = self._task
        commands_by_action = {action: task.commands(action) for action in range(task.action_space.n)}
        action_by_commands = {commands: action for action, commands in commands_by_action.items()}
        q_values = [*(decision.q_values for _, decision in self._recording.decisions()), None]
        # MineRL reports only the sum of the reward dimensions, and engine version 1 recorded only that.
        has_dimensions = self._client == EMBEDDED and (
            self._provenance.engine_version not in (None, LEGACY_ENGINE_VERSION)
        )
        with closing(open_env(task, self._client, VIEW_SIZE if with_images else None)) as env:
            env.reset(seed=self._provenance.seed)
            client_step = reset_step = env.get_client_step()
            self.latest_frame = ReplayFrame.from_reset(reset_step)
            yield replace(self.latest_frame, q_values=q_values[0])
            for step in read_steps(self._recording):
                is_first_step = step.number == 1  # it reports the ending of the mission's first tick
                if client_step.ending and not is_first_step:
                    self._report_difference(
                        Difference(step.number, "ending", "another step", "the mission's end")
                    )
                    return
                if step.commands not in action_by_commands:
                    self._report_difference(
                        Difference(step.number, "command", step.commands, "no such action")
                    )
                    return
                env.step(action_by_commands[step.commands])
                client_step = env.get_client_step()
                self.latest_frame = self.latest_frame.apply_step(client_step, step.number)
                rewards = get_step_rewards(client_step, reset_step if is_first_step else None)
                action_commands = step.decision and commands_by_action.get(step.decision.action)
                self._report_difference(
                    compare_step(step, client_step, rewards if has_dimensions else None, action_commands)
                )
                yield replace(self.latest_frame, q_values=q_values[step.number])
        self._compare_ending(client_step.ending)

    def _compare_ending(self, ending: MissionEnded | None) -> None:
        step_count = self.latest_frame.step
        if step_count != self._provenance.step_count:
            self._report_difference(
                Difference(step_count + 1, "steps", self._provenance.step_count, step_count)
            )
        recorded_status = self._recording.ending and self._recording.ending.status
        replayed_status = ending and ending.status
        if recorded_status != replayed_status:
            self._report_difference(Difference(step_count, "ending", recorded_status, replayed_status))

    def _report_difference(self, difference: Difference | None) -> None:
        self.difference = self.difference or difference


class MalmoReplay(Replay):
    """A replay of a recording without provenance, which sends each command on its original tick."""

    def __init__(self, recording: Recording, client: str) -> None:
        self._client = client
        self._mission = get_reproducible_mission(recording, on_engine=client == EMBEDDED)
        self._timeline = timeline = RecordingTimeline(recording)
        if not next(recording.commands(), None):
            if not _is_idle_episode(recording, timeline):
                raise NotReproducibleError("the recording has no commands")
            timeline.step_times = []  # these were the times of the reward lines
        self._schedule = CommandSchedule(recording, timeline, self._mission)
        self.frame_count = len(self._schedule.batches)
        self._has_rewards = logs.REWARDS in recording.member_names
        if not timeline.trajectory and not timeline.reward_times:
            self.comparison = "none"
        elif is_continuous(self._mission):
            self.comparison = "tolerant"
        if client == EMBEDDED:
            self.notes = tuple(map(str, require_supported(_add_observers(self._mission, with_images=False))))

    @property
    def mission(self) -> Mission:
        return self._mission

    def play_frames(self, with_images: bool = False) -> Iterator[ReplayFrame]:
        frames = []
        # Malmo does not wait for a fall to end, so a command may have been executed in mid-air.
        client = EmbeddedClient(exact_ticks=True) if self._client == EMBEDDED else create_client(self._client)
        with closing(client):
            client_step = client.start(_add_observers(self._schedule.mission, with_images), 0)
            self.latest_frame = INITIAL_FRAME.apply_step(client_step, 0)
            for step, commands, tick_count in self._schedule.batches:
                if not client_step.ending:  # the game also discards commands after the end
                    client_step = client.step(commands, tick_count)
                    self.latest_frame = self.latest_frame.apply_step(client_step, step)
                    yield self.latest_frame
                frames.append(replace(self.latest_frame, step=step, image=None))
        if is_continuous(self._mission):
            self.difference = compare_continuous(
                self._timeline, frames, self._schedule.get_tick, self._has_rewards
            )
        else:
            self.difference = compare_discrete(self._timeline, frames, self._has_rewards)


def _is_idle_episode(recording: Recording, timeline: RecordingTimeline) -> bool:
    """Return whether a recording has no commands because none were sent, as when it ends in its first tick.

    Otherwise the commands were not recorded, or a human controlled the agent.
    """
    has_moved = len({(pose.x, pose.z) for _, pose in timeline.trajectory}) > 1
    is_log_complete = logs.COMMANDS in recording.member_names or len(timeline.trajectory) == 1
    return bool(recording.ending) and is_log_complete and not has_moved


@lru_cache(maxsize=4)  # the recordings of a run have the same mission, which can be large
def _require_engine_support(task: Task) -> None:
    build_engine_worlds(task.mission(0))


def _add_observers(mission: Mission, with_images: bool) -> Mission:
    """Return `mission` with pose observations, and with a first-person video only if `with_images`."""
    replaced_types = VideoProducer | ObservationFromFullStats
    handlers = [handler for handler in mission.agent.handlers if not isinstance(handler, replaced_types)]
    handlers.append(ObservationFromFullStats())
    if with_images:
        handlers.append(VideoProducer(width=VIEW_SIZE[0], height=VIEW_SIZE[1]))
    return mission.with_handlers(handlers)
