"""Information about this machine."""

import os

COMPILING_MESSAGE = "Compiling for this machine. Later runs start immediately."


def count_cores() -> int:
    """Return the number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
