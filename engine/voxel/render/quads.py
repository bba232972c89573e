"""The quad, the renderer's only primitive: a textured rectangle measured in texels (1/16 of a block).

Seen from the front, a quad has its `origin` at the top left, `u_edge` pointing right and `v_edge` down.
"""

import numpy as np

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import create_record_getter
from blockstep.engine.jit.simd import LANE_COUNT

# One quad per SIMD lane. A quad whose `u_edge` is 0 is not drawn.
QUAD_BATCH = np.dtype([(name, "i4", LANE_COUNT) for name in ("origin", "u_edge", "v_edge", "style")])
get_batch = create_record_getter(QUAD_BATCH)

# A point is packed as `x + (y << 10) + (z << 20)`, with each coordinate in [-512, 511]. Packed points can be
# added and scaled as integers.
STEP_X, STEP_Y, STEP_Z = 1, 1 << 10, 1 << 20
POINT_BIAS = 512 * (STEP_X + STEP_Y + STEP_Z)  # makes every coordinate non-negative

# The bit fields of a style, from the lowest: the first texel's column (4 bits) and row (4), the mip level
# (2), the texture index (12), the alpha mode (2) and the light level (7).
MIP_SHIFT, TEXTURE_SHIFT, ALPHA_MODE_SHIFT, LIGHT_SHIFT = 8, 10, 22, 24
TEXEL_MASK = (1 << ALPHA_MODE_SHIFT) - 1  # extracts an index into the array of all texels
OPAQUE, CUTOUT, TRANSLUCENT = range(3)  # alpha modes
FULL_LIGHT = 126
EMISSIVE = 127  # full light, regardless of the time of day

WEST, EAST, DOWN, UP, NORTH, SOUTH = range(6)  # the sides of a box: `2 * axis + is_high_side`
FACE_LIGHT = (0.64, 0.64, 0.5, 1.0, 0.8, 0.8)  # by side
U_DIRECTIONS = (STEP_Z, -STEP_Z, STEP_X, STEP_X, -STEP_X, STEP_X)
V_DIRECTIONS = (-STEP_Y, -STEP_Y, -STEP_Z, STEP_Z, -STEP_Y, -STEP_Y)


def pack_point(x: float, y: float, z: float) -> int:
    return round(x) * STEP_X + round(y) * STEP_Y + round(z) * STEP_Z


@routine
def get_box_face(min_corner: int, size: int, side: int) -> tuple[int, int, int]:
    """Return the origin, u edge and v edge of one `side` of a box. All points are packed."""
    u_edge, v_edge = size & 1023 * abs(U_DIRECTIONS[side]), size & 1023 * abs(V_DIRECTIONS[side])
    origin = min_corner + (size - u_edge - v_edge) * (side & 1)
    if U_DIRECTIONS[side] < 0:
        origin += u_edge
        u_edge = -u_edge
    if V_DIRECTIONS[side] < 0:
        origin += v_edge
        v_edge = -v_edge
    return origin, u_edge, v_edge
