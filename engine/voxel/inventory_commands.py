"""The commands that move item stacks between the slots of the inventory and of containers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.content.items import ITEM_IDS, get_item_table
from blockstep.engine.voxel.observations.observer import PLAYER_INVENTORY, ObservationBuilder
from blockstep.engine.voxel.opcodes import NO_VERB, OP_ITEM_EVENT
from blockstep.engine.voxel.player.commands import EngineCommand
from blockstep.engine.voxel.state import ITEM_STACK

INVENTORY_VERBS = ("swapinventoryitems", "combineinventoryitems", "equip")


class _SlotReference(NamedTuple):
    inventory_name: str
    slot: int


class InventoryCommandHandler:
    """Runs the commands in `INVENTORY_VERBS` for one agent. `execute` runs an engine command."""

    def __init__(self, observer: ObservationBuilder, execute: Callable[[EngineCommand], bool]) -> None:
        self._observer = observer
        self._execute = execute

    def prepare_command(self, verb: str, argument: str) -> Callable[[], None] | None:
        """Return a function that applies the command.

        Return None if the command is malformed or names a container that is out of reach. As in Malmo, a
        command with an invalid slot index is handled, and has no effect.
        """
        if verb == "equip":
            return partial(self._equip_item, argument)
        inventories = self._observer.get_accessible_inventories()
        try:
            first, second = references = [_parse_slot_reference(word) for word in argument.split(" ")]
            sizes = [len(inventories[reference.inventory_name]) for reference in references]
        except (ValueError, KeyError):
            return None
        if first == second or not (0 <= first.slot < sizes[0] and 0 <= second.slot < sizes[1]):
            return lambda: None
        stacks = [inventories[name][slot] for name, slot in references]
        # The rules are notified only if items enter or leave the player's inventory.
        player_stack = None
        if first.inventory_name != second.inventory_name:
            player_stack = stacks[0 if first.inventory_name == PLAYER_INVENTORY else 1]
        return partial(self._move_items, verb == "swapinventoryitems", stacks, player_stack)

    def _move_items(self, is_swap: bool, stacks: list[Record], player_stack: Record | None) -> None:
        move_stacks = _swap_stacks if is_swap else _combine_stacks
        if player_stack is None:
            move_stacks(*stacks)
            return
        old_code, old_count, _ = player_stack.item()
        move_stacks(*stacks)
        new_code, new_count, _ = player_stack.item()
        if is_swap:
            changes = [(old_code, -old_count), (new_code, new_count)]
        else:
            changes = [(old_code or new_code, new_count - old_count)]
        for code, count_change in changes:
            if count_change:
                self._execute(EngineCommand(OP_ITEM_EVENT, NO_VERB, code, count_change))

    def _equip_item(self, argument: str) -> None:
        """Swap the first stack that matches `name` or `name#metadata` into the selected slot."""
        name, _, metadata = argument.partition("#")
        agent = self._observer.agent
        for stack in agent["inventory"]:
            if stack["code"] >> 4 == ITEM_IDS.get(name) and metadata in ("", str(stack["code"] & 15)):
                _swap_stacks(stack, agent["inventory"][agent["selected_slot"]])
                return


def _parse_slot_reference(word: str) -> _SlotReference:
    """Parse `slot` or `inventory_name:slot`."""
    name, _, slot = word.rpartition(":")
    return _SlotReference(name or PLAYER_INVENTORY, int(slot))


def _swap_stacks(first: Record, second: Record) -> None:
    for field in ITEM_STACK.names or ():
        first[field], second[field] = second[field], first[field]


def _combine_stacks(target: Record, source: Record) -> None:
    if target["count"] and target["code"] == source["code"]:
        free_count = max(get_item_table()["max_stack_size"][target["code"] >> 4] - target["count"], 0)
        moved_count = min(free_count, source["count"])
        target["count"] += moved_count
        source["count"] -= moved_count
        if not source["count"]:
            source["code"] = 0
