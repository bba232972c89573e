"""Conversion of observations between Malmo 0.37's keys and those of MineRL 0.4 and 1.0."""

import json
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from blockstep.bridge.drivers.minerl.inventory_0_4 import (
    INVENTORY_SLOT_COUNT_0_4,
    PLAYER_INVENTORY,
    convert_inventory_to_0_4,
    convert_stacks_from_0_4,
    decode_metadata,
    encode_metadata,
    is_carried,
    resize_player_inventory,
)
from blockstep.engine.voxel.constants import INVENTORY_SLOT_COUNT, MAIN_SLOT_COUNT
from blockstep.engine.voxel.content.items import ITEM_IDS, describe_item, get_item_code
from blockstep.engine.voxel.observations.observer import JsonObject

# Each of these tables maps Malmo's key to MineRL's.
_POSE_KEYS = {"XPos": "xpos", "YPos": "ypos", "ZPos": "zpos", "Pitch": "pitch", "Yaw": "yaw"}
_LIFE_KEYS = {key: key.lower() for key in ("Life", "Score", "Food", "XP", "Air", "Name")}
_LIFE_KEYS["IsAlive"] = "is_alive"
_TOTAL_KEYS = {
    "WorldTime": "world_time",
    "TotalTime": "total_time",
    "DistanceTravelled": "distance_travelled_cm",
}
_COUNTER_KEYS = {
    "TimeAlive": "time_since_death",
    "MobsKilled": "mob_kills",
    "PlayersKilled": "player_kills",
    "DamageTaken": "damage_taken",
    "DamageDealt": "damage_dealt",
}
# Malmo's DistanceTravelled is the sum of these. 0.4's `distance_travelled_cm` sums every kind of movement.
_MALMO_DISTANCES = ("walk_one_cm", "swim_one_cm", "dive_one_cm", "fall_one_cm")
_ITEM_ENTITY_0_4 = "Item"  # the name of every dropped item
_EMPTY_MAPPING: Mapping[Any, Any] = MappingProxyType({})
_STATS_0_4 = _POSE_KEYS | _LIFE_KEYS | _TOTAL_KEYS
_INVENTORY_KEYS = {"currentItemIndex": "current_item_index", "inventoriesAvailable": "inventories_available"}

# The engine has neither climate nor weather, so the emulator reports a clear day on the plains.
_CLIMATE = {
    "biome_temperature": 0.8,
    "sea_level": 63,
    "light_level": 15,
    "is_raining": False,
    "can_see_sky": True,
}
_CLIMATE_0_4 = _CLIMATE | {"biome_name": "Plains", "biome_id": 1, "biome_rainfall": 0.4}
_CLIMATE_0_4 |= {"sun_brightness": 1.0, "sky_light_level": 1.0}
_CLIMATE_1_0 = _CLIMATE | {"biome_name": "minecraft:plains", "biome_downfall": 0.4}
STAT_KEYS_0_4 = frozenset({*_STATS_0_4.values(), *_CLIMATE_0_4, "saturation", "stat", "achievement"})

BIOMES_1_0 = {1: "plains", 2: "desert", 3: "extreme_hills", 4: "forest", 5: "taiga", 21: "jungle"}  # by id

_WOODS = ("oak", "spruce", "birch", "jungle", "acacia", "dark_oak")
_SECOND_ID_WOODS = ("acacia", "dark_oak")  # Malmo names their logs and leaves `log2` and `leaves2`
# Minecraft 1.13 gave each variant its own name. This maps the new names of the items that survival play
# collects to Malmo's (type, variant).
ITEM_NAMES_1_0: dict[str, tuple[str, str | None]] = {
    **{
        f"{wood}_{part}": (
            f"{part}2" if part in ("log", "leaves") and wood in _SECOND_ID_WOODS else part,
            wood,
        )
        for wood in _WOODS
        for part in ("log", "leaves", "planks", "sapling")
    },
    **{stone: ("stone", stone) for stone in ("granite", "diorite", "andesite")},
    "grass_block": ("grass", None),
    "poppy": ("red_flower", "poppy"),
    "dandelion": ("yellow_flower", "dandelion"),
    "sugar_cane": ("reeds", None),
    "oak_fence": ("fence", None),
    "oak_door": ("wooden_door", None),
    "oak_boat": ("boat", None),
}


def pop_stats_0_4(info: JsonObject) -> JsonObject:
    """Remove the keys of ObservationFromFullStats from `info`, and return those that Malmo also has."""
    stats = _pop_as_malmo_keys(info, _STATS_0_4) | _pop_as_malmo_keys(info.get("stat", {}), _COUNTER_KEYS)
    if distances := [info["stat"][key] for key in _MALMO_DISTANCES if key in info.get("stat", ())]:
        stats["DistanceTravelled"] = sum(distances)
    for key in STAT_KEYS_0_4 & info.keys():
        del info[key]
    return stats


def convert_observation_from_0_4(info: JsonObject) -> JsonObject:
    """Convert `info` to Malmo's format in place, except for the statistics, and return it."""
    if "current_item_index" in info:
        info |= _pop_as_malmo_keys(info, _INVENTORY_KEYS)
        if "inventoriesAvailable" in info:
            info["inventoriesAvailable"] = resize_player_inventory(
                info["inventoriesAvailable"], INVENTORY_SLOT_COUNT
            )
        if "inventory" in info:
            info["inventory"] = convert_stacks_from_0_4(info["inventory"])
    for key in _find_entity_lists(info):
        info[key] = [_convert_entity_from_0_4(entity) for entity in info[key]]
    return info


def convert_observation_to_0_4(
    observation: JsonObject,
    saturation: float,
    distances_cm: Mapping[str, int] = _EMPTY_MAPPING,
    stored_stacks: Mapping[int, JsonObject] = _EMPTY_MAPPING,
) -> JsonObject:
    """Convert `observation` to 0.4's format in place. The other arguments supply the missing values."""
    for key in _find_entity_lists(observation):
        observation[key] = [_convert_entity_to_0_4(entity) for entity in observation[key]]
    if "XPos" in observation:
        by_movement = distances_cm or {"walk": observation["DistanceTravelled"]}
        distances = {f"{movement}_one_cm": distance for movement, distance in by_movement.items()}
        observation["DistanceTravelled"] = sum(distances.values())
        observation |= _pop_as_minerl_keys(observation, _STATS_0_4)
        observation["stat"] = _pop_as_minerl_keys(observation, _COUNTER_KEYS) | distances
        observation |= _CLIMATE_0_4 | {"saturation": saturation}
    if "currentItemIndex" in observation:
        inventories = resize_player_inventory(observation["inventoriesAvailable"], INVENTORY_SLOT_COUNT_0_4)
        observation["inventoriesAvailable"] = inventories
        observation |= _pop_as_minerl_keys(observation, _INVENTORY_KEYS)
    convert_inventory_to_0_4(observation, stored_stacks)
    return observation


def convert_observation_from_1_0(info: JsonObject) -> JsonObject:
    """Return `info` in Malmo's format. 1.0 reports no time, and omits empty slots from the indices."""
    observation = _pop_as_malmo_keys(info, _POSE_KEYS)
    observation |= _pop_as_malmo_keys(info.get("life_stats", {}), _LIFE_KEYS)
    if observation:
        observation |= dict.fromkeys(_COUNTER_KEYS, 0)
        observation |= _pop_as_malmo_keys(info.get("custom", {}), _COUNTER_KEYS)
    if "inventory" in info:
        observation["inventory"] = [
            _convert_stack_from_1_0(stack) | {"index": index, "inventory": PLAYER_INVENTORY}
            for index, stack in enumerate(info["inventory"])
        ]
    if "equipped_items" in info:
        equipment = info["equipped_items"].items()
        observation["equipped_items"] = {
            slot: _convert_stack_from_1_0(json.loads(stack)) for slot, stack in equipment
        }
    return observation


def convert_observation_to_1_0(observation: JsonObject, saturation: float) -> JsonObject:
    """Return `observation` in 1.0's format."""
    info: JsonObject = {}
    if "XPos" in observation:
        info = _pop_as_minerl_keys(observation, _POSE_KEYS) | _CLIMATE_1_0
        info["custom"] = _pop_as_minerl_keys(observation, _COUNTER_KEYS)
        info["life_stats"] = _pop_as_minerl_keys(observation, _LIFE_KEYS) | {"saturation": saturation}
    if "inventory" in observation:
        info["inventory"] = [
            {"type": get_item_name_1_0(stack["type"], stack.get("variant")), "quantity": stack["quantity"]}
            for stack in observation["inventory"]
            if is_carried(stack) and stack["index"] < MAIN_SLOT_COUNT
        ]
    if "equipped_items" in observation:
        equipment = observation["equipped_items"].items()
        info["equipped_items"] = {
            slot: json.dumps(_convert_equipment_to_1_0(stack)) for slot, stack in equipment
        }
    return info | {"isGuiOpen": False}


def get_item_name_1_0(item: str, variant: str | None = None) -> str:
    """Return Minecraft 1.16's name for Malmo's `item`. Without a `variant`, the first one is assumed."""
    if item == "stone" and not variant:  # plain stone kept its name
        return item
    for name, (malmo_item, malmo_variant) in ITEM_NAMES_1_0.items():
        if malmo_item == item and (not variant or malmo_variant == variant):
            return name
    return item


def _pop_as_malmo_keys(info: JsonObject, key_map: Mapping[str, str]) -> JsonObject:
    """Remove the MineRL keys of `key_map` from `info`, and return their values under Malmo's keys."""
    return {
        malmo_key: info.pop(minerl_key) for malmo_key, minerl_key in key_map.items() if minerl_key in info
    }


def _pop_as_minerl_keys(observation: JsonObject, key_map: Mapping[str, str]) -> JsonObject:
    return {
        minerl_key: observation.pop(malmo_key)
        for malmo_key, minerl_key in key_map.items()
        if malmo_key in observation
    }


def _find_entity_lists(observation: JsonObject) -> list[str]:
    """Return the keys of ObservationFromNearbyEntities. The mission names them, so match by structure."""
    return [
        key
        for key, value in observation.items()
        if type(value) is list and value and type(value[0]) is dict and "name" in value[0]
    ]


def _convert_entity_from_0_4(entity: JsonObject) -> JsonObject:
    if entity["name"] != _ITEM_ENTITY_0_4 or "metadata" not in entity:
        return entity
    entity = decode_metadata(entity)
    entity |= _pop_as_malmo_keys(entity, {"name": "type", "variation": "variant"})
    return entity


def _convert_entity_to_0_4(entity: JsonObject) -> JsonObject:
    if "quantity" not in entity:
        return entity
    entity = dict(entity)
    entity |= _pop_as_minerl_keys(entity, {"name": "type", "variation": "variant"})
    return encode_metadata(entity) | {"name": _ITEM_ENTITY_0_4}


def _convert_stack_from_1_0(stack: JsonObject) -> JsonObject:
    return {**stack, **_describe_1_0_item(stack["type"])}


@lru_cache(2048)
def _describe_1_0_item(name: str) -> Mapping[str, str]:
    item, variant = ITEM_NAMES_1_0.get(name, (name, None))
    return describe_item(get_item_code(item, variant)) if item in ITEM_IDS else {}


def _convert_equipment_to_1_0(stack: JsonObject) -> JsonObject:
    variant = decode_metadata(stack).get("variant") if stack else None
    return {
        "type": get_item_name_1_0(stack.get("type", "air"), variant),
        "maxDamage": max(stack.get("maxDamage", 0), 0),
        "damage": max(stack.get("currentDamage", 0), 0),
    }
