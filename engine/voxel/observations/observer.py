"""The JSON of the observation handlers, with Malmo 0.37's keys, or MineRL 0.4's for its own handlers."""

import math
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import (
    ARMOUR_SLOT_NAMES,
    CREATIVE,
    DAMAGE_HOT_FLOOR,
    DAMAGE_IN_FIRE,
    DAMAGE_LAVA,
    DAMAGE_MOB,
    DAMAGE_NAMES,
    DAMAGE_ON_FIRE,
    DROP,
    HOTBAR_SLOT_COUNT,
    MAIN_SLOT_COUNT,
    NON_LIVING,
    OFF_HAND_SLOT,
    PLAYER,
    REMOVED,
)
from blockstep.engine.voxel.content.blocks import BLOCK_NAMES, describe_block
from blockstep.engine.voxel.content.items import ITEM_NAMES, describe_item, get_item_table
from blockstep.engine.voxel.content.mobs import ENTITY_NAMES
from blockstep.engine.voxel.entities.block_entities import find_or_add_block_entity, get_ender_chest_position
from blockstep.engine.voxel.entities.raycast import cast_observation_ray, read_grid
from blockstep.engine.voxel.observations import compass
from blockstep.engine.voxel.observations.json_values import describe_item_variant, to_java_float
from blockstep.engine.voxel.player.interaction import BLOCK_REACH, CREATIVE_REACH, ENTITY_REACH
from blockstep.engine.voxel.simulation import SimulationBatch
from blockstep.engine.voxel.state import NO_ENTITY
from blockstep.mission_xml.elements import observations as handlers
from blockstep.mission_xml.limits import CHEST_SLOT_COUNT
from blockstep.mission_xml.pose import Pose

JsonObject = dict[str, Any]

PLAYER_INVENTORY = "inventory"  # the name of the player's own inventory
_CREATIVE_ENTITY_REACH = 6  # blocks, for LineOfSight's `inRange`
_BLOCK_NAMES = np.array(BLOCK_NAMES, object)
_FIRE_DAMAGE_CAUSES = (DAMAGE_LAVA, DAMAGE_IN_FIRE, DAMAGE_HOT_FLOOR, DAMAGE_ON_FIRE)
# The inventory name and the slot count of a container, by the suffix of its block name. The first match wins.
_CONTAINER_TYPES = {
    "ender_chest": ("enderchest", CHEST_SLOT_COUNT),
    "chest": ("chest", CHEST_SLOT_COUNT),
    "shulker_box": ("shulkerBox", CHEST_SLOT_COUNT),
    "dispenser": ("dispenser", 9),
    "dropper": ("dropper", 9),
    "hopper": ("hopper", 5),
}


class ItemStack(NamedTuple):
    """The contents of an inventory slot. `max_damage` is 0 for an item without durability."""

    type: str
    metadata: int
    quantity: int
    damage: int
    max_damage: int


def get_grid_bounds(grid: handlers.Grid) -> NDArray[np.float64]:
    """Return the `bounds` argument of `raycast.scan_grid` for `grid`."""
    corners = [int(getattr(corner, axis)) for corner in (grid.min, grid.max) for axis in "xyz"]
    return np.array([*corners, not grid.absolute_coords], np.float64)


class ObservationBuilder:
    """Builds the observations of one agent in one env. Observing does not affect the simulation.

    Attributes:
        world: The env's `WORLD_STATE` record.
        agent: The agent's `AGENT_STATE` record.
        player: The agent's `ENTITY` record.
        custom_names: The CustomName tags of entities, by serial number.
    """

    def __init__(self, batch: SimulationBatch, env_index: int, agent_index: int = 0) -> None:
        self._batch = batch
        self._env_index = env_index
        self._agent_index = agent_index
        self._section = batch.mission.agents[agent_index]
        self.world: Record = batch.worlds[env_index]
        self.agent: Record = batch.agents[env_index, agent_index]
        self.player: Record = self.agent["entity"]
        self.custom_names: dict[int, str] = {}

    @property
    def pose(self) -> Pose:
        return Pose(*(float(self.player[field]) for field in Pose._fields))

    @property
    def entities(self) -> NDArray[np.void]:
        """A view of the env's entities, except for the players."""
        return self._batch.get_entities(self._env_index)

    def observe(self) -> JsonObject:
        """Return the merged JSON of the agent's observation handlers."""
        observation = self._observe_subgoal()
        for handler in self._section.handlers:
            match handler:
                case handlers.ObservationFromFullStats():
                    observation |= self.get_stats()
                case handlers.ObservationFromGrid():
                    observation |= {grid.name: self._observe_grid(grid) for grid in handler.grids}
                case handlers.ObservationFromNearbyEntities():
                    for entity_range in handler.ranges:
                        if self.world["tick_count"] % max(entity_range.update_frequency, 1) == 0:
                            observation[entity_range.name] = self._observe_nearby_entities(entity_range)
                case handlers.ObservationFromRay():
                    observation |= self._observe_line_of_sight()
                case handlers.ObservationFromFullInventory():
                    observation |= self._observe_inventories(handler.flat)
                case handlers.ObservationFromHotBar():
                    observation |= self._flatten_slots("Hotbar_", self.agent["inventory"][:HOTBAR_SLOT_COUNT])
                case handlers.ObservationFromDistance():
                    for marker in handler.markers:
                        distance = math.dist(self.pose[:3], (marker.x, marker.y, marker.z))
                        observation[f"distanceFrom{marker.name}"] = to_java_float(distance)
                case handlers.ObservationFromDiscreteCell():
                    x, _, z = compass.get_rounded_position(self.player)
                    observation["cell"] = f"({x},{z})"
                case handlers.ObservationFromCompass() if self._batch.is_minerl:
                    observation |= compass.observe_minerl_compass(self.agent)
                case handlers.ObservationFromCompass():
                    observation |= compass.observe_malmo_compass(self.agent)
                case handlers.ObservationFromDamage():
                    observation |= self._observe_damage()
                case handlers.ObservationFromEquippedItem():
                    observation["equipped_items"] = self._observe_equipment()
        return observation

    def get_entity_name(self, entity: Record) -> str:
        """Return a drop's item name, a player's name, or a mob's custom name or type."""
        if entity["kind"] == DROP:
            return ITEM_NAMES[entity["code"] >> 4]
        if entity["kind"] == PLAYER:
            return self._batch.mission.agents[int(entity["agent_index"])].name
        return self.custom_names.get(int(entity["serial"])) or ENTITY_NAMES[entity["code"]]

    def get_inventory(self) -> list[ItemStack]:
        """Return the stack in each inventory slot."""
        durabilities = get_item_table()["durability"]
        return [
            ItemStack(ITEM_NAMES[code >> 4], code & 15, count, damage, int(durabilities[code >> 4]))
            for code, count, damage in self.agent["inventory"].tolist()
        ]

    def get_stats(self) -> JsonObject:
        """Return the JSON of ObservationFromFullStats."""
        agent = self.agent
        player = self.player
        x, y, z, yaw, pitch = self.pose
        return {
            "DistanceTravelled": int(agent["travelled_cm"]),
            "TimeAlive": int(agent["time_alive"]),
            "MobsKilled": int(agent["kill_count"]),
            "PlayersKilled": 0,
            "DamageTaken": int(agent["damage_taken"]),
            "DamageDealt": int(agent["damage_dealt"]),
            "Life": to_java_float(player["health"]),
            "Score": 0,
            "Food": int(agent["food"]),
            "XP": 0,
            "IsAlive": bool(player["health"] > 0),
            "Air": int(player["air"]),
            "Name": self._section.name,
            "XPos": x,
            "YPos": y,
            "ZPos": z,
            "Pitch": to_java_float(pitch),
            "Yaw": to_java_float(math.fmod(yaw, 360)),
            "WorldTime": int(self.world["time"]),
            "TotalTime": int(self.world["total_time"]),
        }

    def get_accessible_inventories(self) -> dict[str, NDArray[np.void]]:
        """Return writable views, by name, of the player's slots and of a targeted container in reach."""
        inventories = {PLAYER_INVENTORY: self.agent["inventory"]}
        hit = self._cast_ray()
        block_name = BLOCK_NAMES[hit["block"] >> 4]
        suffix = next(filter(block_name.endswith, _CONTAINER_TYPES), None)
        if suffix is None or hit["distance"] > self._get_block_reach():
            return inventories
        position = int(hit["x"]), int(hit["y"]), int(hit["z"])
        if block_name == "ender_chest":
            position = get_ender_chest_position(self._agent_index)
        index = find_or_add_block_entity(self._batch.worlds, self._env_index, *position)
        name, slot_count = _CONTAINER_TYPES[suffix]
        inventories[name] = self._batch.get_block_entities(self._env_index)["slots"][index, :slot_count]
        return inventories

    def _cast_ray(self) -> Record:
        cast_observation_ray(self._batch.worlds, self._env_index, self._agent_index)
        return self.agent["ray_hit"]

    def _get_block_reach(self) -> float:
        return CREATIVE_REACH if self.agent["game_mode"] == CREATIVE else BLOCK_REACH

    def _observe_grid(self, grid: handlers.Grid) -> list[str]:
        bounds = get_grid_bounds(grid)
        block_ids = np.zeros(int(np.maximum(bounds[3:6] - bounds[:3] + 1, 0).prod()))
        read_grid(self._batch.worlds, self._env_index, self._agent_index, bounds, block_ids)
        return list(_BLOCK_NAMES[block_ids.astype(int)])

    def _observe_nearby_entities(self, entity_range: handlers.Range) -> list[JsonObject]:
        half_extents = {"x": entity_range.xrange, "y": entity_range.yrange, "z": entity_range.zrange}
        entities = self.entities
        is_nearby = entities["kind"] != REMOVED
        for axis, half_extent in half_extents.items():
            is_nearby &= np.abs(entities[axis] - self.player[axis]) < half_extent
        players = [self.player] if min(half_extents.values()) > 0 else []
        return [self._describe_entity(entity) for entity in (*players, *entities[is_nearby])]

    def _describe_entity(self, entity: Record) -> JsonObject:
        description: JsonObject = {field: float(entity[field]) for field in Pose._fields}
        description["id"] = str(
            UUID(int=int(self.world["seed"]) << 64 | int(entity["serial"]) % 2**32, version=4)
        )
        description |= {f"motion{axis.upper()}": float(entity[f"v{axis}"]) for axis in "xyz"}
        if entity["kind"] == DROP:
            description |= describe_item_variant(int(entity["code"]), variant_key="variation")
            description["quantity"] = int(entity["count"])
        elif entity["kind"] != NON_LIVING:
            description["life"] = to_java_float(entity["health"])
        description["name"] = self.get_entity_name(entity)
        return description

    def _observe_line_of_sight(self) -> JsonObject:
        hit = self._cast_ray()
        entity_index = int(hit["entity_index"])
        if entity_index != NO_ENTITY:
            players = self._batch.agents[self._env_index]["entity"]
            entity = self.entities[entity_index] if entity_index >= 0 else players[-1 - entity_index]
            reach = _CREATIVE_ENTITY_REACH if self.agent["game_mode"] == CREATIVE else ENTITY_REACH
            target: JsonObject = {field: float(entity[field]) for field in Pose._fields}
            target["type"] = self.get_entity_name(entity)
            target["hitType"] = "item" if entity["kind"] == DROP else "entity"
            if entity["kind"] == DROP:
                target |= describe_item_variant(int(entity["code"]))
                target["stackSize"] = int(entity["count"])
        elif hit["block"]:
            reach = self._get_block_reach()
            x, y, z = hit["point"].round(12).tolist()
            target = {"hitType": "block", "x": x, "y": y, "z": z, **describe_block(int(hit["block"]))}
            if "half" in target:
                target["prop_half"] = target.pop("half")
        else:
            return {}
        distance = float(hit["distance"])
        return {"LineOfSight": target | {"inRange": distance <= reach, "distance": distance}}

    def _observe_inventories(self, is_flat: bool) -> JsonObject:
        inventories = self.get_accessible_inventories()
        observation: JsonObject = {}
        if is_flat:
            for name, slots in inventories.items():
                prefix = "InventorySlot_" if name == PLAYER_INVENTORY else f"container.{name}Slot_"
                observation |= self._flatten_slots(prefix, slots)
        else:
            observation["inventory"] = [
                describe_item(code) | {"index": index, "quantity": count, "inventory": name}
                for name, slots in inventories.items()
                for index, (code, count, _) in enumerate(slots.tolist())
                if count
            ]
        sizes = [{"name": name, "size": len(slots)} for name, slots in inventories.items()]
        return observation | {
            "inventoriesAvailable": sizes,
            "currentItemIndex": int(self.agent["selected_slot"]),
        }

    def _flatten_slots(self, prefix: str, slots: NDArray[np.void]) -> JsonObject:
        observation: JsonObject = {}
        for index, (code, count, _) in enumerate(slots.tolist()):
            observation[f"{prefix}{index}_size"] = count
            if not self._batch.is_minerl:  # MineRL has no `_colour` or `_variant` keys
                for key, value in describe_item_variant(code).items():
                    observation[f"{prefix}{index}_{key}"] = value
            observation[f"{prefix}{index}_item"] = ITEM_NAMES[code >> 4]
        return observation

    def _observe_equipment(self) -> JsonObject:
        slots = {"mainhand": self.agent["selected_slot"], "offhand": OFF_HAND_SLOT}
        slots |= {name: slot for slot, name in enumerate(ARMOUR_SLOT_NAMES, MAIN_SLOT_COUNT)}
        stacks = self.get_inventory()
        return {name: _describe_equipped_stack(stacks[slot]) for name, slot in slots.items()}

    def _observe_subgoal(self) -> JsonObject:
        if self.agent["subgoal_index"] >= self.agent["subgoal_count"]:
            return {}
        subgoals = self._batch.get_subgoals(self._env_index, self._agent_index)
        assert subgoals
        point = subgoals.points[self.agent["subgoal_index"]]
        next_subgoal = {"XPos": point.x, "YPos": point.y, "ZPos": point.z, "description": point.description}
        return {"yawDelta": float(self.agent["subgoal_yaw_delta"]), "nextSubgoal": next_subgoal}

    def _observe_damage(self) -> JsonObject:
        source: JsonObject = {}
        if cause := int(self.agent["damage_cause"]):
            source = {
                "damage_amount": to_java_float(self.agent["damage_amount"]),
                "damage_type": DAMAGE_NAMES[cause],
                "is_fire_damage": cause in _FIRE_DAMAGE_CAUSES,
                "is_unblockable": cause > DAMAGE_HOT_FLOOR,
            }
            if cause == DAMAGE_MOB:
                source["damage_entity"] = ENTITY_NAMES[self.agent["attacker_code"]]
        is_dead = bool(self.player["health"] <= 0)
        return {"is_dead": is_dead, "living_death_event_fired": is_dead, "damage_source": source}


def _describe_equipped_stack(stack: ItemStack) -> JsonObject:
    if not stack.quantity:
        return {}
    return {
        "type": stack.type,
        "metadata": stack.metadata,
        "quantity": stack.quantity,
        "currentDamage": stack.damage if stack.max_damage else -1,
        "maxDamage": stack.max_damage or -1,
    }
