"""Copy-on-write block storage for an unbounded world, in sections of 16x16x16 blocks.

A read uses the first layer that has the section:

1. `edited`: the sections that this world has changed in the current episode.
2. `drawn`: the sections that the mission draws, shared by all worlds of a batch.
3. The terrain: `flat_sections` where it is the same in every chunk, and otherwise the `generated` cache.

A write first copies the section into `edited`, so a reset only has to clear that map.
"""

import numpy as np
from numpy.typing import ArrayLike

from blockstep.engine.jit.allocator import Allocator
from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import (
    Record,
    call_by_address,
    copy_bytes,
    create_record_getter,
    free_memory,
    get_address,
    reallocate_memory,
)
from blockstep.engine.voxel.content.blocks import AIR, BLOCK_TRAITS, BLOCK_TRAITS_DTYPE
from blockstep.engine.voxel.rng import hash_int64
from blockstep.errors import UsageError

WORLD_HEIGHT = 256
BLOCKS_PER_SECTION = 16**3
NO_SECTION = -1  # the key of an empty slot
MAX_SECTIONS = 2**17  # 1 GB; applies to the drawn sections, and to the edited sections of each episode
MAX_GENERATED_SECTIONS = 512  # per world; a full cache is cleared, and sections are generated again on demand
_TOO_MANY_SECTIONS = (
    f"The mission changes blocks in more than {MAX_SECTIONS:,} sections of 16x16x16. "
    "Reduce the area that it draws or edits."
)
_KEY_HASH_MULTIPLIER = 0x2545F4914F6CDD1D

SECTION = np.dtype(
    [
        # Sections with equal hashes have equal blocks, so worlds can share a mesh. An empty section has 0.
        ("content_hash", "i8"),
        # For each of the six faces, the part of `content_hash` that comes from edits not on that face.
        ("off_face_hashes", "i8", 6),
        ("blocks", "u2", BLOCKS_PER_SECTION),  # block states, indexed by `get_cell_index`
    ]
)
SECTION_BYTES = SECTION.itemsize
_SLOT = np.dtype([("key", "i8"), ("index", "i8")])
_SLOT_BYTES = _SLOT.itemsize
# An open-addressing hash map from section key to section. `slots` is the address of `2 * capacity` _SLOT
# records, and `sections` that of `capacity` SECTION records. Both are heap blocks.
_SECTION_MAP = np.dtype([("slots", "i8"), ("sections", "i8"), ("count", "i8"), ("capacity", "i8")])
BLOCK_STORAGE = np.dtype(
    [
        ("last_key", "i8"),  # the key of the most recently accessed section
        ("last_section", "i8"),  # that section's address
        ("traits", "i8"),  # address of BLOCK_TRAITS
        ("edited", _SECTION_MAP),
        ("max_edited", "i8"),
        ("drawn", _SECTION_MAP),
        ("generated", _SECTION_MAP),
        ("flat_sections", "i8"),  # address of 16 sections, one per level, from the bottom up
        ("generated_levels", "i8"),  # a bitmask of the levels that use `generated` instead
        ("generate_kernel", "i8"),  # generates the section `last_key`, given the address of this record
        ("seed", "i8"),
        ("biome", "i8"),
        ("animations", "i8"),  # address of `animation_count` animation states
        ("animation_count", "i8"),
        ("animation_kernel", "i8"),  # advances one animation, given the address of its state
    ]
)
_HEAP_FIELDS = [
    f"{layer}.{field}" for layer in ("edited", "drawn", "generated") for field in ("slots", "sections")
]

get_section = create_record_getter(SECTION)
get_block_storage = create_record_getter(BLOCK_STORAGE)
_get_slot = create_record_getter(_SLOT)
_get_traits_entry = create_record_getter(BLOCK_TRAITS_DTYPE)


class BlockStorageBatch:
    """A batch of initially flat worlds. `array` holds one BLOCK_STORAGE record per world.

    `layers` lists the terrain from y = 0 up. Each layer is a block state, or a 16x16 pattern of block states
    that is repeated in every chunk.
    """

    def __init__(self, world_count: int, layers: ArrayLike = ()) -> None:
        blocks = np.zeros((WORLD_HEIGHT, 16 * 16), np.uint16)
        layers = np.asarray(layers)
        if layers.size:
            blocks[: len(layers)] = layers.reshape(len(layers), -1)
        sections = np.zeros(WORLD_HEIGHT // 16, SECTION)
        sections["blocks"] = blocks.reshape(-1, BLOCKS_PER_SECTION)
        sections["content_hash"] = [
            hash(level.tobytes()) if level.any() else 0 for level in sections["blocks"]
        ]

        self.allocator = Allocator()
        self.array = self.allocator.allocate_records(world_count, BLOCK_STORAGE, _HEAP_FIELDS)
        self.array["last_key"] = NO_SECTION
        self.array["max_edited"] = MAX_SECTIONS
        self.allocator.store_address(self.array, "traits", BLOCK_TRAITS)
        self.allocator.store_address(self.array, "flat_sections", sections)

    def share_first_world(self) -> None:
        """Turn the first world's edits into the `drawn` layer of every world. Call it at most once."""
        self.array["drawn"] = self.array["edited"][0]
        self.array["edited"][0] = 0
        self.array["last_key"] = NO_SECTION


@kernel(_nrt=False)
def get_traits(storage: Record, block: int) -> Record:
    """Return the BLOCK_TRAITS record of the block state `block`."""
    return _get_traits_entry(storage.traits, block)


@kernel(_nrt=False)
def get_block(storage: Record, x: int, y: int, z: int) -> int:
    """Return the block state at a position. Above and below the world it is AIR."""
    if not 0 <= y < WORLD_HEIGHT:
        return AIR
    key = get_section_key(x, y, z)
    if key != storage.last_key:
        find_section(storage, key)
    return np.int64(get_section(storage.last_section, 0).blocks[get_cell_index(x, y, z)])  # type: ignore[return-value]


@kernel(_nrt=False)
def set_block(storage: Record, x: int, y: int, z: int, block: int) -> None:
    """Set the block state at a position. Positions above and below the world are ignored."""
    previous_block = get_block(storage, x, y, z)
    if previous_block == block or not 0 <= y < WORLD_HEIGHT:
        return
    edited = storage.edited
    is_edited = 0 <= storage.last_section - edited.sections < edited.count * SECTION_BYTES
    if not is_edited:
        storage.last_section = _copy_on_write(storage, storage.last_key, storage.last_section)
    section = get_section(storage.last_section, 0)
    cell = get_cell_index(x, y, z)
    section.blocks[cell] = block
    hash_change = hash_int64(cell << 16 | previous_block) ^ hash_int64(cell << 16 | block)
    section.content_hash ^= hash_change
    for side in range(6):  # low x, high x, low y, high y, low z, high z
        is_off_face = (x, y, z)[side >> 1] & 15 != 15 * (side & 1)
        section.off_face_hashes[side] ^= hash_change * is_off_face


@kernel(_nrt=False)
def fill_blocks(storage: Record, x1: int, y1: int, z1: int, x2: int, y2: int, z2: int, block: int) -> None:
    """Fill the box between two corners, which are inclusive and may be in any order."""
    min_x, max_x = min(x1, x2), max(x1, x2)
    min_y, max_y = max(min(y1, y2), 0), min(max(y1, y2), WORLD_HEIGHT - 1)
    min_z, max_z = min(z1, z2), max(z1, z2)
    for section_y in range(min_y & -16, max_y + 1, 16):
        for section_z in range(min_z & -16, max_z + 1, 16):
            for section_x in range(min_x & -16, max_x + 1, 16):
                if block == AIR and is_section_empty(storage, section_x, section_y, section_z):
                    continue
                for y in range(max(section_y, min_y), min(section_y + 15, max_y) + 1):
                    for z in range(max(section_z, min_z), min(section_z + 15, max_z) + 1):
                        for x in range(max(section_x, min_x), min(section_x + 15, max_x) + 1):
                            set_block(storage, x, y, z, block)


@kernel(_nrt=False)
def reset_world(storage: Record) -> None:
    """Discard the edits of the current episode."""
    if storage.edited.count:
        _clear_map(storage.edited)
        storage.last_key = NO_SECTION


@kernel(_nrt=False)
def reseed_world(storage: Record, seed: int) -> None:
    """Discard the edits of the current episode, and switch to the terrain of `seed`."""
    _clear_map(storage.edited)
    if seed != storage.seed:
        _clear_map(storage.generated)
    storage.seed = seed
    storage.last_key = NO_SECTION


@kernel(_nrt=False)
def copy_edits(storage: Record, source: Record) -> None:
    """Copy the drawn and edited sections of `source` to an unedited `storage` with the same terrain."""
    for section_map in (source.edited, source.drawn):
        for index in range(2 * section_map.capacity):
            key = _get_slot(section_map.slots, index).key
            if key != NO_SECTION and not _find_in_map(storage.edited, key):
                _copy_on_write(storage, key, _find_in_map(section_map, key))
    storage.last_key = NO_SECTION


@kernel(_nrt=False)
def get_block_box(
    storage: Record, block: int, x: int, y: int, z: int, index: int
) -> tuple[float, float, float, float, float, float]:
    """Return the collision box `index` of `block` at a position, as two corners in world coordinates."""
    traits = get_traits(storage, block)
    boxes = traits.boxes
    min_x, min_z, max_x, max_z = boxes[index, 0], boxes[index, 2], boxes[index, 3], boxes[index, 5]
    if traits.connection_group and index == 0:
        min_x = 0 if is_connected(storage, traits, x - 1, y, z) else min_x
        max_x = 1 if is_connected(storage, traits, x + 1, y, z) else max_x
    elif traits.connection_group:
        min_z = 0 if is_connected(storage, traits, x, y, z - 1) else min_z
        max_z = 1 if is_connected(storage, traits, x, y, z + 1) else max_z
    return x + min_x, y + boxes[index, 1], z + min_z, x + max_x, y + boxes[index, 4], z + max_z


@routine
def is_connected(storage: Record, traits: Record, x: int, y: int, z: int) -> bool:
    """Return whether a fence, pane or wall with `traits` connects to the adjacent block at a position."""
    neighbour = get_traits(storage, get_block(storage, x, y, z))
    return bool(neighbour.cube or neighbour.connection_group == traits.connection_group or neighbour.top > 1)


@routine
def get_section_key(x: int, y: int, z: int) -> int:
    """Return the key of the section that contains a position: 28 bits of x, 28 bits of z and 4 bits of y."""
    return (x >> 4 & 0xFFFFFFF) << 32 | (z >> 4 & 0xFFFFFFF) << 4 | y >> 4


@routine
def get_section_origin(key: int) -> tuple[int, int, int]:
    """Return the minimum corner of the section `key`. The shifts sign-extend x and z."""
    return key << 4 >> 36 << 4, (key & 15) << 4, key << 32 >> 36 << 4


@routine
def get_cell_index(x: int, y: int, z: int) -> int:
    """Return the index of a position in its section's `blocks`."""
    return (y & 15) << 8 | (z & 15) << 4 | x & 15


@routine
def find_section(storage: Record, key: int) -> int:
    """Return the address of the section `key`. It is valid until another section is accessed or edited."""
    storage.last_key = key
    level = key & 15
    address = _find_in_map(storage.edited, key) or _find_in_map(storage.drawn, key)
    if not address and not storage.generated_levels >> level & 1:
        address = storage.flat_sections + level * SECTION_BYTES
    storage.last_section = address or _find_in_map(storage.generated, key)
    if not storage.last_section:
        call_by_address(storage.generate_kernel, get_address(storage))
    return storage.last_section  # type: ignore[no-any-return]


@routine
def is_section_empty(storage: Record, x: int, y: int, z: int) -> bool:
    """Return whether the section that contains a position is known to hold only air."""
    return not get_section(find_section(storage, get_section_key(x, y, z)), 0).content_hash


@routine
def add_generated_section(storage: Record) -> Record:
    """Add the section `storage.last_key` to the terrain cache. The caller sets its blocks and hash."""
    if storage.generated.count == MAX_GENERATED_SECTIONS:
        _clear_map(storage.generated)
    storage.last_section = _add_to_map(storage.generated, storage.last_key)
    section = get_section(storage.last_section, 0)
    for side in range(6):
        section.off_face_hashes[side] = 0
    return section


@routine
def _copy_on_write(storage: Record, key: int, source_address: int) -> int:
    """Copy a section into `storage.edited`, and return the address of the copy."""
    if storage.edited.count == storage.max_edited:
        raise UsageError(_TOO_MANY_SECTIONS)
    return copy_bytes(_add_to_map(storage.edited, key), source_address, SECTION_BYTES)  # type: ignore[no-any-return]


@routine
def _probe_slot(section_map: Record, key: int) -> Record:
    """Return the slot that holds `key`, or the empty slot in which to insert it."""
    index = key * _KEY_HASH_MULTIPLIER >> 40
    while True:
        slot = _get_slot(section_map.slots, index & (2 * section_map.capacity - 1))
        if slot.key == key or slot.key == NO_SECTION:
            return slot
        index += 1


@routine
def _find_in_map(section_map: Record, key: int) -> int:
    """Return the address of the section `key`, or 0."""
    if not section_map.count:
        return 0
    slot = _probe_slot(section_map, key)
    return section_map.sections + slot.index * SECTION_BYTES if slot.key == key else 0


@routine
def _clear_map(section_map: Record) -> None:
    section_map.count = 0
    for index in range(2 * section_map.capacity):
        _get_slot(section_map.slots, index).key = NO_SECTION


@routine
def _add_to_map(section_map: Record, key: int) -> int:
    """Insert `key`, and return the address of its uninitialised section. This may move the other sections."""
    count = section_map.count
    if count == section_map.capacity:
        capacity = max(2 * count, 2)
        slots = reallocate_memory(0, 2 * capacity * _SLOT_BYTES)
        sections = slots and reallocate_memory(section_map.sections, capacity * SECTION_BYTES)
        if not sections:
            raise MemoryError("Out of memory while allocating the world's blocks.")
        old_slots = section_map.slots
        section_map.slots = slots
        section_map.sections = sections
        section_map.capacity = capacity
        _clear_map(section_map)
        for index in range(2 * count):
            old_slot = _get_slot(old_slots, index)
            if old_slot.key != NO_SECTION:
                new_slot = _probe_slot(section_map, old_slot.key)
                new_slot.key, new_slot.index = old_slot.key, old_slot.index
        free_memory(old_slots)
    slot = _probe_slot(section_map, key)
    slot.key, slot.index = key, count
    section_map.count = count + 1
    return section_map.sections + count * SECTION_BYTES  # type: ignore[no-any-return]
