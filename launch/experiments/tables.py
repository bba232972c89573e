"""Tables of results with 95% confidence intervals, in Markdown and CSV."""

import csv
import math
from collections.abc import Sequence
from io import StringIO
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from blockstep.launch.experiments.design import Metrics, ReportFiles

CONFIDENCE = 0.95
INTERVAL_NOTE = (
    "± is a 95% confidence interval: Student's t over the seeds, "
    "or, where there is one seed, over that agent's episodes alone."
)
INTEGRATION_STEPS = 10_000


class Estimate(NamedTuple):
    mean: float
    margin: float | None = None  # half the width of the confidence interval


class Column(NamedTuple):
    title: str
    key: str  # the name of a metric
    format_spec: str = ".2f"


class Row(NamedTuple):
    labels: tuple[str, ...]
    metrics: Sequence[Metrics]  # one per seed
    published_metrics: Metrics = {}  # noqa: RUF012


def estimate_mean(metrics: Sequence[Metrics], key: str) -> Estimate | None:
    """Estimate the metric `key` over the seeds, or over the episodes if `metrics` has only one seed.

    Return None unless every seed has a value: omitting an agent that never succeeded would bias the mean.
    """
    values = [seed_metrics[key] for seed_metrics in metrics if seed_metrics.get(key) is not None]
    if not values or len(values) < len(metrics):
        return None
    if len(values) > 1:
        sample_count = len(values)
        std = stdev(values)
    else:
        sample_count = metrics[0].get("episodes", 1)
        std = metrics[0].get(f"{key}_std")
        if key.endswith("_rate"):
            # The Agresti-Coull interval, whose width is nonzero even for a rate of 0 or 1.
            adjusted_rate = (values[0] * sample_count + 2) / (sample_count + 4)
            std = math.sqrt(adjusted_rate * (1 - adjusted_rate))
    if std is None or sample_count == 1:
        return Estimate(fmean(values))
    return Estimate(fmean(values), compute_t_critical_value(sample_count - 1) * std / math.sqrt(sample_count))


def compute_t_critical_value(degrees_of_freedom: int) -> float:
    """Return the two-sided critical value of Student's t distribution at CONFIDENCE.

    Substituting `t = sqrt(degrees_of_freedom) * tan(angle)` turns the density into a power of `cos(angle)`,
    which is integrated numerically.
    """
    scale = math.sqrt(degrees_of_freedom)
    angles = np.linspace(0, min(math.pi / 2, 10 / scale), INTEGRATION_STEPS + 1)
    cumulative = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees_of_freedom - 1))
    return scale * math.tan(np.interp(CONFIDENCE * cumulative[-1], cumulative, angles[1:]))


def render_table(
    name: str,
    title: str,
    label_titles: Sequence[str],
    columns: Sequence[Column],
    rows: Sequence[Row],
    note: str = "",
) -> ReportFiles:
    """Yield `name`.md and `name`.csv. Rows without results are omitted, and so is a table without rows."""
    rows = [row for row in rows if row.metrics]
    if not rows:
        return
    markdown_rows = [
        [*label_titles, "Seeds", *(column.title for column in columns)],
        ["---"] * len(label_titles) + ["--:"] * (1 + len(columns)),
    ]
    csv_header = [column.key + suffix for column in columns for suffix in ("", "_ci95")]
    csv_rows: list[list[object]] = [[*map(str.lower, label_titles), "seeds", *csv_header]]
    for row in rows:
        estimates = [
            estimate_mean([row.published_metrics], column.key) or estimate_mean(row.metrics, column.key)
            for column in columns
        ]
        labels = [*row.labels, str(len(row.metrics))]
        markdown_rows.append([*labels, *map(_format_estimate, estimates, columns)])
        numbers = (number for estimate in estimates for number in estimate or (None, None))
        csv_rows.append([*labels, *(number and round(number, 4) for number in numbers)])

    markdown = "\n".join(f"| {' | '.join(cells)} |" for cells in markdown_rows)
    footer = f"{note} {INTERVAL_NOTE}".strip()
    yield f"{name}.md", f"# {title}\n\n{markdown}\n\n{footer}\n".encode()
    csv_file = StringIO()
    csv.writer(csv_file, lineterminator="\n").writerows(csv_rows)
    yield f"{name}.csv", csv_file.getvalue().encode()


def _format_estimate(estimate: Estimate | None, column: Column) -> str:
    return " ± ".join(format(number, column.format_spec) for number in estimate or () if number is not None)
