"""A player's movement statistics, and the exhaustion that movement causes."""

import math

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import (
    CREATIVE,
    DISTANCE_CLIMB,
    DISTANCE_CROUCH,
    DISTANCE_DIVE,
    DISTANCE_FALL,
    DISTANCE_FLY,
    DISTANCE_SPRINT,
    DISTANCE_SWIM,
    DISTANCE_WALK,
    EYE_HEIGHT,
    SPECTATOR,
)
from blockstep.engine.voxel.content.blocks import WATER
from blockstep.engine.voxel.entities.physics import get_block_at_point
from blockstep.engine.voxel.world.storage import get_block_storage, get_traits

MIN_FLIGHT_CM = 26  # per tick; slower movement through the air is not counted
SPRINT_EXHAUSTION = 0.1  # per block
SWIM_EXHAUSTION = 0.01  # per block


@routine
def update_movement_stats(world: Record, agent: Record, dy: float) -> None:
    """Account for the movement since the previous tick. `dy` is this tick's change of height."""
    player = agent.entity
    distance = math.sqrt((player.x - agent.previous_x) ** 2 + (player.z - agent.previous_z) ** 2)
    agent.previous_x, agent.previous_z = player.x, player.z
    if player.on_ground and player.sprinting:
        agent.exhaustion += SPRINT_EXHAUSTION * distance
    elif player.in_water:
        agent.exhaustion += SWIM_EXHAUSTION * distance

    if player.in_water:
        kind = DISTANCE_SWIM
        blocks = get_block_storage(world.pointers.blocks, 0)
        eye_block = get_block_at_point(blocks, player.x, player.y + EYE_HEIGHT, player.z)
        if get_traits(blocks, eye_block).liquid == WATER:
            kind = DISTANCE_DIVE
            distance = math.sqrt(distance * distance + dy * dy)
    elif player.on_ladder:
        kind = DISTANCE_CLIMB
        distance = max(dy, 0.0)
    elif player.on_ground:
        kind = DISTANCE_SPRINT if player.sprinting else DISTANCE_CROUCH if player.sneaking else DISTANCE_WALK
    else:
        kind = DISTANCE_FLY
    distance_cm = int(distance * 100 + 0.5)
    if kind != DISTANCE_FLY or distance_cm >= MIN_FLIGHT_CM:
        _add_distance(agent, kind, distance_cm)
    if player.fall_cm:
        if agent.game_mode not in (CREATIVE, SPECTATOR):
            _add_distance(agent, DISTANCE_FALL, player.fall_cm + 0)
        player.fall_cm = 0


@routine
def _add_distance(agent: Record, kind: int, distance_cm: int) -> None:
    agent.distances_cm[kind] += distance_cm
    if kind <= DISTANCE_FALL:
        agent.travelled_cm += distance_cm
