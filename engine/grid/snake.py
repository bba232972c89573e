"""The batched step kernel of the Snake task. The tail and the food are stored as blocks of the floor."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.grid.board import (
    DIRECTION_COUNT,
    BlockRules,
    Floor,
    advance_seed,
    apply_block_rule,
    are_valid_actions,
    get_neighbour,
    is_episode_over,
    move_agent,
    reset_agent,
)
from blockstep.engine.grid.rng import RngState, random_int
from blockstep.engine.jit.decorators import inlined, kernel, routine

EMPTY, WALL, FOOD, TAIL = range(4)  # block codes
CHANNEL_COUNT = 3
HEAD_CHANNEL, FOOD_CHANNEL, TAIL_CHANNEL = range(CHANNEL_COUNT)  # of the board view
BLOCKED_CHANNEL = HEAD_CHANNEL  # the centred view needs no channel for the head

_NO_CELL = -1

# A ring buffer: the head's cell after `n` moves is at index `n % len(cell_history)`.
CellHistory = NDArray[np.int32]
Channels = NDArray[np.uint8]  # an observation: [channel, z, x]


class SnakeConfig(NamedTuple):
    """The size and rules of a board. Flags are integers, so that all fields have one type."""

    width: int
    height: int
    max_moves_without_food: int
    grows: int  # if 0, the first food ends the episode and walls are harmless
    centred: int  # whether the view is centred on the head


@inlined
def _get_segment_cell(agent_state: np.void, cell_history: CellHistory, segment: int) -> int:
    """Return the cell that the head occupied `segment` moves before the latest counted one."""
    return cell_history[(agent_state["moves"] - segment) % len(cell_history)]  # type: ignore[no-any-return]


@routine
def _sample_empty_cell(floor: Floor, head: int, rng: RngState) -> int:
    while True:
        cell = random_int(rng, len(floor))
        if floor[cell] == EMPTY and cell != head:
            return cell


@kernel(_nrt=False)
def reset_episode(
    config: SnakeConfig,
    seed: int,
    agent_state: np.void,
    floor: Floor,
    cell_history: CellHistory,
    rng: RngState,
) -> None:
    """Clear the board, and place the head and the food in random cells."""
    board = floor.reshape(config.height + 2, config.width + 2)
    board[:] = WALL
    board[1:-1, 1:-1] = EMPTY
    rng[0] = seed
    cell_history[0] = _sample_empty_cell(floor, _NO_CELL, rng)
    floor[_sample_empty_cell(floor, cell_history[0], rng)] = FOOD
    reset_agent(agent_state, cell_history[0], config.max_moves_without_food)


@kernel(_nrt=False, forceinline=True)
def finish_step(
    config: SnakeConfig,
    rules: BlockRules,
    agent_state: np.void,
    floor: Floor,
    cell_history: CellHistory,
    rng: RngState,
) -> None:
    """Update the tail, food, reward and termination flags, after the head has attempted a move."""
    if not config.grows:
        apply_block_rule(agent_state, floor, rules)
        return
    head = agent_state["cell"]
    previous_head = _get_segment_cell(agent_state, cell_history, 0)
    tail_length = agent_state["score"]
    found_food = floor[head] == FOOD
    # A wall stopped the head, or it reversed into a tail of one segment. The tail stays, so it collides.
    has_collided = head == previous_head or (tail_length == 1 and floor[head] == TAIL)
    floor[previous_head] = TAIL
    if found_food:
        agent_state["max_moves"] = agent_state["moves"] + 1 + config.max_moves_without_food
    elif not has_collided:
        floor[_get_segment_cell(agent_state, cell_history, tail_length)] = EMPTY
    apply_block_rule(agent_state, floor, rules)
    cell_history[agent_state["moves"] % len(cell_history)] = head
    if found_food and agent_state["score"] == config.width * config.height - 1:
        agent_state["success"] = agent_state["terminated"] = True
    elif found_food:
        floor[_sample_empty_cell(floor, head, rng)] = FOOD


@kernel(_nrt=False, forceinline=True)
def write_observation(
    config: SnakeConfig,
    agent_state: np.void,
    floor: Floor,
    cell_history: CellHistory,
    channels: Channels,
    action_mask: NDArray[np.bool_],
) -> int:
    """Write the view to the zeroed `channels`, and mask the move that reverses the snake.

    Return the tabular state, which encodes the cells of the head and the food.
    """
    head = agent_state["cell"]
    tail_length = agent_state["score"] if config.grows else 0
    row_length = config.width + 2
    head_z, head_x = divmod(head, row_length)
    # The floor's row and column at the top left corner of the view.
    top, left = (head_z - config.height, head_x - config.width) if config.centred else (1, 1)
    if config.centred:
        walls = channels[BLOCKED_CHANNEL, -top : config.height + 2 - top, -left : row_length - left]
        walls[0, :] = walls[-1, :] = walls[:, 0] = walls[:, -1] = 1
    else:
        channels[HEAD_CHANNEL, head_z - top, head_x - left] = 1
    for segment in range(1, tail_length + 1):
        z, x = divmod(_get_segment_cell(agent_state, cell_history, segment), row_length)
        can_collide = abs(z - head_z) + abs(x - head_x) <= tail_length - segment  # before the cell is vacated
        channels[BLOCKED_CHANNEL if config.centred and can_collide else TAIL_CHANNEL, z - top, x - left] = 1
    food = head
    for cell in range(len(floor)):
        food = cell if floor[cell] == FOOD else food
    channels[FOOD_CHANNEL, food // row_length - top, food % row_length - left] = food != head
    first_segment = _get_segment_cell(agent_state, cell_history, 1) if tail_length else _NO_CELL
    for direction in range(DIRECTION_COUNT):
        action_mask[direction] = get_neighbour(head, direction, row_length) != first_segment
    return head * len(floor) + food  # type: ignore[no-any-return]


@kernel(_nrt=False)
def step(
    config_fields: tuple[int, ...],  # a SnakeConfig as a plain tuple, which numba dispatches on faster
    rules: BlockRules,
    layout_seed: int,
    seeds: NDArray[np.int64],
    agent_states: NDArray[np.void],
    actions: NDArray[np.int64],
    floors: Floor,
    cell_histories: CellHistory,
    rngs: RngState,
    observations: Channels,
    action_masks: NDArray[np.bool_],
    tabular_states: NDArray[np.int32],
) -> bool:
    """Step each env, or reset it if its episode is over. If an action is invalid, only return False."""
    if not are_valid_actions(DIRECTION_COUNT, actions):
        return False
    config = SnakeConfig(*config_fields)
    for env in range(len(agent_states)):
        agent_state = agent_states[env]
        floor = floors[env]
        cell_history = cell_histories[env]
        if is_episode_over(agent_state):
            reset_episode(
                config, advance_seed(seeds, env, layout_seed), agent_state, floor, cell_history, rngs[env]
            )
        else:
            move_agent(agent_state, actions[env], floor, config.width + 2, rules)
            finish_step(config, rules, agent_state, floor, cell_history, rngs[env])
        tabular_states[env] = write_observation(
            config, agent_state, floor, cell_history, observations[env], action_masks[env]
        )
    return True
