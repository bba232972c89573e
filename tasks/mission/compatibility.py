"""Compatibility between an agent's encoding and the handlers of the mission that it runs on."""

from collections.abc import Iterator
from dataclasses import replace

from blockstep.engine.voxel.player.commands import CommandParser, split_command
from blockstep.mission_xml.elements import observations
from blockstep.mission_xml.elements.decorators import MazeDecorator
from blockstep.mission_xml.model import Mission
from blockstep.tasks.mission.analysis import DEFAULT_GRID
from blockstep.tasks.mission.encoding import (
    DEFAULT_ENTITY_RANGE,
    Encoding,
    GridEncoding,
    RangeExtent,
    StateEncoding,
    get_range_extent,
    has_compass,
    is_held_command,
    iter_per_tick_ranges,
)


def find_grid(mission: Mission, expected: GridEncoding) -> observations.Grid | None:
    """Return the mission's grid with the bounds of `expected`, whatever its name."""
    handler = mission.find(observations.ObservationFromGrid)
    grids = handler.grids if handler else ()
    return next((grid for grid in grids if GridEncoding.from_grid(grid) == expected), None)


def find_range(mission: Mission, extent: RangeExtent) -> observations.Range | None:
    """Return a range of the mission that reports all entities within `extent` on every tick."""
    handler = mission.find(observations.ObservationFromNearbyEntities)
    for candidate in iter_per_tick_ranges(handler.ranges if handler else ()):
        sides = zip(get_range_extent(candidate), extent, strict=True)
        if all(actual >= required for actual, required in sides):
            return candidate
    return None


def add_default_observations(mission: Mission, encoding: Encoding) -> Mission:
    """Return `mission` with those of blockstep's default observations that `encoding` uses."""
    handlers = {type(handler): handler for handler in mission.agent.handlers}
    handlers.setdefault(observations.ObservationFromFullStats, observations.ObservationFromFullStats())

    default_grid = GridEncoding.from_grid(DEFAULT_GRID)
    if any(default_grid in state.grids for state in encoding.states) and not find_grid(mission, default_grid):
        handlers[observations.ObservationFromGrid] = _add_default_grid(mission)
    extent = get_range_extent(DEFAULT_ENTITY_RANGE)
    if any(state.entity_range == extent for state in encoding.states) and not find_range(mission, extent):
        handlers[observations.ObservationFromNearbyEntities] = _add_default_range(mission)
    return mission.with_handlers(handlers.values())


def list_missing_requirements(mission: Mission, encoding: Encoding) -> list[str]:
    """Describe each observation and command that `encoding` needs and `mission` lacks."""
    missing = [text for state in encoding.states for text in _iter_missing_observations(mission, state)]
    return list(dict.fromkeys([*missing, *_iter_missing_commands(mission, encoding)]))


def _add_default_grid(mission: Mission) -> observations.ObservationFromGrid:
    handler = mission.find(observations.ObservationFromGrid) or observations.ObservationFromGrid(grids=())
    name = _get_unused_name(DEFAULT_GRID.name, {grid.name for grid in handler.grids})
    return replace(handler, grids=(*handler.grids, replace(DEFAULT_GRID, name=name)))


def _add_default_range(mission: Mission) -> observations.ObservationFromNearbyEntities:
    handler_type = observations.ObservationFromNearbyEntities
    handler = mission.find(handler_type) or handler_type(ranges=())
    name = _get_unused_name(DEFAULT_ENTITY_RANGE.name, {entity_range.name for entity_range in handler.ranges})
    return replace(handler, ranges=(*handler.ranges, replace(DEFAULT_ENTITY_RANGE, name=name)))


def _get_unused_name(name: str, used_names: set[str]) -> str:
    return f"blockstep_{name}" if name in used_names else name


def _iter_missing_observations(mission: Mission, state: StateEncoding) -> Iterator[str]:
    for grid in state.grids:
        if not find_grid(mission, grid):
            grid_type = "a relative" if grid.is_relative else "an absolute"
            yield f"ObservationFromGrid with {grid_type} Grid from {grid.low} to {grid.high}"
    if state.entity_range and not find_range(mission, state.entity_range):
        sides = " x ".join(f"{side:g}" for side in state.entity_range)
        yield f"ObservationFromNearbyEntities with a Range of at least {sides} on every tick"
    distance_handler = mission.find(observations.ObservationFromDistance)
    marker_names = {marker.name for marker in distance_handler.markers} if distance_handler else set()
    for name in state.marker_names:
        if name not in marker_names:
            yield f"ObservationFromDistance with a Marker named {name}"
    if state.has_ray and not mission.find(observations.ObservationFromRay):
        yield "ObservationFromRay"
    if state.has_inventory and not mission.find(observations.ObservationFromFullInventory):
        yield "ObservationFromFullInventory"
    if state.has_subgoals and not _has_subgoals(mission):
        yield "ObservationFromSubgoalPositionList"
    if state.has_compass and not has_compass(mission):
        yield "MineRL's ObservationFromCompass"


def _has_subgoals(mission: Mission) -> bool:
    has_maze_subgoals = any(maze.add_navigation_observations for maze in mission.find_all(MazeDecorator))
    return has_maze_subgoals or bool(mission.find(observations.ObservationFromSubgoalPositionList))


def _iter_missing_commands(mission: Mission, encoding: Encoding) -> Iterator[str]:
    parser = CommandParser(mission)
    for text in (text for action in encoding.actions for text in action):
        verb = split_command(text)[0]
        is_continuous = verb in encoding.held_verbs
        if not parser.parse_command(text):
            yield f"the command {verb}"
        elif is_held_command(parser, text) != is_continuous:
            yield f"the {'continuous' if is_continuous else 'discrete'} form of the command {verb}"
