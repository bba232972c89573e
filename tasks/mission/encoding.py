"""The encoding of a mission: the meaning of each state feature, and the commands of each action.

An encoding is derived once, from the mission on which training starts. It is then stored with the agent
and applied to every mission that the agent runs on. The `name` of each field below is its stored key, and
must not change.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, field

from blockstep.engine.voxel.constants import WORLD_BORDER
from blockstep.engine.voxel.observations.observer import get_grid_bounds
from blockstep.engine.voxel.opcodes import OP_SET_CONTROL
from blockstep.engine.voxel.player.commands import CommandParser, split_command
from blockstep.engine.voxel.rules.table import is_minerl
from blockstep.errors import UsageError
from blockstep.mission_xml.elements import observations
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.elements.commands import CommandHandler
from blockstep.mission_xml.model import Mission
from blockstep.tasks.mission.actions import CommandSequence, derive_actions, list_rule_items
from blockstep.tasks.mission.analysis import MissionAnalysis, get_observed_grids

MAX_TYPE_NAMES = 254  # so that a category, including "air" and "other", fits in one byte
MAX_STATES = 65  # state encodings: one for a dojo network, plus one per skill
# Added to a mission with mobs, if it has no range.
DEFAULT_ENTITY_RANGE = observations.Range(name="neighbours", xrange=32, yrange=8, zrange=32)

Coordinate = Annotated[int, Meta(ge=-4 * WORLD_BORDER, le=4 * WORLD_BORDER)]
Length = Annotated[int, Meta(ge=1, le=1024)]
RangeExtent = tuple[float, float, float]


class GridEncoding(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The inclusive bounds of an observed grid of blocks."""

    low: tuple[Coordinate, Coordinate, Coordinate] = field(name="low")
    high: tuple[Coordinate, Coordinate, Coordinate] = field(name="high")
    is_relative: bool = field(name="is_relative")

    @classmethod
    def from_grid(cls, grid: observations.Grid) -> Self:
        x1, y1, z1, x2, y2, z2, is_relative = map(int, get_grid_bounds(grid))
        return cls((x1, y1, z1), (x2, y2, z2), bool(is_relative))


class StateEncoding(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The features of one state vector.

    Attributes:
        arena_origin: The minimum corner of the box in which each position has a feature.
        arena_size: The extent of that box.
        overflow_digits: The number of digits that encode the offset of a position outside the arena.
            With 0, the position is clipped to the arena.
        is_continuous: Adds the horizontal velocity, the position within a block, and finer angles.
        wraps_pitch: Whether the pitch is circular, since a discrete `look` rotates past the vertical.
        type_names: The blocks, items and mobs that have their own category.
        marker_names: The names of the markers of ObservationFromDistance.
        entity_range: The extent of the range in which nearby entities are observed.
    """

    arena_origin: tuple[Coordinate, Coordinate, Coordinate] = field(name="corner")
    arena_size: tuple[Length, Length, Length] = field(name="size")
    overflow_digits: Annotated[int, Meta(ge=0, le=8)] = field(name="overflow_digits")
    has_position: bool = field(name="has_position")
    is_continuous: bool = field(name="is_continuous")
    wraps_pitch: bool = field(name="wraps_pitch")
    type_names: Annotated[tuple[str, ...], Meta(max_length=MAX_TYPE_NAMES)] = field(name="kinds", default=())
    grids: tuple[GridEncoding, ...] = field(name="grids", default=())
    marker_names: tuple[str, ...] = field(name="markers", default=())
    entity_range: RangeExtent | None = field(name="entity_reach", default=None)
    has_ray: bool = field(name="has_ray", default=False)
    has_inventory: bool = field(name="has_inventory", default=False)
    has_subgoals: bool = field(name="has_subgoals", default=False)
    has_compass: bool = field(name="has_compass", default=False)


StateEncodings = Annotated[tuple[StateEncoding, ...], Meta(min_length=1, max_length=MAX_STATES)]


class Encoding(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An agent's actions and state features on a mission.

    Attributes:
        actions: The commands of each action.
        held_verbs: The verbs whose commands set a control until the next command with that verb.
        states: The state encodings, whose features are concatenated into the observation. Only a dojo
            network whose skills come from other missions has more than one.
    """

    version: Literal[1] = field(name="version", default=1)
    actions: Annotated[tuple[CommandSequence, ...], Meta(min_length=1)] = field(name="actions")
    held_verbs: tuple[str, ...] = field(name="held_verbs")
    states: StateEncodings = field(name="states")

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            return msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError as error:
            raise UsageError(
                f"The agent's encoding cannot be read ({error}). Upgrade blockstep, or train again."
            ) from None

    def complete_action(self, action: CommandSequence) -> CommandSequence:
        """Return `action` with commands that release each held control that it does not set."""
        verbs = {split_command(command)[0] for command in action}
        return (*(f"{verb} 0" for verb in self.held_verbs if verb not in verbs), *action)


def derive_encoding(mission: Mission, analysis: MissionAnalysis, observes_pixels: bool) -> Encoding:
    """Derive an encoding in document order. `sort_handlers` removes the dependence on that order."""
    parser = CommandParser(mission)
    actions = derive_actions(mission, analysis, observes_pixels)
    state = StateEncoding(
        arena_origin=analysis.arena_origin,
        arena_size=analysis.arena_size,
        overflow_digits=analysis.overflow_digits,
        has_position=not analysis.has_arbitrary_coordinates,
        is_continuous=parser.has_continuous_movement,
        wraps_pitch=not parser.has_continuous_movement and any("look 1" in action for action in actions),
    )
    if not observes_pixels:
        state = _add_observations(state, mission, analysis)
    held_verbs = (
        split_command(text)[0] for action in actions for text in action if is_held_command(parser, text)
    )
    return Encoding(actions=actions, held_verbs=tuple(dict.fromkeys(held_verbs)), states=(state,))


def merge_encodings(encodings: Sequence[Encoding]) -> Encoding:
    """Return the encoding that has the states and the actions of all `encodings`."""
    merged = Encoding(
        actions=(),
        held_verbs=tuple(dict.fromkeys(verb for encoding in encodings for verb in encoding.held_verbs)),
        states=tuple(dict.fromkeys(state for encoding in encodings for state in encoding.states)),
    )
    actions = (merged.complete_action(action) for encoding in encodings for action in encoding.actions)
    return msgspec.structs.replace(merged, actions=tuple(dict.fromkeys(actions)))


def is_held_command(parser: CommandParser, text: str) -> bool:
    """Return whether the command sets a control. Hotbar keys are excluded: they are never held."""
    command = parser.parse_command(text)
    return bool(command and command.opcode == OP_SET_CONTROL and not text.startswith("hotbar"))


def sort_handlers(mission: Mission) -> Mission:
    """Return `mission` with its handlers, their children and its inventory in a canonical order.

    Command handlers keep their order, since the first one that accepts a command defines it.
    """
    handlers = sorted(
        map(_sort_children, mission.agent.handlers),
        key=lambda handler: "" if isinstance(handler, CommandHandler) else handler.tag,
    )
    return mission.with_agent(start=_sort_children(mission.agent.start), handlers=tuple(handlers))


def _sort_children(element: Any) -> Any:
    if isinstance(element, tuple):
        return tuple(sorted(map(_sort_children, element), key=repr))
    if not isinstance(element, Element):
        return element
    names = (child.name for child in fields(element))  # type: ignore[arg-type]
    return replace(element, **{name: _sort_children(getattr(element, name)) for name in names})  # type: ignore[type-var]


def _add_observations(state: StateEncoding, mission: Mission, analysis: MissionAnalysis) -> StateEncoding:
    """Add the mission's own observations to `state`, and the default grid and entity range if needed."""
    if entity_handler := mission.find(observations.ObservationFromNearbyEntities):
        entity_range = next(iter_per_tick_ranges(entity_handler.ranges), None)
    else:
        entity_range = DEFAULT_ENTITY_RANGE if analysis.has_mobs else None
    distance_handler = mission.find(observations.ObservationFromDistance)
    subgoal_handler = mission.find(observations.ObservationFromSubgoalPositionList)
    return msgspec.structs.replace(
        state,
        type_names=_list_type_names(mission, analysis),
        grids=tuple(map(GridEncoding.from_grid, get_observed_grids(mission, analysis.layout_varies))),
        marker_names=tuple(marker.name for marker in distance_handler.markers) if distance_handler else (),
        entity_range=get_range_extent(entity_range) if entity_range else None,
        has_ray=bool(mission.find(observations.ObservationFromRay)),
        has_inventory=bool(mission.find(observations.ObservationFromFullInventory)),
        has_subgoals=analysis.has_subgoals or bool(subgoal_handler),
        has_compass=has_compass(mission),
    )


def iter_per_tick_ranges(ranges: Iterable[observations.Range]) -> Iterator[observations.Range]:
    """Yield the ranges that are reported on every tick."""
    return (entity_range for entity_range in ranges if entity_range.update_frequency <= 1)


def get_range_extent(entity_range: observations.Range) -> RangeExtent:
    return float(entity_range.xrange), float(entity_range.yrange), float(entity_range.zrange)


def has_compass(mission: Mission) -> bool:
    """Return whether the mission has MineRL's ObservationFromCompass, which reports `compassAngle`."""
    return bool(mission.find(observations.ObservationFromCompass)) and is_minerl(mission)


def _list_type_names(mission: Mission, analysis: MissionAnalysis) -> tuple[str, ...]:
    """List the blocks, items and mobs that the rules name, that are carried or that can be observed."""
    names: list[str] = []
    for handler in mission.agent.handlers:
        specs = (*getattr(handler, "blocks", ()), *getattr(handler, "mobs", ()))
        names += [name for spec in specs for name in spec.type]
    names += list_rule_items(mission)
    names += [item.type for item in mission.agent.start.inventory or ()]
    names += analysis.observable_types
    return tuple(dict.fromkeys(name for name in names if name != "air"))
