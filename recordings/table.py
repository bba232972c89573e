"""Conversion of recordings to CSV."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from blockstep.recordings.logs import Rewards
from blockstep.recordings.names import format_path
from blockstep.recordings.outcome import get_success
from blockstep.recordings.reader import Recording
from blockstep.recordings.steps import read_steps

EPISODE_COLUMNS = (
    *("map", "iteration", "steps", "reward", "last_reward", "commands", "reward_lines", "status"),
    *("seconds", "file", "seed", "success", "reward_by_dimension"),
)
STEP_COLUMNS = (
    *("map", "iteration", "step", "time", "command", "reward", "x", "y", "z", "yaw", "pitch"),
    *("status", "file", "reward_by_dimension"),
)
DAMAGED = "DAMAGED"
DROPPED = "DROPPED"

_STEP_VALUE_COUNT = STEP_COLUMNS.index("status") - STEP_COLUMNS.index("step")
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# A spreadsheet that splits on semicolons or tabs starts a new cell after one.
_EMBEDDED_FORMULA_START = re.compile(r"""([;\t\r\n][ "]*)(?=[=+\-@])""")


class CsvChunk(NamedTuple):
    """The CSV rows of a batch of recordings."""

    text: str
    error_messages: list[str]  # one per damaged recording
    unnumbered_count: int  # recordings without an iteration, which `every` does not filter


def tabulate_recordings(paths: Iterable[Path], every: int = 1, keys: Sequence[str] | None = None) -> CsvChunk:
    """Return one row per episode whose iteration is a multiple of `every`.

    If `keys` is not None, return one row per step instead, with a column for each of those observation keys.
    """
    rows: list[Sequence[object]] = []
    error_messages = []
    unnumbered_count = 0
    for recording in map(Recording, paths):
        iteration = recording.iteration
        unnumbered_count += iteration is None
        if (iteration or 0) % every == 0:
            rows += [create_episode_row(recording)] if keys is None else iter_step_rows(recording, keys)
            if recording.problems:
                error_messages.append(recording.error_message)
    return CsvChunk(format_csv(rows), error_messages, unnumbered_count)


def create_episode_row(recording: Recording) -> tuple[object, ...]:
    """Return the values of `EPISODE_COLUMNS`."""
    statistics = (
        *(recording.map, recording.iteration, recording.steps, recording.reward, recording.last_reward),
        *(recording.command_count, recording.reward_lines),
    )
    # Read these before the status, since reading them can detect damage.
    seconds = recording.seconds
    success = get_success(recording)
    return (
        *statistics,
        _get_status(recording),
        seconds,
        format_path(recording.path),
        recording.provenance and recording.provenance.seed,
        success,
        _format_dimensions(recording.total_rewards),
    )


def iter_step_rows(recording: Recording, keys: Sequence[str] = ()) -> Iterator[tuple[object, ...]]:
    """Yield the values of `STEP_COLUMNS` and of the observation `keys` for each step.

    A damaged recording without steps yields one blank row, so that its status is reported.
    """
    partial_rows: list[tuple[Sequence[object], list[object]]] = []
    for step in read_steps(recording):
        # blockstep records every observation that the client sent, so an older pose would be stale.
        pose = step.pose if step.has_new_pose or not recording.provenance else None
        time = step.time.isoformat(timespec="microseconds")
        values = (step.number, time, "; ".join(step.commands), step.reward, *(pose or [None] * 5))
        partial_rows.append(
            (values, [_format_dimensions(step.total_rewards), *map(step.observation.get, keys)])
        )
    if recording.problems and not partial_rows:
        partial_rows.append(([None] * _STEP_VALUE_COUNT, [None] * (1 + len(keys))))
    episode = recording.map, recording.iteration
    source = _get_status(recording), format_path(recording.path)
    return ((*episode, *values, *source, *extra_values) for values, extra_values in partial_rows)


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` as CSV, with text escaped so that a spreadsheet does not evaluate it as a formula."""
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return text.getvalue()


def _get_status(recording: Recording) -> str | None:
    if recording.problems:
        return DAMAGED
    if recording.provenance and recording.provenance.fault:
        return DROPPED
    return recording.ending.status if recording.ending else None


def _format_dimensions(rewards: Rewards) -> str:
    """Return a JSON object. A spreadsheet would parse Malmo's `1:55` as a time."""
    pairs = (f'"{dimension}":{_format_cell(value)}' for dimension, value in sorted(rewards.items()))
    return f"{{{','.join(pairs)}}}"


def _format_cell(value: Any) -> object:
    if value is None or type(value) is int:
        return value
    if type(value) is float:
        return f"{value + 0.0:.15g}"  # adding 0.0 converts -0.0 to 0.0
    if type(value) is bool:
        return int(value)
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    if _EMBEDDED_FORMULA_START.search(text := text.replace("\r", "\n")):
        text = _EMBEDDED_FORMULA_START.sub(r"\1'", text)
    return f"'{text}" if _FORMULA_START.match(text) else text
