"""Seeded generation of the dojo thesis' rooms: the map, then the agent, the diamonds and the zombies.

The floor has a wall margin as wide as the view radius, so a view never extends beyond the array.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.grid.board import DIRECTION_COUNT, WEST, Floor, get_neighbour
from blockstep.engine.grid.rng import RngState, random_int
from blockstep.engine.jit.decorators import inlined, kernel, routine

# The digits of a map file. Each block has its own bit, so a shift and a mask extract a channel.
FREE, WALL, LAVA, DIAMOND = 0, 1, 2, 4
BLOCKING = WALL | LAVA
SYMMETRY_COUNT = 8
MIN_OBSTACLE_PERCENT, MAX_OBSTACLE_PERCENT = 10, 22  # of the cells of a generated map
MAX_SEGMENT_LENGTH = 6  # cells
# 1 / probability of each obstacle variant.
BORDER_INVERSE_PROBABILITY = 6
BEND_INVERSE_PROBABILITY = 2
WIDE_INVERSE_PROBABILITY = 3

_FLIP_X, _FLIP_Z, _TRANSPOSE = 1, 2, 4  # the bits of a symmetry

Cells = NDArray[np.int32]
Maps = NDArray[np.uint8]  # [map, z, x]; smaller maps are padded at the bottom and right
MapSizes = NDArray[np.int64]  # one (width, height) row per map


class RoomConfig(NamedTuple):
    """The size, contents and rules of a room. Flags are integers, so that all fields have one type."""

    width: int  # cells; with maps, the width of the largest map
    height: int
    view_radius: int  # cells
    has_obstacles: int
    flips_maps: int
    diamond_count: int
    zombie_count: int
    all_chase: int  # whether every zombie chases the agent, instead of only the first
    rewards_exploration: int
    max_moves: int


@routine
def get_row_length(config: RoomConfig) -> int:
    return config.width + 2 * config.view_radius


@routine
def _get_cell(config: RoomConfig, x: int, z: int) -> int:
    return (z + config.view_radius) * get_row_length(config) + x + config.view_radius


@kernel(_nrt=False)
def generate_layout(
    config: RoomConfig, maps: Maps, map_sizes: MapSizes, rng: RngState, floor: Floor, zombies: Cells
) -> int:
    """Fill `floor` and `zombies`, and return the agent's start cell. No two objects share a cell."""
    floor[:] = WALL
    if len(maps):
        _copy_map(config, maps, map_sizes, rng, floor)
    else:
        for z in range(config.height):
            row_start = _get_cell(config, 0, z)
            floor[row_start : row_start + config.width] = FREE
        if config.has_obstacles:
            _add_obstacles(config, rng, floor)
    # Temporary walls reserve the cells of the agent and the zombies.
    start_cell = _occupy_free_cell(config, rng, floor, WALL)
    for _ in range(config.diamond_count):
        _occupy_free_cell(config, rng, floor, DIAMOND)
    for index in range(config.zombie_count):
        zombies[index] = _occupy_free_cell(config, rng, floor, WALL)
    floor[start_cell] = FREE
    for cell in zombies:
        floor[cell] = FREE
    return start_cell


@inlined
def _occupy_free_cell(config: RoomConfig, rng: RngState, floor: Floor, block: int) -> int:
    """Place `block` in a random free cell, and return that cell."""
    while True:
        cell = _get_cell(config, random_int(rng, config.width), random_int(rng, config.height))
        if floor[cell] == FREE:
            floor[cell] = block
            return cell


@inlined
def _copy_map(config: RoomConfig, maps: Maps, map_sizes: MapSizes, rng: RngState, floor: Floor) -> None:
    """Copy a random map to `floor`, under a random symmetry if `config.flips_maps`."""
    map_index = random_int(rng, len(maps))
    width, height = map_sizes[map_index, 0], map_sizes[map_index, 1]
    symmetry = random_int(rng, SYMMETRY_COUNT) if config.flips_maps else 0
    for z in range(height):
        for x in range(width):
            u = width - 1 - x if symmetry & _FLIP_X else x
            v = height - 1 - z if symmetry & _FLIP_Z else z
            cell = _get_cell(config, v, u) if symmetry & _TRANSPOSE else _get_cell(config, u, v)
            floor[cell] = maps[map_index, z, x]


@routine
def _add_obstacles(config: RoomConfig, rng: RngState, floor: Floor) -> None:
    """Add straight, bent and double-width segments of wall or lava, and sometimes lava along the border."""
    area = config.width * config.height
    row_length = get_row_length(config)
    percent = MIN_OBSTACLE_PERCENT + random_int(rng, MAX_OBSTACLE_PERCENT - MIN_OBSTACLE_PERCENT + 1)
    target_count = area * percent // 100
    remaining_count = min(target_count, area - 1 - config.diamond_count - config.zombie_count)
    for _ in range(target_count):  # enough attempts, since nearly every obstacle has several cells
        if remaining_count <= 0:
            return
        x = random_int(rng, config.width)
        z = random_int(rng, config.height)
        direction = random_int(rng, DIRECTION_COUNT)
        if random_int(rng, BORDER_INVERSE_PROBABILITY) == 0:
            side = random_int(rng, 2)
            if direction < WEST:
                x = side * (config.width - 1)
            else:
                z = side * (config.height - 1)
            remaining_count -= _add_segment(
                floor, row_length, _get_cell(config, x, z), direction, LAVA, remaining_count
            )
            continue
        cell = _get_cell(config, x, z)
        block = WALL if random_int(rng, 2) else LAVA
        perpendicular = (direction ^ 2) ^ random_int(rng, 2)
        length = 2 + random_int(rng, MAX_SEGMENT_LENGTH - 1 if block == WALL else MAX_SEGMENT_LENGTH // 2)
        remaining_count -= _add_segment(
            floor, row_length, cell, direction, block, min(remaining_count, length)
        )
        neighbour = get_neighbour(cell, perpendicular, row_length)
        if random_int(rng, WIDE_INVERSE_PROBABILITY) == 0:
            length = 2 + random_int(rng, 2)
            remaining_count -= _add_segment(
                floor, row_length, neighbour, direction, block, min(remaining_count, length)
            )
        elif random_int(rng, BEND_INVERSE_PROBABILITY) == 0:
            length = 1 + random_int(rng, 3)
            remaining_count -= _add_segment(
                floor, row_length, neighbour, perpendicular, block, min(remaining_count, length)
            )


@inlined
def _add_segment(floor: Floor, row_length: int, cell: int, direction: int, block: int, length: int) -> int:
    """Place up to `length` blocks in a line, stopping at an obstacle or a chokepoint. Return the count."""
    for placed_count in range(length):
        if floor[cell] != FREE or _is_chokepoint(floor, row_length, cell):
            return placed_count
        floor[cell] = block
        cell = get_neighbour(cell, direction, row_length)
    return length


@inlined
def _is_chokepoint(floor: Floor, row_length: int, cell: int) -> bool:
    """Return whether blocking `cell` would disconnect its free neighbours within its 3x3 neighbourhood."""
    north, south = floor[cell - row_length] == FREE, floor[cell + row_length] == FREE
    west, east = floor[cell - 1] == FREE, floor[cell + 1] == FREE
    connected_pair_count = (
        int(north & west & (floor[cell - row_length - 1] == FREE))
        + int(north & east & (floor[cell - row_length + 1] == FREE))
        + int(south & west & (floor[cell + row_length - 1] == FREE))
        + int(south & east & (floor[cell + row_length + 1] == FREE))
    )
    return int(north) + int(south) + int(west) + int(east) - connected_pair_count > 1
