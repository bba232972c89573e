"""The definition of success: which of a mission's quit conditions are goals.

A client reports an ending only by its description, so endings are classified by description.
`label_endings` gives each quit condition a description that determines its `BY_*` flags.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import and_, or_
from typing import Any, NamedTuple

from blockstep.errors import UsageError
from blockstep.mission_xml.elements import quits, rewards
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.elements.commands import MissionQuitCommands
from blockstep.mission_xml.elements.common import BlockSpec, Point, Pos
from blockstep.mission_xml.elements.decorators import MazeDecorator
from blockstep.mission_xml.elements.world import DrawingDecorator
from blockstep.mission_xml.ending import BY_DEATH, BY_EVENT, BY_GOAL, BY_HAZARD, BY_LIMIT, DEATH, MissionEnded
from blockstep.mission_xml.extents import get_bounding_box
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.rewards import compute_end_reward, get_reward_share
from blockstep.mission_xml.syntax.layout import iter_elements

HAZARD_BLOCKS = frozenset({"lava", "flowing_lava", "fire", "cactus", "magma"})
WATER_BLOCKS = frozenset({"water", "flowing_water"})  # goals only if rewarded
# The `--success` names of the conditions that have no block or item type.
POSITION, TIME_UP, COMMAND_QUOTA, QUIT = "position", "time_up", "command_quota", "quit"
# Labels to append to descriptions. No RewardForMissionEnd matches them, so rewards do not change.
_LABELS = {
    BY_LIMIT | BY_GOAL: "blockstep_goal_limit",
    BY_EVENT: "blockstep_no_goal",
    BY_EVENT | BY_GOAL: "blockstep_goal",
    BY_EVENT | BY_HAZARD: "blockstep_hazard",
}
_LABELLED_KINDS = {label: kind for kind, label in _LABELS.items()} | {
    f"blockstep_{name}": BY_LIMIT for name in (TIME_UP, COMMAND_QUOTA)
}


class UnknownEndingError(UsageError):
    """A name in `goal_names` matches no quit condition."""


class QuitCondition(NamedTuple):
    """A condition that ends a mission, other than death."""

    name: str  # a block, item or mob type, or one of the four names above
    description: str
    reward: float  # for the ending itself, and for the event that causes it
    kind: int  # `BY_*` flags
    is_assumed_goal: bool = False  # it has no reward, and is a goal only by default

    @property
    def parts(self) -> list[str]:
        return _split_description(self.description)


class SuccessCriteria:
    """A classifier of one mission's endings. `goal_names`, if given, lists all successful endings."""

    def __init__(self, mission: Mission, goal_names: Collection[str] | None = None) -> None:
        declared_conditions = [
            pair for handler in mission.find_all(Element) for pair in _iter_conditions(mission, handler)
        ]
        # If another ending or survival time is rewarded, an unrewarded quit block is not a goal.
        time_reward = mission.find(rewards.RewardForTimeTaken)
        has_explicit_goal = bool(time_reward and time_reward.delta > 0) or any(
            condition.kind & BY_GOAL and condition.reward > 0 for _, condition in declared_conditions
        )
        self._reward_handlers = mission.find_all(rewards.RewardHandler)
        self._conditions: dict[tuple[Element, str], QuitCondition] = {}
        self._overridden: set[tuple[Element, str]] = set()
        for element, condition in declared_conditions:
            kind = condition.kind
            if has_explicit_goal and isinstance(element, quits.QuitBlock) and condition.is_assumed_goal:
                kind &= ~BY_GOAL
            kind = next((_LABELLED_KINDS[part] for part in condition.parts if part in _LABELLED_KINDS), kind)
            if goal_names is not None:
                is_named = not {condition.name, *condition.parts}.isdisjoint(map(str.lower, goal_names))
                if is_named != bool(kind & BY_GOAL):
                    kind = kind & ~BY_HAZARD ^ BY_GOAL
                    self._overridden.add((element, condition.name))
            self._conditions[element, condition.name] = condition._replace(kind=kind)
        self.conditions = list(self._conditions.values())
        # A description that several conditions share implies only the flags that they have in common.
        self._kinds = {DEATH.lower(): BY_DEATH}
        for part in {part for condition in self.conditions for part in condition.parts}:
            self._kinds[part] = reduce(
                and_, (condition.kind for condition in self.conditions if part in condition.parts)
            )
        self._validate_goal_names(goal_names or ())

    def classify_ending(self, description: str) -> int:
        """Return the `BY_*` flags that an ending's `description` implies."""
        return reduce(or_, (self._kinds.get(part, BY_EVENT) for part in _split_description(description)), 0)

    def is_success(self, ending: MissionEnded, last_reward: float, timed_out: bool | None = None) -> bool:
        """Return whether `ending` is a success. The mission does not need labelled descriptions.

        If the description matches several conditions, `timed_out` and `last_reward` select among them.
        """
        if ending.status != "ENDED":
            return False
        kind = self.classify_ending(ending.description)
        parts = _split_description(ending.description)
        if kind & (BY_GOAL | BY_HAZARD | BY_DEATH):
            return is_successful(kind)
        candidates = [
            condition for condition in self.conditions if condition.parts == parts and condition.name != QUIT
        ]
        if timed_out is not None:
            candidates = [condition for condition in candidates if (condition.name == TIME_UP) == timed_out]
        errors = [abs(condition.reward - last_reward) for condition in candidates]
        closest = [
            condition for condition, error in zip(candidates, errors, strict=True) if error == min(errors)
        ]
        return bool(closest) and all(is_successful(condition.kind) for condition in closest)

    def get_labelled_description(self, element: Any, name: str) -> str:
        """Return the description that determines the kind of `element`'s condition `name`."""
        condition = self._conditions[element, name.lower()]
        implied_kind = self.classify_ending(condition.description) if condition.parts else BY_EVENT
        if implied_kind == condition.kind and (element, condition.name) not in self._overridden:
            return condition.description
        label = _LABELS.get(condition.kind, f"blockstep_{name}")
        return f"{condition.description};{label}" if condition.description else label

    def describe_ambiguity(self) -> str | None:
        """Return a notice that lists the goals, if some are assumed and the mission has other objectives."""
        goals = [condition for condition in self.conditions if condition.kind & BY_GOAL]
        assumed_goals = [condition for condition in self.conditions if condition.is_assumed_goal]
        candidates = {(condition.name, condition.description) for condition in goals + assumed_goals}
        has_other_objective = len(candidates) > 1 or any(
            getattr(element, "reward", getattr(element, "delta", 0)) > 0
            for handler in self._reward_handlers
            for element in iter_elements(handler)
        )
        if not (assumed_goals and has_other_objective):
            return None
        names = sorted({goal.description or goal.name for goal in goals})
        return (
            "Some endings have no reward that marks them as goals. These count as successes: "
            f"{', '.join(names) or 'none'}. Pass --success NAME for each successful ending to change that."
        )

    def _validate_goal_names(self, goal_names: Collection[str]) -> None:
        known_names = {name for condition in self.conditions for name in (condition.name, *condition.parts)}
        for name in goal_names:
            if name.lower() not in known_names:
                raise UnknownEndingError(
                    f"--success {name!r} matches none of the mission's endings. "
                    f"Pass one of: {', '.join(sorted(known_names))}."
                )


def is_successful(kind: int) -> bool:
    """Return whether the `BY_*` flags in `kind` denote a goal without a hazard or a death."""
    return kind & (BY_GOAL | BY_HAZARD | BY_DEATH) == BY_GOAL


def label_endings(mission: Mission, criteria: SuccessCriteria) -> Mission:
    """Return `mission`, reduced to its first agent, with descriptions that classify each ending."""

    def label_types(specs: tuple[Any, ...]) -> Iterator[Any]:
        for spec in specs:
            descriptions = {name: criteria.get_labelled_description(spec, name) for name in spec.type}
            for description in dict.fromkeys(descriptions.values()):
                names = tuple(name for name in descriptions if descriptions[name] == description)
                yield replace(spec, type=names, description=description)

    def label_element(element: Any, name: str) -> Any:
        return replace(element, description=criteria.get_labelled_description(element, name))

    def label_handler(handler: Any) -> Any:
        match handler:
            case quits.AgentQuitFromTouchingBlockType():
                return replace(handler, blocks=tuple(label_types(handler.blocks)))
            case quits.ItemQuit():
                return replace(handler, items=tuple(label_types(handler.items)))
            case quits.AgentQuitFromCatchingMob():
                return replace(handler, mobs=tuple(label_types(handler.mobs)))
            case quits.AgentQuitFromReachingPosition():
                return replace(
                    handler, markers=tuple(label_element(marker, POSITION) for marker in handler.markers)
                )
            case quits.AgentQuitFromTimeUp() | quits.ServerQuitFromTimeUp():
                return label_element(handler, TIME_UP)
            case quits.AgentQuitFromReachingCommandQuota():
                quotas = tuple(label_element(quota, COMMAND_QUOTA) for quota in handler.quotas)
                handler = handler if handler.total is None else label_element(handler, COMMAND_QUOTA)
                return replace(handler, quotas=quotas)
            case MazeDecorator(add_quit_producer=producer) if producer:
                return replace(handler, add_quit_producer=label_element(producer, POSITION))
            case MissionQuitCommands():
                return replace(handler, quit_description=criteria.get_labelled_description(handler, QUIT))
        return handler

    return replace(mission, agents=(mission.agent,)).map_handlers(label_handler)


def _iter_conditions(mission: Mission, handler: Element) -> Iterator[tuple[Element, QuitCondition]]:
    """Yield each of a handler's quit conditions, with the element that declares it."""

    def create_condition(
        element: Any, name: str, kind: int, event_reward: float = 0
    ) -> tuple[Element, QuitCondition]:
        description = element.quit_description if name == QUIT else element.description
        reward = compute_end_reward(mission, description) + event_reward
        if isinstance(element, quits.QuitBlock) and name in HAZARD_BLOCKS:
            kind = BY_EVENT | BY_HAZARD
        elif reward > 0:
            kind |= BY_GOAL
        elif reward < 0 and kind & BY_EVENT:
            kind = BY_EVENT | BY_HAZARD
        is_assumed_goal = bool(kind & BY_GOAL) and reward == 0
        return element, QuitCondition(name.lower(), description, reward, kind, is_assumed_goal)

    def sum_rewards(field: str, is_match: Callable[[Any], bool]) -> float:
        handlers = mission.find_all(rewards.RewardHandler)
        return math.fsum(
            spec.reward * get_reward_share(mission, spec.distribution)
            for reward_handler in handlers
            if not isinstance(reward_handler, rewards.RewardForDiscardingItem)
            for spec in filter(is_match, getattr(reward_handler, field, ()))
        )

    def sum_block_rewards(marker: Point) -> float:
        return sum_rewards("blocks", lambda spec: _is_drawn_at(mission, spec.type, marker))

    def create_for_types(specs: tuple[Any, ...], field: str) -> Iterator[tuple[Element, QuitCondition]]:
        for spec in specs:
            for name in spec.type:
                kind = BY_EVENT if name in WATER_BLOCKS else BY_EVENT | BY_GOAL
                reward = sum_rewards(field, _create_type_filter(spec, name))
                if field == "blocks" and not reward:
                    reward = sum_rewards("markers", partial(_is_drawn_at, mission, {name}))
                yield create_condition(spec, name, kind, reward)

    match handler:
        case quits.AgentQuitFromTouchingBlockType():
            yield from create_for_types(handler.blocks, "blocks")
        case quits.ItemQuit():
            yield from create_for_types(handler.items, "items")
        case quits.AgentQuitFromCatchingMob():
            yield from create_for_types(handler.mobs, "mobs")
        case quits.AgentQuitFromReachingPosition():
            for marker in handler.markers:
                reward = sum_rewards("markers", _create_position_filter(marker)) or sum_block_rewards(marker)
                yield create_condition(marker, POSITION, BY_EVENT | BY_GOAL, reward)
        case quits.AgentQuitFromTimeUp() | quits.ServerQuitFromTimeUp():
            yield create_condition(handler, TIME_UP, BY_LIMIT)
        case quits.AgentQuitFromReachingCommandQuota():
            for quota in handler.quotas:
                yield create_condition(quota, COMMAND_QUOTA, BY_LIMIT)
            if handler.total is not None:
                yield create_condition(handler, COMMAND_QUOTA, BY_LIMIT)
        case MazeDecorator(add_quit_producer=producer) if producer:
            element, condition = create_condition(producer, POSITION, BY_EVENT | BY_GOAL)
            yield element, condition._replace(is_assumed_goal=False)
        case MissionQuitCommands():
            yield create_condition(handler, QUIT, BY_EVENT)


def _create_type_filter(spec: BlockSpec | quits.CaughtMob, name: str) -> Callable[[Any], bool]:
    """Return a predicate for the reward specs that can trigger together with `spec`'s type `name`."""

    def is_match(other: Any) -> bool:
        other_names = (other_name.removeprefix("flowing_") for other_name in other.type)
        if name.removeprefix("flowing_") not in other_names:
            return False
        value_pairs = ((getattr(spec, key, ()), getattr(other, key, ())) for key in ("colour", "variant"))
        return all(not (first and second) or set(first) & set(second) for first, second in value_pairs)

    return is_match


def _create_position_filter(marker: Point) -> Callable[[Any], bool]:
    """Return a predicate for the reward markers at the same position as `marker`."""
    position = marker.x, marker.y, marker.z
    return lambda other: (
        math.dist(position, (other.x, other.y, other.z)) <= max(marker.tolerance, other.tolerance)
    )


def _is_drawn_at(mission: Mission, names: Collection[str], position: Pos) -> bool:
    """Return whether the block under `position` is drawn as a single block with a type in `names`."""
    cell = math.floor(position.x), math.floor(position.y - 0.5), math.floor(position.z)
    shapes = (shape for decorator in mission.find_all(DrawingDecorator) for shape in decorator.objects)
    return any(
        get_bounding_box(shape) == (cell, cell) for shape in shapes if getattr(shape, "type", None) in names
    )


def _split_description(description: str) -> list[str]:
    """Split `description` into lower-case parts. Malmo joins descriptions with `;` and ignores their case."""
    return [part for part in description.lower().split(";") if part]
