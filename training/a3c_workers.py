"""Runs and supervises A3C's worker processes."""

import math
import multiprocessing
import time
from collections.abc import Callable
from ctypes import Array, c_bool
from dataclasses import replace
from functools import partial

import torch

from blockstep.agents.a3c.shared_parameters import A3cCoordinator, SharedParameters
from blockstep.agents.a3c.worker import A3cWorker
from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.config import A3cConfig
from blockstep.bridge.envs import uses_engine
from blockstep.bridge.transport.addresses import offset_address
from blockstep.errors import UsageError
from blockstep.processes.child import ChildProcess
from blockstep.processes.handle import EXIT_TIMEOUT_SECONDS
from blockstep.processes.supervisor import ProcessSupervisor
from blockstep.tasks.task import BaseTask
from blockstep.training.forking import prepare_fork
from blockstep.training.rollouts import LocalBridgeLauncher, RolloutConfig, open_rollouts
from blockstep.training.watchdog import CHECK_INTERVAL_SECONDS, Watchdog
from blockstep.utils.signals import on_stop_signal
from blockstep.utils.system import count_cores

MAX_DEFAULT_WORKERS = 16  # with more, the gradients become stale


def count_workers(a3c_config: A3cConfig, task: BaseTask, config: RolloutConfig) -> int:
    """Return the requested number of workers, or by default one per core or per client."""
    requested_count = a3c_config.worker_count
    client_count = len(config.job.clients)
    if uses_engine(config.job.clients):
        # An env that cannot be batched is a whole Minecraft instance, which uses gigabytes of memory.
        return requested_count or (min(count_cores(), MAX_DEFAULT_WORKERS) if task.is_batched else 1)
    if requested_count and requested_count > client_count:
        raise UsageError(
            f"{requested_count} workers cannot share {client_count} clients. Pass --workers {client_count}."
        )
    return requested_count or min(client_count, MAX_DEFAULT_WORKERS)


def run_workers(coordinator: A3cCoordinator, config: RolloutConfig, on_poll: Callable[[], None]) -> None:
    """Keep the workers running until `coordinator` is done, and call `on_poll` periodically."""
    progress = coordinator.progress
    heartbeat_flags = multiprocessing.get_context("spawn").RawArray(c_bool, coordinator.worker_count)
    # Neither Ray nor CUDA supports forking.
    allows_fork = isinstance(config.launcher, LocalBridgeLauncher) and not torch.cuda.is_available()

    def start_worker(index: int, worker_config: RolloutConfig, is_restart: bool) -> ChildProcess:
        return ChildProcess(
            _run_worker,
            replace(progress.initial, arrays={}),
            coordinator.shared_parameters,
            heartbeat_flags,
            index,
            replace(worker_config, job=replace(worker_config.job, is_restart=is_restart)),
            fork=allows_fork and not is_restart and prepare_fork(),
        )

    worker_configs = _split_config(config, coordinator.worker_count)
    factories = [
        partial(start_worker, index, worker_config) for index, worker_config in enumerate(worker_configs)
    ]
    with ProcessSupervisor("worker", factories) as supervisor:
        watchdog = Watchdog(supervisor, config.job.timeouts)
        while not progress.is_done:
            step_count = progress.steps_since_start
            supervisor.restart_exited(work_started=step_count > 0)
            heartbeats = {index for index, is_set in enumerate(heartbeat_flags) if is_set}
            for index in heartbeats:
                heartbeat_flags[index] = False
            watchdog.check_timeouts(heartbeats, step_count)
            on_poll()
            time.sleep(CHECK_INTERVAL_SECONDS)
            progress.refresh_counters()  # last, so that a worker that has finished is not restarted
        supervisor.terminate_all(config.exit_timeout_seconds + EXIT_TIMEOUT_SECONDS)
    progress.refresh_counters()


def _split_config(config: RolloutConfig, worker_count: int) -> list[RolloutConfig]:
    """Give each worker its own clients, its own bridges (if there are any) and its own address."""
    # Only the parent can detect that no worker makes progress, so the workers have no progress timeout.
    job = replace(config.job, timeouts=replace(config.job.timeouts, progress_seconds=math.inf))
    return [
        replace(
            config,
            job=worker_job,
            num_bridges=config.num_bridges and max(1, len(range(index, config.num_bridges, worker_count))),
            bind_address=config.bind_address and offset_address(config.bind_address, index),
        )
        for index, worker_job in enumerate(job.split_jobs(worker_count))
    ]


def _run_worker(
    initial: Checkpoint,
    shared_parameters: SharedParameters,
    heartbeat_flags: "Array[c_bool]",
    index: int,
    config: RolloutConfig,
) -> None:
    torch.set_flush_denormal(True)  # a near-deterministic policy produces many denormals, which are slow
    worker = A3cWorker(initial, shared_parameters, index)

    def on_poll() -> None:
        heartbeat_flags[index] = True
        worker.progress.refresh_counters()

    def request_stop() -> None:
        # A finished run also terminates its workers, whose bridges must not then wait for a restart.
        worker.progress.refresh_counters()
        if not worker.progress.is_done:
            worker.progress.request_stop()

    with on_stop_signal(request_stop, is_supervised=True), open_rollouts(config) as collect_rollouts:
        collect_rollouts(worker, on_poll)
