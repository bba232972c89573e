"""Times commands as subprocesses. A child inherits its parent's peak memory, so import nothing large."""

import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from socket import create_server
from typing import NamedTuple

FOREST = Path(__file__).with_name("forest.xml")
ORCHARD = Path(__file__).parents[1] / "tests/orchard.xml"


class CommandCost(NamedTuple):
    seconds: float  # wall-clock time
    megabytes: float  # the peak resident memory of its largest process
    stderr: str


def create_command(command_line: str) -> list[str]:
    return [sys.executable, "-m", "blockstep", *shlex.split(command_line)]


def time_command(command: list, repeats: int = 1, **options) -> CommandCost:
    """Run `command` `repeats` times, and return the cost of the run with the median time."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as log:
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log, **options)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            log.seek(0)
            costs.append(CommandCost(seconds, usage.ru_maxrss / 1024, log.read()))
        if process.returncode:
            sys.exit(f"{shlex.join(map(str, command))} failed:\n{costs[-1].stderr}")
    return statistics.median_low(costs)


@contextmanager
def run_server(command_line: str, **options) -> Iterator[tuple[str, str]]:
    """Run a command that listens on `{port}`. Once it is ready, yield its address and its output."""
    with create_server(("127.0.0.1", 0)) as probe:
        command = create_command(command_line.format(port=probe.getsockname()[1]))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            output = ""
            while not (ready_match := re.search(r"(?:ready|Serving) at (\S+\d)", output)):
                output += process.stdout.readline() or sys.exit(f"{command_line} failed:\n{output}")
            yield ready_match[1], output
        finally:
            process.terminate()


@contextmanager
def run_embedded_clients() -> Iterator[list[str]]:
    """Yield the URLs of two embedded clients, one per protocol."""
    with (
        tempfile.TemporaryDirectory() as directory,
        run_server(f"launch --port {{port}} --out {directory}") as (malmo, _),
        run_server(f"launch --port {{port}} --out {directory} --env") as (minerl, _),
    ):
        yield [malmo, minerl]
