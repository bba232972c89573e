"""The interaction kernel, which executes the commands and keys that involve items, blocks or other entities.

It is called by address, so that a mission in which the agent only moves does not compile it.
"""

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import DAMAGE_OUT_OF_WORLD, HOTBAR_SLOT_COUNT, OFF_HAND_SLOT
from blockstep.engine.voxel.content.blocks import AIR
from blockstep.engine.voxel.content.items import ANY_META, EXACT_META
from blockstep.engine.voxel.entities.health import apply_damage
from blockstep.engine.voxel.opcodes import (
    KEY_DROP,
    KEY_FIRST_HOTBAR,
    KEY_PICK_ITEM,
    KEY_SWAP_HANDS,
    OP_ATTACK,
    OP_CHAT_EVENT,
    OP_CRAFT,
    OP_DISCARD,
    OP_GIVE,
    OP_ITEM_EVENT,
    OP_KILL,
    OP_PLACE,
    OP_PROCESS_KEYS,
    OP_USE,
)
from blockstep.engine.voxel.player.crafting import craft_item
from blockstep.engine.voxel.player.interaction import (
    break_block,
    find_target,
    place_block,
    process_attack_and_use_keys,
)
from blockstep.engine.voxel.player.inventory import (
    add_items,
    find_item_slot,
    record_item_change,
    spawn_drop_at_hand,
    throw_held_item,
)
from blockstep.engine.voxel.rules.evaluation import record_event
from blockstep.engine.voxel.state import get_agent_state, get_world_state, resolve_entity
from blockstep.engine.voxel.triggers import TRIGGER_CHAT

LETHAL_DAMAGE = 1e6


@kernel(_nrt=False)
def execute_interaction(agent_address: int) -> None:
    """Execute the command in the agent's `interaction` field. `opcodes` documents the operands."""
    agent = get_agent_state(agent_address, 0)
    world = get_world_state(agent.pointers.world, 0)
    command = agent.interaction
    opcode = command.opcode
    a, b = int(command.a), int(command.b)
    if opcode == OP_PROCESS_KEYS:
        if agent.pressed_keys >> KEY_DROP:
            _process_inventory_keys(world, agent)
        process_attack_and_use_keys(world, agent)
    elif opcode == OP_ATTACK:
        find_target(world, agent, 0.0)
        if agent.ray_hit.block != AIR:
            break_block(world, agent, True, True)
    elif opcode == OP_USE:
        find_target(world, agent, command.c)
        place_block(world, agent, agent.selected_slot + 0, EXACT_META + 0, True, command.c > 0)
    elif opcode == OP_PLACE:
        slot = find_item_slot(agent, a)
        if slot >= 0:
            find_target(world, agent, 0.0)
            # The mod places a new stack, which does not have the original's metadata.
            place_block(world, agent, slot, ANY_META + 0, True, False)
    elif opcode == OP_DISCARD:
        throw_held_item(world, agent)
    elif opcode == OP_CRAFT:
        craft_item(world, agent, a, b)
    elif opcode == OP_GIVE:
        excess_count = add_items(world, agent, a, b, 0)
        record_item_change(agent, a, b - excess_count)
        if excess_count:
            spawn_drop_at_hand(world, agent.entity, a, excess_count)
    elif opcode == OP_ITEM_EVENT:
        record_item_change(agent, a, b)
    elif opcode == OP_CHAT_EVENT:
        record_event(agent, TRIGGER_CHAT, a, 1.0)
    elif opcode == OP_KILL:
        apply_damage(world, resolve_entity(world, a), LETHAL_DAMAGE, DAMAGE_OUT_OF_WORLD)


@routine
def _process_inventory_keys(world: Record, agent: Record) -> None:
    """Apply the hotbar, swap-hands, drop and pick-item keys that were pressed since the last tick."""
    pressed_keys = agent.pressed_keys
    for slot in range(HOTBAR_SLOT_COUNT):
        if pressed_keys >> (KEY_FIRST_HOTBAR + slot) & 1 and slot != agent.selected_slot:
            agent.selected_slot = slot
            agent.attack_charge_ticks = agent.eat_ticks = 0
    if pressed_keys >> KEY_SWAP_HANDS & 1:
        main_hand, off_hand = agent.inventory[agent.selected_slot], agent.inventory[OFF_HAND_SLOT]
        main_hand.code, off_hand.code = off_hand.code, main_hand.code
        main_hand.count, off_hand.count = off_hand.count, main_hand.count
        main_hand.damage, off_hand.damage = off_hand.damage, main_hand.damage
    if pressed_keys >> KEY_DROP & 1:
        throw_held_item(world, agent)
    if pressed_keys >> KEY_PICK_ITEM & 1:
        find_target(world, agent, 0.0)
        for slot in range(HOTBAR_SLOT_COUNT):
            if agent.ray_hit.block != AIR and agent.inventory[slot].code == agent.ray_hit.block:
                agent.selected_slot = slot
