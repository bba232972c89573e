"""Runs an experiment on a Ray cluster. A run's files are uploaded at its start, and downloaded on change."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from blockstep.launch.cluster.node_actor import RemoteCall
from blockstep.launch.cluster.remote import NodeLostError, RayProcess, get_node_core_counts, open_cluster
from blockstep.launch.experiments.design import ExperimentRun
from blockstep.launch.experiments.runner import complete_runs, execute_run
from blockstep.utils.files import atomic_path

RUN_MEMORY_GIB = 2


def execute_runs_on_cluster(
    address: str, runs: Sequence[ExperimentRun], episodes: int, jobs: int | None, runs_per_node: int | None
) -> list[str]:
    """Call `complete_runs` on the cluster, and return its error messages.

    Each run reserves one CPU or, with `runs_per_node`, an equal share of the smallest node's CPUs.
    """
    with open_cluster(address):
        core_counts = get_node_core_counts() or [1]  # an autoscaling cluster may have no nodes yet
        num_cpus = max(min(core_counts) // runs_per_node, 1) if runs_per_node else 1
        jobs = jobs or sum(core_count // num_cpus for core_count in core_counts)
        start_run = partial(_start_run, num_cpus)
        return complete_runs(runs, episodes, jobs, start_run, retried_errors=(NodeLostError,))


def _start_run(num_cpus: int, run: ExperimentRun, episodes: int) -> RayProcess:
    paths = [path for path in (run.log_path, *run.directory.rglob("[!.]*")) if path.is_file()]
    files = {path.relative_to(run.output_directory).as_posix(): path.read_bytes() for path in paths}
    call = RemoteCall(_execute_in_directory, (run, episodes), files, keeps_files=True)
    return RayProcess(call, num_cpus, RUN_MEMORY_GIB, partial(_save_file, run.output_directory))


def _execute_in_directory(directory: Path, run: ExperimentRun, episodes: int) -> None:
    execute_run(replace(run, output_directory=directory), episodes)


def _save_file(directory: Path, name: str, content: bytes) -> None:
    with atomic_path(directory / name) as temporary_path:
        temporary_path.write_bytes(content)
