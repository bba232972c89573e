"""Conversion of a mission's settings, entities and containers into the initial state of an episode."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import GAME_MODES, HARD, NORMAL, TICK_MS
from blockstep.engine.voxel.content.items import get_item_code
from blockstep.engine.voxel.content.mobs import get_entity_template
from blockstep.engine.voxel.entities.block_entities import get_ender_chest_position
from blockstep.engine.voxel.entities.health import MAX_FOOD
from blockstep.engine.voxel.entities.physics import GRAVITY, VERTICAL_DRAG
from blockstep.engine.voxel.player.interaction import MAX_ATTACK_CHARGE_TICKS
from blockstep.engine.voxel.rules.table import RuleTable
from blockstep.engine.voxel.state import BLOCK_ENTITY, ENTITY
from blockstep.engine.voxel.world.scene import Scene, Spawn
from blockstep.mission_xml.elements.commands import ContinuousMovementCommands, DiscreteMovementCommands
from blockstep.mission_xml.elements.observations import ObservationFromCompass
from blockstep.mission_xml.elements.world import DrawItem
from blockstep.mission_xml.model import AgentSection, Mission, Placement

Handler = TypeVar("Handler")

DEFAULT_HEALTH = 20
MAX_STACK_SIZE = 64
_DEFAULT_PLACEMENT = Placement(x=0, y=0, z=0)


def find_handler(section: AgentSection, handler_type: type[Handler]) -> Handler | None:
    return next((handler for handler in section.handlers if isinstance(handler, handler_type)), None)


def initialise_worlds(worlds: NDArray[np.void], mission: Mission, uses_minerl: bool) -> None:
    """Set the fields of the `WORLD_STATE` records `worlds` that do not depend on the seed."""
    conditions = mission.server.initial_conditions
    time = conditions.time
    worlds["difficulty"] = HARD if uses_minerl else NORMAL
    worlds["time"] = (time and time.start_time) or 0
    worlds["has_daylight_cycle"] = not time or time.allow_passage_of_time
    worlds["is_raining"] = conditions.weather in ("rain", "thunder")
    worlds["has_natural_regeneration"] = worlds["has_tile_drops"] = worlds["has_mob_loot"] = True


def initialise_agents(
    agents: NDArray[np.void], agent_index: int, section: AgentSection, rule_table: RuleTable
) -> None:
    """Set the fields that do not depend on the seed in `agents`, which is one agent's record in each env."""
    start = section.start
    health, food = start.starting_health, start.starting_food
    agents["first_rule"] = rule_table.first_rule
    agents["end_reward_slot"] = rule_table.end_reward_slot
    agents["game_mode"] = GAME_MODES.index(section.mode.lower())
    agents["max_health"] = health.max_health if health else DEFAULT_HEALTH
    agents["food"] = food.food if food else MAX_FOOD
    agents["saturation"] = food.food_saturation if food and food.food_saturation is not None else MAX_FOOD
    agents["dig_speed_multiplier"] = start.break_speed_multiplier
    agents["attack_charge_ticks"] = MAX_ATTACK_CHARGE_TICKS
    agents["has_compass"] = find_handler(section, ObservationFromCompass) is not None
    if continuous := find_handler(section, ContinuousMovementCommands):
        agents["turn_speed"] = continuous.turn_speed_degs * TICK_MS / 1000
    if discrete := find_handler(section, DiscreteMovementCommands):
        agents["auto_fall"] = discrete.auto_fall
        agents["auto_jump"] = discrete.auto_jump
    for item in start.inventory or ():
        if item.type != "air":
            code = get_item_code(item.type, item.variant, item.colour) | item.metadata
            agents["inventory"][:, item.slot] = code, item.quantity, 0

    placement = start.placement or _DEFAULT_PLACEMENT
    players = agents["entity"]
    players[:] = get_entity_template("Player")
    players["agent_index"] = agent_index
    players["serial"] = -agent_index  # other entities count up from 1
    players["health"] = (health and health.health) or agents["max_health"]
    players["yaw"], players["pitch"] = placement.yaw, placement.pitch
    players["on_ground"] = True
    players["vy"] = -GRAVITY * VERTICAL_DRAG  # the velocity of a standing player between two ticks


def place_agent(agent: Record, section: AgentSection, scene: Scene) -> None:
    """Set the start position and the compass target of an `AGENT_STATE` record."""
    placement = section.start.placement or _DEFAULT_PLACEMENT
    position = scene.start or (placement.x, placement.y, placement.z)
    player = agent["entity"]
    player["x"], player["y"], player["z"] = position
    agent["previous_x"], _, agent["previous_z"] = position
    agent["compass_x"], agent["compass_y"], agent["compass_z"] = scene.compass_target or np.floor(position)


def create_entities(spawns: Sequence[Spawn]) -> NDArray[np.void]:
    """Return an `ENTITY` array of the drawn mobs and items, with serial numbers from 1."""
    entities = np.array([_create_entity(spawn)[0] for spawn in spawns], ENTITY)
    entities["serial"] = np.arange(len(entities)) + 1
    return entities


def create_block_entities(
    mission: Mission, scene: Scene, inherited: Iterable[Record] = ()
) -> NDArray[np.void]:
    """Return a `BLOCK_ENTITY` array of the drawn containers and the agents' ender chests.

    The `inherited` records are included, except where the mission sets the contents at the same position.
    """
    items_by_position: dict[tuple[int, int, int], dict[int, Any]] = {
        (container.x, container.y, container.z): dict(enumerate(container.objects))
        for container in scene.containers
    }
    for agent_index, section in enumerate(mission.agents):
        if (ender_items := section.start.ender_box_inventory) is not None:
            items_by_position[get_ender_chest_position(agent_index)] = {
                item.slot: item for item in ender_items
            }

    inherited_records = [
        record for record in inherited if (record["x"], record["y"], record["z"]) not in items_by_position
    ]
    block_entities = np.zeros(len(items_by_position) + len(inherited_records), BLOCK_ENTITY)
    for record, (position, items) in zip(block_entities, items_by_position.items(), strict=False):
        record["x"], record["y"], record["z"] = position
        for slot, item in items.items():
            if item.quantity > 0:
                code = get_item_code(item.type, item.variant, item.colour)
                record["slots"][slot] = code, min(item.quantity, MAX_STACK_SIZE), 0
    block_entities[len(items_by_position) :] = inherited_records
    return block_entities


def _create_entity(spawn: Spawn) -> Record:
    element = spawn.element
    entity = get_entity_template("Item" if isinstance(element, DrawItem) else element.type).copy()
    entity["x"], entity["y"], entity["z"] = spawn.position
    if isinstance(element, DrawItem):  # it has no pickup delay, because it is drawn before the agent spawns
        entity["code"] = get_item_code(element.type, element.variant, element.colour)
        entity["count"] = 1
    else:
        entity["yaw"], entity["pitch"] = element.yaw, element.pitch
        entity["vx"], entity["vy"], entity["vz"] = element.x_vel, element.y_vel, element.z_vel
    return entity
