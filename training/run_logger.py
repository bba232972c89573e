"""The files of a run directory: the checkpoint, progress.csv and the TensorBoard events."""

import csv
import logging
import time
from collections.abc import Callable
from pathlib import Path

from blockstep.agents.checkpoint import CHECKPOINT_FILE_NAME, Checkpoint, Counters, save_checkpoint
from blockstep.agents.episode_statistics import EpisodeSummary
from blockstep.agents.progress import GRACE_SECONDS, TrainingProgress
from blockstep.errors import BlockstepError, UsageError
from blockstep.training.tensorboard import TensorBoardWriter
from blockstep.utils.files import atomic_path

PROGRESS_FILE_NAME = "progress.csv"
COLUMNS = (
    "steps",
    "seconds",
    "episodes",
    "reward",
    "reward_std",
    "moves",
    "moves_std",
    "score",
    "success_rate",
)
ROWS_PER_RUN = 200
MAX_ROW_INTERVAL_SECONDS = 10
SAVE_INTERVAL_SECONDS = 30

# Receives the run's totals, and the summary of the episodes since the previous row, if there are any.
RowCallback = Callable[[Counters, EpisodeSummary | None], None]

logger = logging.getLogger(__name__)


def require_no_run(directory: Path) -> None:
    """Raise UsageError if `directory` holds the files of a training run."""
    if any((directory / name).exists() for name in (CHECKPOINT_FILE_NAME, PROGRESS_FILE_NAME)):
        raise UsageError(f"{directory} already holds a run. Pass --resume to continue it, or another --out.")


class RunLogger:
    """Keeps `directory` up to date with `progress`.

    It writes nothing before the first step, so a run that fails to start leaves no files.
    """

    def __init__(
        self,
        directory: Path,
        progress: TrainingProgress,
        get_checkpoint: Callable[[], Checkpoint],
        on_row: RowCallback,
    ) -> None:
        self._directory = directory
        self._progress = progress
        self._get_checkpoint = get_checkpoint
        self._on_row = on_row
        self._initial_steps = progress.counters.steps
        self._tensorboard: TensorBoardWriter | None = None
        self._next_save_time = 0.0
        # The next row is due at this fraction of the budget or at this time, whichever comes first.
        self._next_row_fraction = 0.0
        self._next_row_time = 0.0
        # The step count at the latest row, and the time of the first row with that count.
        self._latest_steps = self._initial_steps
        self._latest_steps_time = 0.0
        self._has_handled_stop = False

    def update(self) -> None:
        """Write a row, and save a checkpoint, if they are due. Call this often."""
        progress = self._progress
        now = time.monotonic()
        is_new_stop = progress.stop_requested and not self._has_handled_stop
        is_row_due = progress.fraction_used >= self._next_row_fraction or now >= self._next_row_time
        if not (is_row_due or is_new_stop) or progress.counters.steps == self._initial_steps:
            return
        self._next_row_fraction = progress.fraction_used + 1 / ROWS_PER_RUN
        self._next_row_time = now + MAX_ROW_INTERVAL_SECONDS
        self._has_handled_stop = progress.stop_requested
        self._stop_if_overdue(now)
        # Save immediately after a signal, because SIGKILL may follow while the bridges shut down.
        self._write_files(save=is_new_stop or now > self._next_save_time)

    def close(self) -> None:
        """Write the final row and checkpoint."""
        if self._progress.counters.steps > self._initial_steps:
            self._write_files(save=True)

    def _stop_if_overdue(self, now: float) -> None:
        """Stop at the deadline even if all clients are disconnected, so that no step advances the clock."""
        progress = self._progress
        if progress.counters.steps != self._latest_steps:
            self._latest_steps = progress.counters.steps
            self._latest_steps_time = now
            return
        elapsed_seconds = progress.counters.seconds + now - self._latest_steps_time
        is_overdue = (
            progress.budget.unit == "seconds" and elapsed_seconds > progress.budget.total + GRACE_SECONDS
        )
        if is_overdue and not progress.is_done:
            progress.request_stop()
            logger.warning(
                "The time budget ended while no client was stepping. Pass --resume to recover the lost time."
            )

    def _write_files(self, save: bool) -> None:
        try:
            if not self._tensorboard:
                self._remove_stale_data()
            if save:
                save_checkpoint(self._get_checkpoint(), self._directory)
                self._next_save_time = time.monotonic() + SAVE_INTERVAL_SECONDS
            self._tensorboard = self._tensorboard or TensorBoardWriter(self._directory, self._initial_steps)
            self._append_row(self._tensorboard)
        except OSError as error:
            raise BlockstepError(
                f"Cannot write in {self._directory}: {error.strerror}. Any checkpoint there is intact. "
                "Free some space, then pass --resume."
            ) from None

    def _remove_stale_data(self) -> None:
        """Remove a killed run's partial checkpoint, its partial row, and its rows after the checkpoint."""
        for partial_path in self._directory.glob(f".{CHECKPOINT_FILE_NAME}.*.part"):
            partial_path.unlink()
        path = self._directory / PROGRESS_FILE_NAME
        if not path.exists():
            return
        lines = path.read_text(errors="replace").split("\n")
        if lines[-1].count(",") < len(COLUMNS) - 1:
            lines.pop()
        rows = [line for line in lines[1:] if not _is_after_step(line, self._initial_steps)]
        with atomic_path(path) as temporary_path:
            temporary_path.write_text("\n".join([",".join(COLUMNS), *rows, ""]))

    def _append_row(self, tensorboard: TensorBoardWriter) -> None:
        counters = self._progress.counters
        summary = self._progress.statistics.pop_summary()
        self._on_row(counters, summary)
        with (self._directory / PROGRESS_FILE_NAME).open("a", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
            if not file.tell():
                writer.writeheader()
            if summary:
                metrics = _get_metrics(summary)
                totals = {"steps": counters.steps, "seconds": counters.seconds, "episodes": counters.episodes}
                writer.writerow({column: round(value, 4) for column, value in (totals | metrics).items()})
                tensorboard.add_scalars(
                    counters.steps, {f"episode/{name}": metrics[name] for name in metrics}
                )


def _get_metrics(summary: EpisodeSummary) -> dict[str, float]:
    """Return `summary` under the names of its CSV columns and TensorBoard tags."""
    return {
        "reward": summary.reward,
        "reward_std": summary.reward_std,
        "moves": summary.length,
        "moves_std": summary.length_std,
        "score": summary.score,
        "success_rate": summary.success_rate,
    }


def _is_after_step(row: str, step: int) -> bool:
    first_cell = row.partition(",")[0]
    return first_cell.isdecimal() and int(first_cell) > step
