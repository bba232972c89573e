"""16-lane SIMD vectors for kernels. LLVM maps them to the host CPU's vector instructions.

A `Lanes` value holds 16 float32, 16 int32 or a 16-bit mask. It supports arithmetic, comparisons, `min`, `max`
and the bitwise operators. A scalar operand is broadcast.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

Lanes = Any
LANE_COUNT = 16
VECTOR_BYTES = 4 * LANE_COUNT  # also the size of a cache line

_Emitter = Callable[[Any, bool, Any, Any], Any]  # (builder, is_float, left, right) -> result
_I32 = ir.IntType(32)
_FASTMATH_FLAGS = ("contract", "nsz")
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic  # annotated for mypy


def create_aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return `count` zeros that start on a cache line. A vector that spans two lines loads half as fast."""
    byte_count = count * np.dtype(dtype).itemsize
    padded = np.zeros(byte_count + VECTOR_BYTES, np.uint8)
    start = -padded.ctypes.data % VECTOR_BYTES
    return padded[start : start + byte_count].view(dtype)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element_type: Any) -> None:
        self.element_type = element_type
        super().__init__(f"lanes({element_type})")


_FLOATS = _LanesType(types.float32)
_INTS = _LanesType(types.int32)
_MASK = _LanesType(types.boolean)
_LLVM_TYPES = {
    _FLOATS: ir.VectorType(ir.FloatType(), LANE_COUNT),
    _INTS: ir.VectorType(_I32, LANE_COUNT),
    _MASK: ir.VectorType(ir.IntType(1), LANE_COUNT),
}


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, _LLVM_TYPES[lanes_type])


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    zeros = ir.Constant(ir.VectorType(scalar.type, LANE_COUNT), None)
    in_first_lane = builder.insert_element(zeros, scalar, _I32(0))
    return builder.shuffle_vector(in_first_lane, zeros, _LLVM_TYPES[_INTS](None))


def _cast_to_lanes(
    context: Any, builder: Any, values: Any, value_types: Any, lanes_type: _LanesType
) -> list[Any]:
    """Return `values` with each scalar broadcast to `lanes_type`."""
    return [
        value
        if value_type == lanes_type
        else _emit_broadcast(builder, context.cast(builder, value, value_type, lanes_type.element_type))
        for value, value_type in zip(values, value_types, strict=True)
    ]


def _find_lanes_type(*value_types: Any) -> Any:
    """Return the vector type among `value_types`, or None unless there is exactly one."""
    lanes_types = {value_type for value_type in value_types if isinstance(value_type, _LanesType)}
    return lanes_types.pop() if len(lanes_types) == 1 else None


def _register_operator(function: Any, emitter: _Emitter, result_type: Any = None) -> None:
    """Overload the binary `function` for vectors. `result_type` defaults to the type of the operands."""

    def infer_type(left: Any, right: Any) -> Any:
        lanes_type = _find_lanes_type(left, right)
        return lanes_type and (result_type or lanes_type)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes_type = _find_lanes_type(*signature.args)
        left, right = _cast_to_lanes(context, builder, arguments, signature.args, lanes_type)
        return emitter(builder, lanes_type == _FLOATS, left, right)

    type_callable(function)(lambda _: infer_type)
    for operand_types in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *operand_types)(emit_code)


def _create_arithmetic_emitter(instruction: str) -> _Emitter:
    def emit_arithmetic(builder: Any, is_float: bool, left: Any, right: Any) -> Any:
        if is_float:
            return getattr(builder, f"f{instruction}")(left, right, flags=_FASTMATH_FLAGS)
        return getattr(builder, instruction)(left, right)

    return emit_arithmetic


def _create_comparison_emitter(symbol: str) -> _Emitter:
    def emit_comparison(builder: Any, is_float: bool, left: Any, right: Any) -> Any:
        return (builder.fcmp_ordered if is_float else builder.icmp_signed)(symbol, left, right)

    return emit_comparison


def _create_selection_emitter(symbol: str) -> _Emitter:
    def emit_selection(builder: Any, is_float: bool, left: Any, right: Any) -> Any:
        return builder.select(_create_comparison_emitter(symbol)(builder, is_float, left, right), left, right)

    return emit_selection


def _register_operators() -> None:
    llvm_names = {"truediv": "div", "lshift": "shl", "rshift": "ashr"}
    for name in ("add", "sub", "mul", "and_", "or_", *llvm_names):
        _register_operator(getattr(operator, name), _create_arithmetic_emitter(llvm_names.get(name, name)))
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
        _register_operator(getattr(operator, name), _create_comparison_emitter(symbol), _MASK)
    _register_operator(min, _create_selection_emitter("<"))
    _register_operator(max, _create_selection_emitter(">"))


_register_operators()


def _get_data_pointer(context: Any, builder: Any, array_type: Any, array: Any, element_type: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(data, element_type.as_pointer())


def _call_llvm_intrinsic(builder: Any, name: str, result_type: Any, argument: Any) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, [argument], fastmath=("nnan",))


def _emit_shuffle(builder: Any, first: Any, second: Any, indices: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(indices))(list(indices)))


def _get_row_pointers(builder: Any, address: Any, stride: Any, row_type: Any) -> list[Any]:
    addresses = (builder.add(address, builder.mul(stride, stride.type(row))) for row in range(4))
    return [builder.inttoptr(row_address, row_type.as_pointer()) for row_address in addresses]


@_intrinsic
def load_lanes(_: Any, array: Any, start: Any) -> Any:
    """Return `array[start : start + 16]` of a float32 or int32 array, with no bounds check."""
    lanes_type = _LanesType(array.dtype)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.gep(_get_data_pointer(context, builder, array, arguments[0], _I32), [arguments[1]])
        return builder.load(builder.bitcast(pointer, _LLVM_TYPES[lanes_type].as_pointer()), align=4)

    return lanes_type(array, types.intp), emit_code


@_intrinsic
def store_lanes(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write a vector or a broadcast scalar to `array[start : start + 16]`, with no bounds check."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.gep(_get_data_pointer(context, builder, array, arguments[0], _I32), [arguments[1]])
        (vector,) = _cast_to_lanes(context, builder, arguments[2:], [lanes], _LanesType(array.dtype))
        builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)

    return types.void(array, types.intp, lanes), emit_code


@_intrinsic
def gather_lanes(_: Any, address: Any, indices: Any, index_mask: Any) -> Any:
    """Return `table[indices[:16] & index_mask]` for the int32 table at `address`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = builder.inttoptr(arguments[0], _I32.as_pointer())
        index_pointer = _get_data_pointer(context, builder, indices, arguments[1], _I32)
        result = _LLVM_TYPES[_INTS](None)
        for lane in map(_I32, range(LANE_COUNT)):  # scalar loads are at least as fast as a hardware gather
            index = builder.zext(builder.load(builder.gep(index_pointer, [lane])), arguments[0].type)
            element = builder.load(builder.gep(table, [builder.and_(index, arguments[2])]))
            result = builder.insert_element(result, element, lane)
        return result

    return _INTS(types.intp, indices, types.intp), emit_code


@_intrinsic
def select_lanes(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `np.where(mask, if_true, if_false)`. One of the two values may be a scalar."""
    lanes_type = _find_lanes_type(if_true, if_false)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _cast_to_lanes(context, builder, arguments[1:], signature.args[1:], lanes_type)
        return builder.select(arguments[0], *values)

    return lanes_type(_MASK, if_true, if_false), emit_code


@_intrinsic
def to_bitmask(_: Any, mask: Any) -> Any:
    """Return `mask` as an integer, with lane 0 in the lowest bit."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANE_COUNT)), ir.IntType(64))

    return types.int64(_MASK), emit_code


@_intrinsic
def to_ints(_: Any, lanes: Any) -> Any:
    """Convert float32 lanes to int32, rounding towards zero."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fptosi(arguments[0], _LLVM_TYPES[_INTS])

    return _INTS(_FLOATS), emit_code


@_intrinsic
def to_floats(_: Any, lanes: Any) -> Any:
    """Convert int32 lanes to float32."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], _LLVM_TYPES[_FLOATS])

    return _FLOATS(_INTS), emit_code


@_intrinsic
def sqrt_lanes(_: Any, lanes: Any) -> Any:
    """Return the square root of each float32 lane."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_llvm_intrinsic(builder, "llvm.sqrt.v16f32", _LLVM_TYPES[_FLOATS], arguments[0])

    return _FLOATS(_FLOATS), emit_code


@_intrinsic
def reduce_min(_: Any, lanes: Any) -> Any:
    """Return the minimum of the float32 lanes."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_llvm_intrinsic(builder, "llvm.vector.reduce.fmin.v16f32", ir.FloatType(), arguments[0])

    return types.float32(_FLOATS), emit_code


@_intrinsic
def broadcast_scalar(_: Any, scalar: Any) -> Any:
    """Return `scalar` in every lane, as float32 or int32."""
    lanes_type = _FLOATS if isinstance(scalar, types.Float) else _INTS

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _cast_to_lanes(context, builder, arguments, [scalar], lanes_type)[0]

    return lanes_type(scalar), emit_code


@_intrinsic
def get_lane_indices(_: Any) -> Any:
    """Return the int32 lanes 0 to 15."""
    return _INTS(), lambda *_: _LLVM_TYPES[_INTS](list(range(LANE_COUNT)))


@_intrinsic
def load_4x4(_: Any, address: Any, stride: Any) -> Any:
    """Load four rows of four float32, which start at `address` and are `stride` bytes apart."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _get_row_pointers(builder, arguments[0], arguments[1], ir.VectorType(ir.FloatType(), 4))
        rows = [builder.load(pointer, align=4) for pointer in pointers]
        top_half = _emit_shuffle(builder, rows[0], rows[1], range(8))
        bottom_half = _emit_shuffle(builder, rows[2], rows[3], range(8))
        return _emit_shuffle(builder, top_half, bottom_half, range(LANE_COUNT))

    return _FLOATS(types.intp, types.intp), emit_code


@_intrinsic
def store_4x4(_: Any, address: Any, stride: Any, lanes: Any) -> Any:
    """Store int32 `lanes` as four rows of four, which start at `address` and are `stride` bytes apart."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = _get_row_pointers(builder, arguments[0], arguments[1], ir.VectorType(_I32, 4))
        for row, pointer in enumerate(pointers):
            row_lanes = _emit_shuffle(builder, arguments[2], arguments[2], range(4 * row, 4 * row + 4))
            builder.store(row_lanes, pointer, align=1)

    return types.void(types.intp, types.intp, _INTS), emit_code


@_intrinsic
def pack_rgb(_: Any, lanes: Any) -> Any:
    """Reorder each row of four RGBA lanes as its 12 RGB bytes followed by its 4 alpha bytes."""
    byte_order = sorted(range(VECTOR_BYTES), key=lambda index: (index // 16, index % 4 == 3))

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        as_bytes = builder.bitcast(arguments[0], ir.VectorType(ir.IntType(8), VECTOR_BYTES))
        return builder.bitcast(_emit_shuffle(builder, as_bytes, as_bytes, byte_order), _LLVM_TYPES[_INTS])

    return _INTS(_INTS), emit_code


@_intrinsic
def find_unequal_bytes(_: Any, left: Any, left_start: Any, right: Any, right_start: Any) -> Any:
    """Compare 64 bytes of two arrays. Return a bitmask of the differences, with byte 0 in the lowest bit."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(ir.IntType(8), VECTOR_BYTES)
        operands = []
        for array_type, array, start in ((left, *arguments[:2]), (right, *arguments[2:])):
            data = _get_data_pointer(context, builder, array_type, array, vector_type.element)
            pointer = builder.bitcast(builder.gep(data, [start]), vector_type.as_pointer())
            operands.append(builder.load(pointer, align=1))
        return builder.bitcast(builder.icmp_unsigned("!=", *operands), ir.IntType(VECTOR_BYTES))

    return types.uint64(left, types.intp, right, types.intp), emit_code
