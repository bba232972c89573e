"""Translation of an agent's reward and quit handlers into a table of rules."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel import triggers
from blockstep.engine.voxel.constants import CODE_COUNT, TICK_MS
from blockstep.engine.voxel.content.blocks import BLOCK_IDS, describe_block
from blockstep.engine.voxel.content.items import ITEM_IDS, describe_item
from blockstep.engine.voxel.content.mobs import ENTITY_NAMES
from blockstep.engine.voxel.opcodes import VERBS
from blockstep.engine.voxel.state import RULE
from blockstep.engine.voxel.world.scene import Scene
from blockstep.mission_xml.diagnostics.compatibility import find_dialects
from blockstep.mission_xml.elements import quits, rewards
from blockstep.mission_xml.elements.commands import MissionQuitCommands
from blockstep.mission_xml.elements.common import BlockSpec, ItemSpec
from blockstep.mission_xml.ending import BY_DEATH, DEATH, MissionEnded
from blockstep.mission_xml.model import AgentSection, Mission
from blockstep.mission_xml.rewards import DENSITY_CODES, compute_end_reward, get_reward_share
from blockstep.mission_xml.success import SuccessCriteria

# Malmo compares blocks by their unlocalised name, which the blocks of each group share.
_EQUIVALENT_BLOCKS = (
    {"lava", "flowing_lava"},
    {"water", "flowing_water"},
    {"log", "log2"},
    {"leaves", "leaves2"},
    {"furnace", "lit_furnace"},
    {"redstone_ore", "lit_redstone_ore"},
    {"redstone_lamp", "lit_redstone_lamp"},
    {"redstone_torch", "unlit_redstone_torch"},
    {"snow", "snow_layer"},
    {"stone_slab", "double_stone_slab"},
    {"wooden_slab", "double_wooden_slab"},
    {"standing_sign", "wall_sign"},
    {"brown_mushroom", "red_mushroom"},
    {"stone_button", "wooden_button"},
)
_TOUCH_MODES = {
    "constant": triggers.ALWAYS,
    "onceOnly": triggers.ONCE,
    "oncePerBlock": triggers.ONCE_PER_BLOCK,
    "oncePerTimeSpan": triggers.ONCE_PER_SPAN,
}
_ALL_VERBS = range(len(VERBS))


@dataclass(frozen=True, slots=True)
class Rule:
    """One reward or quit condition: the Python form of a `RULE` record."""

    trigger: int
    codes: Iterable[int] = ()  # the blocks, items, mobs, verbs or chat patterns that match
    mode: int = 0
    amount: float = 0  # the tolerance, count or number of ticks that the trigger needs
    position: tuple[float, float, float] = (0, 0, 0)
    reward: float = 0
    initial_reward: float = 0
    distribution: str = ""
    description: str | None = None  # None for a reward rule
    reward_slot: int = 0
    quit_handler: int = triggers.NO_QUIT_HANDLER


class RuleTable:
    """The rules of one agent, sorted by trigger.

    Attributes:
        records: The `RULE` array that the kernels read.
        first_rule: The index at which each trigger's rules start, followed by the rule count.
        dimensions: The reward dimension of each reward slot.
        end_reward_slot: The slot of RewardForMissionEnd, or -1.
    """

    def __init__(self, mission: Mission, agent: AgentSection, scene: Scene, uses_minerl: bool) -> None:
        # The functions that compute reward shares and classify endings apply to a mission's first agent.
        self._mission = mission = replace(mission, agents=(agent,))
        self._criteria = SuccessCriteria(mission)
        self.dimensions = sorted({handler.dimension for handler in mission.find_all(rewards.RewardHandler)})
        end_handler = mission.find(rewards.RewardForMissionEnd)
        self.end_reward_slot = self.dimensions.index(end_handler.dimension) if end_handler else -1
        self._rules = sorted(self._iter_rules(agent, scene, uses_minerl), key=lambda rule: rule.trigger)
        rule_triggers = [rule.trigger for rule in self._rules]
        self.first_rule = np.searchsorted(rule_triggers, range(triggers.TRIGGER_COUNT + 1))
        self.records = np.zeros(len(self._rules), RULE)
        for record, rule in zip(self.records, self._rules, strict=True):
            self._fill_record(record, rule)

    def get_step_outcome(self, agent_state: Record) -> tuple[dict[int, float], MissionEnded | None]:
        """Return the latest step's rewards by dimension, and the ending if the episode has ended."""
        reward_mask = int(agent_state["reward_mask"])
        step_rewards = {
            dimension: float(agent_state["rewards"][slot])
            for slot, dimension in enumerate(self.dimensions)
            if reward_mask >> slot & 1
        }
        if not agent_state["ending"]:
            return step_rewards, None
        fired_rules = (self._rules[number - 1] for number in agent_state["fired_quit_rules"] if number)
        description = ";".join(rule.description for rule in fired_rules if rule.description)
        status = "PLAYER_DIED" if agent_state["ending"] & BY_DEATH else "ENDED"
        return step_rewards, MissionEnded(status=status, description=description, rewards=step_rewards)

    def _iter_rules(self, agent: AgentSection, scene: Scene, uses_minerl: bool) -> Iterator[Rule]:
        mission = self._mission
        for handler in mission.find_all(rewards.RewardHandler):
            slot = self.dimensions.index(handler.dimension)
            for rule in iter_reward_rules(handler, uses_minerl, mission.ms_per_tick):
                yield replace(rule, reward_slot=slot)
        rules_by_handler = [
            *(list(iter_quit_rules(handler)) for handler in agent.handlers),
            [replace(rule, trigger=triggers.TRIGGER_MAZE_GOAL) for rule in iter_quit_rules(scene.goal)],
            [Rule(triggers.TRIGGER_DEATH, description=DEATH)],
            [rule for handler in mission.server.handlers.quits for rule in iter_quit_rules(handler)],
        ]
        for handler_index, rules in enumerate(filter(None, rules_by_handler)):
            yield from (replace(rule, quit_handler=handler_index) for rule in rules)

    def _fill_record(self, record: Record, rule: Rule) -> None:
        is_match = np.zeros(CODE_COUNT, np.bool_)
        is_match[list(rule.codes)] = True
        record["code_bitmap"] = np.packbits(is_match, bitorder="little")
        record["x"], record["y"], record["z"] = rule.position
        record["mode"] = rule.mode
        record["amount"] = rule.amount
        record["reward_slot"] = rule.reward_slot
        record["quit_handler"] = rule.quit_handler
        if rule.description is None:
            share = get_reward_share(self._mission, rule.distribution)
            record["reward"] = rule.reward * share
            record["initial_reward"] = rule.initial_reward * share
        else:
            record["reward"] = compute_end_reward(self._mission, rule.description)
            record["ending"] = self._criteria.classify_ending(rule.description)


def is_minerl(mission: Mission) -> bool:
    """Return whether only MineRL can run `mission`. A few handlers behave differently in MineRL."""
    return "malmo" not in find_dialects(mission)


def iter_reward_rules(
    handler: rewards.RewardHandler, uses_minerl: bool, ms_per_tick: int = TICK_MS
) -> Iterator[Rule]:
    """Yield the rules of a reward handler. RewardForMissionEnd has none: quit rules carry its rewards."""
    match handler:
        case rewards.RewardForTouchingBlockType():
            for block in handler.blocks:
                cooldown_ticks = block.cooldown_in_ms / ms_per_tick  # wall-clock time, unlike a time limit
                mode = _TOUCH_MODES[block.behaviour]
                yield _create_reward_rule(
                    block, triggers.TRIGGER_TOUCH, _get_codes(block), mode, cooldown_ticks
                )
        case rewards.RewardForReachingPosition():
            for marker in handler.markers:
                mode = triggers.ONCE if marker.oneshot else triggers.ALWAYS
                rule = _create_reward_rule(marker, triggers.TRIGGER_POSITION, (), mode, marker.tolerance)
                yield replace(rule, position=(marker.x, marker.y, marker.z))
        case rewards.RewardForSendingCommand():
            yield _create_reward_rule(handler, triggers.TRIGGER_COMMAND, _ALL_VERBS)
        case rewards.RewardForSendingMatchingChatMessage():
            for index, chat_match in enumerate(handler.matches):
                yield _create_reward_rule(chat_match, triggers.TRIGGER_CHAT, [index])
        case rewards.RewardForCollectingItem():
            for item in handler.items:
                yield _create_reward_rule(item, triggers.TRIGGER_COLLECT, _get_codes(item))
        case rewards.RewardForDiscardingItem():
            for item in handler.items:
                yield _create_reward_rule(item, triggers.TRIGGER_DISCARD, _get_codes(item))
        case rewards.RewardForPossessingItem() | rewards.RewardForCraftingItem():
            trigger = triggers.TRIGGER_CRAFT
            mode = triggers.ON_REACHING if handler.sparse else triggers.UP_TO_AMOUNT
            if isinstance(handler, rewards.RewardForPossessingItem):
                trigger = triggers.TRIGGER_POSSESS
                mode = _get_minerl_possession_mode(handler) if uses_minerl else mode
            for item, codes in _iter_item_types(handler.items):
                yield _create_reward_rule(item, trigger, codes, mode, max(item.amount, 1))
        case rewards.RewardForDamagingEntity():
            for mob in handler.mobs:
                yield _create_reward_rule(mob, triggers.TRIGGER_DAMAGE, [*map(ENTITY_NAMES.index, mob.type)])
        case rewards.RewardForTimeTaken():
            yield Rule(
                triggers.TRIGGER_TICK,
                mode=DENSITY_CODES[handler.density],
                reward=handler.delta,
                initial_reward=handler.initial_reward,
                distribution=handler.reward_distribution,
            )
        case rewards.RewardForDistanceTraveledToCompassTarget():
            yield Rule(
                triggers.TRIGGER_COMPASS_DISTANCE,
                mode=DENSITY_CODES[handler.density],
                reward=handler.reward_per_block,
                distribution=handler.reward_distribution,
            )


def iter_quit_rules(handler: object) -> Iterator[Rule]:
    """Yield the rules of a quit handler, or nothing for any other object."""
    match handler:
        case quits.AgentQuitFromTouchingBlockType():
            for block in handler.blocks:
                codes = _get_codes(block, matches_absent_property=True)
                yield Rule(triggers.TRIGGER_TOUCH, codes, description=block.description)
        case quits.AgentQuitFromReachingPosition():
            for marker in handler.markers:
                yield Rule(
                    triggers.TRIGGER_POSITION,
                    amount=marker.tolerance,
                    position=(marker.x, marker.y, marker.z),
                    description=marker.description,
                )
        case quits.AgentQuitFromTimeUp() | quits.ServerQuitFromTimeUp():
            is_agent_limit = isinstance(handler, quits.AgentQuitFromTimeUp)
            yield Rule(
                triggers.TRIGGER_AGENT_TIME_UP if is_agent_limit else triggers.TRIGGER_SERVER_TIME_UP,
                amount=math.ceil(int(handler.time_limit_ms) / TICK_MS),
                description=handler.description,
            )
        case quits.AgentQuitFromReachingCommandQuota():
            if handler.total is not None:
                yield _create_quota_rule(
                    triggers.TRIGGER_COMMAND, _ALL_VERBS, handler.total, handler.description
                )
            for quota in handler.quotas:
                verbs = [VERBS.index(verb) for verb in quota.commands if verb in VERBS]
                yield _create_quota_rule(triggers.TRIGGER_COMMAND, verbs, quota.quota, quota.description)
        case quits.AgentQuitFromCollectingItem():
            for item in handler.items:
                yield _create_quota_rule(triggers.TRIGGER_COLLECT, _get_codes(item), 1, item.description)
        case quits.AgentQuitFromPossessingItem() | quits.AgentQuitFromCraftingItem():
            is_crafting = isinstance(handler, quits.AgentQuitFromCraftingItem)
            trigger = triggers.TRIGGER_CRAFT if is_crafting else triggers.TRIGGER_POSSESS
            for item, codes in _iter_item_types(handler.items):
                yield _create_quota_rule(trigger, codes, max(item.amount, 1), item.description)
        case MissionQuitCommands():
            yield _create_quota_rule(
                triggers.TRIGGER_COMMAND, [VERBS.index("quit")], 1, handler.quit_description
            )


def _create_reward_rule(
    element: Any, trigger: int, codes: Iterable[int], mode: int = triggers.PER_UNIT, amount: float = 0
) -> Rule:
    return Rule(trigger, codes, mode, amount, reward=element.reward, distribution=element.distribution)


def _create_quota_rule(trigger: int, codes: Iterable[int], quota: int, description: str) -> Rule:
    return Rule(trigger, codes, triggers.ON_REACHING, quota, description=description)


def _get_minerl_possession_mode(handler: rewards.RewardForPossessingItem) -> int:
    if handler.sparse:
        return triggers.ON_FIRST_REACHING
    return triggers.PER_NEW_MULTIPLE if handler.exclude_loops else triggers.PER_BATCH


def _iter_item_types(specs: Iterable[ItemSpec]) -> Iterator[tuple[Any, list[int]]]:
    """Yield a spec and the matching codes for each of its types, since each type has its own count."""
    for spec in specs:
        for name in dict.fromkeys(spec.type):
            yield spec, _get_codes(replace(spec, type=(name,)))


def _get_codes(spec: BlockSpec, matches_absent_property: bool = False) -> list[int]:
    """Return the block states or item codes that match `spec`.

    With `matches_absent_property`, a block that has no colour or variant matches any colour or variant.
    """
    ids = ITEM_IDS if isinstance(spec, ItemSpec) else BLOCK_IDS
    describe = describe_item if isinstance(spec, ItemSpec) else describe_block
    filters = {key: values for key, values in (("variant", spec.variant), ("colour", spec.colour)) if values}

    def is_match(code: int) -> bool:
        return all(
            describe(code)[key] in values if key in describe(code) else matches_absent_property
            for key, values in filters.items()
        )

    names = set(spec.type).union(*(group for group in _EQUIVALENT_BLOCKS if not group.isdisjoint(spec.type)))
    return [code for name in names for code in range(ids[name] << 4, (ids[name] + 1) << 4) if is_match(code)]
