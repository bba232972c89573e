"""How a network scales and lays out a task's observations."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from blockstep.agents.array_types import Floats
from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.config import DqnConfig
from blockstep.tasks.task import Array

MAX_PIXEL_VALUE = 255
MAX_COLOUR_CHANNELS = 4  # red, green, blue and depth


class InputSpec(NamedTuple):
    """The preprocessing of observations."""

    scales: Floats  # the multiplier of each element of an observation
    is_frame: bool
    channels_last: bool


def create_input_spec(space: Box, checkpoint: Checkpoint) -> InputSpec:
    """Return the preprocessing that the network of `checkpoint` applies to observations in `space`."""
    scales = 1 / space.high.clip(min=1) if space.dtype == np.uint8 else np.ones(space.shape)
    if isinstance(checkpoint.config, DqnConfig):
        _apply_channel_weights(scales, checkpoint.config)
    is_frame = is_frame_space(space)
    channels_last = is_frame and _has_channels_last(space.shape, checkpoint.max_last_axis_channels)
    return InputSpec(scales.astype(np.float32), is_frame, channels_last)


def is_frame_space(space: Box) -> bool:
    """Return whether the observations in `space` are images."""
    return bool(space.dtype == np.uint8 and len(space.shape) == 3 and space.high.max() == MAX_PIXEL_VALUE)


def _has_channels_last(shape: tuple[int, ...], max_channels: int | None) -> bool:
    """The channel axis of an image is its shortest axis, or the one that differs from two equal axes."""
    height, width, channels = shape
    if max_channels and channels > max_channels:
        return False
    return channels <= MAX_COLOUR_CHANNELS or channels < min(height, width) or height == width != channels


def _apply_channel_weights(scales: Array, config: DqnConfig) -> None:
    """Weight cells by their distance from the agent, which speeds up learning and improves generalisation."""
    for channel, (gain, radius) in enumerate(zip(config.channel_gains, config.channel_radii, strict=True)):
        size = scales.shape[-1]
        distances = np.abs(np.indices((size, size)) - size // 2).max(axis=0).clip(min=1)
        scales[channel] *= gain / distances * (distances <= radius)
    scales[list(config.masked_channels)] = 0
