"""Frame preprocessing for pixel tasks: greyscale conversion, resizing and frame stacking."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray
from PIL import Image

FRAME_SIDE = 84  # pixels
STACK_SIZE = 4  # frames per observation
STACK_SHAPE = (STACK_SIZE, FRAME_SIDE, FRAME_SIDE)


def create_stack_space() -> Box:
    """Create the observation space of the result of `stack_frames`."""
    return Box(0, 255, STACK_SHAPE, np.uint8)


def preprocess_frame(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Convert an RGB or greyscale `frame` of any size to 84x84 greyscale, with a box filter."""
    image = Image.fromarray(frame if frame.ndim == 2 else frame[..., :3]).convert("L")
    return np.asarray(image.resize((FRAME_SIDE, FRAME_SIDE), Image.Resampling.BOX))


def stack_frames(frames: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """Preprocess and stack the last four `frames`, oldest first. If there are fewer, repeat the last."""
    processed = [preprocess_frame(frame) for frame in frames[-STACK_SIZE:]]
    padding = [processed[-1]] * (STACK_SIZE - len(processed))
    return np.stack(processed + padding)
