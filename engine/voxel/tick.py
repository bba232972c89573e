"""The step kernel, which resets and ticks a batch of worlds in the same order as the Malmo mod."""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import inlined, kernel, routine
from blockstep.engine.jit.memory import (
    Record,
    call_by_address,
    check_signals,
    copy_bytes,
    create_record_getter,
    get_address,
)
from blockstep.engine.voxel.constants import DAMAGE_NONE
from blockstep.engine.voxel.entities.block_entities import BLOCK_ENTITY_BYTES, reserve_block_entities
from blockstep.engine.voxel.entities.health import apply_hazards, update_hunger
from blockstep.engine.voxel.entities.storage import reserve_entities
from blockstep.engine.voxel.entities.update import update_entities
from blockstep.engine.voxel.opcodes import AXIS_PITCH, AXIS_TURN, OP_PROCESS_KEYS
from blockstep.engine.voxel.player.controls import call_interaction_kernel, move_player
from blockstep.engine.voxel.player.inventory import pick_up_drops
from blockstep.engine.voxel.player.movement_stats import update_movement_stats
from blockstep.engine.voxel.player.navigation import update_compass, update_subgoal
from blockstep.engine.voxel.player.scripts import run_script
from blockstep.engine.voxel.records import define_record
from blockstep.engine.voxel.rng import hash_int64
from blockstep.engine.voxel.rules.evaluation import evaluate_rules
from blockstep.engine.voxel.rules.visited_blocks import free_visits
from blockstep.engine.voxel.state import (
    AGENT_STATE,
    COMMAND,
    ENTITY_BYTES,
    RAY_HIT,
    WORLD_STATE,
    get_agent_state,
    get_rule_state,
    get_world_state,
)
from blockstep.engine.voxel.triggers import TRIGGER_COUNT
from blockstep.engine.voxel.world.animation import update_animations
from blockstep.engine.voxel.world.storage import get_block_storage, reset_world

MAX_LANDING_TICKS = 60
SIGNAL_CHECK_INTERVAL = 32  # envs

# After each repeat of an action, `step_batch` fills in the record that the world's `step_callback` points to,
# and calls `kernel` with its address. The callback's own fields may follow these.
STEP_CALLBACK = define_record(
    ("kernel world env_index repeat_index", "i8"),
    ("is_cut_short", "?"),  # whether a reset or the end of the episode cancels the remaining repeats
)

_get_callback = create_record_getter(STEP_CALLBACK)
# The byte ranges that a reset copies: all fields after `pointers`, except for an agent's scratch fields.
_WORLD_OFFSET = WORLD_STATE["pointers"].itemsize
_WORLD_BYTES = WORLD_STATE.itemsize - _WORLD_OFFSET
_AGENT_OFFSET = AGENT_STATE["pointers"].itemsize
_AGENT_BYTES = AGENT_STATE.itemsize - _AGENT_OFFSET - RAY_HIT.itemsize - COMMAND.itemsize


@kernel(_nrt=False)
def step_batch(
    worlds: NDArray[np.void],
    scripts: NDArray[np.void],
    actions: NDArray[np.int64],
    action_repeat: int,
    until_landed: bool,
) -> bool:
    """Run each agent's script and tick each world, `action_repeat` times or until its episode ends.

    A world that has `needs_reset` set ignores its actions: it is reset, and then ticked as for one repeat.
    Afterwards, each agent's `rewards` holds the sum over the ticks of this step.

    Args:
        worlds: The `WORLD_STATE` records.
        scripts: A table from `create_script_table`.
        actions: An index into `scripts` for each agent, flattened from the shape (env, agent).
        action_repeat: The number of repeats. With 0, scripts and resets run once and no world ticks.
        until_landed: Whether a repeat continues while a player is airborne, for up to `MAX_LANDING_TICKS`.

    Returns:
        False if an action is out of range, in which case no state has changed.
    """
    for index in range(len(actions)):
        if not 0 <= actions[index] < len(scripts):
            return False
    for env_index in range(len(worlds)):
        if env_index % SIGNAL_CHECK_INTERVAL == SIGNAL_CHECK_INTERVAL - 1:
            check_signals()
        world = worlds[env_index]
        is_reset = world.needs_reset
        if is_reset:
            _reset_episode(world)
        for repeat_index in range(max(action_repeat, 1)):
            for agent_index in range(world.agent_count):
                agent = get_agent_state(world.pointers.agents, agent_index)
                if not (is_reset or agent.ending):
                    run_script(world, agent, scripts, actions[env_index * world.agent_count + agent_index])
                if action_repeat and repeat_index == 0:
                    agent.reward_mask = 0
            if not action_repeat:
                break
            remaining_ticks = MAX_LANDING_TICKS if until_landed else 1
            while world.active_agent_count:
                _tick_world(world)
                remaining_ticks -= 1
                if not (remaining_ticks and _is_any_player_airborne(world)):
                    break
            is_cut_short = is_reset or not world.active_agent_count
            if world.pointers.step_callback:
                callback = _get_callback(world.pointers.step_callback, 0)
                callback.world = get_address(world)
                callback.env_index = env_index
                callback.repeat_index = repeat_index
                callback.is_cut_short = is_cut_short
                call_by_address(callback.kernel, world.pointers.step_callback)
            if is_cut_short:
                break
    return True


@routine
def _reset_episode(world: Record) -> None:
    """Restore the initial state of `world` and its agents, and seed it with `world.next_seed`."""
    pointers = world.pointers
    initial = get_world_state(pointers.initial_state, 0)
    seed = world.next_seed
    reserve_entities(world, initial.entity_count)
    copy_bytes(get_address(world) + _WORLD_OFFSET, pointers.initial_state + _WORLD_OFFSET, _WORLD_BYTES)
    copy_bytes(pointers.entities, initial.pointers.entities, world.entity_count * ENTITY_BYTES)
    if world.block_entity_count:
        reserve_block_entities(world, world.block_entity_count)
        block_entity_bytes = world.block_entity_count * BLOCK_ENTITY_BYTES
        copy_bytes(pointers.block_entities, initial.pointers.block_entities, block_entity_bytes)
    world.active_agent_count = world.agent_count
    world.seed = seed
    world.rng_state = hash_int64(seed)
    if world.resets_blocks:
        reset_world(get_block_storage(pointers.blocks, 0))

    for agent_index in range(world.agent_count):
        agent = get_agent_state(pointers.agents, agent_index)
        initial_agent = get_agent_state(initial.pointers.agents, agent_index)
        free_visits(agent.pointers)
        copy_bytes(
            get_address(agent) + _AGENT_OFFSET, get_address(initial_agent) + _AGENT_OFFSET, _AGENT_BYTES
        )
        for rule_index in range(agent.first_rule[TRIGGER_COUNT]):
            rule_state = get_rule_state(agent.pointers.rule_states, rule_index)
            rule_state.count = rule_state.reference = 0.0


@routine
def _is_any_player_airborne(world: Record) -> bool:
    for agent_index in range(world.agent_count):
        agent = get_agent_state(world.pointers.agents, agent_index)
        if not (agent.ending or agent.entity.on_ground or agent.entity.flying):
            return True
    return False


@inlined
def _tick_world(world: Record) -> None:
    """Update the blocks, the players and the other entities, and then evaluate each agent's rules."""
    pointers = world.pointers
    blocks = get_block_storage(pointers.blocks, 0)
    if blocks.animation_count:
        check_signals()
        update_animations(blocks, world.tick_count)
    world.tick_count += 1
    world.total_time += 1
    world.time += world.has_daylight_cycle

    for agent_index in range(world.agent_count):
        agent = get_agent_state(pointers.agents, agent_index)
        if not agent.ending:
            _tick_player(world, agent)

    if world.entity_count:
        if pointers.mob_ai_kernel:
            call_by_address(pointers.mob_ai_kernel, get_address(world))
        pick_up_drops(world)
        update_entities(world)

    for agent_index in range(world.agent_count):
        agent = get_agent_state(pointers.agents, agent_index)
        if not agent.ending:
            if agent.has_compass:
                update_compass(agent)
            if agent.subgoal_index < agent.subgoal_count:
                update_subgoal(agent)
            evaluate_rules(world, agent)
            world.active_agent_count -= agent.ending != 0


@inlined
def _tick_player(world: Record, agent: Record) -> None:
    player = agent.entity
    agent.time_alive += 1
    agent.damage_cause = DAMAGE_NONE
    player.yaw += agent.controls[AXIS_TURN] * agent.turn_speed
    if agent.turn_speed:  # only ContinuousMovementCommands clamps the pitch; a discrete `look` can exceed 90
        player.pitch = min(max(player.pitch + agent.controls[AXIS_PITCH] * agent.turn_speed, -90.0), 90.0)
    if world.pointers.interaction_kernel:
        call_interaction_kernel(world, agent, OP_PROCESS_KEYS, 0.0, 0.0, 0.0)
    agent.pressed_keys = 0
    agent.has_moved_discretely = False
    previous_y = player.y
    move_player(world, agent)
    update_movement_stats(world, agent, player.y - previous_y)
    apply_hazards(world, player)
    update_hunger(world, agent)
