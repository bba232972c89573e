"""Migration: the encoding of an agent in checkpoint formats 1 to 3, which stored none.

Those releases derived it from the mission in document order, with the analysis in this module.
"""

import math
from itertools import product

import msgspec
import numpy as np

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.content.blocks import BLOCK_NAMES, BLOCK_TRAITS, LAVA
from blockstep.engine.voxel.player.commands import COMPASS_DIRECTIONS
from blockstep.engine.voxel.world.builder import WorldBuilder
from blockstep.engine.voxel.world.reachability import is_door
from blockstep.engine.voxel.world.scene import Scene
from blockstep.engine.voxel.world.storage import get_block
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.world import FlatWorldGenerator
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.reader import parse_mission
from blockstep.tasks.mission.analysis import MissionAnalysis
from blockstep.tasks.mission.encoding import derive_encoding
from blockstep.tasks.options import MissionOptions
from blockstep.tasks.spec import TaskSpec

DEFAULT_RADIUS = 16  # blocks from the start to the arena's edge, if nothing is drawn
MAX_RADIUS = 64
LEVELS_BELOW = 3  # blocks from the start to the arena's bottom
ARENA_HEIGHT = 12
COLUMN_LEVELS = range(-2, 3)  # the y offsets from the start at which blocks are inspected
MAX_TYPE_NAMES = 30

ColumnPosition = tuple[int, int]  # (x, z)
Columns = dict[ColumnPosition, dict[int, int]]  # the block state at each of COLUMN_LEVELS


def derive_released_encoding(spec: TaskSpec) -> str:
    """Return, as JSON, the encoding with which an agent was trained on the mission file `spec`."""
    mission = parse_mission(spec.xml or "")
    analysis = _analyse_mission(mission, spec.layout_seed)
    encoding = derive_encoding(mission, analysis, spec.get_options(MissionOptions).observe == "pixels")
    states = tuple(
        msgspec.structs.replace(state, type_names=state.type_names[:MAX_TYPE_NAMES], wraps_pitch=False)
        for state in encoding.states
    )
    return msgspec.structs.replace(encoding, states=states).to_json()


def _analyse_mission(mission: Mission, layout_seed: int | None) -> MissionAnalysis:
    placement = mission.agent.start.placement
    start = (placement.x, placement.y, placement.z) if placement else (0, 0, 0)
    try:
        builder = WorldBuilder(mission, 1)
    except UsageError:  # only a real client can build this world
        x, y, z = map(math.floor, start)
        return MissionAnalysis(
            arena_origin=(x - DEFAULT_RADIUS, y - LEVELS_BELOW, z - DEFAULT_RADIUS),
            arena_size=(2 * DEFAULT_RADIUS + 1, ARENA_HEIGHT, 2 * DEFAULT_RADIUS + 1),
            overflow_digits=0,
            has_arbitrary_coordinates=not placement,
        )
    scene = builder.build_world(0, layout_seed or 0)
    x, y, z = map(math.floor, scene.start or start)
    x_range, z_range = _get_arena_ranges(scene, (x, z))
    columns = {
        position: _read_column(builder.array[0], position, y) for position in product(x_range, z_range)
    }
    block_names = {BLOCK_NAMES[block >> 4] for column in columns.values() for block in column.values()}
    type_names = tuple(sorted(block_names | {spawn.element.type for spawn in scene.spawns}))

    standing_levels = _find_standing_levels(columns)
    walkable = set(standing_levels)
    level_ground = {position for position, level in standing_levels.items() if level == 0}
    layout_varies = builder.depends_on_seed and layout_seed is None
    return MissionAnalysis(
        arena_origin=(x_range.start, y - LEVELS_BELOW, z_range.start),
        arena_size=(len(x_range), ARENA_HEIGHT, len(z_range)),
        overflow_digits=0,
        observable_types=type_names,
        layout_varies=layout_varies,
        has_arbitrary_coordinates=layout_varies and not isinstance(mission.generator, FlatWorldGenerator),
        needs_jumps=bool(walkable - _flood_fill(level_ground, (x, z))),
        needs_gap_jumps=_has_gaps(columns, walkable, _flood_fill(walkable, (x, z))),
        has_doors=any(map(is_door, type_names)),
        has_subgoals=bool(scene.subgoals),
    )


def _get_arena_ranges(scene: Scene, start: ColumnPosition) -> tuple[range, range]:
    """Return the x and z ranges that cover `start` and what is drawn, within MAX_RADIUS."""
    centre = np.array(start)
    if scene.cleared_boxes:
        boxes = np.concatenate(scene.cleared_boxes)
        low = np.clip(boxes[:, [0, 2]].min(axis=0), centre - MAX_RADIUS, centre)
        high = np.clip(boxes[:, [3, 5]].max(axis=0), centre, centre + MAX_RADIUS)
    else:
        low, high = centre - DEFAULT_RADIUS, centre + DEFAULT_RADIUS
    return range(low[0], high[0] + 1), range(low[1], high[1] + 1)


def _read_column(world: Record, position: ColumnPosition, start_y: int) -> dict[int, int]:
    x, z = position
    return {level: get_block(world, x, start_y + level, z) for level in COLUMN_LEVELS}


def _find_standing_levels(columns: Columns) -> dict[ColumnPosition, int]:
    """Return the highest level, within one block of the start's, at which each column can be stood in."""
    is_solid = BLOCK_TRAITS["solid"]
    liquid_types = BLOCK_TRAITS["liquid"]
    levels = {}
    for position, column in columns.items():
        for level in (-1, 0, 1):
            floor, feet, head = column[level - 1], column[level], column[level + 1]
            if is_solid[floor] and not (is_solid[feet] or is_solid[head] or liquid_types[feet] == LAVA):
                levels[position] = level
    return levels


def _flood_fill(positions: set[ColumnPosition], start: ColumnPosition) -> set[ColumnPosition]:
    visited = {start}
    frontier = [start]
    while frontier:
        x, z = frontier.pop()
        neighbours = ({(x + dx, z + dz) for dx, dz in COMPASS_DIRECTIONS.values()} & positions) - visited
        visited |= neighbours
        frontier += neighbours
    return visited


def _has_gaps(columns: Columns, walkable: set[ColumnPosition], reachable: set[ColumnPosition]) -> bool:
    """Return whether a jump over one column leads from a reachable position to an unreachable one."""
    unreachable = walkable - reachable
    return any(
        (x + 2 * dx, z + 2 * dz) in unreachable and not BLOCK_TRAITS["solid"][columns[x + dx, z + dz][1]]
        for x, z in reachable
        for dx, dz in COMPASS_DIRECTIONS.values()
    )
