"""The batched step kernel of the room tasks from the dojo thesis."""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.grid.board import (
    DIRECTION_COUNT,
    BlockRules,
    Floor,
    advance_seed,
    apply_block_rule,
    are_valid_actions,
    is_episode_over,
    move_agent,
    reset_agent,
)
from blockstep.engine.grid.rng import RngState
from blockstep.engine.grid.room_layout import (
    DIAMOND,
    LAVA,
    WALL,
    Cells,
    Maps,
    MapSizes,
    RoomConfig,
    generate_layout,
    get_row_length,
)
from blockstep.engine.grid.zombies import Scratch, move_zombies
from blockstep.engine.jit.decorators import inlined, kernel
from blockstep.engine.jit.words import WORD_BYTES, read_word, write_word

STAY = 0  # action `1 + direction` moves the agent
ACTION_COUNT = 1 + DIRECTION_COUNT
# The wall channel is always the last. In a task without lava, it takes the index of the lava channel.
AGENT_CHANNEL, DIAMOND_CHANNEL, ZOMBIE_CHANNEL, HISTORY_CHANNEL, LAVA_CHANNEL = range(5)
SMALL_VIEW_RADIUS, LARGE_VIEW_RADIUS = 4, 7  # cells
MAX_HISTORY_VALUE = 40  # the value of the cell occupied one move ago; it decreases by 1 per move
HISTORY_LENGTH = 39  # moves
CAPTURE_RULE_INDEX = 3  # applies when a zombie reaches the agent; no block has this code

_LOW_BIT_OF_EACH_BYTE = 0x0101010101010101

FlatObservation = NDArray[np.uint8]  # [channel, z, x], flattened


@kernel(_nrt=False, forceinline=True)
def reset_episode(
    config: RoomConfig, seed: int, start_cell: int, agent_state: np.void, cell_history: Cells, rng: RngState
) -> None:
    """Start an episode on a generated layout. `cell_history[n]` is the agent's cell after `n` moves."""
    reset_agent(agent_state, start_cell, config.max_moves)
    cell_history[0] = start_cell
    rng[0] = ~seed  # the zombies' moves depend on the episode's seed even if the layout is fixed


@kernel(_nrt=False, forceinline=True)
def finish_step(
    config: RoomConfig,
    rules: BlockRules,
    agent_state: np.void,
    floor: Floor,
    zombies: Cells,
    cell_history: Cells,
    rng: RngState,
    scratch: Scratch,
) -> None:
    """Compute the reward, move the zombies and set the termination flags, after the agent has moved.

    Rewards replace each other instead of adding up, and a diamond's reward takes precedence over capture.
    """
    cell = agent_state["cell"]
    previous_score = agent_state["score"]
    apply_block_rule(agent_state, floor, rules)
    move_count = agent_state["moves"]
    cell_history[move_count] = cell
    if config.rewards_exploration and not agent_state["terminated"]:
        for age in range(min(move_count, HISTORY_LENGTH)):
            if cell_history[move_count - 1 - age] == cell:
                agent_state["reward"] = (age - MAX_HISTORY_VALUE) / MAX_HISTORY_VALUE
                break
    move_zombies(zombies, cell, move_count, config.all_chase, floor, get_row_length(config), rng, scratch)
    for zombie_cell in zombies:
        if zombie_cell == cell:
            agent_state["terminated"] = True
            if agent_state["score"] == previous_score:
                agent_state["reward"] = rules[CAPTURE_RULE_INDEX]["reward"]
    has_all_diamonds = 0 < config.diamond_count == agent_state["score"]
    agent_state["terminated"] |= has_all_diamonds
    agent_state["truncated"] &= not agent_state["terminated"]
    agent_state["success"] = has_all_diamonds if config.diamond_count else agent_state["truncated"]


@kernel(_nrt=False, forceinline=True)
def write_observation(
    config: RoomConfig,
    agent_state: np.void,
    floor: Floor,
    zombies: Cells,
    cell_history: Cells,
    observation: FlatObservation,
) -> None:
    """Write the channels of the view centred on the agent to `observation`."""
    row_length = get_row_length(config)
    if config.view_radius == SMALL_VIEW_RADIUS:  # a constant radius lets the compiler unroll the rows
        _write_channels(SMALL_VIEW_RADIUS, row_length, agent_state, floor, zombies, cell_history, observation)
    else:
        _write_channels(LARGE_VIEW_RADIUS, row_length, agent_state, floor, zombies, cell_history, observation)


@inlined
def _write_channels(
    radius: int,
    row_length: int,
    agent_state: np.void,
    floor: Floor,
    zombies: Cells,
    cell_history: Cells,
    observation: FlatObservation,
) -> None:
    view_size = 2 * radius + 1  # from 9 to 15, so two overlapping words cover a row
    area = view_size * view_size
    corner = agent_state["cell"] - radius * (row_length + 1)
    observation[:] = 0
    for z in range(view_size):
        for x in (0, view_size - WORD_BYTES):
            blocks = read_word(floor, corner + z * row_length + x)
            offset = z * view_size + x
            write_word(
                observation, DIAMOND_CHANNEL * area + offset, blocks // DIAMOND & _LOW_BIT_OF_EACH_BYTE
            )
            write_word(observation, LAVA_CHANNEL * area + offset, blocks // LAVA & _LOW_BIT_OF_EACH_BYTE)
            # If there is no lava channel, this overwrites the previous word.
            write_word(observation, len(observation) - area + offset, blocks // WALL & _LOW_BIT_OF_EACH_BYTE)
    observation[AGENT_CHANNEL * area + area // 2] = 1
    for cell in zombies:
        _mark_cell(observation, ZOMBIE_CHANNEL, cell - corner, row_length, view_size, 1)
    move_count = agent_state["moves"]
    for move in range(max(0, move_count - HISTORY_LENGTH), move_count):
        value = MAX_HISTORY_VALUE + 1 - (move_count - move)
        _mark_cell(observation, HISTORY_CHANNEL, cell_history[move] - corner, row_length, view_size, value)


@inlined
def _mark_cell(
    observation: FlatObservation, channel: int, offset: int, row_length: int, view_size: int, value: int
) -> None:
    """Write `value` for the floor cell at `offset` from the view's corner, if it is inside the view."""
    z = np.uint32(offset) // np.uint32(row_length)  # a negative offset wraps to far outside the view
    x = np.uint32(offset) % np.uint32(row_length)
    if x < view_size and z < view_size:
        observation[(channel * view_size + np.int64(z)) * view_size + np.int64(x)] = value


@kernel(_nrt=False)
def step(
    config_fields: tuple[int, ...],  # a RoomConfig as a plain tuple, which numba dispatches on faster
    rules: BlockRules,
    layout_seed: int,
    seeds: NDArray[np.int64],
    agent_states: NDArray[np.void],
    actions: NDArray[np.int64],
    maps: Maps,
    map_sizes: MapSizes,
    floors: Floor,
    zombies: Cells,
    cell_histories: Cells,
    rngs: RngState,
    scratch: Scratch,
    observations: FlatObservation,
) -> bool:
    """Step each env, or reset it if its episode is over. If an action is invalid, only return False."""
    if not are_valid_actions(ACTION_COUNT, actions):
        return False
    config = RoomConfig(*config_fields)
    for env in range(len(agent_states)):
        agent_state = agent_states[env]
        floor = floors[env]
        if is_episode_over(agent_state):
            rngs[env, 0] = advance_seed(seeds, env, layout_seed)
            start_cell = generate_layout(config, maps, map_sizes, rngs[env], floor, zombies[env])
            reset_episode(config, seeds[env], start_cell, agent_state, cell_histories[env], rngs[env])
        else:
            if actions[env] != STAY:
                move_agent(agent_state, actions[env] - 1, floor, get_row_length(config), rules)
            finish_step(
                config, rules, agent_state, floor, zombies[env], cell_histories[env], rngs[env], scratch
            )
        write_observation(config, agent_state, floor, zombies[env], cell_histories[env], observations[env])
    return True
