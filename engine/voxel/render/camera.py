"""A first-person camera, and the kernel that draws one frame of a world."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.allocator import Allocator
from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import (
    Record,
    call_by_address,
    create_record_getter,
    get_address,
    get_kernel_address,
)
from blockstep.engine.jit.simd import (
    LANE_COUNT,
    Lanes,
    broadcast_scalar,
    create_aligned_zeros,
    get_lane_indices,
    to_bitmask,
    to_floats,
)
from blockstep.engine.jit.words import count_trailing_zeros
from blockstep.engine.voxel.render.depth import DEPTH_SCALING, MIN_DEPTH_SPAN, shade_with_depth
from blockstep.engine.voxel.render.entity_models import FIRST_MOB_MODEL, MODEL_COUNT
from blockstep.engine.voxel.render.meshing import (
    MAX_BATCHES_PER_MESH,
    MESH_CACHE,
    MESH_ENTRY,
    find_mesh,
    get_model,
    write_model_batches,
)
from blockstep.engine.voxel.render.models import get_model_table
from blockstep.engine.voxel.render.quads import QUAD_BATCH
from blockstep.engine.voxel.render.raster import (
    FRAMEBUFFER,
    clear_framebuffer,
    draw_batches,
    initialise_framebuffer,
    is_section_occluded,
)
from blockstep.engine.voxel.render.shading import SKY, set_sky, shade_frame
from blockstep.engine.voxel.world.storage import (
    WORLD_HEIGHT,
    get_block,
    get_block_storage,
    get_traits,
    is_section_empty,
)
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.observations import DepthScaling
from blockstep.mission_xml.limits import MAX_FRAME_SIDE

# The camera's position in blocks, its orientation in degrees, and the time of day in ticks since dawn.
CAMERA_POSE = np.dtype([(name, "f8") for name in ("x", "y", "z", "yaw", "pitch", "time")])
# A mob or item to draw: the position of its feet, its yaw and its model index. Model 0 is invisible.
SPRITE = np.dtype([*((name, "f8") for name in ("x", "y", "z", "yaw")), ("model", "i8")])

MAX_VIEW_DISTANCE = 512  # blocks
_BATCHES_PER_CHUNK = 32  # half of what a forest needs, because many sections are never meshed
_MAX_CACHED_BATCHES = 2**22  # 1 GB
_ITEM_HOVER_HEIGHT = 0.1  # blocks
CAMERA_STATE = np.dtype(
    [
        ("framebuffer", FRAMEBUFFER),
        ("mesh_cache", MESH_CACHE),
        ("sky", SKY),
        ("focal_length", "f8"),  # pixels
        ("depth_scaling", DEPTH_SCALING),
        ("pose", CAMERA_POSE),
        # The arguments of `draw_frame`. The three addresses are valid only during that call.
        ("storage", "i8"),
        ("sprites", "i8"),
        ("sprite_count", "i8"),
        ("frame", "i8"),
        ("draw_kernel", "i8"),  # address of `_draw_view`
        ("depth_kernel", "i8"),  # address of `_add_depth`, or 0 for an RGB frame
        ("view_matrix", "f8", (3, 3)),  # [world axis, screen-space axis]
        ("frustum_normals", "f4", (4, 3)),  # the inward unit normals of the four side planes
    ],
    align=True,
)
_get_camera = create_record_getter(CAMERA_STATE)
_get_sprite = create_record_getter(SPRITE)


class Camera:
    """Renders frames of `width` x `height` pixels. It caches meshes across frames and worlds.

    `fov` is the vertical field of view in degrees, as in Minecraft. `view_distance` is in blocks.
    """

    def __init__(
        self,
        width: int,
        height: int,
        fov: float = 70,
        view_distance: float = 64,
        depth_scaling: DepthScaling | None = None,
    ) -> None:
        if not (1 <= width <= MAX_FRAME_SIDE and 1 <= height <= MAX_FRAME_SIDE):
            raise UsageError(
                f"Frame width and height must be from 1 to {MAX_FRAME_SIDE} pixels, got {width}x{height}."
            )
        if not 1 <= fov < 180:
            raise UsageError(f"The field of view must be at least 1 and less than 180 degrees, got {fov}.")
        if not 1 <= view_distance <= MAX_VIEW_DISTANCE:
            raise UsageError(
                f"The view distance must be from 1 to {MAX_VIEW_DISTANCE} blocks, got {view_distance}."
            )
        self.width, self.height = width, height
        self.fov = fov
        self.view_distance = view_distance
        self._depth_scaling = scaling = depth_scaling or DepthScaling()
        self._world_capacity = 0
        self._channel_count = 3

        self._allocator = allocator = Allocator()
        self._state = state = allocator.allocate_records(1, CAMERA_STATE)
        focal_length = height / 2 / math.tan(math.radians(fov) / 2)
        low, high = sorted((scaling.min, scaling.max))
        state["focal_length"] = focal_length
        state["depth_scaling"] = low, high, max(high - low, MIN_DEPTH_SPAN), scaling.autoscale
        state["sky"]["texel_scale"] = focal_length / 16
        state["draw_kernel"] = get_kernel_address(_draw_view)
        state["framebuffer"]["far_plane"] = view_distance
        self._tiles = initialise_framebuffer(allocator, state["framebuffer"], width, height, focal_length)
        model_table = get_model_table()
        allocator.store_address(state["framebuffer"], "textures", model_table.textures)
        allocator.store_address(state["mesh_cache"], "models", model_table.models)
        allocator.store_address(state["mesh_cache"], "model_quads", model_table.quads)

    def render(
        self,
        storage: Record,
        pose: Sequence[float],
        sprites: Sequence[Sequence[float]] = (),
        channels: int = 3,
    ) -> NDArray[np.uint8]:
        """Return one frame, top row first. With 4 `channels`, the last is depth in Malmo's encoding.

        `pose` holds the fields of CAMERA_POSE, and each of `sprites` those of SPRITE.
        """
        state = self.prepare_state(1, channels)
        state["pose"] = tuple(pose)
        frame = np.empty((self.height, self.width, channels), np.uint8)
        draw_frame(state[0], storage, np.array([tuple(sprite) for sprite in sprites], SPRITE), frame)
        return frame

    def prepare_state(self, world_count: int, channels: int = 3) -> NDArray[np.void]:
        """Return an array of one record for `draw_frame`, with a mesh cache for `world_count` worlds."""
        if world_count > self._world_capacity:
            self._allocate_mesh_cache(world_count)
        if channels != self._channel_count:
            self._state["depth_kernel"] = get_kernel_address(_add_depth) if channels == 4 else 0
            self._channel_count = channels
        return self._state

    def get_depth(self) -> NDArray[np.float32]:
        """Return the latest frame's depth along the view axis, in blocks, clipped to the view distance."""
        opaque, translucent = self._tiles["inverse_depth"]
        tiles = np.maximum(opaque, translucent) if self._state["framebuffer"]["has_translucent"] else opaque
        row_count, column_count, _ = tiles.shape
        pixels = tiles.reshape(row_count, column_count, 4, 4).swapaxes(1, 2).reshape(4 * row_count, -1)
        inverse_depth = np.maximum(pixels[: self.height, : self.width], 1 / self.view_distance)
        return np.reciprocal(inverse_depth)  # type: ignore[no-any-return]

    def _allocate_mesh_cache(self, world_count: int) -> None:
        """Allocate space for the meshes within view in each world. Unwritten pages take no memory."""
        chunk_count = (world_count + 4) * (2 * math.ceil(self.view_distance / 16) + 1) ** 2
        batch_capacity = min(chunk_count * _BATCHES_PER_CHUNK, _MAX_CACHED_BATCHES) + 2 * MAX_BATCHES_PER_MESH
        entry_capacity = 1 << (batch_capacity // 8).bit_length()
        mesh_cache = self._state["mesh_cache"]
        self._allocator.store_address(mesh_cache, "batches", create_aligned_zeros(batch_capacity, QUAD_BATCH))
        self._allocator.store_address(mesh_cache, "entries", np.zeros(entry_capacity, MESH_ENTRY))
        mesh_cache["batch_capacity"] = batch_capacity
        mesh_cache["entry_capacity"] = entry_capacity
        mesh_cache["quad_count"] = mesh_cache["entry_count"] = 0
        self._world_capacity = world_count

    def __reduce__(self) -> tuple[type["Camera"], tuple[object, ...]]:
        return Camera, (self.width, self.height, self.fov, self.view_distance, self._depth_scaling)


@kernel(_nrt=False)
def draw_frame(camera: Record, storage: Record, sprites: NDArray[np.void], frame: NDArray[np.uint8]) -> None:
    """Draw the blocks of `storage` and the `sprites` into `frame`, as seen from `camera.pose`."""
    camera.storage = get_address(storage)
    camera.sprites = get_address(sprites)
    camera.sprite_count = len(sprites)
    camera.frame = get_address(frame)
    call_by_address(camera.draw_kernel, get_address(camera))


@kernel(_nrt=False)
def _draw_view(camera_address: int) -> None:
    camera = _get_camera(camera_address, 0)
    framebuffer = camera.framebuffer
    storage = get_block_storage(camera.storage, 0)
    pose = camera.pose
    clear_framebuffer(framebuffer)
    _set_orientation(camera, pose)
    _draw_blocks(camera, storage, pose)
    for index in range(camera.sprite_count):
        sprite = _get_sprite(camera.sprites, index)
        if 0 < sprite.model < MODEL_COUNT:
            _draw_sprite(camera, pose, sprite)
    # A liquid's surface is 1/8 of a block below the top of its block.
    camera_block = get_block(storage, math.floor(pose.x), math.floor(pose.y + 0.125), math.floor(pose.z))
    set_sky(camera.sky, pose.time, get_traits(storage, camera_block).liquid, framebuffer.far_plane)
    shade_frame(framebuffer, camera.sky, camera.frame)
    if camera.depth_kernel:
        call_by_address(camera.depth_kernel, camera_address)


@kernel(_nrt=False)
def _add_depth(camera_address: int) -> None:
    camera = _get_camera(camera_address, 0)
    shade_with_depth(camera.framebuffer, camera.depth_scaling, camera.frame)


@routine
def _set_orientation(camera: Record, pose: Record) -> None:
    """Compute the view matrix, the sky's ray matrix and the frustum from the yaw and pitch of `pose`."""
    yaw, pitch = math.radians(pose.yaw), math.radians(pose.pitch)
    sin_yaw, cos_yaw = math.sin(yaw), math.cos(yaw)
    sin_pitch, cos_pitch = math.sin(pitch), math.cos(pitch)
    right_vector = (-cos_yaw, 0.0, -sin_yaw)
    down_vector = (sin_yaw * sin_pitch, -cos_pitch, -cos_yaw * sin_pitch)
    forward_vector = (-sin_yaw * cos_pitch, -sin_pitch, cos_yaw * cos_pitch)
    focal_length = camera.focal_length
    view, rays = camera.view_matrix, camera.sky.ray_matrix
    for axis in range(3):
        right, down, forward = right_vector[axis], down_vector[axis], forward_vector[axis]
        view[axis, 0], view[axis, 1], view[axis, 2] = focal_length * right, focal_length * down, forward
        rays[axis, 0], rays[axis, 1], rays[axis, 2] = right / focal_length, down / focal_length, forward
        for plane in range(4):  # right, left, bottom, top
            lateral = right if plane < 2 else down
            half_size = camera.framebuffer.centre_x if plane < 2 else camera.framebuffer.centre_y
            normal = half_size * forward + focal_length * (lateral if plane & 1 else -lateral)
            length = math.sqrt(half_size * half_size + focal_length * focal_length)
            camera.frustum_normals[plane, axis] = normal / length


@routine
def _compute_frustum_mask(camera: Record, x: Lanes, y: float, z: float, half_size: float) -> int:
    """Return a bitmask of the cubes that may be in view. Their centres are relative to the camera."""
    distance_x = max(max(x, 0 - x) - half_size, 0)
    distance_y = max(abs(y) - half_size, 0.0)
    distance_z = max(abs(z) - half_size, 0.0)
    far_plane = camera.framebuffer.far_plane
    is_inside = (
        distance_x * distance_x < far_plane * far_plane - distance_y * distance_y - distance_z * distance_z
    )
    normals = camera.frustum_normals
    for plane in range(4):
        a, b, c = normals[plane, 0], normals[plane, 1], normals[plane, 2]
        is_inside = is_inside & (x * a + (b * y + c * z + half_size * (abs(a) + abs(b) + abs(c))) > 0)
    return to_bitmask(is_inside)  # type: ignore[no-any-return]


@routine
def _draw_blocks(camera: Record, storage: Record, pose: Record) -> None:
    """Draw the sections in view from front to back, so that an occluded one is never meshed or generated."""
    diameter = 2 * math.ceil(camera.framebuffer.far_plane / 16) + 1  # sections
    origin_x, origin_z = math.floor(pose.x) & -16, math.floor(pose.z) & -16
    origin_y = math.floor(min(max(pose.y, 0.0), WORLD_HEIGHT - 1.0)) & -16
    for level in range(diameter):
        y = origin_y + _get_section_offset(level)
        for row in range(diameter if 0 <= y < WORLD_HEIGHT else 0):
            z = origin_z + _get_section_offset(row)
            for start in range(0, diameter, LANE_COUNT):
                centres_x = to_floats(_get_section_offset(get_lane_indices() + start)) + (
                    origin_x + 8 - pose.x
                )
                visible_mask = _compute_frustum_mask(camera, centres_x, y + 8 - pose.y, z + 8 - pose.z, 8.0)
                while visible_mask:
                    x = origin_x + _get_section_offset(start + count_trailing_zeros(visible_mask))
                    _draw_section(camera, storage, x, y, z)
                    visible_mask &= visible_mask - 1


@routine
def _draw_section(camera: Record, storage: Record, x: int, y: int, z: int) -> None:
    pose = camera.pose
    _set_transform(camera, x - pose.x, y - pose.y, z - pose.z, 1.0, 0.0)
    if not (is_section_occluded(camera.framebuffer) or is_section_empty(storage, x, y, z)):
        mesh = find_mesh(camera.mesh_cache, storage, x, y, z)
        draw_batches(camera.framebuffer, camera.mesh_cache.batches, mesh.first_batch, mesh.batch_count)


@routine
def _get_section_offset(index: Lanes) -> Lanes:
    """Return element `index` of the sequence 0, 16, -16, 32, -32, ... `index` is a scalar or a vector."""
    return 16 * (index + 1 >> 1) * (2 * (index & 1) - 1)


@routine
def _draw_sprite(camera: Record, pose: Record, sprite: Record) -> None:
    x, y, z = sprite.x - pose.x, sprite.y - pose.y, sprite.z - pose.z
    if not _compute_frustum_mask(camera, broadcast_scalar(x), y + 2, z, 3.0):  # this cube contains any model
        return
    model = get_model(camera.mesh_cache.models, sprite.model)
    yaw = math.radians(sprite.yaw)
    cos, sin = model.scale * math.cos(yaw), model.scale * math.sin(yaw)
    if sprite.model < FIRST_MOB_MODEL:  # the origin of an item's model is its corner, not its centre
        x, y, z = x - (cos - sin) / 2, y + _ITEM_HOVER_HEIGHT, z - (sin + cos) / 2
    first_batch, batch_count = write_model_batches(camera.mesh_cache, model)
    _set_transform(camera, x, y, z, cos, sin)
    draw_batches(camera.framebuffer, camera.mesh_cache.batches, first_batch, batch_count)


@routine
def _set_transform(camera: Record, x: float, y: float, z: float, cos: float, sin: float) -> None:
    """Set the model-view transform for a mesh at an offset from the camera.

    `cos` and `sin` are those of the mesh's yaw, each multiplied by its scale.
    """
    transform = camera.framebuffer.transform
    view = camera.view_matrix
    scale = math.sqrt(cos * cos + sin * sin)
    for axis in range(3):
        view_x, view_y, view_z = view[0, axis], view[1, axis], view[2, axis]
        transform[axis] = (cos * view_x + sin * view_z) / 16
        transform[3 + axis] = scale * view_y / 16
        transform[6 + axis] = (cos * view_z - sin * view_x) / 16
        transform[9 + axis] = x * view_x + y * view_y + z * view_z
