"""Ownership of the buffers that kernels reach through an address stored in a record.

An address is a plain int64 field, so neither Python nor numba knows that it refers to a buffer. `Allocator`
is the only way to store one from Python, and it keeps the buffer alive for as long as the record exists:

    allocator = Allocator()
    states = allocator.allocate_records(env_count, STATE, heap_fields=["pointers.entities"])
    allocator.store_address(states, "rules", rule_table)  # every record points to one table
    allocator.store_row_addresses(states["pointers"], "counters", counters)  # record i points to counters[i]
    allocator.store_address(states[3], "waypoints", waypoints)  # releases the previous waypoints of record 3

The caller need not keep `rule_table`, `counters`, `waypoints` or even `allocator`: `states`, or any view of
it, keeps all of them alive.
"""

import ctypes
import math
import weakref
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.simd import create_aligned_zeros

Records = NDArray[np.void] | np.void  # an array from `Allocator.allocate_records`, or any view of one


class Allocator:
    """Allocates records that hold addresses, and owns every buffer that those addresses refer to.

    Records may point to each other, and to the records of another allocator. Two allocators must not point
    to each other: the garbage collector cannot follow numpy arrays, so both would leak.

    Copying a record copies its addresses without being tracked. Copy only between the records of one
    allocator, and do not use a copied address after the original has been overwritten.
    """

    def __init__(self) -> None:
        self._allocations: list[NDArray[np.uint8]] = []
        # The key identifies the fields that hold the buffer's address: their own address, shape and strides.
        self._buffers: dict[tuple[int, tuple[int, ...], tuple[int, ...]], NDArray[Any]] = {}
        self._heap_addresses: list[NDArray[np.int64]] = []
        weakref.finalize(self, _free_heap_blocks, self._heap_addresses).atexit = False

    def allocate_records(
        self, shape: int | tuple[int, ...], dtype: np.dtype[np.void], heap_fields: Iterable[str] = ()
    ) -> NDArray[np.void]:
        """Return zeroed records that start on a cache line and keep this allocator alive.

        `heap_fields` names the fields ("outer.inner" if nested) in which kernels store the result of
        `reallocate_memory` or `allocate_zeros`. Those blocks are freed with the allocator.
        """
        record_count = shape if isinstance(shape, int) else math.prod(shape)
        allocation = create_aligned_zeros(record_count * dtype.itemsize, np.uint8)
        self._allocations.append(allocation)
        for path in heap_fields:
            addresses: NDArray[Any] = allocation.view(dtype)
            for name in path.split("."):
                addresses = addresses[name]
            self._heap_addresses.append(addresses)
        return np.asarray(_AllocationHandle(self, allocation)).view(dtype).reshape(shape)

    def store_address(self, records: Records, field: str, buffer: NDArray[Any]) -> None:
        """Store the address of `buffer` in `field` of each of `records`."""
        self._retain_buffer(records, field, buffer)[...] = buffer.ctypes.data

    def store_row_addresses(self, records: Records, field: str, buffer: NDArray[Any]) -> None:
        """Store the address of `buffer[i]` in `field` of `records[i]`. A single row is broadcast."""
        addresses = buffer.ctypes.data + np.arange(len(buffer)) * buffer.strides[0]
        self._retain_buffer(records, field, buffer)[...] = addresses

    def _retain_buffer(self, records: Records, field: str, buffer: NDArray[Any]) -> NDArray[np.int64]:
        """Keep `buffer` in place of the one last stored in the same fields, and return a view of them."""
        if _find_allocator(records) is not self:
            raise ValueError(
                f"Cannot store an address in {field!r}: the records are not from this allocator."
            )
        fields: NDArray[Any] = np.asarray(records)[field]
        key = (fields.ctypes.data, fields.shape, fields.strides)
        if _find_allocator(buffer) is self:  # owned already, and a second reference would form a cycle
            self._buffers.pop(key, None)
        else:
            self._buffers[key] = buffer
        return fields

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A running simulation cannot be copied or pickled, because it holds memory addresses. "
            "Create another from the same mission."
        )


class _AllocationHandle:
    """The `base` of allocated records, through which every view of them keeps the allocator alive."""

    def __init__(self, allocator: Allocator, allocation: NDArray[np.uint8]) -> None:
        self.allocator = allocator
        self.__array_interface__ = allocation.__array_interface__


def _find_allocator(view: object) -> Allocator | None:
    while isinstance(view, (np.ndarray, np.void)):
        view = view.base
    return view.allocator if isinstance(view, _AllocationHandle) else None


def _free_heap_blocks(address_fields: list[NDArray[np.int64]]) -> None:
    """Free each distinct non-null address once: several records may share a block."""
    for address in {address for field in address_fields for address in field.tolist()} - {0}:
        ctypes.pythonapi.PyMem_RawFree(ctypes.c_void_p(address))
