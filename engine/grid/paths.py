"""Shortest safe paths on a floor. A safe path enters no solid or deadly cell."""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.grid.board import (
    DIRECTION_COUNT,
    EAST,
    NORTH,
    SOUTH,
    WEST,
    BlockRules,
    Floor,
    get_neighbour,
)
from blockstep.engine.jit.decorators import kernel

UNREACHABLE = -1


@kernel
def compute_distances(goal: int, floor: Floor, row_length: int, rules: BlockRules) -> NDArray[np.int32]:
    """Return the length of the shortest safe path from each cell to `goal`, or UNREACHABLE."""
    distances = np.full(floor.size, UNREACHABLE, np.int32)
    distances[goal] = 0
    queue = np.empty(floor.size, np.int32)
    queue[0] = goal
    head, tail = 0, 1
    while head < tail:
        cell = queue[head]
        head += 1
        for direction in range(DIRECTION_COUNT):
            neighbour = get_neighbour(cell, direction, row_length)
            rule = rules[floor[neighbour]]
            if distances[neighbour] == UNREACHABLE and not (rule["solid"] or rule["deadly"]):
                distances[neighbour] = distances[cell] + 1
                queue[tail] = neighbour
                tail += 1
    return distances


@kernel
def is_reachable(
    max_moves: int, start: int, goal: int, floor: Floor, row_length: int, rules: BlockRules
) -> bool:
    """Return whether a safe path of at most `max_moves` leads from `start` to `goal`."""
    # With the goal in the south-east, a greedy walk nearly always succeeds, at 5% of the cost of a search.
    cell = previous = start
    for _ in range(max_moves):
        for direction in (SOUTH, EAST, WEST, NORTH):
            neighbour = get_neighbour(cell, direction, row_length)
            rule = rules[floor[neighbour]]
            if neighbour != previous and not (rule["solid"] or rule["deadly"]):
                previous, cell = cell, neighbour
                break
        if cell == goal:
            return True
    return bool(0 <= compute_distances(goal, floor, row_length, rules)[start] <= max_moves)
