import copy
import weakref

import numpy as np
import pytest

from blockstep.engine.jit import allocator as allocator_module
from blockstep.engine.jit.allocator import Allocator

POINTERS = np.dtype([("table", "i8"), ("heap", "i8")])
STATE = np.dtype([("count", "i8"), ("pointers", POINTERS)])


def store_new_buffer(allocator, records):
    """Store the address of a buffer that has no other owner, and return a weak reference to the buffer."""
    buffer = np.arange(4)
    allocator.store_address(records["pointers"], "table", buffer)
    assert np.all(records["pointers"]["table"] == buffer.ctypes.data)
    return weakref.ref(buffer)


def test_buffer_lives_exactly_as_long_as_any_view_of_the_records():
    allocator = Allocator()
    states = allocator.allocate_records(3, STATE)
    buffer = store_new_buffer(allocator, states)
    view = states[1]["pointers"]
    del allocator, states
    assert buffer() is not None
    del view
    assert buffer() is None


def test_overwriting_an_address_releases_only_the_unreferenced_buffer():
    allocator = Allocator()
    states = allocator.allocate_records(3, STATE)
    shared, first, other, second = (
        store_new_buffer(allocator, records) for records in (states, states[0], states[1], states[0])
    )
    assert [buffer() is not None for buffer in (shared, first, other, second)] == [True, False, True, True]


@pytest.mark.parametrize(("row_count", "expected_offsets"), [(3, [0, 40, 80]), (1, [0, 0, 0])])
def test_each_record_gets_the_address_of_its_row(row_count, expected_offsets):
    allocator = Allocator()
    pointers = allocator.allocate_records(3, POINTERS)
    rows = np.zeros((row_count, 5))
    allocator.store_row_addresses(pointers, "table", rows)
    assert (pointers["table"] - rows.ctypes.data).tolist() == expected_offsets


def test_records_that_point_to_each_other_do_not_leak():
    allocator = Allocator()
    first = allocator.allocate_records(1, POINTERS)
    second = allocator.allocate_records(1, POINTERS)
    allocator.store_address(first, "table", second)
    allocator.store_address(second, "table", first)
    reference = weakref.ref(allocator)
    del allocator, first, second
    assert reference() is None


def test_shared_heap_block_is_freed_once_after_the_last_view(monkeypatch):
    freed = []
    monkeypatch.setattr(
        allocator_module.ctypes.pythonapi, "PyMem_RawFree", lambda pointer: freed.append(pointer.value)
    )
    states = Allocator().allocate_records(4, STATE, heap_fields=["pointers.heap"])
    states["pointers"]["heap"] = [64, 0, 64, 128]
    assert not freed
    del states
    assert sorted(freed) == [64, 128]


def test_records_from_another_allocator_are_rejected():
    for records in (np.zeros(1, POINTERS), Allocator().allocate_records(1, POINTERS)):
        with pytest.raises(ValueError, match="not from this allocator"):
            Allocator().store_address(records, "table", np.zeros(1))


def test_allocator_cannot_be_copied():
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(Allocator())
