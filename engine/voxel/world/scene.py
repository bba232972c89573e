"""The results of building a world other than its blocks: the start position, entities and goals."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.voxel.content.mobs import get_entity_template
from blockstep.mission_xml.elements.observations import ObservationFromSubgoalPositionList
from blockstep.mission_xml.elements.quits import AgentQuitFromReachingPosition
from blockstep.mission_xml.elements.world import DrawContainer, DrawEntity, DrawItem

Position = tuple[float, float, float]
Boxes = NDArray[np.int64]  # one row per box, starting with its minimum and maximum corners (inclusive)

_PLAYER_SIZE = (0.6, 1.8)  # width and height, in blocks


class Spawn(NamedTuple):
    """A mob or dropped item that exists at the start of an episode."""

    element: DrawItem | DrawEntity
    position: Position

    @property
    def size(self) -> tuple[float, float]:
        """The width and height of the entity, in blocks."""
        entity = get_entity_template("Item" if isinstance(self.element, DrawItem) else self.element.type)[0]
        return 2 * entity["radius"], entity["height"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Scene:
    """What the world decorators contribute to an episode besides blocks."""

    start: Position | None = None  # overrides the position in the mission's Placement
    spawns: tuple[Spawn, ...] = ()
    containers: tuple[DrawContainer, ...] = ()
    goal: AgentQuitFromReachingPosition | None = None
    subgoals: ObservationFromSubgoalPositionList | None = None
    compass_target: Position | None = None
    # The boxes in which entities were removed. The arrays are not concatenated, so that envs can share them.
    cleared_boxes: tuple[Boxes, ...] = field(default=(), compare=False)

    def is_entity_cleared(
        self, x: float, y: float, z: float, size: tuple[float, float] = _PLAYER_SIZE
    ) -> bool:
        """Return whether drawing this scene removes an existing entity of `size` at a position."""
        return any(overlaps_any_box(boxes, (x, y, z), size) for boxes in self.cleared_boxes)

    def merge_with(self, later: "Scene") -> "Scene":
        """Return the result of drawing `later` on top of this scene."""
        remaining_spawns = (
            spawn
            for spawn in self.spawns
            if not (later.cleared_boxes and later.is_entity_cleared(*spawn.position, spawn.size))
        )
        return Scene(
            start=later.start or self.start,
            spawns=(*remaining_spawns, *later.spawns),
            containers=self.containers + later.containers,
            goal=later.goal or self.goal,
            subgoals=later.subgoals or self.subgoals,
            compass_target=later.compass_target or self.compass_target,
            cleared_boxes=self.cleared_boxes + later.cleared_boxes,
        )


def overlaps_any_box(boxes: Boxes, position: Position, size: tuple[float, float]) -> bool:
    """Return whether an entity of `size` (width, height) with its feet at `position` overlaps any box."""
    x, y, z = position
    width, height = size
    candidates = boxes[(boxes[:, 0] < x + width / 2) & (boxes[:, 3] + 1 > x - width / 2)]
    min_yz, max_yz = (y, z - width / 2), (y + height, z + width / 2)
    return bool(((candidates[:, 1:3] < max_yz) & (candidates[:, 4:6] + 1 > min_yz)).all(axis=1).any())
