"""Evaluation of an agent's reward and quit rules, with the semantics of Malmo's handlers."""

import math

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.rules.visited_blocks import add_visit
from blockstep.engine.voxel.state import get_rule, get_rule_state
from blockstep.engine.voxel.triggers import (
    ALWAYS,
    NO_QUIT_HANDLER,
    ON_REACHING,
    ONCE,
    ONCE_PER_BLOCK,
    PER_BATCH,
    PER_NEW_MULTIPLE,
    PER_UNIT,
    QUIT_HANDLER_COUNT,
    TRIGGER_AGENT_TIME_UP,
    TRIGGER_COMPASS_DISTANCE,
    TRIGGER_DEATH,
    TRIGGER_MAZE_GOAL,
    TRIGGER_POSITION,
    TRIGGER_SERVER_TIME_UP,
    TRIGGER_TICK,
    TRIGGER_TOUCH,
    UP_TO_AMOUNT,
)
from blockstep.engine.voxel.world.storage import get_block, get_block_storage
from blockstep.mission_xml.ending import ENDED
from blockstep.mission_xml.limits import MAX_REWARD_DIMENSIONS
from blockstep.mission_xml.rewards import MISSION_END, compute_time_reward

TOUCH_MARGIN = 0.001  # blocks, around the player's bounding box

routine(compute_time_reward)  # shared with the drivers, which call it as Python


@routine
def evaluate_rules(world: Record, agent: Record) -> None:
    """Finish a tick: decide whether the agent's episode ends, and move its pending rewards to `rewards`."""
    check_touch_rules(world, agent, True)
    check_position_rules(world, agent, True)
    # Death applies only if none of the agent's quit handlers fired, and the server's time limit comes last.
    first_rule = agent.first_rule
    for index in range(first_rule[TRIGGER_AGENT_TIME_UP], first_rule[TRIGGER_SERVER_TIME_UP + 1]):
        if index == first_rule[TRIGGER_DEATH]:
            is_triggered = agent.entity.health <= 0
        else:
            is_triggered = world.tick_count > get_rule(agent.pointers.rules, index).amount
        if is_triggered and (index < first_rule[TRIGGER_DEATH] or not agent.is_quitting):
            _fire_rule(agent, index, 1.0)

    if agent.is_quitting:
        agent.ending = ENDED
        for handler in range(QUIT_HANDLER_COUNT):
            if agent.fired_quit_rules[handler]:
                rule = get_rule(agent.pointers.rules, agent.fired_quit_rules[handler] - 1)
                agent.ending |= rule.ending
                if agent.end_reward_slot >= 0:
                    _add_reward(agent, agent.end_reward_slot, rule.reward + 0.0)

    for index in range(first_rule[TRIGGER_TICK], first_rule[TRIGGER_COMPASS_DISTANCE + 1]):
        rule = get_rule(agent.pointers.rules, index)
        rule_state = get_rule_state(agent.pointers.rule_states, index)
        delta = rule.reward + 0.0
        if index >= first_rule[TRIGGER_COMPASS_DISTANCE]:
            distance = _compute_distance(agent.entity, agent.compass_x, agent.compass_y, agent.compass_z)
            delta = rule.reward * (rule_state.reference - distance) * (world.tick_count > 1)
            rule_state.reference = distance
        rule_state.count += delta
        if rule.mode != MISSION_END or agent.ending:
            reward = compute_time_reward(rule.mode, rule.initial_reward, delta, 1, rule_state.count, True)
            _add_reward(agent, rule.reward_slot, reward)

    for slot in range(MAX_REWARD_DIMENSIONS):
        if not agent.pending_reward_mask >> slot:
            break
        earlier_reward = agent.rewards[slot] if agent.reward_mask >> slot & 1 else 0.0
        agent.rewards[slot] = agent.pending_rewards[slot] + earlier_reward
        agent.pending_rewards[slot] = 0
    agent.reward_mask |= agent.pending_reward_mask
    agent.pending_reward_mask = 0


@routine
def record_event(agent: Record, trigger: int, code: int, amount: float) -> None:
    """Add `amount`, which may be negative, to the count of each rule that matches `trigger` and `code`."""
    for index in range(agent.first_rule[trigger], agent.first_rule[trigger + 1]):
        rule = get_rule(agent.pointers.rules, index)
        if not _matches_code(rule, code):
            continue
        state = get_rule_state(agent.pointers.rule_states, index)
        multiplier = compute_reward_multiplier(
            rule.mode + 0, rule.amount, state.count, state.reference, amount
        )
        state.count += amount
        state.reference = max(state.reference, state.count)
        if multiplier > 0:
            _fire_rule(agent, index, multiplier)


@routine
def compute_reward_multiplier(
    mode: int, threshold: float, count: float, max_count: float, amount: float
) -> float:
    """Return how many times an event rule fires when its `count` changes by `amount`.

    `max_count` is the highest count so far. A result of 0 or less means that the rule does not fire.
    """
    new_count = count + amount
    if mode == PER_UNIT:
        return amount
    if mode == PER_BATCH:
        return amount // threshold
    if mode == UP_TO_AMOUNT:
        return min(new_count, threshold) - max_count
    if mode == PER_NEW_MULTIPLE:
        return new_count // threshold - max_count // threshold
    return 1.0 if (count if mode == ON_REACHING else max_count) < threshold <= new_count else 0.0


@routine
def check_touch_rules(world: Record, agent: Record, includes_rewards: bool) -> None:
    """Fire the quit rules, and optionally the reward rules, that match a block that the player touches."""
    start, stop = agent.first_rule[TRIGGER_TOUCH], agent.first_rule[TRIGGER_TOUCH + 1]
    if start == stop:
        return
    player = agent.entity
    blocks = get_block_storage(world.pointers.blocks, 0)
    half_extent = player.radius + TOUCH_MARGIN
    min_y, max_y = math.floor(player.y - TOUCH_MARGIN), math.floor(player.y + player.height + TOUCH_MARGIN)
    for x in range(math.floor(player.x - half_extent), math.floor(player.x + half_extent) + 1):
        for y in range(min_y, max_y + 1):
            for z in range(math.floor(player.z - half_extent), math.floor(player.z + half_extent) + 1):
                block = get_block(blocks, x, y, z)
                for index in range(start, stop):
                    rule = get_rule(agent.pointers.rules, index)
                    if _matches_code(rule, block) and (
                        includes_rewards or rule.quit_handler != NO_QUIT_HANDLER
                    ):
                        if rule.mode != ONCE_PER_BLOCK:
                            _fire_unless_rate_limited(world, agent, index)
                        elif add_visit(agent, index, x, y, z):
                            _fire_rule(agent, index, 1.0)


@routine
def check_position_rules(world: Record, agent: Record, includes_rewards: bool) -> None:
    """Fire the quit rules, and optionally the reward rules, whose position the player has reached."""
    for index in range(agent.first_rule[TRIGGER_POSITION], agent.first_rule[TRIGGER_MAZE_GOAL + 1]):
        rule = get_rule(agent.pointers.rules, index)
        x, y, z = rule.x, rule.y, rule.z
        if index >= agent.first_rule[TRIGGER_MAZE_GOAL]:
            x, y, z = world.maze_goal[0], world.maze_goal[1], world.maze_goal[2]
        is_included = includes_rewards or rule.quit_handler != NO_QUIT_HANDLER
        if is_included and _compute_distance(agent.entity, x, y, z) <= rule.amount:
            _fire_unless_rate_limited(world, agent, index)


@routine
def _matches_code(rule: Record, code: int) -> bool:
    return bool(rule.code_bitmap[code >> 3] >> (code & 7) & 1)


@routine
def _compute_distance(entity: Record, x: float, y: float, z: float) -> float:
    return math.sqrt((entity.x - x) ** 2 + (entity.y - y) ** 2 + (entity.z - z) ** 2)


@routine
def _fire_unless_rate_limited(world: Record, agent: Record, rule_index: int) -> None:
    rule = get_rule(agent.pointers.rules, rule_index)
    state = get_rule_state(agent.pointers.rule_states, rule_index)
    if rule.mode != ALWAYS and state.count:
        is_cooling_down = world.tick_count - state.reference <= rule.amount
        if rule.mode == ONCE or is_cooling_down:
            return
    state.count = 1
    state.reference = world.tick_count
    _fire_rule(agent, rule_index, 1.0)


@routine
def _fire_rule(agent: Record, rule_index: int, multiplier: float) -> None:
    """Add a reward rule's reward times `multiplier`, or record a quit rule if it is its handler's first."""
    rule = get_rule(agent.pointers.rules, rule_index)
    if rule.quit_handler == NO_QUIT_HANDLER:
        _add_reward(agent, rule.reward_slot, rule.reward * multiplier)
    elif not agent.fired_quit_rules[rule.quit_handler]:
        agent.fired_quit_rules[rule.quit_handler] = rule_index + 1
        agent.is_quitting = True


@routine
def _add_reward(agent: Record, slot: int, reward: float) -> None:
    agent.pending_rewards[slot] += reward
    agent.pending_reward_mask |= 1 << slot
