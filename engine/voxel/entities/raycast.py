"""Ray casts from a player's eye, and scans of the blocks around a player."""

import math

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import DROP, EYE_HEIGHT, REMOVED
from blockstep.engine.voxel.content.blocks import AIR
from blockstep.engine.voxel.entities.physics import compute_sin_cos
from blockstep.engine.voxel.state import NO_ENTITY, get_agent_state, resolve_entity
from blockstep.engine.voxel.world.storage import get_block, get_block_storage, get_traits

RAY_LENGTH = 50.0  # blocks, for ObservationFromRay
SNEAK_EYE_OFFSET = 0.08  # blocks
Vector = tuple[float, float, float]


@routine
def get_look_direction(entity: Record) -> Vector:
    """Return the unit vector along which `entity` looks."""
    sin_yaw, cos_yaw = compute_sin_cos(-entity.yaw - 180)
    y, cos_pitch = compute_sin_cos(-entity.pitch)
    x, z = -sin_yaw * cos_pitch, -cos_yaw * cos_pitch
    length = math.sqrt(x * x + y * y + z * z)  # not exactly 1, because the sine table is quantised
    return x / length, y / length, z / length


@routine
def cast_ray(
    world: Record, agent: Record, reach: float, entity_reach: float, end_y_offset: float, hits_drops: bool
) -> None:
    """Set `agent.ray_hit` to the first block within `reach`, or entity within `entity_reach`, in view.

    `end_y_offset` raises the far end of the ray, in blocks.
    """
    player = agent.entity
    hit = agent.ray_hit
    blocks = get_block_storage(world.pointers.blocks, 0)
    eye = (player.x, player.y + EYE_HEIGHT - (SNEAK_EYE_OFFSET if player.sneaking else 0.0), player.z)
    dx, dy, dz = get_look_direction(player)
    direction = (dx, dy + end_y_offset / reach, dz)
    hit.distance = reach
    hit.block = AIR
    hit.entity_index = NO_ENTITY

    x, y, z = math.floor(eye[0]), math.floor(eye[1]), math.floor(eye[2])
    cell_distance = 0.0
    while cell_distance <= reach:
        block = get_block(blocks, x, y, z)
        traits = get_traits(blocks, block)
        if traits.targetable:
            box = traits.outline
            low, high = (x + box[0], y + box[1], z + box[2]), (x + box[3], y + box[4], z + box[5])
            distance, axis = _intersect_box(eye, direction, low, high)
            if distance <= reach:
                hit.distance = distance
                hit.block = block
                hit.x, hit.y, hit.z = x, y, z
                sign = -1 if direction[axis] > 0 else 1
                hit.normal_x = sign * (axis == 0)
                hit.normal_y = sign * (axis == 1)
                hit.normal_z = sign * (axis == 2)
                break
        exit_x = _get_exit_distance(eye[0], direction[0], x)
        exit_y = _get_exit_distance(eye[1], direction[1], y)
        exit_z = _get_exit_distance(eye[2], direction[2], z)
        cell_distance = min(exit_x, exit_y, exit_z)
        if cell_distance == exit_x:
            x += 1 if direction[0] > 0 else -1
        elif cell_distance == exit_y:
            y += 1 if direction[1] > 0 else -1
        else:
            z += 1 if direction[2] > 0 else -1

    for index in range(-world.agent_count, world.entity_count):
        entity = resolve_entity(world, index)
        if (
            index != -1 - player.agent_index
            and entity.kind != REMOVED
            and (hits_drops or entity.kind != DROP)
        ):
            low = (entity.x - entity.radius, entity.y, entity.z - entity.radius)
            high = (entity.x + entity.radius, entity.y + entity.height, entity.z + entity.radius)
            distance, _ = _intersect_box(eye, direction, low, high)
            if distance < min(hit.distance, entity_reach):
                hit.distance = distance
                hit.block = AIR
                hit.entity_index = index
    for axis in range(3):
        hit.point[axis] = eye[axis] + direction[axis] * hit.distance


@routine
def _get_exit_distance(origin: float, direction: float, cell: int) -> float:
    """Return the distance along a ray at which it leaves `cell` on one axis."""
    return (cell + (direction > 0) - origin) / direction if direction != 0 else math.inf


@routine
def _intersect_box(origin: Vector, direction: Vector, low: Vector, high: Vector) -> tuple[float, int]:
    """Return the distance at which a ray enters a box (infinity for a miss), and the entry face's axis."""
    entry_distance, exit_distance = -math.inf, math.inf
    entry_axis = 0
    for axis in range(3):
        component = direction[axis] if direction[axis] != 0 else 1e-30
        low_distance = (low[axis] - origin[axis]) / component
        high_distance = (high[axis] - origin[axis]) / component
        if min(low_distance, high_distance) > entry_distance:
            entry_distance = min(low_distance, high_distance)
            entry_axis = axis
        exit_distance = min(exit_distance, max(low_distance, high_distance))
    is_hit = entry_distance <= exit_distance and exit_distance >= 0
    return (max(entry_distance, 0.0) if is_hit else math.inf), entry_axis


@kernel(_nrt=False)
def cast_observation_ray(worlds: NDArray[np.void], env_index: int, agent_index: int) -> None:
    """Set an agent's `ray_hit` to the result of ObservationFromRay."""
    world = worlds[env_index]
    cast_ray(world, get_agent_state(world.pointers.agents, agent_index), RAY_LENGTH, RAY_LENGTH, 0.0, True)


@kernel(_nrt=False)
def read_grid(
    worlds: NDArray[np.void],
    env_index: int,
    agent_index: int,
    bounds: NDArray[np.float64],
    block_ids: NDArray[np.float64],
) -> None:
    """Fill `block_ids` with the result of an agent's ObservationFromGrid. See `scan_grid`."""
    world = worlds[env_index]
    scan_grid(world, get_agent_state(world.pointers.agents, agent_index).entity, bounds, block_ids, 0)


@routine
def scan_grid(
    world: Record, player: Record, bounds: NDArray[np.float64], block_ids: NDArray[np.float64], index: int
) -> int:
    """Write block ids in ObservationFromGrid's order, starting at `index`, and return the next free index.

    `bounds` is the minimum corner, the maximum corner, and 1 if they are relative to the player's feet.
    """
    blocks = get_block_storage(world.pointers.blocks, 0)
    origin_x = math.floor(player.x * bounds[6])
    origin_y = math.floor(player.y * bounds[6])
    origin_z = math.floor(player.z * bounds[6])
    for y in range(origin_y + int(bounds[1]), origin_y + int(bounds[4]) + 1):
        for z in range(origin_z + int(bounds[2]), origin_z + int(bounds[5]) + 1):
            for x in range(origin_x + int(bounds[0]), origin_x + int(bounds[3]) + 1):
                block_ids[index] = get_block(blocks, x, y, z) >> 4
                index += 1
    return index
