"""Table 5.1 and Figures 5.3 to 5.9 of Reynard's thesis on dojo networks."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np

from blockstep.agents.checkpoint import load_checkpoint
from blockstep.agents.dojo.skills import UNFREEZE_FRACTION
from blockstep.agents.options import AgentOptions
from blockstep.errors import UsageError
from blockstep.launch.experiments.design import (
    DEFAULT_EVALUATION,
    Evaluation,
    Experiment,
    ExperimentResults,
    ExperimentRun,
    ReportFiles,
    Variant,
)
from blockstep.launch.experiments.figures import (
    plot_score_curves,
    plot_skill_histogram,
    read_progress_columns,
)
from blockstep.launch.experiments.tables import Column, Row, render_table
from blockstep.tasks.registry import find_task

MAP_SETS = ("train", "test10", "test16")
TABLE_SECONDS = {"simple": 40, "complex": 120}
SHORT_SECONDS = 30

# Templates, which `_create_variants` completes for each task.
_DQN = Variant(name="dqn", task="", seconds=SHORT_SECONDS)
_DOJO = replace(_DQN, name="frozen", agent="dojo")
TABLE_VARIANTS = (
    _DQN,
    _DOJO,
    replace(_DOJO, name="unfrozen", agent_options=AgentOptions(unfreeze=True)),
    replace(_DOJO, name="extra", agent_options=AgentOptions(extra_module=True)),
)
_INPUT_VARIANTS = (
    _DQN,
    replace(_DOJO, name="limited", agent_options=AgentOptions(inputs="limited", unfreeze=True)),
    replace(_DOJO, name="unlimited", agent_options=AgentOptions(inputs="unlimited", unfreeze=True)),
)
SHORT_VARIANTS = {
    "simple": _INPUT_VARIANTS,
    "complex": (
        *_INPUT_VARIANTS,
        _DOJO,
        replace(_DOJO, name="hold", agent_options=AgentOptions(hold=4)),
        replace(_DOJO, name="cointoss", agent_options=AgentOptions(cointoss=True)),
        replace(_DQN, name="calm-dqn", task_options={"zombies": 0}),
        replace(_DOJO, name="calm-dojo", task_options={"zombies": 0}),
    ),
}

# The setting's label, the task, the evaluation, and the thesis' score and moves for its two networks.
TABLE_5_1 = (
    ("simple 8", "simple", DEFAULT_EVALUATION, {"dqn": (7.9, 27.4), "frozen": (6.2, 19.9)}),
    ("simple 16", "simple", "16", {"dqn": (5.9, 76.1), "frozen": (4.2, 52.6)}),
    ("complex 10", "complex", DEFAULT_EVALUATION, {"dqn": (8.1, 35.2), "frozen": (7.2, 30.6)}),
    ("complex 10, new maps", "complex", "test10", {"dqn": (6.3, 33.6), "frozen": (5.8, 31.7)}),
    ("complex 16, new maps", "complex", "test16", {"dqn": (5.5, 51.3), "frozen": (5.2, 58.0)}),
)
# The figure's number, its subtitle, the task, the standard network's variant and the dojo network's.
CURVE_FIGURES = (
    ("5.3", "limited inputs", "simple", "dqn", "limited"),
    ("5.4", "limited inputs", "complex", "dqn", "limited"),
    ("5.5", "unlimited inputs", "simple", "dqn", "unlimited"),
    ("5.6", "unlimited inputs", "complex", "dqn", "unlimited"),
    ("5.8", "cointoss", "complex", "dqn", "cointoss"),
    ("5.9", "no zombies", "complex", "calm-dqn", "calm-dojo"),
)
MEASURED_COLUMNS = (Column("Diamonds", "score"), Column("Moves", "moves", ".1f"))
THESIS_COLUMNS = (
    Column("Thesis' diamonds", "thesis_score", ".1f"),
    Column("Thesis' moves", "thesis_moves", ".1f"),
)


def create_experiment(maps_directory: Path | None = None) -> Experiment:
    """Return the experiment on the MAP_SETS in `maps_directory`, or else on generated maps."""
    if maps_directory is None:
        return Experiment(tuple(_create_variants({}, {}, {"size": "16"})), _create_report)
    map_set_options = []
    map_contents = []
    for name in MAP_SETS:
        if not (maps_directory / name).is_dir():
            raise UsageError(
                f"{maps_directory} has no directory {name}. --maps must contain {', '.join(MAP_SETS)}."
            )
        options = {"maps": str(maps_directory / name)}
        map_set_options.append(options)
        map_contents.append(find_task("complex", options).spec.maps)  # also validates them before training
    checksum = crc32(json.dumps(map_contents).encode())
    # The wording is stored in experiment.json, and compared when the experiment resumes.
    return Experiment(
        tuple(_create_variants(*map_set_options)), _create_report, f"of checksum {checksum:08x}"
    )


def _create_variants(
    train: Mapping[str, object], test10: Mapping[str, object], test16: Mapping[str, object]
) -> Iterator[Variant]:
    """Yield all variants. The arguments are the options of the task "complex" for each map set."""
    training_options = {"simple": {}, "complex": train}
    test_options: dict[str, dict[str, Mapping[str, object]]] = {
        "simple": {"16": {"size": "16"}},
        "complex": {"test10": test10, "test16": test16},
    }
    for task, seconds in TABLE_SECONDS.items():
        evaluations = {DEFAULT_EVALUATION: Evaluation()} | {
            name: Evaluation(task_options=options) for name, options in test_options[task].items()
        }
        for template in TABLE_VARIANTS:
            yield replace(
                template,
                name=f"{task}-{template.name}",
                task=task,
                task_options=training_options[task],
                seconds=seconds,
                evaluations=evaluations,
            )
        for template in SHORT_VARIANTS[task]:
            yield replace(
                template,
                name=f"short-{task}-{template.name}",
                task=task,
                task_options={**training_options[task], **template.task_options},
                single_seed=True,
            )


def _create_report(results: ExperimentResults) -> ReportFiles:
    yield from _render_tables(results)
    for number, subtitle, task, *names in CURVE_FIGURES:
        standard_runs, dojo_runs = (results.find_runs(f"short-{task}-{name}") for name in names)
        if standard_runs and dojo_runs:
            yield from plot_score_curves(
                f"figure-{number}",
                f"Figure {number}: {task}, {subtitle}",
                {"Standard network": standard_runs, "Dojo network": dojo_runs},
                "Diamonds",
                markers=_get_unfreeze_marker(dojo_runs[0]),
            )
    skill_counts = {
        f"{task}\n{template.name}": [
            metrics["choices"] for metrics in results.load_metrics(f"{task}-{template.name}")
        ]
        for task in TABLE_SECONDS
        for template in TABLE_VARIANTS
        if template.agent == "dojo"
    }
    yield from plot_skill_histogram("figure-5.7", "Figure 5.7: the meta module's selections", skill_counts)


def _render_tables(results: ExperimentResults) -> ReportFiles:
    subtitle = f"greedy evaluation over {results.episodes:,} episodes"
    thesis_keys = [column.key for column in THESIS_COLUMNS]
    rows = [
        Row(
            (setting, template.name),
            results.load_metrics(f"{task}-{template.name}", evaluation),
            dict(zip(thesis_keys, published.get(template.name, ()), strict=False)),
        )
        for setting, task, evaluation, published in TABLE_5_1
        for template in TABLE_VARIANTS
    ]
    columns = MEASURED_COLUMNS + THESIS_COLUMNS
    yield from render_table("table-5.1", f"Table 5.1: {subtitle}", ("Setting", "Network"), columns, rows)
    rows = [
        Row((task, template.format_options()), results.load_metrics(f"short-{task}-{template.name}"))
        for task, templates in SHORT_VARIANTS.items()
        for template in templates
    ]
    title = f"The short runs: {subtitle}"
    yield from render_table("short-runs", title, ("Task", "Options"), MEASURED_COLUMNS, rows)


def _get_unfreeze_marker(run: ExperimentRun) -> dict[str, float]:
    """Return a marker at the episode at which the skills of `run` were unfrozen, if they were."""
    if not run.variant.agent_options.unfreeze:
        return {}
    budget = load_checkpoint(run.directory).budget
    seconds, episodes = read_progress_columns(run, "seconds", "episodes")
    unfreeze_seconds = budget.start + UNFREEZE_FRACTION * (budget.total - budget.start)
    return {"Skills unfrozen": float(np.interp(unfreeze_seconds, seconds, episodes))} if seconds else {}
