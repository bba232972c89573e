"""Execution of engine commands, and movement of a player by its controls."""

import math

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record, call_by_address, get_address
from blockstep.engine.voxel.constants import CREATIVE, HOTBAR_SLOT_COUNT, SPECTATOR
from blockstep.engine.voxel.entities.physics import clip_displacement, move_entity, step_physics
from blockstep.engine.voxel.opcodes import (
    AXIS_MOVE,
    AXIS_STRAFE,
    KEY_BACK,
    KEY_FORWARD,
    KEY_JUMP,
    KEY_LEFT,
    KEY_RIGHT,
    KEY_SNEAK,
    KEY_SPRINT,
    NO_VERB,
    OP_ATTACK,
    OP_LOOK,
    OP_MOVE_COMPASS,
    OP_MOVE_RELATIVE,
    OP_PLACE,
    OP_ROTATE,
    OP_SET_CONTROL,
    OP_SET_ROTATION,
    OP_TELEPORT,
    OP_TURN,
    OP_USE,
)
from blockstep.engine.voxel.player.inventory import find_item_slot
from blockstep.engine.voxel.rules.evaluation import check_position_rules, check_touch_rules, record_event
from blockstep.engine.voxel.triggers import TRIGGER_COMMAND
from blockstep.engine.voxel.world.storage import WORLD_HEIGHT, get_block_storage

MOVE_RAMP_TICKS = 6  # over which the `move` command reaches a new speed
DOUBLE_TAP_TICKS = 7
MAX_CENTRE_OFFSET = 0.01  # blocks; a discrete move that ends further from a block's centre is undone
SNEAK_SPEED_MULTIPLIER = 0.3
EATING_SPEED_MULTIPLIER = 0.2
MIN_SPRINT_INPUT = 0.8
MIN_SPRINT_FOOD = 7
FLY_ACCELERATION = 0.15  # blocks per tick squared, vertically


@routine
def execute_command(world: Record, agent: Record, command: Record) -> bool:
    """Execute `command`, and return whether it was handled.

    Like the mod, this ignores the commands that follow one that ends the mission.
    """
    if agent.has_moved_discretely:
        check_touch_rules(world, agent, False)
        check_position_rules(world, agent, False)
    if agent.is_quitting and command.verb != NO_VERB:
        return False
    player = agent.entity
    opcode = command.opcode
    a, b, c = command.a, command.b, command.c
    if opcode == OP_PLACE and c and find_item_slot(agent, int(a)) < 0:
        return False

    if opcode == OP_SET_CONTROL:
        control = int(a)
        if control == AXIS_MOVE and abs(agent.controls[AXIS_MOVE] - b) > 1e-7:
            agent.move_ramp_ticks = 0
        agent.controls[control] = b
        agent.pressed_keys |= (b != 0) << control
    elif opcode == OP_TELEPORT:  # this also zeroes the velocity along each axis that it sets
        player.x = agent.previous_x = player.x if math.isnan(a) else a
        player.z = agent.previous_z = player.z if math.isnan(c) else c
        player.vx, player.vz = player.vx * math.isnan(a), player.vz * math.isnan(c)
        if not math.isnan(b):
            player.y = b
            player.vy = 0.0
    elif opcode in (OP_SET_ROTATION, OP_ROTATE):
        is_relative = opcode == OP_ROTATE
        player.yaw = player.yaw if math.isnan(a) else a + player.yaw * is_relative
        player.pitch = player.pitch if math.isnan(b) else b + player.pitch * is_relative
        player.pitch = min(max(player.pitch, -90.0), 90.0)
        agent.selected_slot = (agent.selected_slot + int(c)) % HOTBAR_SLOT_COUNT
    elif opcode >= OP_ATTACK:
        call_interaction_kernel(world, agent, opcode, a, b, c)
    if OP_MOVE_COMPASS <= opcode <= OP_LOOK or (opcode == OP_USE and c):
        _execute_discrete_command(world, agent, command)
    if command.verb != NO_VERB:
        record_event(agent, TRIGGER_COMMAND, command.verb, 1.0)
    return True


@routine
def call_interaction_kernel(world: Record, agent: Record, opcode: int, a: float, b: float, c: float) -> None:
    """Execute a command in `interaction_dispatch.execute_interaction`, which must be enabled."""
    command = agent.interaction
    command.opcode = opcode
    command.a, command.b, command.c = a, b, c
    call_by_address(world.pointers.interaction_kernel, get_address(agent))


@routine
def _execute_discrete_command(world: Record, agent: Record, command: Record) -> None:
    player = agent.entity
    opcode = command.opcode
    sign = command.a
    # 0 is south, 1 is west, 2 is north and 3 is east. Malmo truncates, which rounds a negative yaw upwards.
    heading = int((player.yaw + 45) / 90) & 3
    dx, dy, dz = command.a, command.c, command.b
    if opcode == OP_MOVE_RELATIVE:
        heading = (heading + int(command.b)) & 3
        dx, dz = sign * ((heading == 3) - (heading == 1)), sign * ((heading == 0) - (heading == 2))
    elif opcode == OP_TURN:
        player.yaw = 90.0 * ((heading + int(sign)) & 3)
    elif opcode == OP_LOOK:
        player.pitch += 45 * sign  # in Malmo, only ContinuousMovementCommands clamps the pitch
    if opcode in (OP_TURN, OP_LOOK):
        move_player(world, agent)
    else:
        _move_discretely(world, agent, dx, dy, dz)


@routine
def _move_discretely(world: Record, agent: Record, dx: float, dy: float, dz: float) -> None:
    """Move by whole blocks. As in Malmo, each stage of the move is followed by an extra physics update."""
    player = agent.entity
    blocks = get_block_storage(world.pointers.blocks, 0)
    start_x, start_z = player.x, player.z
    if agent.auto_jump and not dy and clip_displacement(blocks, player, dx, 0.0, dz) != dx + dz:
        dy = 1.0
    for _ in range(WORLD_HEIGHT + 1):
        move_entity(blocks, player, dx, dy, dz)
        move_player(world, agent)
        if not agent.auto_fall or player.on_ground or player.flying:
            break
        dx, dy, dz = 0.0, math.floor(player.y - 1e-7) - player.y, 0.0
    centre_offset = abs(player.x - math.floor(player.x) - 0.5) + abs(player.z - math.floor(player.z) - 0.5)
    if centre_offset > MAX_CENTRE_OFFSET:
        check_touch_rules(world, agent, True)
        player.x, player.z = start_x, start_z
        move_player(world, agent)
    agent.has_moved_discretely = True


@routine
def move_player(world: Record, agent: Record) -> None:
    """Convert the agent's controls into its player's movement inputs, and run one physics update."""
    player = agent.entity
    controls = agent.controls
    was_moving_forward = player.forward >= MIN_SPRINT_INPUT
    was_jumping = player.jumping
    agent.move_ramp_ticks = min(agent.move_ramp_ticks + 1, MOVE_RAMP_TICKS)
    move_error = controls[AXIS_MOVE] - agent.smoothed_move
    agent.smoothed_move += move_error * agent.move_ramp_ticks * (1 / MOVE_RAMP_TICKS)
    player.jumping = controls[KEY_JUMP] != 0
    player.sneaking = controls[KEY_SNEAK] != 0
    multiplier = SNEAK_SPEED_MULTIPLIER if player.sneaking else 1.0
    multiplier *= EATING_SPEED_MULTIPLIER if agent.eat_ticks else 1.0
    player.forward = (agent.smoothed_move + controls[KEY_FORWARD] - controls[KEY_BACK]) * multiplier
    player.strafe = (controls[KEY_LEFT] - controls[KEY_RIGHT] - controls[AXIS_STRAFE]) * multiplier
    if player.sneaking:
        controls[AXIS_STRAFE] *= SNEAK_SPEED_MULTIPLIER  # Malmo scales the stored control on every update

    # Sprinting starts with the sprint key, or with a double tap of forward.
    agent.sprint_tap_ticks = max(agent.sprint_tap_ticks - 1, 0)
    can_sprint = player.forward >= MIN_SPRINT_INPUT and agent.food >= MIN_SPRINT_FOOD
    is_forward_tap = can_sprint and player.on_ground and not was_moving_forward
    starts_sprint = controls[KEY_SPRINT] != 0 or (is_forward_tap and agent.sprint_tap_ticks > 0)
    player.sprinting = can_sprint and not player.collided_horizontally and (player.sprinting or starts_sprint)
    if is_forward_tap:
        agent.sprint_tap_ticks = DOUBLE_TAP_TICKS

    # A spectator always flies. In creative mode, a double tap of jump toggles flight.
    agent.fly_tap_ticks = max(agent.fly_tap_ticks - 1, 0)
    player.no_clip = agent.game_mode == SPECTATOR
    if agent.game_mode == CREATIVE and player.jumping and not was_jumping:
        player.flying ^= agent.fly_tap_ticks > 0
        agent.fly_tap_ticks = 0 if agent.fly_tap_ticks else DOUBLE_TAP_TICKS
    player.flying = player.no_clip or (player.flying and agent.game_mode == CREATIVE and not player.on_ground)
    if player.flying:
        player.vy += FLY_ACCELERATION * (controls[KEY_JUMP] - controls[KEY_SNEAK])

    has_jumped = step_physics(get_block_storage(world.pointers.blocks, 0), player)
    if has_jumped:
        agent.exhaustion += 0.2 if player.sprinting else 0.05
