"""A world's entity array, which the kernels grow on demand."""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record, copy_bytes, get_address, reallocate_memory
from blockstep.engine.voxel.state import ENTITY_BYTES, get_entity
from blockstep.errors import UsageError
from blockstep.mission_xml.limits import MAX_LIVE_ENTITIES

_TOO_MANY_ENTITIES = (
    f"The episode exceeds the limit of {MAX_LIVE_ENTITIES:,} mobs and dropped stacks at one time. "
    "Summon or drop fewer."
)


@routine
def reserve_entities(world: Record, entity_count: int) -> None:
    """Ensure capacity for `entity_count` entities. This may move the array, which invalidates its records.

    The capacity includes one loot drop per entity, so that a death never moves the array.
    """
    if entity_count > MAX_LIVE_ENTITIES:
        raise UsageError(_TOO_MANY_ENTITIES)
    pointers = world.pointers
    if 2 * entity_count > pointers.entity_capacity:
        capacity = max(2 * entity_count, 2 * pointers.entity_capacity)
        address = reallocate_memory(pointers.entities, capacity * ENTITY_BYTES)
        if not address:
            raise MemoryError("Out of memory while growing the entity array.")
        pointers.entities = address
        pointers.entity_capacity = capacity


@routine
def append_entity(world: Record, template_address: int) -> Record:
    """Copy the entity at `template_address` into reserved capacity, with the next serial number."""
    assert world.entity_count < world.pointers.entity_capacity
    entity = get_entity(world.pointers.entities, world.entity_count)
    copy_bytes(get_address(entity), template_address, ENTITY_BYTES)
    entity.serial = world.next_serial
    world.entity_count += 1
    world.next_serial += 1
    return entity


@kernel(_nrt=False)
def add_entity(worlds: NDArray[np.void], env_index: int, template: NDArray[np.void]) -> None:
    """Add a copy of `template[0]` to `worlds[env_index]`."""
    world = worlds[env_index]
    reserve_entities(world, world.entity_count + 1)
    append_entity(world, get_address(template[0]))
