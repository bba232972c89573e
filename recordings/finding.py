"""Discovery of the recordings under a set of paths."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from blockstep.errors import UsageError
from blockstep.recordings.logs import (
    BITMAP_PREFIX,
    COMMANDS,
    FRAME_INFO,
    MISSION_INIT,
    OBSERVATIONS,
    REWARDS,
    VIDEO,
)

ARCHIVE_SUFFIXES = (".tgz", ".tar.gz", ".tar")
_MARKER_FILE_NAMES = {MISSION_INIT, COMMANDS, OBSERVATIONS, REWARDS, FRAME_INFO}  # of an unpacked recording
_NUMBER = re.compile(r"[0-9]+")


def find_recordings(*paths: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield each archive and unpacked recording at or below `paths` once.

    The order is natural, so `rep99` precedes `rep199`. Raise `UsageError` if a path does not exist.
    """
    by_real_path = {Path(path).resolve(): Path(path) for path in paths}
    for path in by_real_path.values():
        if not path.exists():
            raise UsageError(
                f"There is no file or directory {path}. Pass .tgz recordings, or their directories."
            )
    roots = (
        str(path)
        for real_path, path in by_real_path.items()
        if by_real_path.keys().isdisjoint(real_path.parents)
    )
    return (path for root in _sort_naturally(roots) for path in _iter_recordings(Path(root), frozenset()))


def is_recording_file(path: Path) -> bool:
    """Return whether `path` is named like an archive, or like a log of an unpacked recording."""
    return path.name.lower().endswith(ARCHIVE_SUFFIXES) or path.name in _MARKER_FILE_NAMES


def is_single_recording(path: Path) -> bool:
    """Return whether `path` is an archive, or an unpacked recording that contains no other."""
    if not path.is_dir():
        return is_recording_file(path)
    return _is_unpacked_recording(path) and list(islice(find_recordings(path), 2)) == [path]


def is_recorded_video(path: Path) -> bool:
    """Return whether `path` is the video member of an unpacked recording."""
    return path.name == VIDEO and _is_unpacked_recording(path.parent)


def _is_unpacked_recording(directory: Path) -> bool:
    return any((directory / name).exists() for name in _MARKER_FILE_NAMES)


def _iter_recordings(path: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    if (real_path := path.resolve()) in ancestors:  # a symlink cycle
        return
    names = []
    directory_names = set()
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                directory_names.add(entry.name)
                names.append(entry.name)
            elif entry.name.lower().endswith(ARCHIVE_SUFFIXES) and not entry.name.startswith(BITMAP_PREFIX):
                names.append(entry.name)
    if _is_unpacked_recording(path):
        yield path
    for name in _sort_naturally(names):
        if name in directory_names:
            yield from _iter_recordings(path / name, ancestors | {real_path})
        else:
            yield path / name


def _sort_naturally(names: Iterable[str]) -> list[str]:
    return sorted(sorted(names), key=lambda name: _NUMBER.sub(_prefix_with_length, name.casefold()))


def _prefix_with_length(number: re.Match[str]) -> str:
    """Encode `number` so that string comparison orders numbers by value."""
    digits = number[0].lstrip("0")
    return f"0{chr(len(digits))}{digits}"
