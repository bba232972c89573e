"""Room maps in text files: one row per line, with 0 for floor, 1 for wall and 2 for lava."""

import re
from os import PathLike
from pathlib import Path

from blockstep.errors import UsageError

MAX_MAP_SIDE = 1000  # cells
MAX_LINES = 10 * MAX_MAP_SIDE  # per file, including blank lines
MAX_MAPS = 10_000
MAX_TOTAL_BYTES = 2**24  # of all map files together
ROW_SEPARATOR = "/"  # a TaskSpec stores each map as one line of digits
_ROW_PATTERN = re.compile(f"[012]{{1,{MAX_MAP_SIDE}}}")


def read_maps(source: str | PathLike[str]) -> tuple[str, ...]:
    """Read the map in the file `source`, or those in the directory's .txt files, sorted by file name."""
    source = Path(source)
    try:
        paths = sorted(filter(_is_map_file, source.iterdir())) if source.is_dir() else [source]
        if not paths:
            raise UsageError(f"{source} contains no .txt file. Set --maps to a directory of maps.")
        if len(paths) > MAX_MAPS or sum(path.stat().st_size for path in paths) > MAX_TOTAL_BYTES:
            raise UsageError(
                f"{source} exceeds the limit of {MAX_MAPS} maps or {MAX_TOTAL_BYTES >> 20} MiB. Pass fewer."
            )
        return tuple(_read_map(path) for path in paths)
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}. Check --maps.") from error


def parse_rows(text: str) -> list[str]:
    """Split a stored map into rows, and validate them: `text` is untrusted, and kernels check no bounds."""
    rows = text.split(ROW_SEPARATOR)
    is_rectangular = len(set(map(len, rows))) == 1
    if len(rows) > MAX_MAP_SIDE or not is_rectangular or not all(map(_ROW_PATTERN.fullmatch, rows)):
        raise UsageError("A stored map is damaged. Pass --maps again.")
    return rows


def _is_map_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and not path.name.startswith(".")


def _read_map(path: Path) -> str:
    if not path.is_file():
        raise UsageError(f"{path} is not a file or a directory of maps. Check --maps.")
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    size_hint = f"Limit a map's sides to {MAX_MAP_SIDE} cells."
    if len(lines) > MAX_LINES:
        raise UsageError(f"{path} has {len(lines):,} lines. {size_hint}")

    rows: list[str] = []
    for line_number, line in enumerate(lines, 1):
        row = "".join(line.replace(",", "").replace(";", "").split())
        if not row:
            continue
        if invalid := re.search(r"[^012]", row):
            raise UsageError(
                f"{path}:{line_number}: {invalid[0]!r} is not a cell. "
                "Write 0 for floor, 1 for wall and 2 for lava."
            )
        if rows and len(row) != len(rows[0]):
            raise UsageError(
                f"{path}:{line_number}: this row has {len(row)} cells, but the first has {len(rows[0])}. "
                "Make all rows the same length."
            )
        rows.append(row)
    if not rows:
        raise UsageError(f"{path} is empty. Write a row of 0, 1 and 2 on each line.")
    if max(len(rows), len(rows[0])) > MAX_MAP_SIDE:
        raise UsageError(f"{path} is {len(rows[0])}x{len(rows)}. {size_hint}")
    return ROW_SEPARATOR.join(rows)
