"""Learning curves, loaded from recordings, from their CSV export, or from a run's progress file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockstep.errors import UsageError
from blockstep.recordings.finding import find_recordings, is_recording_file
from blockstep.recordings.outcome import get_success
from blockstep.recordings.parallel import map_batches
from blockstep.recordings.plots.csv_reader import CsvTable
from blockstep.recordings.reader import Recording
from blockstep.recordings.table import DAMAGED, DROPPED

PROGRESS_FILE_NAME = "progress.csv"
MAX_MAPS = 10  # with more maps than this, all of them share one curve

# A point summarizes one episode, or all episodes of one logging interval of training.
_POINT_FIELDS = ("iteration", "episodes", "reward", "reward_std", "steps", "steps_std", "success")
POINT_DTYPE = np.dtype([(name, float) for name in _POINT_FIELDS])
_EPISODE_COLUMNS = ("map", "iteration", "steps", "reward", "success")
_PROGRESS_COLUMNS = ("episodes", "reward", "reward_std", "moves", "moves_std", "success_rate")

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Curve:
    """A named learning curve."""

    name: str
    points: NDArray[Any]  # of POINT_DTYPE, sorted by iteration

    def compute_rolling_statistics(self, metric: str, window: int) -> tuple[Floats, Floats]:
        """Return the mean and standard deviation of `metric` over the last `window` points."""
        values = self.points[metric]
        weights = np.where(np.isnan(values), 0, self.points["episodes"])
        point_std = np.nan_to_num(self.points[f"{metric}_std"]) if f"{metric}_std" in _POINT_FIELDS else 0
        values = np.nan_to_num(values)
        mean = _compute_rolling_mean(values, weights, window)
        mean_square = _compute_rolling_mean(values**2 + point_std**2, weights, window)
        return mean, np.sqrt(np.maximum(mean_square - mean**2, 0))

    def get_summary(self) -> dict[str, Any]:
        """Return the episode and success counts and the means, with the keys of `plot --json`."""
        episodes = self.points["episodes"]
        success = self.points["success"]
        return {
            "name": self.name,
            "episodes": round(episodes.sum()),
            "successes": None if np.isnan(success).all() else round(np.nansum(episodes * success)),
            "reward": float(np.average(self.points["reward"], weights=episodes)),
            "steps": float(np.average(self.points["steps"], weights=episodes)),
        }


@dataclass(slots=True)
class CurveCollection:
    """The curves of one chart, accumulated from several sources."""

    every: int = 1  # keeps the episodes whose iteration is a multiple of this
    curves: list[Curve] = field(default_factory=list)
    error_messages: list[str] = field(default_factory=list)  # one per damaged recording, which is skipped

    def add_path(self, path: Path) -> None:
        """Add the curves of a run directory, a CSV file or a directory of recordings."""
        if (path / PROGRESS_FILE_NAME).is_file():
            self._add_csv(str(path), path / PROGRESS_FILE_NAME)
        elif path.is_file() and not is_recording_file(path):
            self._add_csv(str(path), path)
        else:
            self.add_recordings(str(path), find_recordings(path))

    def add_recordings(self, name: str, paths: Iterable[Path]) -> None:
        """Add the recordings at `paths` as the curve `name`, or as one curve per map."""
        batches = [np.empty((0, len(_EPISODE_COLUMNS)))]
        for rows, error_messages in map_batches(_read_episode_rows, paths):
            batches.append(rows)
            self.error_messages += error_messages
        self._add_episodes(name, np.concatenate(batches))

    def _add_csv(self, name: str, path: Path) -> None:
        numeric_columns = {*_EPISODE_COLUMNS, *_PROGRESS_COLUMNS, "last_reward", "seconds"}
        table = CsvTable(path, required=("steps", "reward"), numeric=numeric_columns)
        if {"episodes", "moves"} <= set(table.column_names):
            self._add_progress_table(name, table)
        else:
            self._add_episode_table(name, table)

    def _add_progress_table(self, name: str, table: CsvTable) -> None:
        columns = np.array([table.get_number_column(column) for column in _PROGRESS_COLUMNS])
        total_episodes, *metrics = columns[:, columns[0].argsort(kind="stable")]
        new_episodes = np.diff(total_episodes, prepend=0)
        points = np.rec.fromarrays([total_episodes, new_episodes, *metrics], dtype=POINT_DTYPE)
        self._add_curve(name, points[(new_episodes > 0) & ~np.isnan(points["reward"] + points["steps"])])

    def _add_episode_table(self, name: str, table: CsvTable) -> None:
        rows = np.array([table.get_number_column(column) for column in _EPISODE_COLUMNS]).T
        statuses = [status.upper() for status in table.get_text_column("status")]
        files = table.get_text_column("file")
        _, iterations, steps, rewards, _ = rows.T
        has_iterations = not np.isnan(iterations).all()
        for index, line in enumerate(table.line_numbers):
            lacks_iteration = has_iterations and np.isnan(iterations[index]) and not files[index]
            if statuses[index] == DAMAGED:
                self.error_messages.append(f"{table.path}, line {line}: the recording is damaged.")
            elif lacks_iteration or np.isnan(steps[index] + rewards[index]):
                raise UsageError(
                    f"{table.path}, line {line}: iteration, steps or reward is blank. Delete the row."
                )
        self._add_episodes(
            name, rows[np.array([status not in (DAMAGED, DROPPED) for status in statuses], bool)]
        )

    def _add_episodes(self, name: str, rows: Floats) -> None:
        maps, iterations, steps, rewards, successes = rows.T
        if np.isnan(iterations).any():
            iterations = np.arange(len(rows), dtype=float)
        ones, zeros = np.ones(len(rows)), np.zeros(len(rows))
        points = np.rec.fromarrays(
            [iterations, ones, rewards, zeros, steps, zeros, successes], dtype=POINT_DTYPE
        )
        is_selected = iterations % self.every == 0
        map_ids = np.unique(maps)
        has_repeated_iterations = len(np.unique(iterations)) < len(rows)
        if has_repeated_iterations and 1 < len(map_ids) <= MAX_MAPS and not np.isnan(maps).any():
            for map_id in map_ids:
                self._add_curve(f"{name}, map {map_id:.0f}", points[is_selected & (maps == map_id)])
        else:
            self._add_curve(name, points[is_selected])

    def _add_curve(self, name: str, points: NDArray[Any]) -> None:
        if not len(points):
            raise UsageError(
                f"{name} has no complete episode. Pass recordings, their CSV or a run directory."
            )
        self.curves.append(Curve(name, points[np.argsort(points["iteration"], kind="stable")]))


def _compute_rolling_mean(values: Floats, weights: Floats, window: int) -> Floats:
    sums = np.cumsum([weights * values, weights], axis=1)
    sums[:, window:] -= sums[:, :-window].copy()
    return np.asarray(sums[0] / np.where(sums[1] > 0, sums[1], np.nan))


def _read_episode_rows(paths: Iterable[Path]) -> tuple[Floats, list[str]]:
    """Return a row per intact recording that was not dropped, and an error message per damaged one."""
    rows = []
    error_messages = []
    for recording in map(Recording, paths):
        row = (recording.map, recording.iteration, recording.steps, recording.reward, get_success(recording))
        if recording.problems:
            error_messages.append(recording.error_message)
        elif not (recording.provenance and recording.provenance.fault):
            rows.append(row)
    return np.array(rows, float).reshape(-1, len(_EPISODE_COLUMNS)), error_messages
