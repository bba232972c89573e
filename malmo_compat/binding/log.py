"""The binding's logging API, and blockstep's own notices to the user of a script."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from blockstep.malmo_compat.binding.enums import LoggingComponent, LoggingSeverityLevel


@dataclass
class _LogConfig:
    file: str = ""
    level: LoggingSeverityLevel = LoggingSeverityLevel.LOG_OFF
    components: int = LoggingComponent.LOG_ALL_COMPONENTS


_config = _LogConfig()


def setLogging(file: str, level: LoggingSeverityLevel) -> None:
    """Log messages up to `level` to `file`, or to stdout if `file` is empty."""
    _config.file = file
    _config.level = level


def setLoggingComponent(component: LoggingComponent, enabled: bool) -> None:
    _config.components = _config.components | component if enabled else _config.components & ~component


def appendToLog(level: LoggingSeverityLevel, message: str) -> None:
    if _config.components and level <= _config.level:
        with Path(_config.file).open("a") if _config.file else nullcontext(sys.stdout) as file:
            severity = level.name.removeprefix("LOG_")
            print(f"{datetime.now(UTC):%Y-%b-%d %H:%M:%S.%f} P {severity:7} {message}", file=file)


def log_host_event(level: LoggingSeverityLevel, message: str) -> None:
    if _config.components & LoggingComponent.LOG_AGENTHOST:
        appendToLog(level, message)


@cache
def print_notice_once(message: str) -> None:
    """Print each distinct `message` to stderr once. This avoids `logging`, which the script controls."""
    print(f"blockstep: {message}", file=sys.stderr, flush=True)
