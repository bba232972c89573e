"""Reconstruction of the task, the mission and the world of a recording."""

from dataclasses import replace
from functools import lru_cache

from blockstep.engine.voxel.world.builder import WorldBuilder
from blockstep.errors import BlockstepError, UsageError
from blockstep.mission_xml.check import require_supported
from blockstep.mission_xml.elements.world import FlatWorldGenerator
from blockstep.mission_xml.messages import MessageError, parse_mission_init
from blockstep.mission_xml.model import Mission, Placement
from blockstep.mission_xml.reader import parse_mission
from blockstep.recordings import logs
from blockstep.recordings.reader import Recording
from blockstep.recordings.steps import read_track
from blockstep.tasks.mission.encoding_migration import derive_released_encoding
from blockstep.tasks.registry import build_task
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Task


class NotReproducibleError(BlockstepError):
    """A recording lacks the information that is needed to rebuild its world."""


def build_recorded_task(spec: TaskSpec) -> Task:
    """Return the task of a recording's `spec`. Raise `NotReproducibleError` if it cannot be built."""
    return _build_task_cached(spec, spec.encoding)


@lru_cache(maxsize=4)  # the recordings of a run have the same task
def _build_task_cached(spec: TaskSpec, encoding: str | None) -> Task:
    """Build the task. `encoding` is a separate cache key, since it does not affect the equality of specs."""
    try:
        if spec.xml and encoding is None:  # use the action list of the release that recorded it
            encoding = derive_released_encoding(spec)
        return build_task(replace(spec, encoding=encoding)).as_minecraft_task()
    except (UsageError, TypeError, AttributeError) as error:  # the options are unvalidated
        raise NotReproducibleError(f"the task cannot be built ({error})") from None


def _parse_recorded_mission(recording: Recording) -> Mission:
    """Return the recorded mission. If it has no Placement, use the first recorded pose as one."""
    if recording.mission_init is None:
        raise NotReproducibleError(f"the recording has no {logs.MISSION_INIT}")
    try:
        init = parse_mission_init(recording.mission_init)
        mission = parse_mission(init.mission_xml)
    except (MessageError, UsageError) as error:
        raise NotReproducibleError(f"the mission cannot be parsed ({error})") from None
    if len(mission.agents) > 1:
        raise NotReproducibleError("the mission has several agents, but only one was recorded")
    first_entry = next(read_track(recording), None)
    if mission.agent.start.placement or recording.provenance or not first_entry:
        return mission
    x, y, z, yaw, pitch = first_entry.value
    placement = Placement(x=x, y=y, z=z, yaw=(yaw or 0) % 360, pitch=pitch or 0)
    return mission.with_agent(start=replace(mission.agent.start, placement=placement))


def get_reproducible_mission(recording: Recording, on_engine: bool = True) -> Mission:
    """Return the recorded mission. Raise `NotReproducibleError` unless it rebuilds the recorded world.

    `on_engine` selects whether the world will be built by the engine or by Minecraft.
    """
    mission = _parse_recorded_mission(recording)
    if recording.provenance:
        return mission
    if on_engine and not isinstance(mission.generator, FlatWorldGenerator):
        raise NotReproducibleError(f"only Minecraft can generate the terrain of {mission.generator.tag}")
    try:
        worlds = build_engine_worlds(mission)
    except NotReproducibleError:
        if on_engine:
            raise
        return mission
    if worlds.depends_on_seed:
        raise NotReproducibleError("the world was generated from a random seed, which Malmo does not record")
    return mission


def build_engine_worlds(mission: Mission) -> WorldBuilder:
    """Return a builder for the worlds of `mission`. Raise `NotReproducibleError` if it is unsupported."""
    try:
        require_supported(mission)
        return WorldBuilder(mission, 1)
    except UsageError as error:
        raise NotReproducibleError(f"the engine cannot run the mission ({error})") from None
