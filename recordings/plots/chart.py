"""Rendering of learning curves with matplotlib."""

import math
from collections.abc import Sequence
from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from blockstep.recordings.names import format_path
from blockstep.recordings.plots.curves import Curve

_PANEL_TITLES = {"reward": "Reward", "steps": "Steps", "success": "Success"}
_MAX_NAME_LENGTH = 45  # characters, in the legend
_MAX_PLOTTED_POINTS = 2000  # per line, which exceeds the image's resolution


def draw_chart(curves: Sequence[Curve], suffix: str = ".png", window: int | None = None) -> bytes:
    """Return a chart of `curves`, encoded in the image format for `suffix`.

    Each curve is a rolling mean over `window` points, with a band of one standard deviation. Points that
    are single episodes are also drawn as dots.
    """
    figure = Figure(figsize=(9, 8), dpi=110, layout="constrained")
    panels = figure.subplots(len(_PANEL_TITLES), sharex=True, height_ratios=(3, 3, 2))
    for index, curve in enumerate(curves):
        _plot_curve(panels, curve, f"C{index}", window or _get_default_window(curve))
    for panel, title in zip(panels, _PANEL_TITLES.values(), strict=True):
        panel.set_ylabel(title)
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set(xlabel="Iteration (episodes)", ylim=(-0.04, 1.04))
    panels[-1].yaxis.set_major_formatter(PercentFormatter(1))
    panels[-1].xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(integer=True))
    lines = panels[-1].lines
    legend = figure.legend(
        lines, [line.get_label() for line in lines], loc="outside upper center", frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.align_ylabels()
    file = BytesIO()
    figure.savefig(file, format=suffix[1:])
    return file.getvalue()


def _plot_curve(panels: Sequence[Axes], curve: Curve, colour: str, window: int) -> None:
    points = curve.points
    stride = 1 + len(points) // _MAX_PLOTTED_POINTS
    subsample = slice(None, None, -stride)  # backwards, so that the last point is included
    iterations = points["iteration"][subsample]
    label = _format_label(curve, window)
    for panel, metric in zip(panels, _PANEL_TITLES, strict=True):
        mean, std = (values[subsample] for values in curve.compute_rolling_statistics(metric, window))
        panel.plot(iterations, mean, color=colour, label=label, marker="o" if len(mean) == 1 else "")
        if metric == "success":
            continue
        low = (mean - std).clip(0 if metric == "steps" else -math.inf)
        panel.fill_between(iterations, low, mean + std, color=colour, alpha=0.18, linewidth=0)
        if points["episodes"].max() == 1:
            panel.plot(iterations, points[metric][subsample], ".", color=colour, alpha=0.35, markersize=3)


def _get_default_window(curve: Curve) -> int:
    point_count = len(curve.points)
    is_aggregated = curve.points["episodes"].max() > 1  # each point is a logging interval
    return max(point_count // 100, 1) if is_aggregated else max(point_count // 25, 5)


def _format_counts(curve: Curve) -> str:
    summary = curve.get_summary()
    successes = "" if summary["successes"] is None else f"{summary['successes']:,} successes in "
    return f"{successes}{summary['episodes']:,} episodes"


def _escape_name(name: str) -> str:
    """Escape each character that the font lacks, which would be drawn as an empty box."""
    font = get_font(findfont(FontProperties()))
    return "".join(
        character if font.get_char_index(ord(character)) else character.encode("unicode_escape").decode()
        for character in format_path(name)
    )


def _format_label(curve: Curve, window: int) -> str:
    name = _escape_name(curve.name)
    if len(name) > _MAX_NAME_LENGTH:
        name = "..." + name[3 - _MAX_NAME_LENGTH :]
    label = f"{name}: {_format_counts(curve)}"
    return f"{label} (mean of {window:,} points)" if window > 1 else label
