"""A chained hash table of entities by position, which makes neighbour searches linear in the entity count.

Each pass that uses the table rebuilds it, so the envs of a batch share one array of links. Link `i` holds the
successor of entity `i` in its bucket. The bucket heads follow those links, two per entity.
"""

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record, create_record_getter
from blockstep.engine.voxel.records import define_record
from blockstep.engine.voxel.rng import hash_int64
from blockstep.mission_xml.limits import MAX_LIVE_ENTITIES

END_OF_BUCKET = -1
LINK = define_record(("entity_index", "i4"))
LINK_COUNT = 6 * MAX_LIVE_ENTITIES  # a successor and two bucket heads for each entity and for its loot

_get_link_record = create_record_getter(LINK)


@routine
def get_link(world: Record, link_index: int) -> Record:
    return _get_link_record(world.pointers.hash_links, link_index)


@routine
def clear_buckets(world: Record) -> None:
    for link_index in range(world.entity_count, 3 * world.entity_count):
        get_link(world, link_index).entity_index = END_OF_BUCKET


@routine
def find_bucket(world: Record, x: int, z: int, category: int) -> Record:
    """Return the bucket head for a column and `category`. The bucket may also hold entities of other keys."""
    key_hash = hash_int64((category << 42) + (x << 21) + z) & 0xFFFFFFFF
    return get_link(world, world.entity_count + (key_hash * 2 * world.entity_count >> 32))


@routine
def prepend_entity(world: Record, bucket: Record, entity_index: int) -> None:
    get_link(world, entity_index).entity_index = bucket.entity_index
    bucket.entity_index = entity_index
