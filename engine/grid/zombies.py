"""The zombies of the dojo thesis: the first chases the agent with A*, and the others move randomly."""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.grid.board import DIRECTION_COUNT, Floor, get_neighbour
from blockstep.engine.grid.rng import RngState, random_int
from blockstep.engine.grid.room_layout import BLOCKING, Cells
from blockstep.engine.jit.decorators import inlined, kernel, routine

CHASE_PERIOD, WANDER_PERIOD = 3, 2  # agent moves per zombie move
MAX_EXPANSIONS = 300  # a search fails after expanding this many nodes
# (dx, dz), in tie-breaking order
NEIGHBOUR_OFFSETS = ((0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (1, 1), (-1, 1), (1, -1))
NO_PATH = -1
OCCUPIED, VISITED = 8, 16  # flag bits that are set on the floor only during `move_zombies`

_MAX_NODES = 4096  # more than a search can queue. A node's priority is `cost * _MAX_NODES + index`
_EXPANDED = 2**62  # the priority of a node that has been expanded
SCRATCH_SHAPE = (4, _MAX_NODES)
Scratch = NDArray[np.int64]  # rows: each node's priority, cell, path length and first cell of its path


@inlined
def move_zombies(
    zombies: Cells,
    agent_cell: int,
    move_count: int,
    all_chase: int,
    floor: Floor,
    row_length: int,
    rng: RngState,
    scratch: Scratch,
) -> None:
    """Update the zombies in order. Each blocks the later ones, and moves randomly if it has no path."""
    for index in range(len(zombies)):
        cell = zombies[index]
        if index == 0 or move_count % WANDER_PERIOD == 0:
            is_chasing = index == 0 or all_chase
            target = find_next_cell(cell, agent_cell, floor, row_length, scratch) if is_chasing else NO_PATH
            if target == NO_PATH:
                target = get_neighbour(cell, random_int(rng, DIRECTION_COUNT), row_length)
                zombies[index] = cell if floor[target] & (BLOCKING | OCCUPIED) else target
            elif move_count % CHASE_PERIOD == 0:
                zombies[index] = target
        floor[zombies[index]] |= OCCUPIED
    for cell in zombies:
        floor[cell] &= ~OCCUPIED


@kernel(_nrt=False, forceinline=True)
def find_next_cell(start: int, goal: int, floor: Floor, row_length: int, scratch: Scratch) -> int:
    """Return the first cell of the path from `start` to `goal` that the thesis' A* finds, or NO_PATH.

    Its heuristic is the squared distance, so it expands the best neighbour for as long as that lowers the
    cost. A greedy walk therefore gives the same result, and the search is needed only at a dead end.
    """
    if floor[goal] & (BLOCKING | OCCUPIED):
        return NO_PATH
    goal_z, goal_x = _to_row_and_column(goal, row_length)
    start_z, start_x = _to_row_and_column(start, row_length)
    remaining_x, remaining_z = goal_x - start_x, goal_z - start_z
    if max(abs(remaining_x), abs(remaining_z)) >= MAX_EXPANSIONS:
        return NO_PATH
    first_cell = cell = start
    # Before the goal, the search may expand the neighbours that tie with the last cell.
    for _ in range(MAX_EXPANSIONS - len(NEIGHBOUR_OFFSETS)):
        if cell == goal:
            return first_cell
        dx = int(remaining_x > 0) - int(remaining_x < 0)
        dz = int(remaining_z > 0) - int(remaining_z < 0)
        if floor[cell + dz * row_length + dx] & (BLOCKING | OCCUPIED):
            dx, dz = _find_detour(cell, remaining_x, remaining_z, floor, row_length)
            if dx == dz == 0:
                break
        cell = cell + dz * row_length + dx
        remaining_x, remaining_z = remaining_x - dx, remaining_z - dz
        first_cell = cell if first_cell == start else first_cell
    return _search_a_star(start, goal, floor, row_length, scratch)


@routine
def _to_row_and_column(cell: int, row_length: int) -> tuple[int, int]:
    row = np.int64(np.uint32(cell) // np.uint32(row_length))  # unsigned division is much faster
    return row, cell - row * row_length  # type: ignore[return-value]


@inlined
def _find_detour(
    cell: int, remaining_x: int, remaining_z: int, floor: Floor, row_length: int
) -> tuple[int, int]:
    """Return the offset of the free neighbour that lowers the cost most, or (0, 0) if none lowers it."""
    best_offset = (0, 0)
    best_heuristic = remaining_x**2 + remaining_z**2 - 1  # the step itself costs 1
    for dx, dz in NEIGHBOUR_OFFSETS:
        heuristic = (remaining_x - dx) ** 2 + (remaining_z - dz) ** 2
        if heuristic < best_heuristic and not floor[cell + dz * row_length + dx] & (BLOCKING | OCCUPIED):
            best_offset = (dx, dz)
            best_heuristic = heuristic
    return best_offset


@routine
def _search_a_star(start: int, goal: int, floor: Floor, row_length: int, scratch: Scratch) -> int:
    """Run the thesis' A*. A cell may be queued many times, and each copy counts towards MAX_EXPANSIONS."""
    goal_z, goal_x = _to_row_and_column(goal, row_length)
    priorities, cells, path_lengths, first_cells = scratch[0], scratch[1], scratch[2], scratch[3]
    cells[0] = first_cells[0] = start
    path_lengths[0] = 0
    node = 0
    node_count = 1
    result = NO_PATH
    for _ in range(MAX_EXPANSIONS):
        cell = cells[node]
        if cell == goal:
            result = first_cells[node]
            break
        floor[cell] |= VISITED
        priorities[node] = _EXPANDED
        z, x = _to_row_and_column(cell, row_length)
        # To avoid a branch, a blocked neighbour is written, then overwritten.
        for dx, dz in NEIGHBOUR_OFFSETS:
            neighbour = cell + dz * row_length + dx
            path_length = path_lengths[node] + 1
            cost = path_length + (x + dx - goal_x) ** 2 + (z + dz - goal_z) ** 2
            priorities[node_count] = cost * _MAX_NODES + node_count
            cells[node_count] = neighbour
            path_lengths[node_count] = path_length
            first_cells[node_count] = first_cells[node] if node else neighbour
            node_count += floor[neighbour] & (BLOCKING | OCCUPIED | VISITED) == 0
        best_priority = _EXPANDED
        for index in range(node_count):
            best_priority = min(best_priority, priorities[index])
        if best_priority == _EXPANDED:
            break
        node = best_priority % _MAX_NODES
    for index in range(node_count):
        floor[cells[index]] &= ~VISITED
    return result
