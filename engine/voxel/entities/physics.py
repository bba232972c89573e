"""Entity movement and block collisions, with the constants and the order of operations of Minecraft 1.11.

Speeds are in blocks per tick, and accelerations are in blocks per tick squared.
"""

import math

from blockstep.engine.jit.decorators import inlined, routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import (
    DAMAGE_CACTUS,
    DAMAGE_HOT_FLOOR,
    DAMAGE_IN_FIRE,
    DAMAGE_NONE,
    DROP,
)
from blockstep.engine.voxel.content.blocks import AIR, BLOCK_IDS, LAVA, WATER
from blockstep.engine.voxel.world.storage import get_block, get_block_box, get_traits

EPSILON = 1e-7  # boxes that overlap by less than this many blocks only touch
STEP_HEIGHT = 0.6  # blocks
GRAVITY = 0.08
AIR_DRAG = 0.91
VERTICAL_DRAG = 0.98
INPUT_SCALE = 0.98  # applied to the forward and strafe inputs
GROUND_ACCELERATION_SCALE = 0.16277136  # about the cube of the drag on an ordinary block
JUMP_SPEED = 0.42
JUMP_COOLDOWN_TICKS = 10
SPRINT_JUMP_BOOST = 0.2
SWIM_UP_ACCELERATION = 0.04
LIQUID_EXIT_SPEED = 0.3  # upwards, when swimming against a low ledge
MAX_LADDER_SPEED = 0.15  # sideways and downwards
LADDER_CLIMB_SPEED = 0.2
SOUL_SAND_DRAG = 0.4
MIN_SPEED = 0.003  # a smaller velocity component is set to zero
MIN_COUNTED_FALL = 2  # blocks; the statistics ignore a shorter fall
SINE_TABLE_SIZE = 65536  # entries per revolution in Minecraft's lookup table

_CACTUS = BLOCK_IDS["cactus"]
_FIRE = BLOCK_IDS["fire"]
_MAGMA = BLOCK_IDS["magma"]
_SLIME = BLOCK_IDS["slime"]
_SOUL_SAND = BLOCK_IDS["soul_sand"]
_WEB = BLOCK_IDS["web"]


@routine
def compute_sin_cos(degrees: float) -> tuple[float, float]:
    """Return the sine and cosine of `degrees`, quantised like Minecraft's lookup table."""
    index = degrees * (SINE_TABLE_SIZE / 360)
    radians_per_entry = 2 * math.pi / SINE_TABLE_SIZE
    sine = math.sin(int(index) * radians_per_entry)
    cosine = math.sin(int(index + SINE_TABLE_SIZE // 4) * radians_per_entry)
    return sine, cosine


@routine
def get_block_at_point(blocks: Record, x: float, y: float, z: float) -> int:
    return get_block(blocks, math.floor(x), math.floor(y), math.floor(z))


@routine
def overlaps_box(entity: Record, x: float, y: float, z: float, radius: float, height: float) -> bool:
    """Return whether `entity` overlaps the box whose bottom face is centred on (`x`, `y`, `z`)."""
    half_extent = entity.radius + radius - EPSILON
    overlaps_xz = abs(entity.x - x) < half_extent and abs(entity.z - z) < half_extent
    return bool(overlaps_xz and entity.y < y + height - EPSILON and y < entity.y + entity.height - EPSILON)


@routine
def clip_displacement(blocks: Record, entity: Record, dx: float, dy: float, dz: float) -> float:
    """Return the signed distance that `entity` can move before it collides. Pass one non-zero component.

    A block that the entity is already inside does not stop it.
    """
    displacement = dx + dy + dz
    if displacement == 0 or entity.no_clip:
        return displacement
    x0, x1 = _get_swept_interval(entity.x - entity.radius, entity.x + entity.radius, dx)
    y0, y1 = _get_swept_interval(entity.y, entity.y + entity.height, dy)
    z0, z1 = _get_swept_interval(entity.z - entity.radius, entity.z + entity.radius, dz)
    axis = 0 if dx else 1 if dy else 2
    leading_face = (x0, y0, z0)[axis] if displacement > 0 else (x1, y1, z1)[axis]
    distance = abs(displacement)
    for y in range(math.floor(y0 - 0.5), math.floor(y1 - EPSILON) + 1):  # a fence is 1.5 blocks tall
        for z in range(math.floor(z0 + EPSILON), math.floor(z1 - EPSILON) + 1):
            for x in range(math.floor(x0 + EPSILON), math.floor(x1 - EPSILON) + 1):
                block = get_block(blocks, x, y, z)
                if block == AIR:
                    continue
                traits = get_traits(blocks, block)
                for box_index in range(traits.box_count):
                    if traits.cube:
                        box = (x + 0.0, y + 0.0, z + 0.0, x + 1.0, y + 1.0, z + 1.0)
                    else:
                        box = get_block_box(blocks, block, x, y, z, box_index)
                    overlap = min(
                        box[3] - x0, x1 - box[0], box[4] - y0, y1 - box[1], box[5] - z0, z1 - box[2]
                    )
                    gap = box[axis] - leading_face if displacement > 0 else leading_face - box[axis + 3]
                    if overlap > EPSILON and gap > -EPSILON:
                        if gap <= 0:  # already in contact, as a standing entity is with the floor
                            return 0.0 if displacement > 0 else -0.0
                        distance = min(distance, gap)
    return distance if displacement > 0 else -distance


@routine
def _get_swept_interval(low: float, high: float, displacement: float) -> tuple[float, float]:
    """Return the interval that the leading face crosses, or (`low`, `high`) if `displacement` is 0."""
    if displacement > 0:
        return high, high + displacement
    return (low + displacement, low) if displacement < 0 else (low, high)


@routine
def move_entity(blocks: Record, entity: Record, dx: float, dy: float, dz: float) -> None:
    """Move `entity` as far as the blocks allow: along y, then x, then z, stepping up low ledges."""
    if entity.in_web:
        dx, dy, dz = dx * 0.25, dy * 0.05, dz * 0.25
        entity.vx = entity.vy = entity.vz = entity.fall_distance = 0.0
    start_x, start_y, start_z = entity.x, entity.y, entity.z
    was_on_ground = entity.on_ground
    moved_y = clip_displacement(blocks, entity, 0.0, dy, 0.0)
    entity.y += moved_y
    entity.on_ground = moved_y != dy and dy < 0
    entity.collided_horizontally = False

    if dx != 0 or dz != 0:
        moved_x, moved_z = _move_horizontally(blocks, entity, dx, dz)
        if (moved_x != dx or moved_z != dz) and (was_on_ground or entity.on_ground) and entity.kind != DROP:
            # Retry from one step higher, and keep the attempt that gets further.
            entity.x, entity.y, entity.z = start_x, start_y, start_z
            step_height = clip_displacement(blocks, entity, 0.0, STEP_HEIGHT, 0.0)
            entity.y += step_height
            stepped_x, stepped_z = _move_horizontally(blocks, entity, dx, dz)
            if stepped_x**2 + stepped_z**2 > moved_x**2 + moved_z**2:
                entity.y += clip_displacement(blocks, entity, 0.0, -step_height, 0.0)
                entity.on_ground = dy < 0
                moved_x, moved_z = stepped_x, stepped_z
            else:
                entity.x, entity.y, entity.z = start_x + moved_x, start_y + moved_y, start_z + moved_z
        if (
            entity.sneaking
            and was_on_ground
            and clip_displacement(blocks, entity, 0.0, -STEP_HEIGHT, 0.0) == -STEP_HEIGHT
            and dy < 0
        ):
            entity.x, entity.z = start_x, start_z  # a sneaking entity does not walk off an edge
        entity.collided_horizontally = moved_x != dx or moved_z != dz
        entity.vx = entity.vx if moved_x == dx else 0.0
        entity.vz = entity.vz if moved_z == dz else 0.0

    if entity.on_ground and entity.fall_distance > 0:
        if entity.fall_distance >= MIN_COUNTED_FALL:
            entity.fall_cm += int(entity.fall_distance * 100 + 0.5)
        floor_id = get_block_at_point(blocks, entity.x, entity.y - 0.2, entity.z) >> 4
        if floor_id == _SLIME and not entity.sneaking:
            entity.vy = abs(entity.vy)
            entity.fall_distance = 0.0
            return
        entity.landing_distance = max(entity.landing_distance, entity.fall_distance)
        entity.fall_distance = 0.0
    elif moved_y < 0 and not entity.on_ground:
        entity.fall_distance -= moved_y
    if moved_y != dy:
        entity.vy = 0.0


@routine
def _move_horizontally(blocks: Record, entity: Record, dx: float, dz: float) -> tuple[float, float]:
    moved_x = clip_displacement(blocks, entity, dx, 0.0, 0.0)
    entity.x += moved_x
    moved_z = clip_displacement(blocks, entity, 0.0, 0.0, dz)
    entity.z += moved_z
    return moved_x, moved_z


@inlined
def _update_block_contacts(blocks: Record, entity: Record) -> None:
    """Set the flags for the liquids, ladders, webs and harmful blocks that `entity` overlaps."""
    entity.in_water = entity.in_lava = entity.in_web = entity.on_ladder = False
    entity.hazard = DAMAGE_NONE
    half_extent = entity.radius - 0.001
    liquid_margin = min(0.4, entity.height / 2 - 0.01)
    feet_y, head_y = math.floor(entity.y + 0.001), math.floor(entity.y + entity.height - 0.001)
    for y in range(feet_y, head_y + 1):
        for z in range(math.floor(entity.z - half_extent), math.floor(entity.z + half_extent) + 1):
            for x in range(math.floor(entity.x - half_extent), math.floor(entity.x + half_extent) + 1):
                block = get_block(blocks, x, y, z)
                if block == AIR or entity.no_clip:
                    continue
                traits = get_traits(blocks, block)
                block_id = block >> 4
                is_immersed = (
                    y + 1 > entity.y + liquid_margin and y < entity.y + entity.height - liquid_margin
                )
                centre_offset = max(abs(x + 0.5 - entity.x), abs(z + 0.5 - entity.z))
                entity.in_water |= is_immersed and traits.liquid == WATER
                entity.in_lava |= (
                    is_immersed and traits.liquid == LAVA and centre_offset < 0.4 + entity.radius
                )
                entity.in_web |= block_id == _WEB
                entity.on_ladder |= traits.climbable and y == feet_y and centre_offset <= 0.5
                if block_id == _FIRE or traits.liquid == LAVA:
                    entity.hazard = DAMAGE_IN_FIRE
                elif block_id == _CACTUS:
                    entity.hazard = DAMAGE_CACTUS
                elif block_id == _SOUL_SAND:
                    entity.vx, entity.vz = entity.vx * SOUL_SAND_DRAG, entity.vz * SOUL_SAND_DRAG
    if entity.in_water or entity.on_ladder or entity.flying:
        entity.fall_distance = 0.0


@routine
def step_physics(blocks: Record, entity: Record) -> bool:
    """Apply the jump and movement inputs, move, then apply gravity and drag. Return whether it jumped."""
    _update_block_contacts(blocks, entity)
    entity.vx = entity.vx if abs(entity.vx) >= MIN_SPEED else 0.0
    entity.vy = entity.vy if abs(entity.vy) >= MIN_SPEED else 0.0
    entity.vz = entity.vz if abs(entity.vz) >= MIN_SPEED else 0.0
    is_swimming = (entity.in_water or entity.in_lava) and not entity.flying and entity.kind != DROP
    entity.jump_cooldown = max(entity.jump_cooldown - 1, 0) if entity.jumping else 0
    has_jumped = entity.jumping and entity.on_ground and entity.jump_cooldown == 0 and not is_swimming
    if has_jumped:
        entity.vy = JUMP_SPEED
        entity.jump_cooldown = JUMP_COOLDOWN_TICKS
        if entity.sprinting:
            _apply_acceleration(entity, 1.0, 0.0, SPRINT_JUMP_BOOST)
    elif entity.jumping and is_swimming:
        entity.vy += SWIM_UP_ACCELERATION

    drag = AIR_DRAG
    vertical_drag = VERTICAL_DRAG
    gravity = GRAVITY
    acceleration = 0.026 if entity.sprinting else 0.02
    if is_swimming:
        drag = vertical_drag = 0.8 if entity.in_water else 0.5
        gravity = 0.02 / drag
        acceleration = 0.02
    elif entity.flying:
        vertical_drag = 0.6
        gravity = 0.0
        acceleration = 0.1 if entity.sprinting else 0.05
    elif entity.kind == DROP:
        drag = VERTICAL_DRAG
        gravity = GRAVITY / 2
    if entity.on_ground and not is_swimming:
        floor_block = get_block_at_point(blocks, entity.x, entity.y - 1, entity.z)
        drag *= get_traits(blocks, floor_block).slipperiness
        speed = entity.speed * (1.3 if entity.sprinting else 1.0)
        acceleration = speed * GROUND_ACCELERATION_SCALE / (drag * drag * drag)
        if floor_block >> 4 == _MAGMA and not entity.sneaking:
            entity.hazard = DAMAGE_HOT_FLOOR
    if entity.forward != 0 or entity.strafe != 0:
        _apply_acceleration(entity, entity.forward * INPUT_SCALE, entity.strafe * INPUT_SCALE, acceleration)
    if entity.on_ladder:
        entity.vx = min(max(entity.vx, -MAX_LADDER_SPEED), MAX_LADDER_SPEED)
        entity.vz = min(max(entity.vz, -MAX_LADDER_SPEED), MAX_LADDER_SPEED)
        entity.vy = max(entity.vy, 0.0 if entity.sneaking else -MAX_LADDER_SPEED)

    move_entity(blocks, entity, entity.vx, entity.vy, entity.vz)
    if entity.collided_horizontally and entity.on_ladder:
        entity.vy = LADDER_CLIMB_SPEED
    entity.vy = (entity.vy - (0.0 if entity.no_gravity else gravity)) * vertical_drag
    entity.vx, entity.vz = entity.vx * drag, entity.vz * drag
    if (
        is_swimming
        and entity.collided_horizontally
        and get_block_at_point(blocks, entity.x, entity.y + STEP_HEIGHT, entity.z) == AIR
    ):
        entity.vy = LIQUID_EXIT_SPEED
    return bool(has_jumped)


@routine
def _apply_acceleration(entity: Record, forward: float, left: float, acceleration: float) -> None:
    """Accelerate `entity` relative to its yaw. An input vector longer than 1 is normalised."""
    length = math.sqrt(forward * forward + left * left)
    if length >= 0.01:
        scale = acceleration / max(length, 1.0)
        sine, cosine = compute_sin_cos(entity.yaw)
        entity.vx += (left * cosine - forward * sine) * scale
        entity.vz += (forward * cosine + left * sine) * scale
