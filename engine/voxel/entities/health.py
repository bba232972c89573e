"""Damage, death, air supply and hunger."""

import math

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import (
    ANIMAL,
    CREATIVE,
    DAMAGE_DROWN,
    DAMAGE_FALL,
    DAMAGE_HOT_FLOOR,
    DAMAGE_IN_FIRE,
    DAMAGE_IN_WALL,
    DAMAGE_LAVA,
    DAMAGE_MOB,
    DAMAGE_NONE,
    DAMAGE_ON_FIRE,
    DAMAGE_OUT_OF_WORLD,
    DAMAGE_STARVE,
    DROP,
    EASY,
    HARD,
    MAIN_SLOT_COUNT,
    NORMAL,
    OFF_HAND_SLOT,
    PEACEFUL,
    PLAYER,
    REMOVED,
    SPECTATOR,
)
from blockstep.engine.voxel.content.blocks import WATER
from blockstep.engine.voxel.content.records import get_item_properties
from blockstep.engine.voxel.entities.drops import append_drop
from blockstep.engine.voxel.entities.physics import get_block_at_point
from blockstep.engine.voxel.state import get_agent_state, next_random_float
from blockstep.engine.voxel.world.storage import get_block_storage, get_traits

TICKS_PER_SECOND = 20
MAX_AIR_TICKS = 300
MAX_SAFE_FALL = 3  # blocks
VOID_Y = -64
LAVA_FIRE_TICKS = 300
FIRE_TICKS = 160
PANIC_TICKS = 100
KNOCKBACK_SPEED = 0.4  # blocks per tick
# For this long after a hit, only the damage in excess of that hit applies. Malmo shortens a player's period.
MOB_IMMUNITY_TICKS = 10
PLAYER_IMMUNITY_TICKS = 1

MAX_FOOD = 20
MIN_REGENERATION_FOOD = 18
EXHAUSTION_PER_FOOD = 4
EXHAUSTION_PER_HEALTH = 6.0
FOOD_INTERVAL_TICKS = 80  # between two regeneration or starvation events
SATURATED_FOOD_INTERVAL_TICKS = 10


@routine
def apply_damage(world: Record, entity: Record, amount: float, cause: int) -> float:
    """Damage `entity`, and return the amount left after immunity and armour. A dead mob drops its loot."""
    is_player = entity.kind == PLAYER
    if is_player:
        game_mode = get_agent_state(world.pointers.agents, entity.agent_index + 0).game_mode
        is_invulnerable = game_mode in (CREATIVE, SPECTATOR)
    else:
        is_invulnerable = entity.invulnerable
    if entity.health <= 0 or (is_invulnerable and cause != DAMAGE_OUT_OF_WORLD):
        return 0.0
    damage = amount - (entity.last_damage if entity.hurt_ticks else 0.0)
    if damage <= 0:
        return 0.0
    entity.last_damage = amount
    if not entity.hurt_ticks:
        entity.hurt_ticks = PLAYER_IMMUNITY_TICKS if is_player else MOB_IMMUNITY_TICKS

    if is_player:
        agent = get_agent_state(world.pointers.agents, entity.agent_index + 0)
        agent.damage_amount = damage
        agent.damage_cause = cause
        if cause <= DAMAGE_HOT_FLOOR:
            damage = _reduce_by_armour(world, agent, damage)
            agent.exhaustion += 0.1
        agent.damage_taken += int(damage * 10 + 0.5)
    entity.health = max(entity.health - damage, 0.0)
    if entity.kind == ANIMAL:
        entity.panic_ticks = PANIC_TICKS
    if entity.health <= 0 and not is_player:
        entity.kind = REMOVED
        if entity.loot and world.has_mob_loot:
            loot_count = 1 + int(next_random_float(world) * entity.count)
            append_drop(world, entity.loot + 0, loot_count, entity.x, entity.y, entity.z)
    return damage


@routine
def _reduce_by_armour(world: Record, agent: Record, damage: float) -> float:
    armour = toughness = 0
    for slot in range(MAIN_SLOT_COUNT, OFF_HAND_SLOT):
        item = get_item_properties(world.pointers.item_table, agent.inventory[slot].code >> 4)
        armour += item.armour
        toughness += item.toughness
    effective_armour = min(max(armour - damage / (2 + toughness / 4), armour / 5), 20.0)
    return damage * (1 - effective_armour / 25)


@routine
def apply_melee_damage(world: Record, attacker: Record, victim: Record, amount: float) -> float:
    """Damage `victim` like `apply_damage`, and knock it back unless it was damaged recently."""
    was_hurt = victim.hurt_ticks > 0
    damage = apply_damage(world, victim, amount, DAMAGE_MOB)
    if damage and not was_hurt:
        dx, dz = victim.x - attacker.x, victim.z - attacker.z
        scale = KNOCKBACK_SPEED / max(math.sqrt(dx * dx + dz * dz), 1e-4)
        victim.vx, victim.vz = victim.vx / 2 + dx * scale, victim.vz / 2 + dz * scale
        if victim.on_ground:
            victim.vy = min(victim.vy / 2 + KNOCKBACK_SPEED, KNOCKBACK_SPEED)
    return damage


@routine
def scale_by_difficulty(world: Record, damage: float) -> float:
    """Return a mob's attack damage at the world's difficulty."""
    if world.difficulty == EASY:
        return min(damage / 2 + 1, damage)
    return damage * 1.5 if world.difficulty == HARD else damage


@routine
def apply_hazards(world: Record, entity: Record) -> None:
    """Update the air supply and burning of `entity`, and apply this tick's worst environmental damage."""
    blocks = get_block_storage(world.pointers.blocks, 0)
    entity.hurt_ticks = max(entity.hurt_ticks - 1, 0)
    damage, cause = 0.0, DAMAGE_NONE
    if entity.kind != DROP and not entity.no_clip:
        eye_y = entity.y + entity.height * 0.9
        eye_traits = get_traits(blocks, get_block_at_point(blocks, entity.x, eye_y, entity.z))
        entity.air = entity.air - 1 if eye_traits.liquid == WATER and not entity.undead else MAX_AIR_TICKS
        if eye_traits.opaque:
            damage, cause = 1.0, DAMAGE_IN_WALL
        if entity.air <= -TICKS_PER_SECOND:
            damage, cause = 2.0, DAMAGE_DROWN
            entity.air = 0
        if entity.landing_distance > MAX_SAFE_FALL + 1e-6 and not entity.in_water:
            damage, cause = math.ceil(entity.landing_distance - MAX_SAFE_FALL - 1e-6) + 0.0, DAMAGE_FALL
    entity.landing_distance = 0.0

    if entity.hazard == DAMAGE_IN_FIRE:
        entity.fire_ticks = max(entity.fire_ticks, LAVA_FIRE_TICKS if entity.in_lava else FIRE_TICKS)
    if entity.in_water or entity.fireproof:
        entity.fire_ticks = 0
    if not entity.fireproof:
        if entity.in_lava and damage < 4:
            damage, cause = 4.0, DAMAGE_LAVA
        elif entity.hazard and not damage:
            damage, cause = 1.0, entity.hazard
        elif entity.fire_ticks and entity.fire_ticks % TICKS_PER_SECOND == 0 and not damage:
            damage, cause = 1.0, DAMAGE_ON_FIRE
    entity.fire_ticks = max(entity.fire_ticks - 1, 0)

    if entity.y < VOID_Y:
        damage, cause = 4.0, DAMAGE_OUT_OF_WORLD
    if damage:
        apply_damage(world, entity, damage, cause)


@routine
def update_hunger(world: Record, agent: Record) -> None:
    """Convert exhaustion into lost saturation or food, then apply regeneration or starvation."""
    player = agent.entity
    if agent.exhaustion > EXHAUSTION_PER_FOOD:
        agent.exhaustion -= EXHAUSTION_PER_FOOD
        if agent.saturation > 0:
            agent.saturation = max(agent.saturation - 1, 0.0)
        elif world.difficulty != PEACEFUL and agent.game_mode != CREATIVE:
            agent.food = max(agent.food - 1, 0)

    can_regenerate = world.has_natural_regeneration and 0 < player.health < agent.max_health
    if can_regenerate and world.difficulty == PEACEFUL and world.tick_count % TICKS_PER_SECOND == 0:
        player.health = min(player.health + 1, agent.max_health)
    is_timer_running = (can_regenerate and agent.food >= MIN_REGENERATION_FOOD) or agent.food == 0
    agent.food_ticks = agent.food_ticks + 1 if is_timer_running else 0
    is_saturated = agent.food >= MAX_FOOD and agent.saturation > 0
    if agent.food_ticks < (SATURATED_FOOD_INTERVAL_TICKS if is_saturated else FOOD_INTERVAL_TICKS):
        return

    agent.food_ticks = 0
    if agent.food:
        exhaustion = min(agent.saturation, EXHAUSTION_PER_HEALTH) if is_saturated else EXHAUSTION_PER_HEALTH
        player.health = min(player.health + exhaustion / EXHAUSTION_PER_HEALTH, agent.max_health)
        agent.exhaustion += exhaustion
    else:
        min_health = 10 if world.difficulty <= EASY else 1 if world.difficulty == NORMAL else 0
        if player.health > min_health:
            apply_damage(world, player, 1.0, DAMAGE_STARVE)
