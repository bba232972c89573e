"""The `experiment` command."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from blockstep.errors import BlockstepError, UsageError
from blockstep.launch.cluster.options import require_ray
from blockstep.launch.experiments.design import MAX_SEEDS, Experiment, ExperimentResults, ExperimentRun
from blockstep.launch.experiments.directory import open_experiment_directory
from blockstep.launch.parameters import JsonFlag, PositiveIntOption, PythonPath
from blockstep.launch.ui.output import print_result
from blockstep.utils.files import atomic_path
from blockstep.utils.system import count_cores

DEFAULT_A3C_TASK = "treechop"


def main(
    name: Literal["dojo", "snake", "dungeon", "a3c"],
    /,
    *,
    output_directory: Annotated[Path, Parameter(name="--out")],
    seeds: Annotated[int, Parameter(validator=Number(gte=1, lte=MAX_SEEDS))] = 3,
    seconds: Annotated[float, Parameter(validator=Number(gt=0, lt=1e9))] | None = None,
    episodes: PositiveIntOption | None = None,
    maps: Path | None = None,
    task: Literal["treechop", "mario"] | None = None,
    python: PythonPath = None,
    only: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    jobs: PositiveIntOption | None = None,
    ray: str | None = None,
    json: JsonFlag = False,
) -> None:
    """Train and evaluate a paper's agents, then write its tables and figures. Repeat the command to resume.

    Parameters
    ----------
    name:
        The experiment.
    output_directory:
        The directory for the runs, tables and figures.
    seeds:
        The number of seeds with which to train each agent in the tables.
    seconds:
        The training time of the longest run. The other runs are scaled in proportion.
    episodes:
        The number of episodes per evaluation. Default: 10,000, or fewer for a3c.
    maps:
        dojo: a directory that contains train, test10 and test16. Default: generated maps.
    task:
        a3c: the task. Default: treechop.
    only:
        Run only the variants that match these patterns, such as 'simple-*'.
    jobs:
        The number of concurrent runs. Default: one per core, or one per machine for a3c.
    ray:
        Distribute the runs over the Ray cluster at this HOST:PORT, or over the local one with auto.
    """
    experiment = _create_experiment(name, maps.absolute() if maps and ray else maps, task, python)
    episodes = episodes or experiment.default_episodes
    seconds = seconds or float(max(variant.seconds for variant in experiment.variants))
    experiment = experiment.with_duration(seconds)
    runs = experiment.plan_runs(output_directory, seeds, only)
    stored_settings = {
        "experiment": name,
        "--seconds": seconds,
        "--episodes": episodes,
        "--maps": experiment.maps_checksum,
        "--task": None if task == DEFAULT_A3C_TASK else task,
    }
    with open_experiment_directory(output_directory, stored_settings):
        error_messages = _execute_runs(experiment, runs, episodes, jobs, ray)
        files = dict(
            experiment.create_report(ExperimentResults(experiment.variants, output_directory, episodes))
        )
        for file_name, content in files.items():
            with atomic_path(output_directory / file_name) as temporary_path:
                temporary_path.write_bytes(content)
    if error_messages:
        raise BlockstepError(f"{len(error_messages)} of {len(runs)} runs failed. {error_messages[0]}")
    paths = [str(output_directory / file_name) for file_name in files]
    if json:
        print_result({"experiment": name, "runs": len(runs), "files": paths}, as_json=True)
    else:
        tables = (content.decode() for file_name, content in files.items() if file_name.endswith(".md"))
        print(*tables, *paths, sep="\n")


def _create_experiment(name: str, maps: Path | None, task: str | None, python: Path | None) -> Experiment:
    from blockstep.launch.experiments import a3c, dojo, dungeon, snake  # slow to import; --help needs none

    if name != "a3c" and (task or python):
        raise UsageError(f"The experiment {name} does not accept --task or --python. Remove them.")
    if name == "dojo":
        return dojo.create_experiment(maps)
    if maps:
        raise UsageError(f"The experiment {name} does not accept --maps. Remove it.")
    if name == "a3c":
        return a3c.create_experiment(task or DEFAULT_A3C_TASK, python)
    return snake.create_experiment() if name == "snake" else dungeon.create_experiment()


def _execute_runs(
    experiment: Experiment, runs: list[ExperimentRun], episodes: int, jobs: int | None, ray: str | None
) -> list[str]:
    """Execute `runs` locally or on Ray, and return the error messages of those that fail."""
    from blockstep.launch.experiments.runner import complete_runs

    if not ray:
        return complete_runs(runs, episodes, jobs or experiment.default_jobs or count_cores())
    require_ray()
    from blockstep.launch.cluster.runs import execute_runs_on_cluster

    return execute_runs_on_cluster(ray, runs, episodes, jobs, experiment.default_jobs)
