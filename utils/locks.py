"""Exclusive locks on directories. The kernel releases a lock when its process exits."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from blockstep.errors import UsageError
from blockstep.utils.files import require_directory


def lock_output_directory(directory: Path, holder_name: str) -> AbstractContextManager[None]:
    """Create and lock a command's --out directory. `holder_name` is the subject of the error message."""
    require_directory(directory)
    error = UsageError(f"{holder_name} is running in {directory}. Wait for it to end, or pass another --out.")
    return lock_directory(directory, error)


@contextmanager
def lock_directory(directory: Path, error: Exception) -> Iterator[None]:
    """Lock `directory` for the duration of the block. Raise `error` if it is already locked."""
    directory_fd = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(directory_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise error from None
        yield
    finally:
        os.close(directory_fd)
