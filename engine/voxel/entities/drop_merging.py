"""Merging of nearby drops of the same item into one stack, by the rules of Minecraft 1.11."""

import math

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import DROP, REMOVED
from blockstep.engine.voxel.content.records import get_item_properties
from blockstep.engine.voxel.entities.physics import overlaps_box
from blockstep.engine.voxel.entities.spatial_hash import (
    END_OF_BUCKET,
    clear_buckets,
    find_bucket,
    get_link,
    prepend_entity,
)
from blockstep.engine.voxel.state import get_entity, get_world_state

MERGE_MARGIN = 0.5  # blocks, horizontally, around a drop's bounding box


@kernel(_nrt=False)
def merge_drops(world_address: int) -> None:
    """Merge each drop that has `merge_pending` set with its neighbours."""
    world = get_world_state(world_address, 0)
    clear_buckets(world)
    for index in range(world.entity_count - 1, -1, -1):  # in reverse, so that a bucket lists the oldest first
        drop = get_entity(world.pointers.entities, index)
        if _get_free_count(world, drop):
            category = 2 * drop.code + _is_over_half_full(world, drop)
            prepend_entity(world, find_bucket(world, math.floor(drop.x), math.floor(drop.z), category), index)
    for index in range(world.entity_count):
        drop = get_entity(world.pointers.entities, index)
        if not drop.merge_pending:
            continue
        drop.merge_pending = False
        half_extent = 2 * drop.radius + MERGE_MARGIN
        for x in range(math.floor(drop.x - half_extent), math.floor(drop.x + half_extent) + 1):
            for z in range(math.floor(drop.z - half_extent), math.floor(drop.z + half_extent) + 1):
                # Two stacks that are both over half full cannot merge, so they are not compared.
                for category in range(2 * drop.code, 2 * drop.code + 2 - _is_over_half_full(world, drop)):
                    _merge_with_bucket(world, index, find_bucket(world, x, z, category))


@routine
def _get_free_count(world: Record, entity: Record) -> int:
    """Return the number of items that `entity` can gain by merging."""
    if entity.kind != DROP or entity.never_merges:
        return 0
    return int(
        max(get_item_properties(world.pointers.item_table, entity.code >> 4).max_stack_size - entity.count, 0)
    )


@routine
def _is_over_half_full(world: Record, drop: Record) -> bool:
    return bool(drop.count > _get_free_count(world, drop))


@routine
def _merge_with_bucket(world: Record, drop_index: int, link: Record) -> None:
    drop = get_entity(world.pointers.entities, drop_index)
    while link.entity_index != END_OF_BUCKET and _get_free_count(world, drop):
        other_index = link.entity_index + 0
        other = get_entity(world.pointers.entities, other_index)
        if not _get_free_count(world, other):  # unlink a merged or full stack, so that it is visited once
            link.entity_index = get_link(world, other_index).entity_index
            continue
        if (
            other_index != drop_index
            and other.code == drop.code
            and other.count <= _get_free_count(world, drop)
            and overlaps_box(other, drop.x, drop.y, drop.z, drop.radius + MERGE_MARGIN, drop.height)
        ):
            source, target = (other, drop) if other.count < drop.count else (drop, other)
            target.count += source.count
            target.cooldown = max(target.cooldown, source.cooldown)
            target.age = min(target.age, source.age)
            source.kind = REMOVED
        link = get_link(world, other_index)
