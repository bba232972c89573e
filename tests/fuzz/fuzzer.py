"""Runs a target on seeded inputs in a child process, and saves one input for each distinct failure.

A target is a module here with `generate_input(rng) -> bytes` and a context manager `open_target(directory)`,
which yields a function that runs one input and returns the name of the outcome. An input fails if it raises,
crashes the process, hangs or exceeds MAX_MEMORY.

    PYTHONPATH=tests python -m fuzz.fuzzer missions maps --seconds 600
"""

import argparse
import faulthandler
import hashlib
import importlib
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

from numba.core import event

TARGETS = ("missions", "recordings", "maps", "agenthost", "malmoenv", "agent")
CPU_TIMEOUT_SECONDS = 20  # of CPU time, for one input
WALL_TIMEOUT_SECONDS = 600  # of wall-clock time, for one input
MAX_MEMORY = 2**30  # bytes resident
MAX_ADDRESS_SPACE = 6 * 2**30  # bytes; protects the machine from a runaway allocation


def run_fuzzer(target_name, findings_directory, *, seconds=float("inf"), seed=0, replay=()):
    """Return the count of each outcome and the CPU time used. A failure's outcome starts with 'FAILED'."""
    outcomes, cpu_seconds, input_count = Counter(), 0.0, len(replay) or sys.maxsize
    with suppress(KeyboardInterrupt):  # ends this target early, and keeps its counts
        while cpu_seconds < seconds and outcomes.total() < input_count:
            indices = range(outcomes.total(), input_count)
            for outcome, input_seconds, details, data in _run_worker(
                target_name, seed, indices, seconds - cpu_seconds, replay
            ):
                if details and (outcome := f"FAILED {outcome}") not in outcomes:
                    _save_finding(findings_directory / target_name, outcome, details, data)
                outcomes[outcome] += 1
                cpu_seconds += input_seconds
    return outcomes, cpu_seconds


def _run_worker(*worker_arguments):
    with tempfile.TemporaryDirectory() as temp_directory:
        context, directory = multiprocessing.get_context("spawn"), Path(temp_directory)
        reports, sender = context.Pipe(duplex=False)
        (
            worker := context.Process(
                target=_run_inputs, args=(*worker_arguments, directory, sender), daemon=True
            )
        ).start()
        sender.close()
        try:
            yield from _iter_reports(worker, reports, directory)
        finally:
            worker.kill()
            worker.join()


def _iter_reports(worker, reports, directory):
    try:
        while reports.poll(WALL_TIMEOUT_SECONDS):
            yield reports.recv()
        os.kill(worker.pid, signal.SIGPROF)
    except EOFError:
        pass
    worker.join()
    if worker.exitcode:
        stack = (directory / "stack").read_text()
        if not (directory / "input").exists():
            raise RuntimeError(f"The target did not start.\n{stack}")
        cause = "a hang" if worker.exitcode == -signal.SIGPROF else f"exit status {worker.exitcode}"
        frames = [line.strip() for line in stack.splitlines() if "File" in line and "/tests/" not in line]
        project_frames = [frame for frame in frames if "site-packages" not in frame and "/lib/" not in frame]
        yield f"{cause} at {project_frames[:1]}", 0.0, stack or cause, (directory / "input").read_bytes()


def _save_finding(directory, outcome, details, data):
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / hashlib.sha256(outcome.encode()).hexdigest()[:8]
    path.with_suffix(".input").write_bytes(data)
    path.with_suffix(".txt").write_text(f"{outcome}\n\n{details}")
    print(f"{path}.input: {outcome}", file=sys.stderr, flush=True)


def _run_inputs(target_name, seed, indices, seconds, replay, directory, reports):
    resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_SPACE, MAX_ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    stack = (directory / "stack").open("w")
    faulthandler.enable(stack)
    faulthandler.register(signal.SIGPROF, stack, chain=True)  # dumps the stack and exits, even in a kernel
    event.register("numba:compiler_lock", compile_timer := _CompileTimer())
    target = importlib.import_module(f"fuzz.{target_name}")
    with target.open_target(directory) as run_input:
        for index in indices:
            start_time = compile_timer.get_cpu_time_without_compiling()
            data = replay[index] if replay else target.generate_input(random.Random(f"{seed} {index}"))
            (directory / "input").write_bytes(data)
            signal.setitimer(signal.ITIMER_PROF, CPU_TIMEOUT_SECONDS)
            outcome, details = _try_input(run_input, data)
            signal.setitimer(signal.ITIMER_PROF, 0)
            if exceeds_memory := (peak := get_peak_memory()) > MAX_MEMORY:
                outcome, details = f"too much memory in {outcome} {index}", f"{peak:,} bytes\n{details}"
            seconds -= (input_seconds := compile_timer.get_cpu_time_without_compiling() - start_time)
            reports.send((outcome, input_seconds, details, data if details else b""))
            if exceeds_memory or seconds <= 0:
                break


def _try_input(run_input, data):
    try:
        return run_input(data), ""
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last_frame = [frame for frame in frames if "/lib/" not in frame.filename][-1]
        return (
            f"{type(error).__name__} at {Path(last_frame.filename).name}:{last_frame.lineno}",
            traceback.format_exc(),
        )


def get_peak_memory():
    """Return the peak resident bytes. Unlike `getrusage`, this excludes the parent process."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


class _CompileTimer(event.Listener):
    """Excludes compilation from the fuzzing time and from the hang timer."""

    depth = seconds = start_time = remaining_timeout = 0

    def on_start(self, _):
        if not self.depth:
            self.start_time, (self.remaining_timeout, _) = (
                time.process_time(),
                signal.setitimer(signal.ITIMER_PROF, 0),
            )
        self.depth += 1

    def on_end(self, _):
        self.depth -= 1
        if not self.depth:
            self.seconds += time.process_time() - self.start_time
            signal.setitimer(signal.ITIMER_PROF, self.remaining_timeout)

    def get_cpu_time_without_compiling(self):
        return time.process_time() - self.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time, for each target")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--findings", type=Path, default=Path("runs/fuzz"))
    parser.add_argument("--replay", action="store_true", help="run only the saved findings")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it in background jobs
    options, failed = parser.parse_args(), False
    for target_name in options.targets:
        replay = [
            path.read_bytes() for path in (options.findings / target_name).glob("*.input") if options.replay
        ]
        if options.replay and not replay:
            continue
        outcomes, cpu_seconds = run_fuzzer(
            target_name, options.findings, seconds=options.seconds, seed=options.seed, replay=replay
        )
        print(
            f"{target_name}: {outcomes.total():,} inputs in {cpu_seconds:.0f} s of CPU time, "
            f"seed {options.seed}"
        )
        for outcome, count in outcomes.most_common():
            print(f"{count:>12,} {outcome}", flush=True)
        failed |= any(outcome.startswith("FAILED") for outcome in outcomes)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
