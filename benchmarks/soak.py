"""Checks that a long run's memory and speed stay constant. Extra arguments go to `blockstep train`.

    python benchmarks/soak.py [--minutes 30] [--bridges 16] [--task dungeon] [--interval 60]

Memory is the proportional set size of all the run's processes. The first interval, in which they start, is
shown but not checked. The last column, the speed of a fixed loop, is not checked either: it shows whether
the machine's own speed changed.
"""

import argparse
import sys
import tempfile
import time
import timeit
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

TOLERANCE = 0.1
METRICS = ("memory, MiB", "steps per second", "steps per CPU second")
START_TIMEOUT_SECONDS = 600  # for the first row of progress, which may wait for a compilation
POLL_SECONDS = 0.1


class Sample(NamedTuple):
    time: float
    steps: int
    cpu_seconds: float
    memory_bytes: int
    pids: frozenset[int]


def measure_machine_speed() -> float:
    """Return the iterations of a fixed loop per CPU second."""
    iteration_count = 50
    return iteration_count / timeit.timeit(
        "sum(range(100_000))", timer=time.thread_time, number=iteration_count
    )


def read_step_count(progress_path: Path) -> int:
    rows = progress_path.read_text().split("\n")[1:-1] if progress_path.exists() else []
    return int(rows[-1].partition(",")[0]) if rows else 0


def take_sample(trainer: psutil.Popen, progress_path: Path) -> Sample:
    """Sample when a progress row is written, so that the step count and the clocks are simultaneous."""
    initial_steps, deadline = read_step_count(progress_path), time.monotonic() + START_TIMEOUT_SECONDS
    while (steps := read_step_count(progress_path)) == initial_steps:
        if trainer.poll() is not None or time.monotonic() > deadline:
            sys.exit("Training has ended or stalled.")
        time.sleep(POLL_SECONDS)
    now, processes = time.monotonic(), [trainer, *trainer.children(recursive=True)]
    cpu_seconds = sum(sum(process.cpu_times()[:4]) for process in processes)
    memory = sum(process.memory_full_info().pss for process in processes)
    return Sample(now, steps, cpu_seconds, memory, frozenset(process.pid for process in processes))


def monitor_training(
    trainer: psutil.Popen, progress_path: Path, interval_count: int, interval_seconds: float
) -> bool:
    samples, rows = [take_sample(trainer, progress_path)], []
    print(f"{'minute':>8}", *(f"{name:>20}" for name in (*METRICS, "machine speed")), flush=True)
    for index in range(1, interval_count + 2):
        time.sleep(max(0, samples[0].time + index * interval_seconds - time.monotonic()))
        previous, current = samples[-1], take_sample(trainer, progress_path)
        steps = current.steps - previous.steps
        samples.append(current)
        rows.append(
            (
                current.memory_bytes / 2**20,
                steps / (current.time - previous.time),
                steps / (current.cpu_seconds - previous.cpu_seconds),
            )
        )
        minute = f"{(index - 1) * interval_seconds / 60:.3g}" if index > 1 else "starting"
        print(
            f"{minute:>8}",
            *(f"{value:>20,.0f}" for value in (*rows[-1], measure_machine_speed())),
            flush=True,
        )
    changes = [last / first - 1 for first, last in zip(rows[1], rows[-1], strict=True)]
    for name, change in zip(METRICS, changes, strict=True):
        print(
            f"{name}: {change:+.1%}, {'within' if abs(change) <= TOLERANCE else 'NOT within'} {TOLERANCE:.0%}"
        )
    restart_count = len(samples[1].pids - samples[-1].pids)
    print(f"{len(samples[-1].pids)} processes, {restart_count} restarted")
    return max(map(abs, changes)) <= TOLERANCE and not restart_count


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--bridges", type=int, default=16)
    parser.add_argument("--task", default="dungeon")
    parser.add_argument("--interval", type=float, default=60, help="seconds")
    options, extra_arguments = parser.parse_known_args()
    interval_count = max(2, round(60 * options.minutes / options.interval))
    with tempfile.TemporaryDirectory() as directory:
        budget_seconds = (
            interval_count + 1
        ) * options.interval + 60  # training is terminated before this expires
        arguments = [
            "train",
            options.task,
            "--out",
            directory,
            "--bridges",
            options.bridges,
            "--seconds",
            budget_seconds,
        ]
        with tempfile.TemporaryFile("w+") as log:
            command = [sys.executable, "-m", "blockstep", *map(str, arguments), *extra_arguments]
            trainer = psutil.Popen(command, stdout=log, stderr=log)
            try:
                passed = monitor_training(
                    trainer, Path(directory, "progress.csv"), interval_count, options.interval
                )
            finally:
                with suppress(psutil.NoSuchProcess):
                    trainer.terminate()
                if trainer.wait(START_TIMEOUT_SECONDS):
                    log.seek(0)
                    print(log.read(), file=sys.stderr)
    print("The soak test", "passed." if passed else "failed.")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
