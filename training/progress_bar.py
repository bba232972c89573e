"""Training progress on standard error: a bar on a terminal, and otherwise a periodic line."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from blockstep.agents.checkpoint import Budget, Counters
from blockstep.agents.episode_statistics import EpisodeSummary
from blockstep.training.run_logger import RowCallback

LINE_INTERVAL_SECONDS = 10
REDRAW_INTERVAL_SECONDS = 0.25


@contextmanager
def open_progress_bar(budget: Budget) -> Iterator[RowCallback]:
    """Yield a callback that displays the progress through `budget`."""
    console = Console(stderr=True)
    columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}")
    interval = REDRAW_INTERVAL_SECONDS if console.is_terminal else LINE_INTERVAL_SECONDS
    next_display_time = time.monotonic() + interval
    summary_text = ""

    def show_progress(counters: Counters, summary: EpisodeSummary | None) -> None:
        nonlocal next_display_time, summary_text
        if summary:
            summary_text = f", reward {summary.reward:.1f}, success {summary.success_rate:.1%}"
        text = f"{counters.steps:,} steps in {counters.seconds:.0f} s{summary_text}"
        bar.update(task_id, completed=budget.get_amount_used(counters), description=text)
        if time.monotonic() > next_display_time:
            next_display_time = time.monotonic() + interval
            if console.is_terminal:
                bar.refresh()
            else:
                print(text, file=sys.stderr)

    # `auto_refresh` would start a thread, and a process with threads cannot safely fork its workers.
    with Progress(*columns, console=console, auto_refresh=False, disable=not console.is_terminal) as bar:
        task_id = bar.add_task("starting", total=budget.total)
        yield show_progress
