"""The serialisable description of a task, from which a checkpoint, recording or other process rebuilds it."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from blockstep.errors import UsageError
from blockstep.tasks.catalog import PYTHON_FILE_ENTRY, TaskEntry, find_task_entry
from blockstep.tasks.maps import read_maps
from blockstep.tasks.options import AnyTaskOptions, LayoutOptions, TaskOptions, format_flag

OptionsT = TypeVar("OptionsT", bound=TaskOptions)


class EnvInterface(NamedTuple):
    """The spaces of an external env, as an agent sees them."""

    observation_type: str  # "picture" (an image), "flags" (0 or 1), "counts" (integers) or "reals"
    observation_shape: tuple[int, ...]
    action_count: int

    def to_json(self) -> list[Any]:
        return [self.observation_type, self.observation_shape, self.action_count]

    @classmethod
    def from_json(cls, data: list[Any]) -> Self:
        if len(data) != len(cls._fields):
            raise _create_corrupt_spec_error()
        observation_type, shape, action_count = data
        if type(observation_type) is not str or any(type(size) is not int for size in (*shape, action_count)):
            raise _create_corrupt_spec_error()
        return cls(observation_type, tuple(shape), action_count)


@dataclass(frozen=True, slots=True)
class TaskSpec:
    """A task's name and options, with the contents of the files that it needs.

    Attributes:
        name: The name of a task, of a mission file or of a Python file.
        options: Any options that the task accepts. They are converted to the task's own options class.
        xml: The text of a mission file, so that the spec does not depend on the file.
        maps: The contents of the maps that the `maps` option named.
        interface: The spaces of a Gymnasium env, so that an agent can be loaded without the env.
        encoding: A mission file's state features and actions, as JSON. If None, the task derives them.
    """

    name: str
    options: TaskOptions = field(default_factory=TaskOptions)
    xml: str | None = None
    maps: tuple[str, ...] | None = None
    interface: EnvInterface | None = None
    encoding: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        # The spec of an unknown task is still valid data, for example in a recording from a later release.
        options_class = self.entry.options_class if self.entry else AnyTaskOptions
        object.__setattr__(self, "options", self.get_options(options_class))
        if self.maps is None and (maps_path := self.options.to_dict().get("maps")) is not None:
            object.__setattr__(self, "maps", read_maps(Path(maps_path).expanduser()))

    def __str__(self) -> str:
        """Return the spec as command-line arguments."""
        arguments = (format_option(key, value) for key, value in self.options.to_dict().items())
        return " ".join([shlex.quote(self.name), *arguments])

    @property
    def entry(self) -> TaskEntry | None:
        """The task's entry in the catalog, or None if `name` is unknown."""
        return find_task_entry(str(self.name), is_mission_file=self.xml is not None)

    @property
    def is_python(self) -> bool:
        """Whether the task is defined in a user's Python file."""
        return self.entry is PYTHON_FILE_ENTRY

    @property
    def layout_seed(self) -> int | None:
        """The seed of the layout that every episode uses, or None if each episode has its own layout."""
        if isinstance(self.options, LayoutOptions):
            return self.options.layout_seed
        return self.options.to_dict().get("layout_seed")

    def get_layout_seed(self, episode_seed: int) -> int:
        """Return the seed of the layout in the episode with `episode_seed`."""
        layout_seed = self.layout_seed
        return episode_seed if layout_seed is None else layout_seed

    def get_options(self, options_class: type[OptionsT]) -> OptionsT:
        """Return the options as an `options_class`. Raise UsageError if it lacks one that is set."""
        if type(self.options) is options_class:
            return self.options
        values = self.options.to_dict()
        valid_keys = options_class.list_keys()
        for key in values:
            if key not in valid_keys:
                hint = (
                    f"Its options are {', '.join(map(format_flag, valid_keys))}."
                    if valid_keys
                    else "Remove it."
                )
                raise UsageError(f"{self.name} takes no {format_flag(key)}. {hint}")
        return options_class.from_dict(values)

    def with_options(self, **overrides: Any) -> Self:
        """Return a copy with `overrides` applied. None unsets an option.

        `size` and `maps` both define the floor, so an override of either replaces both.
        """
        values = self.options.to_dict()
        maps = self.maps
        if overrides.keys() & {"size", "maps"}:
            values |= {"size": None, "maps": None}
            maps = None
        return replace(self, options=AnyTaskOptions.from_dict(values | overrides), maps=maps)

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "name": self.name,
            "options": self.options.to_dict(),
            "xml": self.xml,
            "maps": self.maps,
        }
        if self.encoding:
            data["encoding"] = self.encoding
        if self.interface:
            data["interface"] = self.interface.to_json()
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Parse the result of `to_json`. `data` is untrusted: it may come from a file or a socket."""
        options = AnyTaskOptions.from_dict({**data["options"]})
        # With a `maps` option this must not be None, or untrusted data could cause a local path to be read.
        maps = tuple(data["maps"]) if "maps" in options.to_dict() else None
        interface = EnvInterface.from_json(data["interface"]) if data.get("interface") else None
        name, xml, encoding = data["name"], data["xml"], data.get("encoding")
        optional_texts = [text for text in (xml, encoding) if text is not None]
        if any(type(text) is not str for text in (name, *optional_texts, *(maps or ()))):
            raise _create_corrupt_spec_error()
        return cls(name, options, xml, maps, interface, encoding)


def _create_corrupt_spec_error() -> UsageError:
    return UsageError("A stored task is damaged. Pass the task's name again.")


def format_option(key: str, value: object) -> str:
    """Return the option `key` as command-line arguments."""
    if isinstance(value, bool):
        return format_flag(key) if value else f"{format_flag(key)}=false"
    values = value if isinstance(value, tuple) else (value,)
    return " ".join(f"{format_flag(key)} {shlex.quote(str(item))}" for item in values)
