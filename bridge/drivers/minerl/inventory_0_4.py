"""Conversion of stacks and slot indices between Malmo's 41-slot inventory and MineRL 0.4's 365-slot one."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from blockstep.engine.voxel.constants import (
    HOTBAR_SLOT_COUNT,
    INVENTORY_SLOT_COUNT,
    MAIN_SLOT_COUNT,
    OFF_HAND_SLOT,
)
from blockstep.engine.voxel.content.items import ITEM_IDS, describe_item, get_item_code, get_item_table
from blockstep.engine.voxel.observations.observer import JsonObject
from blockstep.engine.voxel.rules.table import is_minerl
from blockstep.mission_xml.elements.observations import (
    ObservationFromEquippedItem,
    ObservationFromFullInventory,
    ObservationFromHotBar,
)
from blockstep.mission_xml.model import Mission

PLAYER_INVENTORY = "inventory"
INVENTORY_KEYS = ("inventory", "inventoriesAvailable", "currentItemIndex")
MAIN_SLOT_COUNT_0_4 = 360  # the armour and off-hand slots follow these
INVENTORY_SLOT_COUNT_0_4 = MAIN_SLOT_COUNT_0_4 + INVENTORY_SLOT_COUNT - MAIN_SLOT_COUNT
ARMOUR_SLOTS = {name: slot for slot, name in enumerate(("feet", "legs", "chest", "head"), MAIN_SLOT_COUNT)}
# 0.4's ObservationFromEquippedItem reads these slots, whatever is selected or worn.
EQUIPMENT_SLOTS_0_4 = {"mainhand": 0, "feet": 1, "legs": 2, "chest": 3, "head": 4, "offhand": 5}
METADATA_BITS = 4  # an item code is the item's ID followed by these bits
METADATA_MASK = (1 << METADATA_BITS) - 1
EMPTY_STACK = {"type": "air", "quantity": 0}

_FLAT_VARIANT_KEY = re.compile(r"(InventorySlot|Hotbar|container\.\w+Slot)_[0-9]+_(colour|variant)")
_SLOT_COMMAND = re.compile(r"(swap|combine)InventoryItems ", re.IGNORECASE)
_PLAYER_SLOT = re.compile(r"(?:(?<= )|(?<= inventory:))[0-9]{1,9}(?= |$)")


def convert_slot_to_0_4(slot: int) -> int:
    """Map Malmo's slots 36 to 40 to 360 to 364, and slots 41 to 364 to 0.4's additional storage."""
    if not MAIN_SLOT_COUNT <= slot < INVENTORY_SLOT_COUNT_0_4:
        return slot
    if slot < INVENTORY_SLOT_COUNT:
        return slot - MAIN_SLOT_COUNT + MAIN_SLOT_COUNT_0_4
    return slot - INVENTORY_SLOT_COUNT + MAIN_SLOT_COUNT


def convert_slot_from_0_4(slot: int) -> int:
    """Invert `convert_slot_to_0_4`."""
    if not MAIN_SLOT_COUNT <= slot < INVENTORY_SLOT_COUNT_0_4:
        return slot
    if slot >= MAIN_SLOT_COUNT_0_4:
        return slot - MAIN_SLOT_COUNT_0_4 + MAIN_SLOT_COUNT
    return slot - MAIN_SLOT_COUNT + INVENTORY_SLOT_COUNT


def convert_command_slots(command: str, convert_slot: Callable[[int], int]) -> str:
    """Apply `convert_slot` to the player's slot indices in a swap or combine command."""
    if not _SLOT_COMMAND.match(command):
        return command
    return _PLAYER_SLOT.sub(lambda slot: str(convert_slot(int(slot[0]))), command)


def decode_metadata(stack: JsonObject) -> JsonObject:
    """Return a copy of `stack` with `variant` and `colour` instead of `metadata`."""
    stack = dict(stack)
    metadata = stack.pop("metadata")
    item_id = ITEM_IDS.get(stack["type"])
    return (
        stack
        if item_id is None
        else describe_item(item_id << METADATA_BITS | metadata & METADATA_MASK) | stack
    )


def encode_metadata(stack: JsonObject) -> JsonObject:
    """Return a copy of `stack` with `metadata` instead of `variant` and `colour`."""
    stack = dict(stack)
    code = get_item_code(stack["type"], stack.pop("variant", None), stack.pop("colour", None))
    return stack | {"metadata": code & METADATA_MASK}


def convert_stacks_from_0_4(stacks: Iterable[JsonObject]) -> list[JsonObject]:
    """Return the non-empty `stacks` in Malmo's format and order."""
    decoded = [decode_metadata(stack) for stack in stacks if stack["quantity"]]
    for stack in filter(is_carried, decoded):
        stack["index"] = convert_slot_from_0_4(stack["index"])
    return sorted(decoded, key=lambda stack: (not is_carried(stack), stack["index"]))


def convert_inventory_to_0_4(observation: JsonObject, stored_stacks: Mapping[int, JsonObject]) -> None:
    """Rewrite the inventory and the hotbar in place. `stored_stacks` are in 0.4's slots 36 to 359."""
    _remove_flat_variants(observation)
    if "inventory" in observation:
        slots = list(_EMPTY_SLOTS)
        for index, stack in stored_stacks.items():
            slots[index] = slots[index] | stack
        for stack in map(encode_metadata, observation["inventory"]):
            if is_carried(stack):
                stack["index"] = convert_slot_to_0_4(stack["index"])
                slots[stack["index"]] = stack
            else:
                slots.append(stack)
        observation["inventory"] = slots
    elif "InventorySlot_0_size" in observation:
        stacks = dict(stored_stacks)
        for slot in range(INVENTORY_SLOT_COUNT):
            item, size = (observation[f"InventorySlot_{slot}_{field}"] for field in ("item", "size"))
            stacks[convert_slot_to_0_4(slot)] = {"type": item, "quantity": size}
        observation |= _flatten_stacks("InventorySlot_", stacks, range(INVENTORY_SLOT_COUNT_0_4))


def resize_player_inventory(inventories: Iterable[JsonObject], size: int) -> list[JsonObject]:
    return [
        inventory | {"size": size} if inventory["name"] == PLAYER_INVENTORY else inventory
        for inventory in inventories
    ]


def is_carried(stack: JsonObject) -> bool:
    """Return whether `stack` is in the player's inventory rather than in a container."""
    return bool(stack.get("inventory", PLAYER_INVENTORY) == PLAYER_INVENTORY)


class InventoryViews:
    """Derives the inventory observations of a mission from `ObservationFromFullInventory flat="false"`.

    0.4's flat inventory and hotbar have no colour or variant, and its equipment is that of fixed slots.
    """

    def __init__(self, mission: Mission) -> None:
        self._full_inventory = mission.find(ObservationFromFullInventory)
        self._has_variants = not is_minerl(mission)  # as on the engine
        self._has_hotbar = self._has_variants and mission.find(ObservationFromHotBar) is not None
        self._has_equipment = mission.find(ObservationFromEquippedItem) is not None
        self.needs_stacks = bool(self._full_inventory or self._has_hotbar or self._has_equipment)

    def rewrite_observation(self, observation: JsonObject) -> None:
        """Rewrite, in place, an `observation` from `convert_observation_from_0_4`."""
        if "currentItemIndex" not in observation:  # the game's server has not answered yet
            observation.pop("equipped_items", None)
            return
        stacks = observation["inventory"]
        carried = {stack["index"]: stack for stack in stacks if is_carried(stack)}
        if self._has_hotbar:  # its items and sizes come from the game's client, and may be more recent
            for slot in range(HOTBAR_SLOT_COUNT):
                stack = carried.get(slot, EMPTY_STACK)
                prefix = f"Hotbar_{slot}_"
                if stack["type"] == observation.get(f"{prefix}item"):
                    observation |= {prefix + key: stack[key] for key in ("variant", "colour") if key in stack}
        if self._has_equipment:
            observation["equipped_items"] = _derive_equipment(observation, carried)
        if not self._full_inventory:
            for key in INVENTORY_KEYS:
                observation.pop(key, None)
        elif self._full_inventory.flat:
            observation |= _flatten_inventories(
                observation.pop("inventory"), observation["inventoriesAvailable"]
            )
            if not self._has_variants:
                _remove_flat_variants(observation)


_EMPTY_SLOTS = tuple(
    EMPTY_STACK | {"metadata": 0, "index": index, "inventory": PLAYER_INVENTORY}
    for index in range(INVENTORY_SLOT_COUNT_0_4)
)


def _remove_flat_variants(observation: JsonObject) -> None:
    for key in [
        key for key in observation if key.endswith(("_colour", "_variant")) and _FLAT_VARIANT_KEY.match(key)
    ]:
        del observation[key]


def _flatten_inventories(stacks: Sequence[JsonObject], inventories: Iterable[JsonObject]) -> JsonObject:
    flat: JsonObject = {}
    for inventory in inventories:
        name = inventory["name"]
        by_slot = {stack["index"]: stack for stack in stacks if stack["inventory"] == name}
        prefix = "InventorySlot_" if name == PLAYER_INVENTORY else f"container.{name}Slot_"
        flat |= _flatten_stacks(prefix, by_slot, sorted({*range(inventory["size"]), *by_slot}))
    return flat


def _flatten_stacks(prefix: str, stacks: Mapping[int, JsonObject], slots: Iterable[int]) -> JsonObject:
    suffixes = {"quantity": "size", "type": "item", "variant": "variant", "colour": "colour"}
    return {
        f"{prefix}{slot}_{suffixes[field]}": value
        for slot in slots
        for field, value in stacks.get(slot, EMPTY_STACK).items()
        if field in suffixes
    }


def _derive_equipment(observation: JsonObject, carried: Mapping[int, JsonObject]) -> JsonObject:
    """Return the equipped items. 0.4 reports damage for slots 0 to 5 only; others lack `currentDamage`."""
    reported = {slot: observation["equipped_items"][name] for name, slot in EQUIPMENT_SLOTS_0_4.items()}

    def describe_slot(slot: int) -> JsonObject:
        if slot in reported or slot not in carried:
            return dict(reported.get(slot, {}))
        stack = carried[slot]
        item = {"type": stack["type"], "metadata": encode_metadata(stack)["metadata"]}
        durability = int(get_item_table()["durability"][ITEM_IDS[stack["type"]]])
        damage = {"maxDamage": durability} if durability else {"currentDamage": -1, "maxDamage": -1}
        return item | {"quantity": stack["quantity"]} | damage

    slots = {"mainhand": observation["currentItemIndex"], "offhand": OFF_HAND_SLOT} | ARMOUR_SLOTS
    return {name: describe_slot(slot) for name, slot in slots.items()}
