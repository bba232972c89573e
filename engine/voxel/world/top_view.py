"""The top-down view of a world, for maps."""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.content.blocks import BLOCK_IDS, BLOCK_STATE_COUNT, BLOCK_TRAITS
from blockstep.engine.voxel.world.storage import WORLD_HEIGHT, get_block

_IS_BARRIER = np.arange(BLOCK_STATE_COUNT) >> 4 == BLOCK_IDS["barrier"]
_IS_VISIBLE = (BLOCK_TRAITS["solid"] | (BLOCK_TRAITS["liquid"] > 0)) & ~_IS_BARRIER


def compute_top_view(
    storage: Record, min_x: int, min_z: int, width: int, length: int, max_y: int = WORLD_HEIGHT - 1
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the state and the y of each column's highest visible solid or liquid block, up to `max_y`.

    Both arrays are indexed by [z - `min_z`, x - `min_x`]. A column with no such block has air and 0.
    """
    blocks, heights = np.zeros((2, length, width), np.int64)
    _scan_columns(storage, min_x, min_z, min(max_y, WORLD_HEIGHT - 1), _IS_VISIBLE, blocks, heights)
    return blocks, heights


@kernel(_nrt=False)
def _scan_columns(
    storage: Record,
    min_x: int,
    min_z: int,
    max_y: int,
    is_visible: NDArray[np.bool_],
    blocks: NDArray[np.int64],
    heights: NDArray[np.int64],
) -> None:
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            for y in range(max_y, -1, -1):
                block = get_block(storage, min_x + column, y, min_z + row)
                if is_visible[block]:
                    blocks[row, column] = block
                    heights[row, column] = y
                    break
