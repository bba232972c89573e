"""The SIMD kernels of the sparse MLP: the forward pass, the backward pass and the Adam update.

A batch is processed in tiles of rows, each of which passes through all layers while it is in the L1 cache.
Layer sizes need not be multiples of the lane count: lanes read past the end of a row are masked, and the
values added there are zero.
"""

from typing import NamedTuple

import numpy as np

from blockstep.agents.array_types import Floats
from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.simd import (
    LANE_COUNT,
    VECTOR_BYTES,
    find_unequal_bytes,
    get_lane_indices,
    load_lanes,
    select_lanes,
    store_lanes,
    to_floats,
)
from blockstep.engine.jit.words import count_trailing_zeros
from blockstep.tasks.task import Array

TILE_ROWS = 64
ROW_BLOCK = 8  # the rows of a matrix product that are accumulated in registers together
UNIT_BLOCK = 4 * LANE_COUNT  # the first-layer units that are accumulated in registers together
OVERWRITE, ACCUMULATE = False, True  # values for the `accumulate` parameter of `_multiply_matrices`


class MlpBuffers(NamedTuple):
    """The memory of one network. Kernels receive it as a plain tuple, which numba dispatches faster."""

    sizes: Array  # of the input, then of each layer
    offsets: Array  # of each layer in the next three arrays: one row of weights per input, then the biases
    parameters: Floats
    gradients: Floats
    transposed: Floats  # the weights, transposed for the backward pass
    baseline: Array  # the median of each input, which is subtracted from it
    scales: Floats
    enabled_bits: Array  # one bit per input, set if its scale is nonzero
    # The current tile's scaled differences from `baseline`, in compressed sparse row format.
    input_indices: Array
    input_values: Floats
    row_offsets: Array
    activations: Floats  # indexed by layer, row of the tile and unit
    deltas: Floats  # the gradients of the loss with respect to `activations`


@kernel
def run_mlp(
    buffers: tuple[Array, ...],
    inputs: Array,
    values: Floats,
    actions: Array,
    targets: Floats,
    weights: Floats,
) -> Floats:
    """Write the Q-values of `inputs` to `values`.

    If `actions` is not empty, also accumulate the gradient of their weighted squared errors, and return the
    errors. One kernel does both, so that the forward pass is compiled only once.
    """
    mlp = MlpBuffers(*buffers)
    action_count = values.shape[1]
    errors = np.empty_like(targets)
    is_dueling = mlp.sizes[-1] > action_count
    if len(actions):
        _transpose_weights(mlp)
    for start in range(0, len(inputs), TILE_ROWS):
        row_count = min(TILE_ROWS, len(inputs) - start)
        _compress_inputs(mlp, inputs, start, row_count)
        _run_forward(mlp, row_count)
        for row in range(row_count):
            outputs = mlp.activations[-1, row]
            total = np.float32(0)
            for action in range(action_count):
                total += outputs[action]
            # A dueling head adds the state value, which is the last output, to the centred advantages.
            shift = outputs[action_count] - total / np.float32(action_count) if is_dueling else np.float32(0)
            for action in range(action_count):
                values[start + row, action] = outputs[action] + shift
        if not len(actions):
            continue
        for row in range(start, start + row_count):
            errors[row] = values[row, actions[row]] - targets[row]
            deltas = mlp.deltas[-1, row - start]
            delta = errors[row] * weights[row]
            mean_delta = np.float32(0)
            if is_dueling:
                deltas[action_count] = delta
                mean_delta = delta / np.float32(action_count)
            for action in range(action_count):
                deltas[action] = -mean_delta
            deltas[actions[row]] += delta
        _run_backward(mlp, row_count)
    return errors


@routine
def _run_forward(mlp: MlpBuffers, row_count: int) -> None:
    """Compute the activations of every layer from the compressed inputs."""
    _multiply_sparse_inputs(mlp, row_count)
    output_layer = len(mlp.offsets) - 1
    padded_rows = row_count + -row_count % ROW_BLOCK
    for layer in range(output_layer + 1):
        in_size, out_size = mlp.sizes[layer], mlp.sizes[layer + 1]
        outputs = mlp.activations[layer]
        stride = outputs.shape[1]
        if layer:
            weights = mlp.parameters[mlp.offsets[layer] :]
            inputs = mlp.activations[layer - 1, :padded_rows, :in_size]
            _multiply_matrices(inputs, weights, out_size, outputs[0], stride, out_size, OVERWRITE)
        for unit in range(0, out_size, LANE_COUNT):
            biases = load_lanes(mlp.parameters, mlp.offsets[layer] + in_size * out_size + unit)
            is_in_range = get_lane_indices() + unit < out_size
            lower_bound = 0.0 if layer < output_layer else -np.inf  # ReLU, except in the output layer
            for index in range(unit, row_count * stride, stride):
                activations = max(load_lanes(outputs, index) + biases, lower_bound)
                store_lanes(outputs, index, select_lanes(is_in_range, activations, 0))


@routine
def _run_backward(mlp: MlpBuffers, row_count: int) -> None:
    """Accumulate the gradients of every layer from the output layer's deltas."""
    output_layer = len(mlp.offsets) - 1
    padded_rows = row_count + -row_count % ROW_BLOCK
    for layer in range(output_layer, -1, -1):
        in_size, out_size = mlp.sizes[layer], mlp.sizes[layer + 1]
        deltas = mlp.deltas[layer]
        gradients = mlp.gradients[mlp.offsets[layer] :]
        outputs = mlp.activations[layer]
        stride = deltas.shape[1]
        for unit in range(0, out_size, LANE_COUNT):
            bias_gradients = load_lanes(gradients, in_size * out_size + unit)
            lower_bound = 0.0 if layer < output_layer else -np.inf
            for index in range(unit, row_count * stride, stride):
                masked = select_lanes(load_lanes(outputs, index) > lower_bound, load_lanes(deltas, index), 0)
                store_lanes(deltas, index, masked)
                bias_gradients = bias_gradients + masked
            store_lanes(gradients, in_size * out_size + unit, bias_gradients)
        if layer:
            inputs = mlp.activations[layer - 1, :row_count, : in_size + -in_size % ROW_BLOCK]
            _multiply_matrices(inputs.T, deltas[0], stride, gradients, out_size, out_size, ACCUMULATE)
            weights = mlp.transposed[mlp.offsets[layer] :]
            input_deltas = mlp.deltas[layer - 1, 0]
            _multiply_matrices(
                deltas[:padded_rows, :out_size], weights, in_size, input_deltas, stride, in_size, OVERWRITE
            )
    _accumulate_sparse_gradients(mlp, row_count)


@routine
def _compress_inputs(mlp: MlpBuffers, inputs: Array, start: int, row_count: int) -> None:
    """Store the elements of `row_count` rows from `start` that differ from the baseline."""
    input_size = len(mlp.baseline)
    count = np.uint64(0)
    for row in range(start, start + row_count):
        for word, column in enumerate(range(0, input_size, VECTOR_BYTES)):
            bits = mlp.enabled_bits[word]
            if row * input_size + column + VECTOR_BYTES <= inputs.size:  # otherwise the load would overrun
                bits &= find_unequal_bytes(inputs, row * input_size + column, mlp.baseline, column)
            while bits:
                index = np.uint64(column) + np.uint64(count_trailing_zeros(bits))
                bits &= bits - np.uint64(1)
                difference = np.float32(inputs[np.uint64(row), index]) - np.float32(mlp.baseline[index])
                value = difference * mlp.scales[index]
                mlp.input_indices[count], mlp.input_values[count] = index, value
                count += np.uint64(1)
        mlp.row_offsets[row - start + 1] = count


@routine
def _multiply_sparse_inputs(mlp: MlpBuffers, row_count: int) -> None:
    """Compute the first layer without its biases."""
    out_size = mlp.sizes[1]
    weights = mlp.parameters
    outputs = mlp.activations[0]
    for row in range(row_count):
        for unit in range(0, out_size, UNIT_BLOCK):
            sum0 = sum1 = sum2 = sum3 = to_floats(get_lane_indices() * 0)
            for entry in range(mlp.row_offsets[row], mlp.row_offsets[row + 1]):
                offset = np.int64(mlp.input_indices[entry]) * out_size + unit
                value = mlp.input_values[entry]
                sum0 = sum0 + value * load_lanes(weights, offset)
                sum1 = sum1 + value * load_lanes(weights, offset + LANE_COUNT)
                sum2 = sum2 + value * load_lanes(weights, offset + 2 * LANE_COUNT)
                sum3 = sum3 + value * load_lanes(weights, offset + 3 * LANE_COUNT)
            for index, lanes in enumerate((sum0, sum1, sum2, sum3)):
                store_lanes(outputs, row * outputs.shape[1] + unit + index * LANE_COUNT, lanes)


@routine
def _accumulate_sparse_gradients(mlp: MlpBuffers, row_count: int) -> None:
    """Accumulate the gradient of the weights in `_multiply_sparse_inputs`."""
    out_size = mlp.sizes[1]
    gradients = mlp.gradients
    deltas = mlp.deltas[0]
    for row in range(row_count):
        for unit in range(0, out_size, UNIT_BLOCK):
            offset = row * deltas.shape[1] + unit
            delta0 = load_lanes(deltas, offset)
            delta1 = load_lanes(deltas, offset + LANE_COUNT)
            delta2 = load_lanes(deltas, offset + 2 * LANE_COUNT)
            delta3 = load_lanes(deltas, offset + 3 * LANE_COUNT)
            for entry in range(mlp.row_offsets[row], mlp.row_offsets[row + 1]):
                offset = np.int64(mlp.input_indices[entry]) * out_size + unit
                value = mlp.input_values[entry]
                for index, lanes in enumerate((delta0, delta1, delta2, delta3)):
                    target = offset + index * LANE_COUNT
                    store_lanes(gradients, target, load_lanes(gradients, target) + value * lanes)


@routine
def _multiply_matrices(
    left: Floats,
    right: Floats,
    right_stride: int,
    out: Floats,
    out_stride: int,
    column_count: int,
    accumulate: bool,
) -> None:
    """Write or add `left @ right` to `out`. `right` and `out` are 1-D views of their first rows."""
    for column in range(0, column_count, LANE_COUNT):
        for block in range(len(left) // ROW_BLOCK):
            row = ROW_BLOCK * block
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = to_floats(get_lane_indices() * 0)
            for inner in range(left.shape[1]):
                lanes = load_lanes(right, inner * right_stride + column)
                sum0 = sum0 + left[row, inner] * lanes
                sum1 = sum1 + left[row + 1, inner] * lanes
                sum2 = sum2 + left[row + 2, inner] * lanes
                sum3 = sum3 + left[row + 3, inner] * lanes
                sum4 = sum4 + left[row + 4, inner] * lanes
                sum5 = sum5 + left[row + 5, inner] * lanes
                sum6 = sum6 + left[row + 6, inner] * lanes
                sum7 = sum7 + left[row + 7, inner] * lanes
            for index, lanes in enumerate((sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7)):
                offset = (row + index) * out_stride + column
                store_lanes(out, offset, load_lanes(out, offset) + lanes if accumulate else lanes)


@routine
def _transpose_weights(mlp: MlpBuffers) -> None:
    for layer in range(1, len(mlp.offsets)):
        offset = mlp.offsets[layer]
        in_size, out_size = mlp.sizes[layer], mlp.sizes[layer + 1]
        for unit in range(out_size):
            for feature in range(in_size):
                weight = mlp.parameters[np.uint64(offset + feature * out_size + unit)]
                mlp.transposed[np.uint64(offset + unit * in_size + feature)] = weight


@kernel(fastmath=True)
def apply_adam_update(
    parameters: Floats,
    gradients: Floats,
    exp_avg: Floats,
    exp_avg_sq: Floats,
    learning_rate: float,
    weight_decay: float,
    step: int,
) -> None:
    """Take AdamW step number `step`, counted from 1, and clear `gradients`."""
    beta1, beta2 = np.float32(0.9), np.float32(0.999)
    step_size = np.float32(learning_rate * np.sqrt(1 - beta2**step) / (1 - beta1**step))
    decay_factor = np.float32(1 - learning_rate * weight_decay)
    for index in range(len(parameters)):
        # The offset keeps the moments of unused weights out of the denormal range, where arithmetic is slow.
        gradient = gradients[index] + np.float32(1e-15)
        gradients[index] = 0
        exp_avg[index] = gradient + beta1 * (exp_avg[index] - gradient)
        exp_avg_sq[index] = gradient * gradient + beta2 * (exp_avg_sq[index] - gradient * gradient)
        denominator = np.sqrt(exp_avg_sq[index]) + np.float32(1e-8)
        parameters[index] = decay_factor * parameters[index] - step_size * exp_avg[index] / denominator
