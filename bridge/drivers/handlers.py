"""Queries and edits of an agent's handlers, shared by the drivers and the emulator."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar, cast

from blockstep.errors import UsageError
from blockstep.mission_xml.elements.base import AgentHandler, Element
from blockstep.mission_xml.elements.commands import CommandHandler, TurnBasedCommands
from blockstep.mission_xml.elements.rewards import RewardHandler
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.syntax.layout import get_element_layout

RECENT_COMMANDS_KEY = "CommandsSinceLastObservation"
ElementT = TypeVar("ElementT", bound=Element)


def get_verb(command: str) -> str:
    """Return the first word of `command` in lower case."""
    return command.partition(" ")[0].lower()


def validate_commands(commands: Iterable[str]) -> list[str]:
    """Return the non-empty `commands`. In the mod, an empty line would delay the commands after it."""
    lines = list(filter(None, commands))
    for line in lines:
        if "\n" in line or "\r" in line:
            raise UsageError(f"The command {line!r} contains a line break. Pass each command separately.")
    return lines


def require_one_agent(mission: Mission) -> None:
    if len(mission.agents) > 1:
        raise UsageError(f"The mission has {len(mission.agents)} agents, but only one is supported.")


def get_allowed_verbs(
    handlers: Iterable[AgentHandler], handler_type: type[CommandHandler] = CommandHandler
) -> frozenset[str]:
    """Return the lower-case verbs that handlers of `handler_type` accept, including turn-based ones."""
    verbs: set[str] = set()
    for handler in handlers:
        if isinstance(handler, TurnBasedCommands):
            verbs |= get_allowed_verbs(handler.handlers, handler_type)
        elif isinstance(handler, handler_type):
            verbs.update(verb.lower() for verb in handler.allowed_verbs)
    return frozenset(verbs)


def find_unused_dimension(mission: Mission) -> int:
    """Return the lowest reward dimension above 0 that no handler of `mission` uses."""
    used = {0} | {handler.dimension for handler in mission.find_all(RewardHandler)}
    return min(set(range(len(used) + 1)) - used)


def merge_handlers(mission: Mission, *handlers: AgentHandler) -> Mission:
    """Return `mission` with `handlers` added. Each replaces any existing handler of the same type."""
    by_type = {type(handler): handler for handler in (*mission.agent.handlers, *handlers)}
    return mission.with_handlers(by_type.values())


def replace_start(mission: Mission, **changes: Any) -> Mission:
    """Return `mission` with `changes` applied to the fields of the agent's AgentStart."""
    return mission.with_agent(start=replace(mission.agent.start, **changes))


def transform_elements(element: ElementT, transform: Callable[[Element], Element]) -> ElementT:
    """Apply `transform`, which must preserve types, to `element` and to all of its descendants."""
    children: dict[str, Any] = {}
    for layout in get_element_layout(type(element)).element_fields:
        if value := getattr(element, layout.field_name):
            children[layout.field_name] = (
                tuple(transform_elements(child, transform) for child in value)
                if layout.is_repeated
                else transform_elements(value, transform)
            )
    return cast(ElementT, transform(replace(element, **children)))  # type: ignore[type-var]
