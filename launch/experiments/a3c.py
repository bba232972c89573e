"""Muscoi's thesis: A3C with more and fewer workers, and with and without its entropy bonus."""

from functools import partial
from pathlib import Path

import orjson

from blockstep.agents.policies import RandomPolicy
from blockstep.bridge.job import BridgeJob, choose_num_envs
from blockstep.launch.experiments.design import (
    Experiment,
    ExperimentResults,
    Files,
    Result,
    Variant,
    read_result,
)
from blockstep.launch.experiments.figures import clear_counts, reward_curves
from blockstep.launch.experiments.tables import Column, Row, table
from blockstep.tasks.task import BaseTask
from blockstep.training.external_bridge import find_task_in_interpreter, run_episodes_in_interpreter
from blockstep.training.summary import summarize_outcomes

SECONDS = {"treechop": 300, "mario": 1800}
WORKERS = {"treechop": (1, 4, 6), "mario": (4, 6, 12)}
USUAL_WORKERS = 4  # with which entropy is compared
THESIS_WORLD = {"treechop": ("--layout-seed", "42", "--rebuild-every", "2500"), "mario": ()}
PLAYS = {"sampled": ("--sample",), "greedy": ("--greedy",)}
BASELINE = "random.json"
COLUMNS = {
    "treechop": (Column("Reward", "reward", ".1f"), Column("Logs", "score")),
    "mario": (
        Column("Reward", "reward", ".0f"),
        Column("Distance", "score", ".0f"),
        Column("Clears", "success_rate", ".0%"),
    ),
}
NOTES = {
    "treechop": "An episode is 100 decisions. While training, in Minecraft's own forest, the thesis reached "
    "about 30 with 4 workers and 45 with 6.",
    "mario": "The flag is at 3,161. The thesis ran no evaluation.",
}


def design(name: str, python: Path | None) -> Experiment:
    task = find_task_in_interpreter(python, name, {})
    there = ("--python", str(python)) if python else ()

    def variant(label: str, *options: str) -> Variant:
        return Variant(
            name=label,
            train=(name, "--agent", "a3c", *options, *there),
            seconds=SECONDS[name],
            evaluations={play: (*flags, *there) for play, flags in PLAYS.items()},
            one_seed=label == "paper",
            bridges=1 if python else 0,
        )

    variants = (
        *(variant(f"workers-{count}", "--workers", str(count)) for count in WORKERS[name]),
        variant("no-entropy", "--workers", str(USUAL_WORKERS), "--entropy", "0"),
        variant("paper", "--preset", "paper", *THESIS_WORLD[name]),
    )
    return Experiment(variants, partial(_report, task, python), episodes=task.evaluation_episodes, jobs=1)


def _report(task: BaseTask, python: Path | None, findings: ExperimentResults) -> Files:
    name = task.spec.name
    rows = [
        Row((variant.name, play), findings.results(variant.name, play))
        for variant in findings.variants
        for play in PLAYS
    ]
    if not any(row.results for row in rows):
        return
    kept = findings.out / BASELINE  # it takes minutes in Mario, so it is measured once
    baseline = read_result(kept) if kept.exists() else _random_play(task, python, findings.episodes)
    yield BASELINE, orjson.dumps(baseline)
    title = f"A3C on {name}: play without learning, over {findings.episodes:,} episodes"
    rows.append(Row(("random", ""), [baseline]))
    yield from table(name, title, ("Agent", "Play"), COLUMNS[name], rows, NOTES[name])

    workers = {f"{count} worker{'s' * (count > 1)}": f"workers-{count}" for count in WORKERS[name]}
    comparisons = {
        "workers": ("by the number of workers", workers),
        "entropy": (
            "with and without the entropy bonus",
            {"with": f"workers-{USUAL_WORKERS}", "without": "no-entropy"},
        ),
        "paper": ("with the thesis' settings", {"paper": "paper"}),
    }
    for file, (subject, names) in comparisons.items():
        lines = {label: findings.runs(variant) for label, variant in names.items()}
        yield from reward_curves(file, f"A3C on {name}, {subject}", lines)
        if name == "mario":
            yield from clear_counts(f"{file}-clears", f"Level 1-1 cleared, {subject}", lines)


def _random_play(task: BaseTask, python: Path | None, episodes: int) -> Result:
    """On the episodes that `eval` plays."""
    job = BridgeJob(task=task.spec, clients=(), num_envs=choose_num_envs(task, episodes), episodes=episodes)
    return summarize_outcomes(task, run_episodes_in_interpreter(python, job, RandomPolicy(0), 0, None))
