"""Minecraft 1.11's target selectors, such as `@p` and `@e[type=pig,c=1]`."""

import math
from random import Random

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import DROP, REMOVED
from blockstep.engine.voxel.content.mobs import ENTITY_NAMES
from blockstep.engine.voxel.observations.observer import ObservationBuilder
from blockstep.engine.voxel.player.commands import parse_float

# Keys are Minecraft 1.11's entity ids without underscores. Some differ from Malmo's names.
_ENTITY_NAMES_BY_ID = {name.lower(): name for name in ENTITY_NAMES} | {
    "zombiepigman": "PigZombie",
    "magmacube": "LavaSlime",
    "wither": "WitherBoss",
    "mooshroom": "MushroomCow",
    "ocelot": "Ozelot",
    "minecart": "MinecartRideable",
    "tnt": "PrimedTnt",
}


def parse_entity_type(entity_id: str) -> str:
    """Return the name in `ENTITY_NAMES` for a Minecraft entity id. Raise KeyError if there is none."""
    return _ENTITY_NAMES_BY_ID[entity_id.lower().removeprefix("minecraft:").replace("_", "")]


def select_entities(selector: str, observer: ObservationBuilder, rng: Random) -> list[Record]:
    """Return writable records of the entities that match `selector`, which may also be the player's name.

    The result is ordered by distance or, for `@r`, at random. A malformed selector raises ValueError or
    LookupError.
    """
    player = observer.player
    if not selector.startswith("@"):
        return [player] if selector == observer.get_entity_name(player) else []
    filters = dict(pair.split("=") for pair in selector[2:].strip("[]").split(",") if pair)
    origin = {axis: parse_float(filters[axis]) if axis in filters else player[axis] for axis in "xyz"}

    def get_distance(entity: Record) -> float:
        return math.dist(origin.values(), [entity[axis] for axis in "xyz"])

    def matches_filter(entity: Record, key: str, value: str) -> bool:
        if value.startswith("!"):
            return not matches_filter(entity, key, value[1:])
        match key:
            case "type":
                entity_type = "Item" if entity["kind"] == DROP else ENTITY_NAMES[entity["code"]]
                return parse_entity_type(value) == entity_type
            case "name":
                return observer.get_entity_name(entity) == value
            case "r":
                return get_distance(entity) <= parse_float(value)
            case "rm":
                return get_distance(entity) >= parse_float(value)
            case "dx" | "dy" | "dz":
                axis = key[1]
                offset = entity[axis] - math.floor(origin[axis])
                return bool(min(0, int(value)) <= offset < max(0, int(value)) + 1)
        return key in ("x", "y", "z", "c")

    is_random = selector[1] == "r"
    candidates = [player]
    if selector[1] == "e" or (is_random and "type" in filters):
        candidates += [entity for entity in observer.entities if entity["kind"] != REMOVED]
    matches = [
        entity for entity in candidates if all(matches_filter(entity, *pair) for pair in filters.items())
    ]
    # A negative count selects the furthest entities, and 0 selects all.
    count = int(filters.get("c", 1 if is_random else 0))
    matches.sort(key=(lambda _: rng.random()) if is_random else get_distance, reverse=count < 0)
    return matches[: abs(count) or None]
