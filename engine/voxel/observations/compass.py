"""ObservationFromCompass, which has different keys in Malmo and in MineRL."""

import math
from typing import Any

import numpy as np

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import MAIN_SLOT_COUNT, OFF_HAND_SLOT
from blockstep.engine.voxel.content.items import ITEM_IDS
from blockstep.engine.voxel.observations.json_values import to_java_float


def get_rounded_position(player: Record) -> list[int]:
    """Return the player's block position as the client computes it, by rounding instead of flooring."""
    return [math.floor(player[axis] + 0.5) for axis in "xyz"]


def observe_malmo_compass(agent: Record) -> dict[str, Any]:
    if not _find_compass_slots(agent):
        return {"set": False}
    player = agent["entity"]
    target_x, target_y, target_z = _get_target(agent)
    x, y, z = get_rounded_position(player)
    dx, dy, dz = target_x - x, target_y - y, target_z - z
    offset = (math.degrees(math.atan2(-dz, -dx)) + 180 - float(player["yaw"])) % 360
    return {
        "set": True,
        "relative-x": dx,
        "relative-y": dy,
        "relative-z": dz,
        "compass-x": target_x,
        "compass-y": target_y,
        "compass-z": target_z,
        "offset": offset,
        "normalized-offset": offset - 180,
        "distance": math.hypot(dx, dy, dz),
    }


def observe_minerl_compass(agent: Record) -> dict[str, Any]:
    slots = _find_compass_slots(agent)
    # MineRL's slot counter advances only on compasses, so N of them count as slots 0 to N - 1.
    compass_count = sum(slot < MAIN_SLOT_COUNT for slot in slots)
    is_in_main_hand = int(agent["selected_slot"]) < compass_count
    is_in_off_hand = OFF_HAND_SLOT in slots
    return {
        "compassAngle": to_java_float(agent["compass_angle"] * 360),
        "hasCompass": bool(slots),
        "hasHotbarCompass": compass_count > 0,
        "hasActiveCompass": is_in_main_hand or is_in_off_hand,
        "hasMainHandCompass": is_in_main_hand,
        "hasOffHandCompass": is_in_off_hand,
        "distanceToCompassTarget": math.dist(get_rounded_position(agent["entity"]), _get_target(agent)),
    }


def _find_compass_slots(agent: Record) -> list[int]:
    return np.flatnonzero(agent["inventory"]["code"] >> 4 == ITEM_IDS["compass"]).tolist()


def _get_target(agent: Record) -> list[int]:
    return [int(agent[f"compass_{axis}"]) for axis in "xyz"]
