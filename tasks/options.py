"""The options of each task, as frozen and validated dataclasses.

An option that is None was not set, so the task's default applies and the option is not stored.
"""

import re
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, make_dataclass
from numbers import Integral
from typing import Any, Literal, Self, get_args

from blockstep.errors import UsageError

DUNGEON_SIDE_RANGE = (5, 2000)  # cells
SNAKE_SIDE_RANGE = (2, 50)  # cells
MAX_ZOMBIES = 100
MAX_FRAME_SIDE = 4096  # pixels
MAX_TREECHOP_STEPS = 1_000_000


def _declare_option(key: str, help_text: str, *, is_interface: bool = False, compare: bool = True) -> Any:
    """Declare an option.

    `key` is its Gymnasium keyword, and its key in checkpoints, in recordings and on the wire.
    `is_interface` marks an option that changes the observations or the meaning of the actions.
    """
    metadata = {"key": key, "help": help_text, "is_interface": is_interface}
    return field(default=None, compare=compare, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    """The base class of all options classes. A task without options uses it directly."""

    def __post_init__(self) -> None:
        for option in fields(self):
            if (value := getattr(self, option.name)) is not None:
                object.__setattr__(self, option.name, _convert_value(option, value))

    @classmethod
    def list_keys(cls) -> list[str]:
        return [option.metadata["key"] for option in fields(cls)]

    @classmethod
    def list_interface_keys(cls) -> list[str]:
        """Return the keys of the options that change the observations or the meaning of the actions."""
        return [option.metadata["key"] for option in fields(cls) if option.metadata["is_interface"]]

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Create the options from `values`, by key. An unknown key raises TypeError, as a keyword does."""
        field_names = {option.metadata["key"]: option.name for option in fields(cls)}
        return cls(**{field_names.get(key, key): value for key, value in dict(values).items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the options that are set, by key."""
        values = {option.metadata["key"]: getattr(self, option.name) for option in fields(self)}
        return {key: value for key, value in values.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class _SizeOptions(TaskOptions):
    size: str | None = _declare_option("size", "The size of the floor, as N or WxH.")


@dataclass(frozen=True, kw_only=True)
class LayoutOptions(TaskOptions):
    """The options of a task that generates a layout from each episode's seed."""

    layout_seed: int | None = _declare_option("layout_seed", "Use the layout of this seed in every episode.")


@dataclass(frozen=True, kw_only=True)
class GridOptions(LayoutOptions, _SizeOptions):
    """The options that the grid tasks share. A task in a user's Python file has these too."""


@dataclass(frozen=True, kw_only=True)
class DungeonOptions(GridOptions):
    """The options of `dungeon`."""

    enemies: int | None = _declare_option(
        "enemies", "Dungeon: the number of enemies, each on a lethal 3x3 patch."
    )
    bonuses: int | None = _declare_option("bonuses", "Dungeon: the number of grass bonuses.")
    lava: int | None = _declare_option("lava", "Dungeon: the number of lava cells.")
    walls: int | None = _declare_option("walls", "Dungeon: the number of inner walls.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size:
            _validate_sides("size", self.size, *DUNGEON_SIDE_RANGE)


@dataclass(frozen=True, kw_only=True)
class _MapOptions(GridOptions):
    # Not compared, because a TaskSpec holds and compares the contents of the maps.
    maps: str | None = _declare_option(
        "maps",
        "Rooms: a directory of text maps, or one map, to use instead of generated maps.",
        compare=False,
    )
    flip_maps: bool | None = _declare_option(
        "flip_maps",
        "Rooms: flip and rotate each episode's map at random. Enabled by default in training; "
        "disable it with --flip-maps=false.",
    )


@dataclass(frozen=True, kw_only=True)
class RoomOptions(_MapOptions):
    """The options of `simple` and `complex`."""

    zombies: int | None = _declare_option("zombies", "Rooms: the number of zombies.")
    all_chase: bool | None = _declare_option(
        "all_chase", "Rooms: every zombie chases the agent, not only the first."
    )
    balanced: bool | None = _declare_option(
        "balanced", "Rooms: the reward for being caught is -1 instead of -10."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.zombies is not None and self.zombies > MAX_ZOMBIES:
            raise UsageError(f"--zombies must be at most {MAX_ZOMBIES}, got {self.zombies}.")


@dataclass(frozen=True, kw_only=True)
class DojoOptions(_MapOptions):
    """The options of `dojo-diamond` and `dojo-explore`, which have no zombies."""

    setting: Literal["simple", "complex"] | None = _declare_option(
        "setting", "Dojos: the task whose room and observation to use.", is_interface=True
    )


@dataclass(frozen=True, kw_only=True)
class ZombieDojoOptions(DojoOptions, RoomOptions):
    """The options of `dojo-zombie`. They are a superset of those of the other room tasks."""


@dataclass(frozen=True, kw_only=True)
class SnakeOptions(GridOptions):
    """The options of `snake`."""

    form: Literal["tail", "head"] | None = _declare_option(
        "form", "Snake: play with a tail, or with only the head and the food.", is_interface=True
    )
    view: Literal["centred", "board"] | None = _declare_option(
        "view", "Snake: observe layers centred on the head, or the thesis' fixed board.", is_interface=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is not None:
            _validate_sides("size", self.size, *SNAKE_SIDE_RANGE)


@dataclass(frozen=True, kw_only=True)
class MissionOptions(LayoutOptions):
    """The options of a mission file."""

    observe: Literal["state", "pixels"] | None = _declare_option(
        "observe", "Mission file: the type of observation.", is_interface=True
    )
    frame: str | None = _declare_option(
        "frame", "Mission file: the frame size, as N or WxH.", is_interface=True
    )
    view_distance: int | None = _declare_option(
        "view_distance", "Mission file: the view distance of the frames, in blocks.", is_interface=True
    )
    success: tuple[str, ...] | None = _declare_option(
        "success",
        "Mission file: an ending that counts as a success, named by its description, block or item. "
        "Repeat it for each such ending.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("frame", "view_distance"):
            if key in self.to_dict() and self.observe != "pixels":
                raise UsageError(f"{format_flag(key)} applies only to observed frames. Add --observe pixels.")
        if self.frame:
            _validate_sides("frame", self.frame, 1, MAX_FRAME_SIDE)


@dataclass(frozen=True, kw_only=True)
class TreechopOptions(LayoutOptions):
    """The options of `treechop`."""

    rebuild_every: int | None = _declare_option(
        "rebuild_every",
        "Treechop: the number of steps after which the episode ends and the world is rebuilt.",
    )
    instant_breaking: bool | None = _declare_option(
        "instant_breaking",
        "Treechop: a block breaks on the first hit. Enabled by default; disable it with "
        "--instant-breaking=false.",
    )
    held_attack: bool | None = _declare_option(
        "held_attack",
        "Treechop: the move and look actions also attack. Enabled by default; disable it with "
        "--held-attack=false.",
        is_interface=True,
    )
    frozen_time: bool | None = _declare_option(
        "frozen_time",
        "Treechop: the time of day is fixed. Enabled by default; disable it with --frozen-time=false.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rebuild_every is not None and not 1 <= self.rebuild_every <= MAX_TREECHOP_STEPS:
            raise UsageError(
                f"--rebuild-every must be from 1 to {MAX_TREECHOP_STEPS:,}, got {self.rebuild_every}."
            )


def _merge_options_classes(name: str, *classes: type[TaskOptions]) -> type[TaskOptions]:
    """Create a class with the fields of all `classes`, without their task-specific range checks."""
    options = {option.name: option for options_class in classes for option in fields(options_class)}
    declarations = [
        (option.name, option.type, field(default=None, compare=option.compare, metadata=option.metadata))
        for option in options.values()
    ]
    merged = make_dataclass(name, declarations, bases=(TaskOptions,), frozen=True, kw_only=True)
    merged.__module__ = __name__  # for pickle
    return merged


# For use before the task is known, as on the command line.
AnyTaskOptions = _merge_options_classes(
    "AnyTaskOptions", DungeonOptions, ZombieDojoOptions, SnakeOptions, MissionOptions, TreechopOptions
)


def parse_size(size: str | int) -> tuple[int, int]:
    """Return the width and the height in `size`, which is `N` or `WxH`."""
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:[xX]\s*([0-9]{1,9})\s*)?", str(size))
    if not match:
        raise UsageError(f"{size!r} is not a size. Pass N or WxH, such as 25 or 40x20.")
    return int(match[1]), int(match[2] or match[1])


def format_flag(key: str) -> str:
    """Return the command-line flag of the option `key`."""
    return "--" + key.replace("_", "-")


def _validate_sides(key: str, size: str, minimum: int, maximum: int) -> None:
    width, height = parse_size(size)
    if min(width, height) < minimum or max(width, height) > maximum:
        raise UsageError(
            f"Each side of {format_flag(key)} must be from {minimum} to {maximum}, got {width}x{height}."
        )


def _convert_value(option: Field[Any], value: Any) -> Any:
    """Convert `value` to the option's type. Python callers may pass paths, pairs and numpy scalars."""
    value_type = get_args(option.type)[0]
    if value_type is str:
        return "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if value_type == tuple[str, ...]:
        return tuple(map(str, value)) if isinstance(value, tuple | list | set) else (str(value),)
    if value_type is int:
        if isinstance(value, Integral) and 0 <= int(value) < 2**63:
            return int(value)
        expected = "an integer from 0 to 2**63 - 1"
    else:
        choices = get_args(value_type) or (True, False)
        if value in choices:
            return choices[choices.index(value)]
        expected = " or ".join(map(str, choices))
    raise UsageError(f"{format_flag(option.metadata['key'])} must be {expected}, got {value!r}.")
