"""Functions that the benchmarks share: measuring a rate, and comparing it with a baseline."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Restrict this thread, and the processes that it starts, to one core."""
    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original_affinity)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, original_affinity)


def measure_rate(run_workload: Callable[[], int], seconds: float = 1.0, repeats: int = 3) -> float:
    """Return the median units per wall-clock second. `run_workload` returns its number of units."""
    run_workload()  # warm-up, which includes compilation
    rates = []
    for _ in range(repeats):
        unit_count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            unit_count += run_workload()
        rates.append(unit_count / elapsed)
    return statistics.median(rates)


def print_result(
    title: str, value: float, unit: str, baseline: str = "", baseline_value: float | None = None
) -> None:
    """Print `value`, and its ratio to `baseline_value` if that is not None."""
    comparison = (
        ""
        if baseline_value is None
        else f" | {baseline}: {_format_number(baseline_value)} | ratio {value / baseline_value:.3g}"
    )
    print(f"{title}: {_format_number(value)} {unit}{comparison}", flush=True)


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_row(*cells: str | float) -> None:
    """Print a line of a Markdown table."""
    print(
        "|",
        " | ".join(cell if isinstance(cell, str) else _format_number(cell) for cell in cells),
        "|",
        flush=True,
    )


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row("---", *["--:"] * (len(titles) - 1))
