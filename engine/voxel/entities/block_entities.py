"""A world's block entities: the contents of chests and other containers, by block position."""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record, create_record_getter, reallocate_memory
from blockstep.engine.voxel.state import BLOCK_ENTITY

BLOCK_ENTITY_BYTES = BLOCK_ENTITY.itemsize

_get_block_entity = create_record_getter(BLOCK_ENTITY)


def get_ender_chest_position(agent_index: int) -> tuple[int, int, int]:
    """Return the key of an agent's ender chest contents. It is below the world, where no block can be."""
    return agent_index, -1, 0


@routine
def reserve_block_entities(world: Record, block_entity_count: int) -> None:
    """Ensure capacity for `block_entity_count` records. This may move the array."""
    pointers = world.pointers
    if block_entity_count > pointers.block_entity_capacity:
        address = reallocate_memory(pointers.block_entities, 2 * block_entity_count * BLOCK_ENTITY_BYTES)
        if not address:
            raise MemoryError("Out of memory while growing the block entity array.")
        pointers.block_entities = address
        pointers.block_entity_capacity = 2 * block_entity_count


@kernel(_nrt=False)
def find_or_add_block_entity(worlds: NDArray[np.void], env_index: int, x: int, y: int, z: int) -> int:
    """Return the index of the block entity at a position, adding an empty one if there is none."""
    world = worlds[env_index]
    count: int = world.block_entity_count
    for index in range(count):
        block_entity = _get_block_entity(world.pointers.block_entities, index)
        if block_entity.x == x and block_entity.y == y and block_entity.z == z:
            return index
    reserve_block_entities(world, count + 1)
    block_entity = _get_block_entity(world.pointers.block_entities, count)
    block_entity.x, block_entity.y, block_entity.z = x, y, z
    for stack in block_entity.slots:
        stack.code = stack.count = stack.damage = 0
    world.block_entity_count += 1
    return count
