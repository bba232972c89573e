"""Kernel intrinsics on 64-bit words. Access to a byte array is unaligned and has no bounds check."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WORD_BYTES = 8
_PREFETCH_ARGUMENTS = (0, 3, 1)  # of llvm.prefetch: for reading, with maximum locality, into the data cache


def _get_word_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def read_word(_: Any, array: Any, offset: Any) -> Any:
    """Return `array[offset : offset + 8]` as one integer."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_word_pointer(context, builder, signature, arguments), align=1)

    return types.int64(array, types.int64), emit_code


@intrinsic  # type: ignore[untyped-decorator]
def write_word(_: Any, array: Any, offset: Any, word: Any) -> Any:
    """Write the bytes of `word` to `array[offset : offset + 8]`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_word_pointer(context, builder, signature, arguments), align=1)

    return types.void(array, types.int64, types.int64), emit_code


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_word(_: Any, array: Any, offset: Any) -> Any:
    """Start loading the word at `offset` into the CPU cache, without waiting for it."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_word_pointer(context, builder, signature, arguments)
        values = [pointer, *map(ir.IntType(32), _PREFETCH_ARGUMENTS)]
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type), values)

    return types.void(array, types.int64), emit_code


@intrinsic  # type: ignore[untyped-decorator]
def count_trailing_zeros(_: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of `word`, or its bit width if it is 0."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return word(word), emit_code
