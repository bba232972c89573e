"""The memory layout of a running mission.

Each env has one `WORLD_STATE` record, and one `AGENT_STATE` record per agent. Both start with `pointers`,
which persists across episodes. A reset copies the other fields from an initial state.

State that belongs to the world as a whole goes in `WORLD_STATE`: a block-update queue would be another array
in its `pointers`, like the block entities. State per block, such as a light array, goes in the sections of
`world.storage`, where it is copied on write along with the blocks.

Distances are in blocks, times are in ticks, and angles are in degrees, unless a comment says otherwise.
"""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.allocator import Allocator
from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record, create_record_getter
from blockstep.engine.voxel.constants import CODE_COUNT, DISTANCE_KINDS, INVENTORY_SLOT_COUNT
from blockstep.engine.voxel.opcodes import CONTROL_COUNT
from blockstep.engine.voxel.records import define_record
from blockstep.engine.voxel.rng import hash_int64
from blockstep.engine.voxel.triggers import QUIT_HANDLER_COUNT, TRIGGER_COUNT
from blockstep.mission_xml.limits import CHEST_SLOT_COUNT, MAX_REWARD_DIMENSIONS

NO_ENTITY = -(2**31)  # as an entity index; see `resolve_entity`

# A player, a mob, a dropped item stack, or a non-living entity such as a boat.
ENTITY = define_record(
    ("x y z vx vy vz yaw pitch", "f8"),  # the position is that of the feet
    ("radius height", "f8"),  # of the bounding box
    ("fall_distance", "f8"),  # of the fall in progress
    ("landing_distance", "f8"),  # of a completed fall whose damage is not yet applied
    ("forward strafe speed", "f8"),  # the movement inputs, and the speed attribute that scales them
    ("target_x target_z", "f8"),  # the position that a mob walks to
    ("health attack_damage last_damage", "f4"),
    ("serial age", "i4"),  # `serial` identifies the entity while its index changes
    ("fall_cm", "i4"),  # fallen distance that is not yet in the player's statistics
    ("code", "i2"),  # a drop's item code; otherwise an index into `ENTITY_NAMES`
    ("loot", "i2"),  # the item code that a mob drops
    ("count", "i2"),  # a drop's stack size, or a mob's maximum loot count
    ("item_damage", "i2"),
    ("cooldown", "i2"),  # until a drop can be picked up, or until a mob can attack
    ("jump_cooldown hurt_ticks fire_ticks air target_ticks panic_ticks path_ticks", "i2"),
    ("kind", "u1"),
    ("hazard", "u1"),  # the damage cause of a harmful block that the entity touches
    ("agent_index", "u1"),  # of a player
    ("on_ground collided_horizontally in_water in_lava in_web on_ladder", "?"),
    ("jumping sneaking sprinting flying", "?"),
    ("no_clip no_ai no_gravity invulnerable fireproof undead neutral angry", "?"),
    ("merge_pending never_merges", "?"),
)
ITEM_STACK = define_record(("code count damage", "i2"))  # an item code is `id << 4 | metadata`
# The contents of a chest or another container block.
BLOCK_ENTITY = define_record(("x y z", "i4"), ("slots", ITEM_STACK, CHEST_SLOT_COUNT))
RAY_HIT = define_record(
    ("distance", "f8"),
    ("point", "f8", 3),
    ("block x y z normal_x normal_y normal_z", "i8"),  # `block` is AIR unless the ray hit a block
    ("entity_index", "i8"),
)
COMMAND = define_record(("opcode verb", "i8"), ("a b c", "f8"))
SUBGOAL = define_record(("x y z tolerance", "f8"))
RULE = define_record(
    ("x y z", "f8"),
    ("amount", "f8"),  # the tolerance, count or number of ticks that the trigger needs
    ("initial_reward", "f8"),
    ("reward", "f4"),  # a quit rule's is added when the mission ends
    ("reward_slot mode quit_handler", "i2"),
    ("ending", "i2"),  # the bits that a quit rule sets in the agent's `ending`
    ("code_bitmap", "u1", CODE_COUNT // 8),  # the blocks, items, mobs or verbs that match
)
RULE_STATE = define_record(
    ("count", "f8"),
    # The highest `count` of an event rule, the tick at which a touch or position rule last fired, or the
    # previous distance of a compass rule.
    ("reference", "f8"),
)

_WORLD_POINTERS = define_record(
    ("blocks agents initial_state", "i8"),
    ("entities entity_capacity block_entities block_entity_capacity", "i8"),  # grown by the kernels
    # Kernels that are called by address, or 0, so that a mission compiles only those that it needs.
    ("interaction_kernel mob_ai_kernel merge_kernel", "i8"),
    ("step_callback", "i8"),  # a `tick.STEP_CALLBACK` record, or 0
    ("path_search hash_links", "i8"),  # scratch buffers, shared by the envs of a batch
    ("item_table block_table recipe_table recipe_count drop_template", "i8"),  # read-only
)
WORLD_STATE = define_record(
    ("pointers", _WORLD_POINTERS),
    ("agent_count", "i8"),
    ("active_agent_count", "i8"),  # agents whose episodes have not ended; the world stops ticking at 0
    ("entity_count block_entity_count next_serial", "i8"),
    ("seed next_seed rng_state", "i8"),
    ("tick_count", "i8"),  # in this episode
    ("total_time", "i8"),  # includes the earlier missions in a reused world
    ("time", "i8"),  # since the first dawn
    ("maze_goal", "f8", 3),
    ("difficulty", "i2"),
    ("needs_reset", "?"),  # whether the next step starts the episode of `next_seed`
    ("resets_blocks", "?"),  # False if Python rebuilds the blocks for each seed
    ("is_raining has_daylight_cycle has_natural_regeneration has_tile_drops has_mob_loot", "?"),
)

_AGENT_POINTERS = define_record(
    ("world rules rule_states", "i8"),
    ("visits visit_capacity", "i8"),  # grown by the kernels
)
AGENT_STATE = define_record(
    ("pointers", _AGENT_POINTERS),
    ("entity", ENTITY),
    # Controls and movement.
    ("controls", "f4", CONTROL_COUNT),
    ("pressed_keys", "i8"),  # a bit for each control that was pressed since the last tick
    ("smoothed_move", "f8"),  # approaches the value of AXIS_MOVE
    ("turn_speed", "f8"),  # degrees per tick
    ("previous_x previous_z", "f8"),
    ("game_mode move_ramp_ticks sprint_tap_ticks fly_tap_ticks", "i2"),
    ("auto_fall auto_jump", "?"),
    ("has_moved_discretely", "?"),  # since the last tick
    ("is_command_handled", "?"),  # the result of the latest command
    # Rewards and termination. A slot is an index into the agent's sorted reward dimensions.
    ("ending", "u1"),  # the bits of `mission_xml.ending`, or 0 while the agent is active
    ("is_quitting", "?"),  # whether a quit rule has fired
    ("end_reward_slot", "i2"),  # -1 without RewardForMissionEnd
    ("reward_mask pending_reward_mask", "u2"),  # a bit for each slot that has a value, even one of 0
    ("first_rule", "i4", TRIGGER_COUNT + 1),  # the index at which each trigger's rules start
    ("pending_rewards", "f4", MAX_REWARD_DIMENSIONS),  # since the last tick
    ("rewards", "f8", MAX_REWARD_DIMENSIONS),  # of the latest step
    ("fired_quit_rules", "i4", QUIT_HANDLER_COUNT),  # per handler: its fired rule's index plus 1, or 0
    ("visit_count", "i8"),
    # Health and hunger.
    ("food", "i8"),
    ("saturation exhaustion max_health", "f8"),
    ("food_ticks", "i2"),
    ("damage_cause attacker_code", "i2"),  # `damage_cause` is cleared on each tick
    ("damage_amount", "f4"),
    # Statistics. Damage is in tenths of a health point.
    ("time_alive damage_taken damage_dealt kill_count travelled_cm", "i8"),
    ("distances_cm", "i8", len(DISTANCE_KINDS)),
    # Navigation. The compass angle is in revolutions, and the yaw delta is in half revolutions.
    ("subgoals subgoal_count subgoal_index", "i8"),  # `subgoals` is an address
    ("subgoal_yaw_delta", "f8"),
    ("compass_x compass_y compass_z compass_angle compass_velocity", "f8"),
    ("has_compass", "?"),
    # Inventory and interaction.
    ("selected_slot attack_charge_ticks eat_ticks dig_cooldown miss_cooldown use_cooldown", "i2"),
    ("inventory", ITEM_STACK, INVENTORY_SLOT_COUNT),
    ("dig_position", "i4", 3),
    ("dig_progress dig_speed_multiplier", "f8"),
    ("fuel_ticks", "i8"),  # left over from the last smelting
    # Scratch fields, which are written before each use. They must come last, because a reset skips them.
    ("ray_hit", RAY_HIT),
    ("interaction", COMMAND),  # the argument of the interaction kernel
)

ENTITY_BYTES = ENTITY.itemsize

# Each returns record `index` of the array at `address`.
get_world_state = create_record_getter(WORLD_STATE)
get_agent_state = create_record_getter(AGENT_STATE)
get_entity = create_record_getter(ENTITY)
get_rule = create_record_getter(RULE)
get_rule_state = create_record_getter(RULE_STATE)
get_subgoal = create_record_getter(SUBGOAL)


def allocate_states(
    allocator: Allocator, env_count: int, agent_count: int, has_heap: bool = False
) -> tuple[NDArray[np.void], NDArray[np.void]]:
    """Return zeroed `worlds[env]` and `agents[env, agent]` arrays that point to each other.

    Pass `has_heap` for states that are stepped, so that the arrays that the kernels grow are freed with them.
    """
    world_heap_fields = ["pointers.entities", "pointers.block_entities"] if has_heap else []
    agent_heap_fields = ["pointers.visits"] if has_heap else []
    worlds = allocator.allocate_records(env_count, WORLD_STATE, world_heap_fields)
    agents = allocator.allocate_records((env_count, agent_count), AGENT_STATE, agent_heap_fields)
    worlds["agent_count"] = agent_count
    allocator.store_row_addresses(worlds["pointers"], "agents", agents)
    allocator.store_row_addresses(agents["pointers"].T, "world", worlds)
    return worlds, agents


@routine
def resolve_entity(world: Record, entity_index: int) -> Record:
    """Return any entity of `world`, including a player.

    Indices from 0 refer to the entity array, and `-1 - agent_index` refers to that agent's player, so
    `range(-world.agent_count, world.entity_count)` covers all entities. Players are stored in their agents'
    records because the entity array is compacted and reallocated.
    """
    if entity_index < 0:
        return get_agent_state(world.pointers.agents, -1 - entity_index).entity
    return get_entity(world.pointers.entities, entity_index)


@routine
def next_random_float(world: Record) -> float:
    """Advance the world's random number generator, and return a uniform value in [0, 1)."""
    world.rng_state = hash_int64(world.rng_state)
    return float(world.rng_state >> 11 & 2**53 - 1) / 2**53
