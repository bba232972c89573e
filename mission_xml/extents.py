"""Bounding boxes of the blocks that a mission's elements draw."""

from math import prod
from typing import NamedTuple

from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.elements.decorators import MazeBlock, MazeDecorator
from blockstep.mission_xml.elements.world import DrawBlock, DrawContainer, DrawSign, DrawSphere, Span
from blockstep.mission_xml.syntax.superflat import WORLD_HEIGHT

BlockPosition = tuple[int, int, int]


class BoundingBox(NamedTuple):
    """An axis-aligned box of blocks that includes both corners."""

    low: BlockPosition
    high: BlockPosition

    @property
    def shape(self) -> BlockPosition:
        """The size along x, y and z. The height is 0 for a box above or below the world."""
        (x1, y1, z1), (x2, y2, z2) = self
        return x2 - x1 + 1, max(y2 - y1 + 1, 0), z2 - z1 + 1

    @property
    def volume(self) -> int:
        return prod(self.shape)

    def contains_block(self, position: BlockPosition) -> bool:
        axes = zip(self.low, position, self.high, strict=True)
        return all(low <= coordinate <= high for low, coordinate, high in axes)


def get_bounding_box(element: Element, is_animated: bool = False) -> BoundingBox | None:
    """Return the box in which `element` sets blocks, clipped to the world's height, or None if it sets none.

    With `is_animated`, the box is first shifted to y = 0, since its clipped parts can move into the world.
    """
    match element:
        case DrawBlock() | DrawContainer() | DrawSign():
            x1, y1, z1 = x2, y2, z2 = element.x, element.y, element.z
        case Span():
            x1, y1, z1 = element.x1, element.y1, element.z1
            x2, y2, z2 = element.x2, element.y2, element.z2
        case DrawSphere(x=x, y=y, z=z, radius=radius):
            x1, y1, z1 = x - radius, y - radius, z - radius
            x2, y2, z2 = x + radius, y + radius, z + radius
        case MazeDecorator(size_and_position=size):
            blocks = (value for value in vars(element).values() if isinstance(value, MazeBlock))
            height = max(size.height, *(block.height + abs(block.height_variance) for block in blocks))
            x1, y1, z1 = size.x_origin, size.y_origin, size.z_origin
            x2, y2, z2 = x1 + size.width * size.scale, y1 + height, z1 + size.length * size.scale
        case _:
            return None
    if is_animated:
        y1, y2 = 0, abs(y2 - y1)
    low = min(x1, x2), max(min(y1, y2), 0), min(z1, z2)
    high = max(x1, x2), min(max(y1, y2), WORLD_HEIGHT - 1), max(z1, z2)
    return BoundingBox(low, high)
