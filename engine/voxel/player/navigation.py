"""The state behind an agent's navigation observations: the compass needle and the next subgoal."""

import math

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.state import get_subgoal

COMPASS_STIFFNESS = 0.1
COMPASS_DAMPING = 0.8


@routine
def update_compass(agent: Record) -> None:
    """Move the compass needle towards its target, as a damped spring like Minecraft's."""
    target_angle = _get_relative_bearing(agent.entity, agent.compass_x, agent.compass_z)
    error = _wrap_revolutions(target_angle - agent.compass_angle)
    agent.compass_velocity = (agent.compass_velocity + error * COMPASS_STIFFNESS) * COMPASS_DAMPING
    agent.compass_angle = _wrap_revolutions(agent.compass_angle + agent.compass_velocity)


@routine
def update_subgoal(agent: Record) -> None:
    """Advance past the subgoals that the player has reached, and set the yaw delta to the next one."""
    player = agent.entity
    while agent.subgoal_index < agent.subgoal_count:
        subgoal = get_subgoal(agent.subgoals, agent.subgoal_index)
        if abs(subgoal.x - player.x) + abs(subgoal.z - player.z) >= subgoal.tolerance:
            agent.subgoal_yaw_delta = 2 * _get_relative_bearing(player, subgoal.x, subgoal.z)
            return
        agent.subgoal_index += 1


@routine
def _get_relative_bearing(player: Record, x: float, z: float) -> float:
    """Return the change of yaw with which `player` would face (`x`, `z`), in revolutions."""
    return _wrap_revolutions((math.degrees(math.atan2(player.x - x, z - player.z)) - player.yaw) / 360)


@routine
def _wrap_revolutions(revolutions: float) -> float:
    """Return the equivalent angle in [-0.5, 0.5)."""
    return revolutions - math.floor(revolutions + 0.5)
