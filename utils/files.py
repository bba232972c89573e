"""Atomic file writes, and checks of output paths."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from blockstep.errors import UsageError

# Patterns for the first bytes of the files that blockstep writes. Most other programs' files do not match.
_HEADER_PATTERNS = {
    ".csv": rb"map,iteration,steps?,",
    ".gif": rb"GIF8",
    ".jpg": rb"\xff\xd8\xff\xe0..JFIF.{10}\xff\xdb",
    ".mp4": rb"....ftypisom....isomiso2avc1mp41",
    ".pdf": rb"%PDF-1.4\n%\xac\xdc \xab\xba",
    ".png": rb"\x89PNG",
    ".svg": rb".*matplotlib\.org",
}
_HEADER_PATTERNS[".jpeg"] = _HEADER_PATTERNS[".jpg"]
_HEADER_BYTES = 1024


def require_replaceable(path: Path, suffix: str) -> None:
    """Raise UsageError if `path` is a non-empty file other than an earlier output of the type `suffix`."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if header and not re.match(_HEADER_PATTERNS[suffix.lower()], header, re.DOTALL):
        raise UsageError(
            f"{path} exists, and is not a {suffix} file that this command wrote. "
            "Choose another name, or remove it."
        )


def require_directory(directory: Path) -> None:
    """Create `directory` if necessary. Raise UsageError if files cannot be written in it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"{directory} or one of its parents is a file. Pass a directory.") from None
    except OSError as error:
        raise UsageError(f"Cannot write in {directory}: {error.strerror}. Pass another directory.") from None


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the same directory, which is renamed to `path` if the block succeeds."""
    if path.is_dir():
        raise UsageError(f"{path} is a directory. Pass a file name.")
    if path.exists() and not path.stat().st_mode & stat.S_IWUSR:  # a rename would ignore the file's mode
        raise UsageError(f"{path} is read-only. Make it writable, or choose another name.")
    require_directory(path.parent)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
