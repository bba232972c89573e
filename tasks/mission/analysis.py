"""The properties of a mission's world that determine its state encoding and its actions.

The analysis covers only what the agent can reach or observe, so a buried or distant block has no effect.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.observations.observer import get_grid_bounds
from blockstep.engine.voxel.player.commands import CommandParser
from blockstep.engine.voxel.world.builder import WorldBuilder
from blockstep.engine.voxel.world.reachability import (
    IntArray,
    Region,
    find_nearest_blocks,
    find_positions_near,
    find_region,
    is_door,
)
from blockstep.engine.voxel.world.scene import Position, Scene
from blockstep.errors import UsageError
from blockstep.mission_xml.elements import observations, quits, rewards
from blockstep.mission_xml.elements.common import Pos
from blockstep.mission_xml.elements.decorators import BlockChoice, MazeDecorator
from blockstep.mission_xml.elements.world import FlatWorldGenerator
from blockstep.mission_xml.extents import get_bounding_box
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.names import MOBS
from blockstep.mission_xml.success import HAZARD_BLOCKS
from blockstep.mission_xml.syntax.layout import iter_elements
from blockstep.mission_xml.syntax.superflat import WORLD_HEIGHT, parse_superflat

MIN_SEARCH_RADIUS = 24  # blocks from the start
MAX_RADIUS = 256  # blocks from the start, of both the search and the arena
MARGIN = 8  # blocks of open ground around the start and the goals that belong to the arena
LEVELS_BELOW = 3  # the arena extends at least this far below the start
LEVELS_ABOVE = 8  # the arena extends at least this far above the start
MAX_UNNAMED_BLOCKS = 30  # block types that no rule names; the nearest ones get a category
ENTITY_MARGIN = 32  # blocks around the arena in which drawn entities count
# The longest horizontal displacement of one jump, in blocks.
CONTINUOUS_JUMP_DISTANCE = 4
DISCRETE_JUMP_DISTANCE = 2
OVERFLOW_BASE = 16
# Added to a mission whose layout varies, if it has no grid.
DEFAULT_GRID = observations.Grid(name="surroundings", min=Pos(x=-3, y=-1, z=-3), max=Pos(x=3, y=1, z=3))
# The boxes of blocks that a player in a cell can touch, relative to its feet.
_ADJACENT_BOXES = np.array([[0, -1, 0, 0, 2, 0], [-1, 0, 0, 1, 1, 0], [0, 0, -1, 0, 1, 1]])

Vector = tuple[int, int, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class MissionAnalysis:
    """The properties of a mission's first layout. The arena is the box in which each position has a feature.

    Attributes:
        arena_origin: The arena's minimum x, y and z.
        arena_size: The arena's extent along each axis.
        overflow_digits: The number of digits that encode the offset of a position outside the arena.
        observable_types: The names of the blocks, items and mobs that the agent can observe.
        layout_varies: Whether the layout differs between episodes.
        has_arbitrary_coordinates: Whether coordinates are uninformative, as on new terrain in each episode.
        needs_jumps: Whether the arena has a ledge or a gap.
        needs_gap_jumps: Whether part of the arena is reachable only across a gap.
        has_hidden_goal: Whether a goal is reachable only by digging or building, so its path is unknown.
        has_doors: Whether the agent can touch a door.
        has_subgoals: Whether a decorator defines subgoals.
    """

    arena_origin: Vector
    arena_size: Vector
    overflow_digits: int
    observable_types: tuple[str, ...] = ()
    layout_varies: bool = False
    has_arbitrary_coordinates: bool = False
    needs_jumps: bool = True
    needs_gap_jumps: bool = False
    has_hidden_goal: bool = False
    has_doors: bool = False
    has_subgoals: bool = False

    @property
    def has_mobs(self) -> bool:
        return not set(self.observable_types).isdisjoint(MOBS)


class _Arena(NamedTuple):
    origin: Vector
    size: Vector

    def contains_columns(self, cells: IntArray, margin: int = 0) -> NDArray[np.bool_]:
        """Return, for each cell, whether its x and z are within `margin` blocks of the arena."""
        low = np.subtract(self.origin, margin)
        high = np.add(self.origin, self.size) + margin
        return np.asarray(((cells >= low) & (cells < high))[:, ::2].all(axis=1))

    def count_safe_cells(self, region: Region) -> int:
        """Count the cells of `region` that are in the arena and do not end the mission."""
        return int(np.count_nonzero(self.contains_columns(region.positions) & ~region.cells["is_terminal"]))


def analyse_mission(mission: Mission, layout_seed: int | None) -> MissionAnalysis:
    """Analyse the layout of `layout_seed`, or the first layout if it is None."""
    placement = mission.agent.start.placement
    start = _to_cells([(placement.x, placement.y, placement.z) if placement else (0, 0, 0)])[0]
    try:
        builder = WorldBuilder(mission, 1)
    except UsageError:  # only a real client can build this world
        return _analyse_without_world(mission, start)
    scene = builder.build_world(0, layout_seed or 0)
    world = builder.array[0]
    if scene.start:
        start = _to_cells([scene.start])[0]
    layout_varies = builder.depends_on_seed and layout_seed is None
    goals = _to_cells([tuple(start), *_iter_goal_positions(mission, scene)])
    goal_names = _get_goal_blocks(mission)

    # Flood-fill the cells that the agent can reach, with and without jumps across gaps.
    low, high = _get_search_box(mission, scene, start, goals, goal_names)
    terminal_names = _get_block_names(mission, quits.AgentQuitFromTouchingBlockType)
    is_continuous = CommandParser(mission).has_continuous_movement
    jump_distance = CONTINUOUS_JUMP_DISTANCE if is_continuous else DISCRETE_JUMP_DISTANCE
    region = find_region(world, start, low, high, jump_distance, terminal_names)
    region_without_gaps = find_region(world, start, low, high, 1, terminal_names)
    positions = region.positions

    # The arena covers an enclosed region entirely. In an open world it covers the paths to the goals.
    spawn_cells = _to_cells([spawn.position for spawn in scene.spawns])
    goals = np.vstack([goals, spawn_cells[_are_reachable(spawn_cells, positions)]])
    if region.is_bounded:
        arena = _fit_arena(start, np.vstack([goals, positions]))
    else:
        path_cells = positions[_trace_paths(world, region, goals, goal_names)]
        arena = _fit_arena(start, _add_margin(np.vstack([goals, path_cells])))
    is_in_arena = arena.contains_columns(positions)
    needs_gap_jumps = arena.count_safe_cells(region_without_gaps) < arena.count_safe_cells(region)

    adjacent_blocks = find_nearest_blocks(world, positions[is_in_arena], _ADJACENT_BOXES)
    blocks = _find_observable_blocks(mission, world, positions[is_in_arena], adjacent_blocks, layout_varies)
    nearby_spawns = compress(scene.spawns, arena.contains_columns(spawn_cells, ENTITY_MARGIN))
    entities = {spawn.element.type for spawn in nearby_spawns}
    markers = _to_cells(list(_iter_marker_positions(mission, scene)))
    can_reach_markers = _are_reachable(markers, positions).all()
    can_touch_goal_blocks = (goal_names & _get_block_names(mission)) <= adjacent_blocks.keys()
    return MissionAnalysis(
        arena_origin=arena.origin,
        arena_size=arena.size,
        overflow_digits=_count_overflow_digits(start, goals),
        observable_types=tuple(sorted(blocks | entities)),
        layout_varies=layout_varies,
        has_arbitrary_coordinates=layout_varies and not isinstance(mission.generator, FlatWorldGenerator),
        needs_jumps=needs_gap_jumps or bool(region.cells["has_ledge"][is_in_arena].any()),
        needs_gap_jumps=needs_gap_jumps,
        has_hidden_goal=not (can_reach_markers and can_touch_goal_blocks),
        has_doors=any(map(is_door, adjacent_blocks)),
        has_subgoals=bool(scene.subgoals),
    )


def get_observed_grids(mission: Mission, layout_varies: bool) -> tuple[observations.Grid, ...]:
    """Return the grids of a state: the mission's own, or else DEFAULT_GRID if `layout_varies`."""
    if handler := mission.find(observations.ObservationFromGrid):
        return handler.grids
    return (DEFAULT_GRID,) if layout_varies else ()


def _analyse_without_world(mission: Mission, start: IntArray) -> MissionAnalysis:
    goals = _to_cells([tuple(start), *_iter_goal_positions(mission, Scene())])
    arena = _fit_arena(start, _add_margin(goals))
    return MissionAnalysis(
        arena_origin=arena.origin,
        arena_size=arena.size,
        overflow_digits=_count_overflow_digits(start, goals),
        has_arbitrary_coordinates=not mission.agent.start.placement,
    )


def _to_cells(positions: list[Position]) -> IntArray:
    cells: IntArray = np.floor(positions).astype(np.int64).reshape(-1, 3)
    cells[:, 1] = cells[:, 1].clip(0, WORLD_HEIGHT - 1)
    return cells


def _are_reachable(cells: IntArray, positions: IntArray) -> NDArray[np.bool_]:
    """Return, for each cell, whether it is next to or above one of the reachable `positions`."""
    lowest_levels = {(x, z): y for x, y, z in positions[np.argsort(-positions[:, 1])].tolist()}
    offsets = list(product((-1, 0, 1), repeat=2))
    is_reachable = [
        any(lowest_levels.get((x + dx, z + dz), math.inf) <= y + 1 for dx, dz in offsets)
        for x, y, z in cells.tolist()
    ]
    return np.array(is_reachable, np.bool_)


def _iter_marker_positions(mission: Mission, scene: Scene) -> Iterator[Position]:
    for handler in (*mission.agent.handlers, scene.goal):
        if isinstance(handler, rewards.RewardForReachingPosition | quits.AgentQuitFromReachingPosition):
            yield from ((marker.x, marker.y, marker.z) for marker in handler.markers)
        elif isinstance(handler, observations.ObservationFromSubgoalPositionList):
            yield from ((point.x, point.y, point.z) for point in handler.points)


def _iter_goal_positions(mission: Mission, scene: Scene) -> Iterator[Position]:
    """Yield the positions that the rules name, and the corners of mazes."""
    yield from _iter_marker_positions(mission, scene)
    for maze in mission.find_all(MazeDecorator):
        box = maze.size_and_position
        for column, row in ((0, 0), (box.width * box.scale - 1, box.length * box.scale - 1)):
            yield box.x_origin + column, box.y_origin + 1, box.z_origin + row


def _get_block_names(mission: Mission, handler_type: type = object) -> set[str]:
    """Return the block types that the agent's handlers of `handler_type` name."""
    handlers = (handler for handler in mission.agent.handlers if isinstance(handler, handler_type))
    return {name for handler in handlers for spec in getattr(handler, "blocks", ()) for name in spec.type}


def _get_goal_blocks(mission: Mission) -> set[str]:
    """Return the block types that rules name, without hazards and without those that cover a flat world."""
    specs = (spec for handler in mission.agent.handlers for spec in getattr(handler, "items", ()))
    names = _get_block_names(mission) | {name for spec in specs for name in spec.type}
    if isinstance(mission.generator, FlatWorldGenerator):
        names -= {name for name, _ in parse_superflat(mission.generator.generator_string).layers}
    return names - HAZARD_BLOCKS - {"air"}


def _get_search_box(
    mission: Mission, scene: Scene, start: IntArray, goals: IntArray, goal_names: set[str]
) -> tuple[IntArray, IntArray]:
    """Return the corners of the flood fill's box. On a flat world nothing is drawn outside it."""
    points = [
        goals,
        start - MIN_SEARCH_RADIUS,
        start + MIN_SEARCH_RADIUS,
        _to_cells([spawn.position for spawn in scene.spawns]),
    ]
    if isinstance(mission.generator, FlatWorldGenerator):
        points += [corners for boxes in scene.cleared_boxes for corners in (boxes[:, :3], boxes[:, 3:6])]
    else:
        elements = (element for decorator in mission.decorators for element in iter_elements(decorator))
        boxes = (
            get_bounding_box(element) for element in elements if getattr(element, "type", None) in goal_names
        )
        points += [np.array(box) for box in boxes if box]
    low, high = _add_margin(np.vstack(points)).clip(start - MAX_RADIUS, start + MAX_RADIUS)
    return low, high


def _trace_paths(world: Record, region: Region, goals: IntArray, goal_names: set[str]) -> list[int]:
    """Return the indices of the cells on the shortest paths from the start to the goals."""
    positions = region.positions
    indices = {position: index for index, position in enumerate(map(tuple, positions.tolist()))}
    end_indices = [indices.get((x, y + dy, z), 0) for x, y, z in goals.tolist() for dy in (-1, 0, 1)]
    if goal_names:
        end_indices += find_positions_near(world, positions, _ADJACENT_BOXES, goal_names).tolist()
    parents = region.cells["parent"].tolist()
    path_indices = {0}  # the start
    for index in end_indices:
        while index not in path_indices:
            path_indices.add(index)
            index = parents[index]
    return sorted(path_indices)


def _add_margin(cells: IntArray) -> IntArray:
    margin = MARGIN, 0, MARGIN
    return np.array([cells.min(axis=0) - margin, cells.max(axis=0) + margin])


def _fit_arena(start: IntArray, cells: IntArray) -> _Arena:
    """Return the bounding box of `cells`, clipped to within MAX_RADIUS of `start`."""
    cells = np.vstack([cells, start - (0, LEVELS_BELOW, 0), start + (0, LEVELS_ABOVE, 0)])  # noqa: RUF005
    cells = cells.clip(start - MAX_RADIUS, start + MAX_RADIUS)
    x, y, z = cells.min(axis=0).tolist()
    width, height, depth = (np.ptp(cells, axis=0) + 1).tolist()
    return _Arena((x, y, z), (width, height, depth))


def _count_overflow_digits(start: IntArray, goals: IntArray) -> int:
    """Return enough digits to distinguish every position as far away as the farthest goal."""
    distance = max(int(np.abs(goals - start).max()), MAX_RADIUS)
    return math.ceil(math.log2(distance) / math.log2(OVERFLOW_BASE))


def _find_observable_blocks(
    mission: Mission, world: Record, positions: IntArray, adjacent_blocks: dict[str, int], layout_varies: bool
) -> set[str]:
    """Return the nearest block types that the grids, the ray or the inventory can show."""
    bounds = [get_grid_bounds(grid) for grid in get_observed_grids(mission, layout_varies)]
    boxes = np.array(bounds, np.int64).reshape(-1, 7)
    is_relative = boxes[:, 6] != 0
    # Each search maps a block type to the index of the first position from which it is observed.
    searches = [
        find_nearest_blocks(world, positions, boxes[is_relative, :6].copy()),
        find_nearest_blocks(world, np.zeros((1, 3), np.int64), boxes[~is_relative, :6].copy()),
    ]
    has_ray = mission.find(observations.ObservationFromRay)
    if has_ray or mission.find(observations.ObservationFromFullInventory):
        searches.append(adjacent_blocks)
    sorted_matches = sorted((index, name) for search in searches for name, index in search.items())
    names = list(dict.fromkeys(name for _, name in sorted_matches))[:MAX_UNNAMED_BLOCKS]
    if layout_varies:  # another layout of a maze may use any of its materials
        elements = (element for maze in mission.find_all(MazeDecorator) for element in iter_elements(maze))
        names += [name for element in elements if isinstance(element, BlockChoice) for name in element.type]
    return set(names)
