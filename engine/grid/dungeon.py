"""The batched step kernel of the Dungeon task."""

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
from blockstep.engine.grid.dungeon_layout import (
    SAND,
    START_X,
    START_Z,
    DungeonConfig,
    generate_layout,
    get_cell,
)
from blockstep.engine.jit.decorators import kernel
from blockstep.engine.jit.words import WORD_BYTES, prefetch_word, write_word

VIEW_CELLS = 9  # the 3x3 cells around the agent
VIEW_COUNT = 5  # the current view, then the previous four from oldest to newest
HISTORY_CELLS = VIEW_COUNT * VIEW_CELLS
BLOCK_TYPE_COUNT = WORD_BYTES  # so that the one-hot encoding of a cell is one word
PREFETCH_DISTANCE = 8  # envs; the floors of a large batch do not fit in the CPU cache

ViewHistory = NDArray[np.uint8]  # HISTORY_CELLS block codes


@kernel(_nrt=False)
def clear_history(history: ViewHistory) -> None:
    history[:] = SAND


@kernel(_nrt=False, forceinline=True)
def write_observation(
    cell: int,
    floor: Floor,
    row_length: int,
    rules: BlockRules,
    history: ViewHistory,
    observation: NDArray[np.uint8],
    action_mask: NDArray[np.bool_],
) -> None:
    """Push the view at `cell` onto `history`, one-hot encode that, and mask the moves into walls."""
    previous_view_start = HISTORY_CELLS - VIEW_CELLS
    for index in range(VIEW_CELLS, previous_view_start):
        history[index] = history[index + VIEW_CELLS]
    for row in range(3):
        for column in range(3):
            history[previous_view_start + 3 * row + column] = history[3 * row + column]
            history[3 * row + column] = floor[cell + (row - 1) * row_length + column - 1]
    for index in range(len(history)):
        write_word(observation, BLOCK_TYPE_COUNT * index, 1 << 8 * history[index])
    for direction in range(DIRECTION_COUNT):
        action_mask[direction] = not rules[floor[get_neighbour(cell, direction, row_length)]]["solid"]


@kernel(_nrt=False)
def step(
    config_fields: tuple[int, ...],  # a DungeonConfig as a plain tuple, which numba dispatches on faster
    rules: BlockRules,
    layout_seed: int,
    seeds: NDArray[np.int64],
    agent_states: NDArray[np.void],
    actions: NDArray[np.int64],
    floors: Floor,
    enemy_scratch: NDArray[np.int32],
    histories: ViewHistory,
    observations: NDArray[np.uint8],
    action_masks: NDArray[np.bool_],
) -> bool:
    """Step each env, or reset it if its episode is over. If an action is invalid, only return False."""
    if not are_valid_actions(DIRECTION_COUNT, actions):
        return False
    config = DungeonConfig(*config_fields)
    row_length = config.width + 2
    for env in range(len(agent_states)):
        prefetched_env = env + PREFETCH_DISTANCE
        if prefetched_env < len(agent_states):
            for row in range(-1, 2):
                prefetch_word(floors[prefetched_env], agent_states[prefetched_env]["cell"] + row * row_length)
        agent_state = agent_states[env]
        floor = floors[env]
        history = histories[env]
        if is_episode_over(agent_state):
            generate_layout(config, rules, advance_seed(seeds, env, layout_seed), floor, enemy_scratch)
            reset_agent(agent_state, get_cell(config, START_X, START_Z), config.max_moves)
            clear_history(history)
        else:
            move_agent(agent_state, actions[env], floor, row_length, rules)
            apply_block_rule(agent_state, floor, rules)
        write_observation(
            agent_state["cell"], floor, row_length, rules, history, observations[env], action_masks[env]
        )
    return True
