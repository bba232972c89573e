"""Mob behaviour: animals wander and flee, and monsters chase and attack the nearest player."""

import math

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import ADVENTURE, ANIMAL, DROP, MONSTER, SURVIVAL, TICKS_PER_DAY
from blockstep.engine.voxel.entities.health import apply_melee_damage, scale_by_difficulty
from blockstep.engine.voxel.entities.pathfinding import UNREACHABLE, find_floor_level, find_next_waypoint
from blockstep.engine.voxel.entities.physics import get_block_at_point
from blockstep.engine.voxel.entities.pushing import (
    MAX_PAIR_COUNT,
    add_to_spatial_hash,
    push_apart,
    push_hashed_neighbours,
)
from blockstep.engine.voxel.entities.spatial_hash import clear_buckets
from blockstep.engine.voxel.state import get_agent_state, get_entity, get_world_state, next_random_float
from blockstep.engine.voxel.world.storage import WORLD_HEIGHT, get_block, get_block_storage, get_traits

CHASE_RANGE = 35  # blocks
WANDER_RANGE = 10  # blocks
ARRIVAL_DISTANCE = 0.2  # blocks
WANDER_PROBABILITY = 1 / 120  # per tick
WANDER_TIMEOUT_TICKS = 100
FLEE_TIMEOUT_TICKS = 30
FLEE_SPEED_MULTIPLIER = 1.5
ATTACK_COOLDOWN_TICKS = 20
PATH_TIMEOUT_TICKS = 40  # for which a blocked monster follows a path instead of a straight line
WAYPOINT_TIMEOUT_TICKS = 20  # to reach one cell of the path
SUNBURN_PROBABILITY = 0.04  # per tick
SUNBURN_TICKS = 160
DUSK, DAWN = 12_542, 23_460  # times of day


@kernel(_nrt=False)
def update_mobs(world_address: int) -> None:
    """Set each mob's movement inputs, apply its attacks, and push overlapping entities apart."""
    world = get_world_state(world_address, 0)
    entities = world.pointers.entities
    mob_count = 0
    max_radius = 0.0
    for index in range(world.entity_count):
        entity = get_entity(entities, index)
        mob_count += entity.kind >= ANIMAL
        max_radius = max(max_radius, entity.radius)
    uses_hash = mob_count * world.entity_count > MAX_PAIR_COUNT
    if uses_hash:
        clear_buckets(world)
    for index in range(world.entity_count):
        entity = get_entity(entities, index)
        if entity.kind >= ANIMAL:
            _update_mob(world, entity)
            if uses_hash:
                push_hashed_neighbours(world, entity, max_radius)
            else:
                for other_index in range(index):
                    push_apart(entity, get_entity(entities, other_index))
            for agent_index in range(world.agent_count):
                push_apart(entity, get_agent_state(world.pointers.agents, agent_index).entity)
        if uses_hash and entity.kind > DROP:
            add_to_spatial_hash(world, index)


@routine
def _update_mob(world: Record, mob: Record) -> None:
    blocks = get_block_storage(world.pointers.blocks, 0)
    is_sunny = not world.is_raining and not DUSK <= world.time % TICKS_PER_DAY < DAWN
    if (
        mob.undead
        and is_sunny
        and next_random_float(world) < SUNBURN_PROBABILITY
        and _is_sky_visible(blocks, mob)
    ):
        mob.fire_ticks = max(mob.fire_ticks, SUNBURN_TICKS)
    mob.forward = 0.0
    mob.jumping = mob.in_water or mob.in_lava
    if mob.no_ai or get_traits(blocks, get_block_at_point(blocks, mob.x, mob.y + 0.1, mob.z)).cube:
        return

    mob.target_ticks = max(mob.target_ticks - 1, 0)
    mob.panic_ticks = max(mob.panic_ticks - 1, 0)
    agent_index = -1
    squared_distance = math.inf
    if mob.kind == MONSTER and (mob.angry or not mob.neutral):
        agent_index, squared_distance = _find_nearest_attackable_agent(world, mob)
    if squared_distance < CHASE_RANGE**2:
        _chase_player(world, mob, get_agent_state(world.pointers.agents, agent_index), squared_distance)
    elif not mob.target_ticks and (mob.panic_ticks or next_random_float(world) < WANDER_PROBABILITY):
        mob.target_x = mob.x + (2 * next_random_float(world) - 1) * WANDER_RANGE
        mob.target_z = mob.z + (2 * next_random_float(world) - 1) * WANDER_RANGE
        mob.target_ticks = FLEE_TIMEOUT_TICKS if mob.panic_ticks else WANDER_TIMEOUT_TICKS
    if mob.target_ticks and not _walk_to_target(blocks, mob):
        mob.target_ticks = 0
        if agent_index >= 0 and not mob.path_ticks and mob.age % WAYPOINT_TIMEOUT_TICKS == 0:
            mob.path_ticks = PATH_TIMEOUT_TICKS


@routine
def _is_sky_visible(blocks: Record, mob: Record) -> bool:
    x, z = math.floor(mob.x), math.floor(mob.z)
    y = math.floor(mob.y + mob.height)
    while y < WORLD_HEIGHT and not get_traits(blocks, get_block(blocks, x, y, z)).solid:
        y += 1
    return bool(y >= WORLD_HEIGHT)


@routine
def _find_nearest_attackable_agent(world: Record, mob: Record) -> tuple[int, float]:
    """Return the agent's index and its squared distance from `mob`, or (-1, infinity) if there is none."""
    nearest_index = -1
    min_squared_distance = math.inf
    for agent_index in range(world.agent_count):
        agent = get_agent_state(world.pointers.agents, agent_index)
        player = agent.entity
        squared_distance = (player.x - mob.x) ** 2 + (player.y - mob.y) ** 2 + (player.z - mob.z) ** 2
        is_attackable = not agent.ending and agent.game_mode in (SURVIVAL, ADVENTURE)
        if is_attackable and squared_distance < min_squared_distance:
            nearest_index = agent_index
            min_squared_distance = squared_distance
    return nearest_index, min_squared_distance


@routine
def _chase_player(world: Record, mob: Record, agent: Record, squared_distance: float) -> None:
    """Target the player or the next waypoint on the path to it, and attack it if it is in range."""
    player = agent.entity
    mob.path_ticks = max(mob.path_ticks - 1, 0)
    if not mob.path_ticks or squared_distance < 2:
        mob.target_x, mob.target_z = player.x, player.z
        mob.target_ticks = 1
    elif not mob.target_ticks or max(abs(mob.target_x - mob.x), abs(mob.target_z - mob.z)) < ARRIVAL_DISTANCE:
        mob.target_x, mob.target_z = find_next_waypoint(world, mob, player)
        is_path_end = math.floor(mob.x) + 0.5 == mob.target_x and math.floor(mob.z) + 0.5 == mob.target_z
        mob.target_ticks = WAYPOINT_TIMEOUT_TICKS
        mob.path_ticks = 0 if is_path_end else PATH_TIMEOUT_TICKS
    if squared_distance <= (4 * mob.radius) ** 2 + 2 * player.radius and not mob.cooldown:
        mob.cooldown = ATTACK_COOLDOWN_TICKS
        if apply_melee_damage(world, mob, player, scale_by_difficulty(world, mob.attack_damage + 0.0)):
            agent.attacker_code = mob.code


@routine
def _walk_to_target(blocks: Record, mob: Record) -> bool:
    """Steer straight at the target, jumping up single blocks.

    Return False if the mob has arrived, or if a wall, lava or a pit blocks it.
    """
    dx, dz = mob.target_x - mob.x, mob.target_z - mob.z
    distance = math.sqrt(dx * dx + dz * dz)
    if distance < ARRIVAL_DISTANCE:
        return False
    mob.yaw = math.degrees(math.atan2(-dx, dz))
    lookahead = min(mob.radius + 0.3, distance) / distance
    next_x, next_z = math.floor(mob.x + dx * lookahead), math.floor(mob.z + dz * lookahead)
    level = math.floor(mob.y + 0.5)
    next_level = find_floor_level(blocks, next_x, level, next_z)
    if next_level == UNREACHABLE and mob.on_ground:
        return False
    mob.forward = mob.speed * (FLEE_SPEED_MULTIPLIER if mob.panic_ticks else 1.0)
    mob.jumping |= mob.collided_horizontally and next_level > level
    return mob.jumping or mob.path_ticks > 0 or not (mob.collided_horizontally and mob.on_ground)
