"""Evaluation of a mission's item rewards and item quits from successive inventories.

MineRL 1.0 has none of these handlers, and RewardForCollectingItem throws an exception in 0.4.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from blockstep.bridge.drivers.minerl.inventory_0_4 import METADATA_BITS, is_carried
from blockstep.engine.voxel.content.items import ITEM_IDS, ITEM_NAMES, get_item_code
from blockstep.engine.voxel.observations.observer import JsonObject
from blockstep.engine.voxel.rules.evaluation import compute_reward_multiplier
from blockstep.engine.voxel.rules.table import Rule, is_minerl, iter_quit_rules, iter_reward_rules
from blockstep.engine.voxel.triggers import TRIGGER_COLLECT, TRIGGER_DISCARD
from blockstep.mission_xml.elements import quits, rewards
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.rewards import add_rewards, get_reward_share

ITEM_REWARD_HANDLERS = (
    rewards.RewardForCollectingItem,
    rewards.RewardForDiscardingItem,
    rewards.RewardForPossessingItem,
)
ITEM_QUIT_HANDLERS = (quits.AgentQuitFromCollectingItem, quits.AgentQuitFromPossessingItem)


@dataclass(slots=True)
class _RuleState:
    rule: Rule
    handler_index: int
    dimension: int = 0
    count: int = 0
    max_count: int = 0

    def apply_change(self, change: int) -> float:
        """Count a signed `change` in an item's quantity, and return how many times the rule fires."""
        amount = change
        if self.rule.trigger == TRIGGER_COLLECT:
            amount = max(change, 0)
        elif self.rule.trigger == TRIGGER_DISCARD:
            amount = max(-change, 0)
        multiplier = compute_reward_multiplier(
            self.rule.mode, self.rule.amount, self.count, self.max_count, amount
        )
        self.count += amount
        self.max_count = max(self.max_count, self.count)
        return multiplier


class ItemRuleEvaluator:
    """Applies the engine's item rules to the handlers whose type is in `handler_types`.

    As on the engine, the starting inventory triggers no rule. It is `start_stacks` if those are passed, and
    otherwise the first inventory that is evaluated.
    """

    def __init__(
        self,
        mission: Mission,
        start_stacks: Iterable[JsonObject] | None = None,
        handler_types: tuple[type, ...] = (*ITEM_REWARD_HANDLERS, *ITEM_QUIT_HANDLERS),
    ) -> None:
        self._mission = mission
        self._item_counts = None if start_stacks is None else _count_items(start_stacks)
        self._rule_states: list[_RuleState] = []
        for index, handler in enumerate(mission.agent.handlers):
            if not isinstance(handler, handler_types):
                continue
            if isinstance(handler, ITEM_REWARD_HANDLERS):
                rules = iter_reward_rules(handler, is_minerl(mission))
                self._rule_states += (_RuleState(rule, index, handler.dimension) for rule in rules)
            else:
                self._rule_states += (_RuleState(rule, index) for rule in iter_quit_rules(handler))

    def get_item_types(self) -> set[str]:
        return {ITEM_NAMES[code >> METADATA_BITS] for code in self._item_counts or ()}

    def evaluate_inventory(self, inventory: Iterable[JsonObject]) -> tuple[dict[int, float], list[str]]:
        """Return the rewards and the quit descriptions for the change since the previous inventory."""
        counts = _count_items(inventory)
        previous_counts = counts if self._item_counts is None else self._item_counts
        self._item_counts = counts
        rewards: dict[int, float] = {}
        descriptions: dict[int, str] = {}  # by handler index, because each handler reports at most one
        for code in previous_counts | counts:
            if not (change := counts[code] - previous_counts[code]):
                continue
            for state in self._rule_states:
                rule = state.rule
                if code in rule.codes and (multiplier := state.apply_change(change)) > 0:
                    if rule.description is None:
                        share = get_reward_share(self._mission, rule.distribution)
                        add_rewards(rewards, {state.dimension: rule.reward * share * multiplier})
                    else:
                        descriptions.setdefault(state.handler_index, rule.description)
        return rewards, list(descriptions.values())


def _count_items(stacks: Iterable[JsonObject]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for stack in filter(is_carried, stacks):
        if stack["type"] in ITEM_IDS:  # a mission cannot refer to items that are newer than Malmo
            code = get_item_code(stack["type"], stack.get("variant"), stack.get("colour"))
            counts[code] += stack["quantity"]
    return counts
