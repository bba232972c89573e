"""Projection, culling and rasteriser setup for batches of 16 quads.

Screen space is view space scaled so that the pixel at (x, y) from the frame's centre looks along (x, y, 1).
In that space, a quad's inverse depth, u / depth and v / depth are all linear in x and y, even where the quad
is behind the camera. Only its bounding box therefore needs clipping, and the centre of a wide view equals a
narrow view pixel for pixel.
"""

import numpy as np

from blockstep.engine.jit.decorators import inlined, routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.jit.simd import (
    LANE_COUNT,
    Lanes,
    broadcast_scalar,
    load_lanes,
    select_lanes,
    sqrt_lanes,
    store_lanes,
    to_bitmask,
    to_floats,
    to_ints,
)
from blockstep.engine.voxel.render.quads import ALPHA_MODE_SHIFT, POINT_BIAS, TRANSLUCENT

Vector = tuple[Lanes, Lanes, Lanes]

NEAR_PLANE = 0.01  # blocks
LARGE_VALUE = 1e9  # a finite substitute for infinity
_OVERLAP = 0.01  # texels added on each side of a quad, which closes the cracks between quads
_BOUNDS_MARGIN = 0.01  # pixels added around a bounding box, so that rounding errors never exclude a tile
_TILE_RADIUS = 1.6  # pixels from a tile's centre to its outer pixels (1.5), plus a margin

ALL_CULLED = -1
QUAD_BUFFER_SIZE = 4 * LANE_COUNT  # quads
INVERSE_DEPTH_OFFSET, U_OFFSET, V_OFFSET = (4 * QUAD_BUFFER_SIZE * index for index in range(3))  # in `planes`
# Projected quads that are waiting to be rasterised, as a structure of arrays.
QUAD_BUFFER = np.dtype(
    [
        # [plane, coefficient, quad], flattened. The planes are inverse depth, u / depth and v / depth. The
        # coefficients are the x gradient, the y gradient, the constant and the maximum change within a tile.
        ("planes", "f4", 3 * 4 * QUAD_BUFFER_SIZE),
        ("max_inverse_depth", "f4", QUAD_BUFFER_SIZE),
        ("width", "f4", QUAD_BUFFER_SIZE),  # texels
        ("height", "f4", QUAD_BUFFER_SIZE),
        ("style", "i4", QUAD_BUFFER_SIZE),
        ("x", "f4", QUAD_BUFFER_SIZE),  # of the centre of the first tile in the bounding box
        ("y", "f4", QUAD_BUFFER_SIZE),
        ("first_tile", "i4", QUAD_BUFFER_SIZE),
        ("column_count", "i4", QUAD_BUFFER_SIZE),  # of tiles in the bounding box
        ("row_count", "i4", QUAD_BUFFER_SIZE),
    ]
)


@routine
def project_batch(framebuffer: Record, batch: Record, slot: int) -> int:
    """Project `batch` into `framebuffer.quad_buffer` from `slot` on. Return a bitmask of the unculled quads.

    If there are none, a separate branch returns ALL_CULLED, so the CPU can speculate into the next batch.
    """
    origin, _ = _transform_points(framebuffer, load_lanes(batch.origin, 0))
    u_edge, width_squared = _transform_points(framebuffer, load_lanes(batch.u_edge, 0))
    v_edge, height_squared = _transform_points(framebuffer, load_lanes(batch.v_edge, 0))
    transform = framebuffer.transform
    origin = origin[0] + transform[9], origin[1] + transform[10], origin[2] + transform[11]
    normal = _cross_product(u_edge, v_edge)
    determinant = origin[0] * normal[0] + origin[1] * normal[1] + origin[2] * normal[2]
    is_front_face = determinant > 0
    if not to_bitmask(is_front_face):
        return ALL_CULLED

    width, height = sqrt_lanes(width_squared), sqrt_lanes(height_squared)
    u_margin, v_margin = _OVERLAP / width, _OVERLAP / height
    u_scale, v_scale = 1 + 2 * u_margin, 1 + 2 * v_margin
    # The corners of the enlarged quad, clockwise from its origin.
    a = _add_scaled(_add_scaled(origin, u_edge, 0 - u_margin), v_edge, 0 - v_margin)
    b = _add_scaled(a, u_edge, u_scale)
    c = _add_scaled(b, v_edge, v_scale)
    d = _add_scaled(a, v_edge, v_scale)
    min_depth = min(min(a[2], b[2]), min(c[2], d[2]))
    max_depth = max(max(a[2], b[2]), max(c[2], d[2]))
    is_visible = is_front_face & (min_depth < framebuffer.far_plane) & (max_depth >= NEAR_PLANE)
    left, top, right, bottom = _compute_bounds(a, b, c, d, to_bitmask(is_visible & (min_depth < NEAR_PLANE)))
    left, right = _to_pixel_range(left, right, framebuffer.centre_x, framebuffer.width)
    top, bottom = _to_pixel_range(top, bottom, framebuffer.centre_y, framebuffer.height)
    is_visible = is_visible & (left < right) & (top < bottom)
    if not to_bitmask(is_visible):
        return ALL_CULLED

    quads = framebuffer.quad_buffer
    scale = 1 / determinant
    style = load_lanes(batch.style, 0)
    _store_plane(quads, INVERSE_DEPTH_OFFSET + slot, normal, scale)
    _store_plane(quads, U_OFFSET + slot, _cross_product(v_edge, a), scale / u_scale)
    _store_plane(quads, V_OFFSET + slot, _cross_product(a, u_edge), scale / v_scale)
    store_lanes(quads.max_inverse_depth, slot, 1.001 / max(min_depth, 1 / LARGE_VALUE))
    store_lanes(quads.width, slot, width - _OVERLAP)
    store_lanes(quads.height, slot, height - _OVERLAP)
    store_lanes(quads.style, slot, style)
    is_translucent = style >> ALPHA_MODE_SHIFT & 3 == TRANSLUCENT
    framebuffer.has_translucent |= to_bitmask(is_visible & is_translucent)
    column, row = left >> 2, top >> 2
    store_lanes(quads.x, slot, to_floats(column) * 4 + 1.5 - framebuffer.centre_x)
    store_lanes(quads.y, slot, to_floats(row) * 4 + 1.5 - framebuffer.centre_y)
    layer_row = select_lanes(is_translucent, row + framebuffer.row_count, row)
    store_lanes(quads.first_tile, slot, layer_row * framebuffer.column_count + column)
    store_lanes(quads.column_count, slot, (right + 3 >> 2) - column)
    store_lanes(quads.row_count, slot, (bottom + 3 >> 2) - row)
    return to_bitmask(is_visible)  # type: ignore[no-any-return]


@inlined
def _transform_points(framebuffer: Record, points: Lanes) -> tuple[Vector, Lanes]:
    """Return the packed `points` as screen-space directions, and their squared lengths in texels."""
    biased = points + POINT_BIAS
    x = to_floats(biased & 1023) - 512
    y = to_floats(biased >> 10 & 1023) - 512
    z = to_floats(biased >> 20) - 512
    transform = framebuffer.transform
    direction = (
        x * transform[0] + y * transform[3] + z * transform[6],
        x * transform[1] + y * transform[4] + z * transform[7],
        x * transform[2] + y * transform[5] + z * transform[8],
    )
    return direction, x * x + y * y + z * z


@routine
def _add_scaled(start: Vector, direction: Vector, scale: Lanes) -> Vector:
    return start[0] + direction[0] * scale, start[1] + direction[1] * scale, start[2] + direction[2] * scale


@routine
def _cross_product(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _compute_bounds(a: Vector, b: Vector, c: Vector, d: Vector, needs_clipping: int) -> tuple[Lanes, ...]:
    """Return (left, top, right, bottom) of the part of the quad that is in front of the near plane."""
    low, high = broadcast_scalar(LARGE_VALUE), broadcast_scalar(-LARGE_VALUE)
    bounds = low, low, high, high
    for corner in (a, b, c, d):
        bounds = _expand_bounds(bounds, corner, corner[2] >= NEAR_PLANE)
    for _ in range(4 if needs_clipping else 0):
        edge = b[0] - a[0], b[1] - a[1], b[2] - a[2]
        crosses_plane = (min(a[2], b[2]) < NEAR_PLANE) & (max(a[2], b[2]) >= NEAR_PLANE)
        bounds = _expand_bounds(bounds, _add_scaled(a, edge, (NEAR_PLANE - a[2]) / edge[2]), crosses_plane)
        a, b, c, d = b, c, d, a
    return bounds


@inlined
def _expand_bounds(bounds: tuple[Lanes, ...], point: Vector, mask: Lanes) -> tuple[Lanes, ...]:
    """Return `bounds` expanded to include the projection of `point`, in the lanes of `mask`."""
    inverse_depth = 1 / max(point[2], NEAR_PLANE)
    x, y = point[0] * inverse_depth, point[1] * inverse_depth
    left, top, right, bottom = bounds
    return (
        select_lanes(mask, min(left, x), left),
        select_lanes(mask, min(top, y), top),
        select_lanes(mask, max(right, x), right),
        select_lanes(mask, max(bottom, y), bottom),
    )


@inlined
def _to_pixel_range(low: Lanes, high: Lanes, centre: float, size: int) -> tuple[Lanes, Lanes]:
    """Return the half-open range of the pixels whose centres are between `low` and `high`."""
    start, stop = low + (centre + 1 - _BOUNDS_MARGIN), high + (centre + 1 + _BOUNDS_MARGIN)
    return to_ints(min(max(start, 0), size)), to_ints(min(max(stop, 0), size))


@inlined
def _store_plane(quads: Record, offset: int, plane: Vector, scale: Lanes) -> None:
    planes = quads.planes
    x_gradient, y_gradient = plane[0] * scale, plane[1] * scale
    store_lanes(planes, offset, x_gradient)
    store_lanes(planes, offset + QUAD_BUFFER_SIZE, y_gradient)
    store_lanes(planes, offset + 2 * QUAD_BUFFER_SIZE, plane[2] * scale)
    max_change = (max(x_gradient, 0 - x_gradient) + max(y_gradient, 0 - y_gradient)) * _TILE_RADIUS
    store_lanes(planes, offset + 3 * QUAD_BUFFER_SIZE, max_change)
