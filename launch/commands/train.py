"""The `train` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter
from cyclopts.validators import Number

from blockstep.agents.options import DEFAULT_AGENT_OPTIONS, AgentOptions, Preset
from blockstep.bridge.clients import EMBEDDED
from blockstep.errors import UsageError
from blockstep.launch.cluster.options import ClusterOptions, require_ray
from blockstep.launch.parameters import (
    DEFAULT_TASK_OPTIONS,
    ClientUrls,
    EnvCount,
    JsonFlag,
    KeyDirectory,
    PositiveIntOption,
    PythonPath,
    RecoveryTimeout,
    Seed,
    TaskOptionsParameter,
)
from blockstep.launch.ui.output import print_result
from blockstep.training.algorithms import ALGORITHMS
from blockstep.training.train import DEFAULT_RECORD_EVERY, ClusterContext, train

MAX_BRIDGES = 256
DEFAULT_CLUSTER_OPTIONS = ClusterOptions()

AgentOptionsParameter = Annotated[AgentOptions, Parameter(name="*", group=Group("Agent options"))]
ClusterOptionsParameter = Annotated[ClusterOptions, Parameter(name="*", group=Group("Cluster options"))]


def main(
    task: str,
    /,
    *,
    output_directory: Annotated[Path, Parameter(name="--out")],
    agent: Annotated[str | None, Parameter(choices=tuple(ALGORITHMS))] = None,
    preset: Preset | None = None,
    seconds: Annotated[float, Parameter(validator=Number(gt=0, lt=1e9))] | None = None,
    steps: PositiveIntOption | None = None,
    resume: bool = False,
    seed: Seed = 0,
    client: ClientUrls = (EMBEDDED,),
    bridges: Annotated[int, Parameter(validator=Number(gte=0, lte=MAX_BRIDGES))] | None = None,
    envs: EnvCount | None = None,
    bind: str | None = None,
    keys: KeyDirectory = None,
    recovery_timeout: RecoveryTimeout = None,
    record: Path | None = None,
    every: PositiveIntOption = DEFAULT_RECORD_EVERY,
    watch: bool = False,
    python: PythonPath = None,
    json: JsonFlag = False,
    agent_options: AgentOptionsParameter = DEFAULT_AGENT_OPTIONS,
    cluster_options: ClusterOptionsParameter = DEFAULT_CLUSTER_OPTIONS,
    task_options: TaskOptionsParameter = DEFAULT_TASK_OPTIONS,
) -> None:
    """Train an agent.

    Parameters
    ----------
    task:
        A task name, a mission file, or a Python file that defines a task.
    output_directory:
        The run directory, which receives the checkpoint and the learning curves.
    agent:
        The algorithm. Default: dqn.
    preset:
        The hyperparameters: default is tuned for speed, and paper follows the publication.
    seconds:
        The training time. Default: 60.
    steps:
        The number of training steps. With one client, one worker and at most one bridge, --seed then
        determines the result.
    resume:
        Continue the run in --out, for an additional --seconds or --steps, or else to the end of its budget.
    seed:
        The seed of the initial weights, the exploration and the training episodes.
    bridges:
        The number of bridge processes; 0 steps the envs in this process. Default: one per client. A3C
        divides them among its workers, and needs none on the engine.
    bind:
        An address at which additional bridges can connect. A non-loopback address requires keys.
    record:
        The directory for .tgz recordings.
    every:
        Record one in every N episodes.
    watch:
        Show the mini-map in a window during training.
    """
    if cluster_options.ray and python:
        raise UsageError("Ray nodes use the Python that started Ray on them. Remove --python or --ray.")
    result = train(
        task,
        output_directory=output_directory,
        task_options=task_options.to_dict(),
        agent=agent,
        preset=preset,
        agent_options=agent_options,
        seconds=seconds,
        steps=steps,
        resume=resume,
        seed=seed,
        clients=client,
        bridges=bridges,
        envs=envs,
        bind=bind,
        keys=keys,
        recovery_timeout=recovery_timeout,
        record=record,
        every=every,
        watch=watch,
        python=python,
        cluster=_create_cluster_context(cluster_options) if cluster_options.ray else None,
    )
    print_result(result.to_json(), json)


def _create_cluster_context(options: ClusterOptions) -> ClusterContext:
    require_ray()
    from blockstep.launch.cluster.bridges import use_cluster

    return partial(use_cluster, options=options)
