"""A flood fill of the cells in which a player can stand, and a scan of the blocks around them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.content.blocks import BLOCK_NAMES, BLOCK_TRAITS, LAVA
from blockstep.engine.voxel.world.storage import WORLD_HEIGHT, get_block

MAX_CELL_COUNT = 2**20
MAX_DROP = 22  # blocks; a longer fall is fatal
MAX_SCAN_COUNT = 2**24  # blocks that one scan may read; above this, the positions are subsampled
BLOCK_ID_COUNT = len(BLOCK_NAMES)
NOT_FOUND = -1
# A cell is the position of the player's feet. `parent` indexes the cell from which it was reached.
CELL = np.dtype(
    [("x", "i4"), ("y", "i4"), ("z", "i4"), ("parent", "i4"), ("has_ledge", "?"), ("is_terminal", "?")],
    align=True,
)
# The flag bits of a block state in the flood fill.
_PASSABLE, _FLOOR, _CLIMBABLE, _TERMINAL = 1, 2, 4, 8
_DIRECTIONS = ((0, -1), (0, 1), (1, 0), (-1, 0))

IntArray = NDArray[np.int64]


class Region(NamedTuple):
    """The cells that a player can reach from a start position."""

    cells: NDArray[np.void]  # in breadth-first order
    is_bounded: bool  # the fill never reached the edge of its box

    @property
    def positions(self) -> IntArray:
        return np.column_stack([self.cells[axis] for axis in "xyz"]).astype(np.int64)


def is_door(name: str) -> bool:
    return name.endswith(("door", "gate"))


def find_region(
    storage: Record,
    start: IntArray,
    low: IntArray,
    high: IntArray,
    max_jump_distance: int,
    terminal_names: set[str],
) -> Region:
    """Flood fill from `start`, within the x and z of `low` and `high`.

    A move steps up one block, drops, climbs, swims, or jumps a gap to land up to `max_jump_distance` blocks
    away. The fill does not continue from a cell in lava or in one of the blocks `terminal_names`.
    """
    names = np.repeat(BLOCK_NAMES, 16)
    is_door_state = np.repeat([is_door(name) for name in BLOCK_NAMES], 16)
    flags = (
        _PASSABLE
        * (~BLOCK_TRAITS["solid"] | (BLOCK_TRAITS["top"] <= 0.5) | BLOCK_TRAITS["climbable"] | is_door_state)
        + _FLOOR * (BLOCK_TRAITS["solid"] & (BLOCK_TRAITS["top"] <= 1))
        + _CLIMBABLE * (BLOCK_TRAITS["climbable"] | (BLOCK_TRAITS["liquid"] != 0))
        + _TERMINAL * ((BLOCK_TRAITS["liquid"] == LAVA) | np.isin(names, list(terminal_names)))
    ).astype(np.uint8)
    width, _, length = high - low + 1
    visited = np.zeros((width, length, WORLD_HEIGHT // 8), np.uint8)  # one bit per level
    cells = np.zeros(MAX_CELL_COUNT, CELL)
    cell_count, is_bounded = _flood_fill(storage, flags, visited, cells, start, low, max_jump_distance)
    return Region(cells[:cell_count], is_bounded)


def find_nearest_blocks(storage: Record, positions: IntArray, boxes: IntArray) -> dict[str, int]:
    """Map each block name in `boxes`, which are relative to a position, to the first such position."""
    volume = int(np.maximum(boxes[:, 3:] - boxes[:, :3] + 1, 0).prod(axis=1).sum())
    stride = 1 + len(positions) * volume // MAX_SCAN_COUNT
    first_indices = np.full(BLOCK_ID_COUNT, NOT_FOUND)
    _scan_boxes(
        storage,
        positions,
        stride,
        boxes,
        first_indices,
        np.zeros(BLOCK_ID_COUNT, np.bool_),
        np.zeros(0, np.bool_),
    )
    return {
        BLOCK_NAMES[block_id]: index for block_id, index in enumerate(first_indices.tolist()) if index >= 0
    }


def find_positions_near(storage: Record, positions: IntArray, boxes: IntArray, names: set[str]) -> IntArray:
    """Return the indices of the positions that have one of the blocks `names` in `boxes`."""
    is_target = np.isin(BLOCK_NAMES, list(names))
    is_near = np.zeros(len(positions), np.bool_)
    _scan_boxes(storage, positions, 1, boxes, np.full(BLOCK_ID_COUNT, NOT_FOUND), is_target, is_near)
    return np.flatnonzero(is_near)


@kernel(_nrt=False)
def _scan_boxes(
    storage: Record,
    positions: IntArray,
    stride: int,
    boxes: IntArray,
    first_indices: IntArray,
    is_target: NDArray[np.bool_],
    is_near: NDArray[np.bool_],
) -> None:
    """Scan `boxes` around every `stride`-th position, and fill in `first_indices` and `is_near`."""
    for index in range(0, len(positions), stride):
        x, y, z = positions[index, 0], positions[index, 1], positions[index, 2]
        for box in range(len(boxes)):
            for dy in range(boxes[box, 1], boxes[box, 4] + 1):
                for dz in range(boxes[box, 2], boxes[box, 5] + 1):
                    for dx in range(boxes[box, 0], boxes[box, 3] + 1):
                        block_id = get_block(storage, x + dx, y + dy, z + dz) >> 4
                        if first_indices[block_id] == NOT_FOUND:
                            first_indices[block_id] = index
                        if is_target[block_id]:
                            is_near[index] = True


@kernel(_nrt=False)
def _flood_fill(
    storage: Record,
    flags: NDArray[np.uint8],
    visited: NDArray[np.uint8],
    cells: NDArray[np.void],
    start: IntArray,
    low: IntArray,
    max_jump_distance: int,
) -> tuple[int, bool]:
    """Write the reachable cells to `cells`. Return their count, and whether the region is bounded."""
    start_cell = cells[0]
    level = _find_landing(storage, flags, start[0], start[1], start[2], WORLD_HEIGHT)
    start_cell.x, start_cell.y, start_cell.z = start[0], start[1] if level < 0 else level, start[2]
    start_cell.parent = 0
    index = 0
    count = 1
    is_bounded = True
    while index < count and count + 2 + 4 * max_jump_distance <= len(cells):
        cell = cells[index]
        x, y, z = cell.x + 0, cell.y + 0, cell.z + 0
        feet_flags = flags[get_block(storage, x, y, z)]
        cell.is_terminal = feet_flags & _TERMINAL != 0
        for move in range(0 if cell.is_terminal else 2 + 4 * max_jump_distance):
            if move < 2:  # up or down a ladder, or through water
                next_x, next_y, next_z = x, y + 1 - 2 * move, z
                if not (feet_flags & _CLIMBABLE and _has_clearance(storage, flags, x, next_y, z)):
                    continue
            else:
                dx, dz = _DIRECTIONS[move - 2 & 3]
                distance = (move + 2) >> 2
                next_x, next_z = x + dx * distance, z + dz * distance
                if not _is_gap(storage, flags, x, y, z, dx, dz, distance - 1):
                    continue
                next_y = _find_landing(storage, flags, next_x, y, next_z, MAX_DROP)
                if next_y < 0 and flags[get_block(storage, x, y + 2, z)] & _PASSABLE:
                    next_y = _find_landing(storage, flags, next_x, y + 1, next_z, 0)
                    cell.has_ledge |= next_y >= 0 and distance == 1
            column, row = next_x - low[0], next_z - low[2]
            if not 0 <= next_y < WORLD_HEIGHT:
                continue
            if not (0 <= column < visited.shape[0] and 0 <= row < visited.shape[1]):
                is_bounded = False
            elif not visited[column, row, next_y >> 3] >> (next_y & 7) & 1:
                visited[column, row, next_y >> 3] |= 1 << (next_y & 7)
                new_cell = cells[count]
                new_cell.x, new_cell.y, new_cell.z = next_x, next_y, next_z
                new_cell.parent = index
                count += 1
        index += 1
    return count, is_bounded and index == count


@routine
def _has_clearance(storage: Record, flags: NDArray[np.uint8], x: int, y: int, z: int) -> bool:
    """Return whether both blocks that a player at this position occupies are passable."""
    return bool(flags[get_block(storage, x, y, z)] & flags[get_block(storage, x, y + 1, z)] & _PASSABLE)


@routine
def _find_landing(storage: Record, flags: NDArray[np.uint8], x: int, y: int, z: int, max_drop: int) -> int:
    """Return the level at which a player who enters this cell lands, or NOT_FOUND."""
    for level in range(y, max(y - max_drop, 0) - 1, -1):
        if not _has_clearance(storage, flags, x, level, z):
            break
        feet_flags = flags[get_block(storage, x, level, z)]
        ground_flags = flags[get_block(storage, x, level - 1, z)]
        if feet_flags & (_CLIMBABLE | _FLOOR) or ground_flags & _FLOOR:
            return level
    return NOT_FOUND


@routine
def _is_gap(
    storage: Record, flags: NDArray[np.uint8], x: int, y: int, z: int, dx: int, dz: int, length: int
) -> bool:
    """Return whether the next `length` columns are clear to jump through, and unsafe to walk on."""
    for distance in range(1, length + 1):
        gap_x, gap_z = x + dx * distance, z + dz * distance
        is_terminal = flags[get_block(storage, gap_x, y, gap_z)] & _TERMINAL
        is_walkable = flags[get_block(storage, gap_x, y - 1, gap_z)] & _FLOOR and not is_terminal
        if is_walkable or not _has_clearance(storage, flags, gap_x, y, gap_z):
            return False
    return True
