"""The gaps, route, subgoals and waypoints of a MazeDecorator. A cell is the index `x + z * width`."""

import math

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.voxel.rng import JavaRandom, java_next_int
from blockstep.mission_xml.elements.decorators import MazeDecorator

NO_CELL = -1
# (dx, dz), in tie-breaking order. The last four are used only with diagonal movement.
_NEIGHBOUR_OFFSETS = ((-1, 0), (1, 0), (0, -1), (0, 1), (-1, 1), (-1, -1), (1, 1), (1, -1))
_SAMPLES_PER_CELL = 5  # along a line of sight
_WALL_CLEARANCE = 0.2  # cells

# (passable, parents, queue, width, direction_count). A search writes its results to `parents` and `queue`.
SearchGrid = tuple[NDArray[np.bool_], NDArray[np.int64], NDArray[np.int64], int, int]


class MazeLayout:
    """A random maze with a `route` from `start` to `end`. Random numbers are consumed in Malmo's order."""

    def __init__(self, maze: MazeDecorator, rng: JavaRandom) -> None:
        self.width = width = maze.size_and_position.width
        self.length = length = maze.size_and_position.length
        self._rng = rng
        self._direction_count = 8 if maze.allow_diagonal_movement else 4
        cell_count = width * length

        # Malmo computes these in float32.
        noise = (rng.next_float() - 0.5) * 2 * float(np.float32(maze.gap_probability.variance))
        gap_fraction = np.float32(min(max(float(np.float32(maze.gap_probability.value)) + noise, 0), 1))
        max_route_length = cell_count - int(np.float32(cell_count) * gap_fraction)  # every cell but the gaps
        if max_route_length < 2:
            max_route_length = max(length, 2)

        min_start_z = max(0, length - max_route_length) if maze.end_block.fixed_to_edge else 0
        start_x = rng.next_int(width)
        start_z = min_start_z + rng.next_int(length - min_start_z)
        if maze.start_block.fixed_to_edge:
            start_z = 0
            max_route_length = length if min_start_z else max_route_length
        self.start = start_x + start_z * width
        self.end = self._choose_end(start_x, start_z, max_route_length, maze.end_block.fixed_to_edge)

        self.passable = np.ones(cell_count, np.bool_)
        self._parents, self._queue = np.empty((2, cell_count), np.int64)
        cells = np.arange(cell_count)
        is_on_route = abs(cells - self.start) <= (width + 1 if self.start == self.end else cell_count)
        grid = (self.passable, self._parents, self._queue, width, self._direction_count)
        _remove_cells(grid, cells, is_on_route, rng.state, self.start, self.end, max_route_length)

        self.route = [self.end]
        while self.route[-1] != self.start:
            self.route.append(int(self._parents[self.route[-1]]))
        self.route.reverse()
        # Malmo treats the start and the end as two nodes, so if they coincide it routes through a neighbour.
        if self.start == self.end and _search_breadth_first(grid, self.start, NO_CELL) > 1:
            self.route += [int(self._queue[1]), self.end]

    def _choose_end(self, start_x: int, start_z: int, max_route_length: int, is_on_edge: bool) -> int:
        is_unconstrained = max_route_length > self.width + self.length
        min_x, min_z = max(0, start_x - max_route_length + 1), max(0, start_z - max_route_length + 1)
        stop_x, stop_z = (
            min(self.width, start_x + max_route_length),
            min(self.length, start_z + max_route_length),
        )
        while True:
            x = min_x + self._rng.next_int(stop_x - min_x)
            z = min_z + self._rng.next_int(stop_z - min_z)
            if is_on_edge:
                z = self.length - 1
            offsets = abs(x - start_x), abs(z - start_z)
            distance = max(offsets) if self._direction_count == 8 else sum(offsets)
            if distance > 0 if is_unconstrained else distance < max_route_length:
                return x + z * self.width

    def sample_waypoints(self, quantity: int) -> list[int]:
        """Return up to `quantity` random cells that are reachable from the start without crossing the end."""
        passable = self.passable.copy()
        passable[self.end] = False
        grid = (passable, self._parents, self._queue, self.width, self._direction_count)
        reached = self._queue[: _search_breadth_first(grid, self.start, NO_CELL)].tolist()
        candidates: list[int] = reached[1:]
        # Malmo's search does not mark the start as visited, so it queues it again from its first neighbour.
        if candidates and self.start != self.end:
            neighbour = candidates[0]
            neighbour_count = (self._parents[reached] == self.start).sum() - 1
            queued_earlier_count = sum(
                self._parents[cell] == neighbour
                and self._get_direction(neighbour, cell) < self._get_direction(neighbour, self.start)
                for cell in candidates[: 2 * len(_NEIGHBOUR_OFFSETS)]
            )
            candidates.insert(neighbour_count + queued_earlier_count, self.start)
        for index in range(min(quantity, len(candidates))):  # a partial Fisher-Yates shuffle
            swap_index = index + self._rng.next_int(len(candidates) - index)
            candidates[index], candidates[swap_index] = candidates[swap_index], candidates[index]
        return candidates[: max(quantity, 0)]

    def find_subgoals(self, has_walls: bool) -> list[int]:
        """Return the start, each corner of the route that a straight line cannot bypass, and the end."""
        clearance = _WALL_CLEARANCE if has_walls else 0.0
        subgoals = [self.start]
        for cell, next_cell in zip(self.route[1:], self.route[2:], strict=False):
            if not _has_line_of_sight(self.passable, self.width, subgoals[-1], next_cell, clearance):
                subgoals.append(cell)
        return [*subgoals, self.end]

    def _get_direction(self, cell: int, neighbour: int) -> int:
        z, x = divmod(cell, self.width)
        neighbour_z, neighbour_x = divmod(neighbour, self.width)
        return _NEIGHBOUR_OFFSETS.index((neighbour_x - x, neighbour_z - z))


@kernel(_nrt=False)
def _search_breadth_first(grid: SearchGrid, start: int, end: int) -> int:
    """Search from `start` until `end` is dequeued, and return the number of cells that were queued."""
    passable, parents, queue, width, direction_count = grid
    for cell in range(len(passable)):
        parents[cell] = NO_CELL
    parents[start] = queue[0] = start
    head, tail = 0, 1
    while head < tail and queue[head] != end:
        parent = queue[head]
        head += 1
        x = parent % width
        for direction in range(direction_count):
            dx, dz = _NEIGHBOUR_OFFSETS[direction]
            cell = parent + dx + dz * width
            if 0 <= x + dx < width and 0 <= cell < len(passable) and passable[cell] and parents[cell] < 0:
                parents[cell] = parent
                queue[tail] = cell
                tail += 1
    return tail


@kernel(_nrt=False)
def _remove_cells(
    grid: SearchGrid,
    cells: NDArray[np.int64],
    is_on_route: NDArray[np.bool_],
    rng_state: NDArray[np.int64],
    start: int,
    end: int,
    max_route_length: int,
) -> None:
    """Turn random `cells` into gaps until `max_route_length` remain, keeping a route of at most that length.

    The search is repeated only if a cell of the current route is removed. Initially, `is_on_route` must be
    true for every cell that could be on it.
    """
    passable, parents = grid[0], grid[1]
    remaining_count = len(cells)
    for index in range(len(cells)):
        if remaining_count <= max_route_length:
            break
        swap_index = index + java_next_int(rng_state, len(cells) - index)
        cell = cells[swap_index]
        cells[swap_index] = cells[index]
        if cell == start or cell == end:  # noqa: SIM109
            continue
        passable[cell] = False
        if is_on_route[cell] and start == end:  # the route needs one neighbour
            passable[cell] = _search_breadth_first(grid, start, NO_CELL) == 1
        elif is_on_route[cell]:
            _search_breadth_first(grid, start, end)
            passable[cell] = not _mark_route(parents, is_on_route, start, end, max_route_length)
        remaining_count -= not passable[cell]
    _search_breadth_first(grid, start, end)


@routine
def _mark_route(
    parents: NDArray[np.int64], is_on_route: NDArray[np.bool_], start: int, end: int, max_length: int
) -> bool:
    """If `parents` holds a route of at most `max_length` cells, write it to `is_on_route` and return True."""
    cell = end
    length = 1
    while cell != start and cell != NO_CELL:
        cell = parents[cell]
        length += 1
    if cell == NO_CELL or length > max_length:
        return False
    for cell in range(len(is_on_route)):
        is_on_route[cell] = False
    cell = end
    while cell != start:
        is_on_route[cell] = True
        cell = parents[cell]
    return True


@kernel(_nrt=False)
def _has_line_of_sight(
    passable: NDArray[np.bool_], width: int, start: int, end: int, clearance: float
) -> bool:
    """Return whether the line between two cell centres stays `clearance` away from every gap."""
    start_x, start_z = start % width + 0.5, start // width + 0.5
    dx, dz = end % width + 0.5 - start_x, end // width + 0.5 - start_z
    sample_count = math.ceil(math.sqrt(dx * dx + dz * dz) * _SAMPLES_PER_CELL)
    for sample in range(sample_count):
        fraction = sample / sample_count
        for offset_x in (-clearance, clearance):
            for offset_z in (-clearance, clearance):
                x = math.floor(start_x + dx * fraction + offset_x)
                z = math.floor(start_z + dz * fraction + offset_z)
                if not passable[x + z * width]:
                    return False
    return True
