"""Connects to a Ray cluster, and runs a function in a process on any node with enough free resources."""

import logging
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from textwrap import shorten
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError

from blockstep.bridge.transport.addresses import MAX_PORT
from blockstep.errors import BlockstepError, UsageError
from blockstep.launch.cluster.node_actor import ActorStatus, NodeActor, RemoteCall
from blockstep.processes.handle import ProcessHandle, ProcessKilledError
from blockstep.training.forking import get_user_code_variables

CONNECT_TIMEOUT_SECONDS = 10
STATUS_INTERVAL_SECONDS = 1
QUEUED_WARNING_SECONDS = 20  # a process that is queued for longer logs a warning
MAX_CAUSE_LENGTH = 300

logger = logging.getLogger(__name__)

_RemoteNodeActor: Any = ray.remote(NodeActor)


class NodeLostError(ProcessKilledError):
    """Ray lost the process or its node, or killed the process because the node ran out of memory."""


@contextmanager
def open_cluster(address: str) -> Iterator[None]:
    """Join the cluster for the duration of the block, and restore stdout afterwards."""
    with redirect_stdout(sys.stdout):
        join_cluster(address)
        try:
            yield
        finally:
            ray.shutdown()


def join_cluster(address: str) -> None:
    """Join the running cluster at HOST:PORT or `auto`. Refuse other addresses, which would start one."""
    if ray.is_initialized():
        return
    if address != "auto":
        _require_reachable(address)
    sys.stdout = sys.stderr  # Ray logs to stdout, which is reserved for the command's results
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError, RayError) as error:
        cause = shorten(str(error), MAX_CAUSE_LENGTH)
        raise BlockstepError(f"Cannot join Ray at {address}: {cause} See docs/clusters.md.") from None
    finally:
        signal.signal(signal.SIGTERM, sigterm_handler)  # Ray's handler would exit without saving


def get_node_address() -> str:
    """Return the IP address at which the other nodes reach this one."""
    return str(ray.util.get_node_ip_address())


def get_node_core_counts() -> list[int]:
    """Return the number of CPUs of each live node that has any."""
    core_counts = (int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
    return [count for count in core_counts if count]


class RayProcess(ProcessHandle):
    """Runs `call` on a node, where it reserves `num_cpus` and `memory_gib`.

    Reading `is_running` polls the node, and calls `on_file(relative_path, content)` for each modified file.
    """

    def __init__(
        self, call: RemoteCall, num_cpus: int, memory_gib: float, on_file: Callable[[str, bytes], None]
    ) -> None:
        self._num_cpus = num_cpus
        self._memory_gib = memory_gib
        self._on_file = on_file
        self._actor = _RemoteNodeActor.options(
            num_cpus=num_cpus, memory=int(memory_gib * 2**30), scheduling_strategy="SPREAD"
        ).remote(call, get_user_code_variables())
        self._status: ActorStatus | None = None  # None until the actor is scheduled
        self._request_status()

    @property
    def is_running(self) -> bool:
        if self._status is None or self._status.is_running:
            self._poll_status()
        return self._status is None or self._status.is_running

    @property
    def is_queued(self) -> bool:
        return self._status is None

    def get_failure(self) -> BlockstepError | None:
        return self._status.failure if self._status else None

    def terminate(self) -> None:
        if self.is_running and not self.is_queued:
            self._actor.terminate.remote()
        else:
            self.kill()  # a queued actor may never be scheduled

    def kill(self) -> None:
        ray.kill(self._actor)
        self._status = ActorStatus(False, self.get_failure(), {})

    def _request_status(self) -> None:
        self._pending_status = self._actor.get_status.remote()
        self._request_time = time.monotonic()

    def _poll_status(self) -> None:
        elapsed_seconds = time.monotonic() - self._request_time
        if not self._pending_status and elapsed_seconds > STATUS_INTERVAL_SECONDS:
            self._request_status()
        if self._pending_status and ray.wait([self._pending_status], timeout=0)[0]:
            self._status = _fetch_status(self._pending_status)
            self._pending_status = None
            for name in list(self._status.files):
                self._on_file(name, self._status.files.pop(name))
        if self.is_queued and elapsed_seconds > QUEUED_WARNING_SECONDS:
            _warn_queued_once(self._num_cpus, self._memory_gib)


def _fetch_status(object_ref: Any) -> ActorStatus:
    """Return the result of `NodeActor.get_status`, or a final status with Ray's error as the failure."""
    failure: BlockstepError
    try:
        return ActorStatus(*ray.get(object_ref))
    except RayError as error:
        has_init_failed = isinstance(error, RayActorError) and error.actor_init_failed
        if isinstance(error, RayTaskError) or has_init_failed:
            cause = str(error).strip().splitlines()[-1]
            failure = BlockstepError(
                f"A node cannot run the process ({cause}). Install this version of blockstep on every node."
            )
        else:
            failure = NodeLostError(
                f"Ray lost the process: its node failed or ran out of memory ({type(error).__name__})."
            )
        return ActorStatus(False, failure, {})


def _require_reachable(address: str) -> None:
    """Fail early, because Ray would keep retrying for many minutes."""
    host, _, port = address.rpartition(":")
    is_valid_port = port.isdecimal() and len(port) <= len(str(MAX_PORT)) and int(port) <= MAX_PORT
    if not host or "/" in host or not is_valid_port:
        raise UsageError(f"{address!r} is not a Ray cluster's address. Pass --ray HOST:PORT or --ray auto.")
    try:
        socket.create_connection((host, int(port)), CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise BlockstepError(
            f"No Ray cluster responds at {address} ({error}). Start one with `ray start --head`."
        ) from None


@cache
def _warn_queued_once(num_cpus: int, memory_gib: float) -> None:
    logger.warning("Waiting for a node with %d CPU and %g GiB free. See `ray status`.", num_cpus, memory_gib)
