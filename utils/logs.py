"""Logging helpers."""

import logging
from functools import cache


def log_to_stderr() -> None:
    """Write the package's log messages of level INFO and above to stderr."""
    logger = logging.getLogger("blockstep")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)


@cache
def log_warning_once(message: str) -> None:
    """Log `message` once per process, however many clients report it."""
    logging.getLogger(__name__).warning(message)
