"""Operations on a player's inventory: adding, removing, picking up and throwing items."""

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import (
    CREATIVE,
    DROP,
    EYE_HEIGHT,
    INVENTORY_SLOT_COUNT,
    MAIN_SLOT_COUNT,
    SPECTATOR,
)
from blockstep.engine.voxel.content.records import get_item_properties
from blockstep.engine.voxel.entities.drops import spawn_drop
from blockstep.engine.voxel.entities.physics import overlaps_box
from blockstep.engine.voxel.entities.raycast import get_look_direction
from blockstep.engine.voxel.rules.evaluation import record_event
from blockstep.engine.voxel.state import get_agent_state, get_entity
from blockstep.engine.voxel.triggers import TRIGGER_COLLECT, TRIGGER_DISCARD, TRIGGER_POSSESS

THROWN_PICKUP_DELAY_TICKS = 40
THROW_SPEED = 0.3  # blocks per tick


@routine
def get_held_item_properties(world: Record, agent: Record) -> Record:
    return get_item_properties(world.pointers.item_table, agent.inventory[agent.selected_slot].code >> 4)


@routine
def find_item_slot(agent: Record, code: int) -> int:
    """Return the first slot that holds any variant of the item `code`, or -1."""
    for slot in range(INVENTORY_SLOT_COUNT):
        if agent.inventory[slot].code >> 4 == code >> 4:
            return slot
    return -1


@routine
def add_items(world: Record, agent: Record, code: int, count: int, damage: int) -> int:
    """Add `count` items to the inventory, and return the number that did not fit. Air is discarded."""
    if not code:
        return 0
    max_stack_size = get_item_properties(world.pointers.item_table, code >> 4).max_stack_size
    # Try the selected slot, then one pass over the matching stacks, then a second pass over the empty slots.
    for index in range(-1, 2 * MAIN_SLOT_COUNT):
        stack = agent.inventory[agent.selected_slot if index < 0 else index % MAIN_SLOT_COUNT]
        is_candidate = stack.code == code if stack.count else index >= MAIN_SLOT_COUNT
        if is_candidate:
            added_count = max(min(count, max_stack_size - stack.count), 0)
            if not stack.count:
                stack.code = code
                stack.damage = damage
            stack.count += added_count
            count -= added_count
        if not count:
            break
    return count


@routine
def remove_items(stack: Record, count: int) -> None:
    stack.count -= count
    if not stack.count:
        stack.code = stack.damage = 0


@routine
def record_item_change(agent: Record, code: int, count_change: int) -> None:
    """Notify the rules that items were collected or, if `count_change` is negative, discarded."""
    trigger = TRIGGER_COLLECT if count_change > 0 else TRIGGER_DISCARD
    record_event(agent, trigger, code, abs(count_change) + 0.0)
    record_event(agent, TRIGGER_POSSESS, code, count_change + 0.0)


@routine
def damage_held_item(world: Record, agent: Record, amount: int) -> None:
    """Use up `amount` of the held item's durability, and destroy the item if none is left."""
    stack = agent.inventory[agent.selected_slot]
    durability = get_held_item_properties(world, agent).durability
    if durability and agent.game_mode != CREATIVE:
        stack.damage += amount
        if stack.damage > durability:
            record_event(agent, TRIGGER_POSSESS, stack.code + 0, -1.0)
            remove_items(stack, 1)


@routine
def pick_up_drops(world: Record) -> None:
    """Move the drops that are in reach into the players' inventories.

    `update_entities` runs next. It decrements each drop's cooldown, and removes the drops that are now empty.
    """
    for agent_index in range(world.agent_count):
        agent = get_agent_state(world.pointers.agents, agent_index)
        if agent.ending or agent.game_mode == SPECTATOR:
            continue
        player = agent.entity
        for index in range(world.entity_count):
            drop = get_entity(world.pointers.entities, index)
            if (
                drop.kind == DROP
                and drop.cooldown <= 1
                and overlaps_box(
                    drop, player.x, player.y - 0.5, player.z, player.radius + 1, player.height + 1
                )
            ):
                remaining_count = add_items(world, agent, drop.code + 0, drop.count + 0, drop.item_damage + 0)
                if remaining_count < drop.count:
                    record_item_change(agent, drop.code + 0, drop.count - remaining_count)
                drop.count = remaining_count


@routine
def spawn_drop_at_hand(world: Record, player: Record, code: int, count: int) -> Record:
    return spawn_drop(world, code, count, player.x, player.y + EYE_HEIGHT - 0.3, player.z)


@routine
def throw_held_item(world: Record, agent: Record) -> None:
    """Throw one item of the selected stack along the look direction."""
    stack = agent.inventory[agent.selected_slot]
    if not stack.count:
        return
    drop = spawn_drop_at_hand(world, agent.entity, stack.code + 0, 1)
    dx, dy, dz = get_look_direction(agent.entity)
    drop.vx, drop.vy, drop.vz = dx * THROW_SPEED, dy * THROW_SPEED + 0.1, dz * THROW_SPEED
    drop.item_damage = stack.damage
    drop.cooldown = THROWN_PICKUP_DELAY_TICKS
    drop.never_merges = False
    record_item_change(agent, stack.code + 0, -1)
    remove_items(stack, 1)
