"""The position and view direction of a player."""

from typing import NamedTuple


class Pose(NamedTuple):
    """A position in blocks, and a view direction in degrees."""

    x: float
    y: float
    z: float
    yaw: float
    pitch: float
