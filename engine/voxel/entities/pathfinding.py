"""Breadth-first pathfinding for mobs, around walls, pits and lava."""

import math

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record, check_signals, create_record_getter
from blockstep.engine.voxel.content.blocks import LAVA
from blockstep.engine.voxel.records import define_record
from blockstep.engine.voxel.world.storage import get_block, get_block_storage, get_traits

UNREACHABLE = -1  # as a floor level
MAX_DROP_HEIGHT = 3  # blocks
SEARCH_RADIUS = 16  # blocks
_SEARCH_WIDTH = 2 * SEARCH_RADIUS + 1
_CELL_COUNT = _SEARCH_WIDTH**2

# A scratch buffer. A cell is a column of blocks in the square around the mob.
PATH_SEARCH = define_record(
    ("floor_levels", "i2", _CELL_COUNT),
    ("first_steps", "i2", _CELL_COUNT),  # the first cell on the path to each cell
    ("queue", "i2", _CELL_COUNT),
)
_get_path_search = create_record_getter(PATH_SEARCH)


@routine
def find_floor_level(blocks: Record, x: int, y: int, z: int) -> int:
    """Return the y at which a mob stands after entering column (`x`, `z`) from level `y`, or UNREACHABLE."""
    headroom = 0
    for level in range(y + 2, y - MAX_DROP_HEIGHT - 2, -1):
        traits = get_traits(blocks, get_block(blocks, x, level, z))
        if traits.liquid == LAVA and level <= y + 1:
            break
        if traits.top > 0.2 or (traits.liquid and level < y):
            if level <= y + 1:
                return level + 1 if headroom >= 2 and traits.top <= 1 else UNREACHABLE
        else:
            headroom += 1
    return UNREACHABLE


@routine
def find_next_waypoint(world: Record, mob: Record, target: Record) -> tuple[float, float]:
    """Return the (x, z) centre of the next cell on the shortest path from `mob` to the entity `target`.

    If `target` is unreachable, the path leads to the reachable cell that is nearest to it.
    """
    check_signals()  # thousands of mobs may search in one tick
    blocks = get_block_storage(world.pointers.blocks, 0)
    search = _get_path_search(world.pointers.path_search, 0)
    min_x, min_z = math.floor(mob.x) - SEARCH_RADIUS, math.floor(mob.z) - SEARCH_RADIUS
    target_x, target_z = math.floor(target.x) - min_x, math.floor(target.z) - min_z
    for cell in range(_CELL_COUNT):
        search.floor_levels[cell] = UNREACHABLE
    start_cell = best_cell = _CELL_COUNT // 2
    best_distance = math.inf
    search.floor_levels[start_cell] = math.floor(mob.y + 0.5)
    search.first_steps[start_cell] = search.queue[0] = start_cell
    head, tail = 0, 1
    while head < tail and best_distance:
        cell = search.queue[head] + 0
        head += 1
        z, x = cell // _SEARCH_WIDTH, cell % _SEARCH_WIDTH
        distance = abs(target_x - x) + abs(target_z - z)
        if distance < best_distance:
            best_cell = cell
            best_distance = distance
        if max(abs(x - SEARCH_RADIUS), abs(z - SEARCH_RADIUS)) == SEARCH_RADIUS:
            continue
        for dx, dz in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            neighbour = cell + dz * _SEARCH_WIDTH + dx
            if search.floor_levels[neighbour] == UNREACHABLE:
                level = find_floor_level(
                    blocks, min_x + x + dx, search.floor_levels[cell] + 0, min_z + z + dz
                )
                search.floor_levels[neighbour] = level
                if level != UNREACHABLE and tail < _CELL_COUNT:
                    search.first_steps[neighbour] = (
                        neighbour if cell == start_cell else search.first_steps[cell]
                    )
                    search.queue[tail] = neighbour
                    tail += 1
    next_cell = search.first_steps[best_cell]
    return min_x + next_cell % _SEARCH_WIDTH + 0.5, min_z + next_cell // _SEARCH_WIDTH + 0.5
