"""Conversion of any Gymnasium env's spaces to those that agents accept: one Box and one Discrete."""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space

from blockstep.errors import UsageError
from blockstep.tasks.spec import EnvInterface
from blockstep.tasks.task import Array

# The values of `EnvInterface.observation_type`, which are stored in checkpoints.
IMAGE = "picture"
BINARY = "flags"
INTEGER = "counts"
REAL = "reals"

MAX_PIXEL_VALUE = 255
MIN_IMAGE_SIDE = 16  # pixels; a smaller array is treated as a grid of codes
MAX_IMAGE_SIZE = 2**22  # values per observation
MAX_VECTOR_SIZE = 2**16  # values per observation
MAX_ACTIONS = 4096
NUMERIC_SPACES = (Box, Discrete, MultiBinary, MultiDiscrete)

KeyPath = tuple[str | int, ...]  # the location of a subspace in nested Dict and Tuple spaces


class SpaceAdapter:
    """Converts an env's observations to one array, and an agent's action index to the env's action.

    The array is the observation's first image, if it has one. Otherwise it is the concatenation of all
    numeric subspaces, with each discrete one in one-hot form.

    Attributes:
        interface: The converted spaces.
        omitted_keys: The dotted paths of the subspaces that the agent does not observe.
    """

    def __init__(self, name: str, observation_space: Space[Any], action_space: Space[Any]) -> None:
        self._action_space = action_space
        self._action_dimensions = _get_action_dimensions(name, action_space)
        leaves = dict(_iter_leaves(observation_space))
        image_paths = [path for path, space in leaves.items() if _is_image_space(space)]
        numeric_paths = [path for path, space in leaves.items() if isinstance(space, NUMERIC_SPACES)]
        self._subspaces = {path: leaves[path] for path in image_paths[:1] or numeric_paths}
        if not self._subspaces:
            raise UsageError(
                f"{name} observes {observation_space}, which contains no array. Wrap the env to return one."
            )
        self.omitted_keys = [".".join(map(str, path)) for path in leaves if path not in self._subspaces]

        if image_paths:
            observation_type = IMAGE
            shape = leaves[image_paths[0]].shape or ()
            if len(shape) == 2:  # greyscale
                shape = (*shape, 1)
        else:
            observation_type, shape = _describe_vector(self._subspaces.values())
        self.interface = EnvInterface(observation_type, shape, math.prod(self._action_dimensions))
        self._dtype = create_observation_space(self.interface).dtype

    def convert_observation(self, observation: Any) -> Array:
        """Convert an observation of the env to an element of the converted space."""
        parts: list[Any] = [
            spaces.flatten(space, reduce(getitem, path, observation))
            for path, space in self._subspaces.items()
        ]
        flat: Array = np.concatenate(parts, dtype=self._dtype, casting="unsafe")
        return flat.reshape(self.interface.observation_shape)

    def convert_action(self, index: int) -> Any:
        """Convert an agent's action `index` to an element of the env's action space."""
        space = self._action_space
        if isinstance(space, Discrete):
            return int(space.start) + index
        components = np.unravel_index(index, self._action_dimensions)
        action = np.array(components, space.dtype).reshape(space.shape or ())
        return action + space.start if isinstance(space, MultiDiscrete) else action


def create_observation_space(interface: EnvInterface) -> Box:
    """Create the Box that `interface` describes. Raise UsageError if it is too large."""
    shape = interface.observation_shape
    max_size = MAX_IMAGE_SIZE if interface.observation_type == IMAGE else MAX_VECTOR_SIZE
    if (size := math.prod(shape)) > max_size:
        raise UsageError(
            f"An observation has {size:,} values, and the limit is {max_size:,}. Wrap the env to shrink it."
        )
    if interface.observation_type == IMAGE:
        return Box(0, MAX_PIXEL_VALUE, shape, np.uint8)
    if interface.observation_type == BINARY:
        return Box(0, 1, shape, np.uint8)
    return Box(-np.inf, np.inf, shape, np.float32)


def _describe_vector(subspaces: Iterable[Space[Any]]) -> tuple[str, tuple[int, ...]]:
    """Return the observation type and the shape of the flattened `subspaces`."""
    flat_space = spaces.flatten_space(spaces.Tuple(subspaces))
    assert isinstance(flat_space, Box)
    shape = tuple(map(int, flat_space.shape))
    if flat_space.dtype.kind == "f":
        return REAL, shape
    is_binary = flat_space.low.min() >= 0 and flat_space.high.max() <= 1
    return BINARY if is_binary else INTEGER, shape


def _get_action_dimensions(name: str, space: Space[Any]) -> list[int]:
    """Return the number of values of each component of an action. Each combination is one action index."""
    if isinstance(space, Discrete):
        dimensions = [int(space.n)]
    elif isinstance(space, MultiDiscrete):
        dimensions = space.nvec.ravel().tolist()
    elif isinstance(space, MultiBinary):
        dimensions = [2] * math.prod(space.shape)
    else:
        space_type = "continuous" if isinstance(space, Box) else type(space).__name__
        raise UsageError(
            f"{name} has {space_type} actions, but agents need discrete ones. "
            "Register it with a wrapper that has Discrete actions, such as Gymnasium's DiscretizeAction."
        )
    if math.prod(dimensions) > MAX_ACTIONS:
        raise UsageError(
            f"{name} has over {MAX_ACTIONS:,} actions. Register it with a wrapper that has fewer."
        )
    return dimensions


def _iter_leaves(space: Space[Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Space[Any]]]:
    if isinstance(space, spaces.Dict):
        for key, subspace in space.spaces.items():
            yield from _iter_leaves(subspace, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, subspace in enumerate(space.spaces):
            yield from _iter_leaves(subspace, (*path, index))
    else:
        yield path, space


def _is_image_space(space: Space[Any]) -> bool:
    return (
        isinstance(space, Box)
        and space.dtype == np.uint8
        and len(space.shape) in (2, 3)
        and space.high.max() == MAX_PIXEL_VALUE
        and sorted(space.shape)[-2] >= MIN_IMAGE_SIDE  # the shorter side, whichever axis has the channels
    )
