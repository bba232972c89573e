"""`blockstep script`: run a MalmoPython script."""

import os
import re
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated, NoReturn

from cyclopts import App, Parameter

from blockstep.bridge.clients import EMBEDDED
from blockstep.errors import UsageError
from blockstep.launch import script_path
from blockstep.launch.parameters import Seed
from blockstep.launch.ui.help import render_help_panel
from blockstep.malmo_compat.binding.environment import (
    CLIENT_VARIABLE,
    FAST_VARIABLE,
    PYTHON2_VARIABLE,
    SEED_VARIABLE,
    parse_client_urls,
)

_OPTION_VALUE_COUNTS = {"--fast": 0, "--client": 1, "--seed": 1, "--python2": 0}

RawArgument = Annotated[str, Parameter(allow_leading_hyphen=True)]


def run_script(
    file: Path,
    /,
    *arguments: RawArgument,
    fast: bool = False,
    client: Annotated[tuple[str, ...], Parameter(consume_multiple=False)] = (EMBEDDED,),
    seed: Seed | None = None,
    python2: Annotated[bool, Parameter(name="--python2")] = False,
) -> NoReturn:
    """Run an unmodified MalmoPython script.

    Parameters
    ----------
    file:
        The Python script to run.
    arguments:
        The script's arguments. Everything after -- is passed to it, even if it matches an option below.
    fast:
        Make sleeping and polling advance game time instead of waiting. Requires the embedded client.
    client:
        embedded or malmo://HOST:PORT. It replaces the script's ClientPool. Repeat it to use several clients.
    seed:
        The seed for random, numpy.random and torch, and the engine's first seed, which is otherwise 0.
    python2:
        Translate the script from Python 2, even if it is also valid Python 3.
    """
    # Validate the arguments here, before this process is replaced.
    parse_client_urls(client, fast)
    _read_source(file)
    search_paths = [str(Path(script_path.__file__).parent), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        CLIENT_VARIABLE: " ".join(client),
        FAST_VARIABLE: str(int(fast)),
        SEED_VARIABLE: "" if seed is None else str(seed),
        PYTHON2_VARIABLE: str(int(python2)),
        "PYTHONPATH": os.pathsep.join(filter(None, search_paths)),
    }
    if fast or seed is not None:
        environment.setdefault("PYTHONHASHSEED", "0")  # makes set iteration order reproducible
    # Use a new interpreter, so that the script does not inherit the CLI's logging and signal handlers.
    command = [sys.executable, "-P", "-m", "blockstep.malmo_compat.scripts", str(file), *arguments]
    os.execve(sys.executable, command, environment)


def _split_arguments(*arguments: RawArgument) -> None:
    """Separate this command's options from the script's arguments, and call `run_script`.

    An option may follow the file name, unless the script declares an option of the same name.
    """
    command_options: list[str] = []
    script_arguments: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        name = argument.partition("=")[0]
        if argument == "--":
            script_arguments += remaining
        elif name in _OPTION_VALUE_COUNTS and not (
            script_arguments and _declares_option(Path(script_arguments[0]), name)
        ):
            command_options += [argument, *islice(remaining, _OPTION_VALUE_COUNTS.get(argument, 0))]
        elif argument.startswith("-") and not script_arguments:
            command_options.append(argument)
        else:
            script_arguments.append(argument)
    _script_app([*command_options, "--", *script_arguments], exit_on_error=False, print_error=False)


def _declares_option(file: Path, option: str) -> bool:
    declaration = rf"""["']{option}["']|addOptional\w+\(\s*["']{option[2:]}[,"']"""
    return bool(re.search(declaration.encode(), _read_source(file)))


def _read_source(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Pass the path of a Python script.") from None


_script_app = App(
    name="blockstep script",
    default_command=run_script,
    help_format="plaintext",
    help_formatter=render_help_panel,
    default_parameter=Parameter(negative=()),
    version_flags=(),
)
main = App(
    name="script",
    default_command=_split_arguments,
    help_flags=(),
    version_flags=(),
    end_of_options_delimiter="",
)
