"""Reconstruction of the full inventory on MineRL 1.0, which omits the armour and off-hand slots."""

from collections.abc import Iterable, Set

from blockstep.bridge.drivers.minerl.inventory_0_4 import ARMOUR_SLOTS, PLAYER_INVENTORY
from blockstep.engine.voxel.constants import INVENTORY_SLOT_COUNT, OFF_HAND_SLOT
from blockstep.engine.voxel.observations.observer import JsonObject
from blockstep.mission_xml.model import Mission

SWAP_TIMEOUT_TICKS = 3  # for the game's server to swap the hands


class InventoryTracker:
    """Tracks the selected slot and the equipment's quantities, which 1.0 does not report.

    The off hand's quantity is the number of items that left the main inventory when the hands were swapped.
    """

    def __init__(self, mission: Mission) -> None:
        self._start_quantities = {stack.slot: stack.quantity for stack in mission.agent.start.inventory or ()}
        self._selected_slot = 0
        self._keys_down: Set[str] = set()
        self._swap_ticks_left = 0
        self._previous_stacks: list[JsonObject] = []
        self._off_hand: JsonObject = {"type": "air", "quantity": 0}

    def record_keys(self, keys_down: Set[str]) -> None:
        """Record the keys that are down in the next tick. Call this before every tick."""
        pressed = keys_down - self._keys_down
        self._keys_down = keys_down
        slots = [int(key.removeprefix("hotbar.")) - 1 for key in pressed if key.startswith("hotbar.")]
        self._selected_slot = max(slots, default=self._selected_slot)
        if "swapHands" in pressed:
            self._swap_ticks_left = SWAP_TIMEOUT_TICKS

    def complete_inventory(self, observation: JsonObject) -> None:
        """Add the missing stacks and keys, in place, to a result of `convert_observation_from_1_0`."""
        if "inventory" not in observation:
            return
        stacks = observation["inventory"]
        items = {name: _get_item(stack) for name, stack in observation.get("equipped_items", {}).items()}
        self._update_off_hand(items.get("offhand", {"type": "air"}), stacks)
        self._previous_stacks = stacks
        equipped = {
            slot: items[name] | {"quantity": self._start_quantities.get(slot, 1)}
            for name, slot in ARMOUR_SLOTS.items()
            if name in items
        } | {OFF_HAND_SLOT: self._off_hand}
        observation["inventory"] = stacks + [
            stack | {"index": slot, "inventory": PLAYER_INVENTORY}
            for slot, stack in equipped.items()
            if stack["type"] != "air"
        ]
        observation["inventoriesAvailable"] = [{"name": PLAYER_INVENTORY, "size": INVENTORY_SLOT_COUNT}]
        observation["currentItemIndex"] = self._selected_slot

    def _update_off_hand(self, item: JsonObject, stacks: list[JsonObject]) -> None:
        is_same_item = item == _get_item(self._off_hand)
        is_swap_due = self._swap_ticks_left > 0
        self._swap_ticks_left -= 1
        if is_same_item and not is_swap_due:
            return
        moved_count = _count_item(self._previous_stacks, item) - _count_item(stacks, item)
        if moved_count or not is_same_item:
            previous_count = self._off_hand["quantity"] if is_same_item else 0
            self._off_hand = item | {"quantity": max(previous_count + moved_count, 1)}
            self._swap_ticks_left = 0


def _get_item(stack: JsonObject) -> JsonObject:
    return {key: stack[key] for key in ("type", "variant") if key in stack}


def _count_item(stacks: Iterable[JsonObject], item: JsonObject) -> int:
    return sum(stack["quantity"] for stack in stacks if _get_item(stack) == item)
