"""Item rewards that the driver computes from the inventory, because those of MineRL 0.4 are incorrect."""

import re

from blockstep.bridge.drivers.handlers import get_allowed_verbs
from blockstep.bridge.drivers.minerl.inventory_0_4 import convert_stacks_from_0_4, decode_metadata
from blockstep.bridge.drivers.minerl.item_rules import ITEM_QUIT_HANDLERS, ItemRuleEvaluator
from blockstep.bridge.drivers.minerl.mission_0_4 import get_metadata
from blockstep.bridge.drivers.minerl.session import MineRLSession, TickReply
from blockstep.engine.voxel.rules.table import is_minerl
from blockstep.mission_xml.elements.commands import DiscreteMovementCommands
from blockstep.mission_xml.elements.rewards import RewardForCollectingItem, RewardForPossessingItem
from blockstep.mission_xml.model import Mission

# The item quits are replaced too, because the game would end the mission before reporting the item.
REPLACED_HANDLERS = (RewardForCollectingItem, RewardForPossessingItem, *ITEM_QUIT_HANDLERS)

_INVENTORY_PATTERN = re.compile(rb'"inventory":\s*\[[^\]]*')


def needs_item_rewards(mission: Mission) -> bool:
    """Return whether the driver must compute the item rewards of `mission`.

    In 0.4, RewardForCollectingItem throws an exception. RewardForPossessingItem follows different rules from
    Malmo's, and misses the items that a discrete `attack` collects.
    """
    if mission.find(RewardForCollectingItem):
        return True
    return mission.find(RewardForPossessingItem) is not None and (
        not is_minerl(mission)
        or "attack" in get_allowed_verbs(mission.agent.handlers, DiscreteMovementCommands)
    )


class ItemRewardTracker:
    """Evaluates `REPLACED_HANDLERS` per tick. Send `mission` with ObservationFromFullInventory added."""

    def __init__(self, mission: Mission) -> None:
        self.mission = mission.with_handlers(
            handler for handler in mission.agent.handlers if not isinstance(handler, REPLACED_HANDLERS)
        )
        start_stacks = {
            stack.slot: {"type": stack.type, "metadata": get_metadata(stack), "quantity": stack.quantity}
            for stack in mission.agent.start.inventory or ()
        }
        self._evaluator = ItemRuleEvaluator(
            mission, map(decode_metadata, start_stacks.values()), REPLACED_HANDLERS
        )
        self._inventory_json: list[bytes] = []

    def evaluate_tick(self, session: MineRLSession, reply: TickReply) -> tuple[dict[int, float], list[str]]:
        """Return a tick's rewards and quit descriptions. Its JSON is parsed only if the inventory changed."""
        previous_json = self._inventory_json
        self._inventory_json = _INVENTORY_PATTERN.findall(reply.info)
        if self._inventory_json in (previous_json, []):
            return {}, []
        return self._evaluator.evaluate_inventory(
            convert_stacks_from_0_4(session.decode_info(reply)["inventory"])
        )
