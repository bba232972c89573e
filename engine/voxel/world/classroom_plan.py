"""The rooms of a ClassroomDecorator and the obstacles between them.

Random numbers are consumed in Malmo's order.
"""

from dataclasses import astuple, dataclass, field
from itertools import product

from blockstep.engine.voxel.rng import JavaRandom
from blockstep.mission_xml.elements.decorators import Complexity, Specification

X, Y, Z = range(3)
ORIGIN = (0, 55, 0)
MIN_ROOM_SIZE = 7
ROOM_HEIGHT = 4
FLOOR_THICKNESS = 2
_MAX_EXTRA_SIZE = 24  # blocks added to MIN_ROOM_SIZE at a building complexity of 1
_DIVISION_AXES = (Z, X, Y)
_WALL_OBSTACLES = ("gap", "bridge", "door", "puzzle", "jump")
_FLOOR_OBSTACLES = ("stairs", "ladder", "jump")


class NoRouteError(Exception):
    """No route was found. Malmo's search does not backtrack correctly, so it fails for some seeds."""


@dataclass(eq=False)
class Room:
    """The interior of a room. `corner` is its minimum corner."""

    corner: tuple[int, ...]
    size: tuple[int, ...]
    dividers: dict[tuple[int, bool], "Divider"] = field(default_factory=dict)  # by (axis, is_high_side)
    is_connected: bool = False


@dataclass(eq=False)
class Divider:
    """A wall or floor perpendicular to `axis`. On the outside of the building, one of its rooms is None."""

    axis: int
    low_room: Room | None
    high_room: Room | None
    is_forward: bool = False  # whether the route to the goal crosses from `low_room` to `high_room`
    obstacle: str | None = None
    has_hint: bool = False

    @property
    def is_interior(self) -> bool:
        return bool(self.low_room and self.high_room)

    @property
    def source_room(self) -> Room | None:
        return self.low_room if self.is_forward else self.high_room

    @property
    def target_room(self) -> Room | None:
        return self.high_room if self.is_forward else self.low_room


@dataclass
class _WeightedSampler:
    """Samples an index in proportion to `weights`."""

    rng: JavaRandom
    weights: list[float]
    total_weight: float
    with_replacement: bool

    @classmethod
    def from_counts(cls, rng: JavaRandom, counts: tuple[int, ...]) -> "_WeightedSampler":
        weights: list[float] = [*counts] if any(counts) else [1, *counts[1:]]
        return cls(rng, weights, sum(weights), with_replacement=False)

    @classmethod
    def from_complexity(cls, rng: JavaRandom, option_count: int, complexity: float) -> "_WeightedSampler":
        """Return a sampler that ranges from only the first option (`complexity` 0) to uniform (1)."""
        total_weight = remaining_weight = (1 - complexity) / option_count + complexity
        weights = []
        for _ in range(option_count):
            weights.append(min(1 / option_count, remaining_weight))
            remaining_weight -= weights[-1]
        return cls(rng, weights, total_weight, with_replacement=True)

    def sample(self) -> int:
        threshold = self.rng.next_double() * self.total_weight
        for index, weight in enumerate(self.weights):
            threshold -= weight
            if threshold < 0:
                if not self.with_replacement:
                    self.weights[index] -= 1
                    self.total_weight -= 1
                return index
        return self.rng.next_int(len(self.weights))


class ClassroomPlan:
    """A random grid of connected `rooms`, with a route from the room `start` to the room `goal`."""

    def __init__(self, design: Complexity | Specification, rng: JavaRandom) -> None:
        self._rng = rng
        if isinstance(design, Specification):
            self.size = (design.width, design.height, design.length)
            axis_sampler = _WeightedSampler.from_counts(rng, astuple(design.divisions))
            self._wall_sampler = _WeightedSampler.from_counts(rng, astuple(design.horizontal_obstacles))
            self._floor_sampler = _WeightedSampler.from_counts(rng, astuple(design.vertical_obstacles))
            requested_length = design.path_length
            path_complexity = 0.0
            hint_probability = design.hint_likelihood
        else:
            width, length = (
                max(int(2 * noise + design.building * _MAX_EXTRA_SIZE + MIN_ROOM_SIZE), MIN_ROOM_SIZE)
                for noise in rng.next_gaussian_pair()
            )
            self.size = (width, max(width, length) * ROOM_HEIGHT // MIN_ROOM_SIZE, length)
            axis_sampler = _WeightedSampler.from_complexity(rng, len(_DIVISION_AXES), design.division)
            self._wall_sampler = _WeightedSampler.from_complexity(rng, len(_WALL_OBSTACLES), design.obstacle)
            self._floor_sampler = _WeightedSampler.from_complexity(
                rng, len(_FLOOR_OBSTACLES), design.obstacle
            )
            requested_length = 0
            path_complexity = design.path
            hint_probability = 1 - design.hint
        self.rooms = _create_rooms(self._divide_building(axis_sampler, isinstance(design, Specification)))

        self._directions = directions = list(product(_DIVISION_AXES, (True, False)))  # in search order
        for index in range(len(directions) - 1):
            swap_index = index + rng.next_int(len(directions) - index)
            directions[index], directions[swap_index] = directions[swap_index], directions[index]

        if requested_length:
            route_length = min(requested_length, len(self.rooms) - 1)
        else:
            route_length = int((1 - path_complexity / 4) * len(self.rooms)) - 1
        self.start, self.goal = self._create_main_route(route_length, hint_probability)
        for room in self.rooms:
            self._connect_room(room)

    def _divide_building(self, axis_sampler: _WeightedSampler, use_min_size: bool) -> list[list[range]]:
        """Return the rooms' coordinate ranges on each axis, dividing until the sampled axis has no space."""
        spans = [[range(start, start + size)] for start, size in zip(ORIGIN, self.size, strict=True)]
        spans[Y] = [range(ORIGIN[Y], ORIGIN[Y] + ROOM_HEIGHT)]
        while True:
            axis = _DIVISION_AXES[axis_sampler.sample()]
            if axis == Y:
                storey_y = spans[Y][-1].stop + FLOOR_THICKNESS
                if storey_y + ROOM_HEIGHT > ORIGIN[Y] + self.size[Y]:
                    return spans
                spans[Y].append(range(storey_y, storey_y + ROOM_HEIGHT))
                continue
            excess_sizes = tuple(max(0, len(span) - 2 * MIN_ROOM_SIZE) for span in spans[axis])
            if not any(excess_sizes):
                return spans
            index = _WeightedSampler.from_counts(self._rng, excess_sizes).sample()
            span = spans[axis][index]
            wall_offset = MIN_ROOM_SIZE + (
                0 if use_min_size else self._rng.next_int(min(3, excess_sizes[index]))
            )
            spans[axis][index : index + 1] = [span[:wall_offset], span[wall_offset + 1 :]]

    def _create_main_route(self, length: int, hint_probability: float) -> tuple[Room, Room]:
        """Open a route through `length` dividers, and return its first and last rooms."""
        if length <= 0:
            self.rooms[0].is_connected = True
            return self.rooms[0], self.rooms[0]
        route: list[Divider] = []
        if (
            not any(self._search_route(route, room, length, set()) for room in self.rooms)
            or len(route) < length
        ):
            raise NoRouteError
        start, goal = route[0].source_room, route[-1].target_room
        assert start and goal
        for divider in route:
            divider.has_hint = self._rng.next_double() < hint_probability
        self._open_route(route)
        return start, goal

    def _connect_room(self, room: Room) -> None:
        """Open a route to `room` from a room that is already connected."""
        if room.is_connected:
            return
        route: list[Divider] = []
        if not self._search_route(route, room, len(self.rooms), set()):
            raise NoRouteError
        for divider in route:
            divider.is_forward = not divider.is_forward
        self._open_route(route)

    def _search_route(self, route: list[Divider], room: Room, length: int, visited: set[Room]) -> bool:
        """Extend `route` depth first from `room`, by `length` dividers or to a connected room."""
        if length == 0:
            return True
        visited.add(room)
        for axis, is_forward in self._directions:
            divider = room.dividers[axis, is_forward]
            next_room = divider.high_room if is_forward else divider.low_room
            if next_room and next_room not in visited:
                divider.is_forward = is_forward
                route.append(divider)
                if next_room.is_connected or self._search_route(route, next_room, length - 1, visited):
                    return True
        route.clear()  # as in Malmo, a dead end discards the whole route
        return False

    def _open_route(self, route: list[Divider]) -> None:
        """Assign a passable obstacle to each divider of `route`, and mark its rooms as connected."""
        for divider in route:
            if divider.axis == Y:
                divider.obstacle = _FLOOR_OBSTACLES[self._floor_sampler.sample()]
            else:
                divider.obstacle = _WALL_OBSTACLES[self._wall_sampler.sample()]
        for room in (route[0].source_room, *(divider.target_room for divider in route)):
            assert room
            room.is_connected = True


def _create_rooms(spans: list[list[range]]) -> list[Room]:
    grid = {
        (i, j, k): Room((x.start, y.start, z.start), (len(x), len(y), len(z)))
        for (j, y), (i, x), (k, z) in product(*(enumerate(spans[axis]) for axis in (Y, X, Z)))
    }
    for (i, j, k), room in grid.items():
        for axis, next_index in enumerate(((i + 1, j, k), (i, j + 1, k), (i, j, k + 1))):
            room.dividers.setdefault((axis, False), Divider(axis, None, room))
            room.dividers[axis, True] = divider = Divider(axis, room, grid.get(next_index))
            if divider.high_room:
                divider.high_room.dividers[axis, False] = divider
    return list(grid.values())
