"""Conversion of a mission's Draw elements to boxes of blocks, following Malmo's rules."""

from array import array
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.content.blocks import get_block_state
from blockstep.engine.voxel.world.scene import Position, Scene, Spawn, overlaps_any_box
from blockstep.engine.voxel.world.storage import WORLD_HEIGHT, fill_blocks
from blockstep.mission_xml.elements.world import (
    DrawBlock,
    DrawContainer,
    DrawCuboid,
    DrawEntity,
    DrawItem,
    DrawLine,
    DrawObject,
    DrawSign,
    DrawSphere,
)

Fills = NDArray[np.int64]  # one row per box: minimum x, y, z, maximum x, y, z (inclusive), block state
_ROW_LENGTH = 7


class Drawing(NamedTuple):
    """The result of drawing on a `Canvas`. It is independent of any world, so it can be applied to many."""

    fills: Fills
    scene: Scene


class Canvas:
    """Records drawing operations in order, to build a `Drawing`."""

    def __init__(self) -> None:
        self.scene = Scene()  # decorators set the start, the goals and the compass target here
        self._fills = array("q")
        self._cleared_boxes = array("q")  # in the row format of `Fills`
        self._containers: dict[tuple[int, int, int], DrawContainer] = {}
        self._spawns: list[tuple[Spawn, int]] = []  # each with the number of boxes cleared before it

    def fill_box(self, x1: int, y1: int, z1: int, x2: int, y2: int, z2: int, block: int) -> None:
        self._fills.extend((x1, y1, z1, x2, y2, z2, block))

    def set_block(self, x: int, y: int, z: int, block: int) -> None:
        self._fills.extend((x, y, z, x, y, z, block))

    def fill_boxes(self, fills: Fills) -> None:
        self._fills.frombytes(fills.tobytes())

    def clear_entities(self, x1: int, y1: int, z1: int, x2: int, y2: int, z2: int) -> None:
        """Remove the entities added so far that overlap the box."""
        self._cleared_boxes.extend((x1, y1, z1, x2, y2, z2, 0))

    def add_spawn(self, element: DrawItem | DrawEntity, position: Position) -> None:
        self._spawns.append((Spawn(element, position), len(self._cleared_boxes) // _ROW_LENGTH))

    def draw_objects(self, elements: Iterable[DrawObject]) -> None:
        """Draw the children of a DrawingDecorator. Each shape also removes the entities that it overlaps."""
        for element in elements:
            match element:
                case DrawBlock() | DrawCuboid() | DrawLine() | DrawSphere():
                    start = len(self._fills)
                    self._draw_shape(element)
                    self._cleared_boxes += self._fills[start:]
                case DrawItem(x=x, y=y, z=z):
                    self.add_spawn(element, (x + 0.5, y + 0.5, z + 0.5))
                case DrawEntity():
                    self.add_spawn(element, (element.x, element.y, element.z))
                case DrawContainer(x=x, y=y, z=z):
                    self.set_block(x, y, z, get_block_state(element.type, face=element.face))
                    self._containers[x, y, z] = element
                case DrawSign(x=x, y=y, z=z):
                    rotation = (element.rotation or 0) & 15 if element.type == "standing_sign" else 0
                    self.set_block(x, y, z, get_block_state(element.type, face=element.face) | rotation)

    def to_drawing(self, movable: bool = False) -> Drawing:
        """Return the drawing. Unless it is `movable`, boxes above or below the world are omitted."""
        fills = np.array(self._fills).reshape(-1, _ROW_LENGTH)
        if not movable:
            min_y, max_y = fills[:, 1], fills[:, 4]
            fills = fills[(min_y <= max_y) & (max_y >= 0) & (min_y < WORLD_HEIGHT)]
        boxes = np.array(self._cleared_boxes).reshape(-1, _ROW_LENGTH)
        spawns = tuple(
            spawn
            for spawn, start in self._spawns
            if start == len(boxes) or not overlaps_any_box(boxes[start:], spawn.position, spawn.size)
        )
        scene = replace(
            self.scene,
            spawns=spawns,
            containers=tuple(self._containers.values()),
            cleared_boxes=(boxes,) if len(boxes) else (),
        )
        return Drawing(fills, scene)

    def _draw_shape(self, shape: DrawBlock | DrawCuboid | DrawLine | DrawSphere) -> None:
        face = None if isinstance(shape, DrawSphere) else shape.face
        block = get_block_state(shape.type, shape.variant, shape.colour, face)
        match shape:
            case DrawBlock():
                self.set_block(shape.x, shape.y, shape.z, block)
            case DrawCuboid(x1=x1, y1=y1, z1=z1, x2=x2, y2=y2, z2=z2):
                self.fill_box(
                    min(x1, x2), min(y1, y2), min(z1, z2), max(x1, x2), max(y1, y2), max(z1, z2), block
                )
            case DrawSphere(y=y, radius=radius) if -radius <= y < WORLD_HEIGHT + radius and radius >= 0:
                self.fill_boxes(_rasterise_sphere(shape, block))
            case DrawLine():
                step_block = get_block_state(shape.steptype or shape.type, shape.variant, shape.colour, face)
                self.fill_boxes(_rasterise_line(shape, block, step_block))


@kernel(_nrt=False)
def apply_fills(storage: Record, fills: Fills) -> None:
    """Write `fills` to `storage`, in order."""
    for index in range(len(fills)):
        x1, y1, z1, x2, y2, z2, block = fills[index]
        fill_blocks(storage, x1, y1, z1, x2, y2, z2, block)


def _rasterise_sphere(sphere: DrawSphere, block: int) -> Fills:
    """Return one box for each row of `sphere` along x, clipped to the world's height."""
    radius = sphere.radius
    dy, dz = np.mgrid[
        max(-radius, -sphere.y) : min(radius + 1, WORLD_HEIGHT - sphere.y), -radius : radius + 1
    ]
    max_dx_squared = radius * radius - dy * dy - dz * dz
    is_inside = max_dx_squared >= 0
    max_dx = np.sqrt(max_dx_squared[is_inside]).astype(np.int64)
    y, z = sphere.y + dy[is_inside], sphere.z + dz[is_inside]
    return np.column_stack([sphere.x - max_dx, y, z, sphere.x + max_dx, y, z, np.full_like(y, block)])


def _rasterise_line(line: DrawLine, block: int, step_block: int) -> Fills:
    """Return one box for each block of `line`. It uses float32 in order to round as Malmo does.

    `step_block` is used where y changes. A diagonal step in x and z gets an extra block that connects it.
    """
    start = np.array([line.x1, line.y1, line.z1])
    delta = np.array([line.x2, line.y2, line.z2]) - start
    step_count = max(int(abs(delta).max()), 1)
    stride = delta.astype(np.float32) / np.float32(step_count)
    points = start.astype(np.float32) + np.arange(step_count + 1, dtype=np.float32)[:, None] * stride
    cells = np.floor(points.astype(np.float64) + 0.5).astype(np.int64)
    x, y, z = cells.T
    previous_x, previous_y, previous_z = np.vstack([start, cells[:-1]]).T
    blocks = np.where(y == previous_y, block, step_block)
    # Each cell is followed by its connecting block, which is kept only after a diagonal step.
    fills = np.column_stack([x, y, z, x, y, z, blocks, x, y, previous_z, x, y, previous_z, blocks])
    is_kept = np.column_stack([np.ones(len(cells), np.bool_), (x != previous_x) & (z != previous_z)])
    return fills.reshape(-1, _ROW_LENGTH)[is_kept.ravel()]
