"""The kernel that converts simulation state into binary features, rewards and termination flags.

It first measures a vector of values per env, and then one-hot encodes them by binning. A client's observation
can be written into the same state records and value vector, so client envs use the same kernel.
"""

import math

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record, check_signals
from blockstep.engine.seeds import SEED_MASK, SEED_STRIDE
from blockstep.engine.voxel.constants import CODE_COUNT, DROP, INVENTORY_SLOT_COUNT
from blockstep.engine.voxel.entities.raycast import RAY_LENGTH, cast_ray, scan_grid
from blockstep.engine.voxel.records import define_record
from blockstep.engine.voxel.state import NO_ENTITY, get_agent_state, get_entity, resolve_entity
from blockstep.engine.voxel.world.storage import WORLD_HEIGHT
from blockstep.mission_xml.ending import BY_DEATH, BY_EVENT, BY_GOAL, BY_HAZARD, BY_LIMIT
from blockstep.mission_xml.limits import MAX_REWARD_DIMENSIONS

NEIGHBOUR_COUNT = 6  # the number of nearest entities that are encoded
HEADING_COUNT = 4
STATES_PER_CELL = WORLD_HEIGHT * HEADING_COUNT
MISSING_VALUE = -1e9  # sets no feature
SIGNAL_CHECK_INTERVAL = 32  # envs

# An object type is a block id, an item id, or `FIRST_MOB_TYPE` plus a mob's code.
FIRST_MOB_TYPE = CODE_COUNT >> 4
OBJECT_TYPE_COUNT = 2 * FIRST_MOB_TYPE

# Indices into the value vector.
X, Y, Z, VELOCITY_X, VELOCITY_Y, VELOCITY_Z, CELL, FRACTION_X, FRACTION_Z, YAW, PITCH = range(11)
LIFE, FOOD, SELECTED_SLOT, SUBGOAL_YAW_DELTA, COMPASS_ANGLE, RAY_OBJECT_TYPE, RAY_DISTANCE = range(11, 18)
OVERFLOW_X, OVERFLOW_Y, OVERFLOW_Z = range(18, 21)  # the distance outside the arena, in blocks
FIRST_NEIGHBOUR = 21  # each neighbour has an object type, a bearing and a distance
VALUES_PER_NEIGHBOUR = 3
# The marker distances are followed by an item count per category, and then by the cells of the grids.
FIRST_MARKER = FIRST_NEIGHBOUR + VALUES_PER_NEIGHBOUR * NEIGHBOUR_COUNT

LINEAR, CIRCULAR, LOGARITHMIC, CATEGORICAL = range(4)  # the scale of a binning
# Maps one value to one of `bin_count` consecutive features.
BINNING = define_record(("low bins_per_unit", "f8"), ("value_index scale bin_count first_feature", "i4"))
FEATURE_LAYOUT = define_record(
    ("min_x min_y min_z", "f8"),  # of the arena
    ("width height depth", "i8"),  # of the arena
    ("reach_x reach_y reach_z", "f8"),  # within which an entity is a neighbour
    ("category_count marker_count grid_count", "i8"),
    ("first_item_count first_grid_cell", "i8"),  # indices into the value vector
    ("agent_index", "i8"),
    ("layout_seed", "i8"),  # the world seed of every episode, or -1 to use each episode's own seed
    ("has_ray has_neighbours has_inventory tracks_overflow", "?"),
    ("has_blocks", "?"),  # False if the caller writes the ray and grid values from a client's observation
    ("updates_results", "?"),
    ("categories", "u1", OBJECT_TYPE_COUNT),  # by object type
)
STEP_RESULT = define_record(
    ("reward score", "f8"),
    ("deferred_reward", "f8"),  # the reset tick's reward, which is added to that of the first step
    ("seed next_seed state", "i8"),
    ("terminated truncated success", "?"),
    ("needs_reset", "?"),  # whether the next result is that of a reset
)


@kernel(_nrt=False)
def compute_features(
    worlds: NDArray[np.void],
    layouts: NDArray[np.void],
    regions: NDArray[np.float64],
    binnings: NDArray[np.void],
    values: NDArray[np.float64],
    features: NDArray[np.uint8],
    results: NDArray[np.void],
) -> None:
    """Set one agent's active features in each env, and optionally update its step results.

    When an episode ends, updating the results also requests a reset of its world, with the next seed.

    Args:
        worlds: The `WORLD_STATE` records.
        layouts: One `FEATURE_LAYOUT`. If a step uses several, only the last may have `updates_results` set.
        regions: A row with the position of each marker, and then a row with the bounds of each grid.
        binnings: The `BINNING` records.
        values: The value vector of each env. It must persist between steps, since velocities are differences.
        features: The output, with one row per env. It must be zeroed.
        results: The `STEP_RESULT` of each env.
    """
    layout = layouts[0]
    for env_index in range(len(worlds)):
        if env_index % SIGNAL_CHECK_INTERVAL == SIGNAL_CHECK_INTERVAL - 1:
            check_signals()
        world = worlds[env_index]
        agent = get_agent_state(world.pointers.agents, layout.agent_index)
        result = results[env_index]
        env_values = values[env_index]
        _measure_values(world, agent, layout, regions, env_values, result.needs_reset)
        for binning_index in range(len(binnings)):
            binning = binnings[binning_index]
            value = env_values[binning.value_index]
            if value != MISSING_VALUE:
                features[env_index, binning.first_feature + _get_bin_index(binning, layout, value)] = 1
        if layout.updates_results:
            result.state = _get_state_index(layout, env_values)
            _update_result(world, agent, layout, result)


@routine
def _get_bin_index(binning: Record, layout: Record, value: float) -> int:
    if binning.scale == CATEGORICAL:
        return int(layout.categories[int(value)])
    position = (value - binning.low) * binning.bins_per_unit
    if binning.scale == CIRCULAR and not 0 <= position < binning.bin_count:  # the division is slow
        return int(math.floor(position) % binning.bin_count)
    if binning.scale == LOGARITHMIC:
        position = math.log2(1 + position)
    return int(min(max(position, 0), binning.bin_count - 1))


@routine
def _get_state_index(layout: Record, values: NDArray[np.float64]) -> int:
    """Return an index for the cell, level and heading, for tabular agents and exploration bonuses."""
    overflow = 0
    for index in (OVERFLOW_X, OVERFLOW_Z):
        overflow = overflow << 16 | (0 if values[index] == MISSING_VALUE else int(values[index]) & 0xFFFF)
    heading = int(values[YAW] / 90 + 0.5) & (HEADING_COUNT - 1)
    level = int(min(max(values[Y], 0), WORLD_HEIGHT - 1))
    plane = overflow * STATES_PER_CELL + level * HEADING_COUNT + heading
    return int(plane * layout.width * layout.depth + int(values[CELL]))


@routine
def _update_result(world: Record, agent: Record, layout: Record, result: Record) -> None:
    reward = 0.0
    for slot in range(MAX_REWARD_DIMENSIONS):
        if not agent.reward_mask >> slot:
            break
        reward += agent.rewards[slot] * (agent.reward_mask >> slot & 1)
    if result.needs_reset:
        result.seed = result.next_seed
        result.reward = result.score = 0.0
        result.deferred_reward = reward
        ending = 0
    else:
        result.reward = reward + result.deferred_reward
        result.score += result.reward
        result.deferred_reward = 0.0
        ending = agent.ending + 0
    result.truncated = ending & (BY_LIMIT | BY_EVENT | BY_DEATH) == BY_LIMIT
    result.terminated = ending != 0 and not result.truncated
    result.success = ending & (BY_GOAL | BY_HAZARD | BY_DEATH) == BY_GOAL and agent.entity.health > 0
    result.needs_reset = world.needs_reset = ending != 0
    if ending:
        result.next_seed = (result.seed + SEED_STRIDE) & SEED_MASK
        world.next_seed = result.next_seed if layout.layout_seed < 0 else layout.layout_seed


@routine
def _measure_values(
    world: Record,
    agent: Record,
    layout: Record,
    regions: NDArray[np.float64],
    values: NDArray[np.float64],
    is_reset: bool,
) -> None:
    player = agent.entity
    for axis, position in enumerate((player.x, player.y, player.z)):
        values[VELOCITY_X + axis] = 0.0 if is_reset else position - values[X + axis]
        values[X + axis] = position
    column = int(min(max(player.x - layout.min_x, 0), layout.width - 1))
    row = int(min(max(player.z - layout.min_z, 0), layout.depth - 1))
    values[CELL] = row * layout.width + column
    values[OVERFLOW_X] = _get_overflow(layout, player.x - layout.min_x, layout.width)
    values[OVERFLOW_Y] = _get_overflow(layout, player.y - layout.min_y + 0.5, layout.height)
    values[OVERFLOW_Z] = _get_overflow(layout, player.z - layout.min_z, layout.depth)
    values[FRACTION_X] = player.x - math.floor(player.x)
    values[FRACTION_Z] = player.z - math.floor(player.z)
    # Angles are rounded to 32 bits, as a client reports them.
    yaw = np.float32(player.yaw - 360 * int(player.yaw / 360)) + 0.0
    values[YAW] = yaw + 360 * (yaw < 0)
    values[PITCH] = np.float32(player.pitch)
    values[COMPASS_ANGLE] = np.float32(agent.compass_angle * 360)
    values[LIFE] = player.health
    values[FOOD] = agent.food
    values[SELECTED_SLOT] = agent.selected_slot
    has_subgoal = agent.subgoal_index < agent.subgoal_count
    values[SUBGOAL_YAW_DELTA] = agent.subgoal_yaw_delta if has_subgoal else MISSING_VALUE
    for marker in range(layout.marker_count):
        dx = regions[marker, 0] - player.x
        dy = regions[marker, 1] - player.y
        dz = regions[marker, 2] - player.z
        values[FIRST_MARKER + marker] = math.sqrt(dx * dx + dy * dy + dz * dz)

    if layout.has_neighbours:
        _measure_neighbours(world, player, layout, values)
    if layout.has_inventory:
        for category in range(layout.category_count):
            values[layout.first_item_count + category] = 0
        for slot in range(INVENTORY_SLOT_COUNT):
            stack = agent.inventory[slot]
            values[layout.first_item_count + layout.categories[stack.code >> 4]] += stack.count
    if layout.has_blocks:
        index = layout.first_grid_cell
        for grid in range(layout.grid_count):
            index = scan_grid(world, player, regions[layout.marker_count + grid], values, index)
        if layout.has_ray:
            cast_ray(world, agent, RAY_LENGTH, RAY_LENGTH, 0.0, True)
            hit = agent.ray_hit
            values[RAY_DISTANCE] = hit.distance
            if hit.entity_index == NO_ENTITY:
                values[RAY_OBJECT_TYPE] = hit.block >> 4
            else:
                values[RAY_OBJECT_TYPE] = _get_object_type(resolve_entity(world, hit.entity_index))


@routine
def _get_overflow(layout: Record, offset: float, length: int) -> float:
    """Return the signed number of blocks by which `offset` is outside [0, `length`), or MISSING_VALUE."""
    if 0 <= offset < length or not layout.tracks_overflow:
        return MISSING_VALUE
    return math.floor(offset) - (length - 1.0) * (offset > 0)


@routine
def _get_object_type(entity: Record) -> int:
    return int(entity.code >> 4 if entity.kind == DROP else FIRST_MOB_TYPE + entity.code)


@routine
def _measure_neighbours(world: Record, player: Record, layout: Record, values: NDArray[np.float64]) -> None:
    """Write the values of the nearest entities, which an insertion sort orders by horizontal distance."""
    for index in range(FIRST_NEIGHBOUR, FIRST_MARKER):
        values[index] = MISSING_VALUE
    neighbour_count = 0
    for entity_index in range(world.entity_count):
        entity = get_entity(world.pointers.entities, entity_index)
        dx, dy, dz = entity.x - player.x, entity.y - player.y, entity.z - player.z
        if abs(dx) >= layout.reach_x or abs(dy) >= layout.reach_y or abs(dz) >= layout.reach_z:
            continue
        distance = math.sqrt(dx * dx + dz * dz)
        start = FIRST_NEIGHBOUR + VALUES_PER_NEIGHBOUR * neighbour_count
        while start > FIRST_NEIGHBOUR and values[start - 1] > distance:
            start -= VALUES_PER_NEIGHBOUR
        if start < FIRST_MARKER:
            for index in range(FIRST_MARKER - 1, start + VALUES_PER_NEIGHBOUR - 1, -1):
                values[index] = values[index - VALUES_PER_NEIGHBOUR]
            values[start] = _get_object_type(entity)
            values[start + 1] = math.degrees(math.atan2(-dx, dz)) - values[YAW]
            values[start + 2] = distance
            neighbour_count = min(neighbour_count + 1, NEIGHBOUR_COUNT)
