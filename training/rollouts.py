"""Collects a learner's rollouts, either in this process or from supervised bridge processes."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from blockstep.agents.progress import TrainingProgress
from blockstep.bridge.envs import uses_engine
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.runner import collect_rollouts, run_bridge
from blockstep.bridge.threads import StopRequested
from blockstep.bridge.transport.addresses import open_private_address
from blockstep.bridge.transport.keys import CurveKeys
from blockstep.bridge.transport.listener import Listener
from blockstep.bridge.transport.server import AgentServer
from blockstep.bridge.turns import Agent, AgentSession, SessionSpec
from blockstep.errors import UsageError
from blockstep.processes.child import ChildProcess
from blockstep.processes.handle import ProcessHandle
from blockstep.processes.supervisor import ProcessSupervisor
from blockstep.recordings.episode_recorder import recover_episodes
from blockstep.training.forking import prepare_fork
from blockstep.training.watchdog import CHECK_INTERVAL_SECONDS, Watchdog

BRIDGE_EXIT_TIMEOUT_SECONDS = 10
RECORDING_EXIT_TIMEOUT_SECONDS = 600  # for a bridge that may still have archives to write

logger = logging.getLogger(__name__)


class LearningAgent(Agent, Protocol):
    """An agent that trains on its sessions until `progress.is_done`."""

    progress: TrainingProgress


class BridgeLauncher(Protocol):
    def start(self, job: BridgeJob, address: str) -> ProcessHandle:
        """Start a process that calls `run_bridge(job, address)`."""


@dataclass(frozen=True, slots=True)
class LocalBridgeLauncher:
    """Starts bridges as children of this process."""

    def start(self, job: BridgeJob, address: str) -> ProcessHandle:
        fork = not job.is_restart and "torch" not in sys.modules and prepare_fork()
        return ChildProcess(run_bridge, job, address, fork=fork)


@dataclass(frozen=True, slots=True)
class RolloutConfig:
    """Where the envs of `job` run.

    Parameters
    ----------
    num_bridges:
        The number of bridge processes. With 0, the envs run in the learner's process.
    bind_address:
        The agent server's address, at which further bridges may join. The default is a private address.
    keys:
        The keys for `bind_address` or `cluster_address`.
    cluster_address:
        The default address if `launcher` starts bridges on other machines.
    """

    job: BridgeJob
    num_bridges: int
    bind_address: str | None = None
    keys: CurveKeys | None = None
    launcher: BridgeLauncher = LocalBridgeLauncher()
    cluster_address: str | None = None

    def __post_init__(self) -> None:
        client_count = len(self.job.clients)
        if not uses_engine(self.job.clients) and self.num_bridges > client_count:
            raise UsageError(
                f"{self.num_bridges} bridges cannot share {client_count} clients. Decrease --bridges."
            )

    @property
    def exit_timeout_seconds(self) -> float:
        return RECORDING_EXIT_TIMEOUT_SECONDS if self.job.recording_directory else BRIDGE_EXIT_TIMEOUT_SECONDS


RolloutCollector = Callable[[LearningAgent, Callable[[], None]], None]


@contextmanager
def open_rollouts(config: RolloutConfig) -> Iterator[RolloutCollector]:
    """Yield a function `collect(learner, on_poll)`, which returns when `learner` is done.

    `on_poll` is called between steps and during waits. The bridges start on entry, so that they load while
    the caller builds the learner.
    """
    if not config.num_bridges:
        yield partial(_collect_in_process, config.job)
        return
    with ExitStack() as resources:
        yield _BridgePool(config, resources).collect_rollouts


def _collect_in_process(job: BridgeJob, learner: LearningAgent, on_poll: Callable[[], None]) -> None:
    def poll_until_done() -> None:
        on_poll()
        if learner.progress.is_done:
            raise StopRequested

    # There is no watchdog here. Training makes no progress exactly when every client is disconnected.
    timeouts = replace(job.timeouts, reconnect_seconds=job.timeouts.progress_seconds)
    collect_rollouts(replace(job, timeouts=timeouts), learner, poll_until_done)


class _BridgePool:
    """Supervised bridge processes and their agent server, which are all closed with `resources`.

    The server is created before the learner, so the pool acts as its Agent and forwards `join`.
    """

    def __init__(self, config: RolloutConfig, resources: ExitStack) -> None:
        server_key, bridge_key = config.keys or (None, None)
        self._config = config
        self._jobs = replace(config.job, key=bridge_key).split_jobs(config.num_bridges)
        self._learner: LearningAgent | None = None

        address = (
            config.bind_address or config.cluster_address or resources.enter_context(open_private_address())
        )
        self._listener = resources.enter_context(closing(Listener(address, server_key)))
        if config.job.recording_directory:
            # A bridge that was killed and not restarted leaves write-ahead logs.
            resources.callback(recover_episodes, config.job.recording_directory)
        # The supervisor may fork, so it must start before the server's ZeroMQ threads.
        factories = [partial(self._start_bridge, job) for job in self._jobs]
        self._supervisor = resources.enter_context(ProcessSupervisor("bridge", factories))
        server = AgentServer(self, self._listener, server_key, self._may_restart)
        self._server = resources.enter_context(closing(server))

    def join(self, spec: SessionSpec) -> tuple[AgentSession, int | None]:
        assert self._learner
        return self._learner.join(spec)

    def collect_rollouts(self, learner: LearningAgent, on_poll: Callable[[], None]) -> None:
        self._learner = learner
        config = self._config
        server = self._server
        if config.bind_address:
            logger.info(
                "More bridges may join: blockstep run %s --agent %s", config.job.task, server.public_address
            )
        watchdog = Watchdog(self._supervisor, config.job.timeouts)
        while not learner.progress.is_done:
            self._supervisor.restart_exited(work_started=server.batch_count > 0 or config.job.is_restart)
            heartbeats = {index for index, job in enumerate(self._jobs) if job.index in server.heartbeats}
            server.heartbeats.clear()
            watchdog.check_timeouts(heartbeats, server.batch_count)
            next_check_time = time.monotonic() + CHECK_INTERVAL_SECONDS
            while time.monotonic() < next_check_time and not learner.progress.is_done:
                server.handle_request()
                on_poll()
        server.close()
        self._supervisor.terminate_all(config.exit_timeout_seconds)

    def _start_bridge(self, job: BridgeJob, is_restart: bool) -> ProcessHandle:
        job = replace(job, is_restart=is_restart or job.is_restart)
        return self._config.launcher.start(job, self._listener.address)

    def _may_restart(self) -> bool:
        return bool(self._learner and self._learner.progress.stop_requested)
