"""Decides when a mission can reuse the previous world, which avoids a slow rebuild.

Unless `forceReset` is set, the mod keeps its world between missions, including the blocks and entities that
the previous mission left. Reuse is safe only if the next mission's drawing overwrites all of them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blockstep.bridge.drivers.handlers import replace_start
from blockstep.mission_xml import names
from blockstep.mission_xml.elements.world import (
    DrawCuboid,
    DrawEntity,
    DrawingDecorator,
    DrawItem,
    FlatWorldGenerator,
)
from blockstep.mission_xml.extents import BoundingBox, get_bounding_box
from blockstep.mission_xml.model import Mission
from blockstep.utils.caching import cache_last_call

MAX_ARENA_BLOCKS = 2**22
UPRIGHT_MOBS = ("Villager", "Zombie", "Skeleton")  # barrier blocks around the head hold these in place
CUMULATIVE_STATISTICS = (
    *("DistanceTravelled", "TimeAlive", "TotalTime", "Score", "XP"),
    *("MobsKilled", "PlayersKilled", "DamageTaken", "DamageDealt"),
)
_HORIZONTAL_OFFSETS = np.array([(1, 0, 0), (-1, 0, 0), (0, 0, 1), (0, 0, -1)])
_SIDE_EFFECT_FREE_COMMAND = re.compile(
    r"((move|jump)(north|east|south|west)?|(jump)?strafe|jumpmove|turn|look|pitch|camera|crouch|quit"
    r"|forward|back|left|right|sneak|sprint)( .*)?"
    r"|chat /scoreboard teams (add \w+|option \w+ collisionRule never|join \w+ @p)",  # disables collisions
    re.IGNORECASE,
)
_POSITION = r"(-?[0-9]+(?:\.[0-9]+)?) " * 3
_REVERSIBLE_COMMAND = re.compile(  # if its position is in the arena; a cuboid deletes entities too
    rf"chat /setblock {_POSITION}\w+(?: [0-9]+)?"
    rf"|chat /summon \w+ {_POSITION}\{{.*\bNoAI:1b.*"
    rf"|chat /tp @e\[name=\w+\] {_POSITION}[-0-9. ]+"
)


class WorldReusePolicy:
    """Tracks one client's world, and reuses it only if the next mission redraws everything that changed."""

    def __init__(self) -> None:
        # The latest mission and its arena, while the world is still reusable.
        self._reusable: tuple[Mission, BoundingBox] | None = None
        # The statistics that earlier missions accumulated in this world. None until the first observation.
        self._baseline: dict[str, Any] | None = {}

    def prepare_mission(self, mission: Mission) -> Mission:
        """Return the mission to send: `mission` with either `force_reset` set or an explicit inventory."""
        arena = _find_reusable_arena(mission)
        can_reuse = arena is not None and self._can_reuse(mission, arena)
        self._reusable = (mission, arena) if arena else None
        if can_reuse:
            self._baseline = None
            return replace_start(mission, inventory=mission.agent.start.inventory or ())
        self._baseline = {}
        return mission.with_server_handlers(generator=replace(mission.generator, force_reset=True))

    def record_commands(self, commands: Sequence[str]) -> None:
        """Invalidate the world if one of `commands` has an effect that redrawing does not undo."""
        if self._reusable:
            _, arena = self._reusable
            if not all(_is_undone_by_redrawing(command, arena) for command in commands):
                self.invalidate_world()

    def invalidate_world(self) -> None:
        """Force a rebuild of the world for the next mission."""
        self._reusable = None

    def rebase_statistics(self, observation: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return `observation` with its cumulative statistics counted from the start of this mission."""
        if self._baseline is None:
            self._baseline = {key: observation[key] for key in CUMULATIVE_STATISTICS if key in observation}
        if not self._baseline:
            return observation
        rebased = {key: observation[key] - base for key, base in self._baseline.items() if key in observation}
        return {**observation, **rebased}

    def _can_reuse(self, mission: Mission, arena: BoundingBox) -> bool:
        if not self._reusable:
            return False
        previous_mission, previous_arena = self._reusable
        return previous_mission.generator == mission.generator and _contains_points(arena, *previous_arena)


def _is_undone_by_redrawing(command: str, arena: BoundingBox) -> bool:
    if _SIDE_EFFECT_FREE_COMMAND.fullmatch(command):
        return True
    match = _REVERSIBLE_COMMAND.fullmatch(command)
    return bool(match and _contains_points(arena, [float(x) for x in match.groups() if x]))


@cache_last_call
def _find_reusable_arena(mission: Mission) -> BoundingBox | None:
    """Return the box that `mission` fills with cuboids, or None if redrawing it does not reset the mission.

    Redrawing resets the mission if every cell is drawn, no entity can leave the box, and the start does not
    depend on earlier missions.
    """
    shapes = [shape for drawing in mission.find_all(DrawingDecorator) for shape in drawing.objects]
    drawn_boxes = [(shape, box) for shape in shapes if (box := get_bounding_box(shape))]
    if not (drawn_boxes and _has_reproducible_start(mission)):
        return None
    corners = np.array([box for _, box in drawn_boxes]).reshape(-1, 3)
    arena = BoundingBox(tuple(corners.min(axis=0).tolist()), tuple(corners.max(axis=0).tolist()))
    if not 0 < arena.volume <= MAX_ARENA_BLOCKS:
        return None

    is_filled, is_barrier = np.zeros((2, *arena.shape), np.bool_)
    for shape, box in drawn_boxes:
        cells = tuple(
            slice(low - origin, high - origin + 1) for low, high, origin in zip(*box, arena.low, strict=True)
        )
        is_filled[cells] |= isinstance(shape, DrawCuboid)
        is_barrier[cells] = isinstance(shape, DrawCuboid) and shape.type == "barrier"

    def is_confined(spawn: DrawItem | DrawEntity) -> bool:
        if isinstance(spawn, DrawItem) or spawn.type not in names.MOBS:
            return _contains_points(arena, (spawn.x, spawn.y, spawn.z))
        head_neighbours = np.floor([spawn.x, spawn.y + 1, spawn.z]).astype(int) + _HORIZONTAL_OFFSETS
        return (
            spawn.type in UPRIGHT_MOBS
            and _contains_points(arena, *head_neighbours)
            and is_barrier[*(head_neighbours - arena.low).T].all()
        )

    spawns = (shape for shape in shapes if isinstance(shape, DrawItem | DrawEntity))
    return arena if is_filled.all() and all(map(is_confined, spawns)) else None


def _has_reproducible_start(mission: Mission) -> bool:
    conditions = mission.server.initial_conditions
    return (
        isinstance(mission.generator, FlatWorldGenerator)
        and not mission.generator.force_reset
        and mission.find_all(DrawingDecorator) == mission.decorators
        and mission.agent.start.placement is not None
        and conditions.time is not None
        and conditions.time.start_time is not None
        and conditions.weather != "normal"
        and not conditions.allow_spawning
    )


def _contains_points(box: BoundingBox, *points: Sequence[float]) -> bool:
    return all(low <= x < high + 1 for point in points for low, high, x in zip(*box, point, strict=True))
