"""Problems found in a mission, and helpers that format their messages."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from blockstep.errors import UsageError
from blockstep.mission_xml.dialects import Dialect

Severity = Literal["invalid", "unsupported", "approximate", "warning", "cosmetic"]

_MAX_QUOTED_LENGTH = 60  # characters
_MAX_LISTED_NAMES = 20
# The placeholders of Jinja, str.format, string.Template and the % operator, and __NAME__ for str.replace.
_PLACEHOLDER = re.compile(
    r"\{\{.{0,80}?\}\}|\{%.{0,80}?%\}|\$?\{[\w.]*\}|\$\w+|%(\(\w+\))?[sdf]|__[A-Z_]{1,80}__"
)


@dataclass(frozen=True, slots=True)
class Problem:
    """An error, a warning or a difference from the game, located at one element of a mission."""

    line: int | None  # None if the mission was not parsed from text
    element: str
    message: str  # the cause, then the fix
    severity: Severity = "invalid"
    clients: tuple[Dialect, ...] = ()  # the affected clients, if this is a client defect

    @property
    def text(self) -> str:
        return f"{self.element}: {self.message}" if self.element else self.message

    def __str__(self) -> str:
        return self.format_with_location("")

    def format_with_location(self, file: str) -> str:
        """Return `text`, prefixed with `file` and the line number where they are known."""
        location = file
        if self.line:
            location = f"{file}:{self.line}" if file else f"line {self.line}"
        return ": ".join(filter(None, (location, self.text)))


class MissionError(UsageError):
    """A mission is invalid or unsupported. The message describes the first of its `problems`."""

    def __init__(self, *problems: Problem, file: str = "") -> None:
        suffix = f" ({len(problems) - 1} more: see `blockstep check`)" if len(problems) > 1 else ""
        super().__init__(problems[0].format_with_location(file) + suffix)
        self.problems = problems

    def __reduce__(self) -> tuple[type[UsageError], tuple[str]]:
        return UsageError, (str(self),)  # only the message is sent between processes


def quote_text(text: str) -> str:
    """Quote and truncate `text` for a one-line message."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[: _MAX_QUOTED_LENGTH - 3] + "...")


def describe_placeholder(text: str) -> str:
    """Return an error message if `text` contains an unfilled template placeholder, or an empty string."""
    match = _PLACEHOLDER.search(text, endpos=100_000)
    return f"{quote_text(match[0])} is a template placeholder. Substitute its value first." if match else ""


def suggest_name(unknown_name: str, names: Collection[str], fallback: str) -> str:
    """Return a hint with the closest of `names` to `unknown_name`, or `fallback` if none is close."""
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in names}
    query = unknown_name[:80].lower().strip().removeprefix("minecraft:")
    matches = get_close_matches(query, spellings, n=1, cutoff=0.7)
    if not matches and len(query) > 3:
        matches = sorted((name for name in spellings if query in name or name in query.split("_")), key=len)
    if matches:
        return f"Did you mean {spellings[matches[0]]!r}?"
    return f"{fallback} Valid names: {', '.join(names)}." if 0 < len(names) <= _MAX_LISTED_NAMES else fallback
