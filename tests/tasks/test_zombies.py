"""The zombies' A* kernel, compared with a reference implementation."""

from collections import Counter

import numpy as np

from blockstep.engine.grid.room_layout import FREE, WALL
from blockstep.engine.grid.zombies import NO_PATH, SCRATCH_SHAPE, find_next_cell

# A position is the complex number x + zj.
UP, DOWN, LEFT, RIGHT = -1j, 1j, -1, 1
NEIGHBOUR_OFFSETS = (UP, DOWN, LEFT, RIGHT, UP + LEFT, DOWN + RIGHT, DOWN + LEFT, UP + RIGHT)
MAX_EXPANSIONS = 300


def run_reference_search(free_positions, start, goal):
    """Return the first position on the path, or None, and the number of expansions."""
    queue = [(0, [start])]
    expanded = set()
    for expansion_count in range(MAX_EXPANSIONS):
        if not queue:
            break
        _, path = queue.pop(min(range(len(queue)), key=lambda index: queue[index][0]))
        if path[-1] == goal:
            return path[:2][-1], expansion_count
        expanded.add(path[-1])
        for position in (path[-1] + offset for offset in NEIGHBOUR_OFFSETS):
            if position in free_positions and position not in expanded:
                queue.append((len(path) + round(abs(position - goal) ** 2), [*path, position]))
    return None, expansion_count


def get_free_positions(floor, row_length):
    """Return the position of each free cell, by cell index."""
    free_cells = np.flatnonzero(floor == FREE).tolist()
    return {cell: complex(cell % row_length, cell // row_length) for cell in free_cells}


def test_expansion_limit_is_reached_at_the_same_distance_as_in_the_reference():
    floor = np.pad(np.full((3, 320), FREE, np.uint8), 1, constant_values=WALL)
    row_length = floor.shape[1]
    positions = get_free_positions(floor, row_length)
    scratch = np.zeros(SCRATCH_SHAPE, np.int64)
    start = min(positions)
    failure_flags = set()
    for goal in range(start + row_length + 288, start + row_length + 303):
        next_cell = find_next_cell(start, goal, floor.ravel(), row_length, scratch)
        expected, _ = run_reference_search(set(positions.values()), positions[start], positions[goal])
        assert positions.get(next_cell) == expected
        failure_flags.add(next_cell == NO_PATH)
    assert failure_flags == {False, True}


def test_kernel_matches_the_reference_search():
    rng = np.random.default_rng(0)
    side = 14
    scratch = np.zeros(SCRATCH_SHAPE, np.int64)
    result_counts = Counter()
    for trial in range(600):
        room = np.where(rng.random((side - 2, side - 2)) < trial % 6 / 10, WALL, FREE).astype(np.uint8)
        if trial % 6 == 0:
            room[6, 1:] = WALL  # a long detour, which exceeds the expansion limit
        floor = np.pad(room, 1, constant_values=WALL).ravel()
        original_floor = floor.copy()
        positions = get_free_positions(floor, side)
        start, goal = rng.choice(list(positions), 2).tolist()
        expected, expansions = run_reference_search(
            set(positions.values()), positions[start], positions[goal]
        )
        next_cell = find_next_cell(start, goal, floor, side, scratch)
        assert (None if next_cell == NO_PATH else positions[next_cell]) == expected, trial
        assert (floor == original_floor).all()
        if expected is None:
            result_counts["no_path"] += 1
        else:
            result_counts["detour" if expansions > side else "direct"] += 1
    assert min(result_counts[result] for result in ("no_path", "detour", "direct")) > 15
