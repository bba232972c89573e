"""The state and movement rules that all grid tasks share.

A floor is a flat, row-major array of block codes with a border of walls. A cell is an index into it, so a
move is one addition and needs no bounds check.
"""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import inlined, kernel
from blockstep.engine.seeds import SEED_MASK, SEED_STRIDE

Floor = NDArray[np.uint8]
BlockRules = NDArray[np.void]  # one BLOCK_RULE per block code

# The effect of a move that ends on a block.
BLOCK_RULE = np.dtype(
    [
        ("reward", "f8"),  # including the cost of the move
        ("score", "i4"),
        ("replacement", "u1"),  # the block code that the cell has afterwards
        ("solid", "?"),
        ("deadly", "?"),
        ("goal", "?"),
    ],
    align=True,
)
GRID_AGENT = np.dtype(
    [
        ("cell", "i4"),
        ("moves", "i4"),  # made in this episode
        ("max_moves", "i4"),  # the count at which the episode is truncated
        ("score", "i4"),
        ("reward", "f8"),  # of the latest move
        ("success", "?"),
        ("terminated", "?"),
        ("truncated", "?"),
    ],
    align=True,
)
DIRECTION_COUNT = 4
NORTH, SOUTH, WEST, EAST = range(DIRECTION_COUNT)
RANDOM_LAYOUT = -1  # as `layout_seed`: generate each layout from its episode's seed


@inlined
def get_neighbour(cell: int, direction: int, row_length: int) -> int:
    """Return the cell adjacent to `cell` in `direction`."""
    distance = row_length if direction < WEST else 1
    return cell + distance if direction & 1 else cell - distance


@inlined
def are_valid_actions(action_count: int, actions: NDArray[np.int64]) -> bool:
    for action in actions:  # noqa: SIM110  # numba does not compile generator expressions
        if not 0 <= action < action_count:
            return False
    return True


@inlined
def is_episode_over(agent_state: np.void) -> bool:
    return bool(agent_state["terminated"] or agent_state["truncated"])


@inlined
def advance_seed(seeds: NDArray[np.int64], env: int, layout_seed: int) -> int:
    """Advance `seeds[env]` to the env's next episode, and return the seed of that episode's layout."""
    seeds[env] = (seeds[env] + SEED_STRIDE) & SEED_MASK
    return int(seeds[env]) if layout_seed == RANDOM_LAYOUT else layout_seed


@kernel(_nrt=False)
def reset_agent(agent_state: np.void, cell: int, max_moves: int) -> None:
    """Set `agent_state` to the start of an episode at `cell`."""
    agent_state["cell"] = cell
    agent_state["max_moves"] = max_moves
    agent_state["moves"] = agent_state["score"] = 0
    agent_state["reward"] = 0.0
    agent_state["success"] = agent_state["terminated"] = agent_state["truncated"] = False


@inlined
def move_agent(
    agent_state: np.void, direction: int, floor: Floor, row_length: int, rules: BlockRules
) -> None:
    """Move the agent one cell in `direction`, unless that cell is solid."""
    target = get_neighbour(agent_state["cell"], direction, row_length)
    if not rules[floor[target]]["solid"]:
        agent_state["cell"] = target


@kernel(_nrt=False, forceinline=True)
def apply_block_rule(agent_state: np.void, floor: Floor, rules: BlockRules) -> None:
    """Count a move, and apply the rule of the block in the agent's cell."""
    rule = rules[floor[agent_state["cell"]]]
    floor[agent_state["cell"]] = rule["replacement"]
    agent_state["moves"] += 1
    agent_state["score"] += rule["score"]
    agent_state["reward"] = rule["reward"]
    agent_state["success"] = rule["goal"]
    agent_state["terminated"] = rule["goal"] or rule["deadly"]
    agent_state["truncated"] = (
        agent_state["moves"] >= agent_state["max_moves"] and not agent_state["terminated"]
    )
