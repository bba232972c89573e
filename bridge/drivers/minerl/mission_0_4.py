"""Translation of missions and commands between Malmo's semantics and MineRL 0.4's.

The driver uses the `translate_*` functions. The emulator uses `interpret_mission_as_0_4`, their inverse.
"""

from dataclasses import replace

from blockstep.bridge.drivers.handlers import replace_start, transform_elements
from blockstep.bridge.drivers.minerl.inventory_0_4 import (
    METADATA_MASK,
    convert_command_slots,
    convert_slot_from_0_4,
    convert_slot_to_0_4,
)
from blockstep.engine.voxel.constants import INVENTORY_SLOT_COUNT, OFF_HAND_SLOT
from blockstep.engine.voxel.content.items import get_item_code
from blockstep.engine.voxel.observations.observer import JsonObject
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.base import ALL_DIALECTS, Element
from blockstep.mission_xml.elements.commands import ContinuousMovementCommands
from blockstep.mission_xml.elements.rewards import (
    RewardForCollectingItem,
    RewardForDamagingEntity,
    RewardForPossessingItem,
)
from blockstep.mission_xml.model import InventoryObject, Mission

# In synchronous mode, 0.4 applies a whole tick's `turn` and `pitch` in the player update and in the render.
ANGLE_UPDATES_PER_TICK = 2
THROWING_HANDLERS = (RewardForCollectingItem, RewardForDamagingEntity)  # their constructors throw in 0.4


def translate_mission_to_0_4(mission: Mission) -> Mission:
    """Return the mission that behaves on 0.4 as `mission` does on Malmo.

    The caller must already have removed RewardForCollectingItem, which the driver computes itself.
    """
    if mission.find(RewardForDamagingEntity):
        raise UsageError(
            "RewardForDamagingEntity throws an exception in MineRL 0.4, which then starts the mission "
            "without its handlers. Remove the handler, or use malmo:// or the embedded engine."
        )
    if stacks := mission.agent.start.inventory:
        # A slot past Malmo's last one shows that the mission already uses 0.4's indices.
        has_malmo_slots = all(stack.slot < INVENTORY_SLOT_COUNT for stack in stacks)
        translated = (
            replace(
                stack,
                slot=convert_slot_to_0_4(stack.slot) if has_malmo_slots else stack.slot,
                metadata=get_metadata(stack),
            )
            for stack in stacks
        )
        mission = replace_start(mission, inventory=tuple(translated))
        if any(stack.slot == OFF_HAND_SLOT for stack in stacks) and has_malmo_slots:
            raise UsageError(
                "MineRL 0.4 cannot start with an item in the off hand (slot 40): its schema ends one slot "
                "earlier. Put the item in another slot, or use the embedded engine."
            )
    return _scale_turn_speed(mission, 1 / ANGLE_UPDATES_PER_TICK)


def translate_command_to_0_4(command: str) -> str:
    """Return the command to send. `inventory 1` becomes `inventory 0`, which counts but opens no screen."""
    return "inventory 0" if opens_screen(command) else convert_command_slots(command, convert_slot_to_0_4)


def interpret_mission_as_0_4(mission: Mission) -> tuple[Mission, dict[int, JsonObject]]:
    """Return the mission that makes the engine behave like 0.4, and the stacks in slots 36 to 359."""
    for handler in mission.agent.handlers:
        if isinstance(handler, THROWING_HANDLERS):
            raise UsageError(
                f"{handler.tag} throws an exception in MineRL 0.4, which then starts the mission without "
                "its handlers. Remove the handler."
            )
    if not mission.find(RewardForPossessingItem):
        # The `metadata` that 0.4's schema requires of every stack must not select MineRL's difficulty.
        mission = replace(mission, source_dialects=ALL_DIALECTS)
    stored_stacks: dict[int, JsonObject] = {}
    if stacks := mission.agent.start.inventory:
        carried = []
        for stack in stacks:
            if (slot := convert_slot_from_0_4(stack.slot)) < INVENTORY_SLOT_COUNT:
                carried.append(replace(_keep_metadata_only(stack), slot=slot))
            else:
                stored = {"type": stack.type, "metadata": stack.metadata, "quantity": stack.quantity}
                stored_stacks[stack.slot] = stored
        mission = replace_start(mission, inventory=tuple(carried))
    return _scale_turn_speed(mission, ANGLE_UPDATES_PER_TICK), stored_stacks


def opens_screen(command: str) -> bool:
    """Return whether `command` opens a screen, which raises an AssertionError in 0.4."""
    return command.lower() == "inventory 1"


def get_metadata(stack: InventoryObject) -> int:
    """Return the metadata value of `stack`, including the bits of its `variant` and `colour`."""
    return stack.metadata | _get_named_metadata(stack)


def _get_named_metadata(stack: InventoryObject) -> int:
    if not (stack.variant or stack.colour):
        return 0
    return get_item_code(stack.type, stack.variant, stack.colour) & METADATA_MASK


def _keep_metadata_only(stack: InventoryObject) -> InventoryObject:
    """Drop `variant` and `colour`, which 0.4 ignores. If they match `metadata`, keep Malmo's format."""
    if stack.metadata == _get_named_metadata(stack):
        return replace(stack, metadata=0)
    return replace(stack, variant=None, colour=None)


def _scale_turn_speed(mission: Mission, factor: float) -> Mission:
    def scale_element(element: Element) -> Element:
        if isinstance(element, ContinuousMovementCommands):
            return replace(element, turn_speed_degs=element.turn_speed_degs * factor)
        return element

    return mission.with_handlers(
        transform_elements(handler, scale_element) for handler in mission.agent.handlers
    )
