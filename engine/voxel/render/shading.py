"""Deferred shading of the rasterised tiles: mipmapped texture lookup, lighting, fog and the sky."""

import math

import numpy as np

from blockstep.engine.jit.decorators import inlined, routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.jit.simd import (
    Lanes,
    gather_lanes,
    load_lanes,
    pack_rgb,
    select_lanes,
    sqrt_lanes,
    store_4x4,
    store_lanes,
    to_bitmask,
    to_floats,
    to_ints,
)
from blockstep.engine.voxel.constants import TICKS_PER_DAY
from blockstep.engine.voxel.content.blocks import LAVA, WATER
from blockstep.engine.voxel.render.projection import Vector
from blockstep.engine.voxel.render.quads import EMISSIVE, FULL_LIGHT, LIGHT_SHIFT, MIP_SHIFT, TEXEL_MASK
from blockstep.engine.voxel.render.raster import (
    copy_tile_row,
    get_pixel_coordinates,
    get_tile,
    get_tile_origin,
)
from blockstep.engine.voxel.render.textures import MIP_LEVEL_COUNT

NIGHT_LIGHT = 0.3  # as a fraction of daylight
FOG_START = 0.7  # as a fraction of the view distance
TRANSLUCENT_OPACITY = 0.68
SUN_SIZE, MOON_SIZE = 0.08, 0.055  # half of the side length, divided by the distance
_ZENITH_COLOUR = (120, 167, 255)
_HORIZON_COLOUR = (192, 216, 255)
_DUSK_COLOUR = (235, 130, 60)
_NIGHT_COLOUR = (6, 8, 18)
_SUN_COLOUR = (255.0, 252.0, 210.0)
_MOON_COLOUR = (205.0, 212.0, 228.0)
_WATER_FOG_COLOUR = (24, 48, 150)
_LAVA_FOG_COLOUR = (200, 60, 10)
_WATER_VISIBILITY, _LAVA_VISIBILITY = 16.0, 1.5  # blocks
_MIP_THRESHOLDS = tuple(0.8 / 3**level for level in range(MIP_LEVEL_COUNT - 1))  # pixels per texel

SKY = np.dtype(
    [
        ("ray_matrix", "f4", (3, 3)),  # maps a pixel's (x, y, 1) to the direction of its ray in the world
        ("zenith_colour", "f4", 3),
        ("horizon_colour", "f4", 3),
        ("sun_x", "f4"),  # the direction of the sun
        ("sun_y", "f4"),
        ("light_scale", "f4"),  # the brightness per light level
        ("fog_start", "f4"),  # blocks
        ("fog_end", "f4"),
        ("texel_scale", "f4"),  # the size of a texel in pixels, at a depth of one block
    ],
    align=True,
)


@routine
def set_sky(sky: Record, time: float, liquid: int, view_distance: float) -> None:
    """Set the sun, light and fog for `time` in ticks, with Minecraft's curves. The camera is in `liquid`."""
    phase = (time / TICKS_PER_DAY - 0.25) % 1  # 0 at noon
    sun_angle = 2 * math.pi * (phase + ((1 - math.cos(phase * math.pi)) / 2 - phase) / 3)
    sun_height = math.cos(sun_angle)
    day_weight = min(max(2 * sun_height + 0.5, 0.0), 1.0)
    dusk_weight = 0.6 * max(1 - abs(sun_height) / 0.4, 0.0)
    sky.sun_x, sky.sun_y = (0.0, 0.0) if liquid else (-math.sin(sun_angle), sun_height)
    brightness = np.float32(NIGHT_LIGHT + (1 - NIGHT_LIGHT) * day_weight)
    sky.light_scale = brightness * (1 / FULL_LIGHT)
    visibility = _WATER_VISIBILITY if liquid == WATER else _LAVA_VISIBILITY if liquid else view_distance
    sky.fog_end = min(view_distance, visibility)
    sky.fog_start = -0.3 * sky.fog_end if liquid else FOG_START * view_distance
    for channel in range(3):
        night = _NIGHT_COLOUR[channel] * (1 - day_weight)
        sky.zenith_colour[channel] = _ZENITH_COLOUR[channel] * day_weight + night
        horizon = _HORIZON_COLOUR[channel] * day_weight + night
        sky.horizon_colour[channel] = horizon * (1 - dusk_weight) + _DUSK_COLOUR[channel] * dusk_weight
        if liquid:
            fog = _LAVA_FOG_COLOUR[channel] if liquid == LAVA else _WATER_FOG_COLOUR[channel] * brightness
            sky.zenith_colour[channel] = sky.horizon_colour[channel] = fog


@routine
def shade_frame(framebuffer: Record, sky: Record, frame_address: int) -> None:
    """Write an RGB frame at `frame_address`. Each tile's `texel` is overwritten with its packed colour."""
    tiles = framebuffer.tiles
    column_count = framebuffer.column_count
    row_buffer = framebuffer.row_buffer
    for row in range(framebuffer.row_count):
        for column in range(column_count):  # a separate loop, so that the texture loads do not stall on it
            _select_mip_level(sky, get_tile(tiles, row * column_count + column))
        for column in range(column_count):
            tile_index = row * column_count + column
            red, green, blue = _compute_tile_colour(framebuffer, sky, tile_index)
            pixels = to_ints(red) | to_ints(green) << 8 | to_ints(blue) << 16
            store_lanes(get_tile(tiles, tile_index).texel, 0, pixels)
            # Each row is 12 bytes of RGB, then 4 bytes that the next tile overwrites.
            store_4x4(row_buffer + 12 * column, 16 * column_count, pack_rgb(pixels))
        copy_tile_row(framebuffer, row, 3, frame_address)


@inlined
def _compute_tile_colour(framebuffer: Record, sky: Record, tile_index: int) -> Vector:
    layer_offset = framebuffer.row_count * framebuffer.column_count if framebuffer.has_translucent else 0
    opaque = get_tile(framebuffer.tiles, tile_index)
    translucent = get_tile(framebuffer.tiles, tile_index + layer_offset)
    opaque_inverse_depth = load_lanes(opaque.inverse_depth, 0)
    translucent_inverse_depth = load_lanes(translucent.inverse_depth, 0)
    needs_blending = translucent_inverse_depth > opaque_inverse_depth
    max_ray_length = get_tile_origin(framebuffer.tile_origins, tile_index).max_ray_length
    may_have_fog = opaque_inverse_depth * sky.fog_start < max_ray_length
    if not to_bitmask(needs_blending | may_have_fog):
        return _compute_surface_colour(framebuffer, sky, opaque)
    x, y = get_pixel_coordinates(framebuffer, tile_index)
    colour, ray_length = _compute_sky_colour(sky, x, y)
    if to_bitmask(opaque_inverse_depth > 0):
        visibility = _compute_fog_visibility(sky, opaque_inverse_depth, ray_length)
        # Masked, so that a surface beyond the fog cannot affect the pixel through rounding.
        surface_colour = _mask_colour(_compute_surface_colour(framebuffer, sky, opaque), visibility > 0)
        colour = _mix_colours(surface_colour, colour, 1 - visibility)
    if to_bitmask(needs_blending):
        _select_mip_level(sky, translucent)
        visibility = _compute_fog_visibility(sky, translucent_inverse_depth, ray_length)
        opacity = select_lanes(needs_blending, visibility * TRANSLUCENT_OPACITY, 0)
        colour = _mix_colours(colour, _compute_surface_colour(framebuffer, sky, translucent), opacity)
    return colour


@routine
def _mix_colours(first: Vector, second: Vector, second_weight: Lanes) -> Vector:
    return (
        first[0] + (second[0] - first[0]) * second_weight,
        first[1] + (second[1] - first[1]) * second_weight,
        first[2] + (second[2] - first[2]) * second_weight,
    )


@routine
def _mask_colour(colour: Vector, mask: Lanes) -> Vector:
    return (
        select_lanes(mask, colour[0], 0),
        select_lanes(mask, colour[1], 0),
        select_lanes(mask, colour[2], 0),
    )


@inlined
def _select_mip_level(sky: Record, tile: Record) -> None:
    """Add to each of the tile's texels the mip level for its depth."""
    inverse_depth = load_lanes(tile.inverse_depth, 0)
    texel = select_lanes(inverse_depth > 0, load_lanes(tile.texel, 0), 0)
    pixels_per_texel = inverse_depth * sky.texel_scale
    for threshold in _MIP_THRESHOLDS:
        texel = select_lanes(pixels_per_texel < threshold, texel + (1 << MIP_SHIFT), texel)
    store_lanes(tile.texel, 0, texel)


@inlined
def _compute_surface_colour(framebuffer: Record, sky: Record, tile: Record) -> Vector:
    rgba = gather_lanes(framebuffer.textures, tile.texel, TEXEL_MASK)
    light_level = load_lanes(tile.texel, 0) >> LIGHT_SHIFT
    brightness = select_lanes(light_level == EMISSIVE, 1.0, to_floats(light_level) * sky.light_scale)
    red, green, blue = rgba & 255, rgba >> 8 & 255, rgba >> 16 & 255
    return to_floats(red) * brightness, to_floats(green) * brightness, to_floats(blue) * brightness


@inlined
def _compute_sky_colour(sky: Record, x: Lanes, y: Lanes) -> tuple[Vector, Lanes]:
    """Return the colour of the sky at the pixels (`x`, `y`), and their ray lengths per unit of depth."""
    matrix = sky.ray_matrix
    ray_x = x * matrix[0, 0] + y * matrix[0, 1] + matrix[0, 2]
    ray_y = x * matrix[1, 0] + y * matrix[1, 1] + matrix[1, 2]
    ray_z = x * matrix[2, 0] + y * matrix[2, 1] + matrix[2, 2]
    ray_length = sqrt_lanes(ray_x * ray_x + ray_y * ray_y + ray_z * ray_z)
    zenith_weight = min(max(ray_y / ray_length * 3.5 - 0.1, 0), 1)
    horizon, zenith = sky.horizon_colour, sky.zenith_colour
    colour = _mix_colours(
        (horizon[0], horizon[1], horizon[2]), (zenith[0], zenith[1], zenith[2]), zenith_weight
    )
    # The sun and the moon are squares in opposite directions, which orbit in the xy plane.
    radial = ray_x * sky.sun_x + ray_y * sky.sun_y
    tangential = ray_y * sky.sun_x - ray_x * sky.sun_y
    axis_distance = max(max(tangential, 0 - tangential), max(ray_z, 0 - ray_z))
    is_sun, is_moon = axis_distance < radial * SUN_SIZE, axis_distance < radial * -MOON_SIZE
    if to_bitmask(is_sun | is_moon):
        opacity = min(max(ray_y * 40, 0), 1)  # fades to 0 at the horizon
        colour = _mix_colours(colour, _SUN_COLOUR, select_lanes(is_sun, opacity, 0))
        colour = _mix_colours(colour, _MOON_COLOUR, select_lanes(is_moon, opacity, 0))
    return colour, ray_length


@routine
def _compute_fog_visibility(sky: Record, inverse_depth: Lanes, ray_length: Lanes) -> Lanes:
    """Return 1 up to `sky.fog_start`, falling linearly to 0 at `sky.fog_end`. An empty pixel has 0."""
    distance = ray_length / max(inverse_depth, 1e-6)
    return min(max((sky.fog_end - distance) * (1 / (sky.fog_end - sky.fog_start)), 0), 1)
