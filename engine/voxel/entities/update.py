"""The per-tick update of the entity array: ageing, movement, damage, merging and removal."""

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record, call_by_address, check_signals, copy_bytes, get_address
from blockstep.engine.voxel.constants import DROP, MONSTER, PEACEFUL, REMOVED
from blockstep.engine.voxel.entities.health import apply_hazards
from blockstep.engine.voxel.entities.physics import get_block_at_point, step_physics
from blockstep.engine.voxel.state import ENTITY_BYTES, get_entity
from blockstep.engine.voxel.world.storage import get_block_storage, get_traits

DROP_LIFETIME_TICKS = 6000
MERGE_INTERVAL_TICKS = 25  # a drop also tries to merge whenever it enters another block
RESTING_UPDATE_INTERVAL_TICKS = 8  # a drop at rest is simulated only to detect that its floor was removed
UNSTICK_SPEED = 0.125  # blocks per tick, at which a drop rises out of a solid block
SIGNAL_CHECK_INTERVAL = 256  # entities


@routine
def update_entities(world: Record) -> None:
    """Update every entity except the players, and then compact the array."""
    blocks = get_block_storage(world.pointers.blocks, 0)
    entities = world.pointers.entities
    is_merge_pending = False
    for index in range(world.entity_count):
        if index % SIGNAL_CHECK_INTERVAL == SIGNAL_CHECK_INTERVAL - 1:
            check_signals()
        entity = get_entity(entities, index)
        entity.age += 1
        entity.cooldown = max(entity.cooldown - 1, 0)
        previous_cell = int(entity.x), int(entity.y), int(entity.z)  # Minecraft truncates here
        if entity.kind == DROP:
            if not entity.count or entity.age >= DROP_LIFETIME_TICKS:
                entity.kind = REMOVED
            entity.merge_pending = entity.age % MERGE_INTERVAL_TICKS == 0
            is_merge_pending |= entity.merge_pending
            is_resting = entity.on_ground and entity.vx == 0 and entity.vz == 0 and not entity.hazard
            if is_resting and (entity.age + index) % RESTING_UPDATE_INTERVAL_TICKS:
                continue
            if get_traits(blocks, get_block_at_point(blocks, entity.x, entity.y + 0.125, entity.z)).cube:
                entity.y += UNSTICK_SPEED
                entity.vy = 0.0
        elif entity.kind == MONSTER and world.difficulty == PEACEFUL:
            entity.kind = REMOVED
        if entity.kind != REMOVED:
            if not entity.no_ai:
                step_physics(blocks, entity)
            apply_hazards(world, entity)
        if entity.kind == DROP and previous_cell != (int(entity.x), int(entity.y), int(entity.z)):
            entity.merge_pending = is_merge_pending = True
    if is_merge_pending and world.entity_count > 1:
        call_by_address(world.pointers.merge_kernel, get_address(world))

    live_count = 0
    for index in range(world.entity_count):
        entity = get_entity(entities, index)
        if entity.kind != REMOVED:
            if live_count != index:
                copy_bytes(get_address(get_entity(entities, live_count)), get_address(entity), ENTITY_BYTES)
            live_count += 1
    world.entity_count = live_count
