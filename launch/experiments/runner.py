"""Execution of an experiment's runs, each of which is trained and evaluated in its own process."""

import json
import logging
import os
import shutil
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from blockstep.agents.checkpoint import CHECKPOINT_FILE_NAME, load_checkpoint
from blockstep.errors import BlockstepError
from blockstep.launch.experiments.design import ExperimentRun
from blockstep.processes.child import ChildProcess
from blockstep.processes.handle import ProcessHandle, terminate_processes
from blockstep.training.evaluate import evaluate
from blockstep.training.train import train
from blockstep.utils.files import atomic_path

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
POLL_INTERVAL_SECONDS = 0.1
MAX_RETRIES = 5  # per run

logger = logging.getLogger(__name__)


def _start_local_run(run: ExperimentRun, episodes: int) -> ProcessHandle:
    return ChildProcess(execute_run, run, episodes)


def complete_runs(
    runs: Sequence[ExperimentRun],
    episodes: int,
    jobs: int,
    start_run: Callable[[ExperimentRun, int], ProcessHandle] = _start_local_run,
    retried_errors: tuple[type[BlockstepError], ...] = (),
) -> list[str]:
    """Execute the unfinished `runs`, `jobs` at a time, and return an error message for each that fails.

    A failure does not stop the other runs. A run that fails with one of `retried_errors` is resumed.
    """
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # set here, because a child reads it while importing numpy
    pending = deque(run for run in runs if not run.is_finished)
    running: dict[ProcessHandle, ExperimentRun] = {}
    retry_counts = Counter[str]()
    error_messages = []
    ended_count = len(runs) - len(pending)
    minutes = sum(run.variant.seconds for run in pending) / 60
    logger.info(
        "%d of %d runs remaining, %d at a time: %.1f minutes of training",
        len(pending),
        len(runs),
        jobs,
        minutes,
    )
    try:
        while pending or running:
            while pending and len(running) < jobs:
                run = pending.popleft()
                running[start_run(run, episodes)] = run
            time.sleep(POLL_INTERVAL_SECONDS)
            for handle in [handle for handle in running if not handle.is_running]:
                run = running.pop(handle)
                failure = handle.get_failure()
                handle.kill()
                if isinstance(failure, retried_errors) and retry_counts[str(run)] < MAX_RETRIES:
                    logger.warning("%s will resume from its last checkpoint: %s", run, failure)
                    retry_counts[str(run)] += 1
                    pending.appendleft(run)
                    continue
                ended_count += 1
                status = "finished" if run.is_finished else "failed"
                logger.info("[%d/%d] %s %s", ended_count, len(runs), run, status)
                if not run.is_finished:
                    error_messages.append(f"{run}: {failure or 'It was stopped.'} Its log is {run.log_path}.")
    except KeyboardInterrupt:
        logger.info("Stopping. Repeat the command to resume.")
        raise
    finally:
        with suppress(BlockstepError):
            terminate_processes(list(running))
    return error_messages


def execute_run(run: ExperimentRun, episodes: int) -> None:
    """Finish the training and the evaluations of `run`. This is the entry point of its process."""
    # In the parent's process group, it would receive both Ctrl-C and the parent's SIGTERM, and the second
    # signal would interrupt the saving of its checkpoint.
    os.setpgrp()
    run.log_path.parent.mkdir(parents=True, exist_ok=True)
    with run.log_path.open("a") as log_file:
        os.dup2(log_file.fileno(), sys.stderr.fileno())
    if not _is_trained(run):
        _train_run(run)
    if not _is_trained(run):  # after a stop signal, `train` saves and returns
        return
    for name in run.variant.evaluations:
        if not run.get_metrics_path(name).is_file():
            _evaluate_run(run, name, episodes)


def _is_trained(run: ExperimentRun) -> bool:
    return (run.directory / CHECKPOINT_FILE_NAME).is_file() and load_checkpoint(run.directory).is_finished


def _train_run(run: ExperimentRun) -> None:
    variant = run.variant
    resume = (run.directory / CHECKPOINT_FILE_NAME).is_file()
    if not resume:
        shutil.rmtree(run.directory, ignore_errors=True)  # left by a run that was killed before it saved
    logger.info(
        "%s %s: %s %s", "Resuming" if resume else "Training", run, variant.task, variant.format_options()
    )
    train(
        variant.task,
        output_directory=run.directory,
        task_options=variant.task_options,
        agent=variant.agent,
        preset=variant.preset,
        agent_options=variant.agent_options,
        seconds=None if resume else variant.seconds,
        resume=resume,
        seed=run.seed,
        bridges=1 if variant.python else 0,
        python=variant.python,
    )


def _evaluate_run(run: ExperimentRun, name: str, episodes: int) -> None:
    evaluation = run.variant.evaluations[name]
    logger.info("Evaluating %s: %s", run, name)
    result = evaluate(
        run.directory,
        task_options=evaluation.task_options,
        episodes=episodes,
        sample=evaluation.sample,
        python=run.variant.python,
    )
    with atomic_path(run.get_metrics_path(name)) as temporary_path:
        temporary_path.write_text(json.dumps(result.to_json()) + "\n")
