"""The depth channel of a frame, as Malmo encodes it: OpenGL's non-linear depth value, scaled to a byte."""

import numpy as np

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.jit.simd import (
    Lanes,
    broadcast_scalar,
    load_lanes,
    reduce_min,
    select_lanes,
    store_4x4,
    to_ints,
)
from blockstep.engine.voxel.render.projection import LARGE_VALUE
from blockstep.engine.voxel.render.raster import copy_tile_row, get_pixel_coordinates, get_tile

MINECRAFT_NEAR_PLANE = 0.05  # blocks
MIN_DEPTH_SPAN = 1e-6  # avoids a division by zero
# The depth values that map to 0 and 255. With `autoscale`, they are each frame's own minimum and maximum.
DEPTH_SCALING = np.dtype([("low", "f4"), ("high", "f4"), ("span", "f4"), ("autoscale", "?")], align=True)


@routine
def shade_with_depth(framebuffer: Record, scaling: Record, frame_address: int) -> None:
    """Write the tiles, which `shade_frame` has shaded, as an RGB-D frame at `frame_address`."""
    low, high, span = (
        broadcast_scalar(scaling.low),
        broadcast_scalar(scaling.high),
        broadcast_scalar(scaling.span),
    )
    if scaling.autoscale:
        min_inverse_depth, max_inverse_depth = _find_inverse_depth_range(framebuffer)
        low = _to_depth_value(framebuffer, broadcast_scalar(max_inverse_depth))
        high = _to_depth_value(framebuffer, broadcast_scalar(min_inverse_depth))
        span = max(high - low, MIN_DEPTH_SPAN)
    for row in range(framebuffer.row_count):
        for column in range(framebuffer.column_count):
            tile_index = row * framebuffer.column_count + column
            value = _to_depth_value(framebuffer, _load_inverse_depth(framebuffer, tile_index))
            depth_byte = to_ints((min(max(value, low), high) - low) / span * 255)
            pixels = load_lanes(get_tile(framebuffer.tiles, tile_index).texel, 0) | depth_byte << 24
            store_4x4(framebuffer.row_buffer + 16 * column, 16 * framebuffer.column_count, pixels)
        copy_tile_row(framebuffer, row, 4, frame_address)


@routine
def _load_inverse_depth(framebuffer: Record, tile_index: int) -> Lanes:
    """Return the inverse depth of the nearer of a tile's opaque and translucent layers."""
    layer_offset = framebuffer.row_count * framebuffer.column_count if framebuffer.has_translucent else 0
    opaque = get_tile(framebuffer.tiles, tile_index)
    translucent = get_tile(framebuffer.tiles, tile_index + layer_offset)
    return max(load_lanes(opaque.inverse_depth, 0), load_lanes(translucent.inverse_depth, 0))


@routine
def _to_depth_value(framebuffer: Record, inverse_depth: Lanes) -> Lanes:
    """Return OpenGL's depth value, which is 0 at the near plane and 1 at the far plane."""
    depth = 1 / max(inverse_depth, 1 / framebuffer.far_plane)
    return (1 - MINECRAFT_NEAR_PLANE / depth) / (1 - MINECRAFT_NEAR_PLANE / framebuffer.far_plane)


@routine
def _find_inverse_depth_range(framebuffer: Record) -> tuple[float, float]:
    """Return the minimum and maximum inverse depth of the frame, ignoring the padding of partial tiles."""
    low, high = broadcast_scalar(LARGE_VALUE), broadcast_scalar(0.0)
    for tile_index in range(framebuffer.row_count * framebuffer.column_count):
        x, y = get_pixel_coordinates(framebuffer, tile_index)
        inverse_depth = _load_inverse_depth(framebuffer, tile_index)
        is_in_frame = (x <= framebuffer.centre_x) & (y <= framebuffer.centre_y)
        low = min(low, select_lanes(is_in_frame, inverse_depth, LARGE_VALUE))
        high = max(high, select_lanes(is_in_frame, inverse_depth, 0))
    return reduce_min(low), -reduce_min(0 - high)
