"""A top view of a mission's floor, coloured by each block's reward and quit rules."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.voxel.content.blocks import BLOCK_TYPES, describe_block
from blockstep.engine.voxel.world.builder import WorldBuilder
from blockstep.engine.voxel.world.top_view import compute_top_view
from blockstep.mission_xml.elements.common import BlockSpec
from blockstep.mission_xml.elements.quits import AgentQuitFromTouchingBlockType
from blockstep.mission_xml.elements.rewards import RewardForTouchingBlockType
from blockstep.mission_xml.elements.world import FlatWorldGenerator
from blockstep.mission_xml.limits import require_within_limits
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.names import BLOCK_IDS
from blockstep.mission_xml.syntax.layout import iter_elements
from blockstep.mission_xml.syntax.superflat import WORLD_HEIGHT
from blockstep.recordings.logs import RecordedPose

Colour = tuple[int, int, int]

HAZARD_COLOUR = (150, 15, 15)
PENALTY_COLOUR = (150, 95, 15)
BONUS_COLOUR = (15, 115, 25)
GOAL_COLOUR = (0, 230, 230)
_BLANK_FLOOR_COLOUR = (28, 28, 28)
_FLOOR_BRIGHTNESS = 0.14
_WALL_BRIGHTNESS = 0.6

# Distances in blocks.
MAX_MAP_SIDE = 360
_ARENA_SEARCH_RADIUS = 48  # around the path
_PATH_MARGIN = 4  # around a path outside any arena
_POINT_MARGIN = 16  # around a single position outside any arena
_UNDRAWN_OFFSET = 2**20  # to a column that is assumed to be as generated

_GRASS_ID = BLOCK_IDS["grass"]


class Area(NamedTuple):
    """A rectangle of block columns, given by its lowest corner and its size."""

    x: int
    z: int
    width: int
    depth: int

    def contains_cell(self, x: int, z: int) -> bool:
        return 0 <= x - self.x < self.width and 0 <= z - self.z < self.depth

    def with_margin(self, margin: int) -> "Area":
        return Area(self.x - margin, self.z - margin, self.width + 2 * margin, self.depth + 2 * margin)


class FloorPlan:
    """The initial floor of the world that `mission` builds from `seed`. Without a mission, it is blank."""

    def __init__(self, mission: Mission | None = None, seed: int = 0) -> None:
        self._mission = mission
        self.entity_positions: list[tuple[float, float]] = []  # the (x, z) of each drawn mob and item
        if mission:
            require_within_limits(list(iter_elements(mission)))
            self._worlds = WorldBuilder(mission, 1)
            self.entity_positions = [(x, z) for _, (x, _, z) in self._worlds.build_world(0, seed).spawns]

    def get_visible_area(self, path: Sequence[RecordedPose]) -> Area:
        """Return the area that covers `path` and the arena around it. For a long path, cover its start."""
        cells = np.floor([(pose.x, pose.z) for pose in path] or [(0, 0)]).astype(int)
        if np.ptp(cells, axis=0).max() >= MAX_MAP_SIDE - 2 * _PATH_MARGIN:
            cells = cells[:1]
        path_area = _get_bounding_area(cells)
        if self._mission and isinstance(self._mission.generator, FlatWorldGenerator):
            drawn_cells = self._find_drawn_cells(path_area, path)
            if len(drawn_cells):
                return _get_bounding_area(np.concatenate([cells, drawn_cells]))
        return path_area.with_margin(_PATH_MARGIN if len(path) > 1 else _POINT_MARGIN)

    def get_colours(self, area: Area, path: Sequence[RecordedPose]) -> NDArray[np.uint8]:
        """Return the RGB colour of each cell in `area` at the height of `path`, indexed by [z, x]."""
        x, z = np.arange(area.x, area.x + area.width), np.arange(area.z, area.z + area.depth)
        checkerboard = 1 + 0.18 * ((x + z[:, None]) % 2)[..., None]  # makes single cells distinguishable
        if not self._mission:
            return np.asarray(np.array(_BLANK_FLOOR_COLOUR) * checkerboard, np.uint8)
        blocks, heights = self._get_top_view(area, path)
        is_wall = heights >= _get_standing_height(path)
        colours = np.zeros((*blocks.shape, 3))
        for block in np.unique(blocks).tolist():
            mask = blocks == block
            brightness = np.where(
                is_wall[mask, None], _WALL_BRIGHTNESS, _FLOOR_BRIGHTNESS * checkerboard[mask]
            )
            colours[mask] = _get_rule_colour(self._mission, block) or _get_texture_colour(block) * brightness
        return colours.astype(np.uint8)

    def _find_drawn_cells(self, path_area: Area, path: Sequence[RecordedPose]) -> NDArray[np.int64]:
        """Return the (x, z) of the columns near `path_area` that differ from the flat world."""
        max_margin = (MAX_MAP_SIDE - max(path_area.width, path_area.depth)) // 2
        area = path_area.with_margin(max(min(_ARENA_SEARCH_RADIUS, max_margin), _PATH_MARGIN))
        blocks, heights = self._get_top_view(area, path)
        flat_block, flat_height = self._get_top_view(Area(area.x - _UNDRAWN_OFFSET, area.z, 1, 1), path)
        offsets = np.argwhere((blocks != flat_block) | (heights != flat_height))[:, ::-1]
        return np.asarray(offsets + np.array([area.x, area.z]))

    def _get_top_view(
        self, area: Area, path: Sequence[RecordedPose]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return compute_top_view(self._worlds.array[0], *area, _get_standing_height(path) + 1)


def _get_standing_height(path: Sequence[RecordedPose]) -> int:
    """Return the highest y of the agent's feet, ignoring jumps and falls."""
    heights = [pose.y for pose in path if pose.y % 0.5 == 0] or [pose.y for pose in path]
    max_y = WORLD_HEIGHT - 1
    return min(max(math.floor(max(heights, default=max_y)), 0), max_y)


def _get_bounding_area(cells: NDArray[np.int64]) -> Area:
    return Area(*cells.min(axis=0).tolist(), *(np.ptp(cells, axis=0) + 1).tolist())


def _get_texture_colour(block_state: int) -> NDArray[np.int64]:
    block_id = block_state >> 4
    hex_colour = BLOCK_TYPES[block_id].colours[-1 if block_id == _GRASS_ID else 0]
    return np.array(tuple(bytes.fromhex(hex_colour)))


def _get_rule_colour(mission: Mission, block_state: int) -> Colour | None:
    """Return the colour for the effect of touching the block, or None if it has no effect."""
    properties = {key: value.lower() for key, value in describe_block(block_state).items()}

    def is_match(spec: BlockSpec) -> bool:
        accepted = {"type": spec.type, "variant": spec.variant, "colour": spec.colour}
        return all(
            not names or properties.get(key, "") in map(str.lower, names) for key, names in accepted.items()
        )

    reward_handler = mission.find(RewardForTouchingBlockType)
    quit_handler = mission.find(AgentQuitFromTouchingBlockType)
    reward = sum(spec.reward for spec in reward_handler.blocks if is_match(spec)) if reward_handler else 0
    if properties["type"].endswith("lava"):
        return HAZARD_COLOUR
    if quit_handler and any(map(is_match, quit_handler.blocks)):
        return HAZARD_COLOUR if reward < 0 else GOAL_COLOUR
    if reward:
        return BONUS_COLOUR if reward > 0 else PENALTY_COLOUR
    return None
