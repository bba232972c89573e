"""Mini-maps for recorded and live episodes, as images and as animations."""

from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import chain

from PIL import Image

from blockstep.errors import BlockstepError, UsageError
from blockstep.recordings.logs import RecordedPose
from blockstep.recordings.plots.floor_plan import FloorPlan
from blockstep.recordings.plots.minimap import MiniMap, render_video
from blockstep.recordings.plots.replay_frames import RecordingTimeline, ReplayFrame
from blockstep.recordings.plots.snake_map import SnakeMap
from blockstep.recordings.reader import Recording
from blockstep.recordings.reconstruction import (
    NotReproducibleError,
    build_recorded_task,
    get_reproducible_mission,
)
from blockstep.recordings.video import Frame
from blockstep.tasks.grid.snake import Snake
from blockstep.tasks.task import Task

MAX_ANIMATION_FRAMES = 600  # a longer episode is subsampled


def create_recording_minimap(recording: Recording, timeline: RecordingTimeline) -> MiniMap:
    """Return an empty mini-map for `recording`. Its floor is blank if the world cannot be reproduced."""
    provenance = recording.provenance
    floor_plan = FloorPlan()
    task = None
    with suppress(NotReproducibleError, UsageError):
        layout_seed = provenance.task.get_layout_seed(provenance.seed) if provenance else 0
        floor_plan = FloorPlan(get_reproducible_mission(recording), layout_seed)
        task = build_recorded_task(provenance.task) if provenance else None
    return _create_minimap(task, floor_plan, [pose for _, pose in timeline.trajectory])


def create_live_minimap(task: Task, seed: int, first_frame: ReplayFrame) -> MiniMap:
    """Return an empty mini-map for an episode that is about to start."""
    floor_plan = FloorPlan()
    with suppress(UsageError):  # the engine cannot build this world
        floor_plan = FloorPlan(task.mission(seed), task.spec.get_layout_seed(seed))
    return _create_minimap(task, floor_plan, [first_frame.pose] if first_frame.pose else [])


def get_active_commands(task: Task) -> list[list[str]]:
    """Return each action's commands, without those that only release a control."""
    return [
        [command for command in commands if command.split()[1:] != ["0"] or "setYaw" in command]
        for commands in map(task.commands, range(task.action_space.n))
    ]


def draw_image(recording: Recording, suffix: str = ".png") -> bytes:
    """Return the mini-map of the whole episode, encoded in the image format for `suffix`."""
    timeline = _read_timeline_with_trajectory(recording)
    minimap = create_recording_minimap(recording, timeline)
    for frame in timeline.iter_frames():
        minimap.add_frame(frame)
    file = BytesIO()
    Image.fromarray(minimap.render()).save(file, Image.registered_extensions()[suffix])
    return file.getvalue()


def draw_animation(recording: Recording) -> Iterator[Frame]:
    """Return up to about `MAX_ANIMATION_FRAMES` images of the mini-map over the episode."""
    timeline = _read_timeline_with_trajectory(recording)
    frames = list(timeline.iter_frames())
    minimap = create_recording_minimap(recording, timeline)
    return render_video(minimap, frames, every=1 + len(frames) // MAX_ANIMATION_FRAMES)


def draw_recorded_video(recording: Recording) -> Iterator[Frame] | None:
    """Return the recorded video beside the mini-map, or the mini-map alone, or None if neither exists."""
    timeline = RecordingTimeline(recording)
    frames = timeline.iter_video_frames()
    if first_frame := next(frames, None):
        return render_video(create_recording_minimap(recording, timeline), chain([first_frame], frames))
    return draw_animation(recording) if timeline.trajectory else None


def _create_minimap(task: Task | None, floor_plan: FloorPlan, path: list[RecordedPose]) -> MiniMap:
    if isinstance(task, Snake) and task.config.grows:
        return SnakeMap(task, floor_plan, path, _get_action_names(task))
    return MiniMap(floor_plan, path, _get_action_names(task) if task else ())


def _read_timeline_with_trajectory(recording: Recording) -> RecordingTimeline:
    if (timeline := RecordingTimeline(recording)).trajectory:
        return timeline
    if recording.problems:
        raise BlockstepError(recording.error_message)
    raise UsageError(
        f"{recording.path} has no positions. Record with ObservationFromFullStats, or with video."
    )


def _get_action_names(task: Task) -> list[str]:
    return [
        "+".join(command.removesuffix(" 1") for command in commands) or "wait"
        for commands in get_active_commands(task)
    ]
