"""Mission rewrites that avoid the bugs common to Malmo and MineRL 0.4 without changing the semantics."""

import math
from dataclasses import replace

from blockstep.bridge.drivers.handlers import merge_handlers, replace_start
from blockstep.mission_xml.elements.decorators import (
    ClassroomDecorator,
    MazeDecorator,
    Origin,
    SnakeDecorator,
)
from blockstep.mission_xml.elements.observations import ObservationFromNearbyEntities
from blockstep.mission_xml.model import Mission, Placement

# These set the start position, and dereference the agent's Placement for its yaw and pitch.
PlacingDecorator = MazeDecorator | SnakeDecorator | ClassroomDecorator


def apply_workarounds(mission: Mission) -> Mission:
    return _order_ranges(_add_placement(mission))


def find_decorator_without_placement(mission: Mission) -> PlacingDecorator | None:
    """Return a decorator that throws a NullPointerException in the mod because Placement is missing."""
    if mission.agent.start.placement:
        return None
    return next(
        (decorator for decorator in mission.decorators if isinstance(decorator, PlacingDecorator)), None
    )


def _add_placement(mission: Mission) -> Mission:
    if not (decorator := find_decorator_without_placement(mission)):
        return mission
    origin = getattr(decorator, "size_and_position", Origin())
    placement = Placement(x=origin.x_origin + 0.5, y=origin.y_origin + 1, z=origin.z_origin + 0.5)
    return replace_start(mission, placement=placement)


def _order_ranges(mission: Mission) -> Mission:
    """Reorder the entity ranges so that the mod reports each under its own name.

    The mod reports the kth Range that is due under the name of the kth Range that is listed. The names are
    correct if each `update_frequency` divides the next, so any that does not is lowered.
    """
    if not (handler := mission.find(ObservationFromNearbyEntities)):
        return mission
    ranges = sorted(handler.ranges, key=lambda entity_range: entity_range.update_frequency)
    periods = [max(entity_range.update_frequency, 1) for entity_range in ranges]
    ordered = (
        replace(entity_range, update_frequency=math.gcd(*periods[index:]))
        for index, entity_range in enumerate(ranges)
    )
    return merge_handlers(mission, replace(handler, ranges=tuple(ordered)))
