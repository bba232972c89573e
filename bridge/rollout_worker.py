"""A vector env and its agent session, which keep running when the client or the agent disconnects.

A disconnection is never reported to the agent as the end of an episode. The running episodes are dropped, and
the next batch has `first` set for every env.
"""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import NamedTuple

from blockstep.bridge.envs import open_envs, uses_engine
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.loop import Envs, StepCallback, create_session_spec, iter_steps, run_episode_batch
from blockstep.bridge.recorder import Recorder, find_next_iteration
from blockstep.bridge.seed_queue import SeedQueue
from blockstep.bridge.threads import POLL_INTERVAL_SECONDS, LockedSession, WorkerThreads
from blockstep.bridge.turns import (
    Agent,
    AgentDisconnectedError,
    AgentSession,
    Decision,
    StepBatch,
    StochasticAgent,
)
from blockstep.bridge.viewer_queue import ViewerQueue
from blockstep.errors import BlockstepError
from blockstep.tasks.client import ClientError
from blockstep.tasks.task import BaseTask, TaskVectorEnv
from blockstep.utils.backoff import Backoff
from blockstep.utils.signals import make_cancellable

INITIAL_RECONNECT_DELAY_SECONDS = 0.05
MAX_RECONNECT_DELAY_SECONDS = 2.0

logger = logging.getLogger(__name__)


class Disconnection(NamedTuple):
    error: ClientError  # raised by the latest attempt to reconnect
    start_time: float
    timeout_seconds: float


class RolloutWorker:
    """Joins `agent` on construction, and steps the envs of `job` in `run`.

    With `is_threaded`, the worker has one client, runs in one of `threads`, and reconnects when the client
    fails. Otherwise it runs a batch of envs on the engine in the main thread, and takes no lock per step.
    """

    def __init__(
        self, job: BridgeJob, task: BaseTask, agent: Agent, threads: WorkerThreads, is_threaded: bool
    ) -> None:
        self.task = task.with_stall_limit() if job.limits_stalls else task
        self.num_envs = job.num_envs if task.is_batched and not is_threaded else 1
        self.envs: Envs | None = None  # opened by `run`
        self.disconnection: Disconnection | None = None
        self.has_stepped = False
        self.first_seed: int | None = None  # from a learner's `join`, until the next reset uses it
        self._job = job
        self._agent = agent
        self._threads = threads
        self._is_threaded = is_threaded
        self._session_spec = create_session_spec(task, self.num_envs)
        self._callbacks: list[StepCallback] = [self._mark_connected] if is_threaded else []
        self._backoff = Backoff(INITIAL_RECONNECT_DELAY_SECONDS, MAX_RECONNECT_DELAY_SECONDS)
        self._is_disconnection_logged = False
        self._start_time = time.monotonic()
        self._join_agent()

    def run(
        self, seed_queue: SeedQueue | None, viewer: ViewerQueue | None, on_step: Callable[[], None]
    ) -> None:
        """Run the episodes of `seed_queue` or, without one, step until the agent stops."""
        with suppress(ClientError), ExitStack() as resources:  # closing a disconnected client may fail
            while True:
                try:
                    if self.envs is None:
                        self.envs = self._open_envs(resources, seed_queue, viewer)
                        self._callbacks.append(lambda *_: on_step())
                    if seed_queue:
                        return self._run_queued_episodes(self.envs, seed_queue)
                    return self._run_until_stopped(self.envs)
                except AgentDisconnectedError as error:
                    self.abort_recordings(str(error))
                    logger.warning("%s Waiting for it to reconnect.", error)
                    with self._threads.lock_agent():
                        self._join_agent()
                    logger.info("Reconnected to the agent.")
                except ClientError as error:
                    self.abort_recordings(str(error))
                    self._wait_before_reconnecting(error)

    def abort_recordings(self, fault: str | None = None) -> None:
        """Save the running episodes' recordings. Another thread may call it."""
        if isinstance(self.envs, Recorder):
            self.envs.abort_episodes(fault)

    def log_connection_change(self) -> None:
        """Log whether the client has disconnected or reconnected since the last call."""
        url = self._job.clients[0]
        disconnection = self.disconnection
        if disconnection and not self._is_disconnection_logged:
            logger.warning("%s disconnected. Retrying until it reconnects: %s", url, disconnection.error)
        elif self._is_disconnection_logged and not disconnection:
            logger.info("%s reconnected.", url)
        self._is_disconnection_logged = disconnection is not None

    def _run_until_stopped(self, envs: Envs) -> None:
        seed = self.first_seed
        self.first_seed = None  # after a client's disconnection, the envs continue their own seed sequence
        for _ in iter_steps(envs, self._session, seed, self._callbacks):
            pass

    def _run_queued_episodes(self, envs: Envs, queue: SeedQueue) -> None:
        while not queue.is_finished:
            with self._threads.lock_agent():
                seeds = queue.get_next_batch()
                if seeds and isinstance(self._agent, StochasticAgent):
                    self._set_session(self._agent.create_seeded_session(self._session_spec, seeds.start))
            if seeds is None:  # another worker may still requeue its seeds
                self._threads.sleep_unless_stopped(POLL_INTERVAL_SECONDS)
                continue
            try:
                if not run_episode_batch(
                    envs, self._session, seeds, queue.results, queue.max_steps, self._callbacks
                ):
                    queue.is_cancelled = True
            except AgentDisconnectedError:
                queue.requeue_batch(seeds, None)
                raise
            except ClientError as error:
                # A failed attempt to reconnect does not count as a drop of these seeds.
                queue.requeue_batch(seeds, None if self.disconnection else error)
                raise

    def _open_envs(
        self, resources: ExitStack, seed_queue: SeedQueue | None, viewer: ViewerQueue | None
    ) -> Envs:
        job = self._job
        envs = make_cancellable(open_envs)(self.task, job.clients, self.num_envs, job.video)
        resources.enter_context(closing(envs))
        # These are wrapped inside the recorder, whose own work must not be cancelled.
        envs.reset = make_cancellable(envs.reset)  # type: ignore[method-assign]
        envs.step = make_cancellable(envs.step)  # type: ignore[method-assign]
        if viewer and job.watch:
            self._callbacks.append(partial(viewer.add_step, envs))
        if not job.recording_directory:
            return envs
        recorder = _create_recorder(envs, job, seed_queue.seeds.start if seed_queue else None)

        def set_q_values(_: StepBatch, decision: Decision) -> None:
            recorder.q_values = decision.values

        self._callbacks.append(set_q_values)
        return resources.enter_context(closing(recorder))

    def _join_agent(self) -> None:
        session, self.first_seed = self._agent.join(self._session_spec)
        self._set_session(session)

    def _set_session(self, session: AgentSession) -> None:
        self._session = LockedSession(session, self._threads) if self._is_threaded else session

    def _mark_connected(self, *_: object) -> None:
        self.has_stepped = True
        self.disconnection = None
        self._backoff.reset()

    def _wait_before_reconnecting(self, error: ClientError) -> None:
        if not self._is_threaded:
            raise BlockstepError(str(error))
        if self.disconnection:
            self.disconnection = self.disconnection._replace(error=error)
        else:
            now = time.monotonic()
            timeout_seconds = self._job.timeouts.get_reconnect_timeout(now - self._start_time)
            self.disconnection = Disconnection(error, now, timeout_seconds)
        self._threads.sleep_unless_stopped(self._backoff.get_next_delay())


def _create_recorder(envs: TaskVectorEnv, job: BridgeJob, first_seed: int | None) -> Recorder:
    assert job.recording_directory
    first_iteration = job.first_iteration
    if job.is_restart:
        first_iteration = max(first_iteration, find_next_iteration(job.recording_directory))
    return Recorder(
        envs,
        job.recording_directory,
        every=job.record_every,
        first_iteration=first_iteration,
        bridge_index=job.index,
        bridge_count=job.bridge_count,
        episodes=job.episodes,
        first_seed=first_seed,
        background=job.episodes is None and uses_engine(job.clients),
        write_ahead=not uses_engine(job.clients),
    )
