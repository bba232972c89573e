"""Runs a BridgeJob: builds its task, creates its rollout workers and monitors their clients.

The engine's envs share one worker, in the calling thread. Each client has a worker and a thread of its own,
so that a slow client does not block the others.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from threading import Event

from blockstep.bridge.envs import uses_engine
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.loop import EpisodeResult, sort_results
from blockstep.bridge.rollout_worker import RolloutWorker
from blockstep.bridge.seed_queue import SeedQueue
from blockstep.bridge.threads import StopRequested, WorkerThreads
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.bridge.turns import Agent, EncodingMismatchError
from blockstep.bridge.viewer_queue import ViewerQueue
from blockstep.errors import BlockstepError
from blockstep.mission_xml.check import require_supported
from blockstep.tasks.registry import build_task
from blockstep.tasks.task import BaseTask
from blockstep.utils.signals import CallCancelledError, make_cancellable, on_stop_signal
from blockstep.utils.timeouts import Timeouts

logger = logging.getLogger(__name__)


def run_bridge(job: BridgeJob, address: str) -> None:
    """Collect rollouts for the agent server at `address`. This is the main function of a bridge process.

    SIGTERM ends it between two steps, or cancels the running step.
    """
    stop_event = Event()

    def on_poll() -> None:
        if stop_event.is_set():
            raise StopRequested
        agent.send_heartbeat(job.index)

    # The trainer enforces the timeouts, because it tracks the state of all bridges.
    job = replace(job, timeouts=Timeouts(reconnect_seconds=math.inf))
    agent = RemoteAgent(address, key=job.key, timeouts=job.timeouts, on_poll=on_poll, waits_for_restart=False)
    with on_stop_signal(stop_event.set, is_supervised=True), closing(agent):
        collect_rollouts(job, agent, on_poll)


def collect_rollouts(job: BridgeJob, agent: Agent, on_poll: Callable[[], None]) -> None:
    """Step the envs until `agent` stops, `on_poll` raises StopRequested, or a signal cancels a step.

    `on_poll` is called after each step and while waiting for clients, never concurrently with the agent.
    """
    with suppress(StopRequested, CallCancelledError):
        threads = WorkerThreads()
        workers = _create_workers(job, agent, threads)
        _run_workers(job, workers, threads, on_poll)


def run_episodes(job: BridgeJob, agent: Agent, seed: int, max_steps: int | None) -> list[EpisodeResult]:
    """Run `job.episodes` episodes with consecutive seeds, and repeat any that a disconnection drops.

    A learning agent replaces `seed` with its own, and may stop before all episodes have run.
    """
    assert job.episodes
    threads = WorkerThreads()
    workers = _create_workers(job, agent, threads)
    learner_seed = workers[0].first_seed
    first_seed = seed if learner_seed is None else learner_seed
    seed_queue = SeedQueue(range(first_seed, first_seed + job.episodes), workers[0].num_envs, max_steps)
    _run_workers(job, workers, threads, lambda: None, seed_queue)
    return sort_results(seed_queue.results, job.episodes if learner_seed is None else 0)


def _create_workers(job: BridgeJob, agent: Agent, threads: WorkerThreads) -> list[RolloutWorker]:
    is_threaded = not uses_engine(job.clients)
    worker_jobs = job.split_jobs(len(job.clients)) if is_threaded else [job]

    def join_agent(task: BaseTask) -> list[RolloutWorker]:
        return [RolloutWorker(worker_job, task, agent, threads, is_threaded) for worker_job in worker_jobs]

    try:
        workers = join_agent(make_cancellable(build_task)(job.task))
    except EncodingMismatchError as error:
        workers = join_agent(build_task(replace(job.task, encoding=error.encoding)))
    if job.index == 0 and not job.is_restart:
        _log_task_warnings(job, workers[0].task)
    return workers


def _log_task_warnings(job: BridgeJob, task: BaseTask) -> None:
    for warning in task.warnings:
        logger.warning("%s: %s", job.task.name, warning)
    if job.task.xml and uses_engine(job.clients) and require_supported(task.as_minecraft_task().mission(0)):
        logger.info(
            "The engine runs %s approximately. `blockstep check` lists the differences.", job.task.name
        )


def _run_workers(
    job: BridgeJob,
    workers: Sequence[RolloutWorker],
    threads: WorkerThreads,
    on_poll: Callable[[], None],
    seed_queue: SeedQueue | None = None,
) -> None:
    def poll_in_main_thread() -> None:
        on_poll()
        if viewer:
            viewer.flush()

    def poll_in_worker_thread() -> None:
        with threads.lock_agent():
            on_poll()

    def monitor_workers() -> None:
        poll_in_main_thread()
        _check_clients(job, workers, seed_queue)

    with ExitStack() as resources:
        viewer = resources.enter_context(closing(ViewerQueue(workers[0].task))) if job.watch else None
        if uses_engine(job.clients):
            workers[0].run(seed_queue, viewer, poll_in_main_thread if viewer else on_poll)
            return
        for worker in workers:
            resources.callback(worker.abort_recordings)  # in case its thread is abandoned
        targets = [partial(worker.run, seed_queue, viewer, poll_in_worker_thread) for worker in workers]
        threads.run(targets, monitor_workers)


def _check_clients(job: BridgeJob, workers: Sequence[RolloutWorker], seed_queue: SeedQueue | None) -> None:
    """Log disconnections. Raise if the job cannot continue, or is finished while a client is down."""
    disconnections = {worker: disconnection for worker in workers if (disconnection := worker.disconnection)}
    if seed_queue:
        for worker, disconnection in disconnections.items():
            if worker.envs is None:  # the client has never responded, so its URL is probably wrong
                raise disconnection.error
        if seed_queue.is_finished and disconnections:
            raise StopRequested
    if len(disconnections) == len(workers):
        latest = max(disconnections.values(), key=lambda disconnection: disconnection.start_time)
        if not job.is_restart and not any(worker.has_stepped for worker in workers):
            raise latest.error
        if time.monotonic() > latest.start_time + latest.timeout_seconds:
            raise BlockstepError(
                f"Timed out after {latest.timeout_seconds:g} s waiting for a client to reconnect "
                f"(see --recovery-timeout): {latest.error}"
            )
    for worker in workers:
        worker.log_connection_change()
