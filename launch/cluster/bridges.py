"""Runs the bridges of `train` on a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from pathlib import Path

from blockstep.bridge.clients import EMBEDDED
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.recorder import find_next_iteration
from blockstep.bridge.transport.addresses import is_local_address
from blockstep.bridge.transport.keys import generate_keys
from blockstep.errors import UsageError
from blockstep.launch.cluster.node import run_node_bridge
from blockstep.launch.cluster.node_actor import RemoteCall
from blockstep.launch.cluster.options import ClusterOptions
from blockstep.launch.cluster.remote import RayProcess, get_node_address, join_cluster, open_cluster
from blockstep.recordings.writer import save_without_overwriting
from blockstep.training.rollouts import RolloutConfig
from blockstep.utils.files import require_directory


@contextmanager
def use_cluster(config: RolloutConfig, options: ClusterOptions) -> Iterator[RolloutConfig]:
    """Connect to the cluster, and yield a copy of `config` whose bridges Ray schedules.

    If `config` has no keys, temporary ones are generated.
    """
    assert options.ray
    job = config.job
    if not config.num_bridges or job.watch:
        raise UsageError("--bridges 0 and --watch work only on this machine. Remove them, or remove --ray.")
    if config.bind_address and is_local_address(config.bind_address):
        raise UsageError(
            f"Other nodes cannot reach {config.bind_address}. Remove --bind, or pass tcp://0.0.0.0:PORT."
        )
    if options.launch:
        if job.clients != (EMBEDDED,):
            raise UsageError("--launch starts each bridge's client. Remove --client, or remove --launch.")
        # These are placeholders. Each node substitutes the URL of the client that it launches.
        job = replace(job, clients=tuple(f"malmo://launched-{index}" for index in range(config.num_bridges)))
    if job.recording_directory:
        require_directory(job.recording_directory)
    game_directory, java_home = (
        path and path.expanduser().absolute() for path in (options.dir, options.java)
    )
    with open_cluster(options.ray):
        yield replace(
            config,
            job=job,
            keys=config.keys or generate_keys(),
            launcher=RayBridgeLauncher(replace(options, dir=game_directory, java=java_home)),
            cluster_address=f"tcp://{get_node_address()}:*",
        )


@dataclass(frozen=True, slots=True)
class RayBridgeLauncher:
    """A BridgeLauncher that starts bridges on the cluster's nodes."""

    options: ClusterOptions

    def start(self, job: BridgeJob, address: str) -> RayProcess:
        assert self.options.ray
        join_cluster(self.options.ray)  # an A3C worker is a separate process, and has not joined yet
        if job.recording_directory and job.is_restart:  # the node cannot see the existing recordings
            next_iteration = find_next_iteration(job.recording_directory)
            job = replace(job, first_iteration=max(job.first_iteration, next_iteration))
        address = address.replace("//127.0.0.1:", f"//{get_node_address()}:")
        return RayProcess(
            RemoteCall(run_node_bridge, (job, address, self.options), files={}, keeps_files=False),
            num_cpus=1,
            memory_gib=self.options.memory_gib,
            on_file=partial(_save_recording, job.recording_directory),
        )


def _save_recording(directory: Path | None, name: str, content: bytes) -> None:
    """Save `content` as `name` or, if that exists, as TASK.2-map..., TASK.3-map... and so on."""
    assert directory
    task_name, _, suffix = name.rpartition("-map")
    alternative_names = (f"{task_name}.{number}-map{suffix}" for number in count(2))
    paths = (directory / file_name for file_name in chain([name], alternative_names))
    save_without_overwriting(content, paths)
