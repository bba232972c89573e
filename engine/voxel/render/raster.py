"""Rasterisation of projected quads into tiles of 4x4 pixels, with one pixel per SIMD lane.

Most quads are small, and most are occluded. Each quad is therefore first tested against a supertile of 4x4
tiles at once, using a coarse depth buffer that holds the farthest depth of each tile. The tiles that pass are
collected for many quads and filled in one loop, because a loop per quad would be dominated by branch
mispredictions.

Depth is stored as inverse depth, so a larger value is nearer and 0 is empty.
"""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.allocator import Allocator
from blockstep.engine.jit.decorators import inlined, routine
from blockstep.engine.jit.memory import Record, copy_bytes, create_record_getter
from blockstep.engine.jit.simd import (
    LANE_COUNT,
    Lanes,
    broadcast_scalar,
    create_aligned_zeros,
    gather_lanes,
    get_lane_indices,
    load_4x4,
    load_lanes,
    reduce_min,
    select_lanes,
    store_lanes,
    to_bitmask,
    to_floats,
    to_ints,
)
from blockstep.engine.jit.words import count_trailing_zeros
from blockstep.engine.voxel.render.projection import (
    ALL_CULLED,
    INVERSE_DEPTH_OFFSET,
    NEAR_PLANE,
    QUAD_BUFFER,
    QUAD_BUFFER_SIZE,
    U_OFFSET,
    V_OFFSET,
    project_batch,
)
from blockstep.engine.voxel.render.quads import ALPHA_MODE_SHIFT, CUTOUT, TEXEL_MASK, get_batch

_MAX_SUPERTILES = 128  # the number buffered before `_fill_supertiles` runs

# The nearest surface at each pixel. `texel` is the quad's style, with the column and row for that pixel.
_TILE = np.dtype([("inverse_depth", "f4", LANE_COUNT), ("texel", "i4", LANE_COUNT)])
# A tile's first pixel relative to the frame's centre, and the maximum length of its rays per unit of depth.
_TILE_ORIGIN = np.dtype([("x", "f4"), ("y", "f4"), ("max_ray_length", "f4")])
# `tiles`, `tile_origins` and `coarse_depth` are the addresses of arrays indexed by [layer, row, column].
# Layer 0 holds opaque surfaces, and layer 1 translucent ones.
FRAMEBUFFER = np.dtype(
    [
        ("quad_buffer", QUAD_BUFFER),
        ("supertile_quads", "i4", _MAX_SUPERTILES),  # indices into `quad_buffer`
        ("supertile_first_tiles", "i4", _MAX_SUPERTILES),
        ("supertile_masks", "i8", _MAX_SUPERTILES // 4),  # one bit per tile to fill; 4 supertiles per word
        ("texel_scratch", "i4", LANE_COUNT),
        ("dirty_tiles", "i4", _MAX_SUPERTILES * LANE_COUNT),  # tiles with a stale `coarse_depth`
        ("transform", "f4", 12),  # the current mesh's x, y and z axes and its origin, in screen space
        ("tiles", "i8"),
        ("tile_origins", "i8"),
        ("coarse_depth", "i8"),  # each tile's minimum inverse depth; padded for vector loads past the end
        ("row_buffer", "i8"),  # address of 4 rows of pixels, padded to whole tiles of 4 channels
        ("has_translucent", "i8"),  # 0 while layer 1 is empty
        ("textures", "i8"),  # address
        ("width", "i8"),  # pixels
        ("height", "i8"),
        ("column_count", "i8"),  # tiles
        ("row_count", "i8"),
        ("far_plane", "f8"),  # blocks
        ("centre_x", "f4"),  # pixels
        ("centre_y", "f4"),
    ]
)
get_tile = create_record_getter(_TILE)
get_tile_origin = create_record_getter(_TILE_ORIGIN)
_get_coarse_depth = create_record_getter(np.dtype([("inverse_depth", "f4", 1)]))


def initialise_framebuffer(
    allocator: Allocator, framebuffer: NDArray[np.void], width: int, height: int, focal_length: float
) -> NDArray[np.void]:
    """Allocate the buffers of `framebuffer` for `width` x `height` pixels, and return its tiles."""
    column_count, row_count = (width + 3) // 4, (height + 3) // 4
    centre_x, centre_y = (width - 1) / 2, (height - 1) / 2
    framebuffer["width"], framebuffer["height"] = width, height
    framebuffer["column_count"], framebuffer["row_count"] = column_count, row_count
    framebuffer["centre_x"], framebuffer["centre_y"] = centre_x, centre_y

    origins = np.zeros((2, row_count, column_count), _TILE_ORIGIN)
    x, y = 4 * np.arange(column_count) - centre_x, 4 * np.arange(row_count)[:, None] - centre_y
    origins["x"], origins["y"] = x, y
    max_radius = np.hypot(abs(x + 1.5) + 2, abs(y + 1.5) + 2)
    origins["max_ray_length"] = 1.001 * np.hypot(max_radius / focal_length, 1)
    tiles = create_aligned_zeros(origins.size, _TILE).reshape(origins.shape)
    coarse_depth = create_aligned_zeros(origins.size + 4 * column_count + LANE_COUNT, np.float32)
    allocator.store_address(framebuffer, "tiles", tiles)
    allocator.store_address(framebuffer, "tile_origins", origins)
    allocator.store_address(framebuffer, "coarse_depth", coarse_depth)
    allocator.store_address(
        framebuffer, "row_buffer", create_aligned_zeros(LANE_COUNT * column_count, np.uint32)
    )
    return tiles


@routine
def clear_framebuffer(framebuffer: Record) -> None:
    tiles = framebuffer.tiles
    tile_count = (2 if framebuffer.has_translucent else 1) * framebuffer.row_count * framebuffer.column_count
    for index in range(tile_count):
        store_lanes(get_tile(tiles, index).inverse_depth, 0, 0)
    for index in range(0, tile_count, LANE_COUNT):
        store_lanes(_get_coarse_depth(framebuffer.coarse_depth, index).inverse_depth, 0, 0)
    framebuffer.has_translucent = 0


@routine
def is_section_occluded(framebuffer: Record) -> bool:
    """Return whether every tile that the section at `framebuffer.transform` covers holds nearer surfaces."""
    transform = framebuffer.transform
    corners = get_lane_indices()
    x = _get_section_coordinate(corners)
    y = _get_section_coordinate(corners >> 1)
    z = _get_section_coordinate(corners >> 2)
    depth = x * transform[2] + y * transform[5] + z * transform[8] + transform[11]
    if to_bitmask(depth < NEAR_PLANE):
        return False
    pixel_x = (x * transform[0] + y * transform[3] + z * transform[6] + transform[9]) / depth
    pixel_y = (x * transform[1] + y * transform[4] + z * transform[7] + transform[10]) / depth
    left, right = _get_tile_range(pixel_x + framebuffer.centre_x, framebuffer.column_count)
    top, bottom = _get_tile_range(pixel_y + framebuffer.centre_y, framebuffer.row_count)
    max_inverse_depth = 1 / reduce_min(depth)
    for row in range(top, bottom):
        for column in range(left, right, LANE_COUNT):
            first_entry = _get_coarse_depth(framebuffer.coarse_depth, row * framebuffer.column_count + column)
            is_farther = load_lanes(first_entry.inverse_depth, 0) < max_inverse_depth
            if to_bitmask(is_farther & (get_lane_indices() < right - column)):
                return False
    return True


@routine
def _get_section_coordinate(corners: Lanes) -> Lanes:
    """Return a section's low or high bound, by the lowest bit of `corners`, in texels with a margin of 1."""
    return to_floats(corners & 1) * 258 - 1


@routine
def _get_tile_range(pixels: Lanes, tile_count: int) -> tuple[int, int]:
    """Return the half-open range of tiles that contains all `pixels` on one axis."""
    return int(reduce_min(max(pixels, 0))) >> 2, min((int(-reduce_min(0 - pixels)) >> 2) + 1, tile_count)


@routine
def copy_tile_row(framebuffer: Record, row: int, channel_count: int, frame_address: int) -> None:
    """Copy `framebuffer.row_buffer` to the frame's pixel rows for the tile row `row`."""
    line_bytes = channel_count * framebuffer.width
    for line in range(min(4, framebuffer.height - 4 * row)):
        source = framebuffer.row_buffer + line * 16 * framebuffer.column_count
        copy_bytes(frame_address + (4 * row + line) * line_bytes, source, line_bytes)


@routine
def draw_batches(framebuffer: Record, batches_address: int, start: int, count: int) -> None:
    """Project and rasterise `count` quad batches, from the index `start`."""
    quad_mask = slot = 0
    for index in range(count):
        batch_mask = project_batch(framebuffer, get_batch(batches_address, start + index), slot)
        if batch_mask != ALL_CULLED:
            quad_mask |= batch_mask << slot
            slot += LANE_COUNT
        if slot == QUAD_BUFFER_SIZE or index == count - 1:
            _draw_buffered_quads(framebuffer, quad_mask)
            quad_mask = slot = 0


@inlined
def get_pixel_coordinates(framebuffer: Record, tile_index: int) -> tuple[Lanes, Lanes]:
    """Return the x and y of a tile's pixels, relative to the frame's centre."""
    origin = get_tile_origin(framebuffer.tile_origins, tile_index)
    return to_floats(get_lane_indices() & 3) + origin.x, to_floats(get_lane_indices() >> 2) + origin.y


@inlined
def _evaluate_plane(quads: Record, offset: int, x: Lanes, y: Lanes) -> Lanes:
    planes = quads.planes
    return x * planes[offset] + (
        y * planes[offset + QUAD_BUFFER_SIZE] + planes[offset + 2 * QUAD_BUFFER_SIZE]
    )


@routine
def _draw_buffered_quads(framebuffer: Record, quad_mask: int) -> None:
    """Collect the supertiles in the bounds of each quad in `quad_mask`, and fill their visible tiles."""
    quads = framebuffer.quad_buffer
    supertile_count = tile_mask = 0
    while quad_mask:
        quad = count_trailing_zeros(quad_mask) & QUAD_BUFFER_SIZE - 1
        quad_mask &= quad_mask - 1
        column_count, row_count = quads.column_count[quad], quads.row_count[quad]
        column = row = 0
        while row < row_count:
            slot = supertile_count & _MAX_SUPERTILES - 1
            first_tile = quads.first_tile[quad] + row * framebuffer.column_count + column
            tile_mask = tile_mask if slot & 3 else 0
            tile_mask |= _find_visible_tiles(framebuffer, quad, first_tile, column, row) << LANE_COUNT * (
                slot & 3
            )
            framebuffer.supertile_quads[slot] = quad
            framebuffer.supertile_first_tiles[slot] = first_tile
            framebuffer.supertile_masks[slot >> 2] = tile_mask
            supertile_count += 1
            is_row_end = column + 4 >= column_count
            column, row = (column + 4) * (not is_row_end), row + 4 * is_row_end  # without a branch
            if supertile_count == _MAX_SUPERTILES or not (quad_mask or row < row_count):
                _fill_supertiles(framebuffer, supertile_count)
                supertile_count = 0


@inlined
def _find_visible_tiles(framebuffer: Record, quad: int, first_tile: int, column: int, row: int) -> int:
    """Return a bitmask of the supertile's tiles in which `quad` passes the edge tests and the depth test."""
    quads = framebuffer.quad_buffer
    columns, rows = (get_lane_indices() & 3) + column, (get_lane_indices() >> 2) + row
    x, y = to_floats(columns) * 4 + quads.x[quad], to_floats(rows) * 4 + quads.y[quad]
    planes = quads.planes
    change_offset = quad + 3 * QUAD_BUFFER_SIZE  # of the maximum-change coefficient in each plane
    inverse_depth = _evaluate_plane(quads, INVERSE_DEPTH_OFFSET + quad, x, y)
    max_inverse_depth = inverse_depth * 1.0001 + planes[INVERSE_DEPTH_OFFSET + change_offset]
    u, v = _evaluate_plane(quads, U_OFFSET + quad, x, y), _evaluate_plane(quads, V_OFFSET + quad, x, y)
    u_margin, v_margin = planes[U_OFFSET + change_offset], planes[V_OFFSET + change_offset]
    coarse_depth = load_4x4(framebuffer.coarse_depth + 4 * first_tile, 4 * framebuffer.column_count)
    overlaps = (min(u + u_margin, v + v_margin) >= 0) & (max(u - u_margin, v - v_margin) <= max_inverse_depth)
    is_in_bounds = (columns < quads.column_count[quad]) & (rows < quads.row_count[quad])
    is_nearer = min(max_inverse_depth, quads.max_inverse_depth[quad]) > coarse_depth
    return to_bitmask(is_in_bounds & overlaps & is_nearer)  # type: ignore[no-any-return]


@routine
def _fill_supertiles(framebuffer: Record, supertile_count: int) -> None:
    column_count = framebuffer.column_count
    dirty_tiles = framebuffer.dirty_tiles
    dirty_count = 0
    for word in range(supertile_count + 3 >> 2):
        tile_mask = framebuffer.supertile_masks[word]
        while tile_mask:
            bit = count_trailing_zeros(tile_mask)
            slot = 4 * word + (bit >> 4) & _MAX_SUPERTILES - 1
            tile_index = framebuffer.supertile_first_tiles[slot] + (bit >> 2 & 3) * column_count + (bit & 3)
            dirty_tiles[np.uint64(dirty_count)] = tile_index
            _fill_tile(framebuffer, framebuffer.supertile_quads[slot] & QUAD_BUFFER_SIZE - 1, tile_index)
            dirty_count += 1
            tile_mask &= tile_mask - 1
    tiles = framebuffer.tiles
    coarse_depth = framebuffer.coarse_depth
    for index in range(dirty_count):  # a separate loop, because the CPU pipelines short iterations better
        tile_index = dirty_tiles[index]
        min_inverse_depth = reduce_min(load_lanes(get_tile(tiles, tile_index).inverse_depth, 0))
        _get_coarse_depth(coarse_depth, tile_index).inverse_depth[0] = min_inverse_depth


@inlined
def _fill_tile(framebuffer: Record, quad: int, tile_index: int) -> None:
    """Write the depth and texel of `quad` to each covered pixel of a tile that passes the depth test."""
    quads = framebuffer.quad_buffer
    tile = get_tile(framebuffer.tiles, tile_index)
    x, y = get_pixel_coordinates(framebuffer, tile_index)
    style = quads.style[quad]
    inverse_depth = _evaluate_plane(quads, INVERSE_DEPTH_OFFSET + quad, x, y)
    old_inverse_depth = load_lanes(tile.inverse_depth, 0)
    u, v = _evaluate_plane(quads, U_OFFSET + quad, x, y), _evaluate_plane(quads, V_OFFSET + quad, x, y)
    is_covered = (min(u, v) >= 0) & (max(u, v) <= inverse_depth) & (inverse_depth > old_inverse_depth)
    depth = 1 / inverse_depth
    styles = broadcast_scalar(style)
    column_bits = to_ints(u * quads.width[quad] * depth) + styles
    row_bits = (to_ints(v * quads.height[quad] * depth) << 4) + styles
    texel = (column_bits & 0x0F) | (row_bits & 0xF0) | (styles & ~0xFF)
    if style >> ALPHA_MODE_SHIFT & 3 == CUTOUT:  # the sign bit of a texel is the top bit of its alpha
        store_lanes(framebuffer.texel_scratch, 0, select_lanes(is_covered, texel, 0))
        is_covered = is_covered & (
            gather_lanes(framebuffer.textures, framebuffer.texel_scratch, TEXEL_MASK) < 0
        )
    store_lanes(tile.inverse_depth, 0, select_lanes(is_covered, inverse_depth, old_inverse_depth))
    store_lanes(tile.texel, 0, select_lanes(is_covered, texel, load_lanes(tile.texel, 0)))
