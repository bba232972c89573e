"""Detection of drawn liquids that would flow in the game, and of blocks that would fall."""

from collections.abc import Iterator, Sequence
from math import floor
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from blockstep.mission_xml.elements.common import Pos
from blockstep.mission_xml.elements.world import BlockState, DrawLine, DrawSphere
from blockstep.mission_xml.extents import BoundingBox, get_bounding_box
from blockstep.mission_xml.syntax.superflat import WORLD_HEIGHT, Layer

LIQUIDS = frozenset({"water", "flowing_water", "lava", "flowing_lava"})
FALLING_BLOCKS = frozenset({"sand", "gravel", "anvil"})

# An enclosed flow only reaches a sealed cavity that does not contain the agent.
Instability = Literal["open_flow", "enclosed_flow", "falling"]

_MAX_REGION_BLOCKS = 10_000_000  # a larger region is assumed to be unstable
_MAX_CAVITY_BLOCKS = 10_000
_CAVITY_MARGIN = 16  # blocks around the liquid
_SOLID, _AIR, _LIQUID, _FALLING = range(4)
_MATERIALS = {"air": _AIR} | dict.fromkeys(LIQUIDS, _LIQUID) | dict.fromkeys(FALLING_BLOCKS, _FALLING)
_NEIGHBOUR_OFFSETS = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))


def find_instabilities(
    layers: Sequence[Layer], shapes: Sequence[BlockState], start: Pos | None
) -> Iterator[Instability]:
    """Yield the instabilities of a flat world with `layers` and `shapes`. Uncertain cases are included."""
    block_names = {layer.block for layer in layers} | {shape.type for shape in shapes}
    if block_names.isdisjoint(LIQUIDS | FALLING_BLOCKS):
        return
    shape_boxes = [(shape, box) for shape in shapes if (box := get_bounding_box(shape)) and box.volume]
    column = np.full(WORLD_HEIGHT, _AIR, np.uint8)
    column[: len(layers)] = [_MATERIALS.get(layer.block, _SOLID) for layer in layers]
    for material in (_LIQUID, _FALLING):
        if levels := np.flatnonzero(column == material).tolist():  # any shape can disturb a whole layer
            boxes = [BoundingBox((0, levels[0], 0), (0, levels[-1], 0)), *(box for _, box in shape_boxes)]
        else:
            boxes = [box for shape, box in shape_boxes if _MATERIALS.get(shape.type) == material]
        if not boxes:
            continue
        region = _merge_boxes(boxes, margin=_CAVITY_MARGIN if material == _LIQUID else 1)
        if region.volume > _MAX_REGION_BLOCKS:
            yield "open_flow" if material == _LIQUID else "falling"
            continue
        voxels = _rasterize_region(region, column, shape_boxes)
        if material == _FALLING:
            if ((voxels[:, 1:] == _FALLING) & np.isin(voxels[:, :-1], (_AIR, _LIQUID))).any():
                yield "falling"
        elif (outflows := _find_outflows(voxels)).any():
            yield "enclosed_flow" if start and _is_enclosed(voxels, outflows, region, start) else "open_flow"


def _merge_boxes(boxes: Sequence[BoundingBox], margin: int) -> BoundingBox:
    x1, y1, z1 = (min(axis) - margin for axis in zip(*(box.low for box in boxes), strict=True))
    x2, y2, z2 = (max(axis) + margin for axis in zip(*(box.high for box in boxes), strict=True))
    return BoundingBox((x1, max(y1, 0), z1), (x2, min(y2, WORLD_HEIGHT - 1), z2))


def _rasterize_region(
    region: BoundingBox, column: NDArray[np.uint8], shape_boxes: Sequence[tuple[BlockState, BoundingBox]]
) -> NDArray[np.uint8]:
    """Return the material of each block in `region`, indexed by [x, y, z]."""
    voxels = np.empty(region.shape, np.uint8)
    voxels[:] = column[region.low[1] : region.high[1] + 1, None]
    x, y, z = region.low
    for shape, box in shape_boxes:
        (x1, y1, z1), (x2, y2, z2) = box
        if x2 < x or y2 < y or z2 < z:
            continue
        fills_box = not isinstance(shape, DrawSphere | DrawLine) or box.volume == max(box.shape)
        material = _MATERIALS.get(shape.type, _SOLID)
        cells = voxels[max(x1 - x, 0) : x2 + 1 - x, max(y1 - y, 0) : y2 + 1 - y, max(z1 - z, 0) : z2 + 1 - z]
        if fills_box or material in (_LIQUID, _FALLING):
            cells[:] = material
        elif material == _AIR:  # assume that it can remove any solid block in its box
            cells[cells == _SOLID] = _AIR
    return voxels


def _find_outflows(voxels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return a mask of the air blocks that are beside or below a liquid."""
    liquid = np.pad(voxels == _LIQUID, 1)
    beside = (
        liquid[2:, 1:-1, 1:-1] | liquid[:-2, 1:-1, 1:-1] | liquid[1:-1, 1:-1, 2:] | liquid[1:-1, 1:-1, :-2]
    )
    below = liquid[1:-1, 2:, 1:-1]
    return np.where(voxels == _AIR, beside | below, False)


def _is_enclosed(
    voxels: NDArray[np.uint8], outflows: NDArray[np.bool_], region: BoundingBox, start: Pos
) -> bool:
    """Flood-fill the air from `outflows`. Return whether it stays inside `region` and excludes `start`."""
    queue = [tuple(cell) for cell in np.argwhere(outflows)[: _MAX_CAVITY_BLOCKS + 1].tolist()]
    visited = set(queue)
    for x, y, z in queue:
        is_interior = all(0 < index < size - 1 for index, size in zip((x, y, z), voxels.shape, strict=True))
        if not is_interior or len(queue) > _MAX_CAVITY_BLOCKS:
            return False
        for cell in ((x + dx, y + dy, z + dz) for dx, dy, dz in _NEIGHBOUR_OFFSETS):
            if cell not in visited and voxels[cell] == _AIR:
                visited.add(cell)
                queue.append(cell)
    low_x, low_y, low_z = region.low
    return (floor(start.x) - low_x, floor(start.y) - low_y, floor(start.z) - low_z) not in visited
