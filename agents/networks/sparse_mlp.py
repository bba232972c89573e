"""An MLP for uint8 observations in which few elements differ from a baseline, such as grids.

The first layer reads only the elements that differ. Backpropagation is written by hand, because for layers
this small the overhead of autograd is several times the arithmetic.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from blockstep.agents.array_types import Floats, NamedArrays
from blockstep.agents.config import DqnConfig
from blockstep.agents.networks.sparse_kernels import (
    ROW_BLOCK,
    TILE_ROWS,
    UNIT_BLOCK,
    MlpBuffers,
    apply_adam_update,
    run_mlp,
)
from blockstep.bridge.turns import StepBatch
from blockstep.engine.jit.simd import LANE_COUNT, VECTOR_BYTES, create_aligned_zeros
from blockstep.tasks.task import Array

FIRST_LAYER_STD = 0.1  # of the initial weights; a first-layer unit sums only a few dozen nonzero inputs
# Empty actions, targets and weights make `run_mlp` skip the backward pass.
_FORWARD_ONLY = np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, np.float32)


class SparseMlp:
    """A QFunction with ReLU activations, trained with AdamW. `scales` multiplies the inputs."""

    def __init__(self, scales: Floats, action_count: int, config: DqnConfig, seed: int) -> None:
        self._action_count = action_count
        self._weight_decay = float(config.weight_decay)
        sizes = (scales.size, *config.hidden_sizes, action_count + config.dueling)
        layer_parameter_counts = [(in_size + 1) * out_size for in_size, out_size in pairwise(sizes)]
        *offsets, parameter_count = np.cumsum([0, *layer_parameter_counts])
        buffers = _allocate_buffers(sizes, np.array(offsets), parameter_count, scales.ravel())
        self._buffers = tuple(buffers)
        self._parameters = buffers.parameters[:parameter_count]
        self._gradients = buffers.gradients[:parameter_count]
        self._baseline = buffers.baseline
        self._exp_avg = create_aligned_zeros(parameter_count, np.float32)
        self._exp_avg_sq = create_aligned_zeros(parameter_count, np.float32)
        self._update_count = np.zeros(1, np.int64)
        rng = np.random.default_rng(seed)
        for layer, (start, end) in enumerate(pairwise(offsets)):  # the output layer starts at zero
            std = sizes[layer] ** -0.5 if layer else FIRST_LAYER_STD
            self._parameters[start:end] = rng.normal(0, std, end - start)

    def get_inputs(self, batch: StepBatch) -> Array:
        return batch.observations

    def compute_values(self, inputs: Array) -> Floats:
        values = np.empty((len(inputs), self._action_count), np.float32)
        run_mlp(self._buffers, _flatten_rows(inputs), values, *_FORWARD_ONLY)
        return values

    def accumulate_gradients(
        self, inputs: Array, actions: Array, targets: Floats, weights: Floats | float
    ) -> Floats:
        rows = _flatten_rows(inputs)
        if not self._update_count[0]:  # the output layer is still zero, so this changes no Q-value
            self._baseline[:] = np.median(rows, axis=0)
        values = np.empty((len(rows), self._action_count), np.float32)
        row_weights = np.full(len(rows), weights, np.float32)
        return run_mlp(
            self._buffers, rows, values, actions, targets.astype(np.float32, copy=False), row_weights
        )

    def apply_gradients(self, learning_rate: float) -> None:
        self._update_count += 1
        apply_adam_update(
            self._parameters,
            self._gradients,
            self._exp_avg,
            self._exp_avg_sq,
            float(learning_rate),
            self._weight_decay,
            self._update_count[0],
        )

    def get_state(self) -> NamedArrays:
        return {
            "parameters": self._parameters,
            "means": self._exp_avg,
            "squares": self._exp_avg_sq,
            "resting": self._baseline,
            "updates": self._update_count,
        }

    def load(self, state: NamedArrays) -> None:
        for name, array in self.get_state().items():
            array[:] = state[name]


def _allocate_buffers(
    sizes: tuple[int, ...], offsets: Array, parameter_count: int, scales: Floats
) -> MlpBuffers:
    max_size = max(sizes[1:])
    # The extra lanes avoid a power-of-two stride, which would map every row to the same cache set.
    stride = max_size + -max_size % UNIT_BLOCK + LANE_COUNT
    padded_count = parameter_count + ROW_BLOCK * stride  # the kernels access memory past the last row
    is_enabled = np.pad(scales != 0, (0, -scales.size % VECTOR_BYTES))  # to a multiple of the word size
    tile_size = len(offsets) * TILE_ROWS * stride
    activations, deltas = create_aligned_zeros(2 * tile_size, np.float32).reshape(2, -1, TILE_ROWS, stride)
    return MlpBuffers(
        sizes=np.array(sizes),
        offsets=offsets,
        parameters=create_aligned_zeros(padded_count, np.float32),
        gradients=create_aligned_zeros(padded_count, np.float32),
        transposed=create_aligned_zeros(padded_count, np.float32),
        baseline=np.zeros(is_enabled.size, np.uint8)[: scales.size],
        scales=scales,
        enabled_bits=np.packbits(is_enabled, bitorder="little").view(np.uint64),
        input_indices=np.empty(TILE_ROWS * scales.size, np.uint32),
        input_values=np.empty(TILE_ROWS * scales.size, np.float32),
        row_offsets=np.zeros(TILE_ROWS + 1, np.uint64),
        activations=activations,
        deltas=deltas,
    )


def _flatten_rows(inputs: Array) -> NDArray[np.uint8]:
    return np.ascontiguousarray(inputs).reshape(len(inputs), -1)
