"""The parameters of the five room tasks, and their validation against the size or the maps."""

from typing import NamedTuple

import numpy as np

from blockstep.engine.grid.room import LARGE_VIEW_RADIUS, SMALL_VIEW_RADIUS
from blockstep.engine.grid.room_layout import FREE, LAVA, Maps, MapSizes, RoomConfig
from blockstep.errors import UsageError
from blockstep.tasks.maps import MAX_MAP_SIDE, parse_rows
from blockstep.tasks.options import ZombieDojoOptions, parse_size
from blockstep.tasks.spec import TaskSpec

MAX_MOVES = 100
SMALL_DIAMOND_DOJO_MAX_MOVES = 50
MAX_STACKED_CELLS = 250_000_000  # of all maps, each padded to the size of the largest


class RoomSetting(NamedTuple):
    """The room and the observation of the `simple` or the `complex` task, which their dojos share."""

    default_side: int
    view_radius: int
    default_zombie_count: int
    has_obstacles: bool


class RoomObjective(NamedTuple):
    """What the full task, or one dojo, contains and rewards."""

    diamond_count: int
    has_zombies: bool
    move_reward: float
    required_layers: tuple[str, ...]  # in addition to agent, lava and walls


SETTINGS = {
    "simple": RoomSetting(8, SMALL_VIEW_RADIUS, default_zombie_count=1, has_obstacles=False),
    "complex": RoomSetting(10, LARGE_VIEW_RADIUS, default_zombie_count=2, has_obstacles=True),
}
FULL_OBJECTIVE = RoomObjective(10, True, move_reward=-0.1, required_layers=("diamonds", "zombies", "history"))
DOJOS = {
    "dojo-diamond": RoomObjective(10, False, move_reward=-0.1, required_layers=("diamonds",)),
    "dojo-zombie": RoomObjective(0, True, move_reward=1.0, required_layers=("zombies",)),
    "dojo-explore": RoomObjective(0, False, move_reward=1.0, required_layers=("history",)),
}


def create_room_config(spec: TaskSpec, objective: RoomObjective, map_sizes: MapSizes) -> RoomConfig:
    """Resolve the options of `spec`. Raise UsageError if the room cannot hold its contents."""
    options = spec.get_options(ZombieDojoOptions)
    setting = SETTINGS.get(spec.name) or SETTINGS[options.setting or "complex"]
    zombie_count = options.zombies
    if zombie_count is None:
        zombie_count = setting.default_zombie_count if objective.has_zombies else 0
    required_cells = 1 + objective.diamond_count + zombie_count

    if spec.maps:
        _validate_maps(spec.maps, map_sizes, options, setting, required_cells)
        width, height = map_sizes.max(axis=0).tolist()
        if options.flip_maps:  # a rotation swaps the sides
            width = height = max(width, height)
    else:
        width, height = parse_size(setting.default_side if options.size is None else options.size)
        if width * height < required_cells or max(width, height) > MAX_MAP_SIDE:
            raise UsageError(
                f"--size of {spec.name} must have at least {required_cells} cells (for the agent, the "
                f"diamonds and the zombies) and sides of at most {MAX_MAP_SIDE}, got {width}x{height}."
            )

    is_small_diamond_dojo = (
        spec.name == "dojo-diamond" and max(width, height) <= SETTINGS["simple"].default_side
    )
    return RoomConfig(
        width,
        height,
        setting.view_radius,
        has_obstacles=int(setting.has_obstacles),
        flips_maps=int(bool(options.flip_maps)),
        diamond_count=objective.diamond_count,
        zombie_count=zombie_count,
        all_chase=int(bool(options.all_chase)),
        rewards_exploration=int(spec.name == "dojo-explore"),
        max_moves=SMALL_DIAMOND_DOJO_MAX_MOVES if is_small_diamond_dojo else MAX_MOVES,
    )


def stack_maps(map_texts: tuple[str, ...]) -> tuple[Maps, MapSizes]:
    """Return the maps as one zero-padded array, and the width and the height of each."""
    grids = [np.array([bytearray(row, "ascii") for row in parse_rows(text)]) - ord("0") for text in map_texts]
    sizes = np.array([grid.shape[::-1] for grid in grids], np.int64).reshape(-1, 2)
    width, height = sizes.max(axis=0, initial=0)
    if len(grids) * width * height > MAX_STACKED_CELLS:
        raise UsageError(
            f"{len(grids):,} maps of up to {width}x{height} exceed the limit of {MAX_STACKED_CELLS:,} "
            "cells. Remove the largest."
        )
    maps = np.zeros((len(grids), height, width), np.uint8)
    for padded, grid in zip(maps, grids, strict=True):
        padded[: grid.shape[0], : grid.shape[1]] = grid
    return maps, sizes


def _validate_maps(
    map_texts: tuple[str, ...],
    map_sizes: MapSizes,
    options: ZombieDojoOptions,
    setting: RoomSetting,
    required_cells: int,
) -> None:
    if options.size is not None and (map_sizes != parse_size(options.size)).any():
        raise UsageError(f"The maps in {options.maps} are not all of size {options.size}. Remove --size.")
    if not setting.has_obstacles and any(str(LAVA) in text for text in map_texts):
        raise UsageError(f"The simple setting cannot observe the lava in {options.maps}. Use complex.")
    min_free_cells = min(text.count(str(FREE)) for text in map_texts)
    if min_free_cells < required_cells:
        raise UsageError(
            f"A map in {options.maps} has {min_free_cells} floor cells, but the agent, the diamonds and the "
            f"zombies need {required_cells}. Add floor cells to it."
        )
