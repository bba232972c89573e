"""The data model of an experiment: its variants, their runs, and their results on disk."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import orjson

from blockstep.agents.options import DEFAULT_AGENT_OPTIONS, AgentOptions, Preset
from blockstep.errors import BlockstepError, UsageError
from blockstep.tasks.spec import format_option

MAX_SEEDS = 100
DEFAULT_EVALUATION = "own"  # the name of an evaluation on the training task; part of its result's file name

Metrics = dict[str, Any]  # the output of `eval --json`
ReportFiles = Iterator[tuple[str, bytes]]  # file names and contents


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    """The arguments of one call to `evaluate`."""

    task_options: Mapping[str, object] = field(default_factory=dict)  # override those used for training
    sample: bool | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Variant:
    """One configuration of an experiment: the arguments of `train`, and the evaluations by name."""

    name: str
    task: str
    task_options: Mapping[str, object] = field(default_factory=dict)
    agent: str = "dqn"
    preset: Preset | None = None
    agent_options: AgentOptions = DEFAULT_AGENT_OPTIONS
    seconds: float
    python: Path | None = None
    evaluations: Mapping[str, Evaluation] = field(default_factory=lambda: {DEFAULT_EVALUATION: Evaluation()})
    single_seed: bool = False  # for a variant that only illustrates a figure

    def format_options(self) -> str:
        """Return the agent and the options as arguments of `blockstep train`."""
        preset = {"preset": self.preset} if self.preset else {}
        options = {"agent": self.agent, **preset, **self.agent_options.get_overrides(), **self.task_options}
        return " ".join(format_option(key, value) for key, value in options.items())


@dataclass(frozen=True, slots=True)
class ExperimentRun:
    """One variant with one seed."""

    variant: Variant
    seed: int
    output_directory: Path  # of the whole experiment

    def __str__(self) -> str:
        return f"{self.variant.name}, seed {self.seed}"

    @property
    def directory(self) -> Path:
        return self.output_directory / "runs" / self.variant.name / f"seed{self.seed}"

    @property
    def log_path(self) -> Path:
        return self.directory.with_suffix(".log")

    @property
    def is_finished(self) -> bool:
        return all(self.get_metrics_path(name).is_file() for name in self.variant.evaluations)

    def get_metrics_path(self, evaluation: str) -> Path:
        return self.directory / f"eval-{evaluation}.json"


@dataclass(frozen=True, slots=True)
class ExperimentResults:
    """The finished runs in an experiment's directory, including those of earlier invocations."""

    variants: Sequence[Variant]
    output_directory: Path
    episodes: int  # per evaluation

    def find_runs(self, variant_name: str) -> list[ExperimentRun]:
        """Return the finished runs of a variant, in the order of their seeds."""
        [variant] = (variant for variant in self.variants if variant.name == variant_name)
        runs = (ExperimentRun(variant, seed, self.output_directory) for seed in range(MAX_SEEDS))
        return [run for run in runs if run.is_finished]

    def load_metrics(self, variant_name: str, evaluation: str = DEFAULT_EVALUATION) -> list[Metrics]:
        """Return the metrics of `evaluation` for each finished run of a variant."""
        return [read_metrics(run.get_metrics_path(evaluation)) for run in self.find_runs(variant_name)]


@dataclass(frozen=True, slots=True)
class Experiment:
    """A set of variants, and the function that turns their results into tables and figures."""

    variants: tuple[Variant, ...]
    create_report: Callable[[ExperimentResults], ReportFiles]
    maps_checksum: str | None = None  # identifies the contents of `--maps`
    default_episodes: int = 10_000  # per evaluation
    default_jobs: int | None = None  # concurrent runs per machine; None is one per core

    def with_duration(self, seconds: float) -> Self:
        """Return a copy whose longest variant trains for `seconds`, with the others scaled in proportion."""
        scale = seconds / max(variant.seconds for variant in self.variants)
        variants = (replace(variant, seconds=variant.seconds * scale) for variant in self.variants)
        return replace(self, variants=tuple(variants))

    def plan_runs(
        self, output_directory: Path, seed_count: int, patterns: Sequence[str] = ()
    ) -> list[ExperimentRun]:
        """Return the runs of the variants that match any of `patterns`, or of all variants.

        They are ordered by seed, so that an interrupted experiment covers every variant, then longest first.
        """
        names = [variant.name for variant in self.variants]
        selected_names = {name for pattern in patterns or ["*"] for name in _match_names(names, pattern)}
        return [
            ExperimentRun(variant, seed, output_directory)
            for seed in range(seed_count)
            for variant in sorted(self.variants, key=lambda variant: -variant.seconds)
            if variant.name in selected_names and not (seed and variant.single_seed)
        ]


def read_metrics(path: Path) -> Metrics:
    try:
        return dict(orjson.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise BlockstepError(f"{path} is damaged. Delete it to repeat the evaluation.") from None


def _match_names(names: list[str], pattern: str) -> list[str]:
    if matches := [name for name in names if fnmatchcase(name, pattern.lower())]:
        return matches
    suggestion = "".join(f" Did you mean {match}?" for match in get_close_matches(pattern, names, n=1))
    raise UsageError(f"No variant matches {pattern!r}.{suggestion} --only accepts {', '.join(names)}.")
