"""A Q-network in torch, for convolutions and for the other cases that the sparse MLP does not support."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from blockstep.agents.array_types import Floats, NamedArrays
from blockstep.agents.config import DqnConfig
from blockstep.agents.networks.input_spec import InputSpec
from blockstep.agents.networks.tensors import ADAM_STATE_KEYS, ObservationPreprocessor, apply_adam_step
from blockstep.bridge.turns import StepBatch
from blockstep.engine.jit.runtime import has_cpu_feature
from blockstep.tasks.task import Array

FRAME_CHANNELS = (16, 32, 32)  # the outputs of each convolution
FEATURE_MAP_SIZE = 6  # cells per side that the last convolution of any frame is pooled to
MIN_SIZE_FOR_FIRST_POOL = 15  # the grid size from which the thesis also pools after its first convolution
MODEL_PREFIX = "model/"  # of the weights' names in a checkpoint; the rest is the layers' indices


class TorchQNetwork:
    """A QFunction of dense layers, preceded by convolutions for frames and for `network="conv"`."""

    def __init__(self, input_spec: InputSpec, action_count: int, config: DqnConfig, seed: int) -> None:
        torch.manual_seed(seed)
        uses_convolutions = input_spec.is_frame or config.network == "conv"
        self._preprocess = ObservationPreprocessor(input_spec, uses_convolutions)
        self._device = self._preprocess.device
        shape = self._preprocess.output_shape
        self._trains_in_bfloat16 = False
        if input_spec.is_frame:
            convolutions = _create_frame_layers(shape)
        elif uses_convolutions:
            convolutions = _create_grid_layers(shape)
            # This halves the time of a gradient computation. Action selection stays in float32.
            self._trains_in_bfloat16 = has_cpu_feature("avx512bf16")
        else:
            convolutions = []
            torch.set_num_threads(1)
        self._head = self._to_tensor(_create_head_matrix(action_count, config.dueling))
        encoder = nn.Sequential(*convolutions, nn.Flatten())
        feature_count = encoder(torch.zeros(1, *shape)).numel()
        dense_layers = _create_dense_layers(feature_count, config, len(self._head))
        self._model = nn.Sequential(encoder, *dense_layers).to(self._device)
        self._parameters: list[torch.Tensor] = list(self._model.parameters())
        self._weight_decay = config.weight_decay
        self._adam_states = [
            {
                key: parameter.new_zeros(()) if key == "step" else torch.zeros_like(parameter)
                for key in ADAM_STATE_KEYS
            }
            for parameter in self._parameters
        ]

    def get_inputs(self, batch: StepBatch) -> Array:
        return batch.observations

    def compute_values(self, inputs: Array) -> Floats:
        with torch.inference_mode():
            return self._run_model(inputs).cpu().numpy()

    def accumulate_gradients(
        self, inputs: Array, actions: Array, targets: Floats, weights: Floats | float
    ) -> Floats:
        values = self._run_model(inputs, self._trains_in_bfloat16)
        errors = values.gather(1, self._to_tensor(actions)[:, None])[:, 0] - self._to_tensor(targets)
        loss = (self._to_tensor(weights) * errors.square() / 2).sum()
        loss.backward()
        return errors.detach().cpu().numpy()

    def apply_gradients(self, learning_rate: float) -> None:
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        apply_adam_step(self._parameters, gradients, self._adam_states, learning_rate, self._weight_decay)
        self._model.zero_grad()

    def get_state(self) -> NamedArrays:
        tensors = self._model.state_dict(prefix=MODEL_PREFIX) | self._get_adam_tensors()
        return {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}

    def load(self, state: NamedArrays) -> None:
        self._model.load_state_dict(
            {
                name.removeprefix(MODEL_PREFIX): torch.tensor(array)
                for name, array in state.items()
                if name.startswith(MODEL_PREFIX)
            }
        )
        for name, tensor in self._get_adam_tensors().items():
            if name in state:  # format 2 stored no Adam state before the first update
                tensor.copy_(torch.tensor(state[name]))

    def _get_adam_tensors(self) -> dict[str, torch.Tensor]:
        return {
            f"{index}/{key}": tensor
            for index, adam_state in enumerate(self._adam_states)
            for key, tensor in adam_state.items()
        }

    def _run_model(self, inputs: Array, use_bfloat16: bool = False) -> torch.Tensor:
        *hidden_layers, output_layer = self._model
        features = self._preprocess(inputs)
        with torch.autocast("cpu", enabled=use_bfloat16):
            for layer in hidden_layers:
                features = layer(features)
        outputs: torch.Tensor = output_layer(features.float())
        return outputs @ self._head

    def _to_tensor(self, array: Array | float) -> torch.Tensor:
        return torch.as_tensor(array, device=self._device)


def _create_head_matrix(action_count: int, dueling: bool) -> Floats:
    """Return the matrix that maps the network's outputs to Q-values.

    A dueling head centres the advantages and adds the state value, which is the last output.
    """
    if not dueling:
        return np.eye(action_count, dtype=np.float32)
    return np.vstack([np.eye(action_count) - 1 / action_count, np.ones(action_count)]).astype(np.float32)


def _create_frame_layers(shape: Sequence[int]) -> list[nn.Module]:
    layers = nn.Sequential(
        nn.Conv2d(shape[0], FRAME_CHANNELS[0], 4, stride=4, padding=2), nn.ReLU(inplace=True)
    )
    for in_channels, out_channels in pairwise(FRAME_CHANNELS):
        layers.extend([nn.Conv2d(in_channels, out_channels, 3, stride=2, padding=1), nn.ReLU(inplace=True)])
    if layers(torch.zeros(1, *shape)).shape[2:] != (FEATURE_MAP_SIZE, FEATURE_MAP_SIZE):
        layers.append(nn.AdaptiveAvgPool2d(FEATURE_MAP_SIZE))
    return list(layers)


def _create_grid_layers(shape: Sequence[int]) -> list[nn.Module]:
    """Return the convolutions of Reynard's thesis, with the biases and activations that its code omits."""
    layers = [nn.Conv2d(shape[0], 16, 3), nn.ReLU()]
    if min(shape[1:]) >= MIN_SIZE_FOR_FIRST_POOL:
        layers.append(nn.MaxPool2d(2, stride=1))
    return [*layers, nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2, stride=1)]


def _create_dense_layers(feature_count: int, config: DqnConfig, output_count: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for in_features, out_features in pairwise((feature_count, *config.hidden_sizes)):
        layers.append(nn.Linear(in_features, out_features))
        if config.network != "linear":
            # Without affine parameters, the parameter count matches the published one.
            layers += [nn.LayerNorm(out_features, elementwise_affine=False), nn.ReLU()]
    output_layer = nn.Linear(config.hidden_sizes[-1], output_count)
    for parameter in output_layer.parameters():
        nn.init.zeros_(parameter)
    return [*layers, output_layer]
