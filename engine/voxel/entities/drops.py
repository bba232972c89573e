"""Creation of dropped item stacks."""

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.entities.storage import append_entity, reserve_entities
from blockstep.engine.voxel.state import next_random_float
from blockstep.engine.voxel.world.storage import get_block_storage

PICKUP_DELAY_TICKS = 10


@routine
def spawn_drop(world: Record, code: int, count: int, x: float, y: float, z: float) -> Record:
    """Add a drop with a random velocity, and return it. This invalidates records in the entity array."""
    reserve_entities(world, world.entity_count + 1)
    drop = append_drop(world, code, count, x, y, z)
    # Drops do not merge on generated terrain, which keeps Treechop's seeded episodes reproducible.
    drop.never_merges = get_block_storage(world.pointers.blocks, 0).generated_levels != 0
    return drop


@routine
def append_drop(world: Record, code: int, count: int, x: float, y: float, z: float) -> Record:
    """Add a drop in capacity that is already reserved, such as the capacity for a mob's loot."""
    drop = append_entity(world, world.pointers.drop_template)
    drop.code = code
    drop.count = count
    drop.cooldown = PICKUP_DELAY_TICKS
    drop.x, drop.y, drop.z = x, y, z
    drop.yaw = next_random_float(world) * 360
    drop.vx = next_random_float(world) * 0.2 - 0.1
    drop.vy = 0.2
    drop.vz = next_random_float(world) * 0.2 - 0.1
    return drop
