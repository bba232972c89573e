"""The main function of a bridge on a cluster node, which may also launch the bridge's client."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from blockstep.bridge.clients import DEFAULT_PORTS
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.runner import run_bridge
from blockstep.bridge.transport.remote_agent import HEARTBEAT_INTERVAL_SECONDS, RemoteAgent
from blockstep.errors import BlockstepError
from blockstep.launch.clients.network.ports import PortInUseError
from blockstep.launch.clients.options import MAX_CLIENTS, ClientKind, LaunchOptions
from blockstep.launch.clients.pool import LaunchedClients, launch_clients
from blockstep.launch.cluster.options import ClusterOptions

logger = logging.getLogger(__name__)


def run_node_bridge(directory: Path, job: BridgeJob, address: str, options: ClusterOptions) -> None:
    """Call `run_bridge`, recording in `directory`. If `options.launch` is set, launch a client first."""
    job = replace(job, recording_directory=job.recording_directory and directory)
    if not options.launch:
        run_bridge(job, address)
        return
    launch_options = LaunchOptions(dir=options.dir, java=options.java)
    client_failures: list[BlockstepError] = []
    with ExitStack() as resources:
        with _send_heartbeats(job, address):
            clients = _launch_on_free_port(options.launch, launch_options, resources)
        threading.Thread(target=_terminate_on_failure, args=(clients, client_failures), daemon=True).start()
        run_bridge(replace(job, clients=tuple(clients.urls)), address)
    if client_failures:
        raise client_failures[0]


def _launch_on_free_port(kind: ClientKind, options: LaunchOptions, resources: ExitStack) -> LaunchedClients:
    """Use the lowest free port, because each port's directory caches a built copy of the game."""
    first_port = DEFAULT_PORTS["malmo"]
    for port in range(first_port, first_port + MAX_CLIENTS):
        with suppress(PortInUseError):
            return resources.enter_context(launch_clients(kind, replace(options, port=port), logger.info))
    raise BlockstepError(f"All {MAX_CLIENTS} ports from {first_port} are in use. Free one of them.")


@contextmanager
def _send_heartbeats(job: BridgeJob, address: str) -> Iterator[None]:
    """A game takes minutes to start. Without heartbeats meanwhile, the trainer would restart the bridge."""
    stop_event = threading.Event()

    def send_until_stopped() -> None:
        with closing(RemoteAgent(address, key=job.key)) as agent:
            while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
                agent.send_heartbeat(job.index)

    threading.Thread(target=send_until_stopped, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()


def _terminate_on_failure(clients: LaunchedClients, failures: list[BlockstepError]) -> None:
    """Stop the bridge once its client cannot be restarted. It would otherwise wait for the client forever."""
    try:
        clients.wait()
    except BlockstepError as failure:
        failures.append(failure)
        os.kill(os.getpid(), signal.SIGTERM)
