"""Utilities that the torch networks share: observation preprocessing, and an Adam step."""

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from blockstep.agents.array_types import Floats
from blockstep.agents.networks.input_spec import InputSpec
from blockstep.engine.jit.decorators import kernel
from blockstep.tasks.task import Array

ADAM_STATE_KEYS = ("exp_avg", "exp_avg_sq", "step")  # as in torch; also their names in a checkpoint


class ObservationPreprocessor:
    """Converts observations to scaled float tensors. Images become NCHW, in channels-last memory format."""

    def __init__(self, spec: InputSpec, uses_convolutions: bool) -> None:
        # A small MLP finishes on the CPU in less time than the transfer to a GPU takes.
        self.device = torch.device("cuda" if uses_convolutions and torch.cuda.is_available() else "cpu")
        self._spec = spec
        self._scales = torch.as_tensor(spec.scales, device=self.device)
        self.output_shape = self(spec.scales[None].astype(np.uint8)).shape[1:]

    def __call__(self, observations: Array) -> Tensor:
        has_channels_first = observations.ndim == 4 and not self._spec.channels_last
        if has_channels_first and self.device.type == "cpu":
            batch_size, channels, height, width = observations.shape
            batch = torch.empty(batch_size, height, width, channels)
            _scale_and_interleave(
                np.ascontiguousarray(observations).reshape(batch_size, channels, -1),
                self._spec.scales.reshape(channels, -1),
                batch.numpy().reshape(batch_size, -1, channels),
            )
            return batch.permute(0, 3, 1, 2)
        batch = torch.as_tensor(observations, device=self.device).to(torch.float32, copy=True)
        batch.mul_(self._scales)
        return batch.permute(0, 3, 1, 2) if self._spec.channels_last else batch


@kernel
def _scale_and_interleave(planes: Array, scales: Floats, pixels: Floats) -> None:
    """Convert, scale and transpose `planes` into `pixels` in one pass, where torch needs three."""
    for row in range(len(planes)):
        for channel in range(len(scales)):
            for pixel in range(scales.shape[1]):
                pixels[row, pixel, channel] = np.float32(planes[row, channel, pixel]) * scales[channel, pixel]


@torch.no_grad()
def apply_adam_step(
    parameters: list[Tensor],
    gradients: list[Tensor],
    states: list[dict[str, Tensor]],
    learning_rate: float,
    weight_decay: float = 0,
) -> None:
    """Take one AdamW step. `states` holds the ADAM_STATE_KEYS of each parameter.

    This avoids torch's optimiser classes, which import its compiler at a cost of over a second and 70 MB.
    """
    exp_avgs, exp_avg_sqs, steps = ([state[key] for state in states] for key in ADAM_STATE_KEYS)
    adamw(
        parameters,
        gradients,
        exp_avgs,
        exp_avg_sqs,
        max_exp_avg_sqs=[],
        state_steps=steps,
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=learning_rate,
        weight_decay=weight_decay,
        eps=1e-8,
        maximize=False,
    )
