"""A mission's state observation: the concatenated one-hot encodings of a list of binned values."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.allocator import Allocator
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import DROP, HOTBAR_SLOT_COUNT, INVENTORY_SLOT_COUNT
from blockstep.engine.voxel.content.blocks import BLOCK_IDS
from blockstep.engine.voxel.content.items import ITEM_IDS
from blockstep.engine.voxel.content.mobs import ENTITY_NAMES
from blockstep.engine.voxel.entities.raycast import RAY_LENGTH
from blockstep.engine.voxel.observations import features
from blockstep.engine.voxel.observations.features import (
    BINNING,
    CATEGORICAL,
    CIRCULAR,
    FEATURE_LAYOUT,
    FIRST_MARKER,
    FIRST_MOB_TYPE,
    LINEAR,
    LOGARITHMIC,
)
from blockstep.engine.voxel.state import ENTITY, allocate_states
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.observations import ObservationFromDistance
from blockstep.mission_xml.model import Mission
from blockstep.tasks.mission.analysis import OVERFLOW_BASE
from blockstep.tasks.mission.compatibility import find_grid, find_range
from blockstep.tasks.mission.encoding import MAX_TYPE_NAMES, GridEncoding, StateEncoding

MAX_JOINT_CELLS = 1024  # the largest arena that has one feature per cell, besides one per row and per column
MAX_FEATURES = 1_000_000
OTHER_CATEGORY = 1  # any type that the encoding does not list; category 0 is air
FIRST_NAMED_CATEGORY = 2
UNKNOWN_TYPE = FIRST_MOB_TYPE - 1  # no block or item has this id
DISTANCE_UNIT = 3 / 7  # blocks; puts a logarithmic bin's edge at 3 blocks, the player's attack range
POSE_KEYS = {"x": "XPos", "y": "YPos", "z": "ZPos", "yaw": "Yaw", "pitch": "Pitch"}
EMPTY_RAY = {"type": "air", "hitType": "block", "distance": RAY_LENGTH}


class Binning(NamedTuple):
    """How one value is discretised into `bin_count` one-hot features."""

    value_index: int
    scale: int  # LINEAR, CIRCULAR, LOGARITHMIC or CATEGORICAL
    bin_count: int
    low: float = 0  # the lower edge of the first bin
    width: float = 1  # of the first bin


class ClientState:
    """The state records of one env, filled in from a client's observations instead of by the engine."""

    def __init__(self) -> None:
        self._allocator = Allocator()
        self.worlds, agents = allocate_states(self._allocator, env_count=1, agent_count=1)
        self.agent: Record = agents[0, 0]

    def set_entities(self, entities: NDArray[np.void]) -> None:
        self.worlds["entity_count"] = len(entities)
        self._allocator.store_address(self.worlds["pointers"], "entities", entities)


class StateEncoder:
    """The tables with which `compute_features` applies one state encoding to one mission.

    Attributes:
        layouts: An array of one FEATURE_LAYOUT record.
        regions: One row per marker (its position), then one per grid (its bounds and `is_relative`).
        binnings: One BINNING record per one-hot group.
        value_count: The number of values that the kernel measures before it bins them.
        feature_range: The indices of this encoder's features in the observation.
    """

    def __init__(self, encoding: StateEncoding, mission: Mission, first_feature: int) -> None:
        """`mission` must have every observation that `encoding` needs."""
        if len(encoding.type_names) > MAX_TYPE_NAMES:
            raise UsageError(
                f"The mission uses {len(encoding.type_names)} types of block, item and mob, but "
                f"--observe state supports at most {MAX_TYPE_NAMES}. Use fewer, or pass --observe pixels."
            )
        self._encoding = encoding
        self._grid_names = [
            grid.name for grid_encoding in encoding.grids if (grid := find_grid(mission, grid_encoding))
        ]
        self._entity_range = find_range(mission, encoding.entity_range) if encoding.entity_range else None

        # The values are: the fixed ones, the marker distances, the item counts by category, the grid cells.
        self._category_count = FIRST_NAMED_CATEGORY + len(encoding.type_names)
        self._first_item_count = FIRST_MARKER + len(encoding.marker_names)
        self._first_grid_cell = self._first_item_count + self._category_count
        self.value_count = self._first_grid_cell + sum(map(_count_grid_cells, encoding.grids))
        if self.value_count * self._category_count > MAX_FEATURES:
            raise UsageError(
                "The mission's grids are too large for --observe state. "
                "Reduce their size, or pass --observe pixels."
            )

        marker_positions = _iter_marker_positions(mission, encoding.marker_names)
        marker_rows = [[*position, 0, 0, 0, 0] for position in marker_positions]
        grid_rows = [[*grid.low, *grid.high, grid.is_relative] for grid in encoding.grids]
        self.regions = np.array(marker_rows + grid_rows, float).reshape(-1, 7)
        self.layouts = self._create_layouts()

        rows = []
        next_feature = first_feature
        binnings = (*self._iter_pose_binnings(), *self._iter_handler_binnings())
        for value_index, scale, bin_count, low, width in binnings:
            rows.append((low, 1 / width, value_index, scale, bin_count, next_feature))
            next_feature += bin_count
        self.binnings = np.array(rows, BINNING)
        self.feature_range = range(first_feature, next_feature)

    def load_observation(
        self, observation: Mapping[str, Any], state: ClientState, values: NDArray[np.float64]
    ) -> None:
        """Write a client's `observation` into `state` and `values`, where `compute_features` reads it."""
        agent = state.agent
        player = agent["entity"]
        for field, key in POSE_KEYS.items():
            player[field] = observation[key]
        player["health"] = observation["Life"]
        agent["food"] = observation["Food"]
        agent["selected_slot"] = observation.get("currentItemIndex", 0)
        agent["subgoal_yaw_delta"] = observation.get("yawDelta", 0)
        agent["subgoal_count"] = "yawDelta" in observation
        agent["compass_angle"] = observation.get("compassAngle", 0) / 360
        if self._encoding.has_inventory:
            agent["inventory"] = 0
            for slot, name, count in _iter_item_stacks(observation):
                agent["inventory"][slot] = ITEM_IDS.get(name, UNKNOWN_TYPE) << 4, count, 0

        ray = observation.get("LineOfSight", EMPTY_RAY)
        if ray["hitType"] == "block":
            values[features.RAY_OBJECT_TYPE] = BLOCK_IDS.get(ray["type"], UNKNOWN_TYPE)
        else:
            values[features.RAY_OBJECT_TYPE] = _get_entity_type(ray["type"])
        values[features.RAY_DISTANCE] = ray["distance"]
        block_names = [name for grid_name in self._grid_names for name in observation[grid_name]]
        values[self._first_grid_cell :] = [BLOCK_IDS.get(name, UNKNOWN_TYPE) for name in block_names]

        nearby_entries = observation[self._entity_range.name] if self._entity_range else []
        other_entries = [entry for entry in nearby_entries if entry["name"] != observation["Name"]]
        state.set_entities(_create_entities(other_entries))

    def _create_layouts(self) -> NDArray[np.void]:
        encoding = self._encoding
        layouts = np.zeros(1, FEATURE_LAYOUT)
        layout = layouts[0]
        layout["category_count"] = self._category_count
        layout["categories"][1:] = OTHER_CATEGORY
        for category, name in enumerate(encoding.type_names, FIRST_NAMED_CATEGORY):
            entity_type = _get_entity_type(name)
            layout["categories"][[entity_type, BLOCK_IDS.get(name, entity_type)]] = category
        layout["min_x"], layout["min_y"], layout["min_z"] = encoding.arena_origin
        layout["width"], layout["height"], layout["depth"] = encoding.arena_size
        layout["tracks_overflow"] = encoding.overflow_digits > 0
        layout["marker_count"] = len(encoding.marker_names)
        layout["grid_count"] = len(encoding.grids)
        layout["first_item_count"] = self._first_item_count
        layout["first_grid_cell"] = self._first_grid_cell
        layout["has_ray"] = encoding.has_ray
        layout["has_inventory"] = encoding.has_inventory
        if encoding.entity_range:
            layout["has_neighbours"] = True
            layout["reach_x"], layout["reach_y"], layout["reach_z"] = encoding.entity_range
        return layouts

    def _iter_pose_binnings(self) -> Iterator[Binning]:
        encoding = self._encoding
        min_x, min_y, min_z = encoding.arena_origin
        width, height, depth = encoding.arena_size
        if encoding.has_position:
            if width * depth <= MAX_JOINT_CELLS:
                yield Binning(features.CELL, LINEAR, width * depth)
            yield Binning(features.X, LINEAR, width, low=min_x)
            yield Binning(features.Z, LINEAR, depth, low=min_z)
            yield Binning(features.Y, LINEAR, height, low=min_y - 0.5)
            for index in (features.OVERFLOW_X, features.OVERFLOW_Y, features.OVERFLOW_Z):
                for digit in range(encoding.overflow_digits):
                    yield Binning(index, CIRCULAR, OVERFLOW_BASE, width=OVERFLOW_BASE**digit)

        yaw_step = 15 if encoding.is_continuous else 90  # degrees
        pitch_step = 15 if encoding.is_continuous else 45
        yield Binning(features.YAW, CIRCULAR, 360 // yaw_step, low=-yaw_step / 2, width=yaw_step)
        pitch_scale = CIRCULAR if encoding.wraps_pitch else LINEAR
        pitch_count = 360 // pitch_step if encoding.wraps_pitch else 180 // pitch_step + 1
        yield Binning(features.PITCH, pitch_scale, pitch_count, low=-90 - pitch_step / 2, width=pitch_step)

        yield Binning(features.VELOCITY_Y, LINEAR, 5, low=-0.375, width=0.15)
        if encoding.is_continuous:
            for index in (features.FRACTION_X, features.FRACTION_Z):
                yield Binning(index, LINEAR, 4, width=0.25)
            for index in (features.VELOCITY_X, features.VELOCITY_Z):
                yield Binning(index, LINEAR, 5, low=-0.25, width=0.1)
        for index in (features.LIFE, features.FOOD):
            yield Binning(index, LINEAR, 6, width=4)

    def _iter_handler_binnings(self) -> Iterator[Binning]:
        encoding = self._encoding
        if encoding.has_subgoals:
            yield Binning(features.SUBGOAL_YAW_DELTA, CIRCULAR, 24, low=-1 / 24, width=2 / 24)
        if encoding.has_compass:
            yield Binning(features.COMPASS_ANGLE, CIRCULAR, 24, low=-7.5, width=15)
        if encoding.has_ray:
            yield Binning(features.RAY_OBJECT_TYPE, CATEGORICAL, self._category_count)
            yield Binning(features.RAY_DISTANCE, LOGARITHMIC, 7, width=DISTANCE_UNIT)
        if encoding.entity_range:
            for index in range(features.FIRST_NEIGHBOUR, FIRST_MARKER, features.VALUES_PER_NEIGHBOUR):
                yield Binning(index, CATEGORICAL, self._category_count)
                yield Binning(index + 1, CIRCULAR, 16, low=-11.25, width=22.5)
                yield Binning(index + 2, LOGARITHMIC, 7, width=DISTANCE_UNIT)
        for index in range(FIRST_MARKER, self._first_item_count):
            yield Binning(index, LOGARITHMIC, 8, width=0.5)
        if encoding.has_inventory:
            yield Binning(features.SELECTED_SLOT, LINEAR, HOTBAR_SLOT_COUNT)
            for index in range(self._first_item_count + OTHER_CATEGORY, self._first_grid_cell):
                yield Binning(index, LOGARITHMIC, 8)
        for index in range(self._first_grid_cell, self.value_count):
            yield Binning(index, CATEGORICAL, self._category_count)


def create_state_encoders(encodings: Sequence[StateEncoding], mission: Mission) -> tuple[StateEncoder, ...]:
    """Create one encoder per encoding, with consecutive feature ranges."""
    encoders: list[StateEncoder] = []
    for encoding in encodings:
        first_feature = encoders[-1].feature_range.stop if encoders else 0
        encoders.append(StateEncoder(encoding, mission, first_feature))
    return tuple(encoders)


def _count_grid_cells(grid: GridEncoding) -> int:
    return math.prod(max(high - low + 1, 0) for low, high in zip(grid.low, grid.high, strict=True))


def _get_entity_type(name: str) -> int:
    """Return the object type of the mob or the dropped item `name`."""
    if name in ENTITY_NAMES:
        return FIRST_MOB_TYPE + ENTITY_NAMES.index(name)
    return ITEM_IDS.get(name, UNKNOWN_TYPE)


def _create_entities(entries: Sequence[Mapping[str, Any]]) -> NDArray[np.void]:
    """Convert the entries of an ObservationFromNearbyEntities to ENTITY records."""
    entities = np.zeros(len(entries), ENTITY)
    for entity, entry in zip(entities, entries, strict=True):
        entity["x"], entity["y"], entity["z"] = entry["x"], entry["y"], entry["z"]
        object_type = _get_entity_type(entry["name"])
        if object_type < FIRST_MOB_TYPE:
            entity["kind"] = DROP
            entity["code"] = object_type << 4
        else:
            entity["code"] = object_type - FIRST_MOB_TYPE
    return entities


def _iter_marker_positions(mission: Mission, names: tuple[str, ...]) -> Iterator[tuple[float, float, float]]:
    """Yield the position of each named marker in `mission`. Markers that share a name are used in order."""
    handler = mission.find(ObservationFromDistance)
    use_counts = Counter[str]()
    for name in names:
        markers = [marker for marker in (handler.markers if handler else ()) if marker.name == name]
        marker = markers[use_counts[name] % len(markers)]
        use_counts[name] += 1
        yield marker.x, marker.y, marker.z


def _iter_item_stacks(observation: Mapping[str, Any]) -> Iterator[tuple[int, str, int]]:
    """Yield each stack's slot, item and count, from either format of ObservationFromFullInventory."""
    for stack in observation.get("inventory", ()):
        if stack.get("inventory", "inventory") == "inventory" and stack["index"] < INVENTORY_SLOT_COUNT:
            yield stack["index"], stack["type"], stack["quantity"]
    for slot in range(INVENTORY_SLOT_COUNT):
        if count := observation.get(f"InventorySlot_{slot}_size"):
            yield slot, observation[f"InventorySlot_{slot}_item"], count
