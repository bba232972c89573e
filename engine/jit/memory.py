"""Pointer operations for kernels: records accessed by address, heap allocation and calls by address.

numba counts references to every array that a call passes, and a kernel cannot replace an array with a larger
one. A record is passed as a bare pointer, and its int64 fields can hold the addresses of other records.
Python code stores such addresses through `allocator.Allocator`, which owns their buffers.
"""

import ctypes
import math
import mmap
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

Record = Any  # one element of a structured array; kernels access its fields as attributes

_ByteBuffer = ctypes.c_char * (2**31 - 1)  # one type for all lengths, because creating a ctypes type is slow
_CALL_BY_ADDRESS_SIGNATURE = types.void(types.intp)

# A field that holds the result of either allocation function must be one of its allocator's `heap_fields`.
reallocate_memory = types.ExternalFunction("PyMem_RawRealloc", types.intp(types.intp, types.intp))
allocate_zeros = types.ExternalFunction("PyMem_RawCalloc", types.intp(types.intp, types.intp))
free_memory = types.ExternalFunction("PyMem_RawFree", types.void(types.intp))
copy_bytes = types.ExternalFunction("memcpy", types.intp(types.intp, types.intp, types.intp))


def create_record_getter(dtype: np.dtype[np.void]) -> Callable[[int, int], Record]:
    """Return an intrinsic `(address, index)` that accesses a record of the `dtype` array at `address`."""
    record_type = numba.from_dtype(dtype)

    def get_record(_: Any, address: Any, index: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            start = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
            offset = builder.mul(arguments[1], arguments[1].type(dtype.itemsize))
            return builder.bitcast(builder.gep(start, [offset]), context.get_value_type(record_type))

        return record_type(types.intp, types.intp), emit_code

    return intrinsic(get_record)  # type: ignore[no-any-return]


def create_array_getter(dtype: DTypeLike) -> Callable[[int, int], NDArray[Any]]:
    """Return an intrinsic `(address, length)` that views the memory at `address` as a 1D array of `dtype`."""
    array_type = types.Array(numba.from_dtype(np.dtype(dtype)), 1, "C")

    def get_array(_: Any, address: Any, length: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = context.make_array(array_type)(context, builder)
            data = builder.inttoptr(arguments[0], array.data.type)
            item_size = context.get_constant(types.intp, np.dtype(dtype).itemsize)
            context.populate_array(
                array, data=data, shape=[arguments[1]], strides=[item_size], itemsize=item_size, meminfo=None
            )
            return array._getvalue()

        return array_type(types.intp, types.intp), emit_code

    return intrinsic(get_array)  # type: ignore[no-any-return]


def _get_address(_: Any, value: Any) -> Any:
    """Return the address of a record or of an array's data. It does not keep the memory alive."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = arguments[0]
        if isinstance(value, types.Array):
            pointer = context.make_array(value)(context, builder, pointer).data
        return builder.ptrtoint(pointer, context.get_value_type(types.intp))

    return types.intp(value), emit_code


def _call_by_address(_: Any, kernel_address: Any, argument: Any) -> Any:
    """Call the kernel at `kernel_address` with one integer, and propagate its exception.

    A kernel links a copy of every function that it calls by name. Calling a large or rarely needed function
    by address compiles it only once, and only if it is used.
    """

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        callee_types = (types.void, _CALL_BY_ADDRESS_SIGNATURE.args)
        callee = builder.inttoptr(arguments[0], convention.get_function_type(*callee_types).as_pointer())
        status, _ = convention.call_function(builder, callee, *callee_types, arguments[1:])
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.void(types.intp, types.intp), emit_code


def _check_signals(_: Any) -> Any:
    """Run Python's pending signal handlers and propagate their exceptions. Call it in long loops."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.IntType(32), [])
        function = cgutils.get_or_insert_function(builder.module, function_type, "PyErr_CheckSignals")
        with builder.if_then(cgutils.is_not_null(builder, builder.call(function, [])), likely=False):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(), emit_code


get_address: Callable[[Record], int] = intrinsic(_get_address)
call_by_address: Callable[[int, int], None] = intrinsic(_call_by_address)
check_signals: Callable[[], None] = intrinsic(_check_signals)


def get_kernel_address(kernel: Any) -> int:
    """Return the address of `kernel` for `call_by_address`, compiling it if necessary."""
    result = kernel.get_compile_result(_CALL_BY_ADDRESS_SIGNATURE)
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def create_sparse_zeros(shape: tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros of which only the written pages take memory. `np.zeros` would use 2 MB huge pages."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, mmap.mmap(-1, max(byte_count, 1), access=mmap.ACCESS_COPY))


def view_records(address: int, count: int, dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """Return a writable view of `count` records in a heap block, valid until a kernel reallocates it."""
    return np.frombuffer(memoryview(_ByteBuffer.from_address(address)) if count else b"", dtype, count)
