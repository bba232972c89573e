"""Separation of overlapping entities, in time that is linear in the entity count."""

import math

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import DROP, REMOVED
from blockstep.engine.voxel.entities.physics import overlaps_box
from blockstep.engine.voxel.entities.spatial_hash import END_OF_BUCKET, find_bucket, get_link, prepend_entity
from blockstep.engine.voxel.state import get_entity

MAX_PAIR_COUNT = 128**2  # mobs times entities, up to which comparing every pair is about as fast as hashing
MAX_COMPARISONS = 8  # between a mob and the entities in one column of blocks
PUSH_SPEED = 0.05  # blocks per tick


@routine
def push_apart(mob: Record, other: Record) -> None:
    """Accelerate two entities away from each other if they overlap."""
    if other.kind in (REMOVED, DROP) or other.no_clip:
        return
    dx, dz = other.x - mob.x, other.z - mob.z
    distance = max(abs(dx), abs(dz))
    if distance >= 0.01 and overlaps_box(other, mob.x, mob.y, mob.z, mob.radius, mob.height):
        scale = PUSH_SPEED / max(math.sqrt(distance), distance)
        other.vx, other.vz = other.vx + dx * scale, other.vz + dz * scale
        mob.vx, mob.vz = mob.vx - dx * scale, mob.vz - dz * scale


@routine
def add_to_spatial_hash(world: Record, entity_index: int) -> None:
    entity = get_entity(world.pointers.entities, entity_index)
    prepend_entity(world, find_bucket(world, math.floor(entity.x), math.floor(entity.z), 0), entity_index)


@routine
def push_hashed_neighbours(world: Record, mob: Record, max_radius: float) -> None:
    """Push `mob` and its neighbours in the spatial hash apart. No entity's radius exceeds `max_radius`.

    Only the most recently added entities of each column are compared, which spreads the pushes evenly over a
    dense group.
    """
    half_extent = mob.radius + max_radius
    for x in range(math.floor(mob.x - half_extent), math.floor(mob.x + half_extent) + 1):
        for z in range(math.floor(mob.z - half_extent), math.floor(mob.z + half_extent) + 1):
            link = find_bucket(world, x, z, 0)
            for _ in range(MAX_COMPARISONS):
                if link.entity_index == END_OF_BUCKET:
                    break
                other = get_entity(world.pointers.entities, link.entity_index + 0)
                if math.floor(other.x) == x and math.floor(other.z) == z:
                    push_apart(mob, other)
                link = get_link(world, link.entity_index + 0)
