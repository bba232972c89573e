"""`blockstep csv`: export recordings as CSV."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, TextIO

from cyclopts import Parameter

from blockstep.errors import UsageError
from blockstep.launch.parameters import PositiveIntOption
from blockstep.launch.ui.output import print_error
from blockstep.recordings.finding import find_recordings, is_recording_file
from blockstep.recordings.parallel import map_batches
from blockstep.recordings.table import EPISODE_COLUMNS, STEP_COLUMNS, format_csv, tabulate_recordings
from blockstep.utils.files import atomic_path, require_replaceable


def main(
    *paths: Annotated[Path, Parameter(required=True)],
    every: PositiveIntOption = 1,
    steps: bool = False,
    keys: Annotated[tuple[str, ...], Parameter(alias="--key")] = (),
    out: Annotated[Path | None, Parameter(alias="-o")] = None,
) -> int:
    """Export recordings as CSV, with one row per episode.

    Parameters
    ----------
    paths:
        Archives, unpacked recordings, or directories to search recursively for them.
    every:
        Keep only the recordings whose iteration number is a multiple of this value.
    steps:
        Write one row per step instead of one row per episode.
    keys:
        With --steps: observation keys to add as columns, such as Life,Food.
    out:
        The output file. Default: stdout.
    """
    keys = tuple(key.strip() for argument in keys for key in argument.split(","))
    if keys and not steps:
        raise UsageError("--keys adds columns to per-step rows, so it requires --steps.")
    recording_paths = find_recordings(*paths)
    if (first_path := next(recording_paths, None)) is None:
        raise UsageError(
            f"There is no recording in {', '.join(map(str, paths))}. Create one with `run --record`."
        )
    damaged_count = unnumbered_count = 0
    with _open_output(out) as file:
        file.write(format_csv([(*STEP_COLUMNS, *keys) if steps else EPISODE_COLUMNS]))
        tabulate = partial(tabulate_recordings, every=every, keys=keys if steps else None)
        for batch in map_batches(tabulate, chain([first_path], recording_paths)):
            file.write(batch.text)
            damaged_count += len(batch.error_messages)
            unnumbered_count += batch.unnumbered_count
            for message in batch.error_messages:
                print_error(message)
    if unnumbered_count and every > 1:
        print_error(
            f"--every kept {unnumbered_count} recordings whose names have no iteration number, "
            "such as -rep99."
        )
    return 1 if damaged_count else 0


@contextmanager
def _open_output(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        yield sys.stdout
        return
    if out.is_dir() or is_recording_file(out):
        raise UsageError(f"{out} is a directory or has a recording's file name. Use -o out.csv.")
    require_replaceable(out, ".csv")
    is_device = out.exists() and not out.is_file()
    with (
        nullcontext(out) if is_device else atomic_path(out.resolve()) as path,
        path.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        yield file
