"""A player's interactions with the world: digging, attacking, placing blocks, opening doors and eating."""

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import CREATIVE, DROP, REMOVED, SPECTATOR, SURVIVAL
from blockstep.engine.voxel.content.blocks import AIR, BLOCK_STATE_COUNT
from blockstep.engine.voxel.content.items import EXACT_META, STICK, STICK_DROP_PROBABILITY
from blockstep.engine.voxel.content.records import (
    OPENS_ADJACENT,
    OPENS_BY_HAND,
    OPENS_BY_SWITCH,
    get_block_properties,
)
from blockstep.engine.voxel.entities.drops import spawn_drop
from blockstep.engine.voxel.entities.health import (
    MAX_AIR_TICKS,
    MAX_FOOD,
    TICKS_PER_SECOND,
    apply_melee_damage,
)
from blockstep.engine.voxel.entities.physics import overlaps_box
from blockstep.engine.voxel.entities.raycast import cast_ray
from blockstep.engine.voxel.opcodes import KEY_ATTACK, KEY_USE
from blockstep.engine.voxel.player.inventory import (
    add_items,
    damage_held_item,
    get_held_item_properties,
    record_item_change,
    remove_items,
)
from blockstep.engine.voxel.rules.evaluation import record_event
from blockstep.engine.voxel.state import NO_ENTITY, next_random_float, resolve_entity
from blockstep.engine.voxel.triggers import TRIGGER_DAMAGE, TRIGGER_DISCARD, TRIGGER_POSSESS
from blockstep.engine.voxel.world.storage import get_block, get_block_storage, get_traits, set_block

BLOCK_REACH = 4.5  # blocks
ENTITY_REACH = 3.0
CREATIVE_REACH = 5.0
DIG_COOLDOWN_TICKS = 5
MISS_COOLDOWN_TICKS = 10
USE_COOLDOWN_TICKS = 4
EAT_DURATION_TICKS = 32
MAX_ATTACK_CHARGE_TICKS = 100
DIG_PENALTY = 5  # divides the digging speed once in the air, and once under water
OPEN_BIT = 4  # in the metadata of a door, gate or trapdoor


@routine
def find_target(world: Record, agent: Record, end_y_offset: float) -> None:
    """Set `agent.ray_hit` to the block or mob in reach. A ray with an `end_y_offset` hits only blocks."""
    is_creative = agent.game_mode == CREATIVE
    block_reach = CREATIVE_REACH if is_creative else BLOCK_REACH
    entity_reach = CREATIVE_REACH if is_creative else ENTITY_REACH
    cast_ray(world, agent, block_reach, 0.0 if end_y_offset else entity_reach, end_y_offset, False)


@routine
def process_attack_and_use_keys(world: Record, agent: Record) -> None:
    """Apply the attack and use keys for one tick."""
    is_attack_clicked = agent.pressed_keys >> KEY_ATTACK & 1 != 0
    is_attack_held = agent.controls[KEY_ATTACK] != 0
    is_use_held = agent.controls[KEY_USE] != 0
    is_use_triggered = agent.pressed_keys >> KEY_USE & 1 != 0 or (is_use_held and not agent.use_cooldown)
    agent.attack_charge_ticks = min(agent.attack_charge_ticks + 1, MAX_ATTACK_CHARGE_TICKS)
    agent.use_cooldown = max(agent.use_cooldown - 1, 0)
    agent.miss_cooldown = max(agent.miss_cooldown - 1, 0) if is_attack_held else 0
    if not is_use_held:
        agent.eat_ticks = 0
    if not is_attack_held:
        agent.dig_progress = 0.0
    is_attacking = is_attack_clicked or is_attack_held
    if agent.game_mode == SPECTATOR or not (is_attacking or is_use_triggered or agent.eat_ticks):
        return
    if agent.eat_ticks:
        _continue_eating(world, agent)
        return

    find_target(world, agent, 0.0)
    hit = agent.ray_hit
    can_build = agent.game_mode in (SURVIVAL, CREATIVE)
    if hit.block != AIR:
        if is_attacking and not agent.miss_cooldown and can_build:
            _dig_block(world, agent)
    elif is_attack_clicked and not agent.miss_cooldown:
        if hit.entity_index != NO_ENTITY:
            _attack_entity(world, agent, resolve_entity(world, hit.entity_index))
        elif agent.game_mode != CREATIVE:
            agent.miss_cooldown = MISS_COOLDOWN_TICKS
        agent.attack_charge_ticks = 0

    if is_use_triggered and not agent.dig_progress:
        agent.use_cooldown = USE_COOLDOWN_TICKS - 1
        if get_block_properties(world.pointers.block_table, hit.block).opens in (
            OPENS_BY_HAND,
            OPENS_ADJACENT,
        ):
            _toggle_doors(world, hit)
        elif get_held_item_properties(world, agent).food:
            agent.eat_ticks = 1 if agent.food < MAX_FOOD and agent.game_mode != CREATIVE else 0
        elif can_build:
            place_block(world, agent, agent.selected_slot + 0, EXACT_META + 0, False, False)


@routine
def _attack_entity(world: Record, agent: Record, victim: Record) -> None:
    player = agent.entity
    weapon = get_held_item_properties(world, agent)
    charge = min((agent.attack_charge_ticks + 0.5) * weapon.attack_speed / TICKS_PER_SECOND, 1.0)
    is_critical = charge > 0.9 and player.fall_distance > 0 and not player.sprinting
    damage = weapon.damage * (0.2 + 0.8 * charge * charge) * (1.5 if is_critical else 1.0)
    record_event(agent, TRIGGER_DAMAGE, victim.code + 0, damage)
    previous_health = victim.health
    victim.angry = True
    if apply_melee_damage(world, player, victim, damage):
        agent.damage_dealt += int((previous_health - victim.health) * 10 + 0.5)
        agent.kill_count += victim.kind == REMOVED
        agent.exhaustion += 0.1
        damage_held_item(world, agent, 1 if weapon.is_sword else 2)


@routine
def _dig_block(world: Record, agent: Record) -> None:
    """Dig the targeted block for one tick, and break it once the progress reaches 1."""
    if agent.dig_cooldown:
        agent.dig_cooldown -= 1
        return
    player = agent.entity
    hit = agent.ray_hit
    position = agent.dig_position
    if position[0] != hit.x or position[1] != hit.y or position[2] != hit.z:
        position[0], position[1], position[2] = hit.x, hit.y, hit.z
        agent.dig_progress = 0.0
    item = get_held_item_properties(world, agent)
    traits = get_traits(get_block_storage(world.pointers.blocks, 0), hit.block)
    is_effective_tool = item.tool != 0 and item.tool == traits.tool
    can_harvest = traits.tier < 0 or (is_effective_tool and item.tier >= traits.tier)
    is_first_tick = not agent.dig_progress
    if agent.game_mode == CREATIVE:
        agent.dig_progress = 0.0 if item.is_sword else 1.0
        can_harvest = False
    elif traits.hardness >= 0:
        speed = (item.dig_speed if is_effective_tool else 1.0) * agent.dig_speed_multiplier
        speed /= (1 if player.on_ground else DIG_PENALTY) * (
            1 if player.air == MAX_AIR_TICKS else DIG_PENALTY
        )
        agent.dig_progress += speed / max(traits.hardness, 1e-9) / (30 if can_harvest else 100)
    if agent.dig_progress < 1 - 1e-9:
        return

    agent.dig_progress = 0.0
    agent.exhaustion += 0.005
    if traits.hardness != 0:
        agent.dig_cooldown = 0 if is_first_tick and agent.game_mode != CREATIVE else DIG_COOLDOWN_TICKS
        damage_held_item(world, agent, 2 if item.is_sword else 1)
    break_block(world, agent, can_harvest and world.has_tile_drops, False)


@routine
def break_block(world: Record, agent: Record, has_drop: bool, collects_drop: bool) -> None:
    """Remove the targeted block. Sand or gravel above it falls instantly.

    With `collects_drop`, the drop goes directly into the inventory, and only the excess is spawned.
    """
    hit = agent.ray_hit
    x, y, z = hit.x, hit.y, hit.z
    blocks = get_block_storage(world.pointers.blocks, 0)
    properties = get_block_properties(world.pointers.block_table, hit.block)
    if has_drop and properties.count and next_random_float(world) < properties.drop_probability:
        code = properties.drop + 0
        count = properties.count + 0
        if collects_drop:
            record_item_change(agent, code, count)
            count = add_items(world, agent, code, count, 0)
        if count:
            drop_x = x + 0.25 + next_random_float(world) / 2
            drop_z = z + 0.25 + next_random_float(world) / 2
            spawn_drop(world, code, count, drop_x, y + 0.25, drop_z)
    if has_drop and properties.drops_sticks and blocks.generated_levels:
        _drop_sticks(world, x + 0.5, y + 0.25, z + 0.5)
    while True:
        block_above = get_block(blocks, x, y + 1, z)
        replacement = block_above if get_traits(blocks, block_above).falls else AIR
        set_block(blocks, x, y, z, replacement)
        if replacement == AIR:
            return
        y += 1


@routine
def _drop_sticks(world: Record, x: float, y: float, z: float) -> None:
    """Randomly drop sticks from leaves on generated terrain, as in Minecraft 1.14 and later.

    This uses a separate random stream, so that it does not affect other drops.
    """
    rng_state = world.rng_state
    world.rng_state = ~rng_state
    if next_random_float(world) < STICK_DROP_PROBABILITY:
        spawn_drop(world, STICK + 0, 1 + int(2 * next_random_float(world)), x, y, z)
    world.rng_state = rng_state


@routine
def place_block(
    world: Record, agent: Record, slot: int, code_mask: int, is_command: bool, is_jumping: bool
) -> None:
    """Place the block in `slot` against the targeted face, unless an entity obstructs it.

    `code_mask` selects the bits of the item code that the block keeps. The `use` key replaces a target such
    as tall grass and needs a free cell, but the mod's commands (`is_command`) always overwrite the adjacent
    cell. With `is_jumping`, the agent's own player is excluded from the collision check.
    """
    hit = agent.ray_hit
    stack = agent.inventory[slot]
    if hit.block == AIR or not 0 < stack.code < BLOCK_STATE_COUNT:
        return
    blocks = get_block_storage(world.pointers.blocks, 0)
    block = stack.code & code_mask
    x, y, z = hit.x, hit.y, hit.z
    if is_command or not get_traits(blocks, hit.block).replaceable:
        x, y, z = x + hit.normal_x, y + hit.normal_y, z + hit.normal_z
    if not (is_command or get_traits(blocks, get_block(blocks, x, y, z)).replaceable):
        return
    traits = get_traits(blocks, block)
    ignored_index = -1 - agent.entity.agent_index if is_jumping else NO_ENTITY
    for index in range(-world.agent_count, world.entity_count):
        entity = resolve_entity(world, index)
        can_obstruct = traits.solid and entity.kind != DROP and index != ignored_index
        if can_obstruct and overlaps_box(entity, x + 0.5, y + 0.0, z + 0.5, 0.5, traits.top):
            return

    while traits.falls and y > 0 and get_traits(blocks, get_block(blocks, x, y - 1, z)).replaceable:
        y -= 1
    set_block(blocks, x, y, z, block)
    record_event(agent, TRIGGER_DISCARD, block, stack.count + 0.0)  # Malmo counts the whole held stack
    record_event(agent, TRIGGER_POSSESS, block, -1.0)
    if agent.game_mode != CREATIVE:
        remove_items(stack, 1)


@routine
def _toggle_doors(world: Record, hit: Record) -> None:
    """Toggle both halves of the door that `hit` refers to, or of each door next to that lever or button."""
    blocks = get_block_storage(world.pointers.blocks, 0)
    block_table = world.pointers.block_table
    radius = 1 if get_block_properties(block_table, hit.block).opens == OPENS_ADJACENT else 0
    for x in range(hit.x - radius, hit.x + radius + 1):
        for y in range(hit.y - 1, hit.y + 2):
            for z in range(hit.z - radius, hit.z + radius + 1):
                block = get_block(blocks, x, y, z)
                if get_block_properties(block_table, block).opens in (OPENS_BY_HAND, OPENS_BY_SWITCH):
                    set_block(blocks, x, y, z, block ^ OPEN_BIT)


@routine
def _continue_eating(world: Record, agent: Record) -> None:
    item = get_held_item_properties(world, agent)
    agent.eat_ticks = agent.eat_ticks + 1 if item.food else 0
    if agent.eat_ticks > EAT_DURATION_TICKS:
        agent.eat_ticks = 0
        agent.food = min(agent.food + item.food, MAX_FOOD)
        agent.saturation = min(agent.saturation + item.saturation, agent.food)
        remove_items(agent.inventory[agent.selected_slot], 1)
