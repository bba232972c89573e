"""Seeded generation of Dungeon layouts. Coordinates follow the paper: the outer wall starts at -1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.grid.board import BlockRules, Floor
from blockstep.engine.grid.paths import is_reachable
from blockstep.engine.grid.rng import RngState, random_int
from blockstep.engine.jit.decorators import inlined, kernel, routine

SAND, LAVA, GOAL, DANGER, STONE, WALL, BONUS, START = range(8)  # the block codes of the paper's source code
START_X, START_Z = 4, 1
WALL_LENGTH = 3  # cells per inner wall
MAX_UNCONSTRAINED_ATTEMPTS = 32  # after this many unsolvable layouts, a path to the goal is reserved


class DungeonConfig(NamedTuple):
    """The size and contents of a dungeon. `width` and `height` are in cells and exclude the outer wall."""

    width: int
    height: int
    enemy_count: int
    bonus_count: int
    lava_count: int
    wall_count: int
    max_moves: int


@routine
def get_cell(config: DungeonConfig, x: int, z: int) -> int:
    return (z + 1) * (config.width + 2) + x + 1


@kernel
def generate_layout(
    config: DungeonConfig, rules: BlockRules, seed: int, floor: Floor, enemy_cells: NDArray[np.int32]
) -> None:
    """Fill `floor` with a solvable dungeon, and `enemy_cells` with the positions of its enemies."""
    rng = np.full(1, seed, np.uint64)
    start = get_cell(config, START_X, START_Z)
    goal = get_cell(config, config.width - 1, config.height - 1)
    for attempt in range(MAX_UNCONSTRAINED_ATTEMPTS + 1):
        reserve_path = attempt == MAX_UNCONSTRAINED_ATTEMPTS
        _clear_floor(config, floor)
        floor[start] = START
        floor[goal] = GOAL
        for index in range(config.enemy_count):
            enemy_cells[index] = _add_enemy(config, rng, floor, reserve_path)
        for _ in range(config.wall_count):
            _add_line(config, rng, floor, reserve_path, WALL, WALL_LENGTH)
        for _ in range(config.lava_count):
            _add_line(config, rng, floor, reserve_path, LAVA, 1)
        if is_reachable(config.max_moves, start, goal, floor, config.width + 2, rules):
            break
    for _ in range(config.bonus_count):
        _add_line(config, rng, floor, False, BONUS, 1)


@inlined
def _clear_floor(config: DungeonConfig, floor: Floor) -> None:
    floor[:] = SAND
    floor[: config.width + 2] = WALL
    floor[-(config.width + 2) :] = WALL
    for z in range(config.height):
        floor[get_cell(config, -1, z)] = floor[get_cell(config, config.width, z)] = WALL


@inlined
def _add_enemy(config: DungeonConfig, rng: RngState, floor: Floor, reserve_path: bool) -> int:
    """Place an enemy's 3x3 danger zone where the paper's rule allows it, and return its centre cell."""
    while True:
        x = 1 + random_int(rng, config.width - 2)
        z = 1 + random_int(rng, config.height - 3)
        is_near_start = z <= 3 and 2 <= x <= 5
        if not (is_near_start or (reserve_path and abs(x - START_X) <= 1)):
            break
    for dz in range(-1, 2):
        for dx in range(-1, 2):
            floor[get_cell(config, x + dx, z + dz)] = DANGER
    return get_cell(config, x, z)


@routine
def _add_line(
    config: DungeonConfig, rng: RngState, floor: Floor, reserve_path: bool, block: int, length: int
) -> None:
    """Place up to `length` blocks south or east from a random free cell, stopping at an obstacle."""
    while True:
        x = random_int(rng, config.width)
        z = random_int(rng, config.height)
        if _is_free(config, floor, reserve_path, x, z):
            break
    dx = random_int(rng, 2) if length > 1 else 0
    for _ in range(length):
        if not _is_free(config, floor, reserve_path, x, z):
            return
        floor[get_cell(config, x, z)] = block
        x += dx
        z += 1 - dx


@inlined
def _is_free(config: DungeonConfig, floor: Floor, reserve_path: bool, x: int, z: int) -> bool:
    """Return whether a block can be placed. The reserved path runs south from the start, then east."""
    is_on_path = (x == START_X and z >= START_Z) or (z == config.height - 1 and x >= START_X)
    return bool(floor[get_cell(config, x, z)] == SAND) and not (reserve_path and is_on_path)
