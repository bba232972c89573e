"""The binding's command-line parser and parameter set, which follow Boost's rules."""

import getopt
import json
import re
import textwrap
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

from blockstep.malmo_compat.binding.argument_types import INT32_RANGE
from blockstep.malmo_compat.binding.enums import BindingError

ValueT = TypeVar("ValueT")

# Column widths of the usage text.
USAGE_WIDTH = 79
MIN_NAMES_WIDTH = 24
MAX_NAMES_WIDTH = 40


class _Option(NamedTuple):
    name: str
    short_name: str
    description: str
    value_type: type | None  # None for a flag
    default: object

    def __str__(self) -> str:
        names = f"-{self.short_name} [ --{self.name} ]" if self.short_name else f"--{self.name}"
        default = f" (={self.default})" if self.default != "" else ""
        return f"  {names} arg{default}" if self.value_type else f"  {names}"


class ArgumentParser:
    """A command-line parser. An option's name has the form `long` or `long,s`.

    After `parse`, an option with a default counts as received.
    """

    def __init__(self, title: str) -> None:
        # Scripts subclass AgentHost, so these names are mangled to prevent collisions.
        self.__title = title
        self.__options: dict[str, _Option] = {}
        self.__parsed_values: dict[str, object] = {}
        self.__default_values: dict[str, object] = {}

    def addOptionalIntArgument(self, name: str, description: str, default: int) -> None:
        self.__add_option(name, description, int, int(default))

    def addOptionalFloatArgument(self, name: str, description: str, default: float) -> None:
        self.__add_option(name, description, float, float(default))

    def addOptionalStringArgument(self, name: str, description: str, default: str) -> None:
        self.__add_option(name, description, str, default)

    def addOptionalFlag(self, name: str, description: str) -> None:
        self.__add_option(name, description, None, "")

    def parse(self, arguments: Sequence[str]) -> None:
        """Parse `arguments`, of which the first is the program name. Positional arguments are ignored."""
        options = self.__options.values()
        short_options = "".join(
            option.short_name + ":" * bool(option.value_type) for option in options if option.short_name
        )
        long_options = [option.name + "=" * bool(option.value_type) for option in options]
        options_by_token = {
            token: option for option in options for token in (f"--{option.name}", f"-{option.short_name}")
        }
        try:
            pairs, _ = getopt.gnu_getopt(list(arguments[1:]), short_options, long_options)
        except getopt.GetoptError as error:
            raise BindingError(error.msg) from None
        for token in takewhile("--".__ne__, arguments[1:]):
            if re.fullmatch(r"--[^=]+=", token):
                raise BindingError(f"option {token} needs a value after the equals sign")
        parsed_values: dict[str, object] = {}
        for token, text in pairs:
            option = options_by_token[token]
            if option.name in parsed_values:
                raise BindingError(f"option --{option.name} was passed more than once")
            try:
                parsed_values[option.name] = _parse_value(option.value_type or str, text)
            except ValueError:
                raise BindingError(f"option --{option.name} has an invalid value: {text!r}") from None
        self.__parsed_values = parsed_values | self.__parsed_values
        self.__default_values = {option.name: option.default for option in options if option.value_type}

    def getUsage(self) -> str:
        names_width = max((len(str(option)) + 1 for option in self.__options.values()), default=0)
        indent = " " * min(max(names_width, MIN_NAMES_WIDTH), MAX_NAMES_WIDTH)
        lines = [self.__title, "", "Allowed options:"]
        for option in self.__options.values():
            names = str(option)
            description = textwrap.fill(
                option.description, USAGE_WIDTH, initial_indent=indent, subsequent_indent=indent
            )
            if len(names) < len(indent):
                lines.append(names + description[len(names) :])
            else:
                lines += [names, description]
        return "\n".join([*lines, "", ""])

    def receivedArgument(self, name: str) -> bool:
        return name in self.__parsed_values or name in self.__default_values

    def getIntArgument(self, name: str) -> int:
        return self.__get_value(name, int)

    def getFloatArgument(self, name: str) -> float:
        return self.__get_value(name, float)

    def getStringArgument(self, name: str) -> str:
        return self.__get_value(name, str)

    def __add_option(self, names: str, description: str, value_type: type | None, default: object) -> None:
        name, _, short_name = names.partition(",")
        self.__options[name] = _Option(name, short_name, description, value_type, default)

    def __get_value(self, name: str, value_type: type[ValueT]) -> ValueT:
        if not self.receivedArgument(name):
            raise BindingError(f"No argument named {name} was received. Add the option, then call parse.")
        value = self.__parsed_values.get(name, self.__default_values.get(name))
        if not isinstance(value, value_type):
            raise BindingError(
                f"The argument {name} is of type {type(value).__name__}, not {value_type.__name__}."
            )
        return value


def _parse_value(value_type: type, text: str) -> object:
    """Convert `text` as Boost does: no underscores, spaces, non-ASCII digits or integers over 32 bits."""
    value = value_type(text)
    if value_type is not str and not re.fullmatch(r"[-+.a-zA-Z0-9]+", text):
        raise ValueError(text)
    if value_type is int and value not in INT32_RANGE:
        raise ValueError(text)
    return value


class ParameterSet:
    """A tree of string values, addressed by dot-separated keys."""

    def __init__(self, text: str = "{}") -> None:
        try:
            self._tree = json.loads(text, parse_int=str, parse_float=str)
        except ValueError as error:
            raise BindingError(f"The parameters are not valid JSON: {error}.") from None

    def toJson(self) -> str:
        return json.dumps(self._tree, separators=(",", ":")) + "\n"

    def set(self, key: str, value: str | float) -> None:
        *path, name = key.split(".")
        node = self._tree
        for part in path:
            node = node.setdefault(part, {})
        node[name] = _format_value(value)

    setInt = setDouble = setBool = set

    def get(self, key: str) -> str:
        return self._get_value(key, str)

    def getInt(self, key: str) -> int:
        return self._get_value(key, int)

    def getDouble(self, key: str) -> float:
        return self._get_value(key, float)

    def getBool(self, key: str) -> bool:
        return self._get_value(key, {"true": True, "1": True, "false": False, "0": False}.__getitem__)

    def _get_value(self, key: str, convert: Callable[[str], ValueT]) -> ValueT:
        node = self._tree
        try:
            for part in key.split("."):
                node = node[part]
            return convert(_format_value(node))
        except (KeyError, TypeError, ValueError):
            raise BindingError(f"The parameter {key} is missing or has another type.") from None


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
