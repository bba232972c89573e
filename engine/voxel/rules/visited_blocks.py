"""The blocks that each `oncePerBlock` rule has rewarded, in an open-addressing hash set per agent."""

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record, allocate_zeros, create_record_getter, free_memory
from blockstep.engine.voxel.records import define_record
from blockstep.engine.voxel.rng import hash_int64
from blockstep.errors import UsageError
from blockstep.mission_xml.limits import MAX_VISITED_BLOCKS

_TOO_MANY_VISITS = (
    f"The episode exceeds the limit of {MAX_VISITED_BLOCKS:,} blocks rewarded with oncePerBlock. "
    "Shorten the episode, or use another behaviour."
)
_MIN_CAPACITY = 32
# `rule_number` is the rule index plus 1, or 0 in an empty slot.
_VISIT = define_record(("rule_number x y z", "i4"))
_VISIT_BYTES = _VISIT.itemsize
_get_visit = create_record_getter(_VISIT)


@routine
def add_visit(agent: Record, rule_index: int, x: int, y: int, z: int) -> bool:
    """Add a block position to a rule's set, and return whether it is new."""
    if 2 * agent.visit_count >= agent.pointers.visit_capacity:
        _grow_visits(agent.pointers)
    slot = _find_slot(agent.pointers, rule_index + 1, x, y, z)
    if slot.rule_number:
        return False
    if agent.visit_count == MAX_VISITED_BLOCKS:
        raise UsageError(_TOO_MANY_VISITS)
    slot.rule_number = rule_index + 1
    slot.x, slot.y, slot.z = x, y, z
    agent.visit_count += 1
    return True


@routine
def free_visits(pointers: Record) -> None:
    if pointers.visits:
        free_memory(pointers.visits)
        pointers.visits = pointers.visit_capacity = 0


@routine
def _find_slot(pointers: Record, rule_number: int, x: int, y: int, z: int) -> Record:
    """Return the slot that holds the key, or the empty slot in which to insert it."""
    index = hash_int64((((rule_number << 9) + y) << 44) + (x << 22) + z)
    while True:
        slot = _get_visit(pointers.visits, index & (pointers.visit_capacity - 1))
        is_match = slot.rule_number == rule_number and slot.x == x and slot.y == y and slot.z == z
        if is_match or not slot.rule_number:
            return slot
        index += 1


@routine
def _grow_visits(pointers: Record) -> None:
    old_address = pointers.visits
    old_capacity = pointers.visit_capacity
    capacity = max(2 * old_capacity, _MIN_CAPACITY)
    address = allocate_zeros(capacity, _VISIT_BYTES)
    if not address:
        raise MemoryError("Out of memory while growing the set of blocks rewarded with oncePerBlock.")
    pointers.visits = address
    pointers.visit_capacity = capacity
    for index in range(old_capacity):
        old_slot = _get_visit(old_address, index)
        if old_slot.rule_number:
            new_slot = _find_slot(
                pointers, old_slot.rule_number + 0, old_slot.x + 0, old_slot.y + 0, old_slot.z + 0
            )
            new_slot.rule_number = old_slot.rule_number
            new_slot.x, new_slot.y, new_slot.z = old_slot.x, old_slot.y, old_slot.z
    free_memory(old_address)
