"""The figures of the experiments: learning curves, and a histogram of the selected skills.

Each `plot_` function yields the file `name`.png, or nothing if it has no data.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from blockstep.errors import UsageError
from blockstep.launch.experiments.design import ExperimentRun, ReportFiles
from blockstep.recordings.plots.csv_reader import CsvTable
from blockstep.recordings.plots.curves import PROGRESS_FILE_NAME, Curve, CurveCollection, Floats

WINDOW_ROWS = 5  # the rows of progress.csv that each point of a curve averages
_LINE_STYLES = (("C3", "-"), ("C0", ":"), ("C2", "--"), ("C4", "-."), ("C1", "-"), ("C5", ":"))
_NO_LEGEND = "_hidden"  # matplotlib omits labels that start with an underscore

RunsByLabel = Mapping[str, Sequence[ExperimentRun]]


def read_progress_columns(run: ExperimentRun, *columns: str) -> list[list[float]]:
    """Return `columns` from the progress.csv of `run`."""
    table = CsvTable(run.directory / PROGRESS_FILE_NAME, columns, columns)
    return [table.get_number_column(column) for column in columns]


def plot_score_curves(
    name: str,
    title: str,
    runs_by_label: RunsByLabel,
    score_name: str,
    x_column: Literal["episodes", "seconds"] = "episodes",
    markers: Mapping[str, float] = {},
) -> ReportFiles:
    """Plot the training score of each run. `markers` maps labels to the x positions of vertical lines."""
    if not any(runs_by_label.values()):
        return
    axes = _create_axes(title, f"Training {x_column}", f"{score_name} per episode")
    for (label, runs), (color, linestyle) in zip(runs_by_label.items(), _LINE_STYLES, strict=False):
        for index, run in enumerate(runs):
            x, episodes, scores = read_progress_columns(run, x_column, "episodes", "score")
            # The first row is skipped, because its episode count may include the training of skills.
            x, scores = x[1:], _compute_rolling_mean(scores[1:], np.diff(episodes))
            _plot_line(axes, x, scores, color, linestyle, _NO_LEGEND if index else label)
    for label, position in markers.items():
        axes.axvline(position, color="grey", linewidth=1, label=label)
    axes.set(xlim=0, ylim=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if x_column == "episodes" else "{x:g}")
    axes.legend(frameon=False)
    yield _encode_png(name, axes)


def plot_reward_curves(name: str, title: str, runs_by_label: RunsByLabel) -> ReportFiles:
    """Plot the rolling mean reward of each run, with the first seed's standard deviation as a band."""

    def compute_rewards(curve: Curve) -> tuple[Floats, Floats]:
        return curve.compute_rolling_statistics("reward", WINDOW_ROWS)

    y_label = "Reward per episode: rolling mean and standard deviation"
    return _plot_by_episode(name, title, y_label, runs_by_label, compute_rewards)


def plot_success_counts(name: str, title: str, runs_by_label: RunsByLabel) -> ReportFiles:
    """Plot the cumulative number of successful episodes of each run."""

    def count_successes(curve: Curve) -> tuple[Floats, None]:
        return np.cumsum(np.round(curve.points["episodes"] * curve.points["success"])), None

    return _plot_by_episode(name, title, "Cumulative clears", runs_by_label, count_successes)


def plot_skill_histogram(
    name: str, title: str, counts_by_label: Mapping[str, Sequence[Mapping[str, int]]]
) -> ReportFiles:
    """Plot the fraction of steps that each skill took. Each label has one mapping of counts per seed."""
    groups = {label: seed_counts for label, seed_counts in counts_by_label.items() if seed_counts}
    if not groups:
        return
    axes = _create_axes(title, "", "Fraction of steps")
    skills = list(dict.fromkeys(skill for seed_counts in groups.values() for skill in seed_counts[0]))
    totals = np.array(
        [
            [sum(counts.get(skill, 0) for counts in seed_counts) for seed_counts in groups.values()]
            for skill in skills
        ]
    )
    bar_width = 0.8 / len(skills)
    for index, (skill, fractions) in enumerate(zip(skills, totals / totals.sum(axis=0), strict=True)):
        positions = np.arange(len(groups)) + (index - (len(skills) - 1) / 2) * bar_width
        bars = axes.bar(positions, fractions, bar_width, label=skill)
        axes.bar_label(bars, [f"{fraction:.0%}" if fraction else "" for fraction in fractions])
    axes.set_xticks(range(len(groups)), list(groups))
    axes.vlines(np.arange(1, len(groups)) - 0.5, 0, 1, color="grey", linewidth=0.5)
    axes.set_ylim(0, 1.15)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, ncols=len(skills), loc="upper center")
    yield _encode_png(name, axes)


def _plot_by_episode(
    name: str,
    title: str,
    y_label: str,
    runs_by_label: RunsByLabel,
    compute_values: Callable[[Curve], tuple[Floats, Floats | None]],
) -> ReportFiles:
    """`compute_values` returns a curve's y values and their standard deviations, or None for counts."""
    axes = _create_axes(title, "Training episodes", y_label)
    for (label, runs), (color, linestyle) in zip(runs_by_label.items(), _LINE_STYLES, strict=False):
        collection = CurveCollection()
        for run in runs:
            with suppress(UsageError):  # a very short run has no completed episode
                collection.add_path(run.directory)
        if runs and not collection.curves:
            axes.plot([], color=color, linestyle=linestyle, label=f"{label} (no episode ended)")
        for index, curve in enumerate(collection.curves):
            x = curve.points["iteration"]
            y, std = compute_values(curve)
            _plot_line(axes, x, y, color, linestyle, _NO_LEGEND if index else label)
            if std is None:
                axes.update_datalim([(0, 0), (0, 1)])
                axes.yaxis.set_major_locator(MaxNLocator(integer=True))
            elif index == 0:
                axes.fill_between(x, y - std, y + std, color=color, alpha=0.15, linewidth=0)
    if axes.lines:
        axes.set(xlim=0)
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(integer=True))
        axes.legend(frameon=False)
        yield _encode_png(name, axes)


def _plot_line(
    axes: Axes, x: list[float] | Floats, y: list[float] | Floats, color: str, linestyle: str, label: str
) -> None:
    marker = "o" if len(x) == 1 else ""  # a line of one point is invisible
    axes.plot(x, y, color=color, linestyle=linestyle, marker=marker, label=label)


def _compute_rolling_mean(means: Sequence[float], episode_counts: Floats) -> list[float]:
    """Return the mean over the last WINDOW_ROWS rows at each row, weighted by `episode_counts`."""
    windows = (slice(max(end - WINDOW_ROWS, 0), end) for end in range(1, len(means) + 1))
    return [float(np.average(means[window], weights=episode_counts[window])) for window in windows]


def _create_axes(title: str, x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(8, 4.5), dpi=110, layout="constrained").add_subplot()
    axes.set(title=title, xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _encode_png(name: str, axes: Axes) -> tuple[str, bytes]:
    assert isinstance(axes.figure, Figure)
    file = BytesIO()
    axes.figure.savefig(file, format="png")
    return f"{name}.png", file.getvalue()
