"""Training an agent, from the user's options to a saved checkpoint."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name

import msgspec

from blockstep.agents.checkpoint import Budget, Checkpoint, Counters, load_checkpoint
from blockstep.agents.config import AgentConfig
from blockstep.agents.options import DEFAULT_AGENT_OPTIONS, AgentOptions, Preset
from blockstep.bridge.clients import EMBEDDED
from blockstep.bridge.envs import uses_engine
from blockstep.bridge.job import BridgeJob
from blockstep.bridge.transport.addresses import load_key_for_address
from blockstep.bridge.transport.keys import SIDES, CurveKeys
from blockstep.errors import UsageError
from blockstep.mission_xml.diagnostics.pitfalls import NO_REWARD
from blockstep.mission_xml.elements.rewards import RewardHandler
from blockstep.tasks.registry import build_task
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import BaseTask
from blockstep.training.algorithms import DEFAULT_ALGORITHM, create_config, get_algorithm
from blockstep.training.external_bridge import ExternalBridgeLauncher, find_task_in_interpreter
from blockstep.training.rollouts import RolloutConfig
from blockstep.training.run_logger import require_no_run
from blockstep.utils.locks import lock_output_directory
from blockstep.utils.timeouts import Timeouts

DEFAULT_SECONDS = 60
DEFAULT_RECORD_EVERY = 100

# Takes a config for local bridges, and provides one whose bridges run on a cluster.
ClusterContext = Callable[[RolloutConfig], AbstractContextManager[RolloutConfig]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingResult:
    """The totals of a run, including any training before it was resumed."""

    steps: int
    seconds: float
    episodes: int
    out: Path  # the run directory

    def to_json(self) -> dict[str, object]:
        """Return the output of `train --json`."""
        return {"steps": self.steps, "seconds": self.seconds, "episodes": self.episodes, "out": str(self.out)}


def train(
    task: str,
    *,
    output_directory: Path,
    task_options: Mapping[str, object] = {},
    agent: str | None = None,
    preset: Preset | None = None,
    agent_options: AgentOptions = DEFAULT_AGENT_OPTIONS,
    seconds: float | None = None,
    steps: int | None = None,
    resume: bool = False,
    seed: int = 0,
    clients: Sequence[str] = (EMBEDDED,),
    bridges: int | None = None,
    envs: int | None = None,
    bind: str | None = None,
    keys: Path | None = None,
    recovery_timeout: float | None = None,
    record: Path | None = None,
    every: int = DEFAULT_RECORD_EVERY,
    watch: bool = False,
    python: Path | None = None,
    cluster: ClusterContext | None = None,
) -> TrainingResult:
    """Train an agent on `task` until the budget is used up, or until SIGINT or SIGTERM.

    The parameters mirror the options of `blockstep train`. `cluster`, if given, schedules the bridges.
    """
    if seconds and steps:
        raise UsageError("--seconds and --steps are mutually exclusive. Pass at most one.")
    if bridges == 0 and bind:
        raise UsageError("--bridges 0 opens no socket, so it cannot be combined with --bind. Remove one.")
    if bridges == 0 and python:
        raise UsageError(
            "--bridges 0 runs in this process, so it cannot be combined with --python. Remove one."
        )
    built_task = find_task_in_interpreter(python, task, task_options)
    if built_task.spec.xml and not built_task.as_minecraft_task().mission(0).find(RewardHandler):
        logger.warning("%s: %s", built_task.spec.name, NO_REWARD.message)

    saved = load_checkpoint(output_directory) if resume else None
    algorithm_name = agent or (saved.config.algorithm if saved else DEFAULT_ALGORITHM)
    algorithm = get_algorithm(algorithm_name)
    spec = algorithm.select_task(built_task)
    config = create_config(algorithm_name, built_task, preset or "default", agent_options)
    if saved:
        saved = _reconcile_config(saved, output_directory, config, preset, agent_options)
        initial = _prepare_resume(saved, output_directory, spec, seconds, steps)
    else:
        initial = Checkpoint(
            task=spec, config=config, seed=seed, budget=_create_budget(Counters(), seconds, steps)
        )

    job = BridgeJob(
        task=spec,
        clients=tuple(clients),
        num_envs=envs or initial.config.num_envs,
        recording_directory=record,
        record_every=every,
        watch=watch,
        timeouts=Timeouts.from_recovery_timeout(recovery_timeout),
    )
    if bridges is None:
        workers_step_envs = (
            algorithm.has_workers and uses_engine(job.clients) and not (python or bind or cluster)
        )
        bridges = 0 if workers_step_envs else len(clients)
    rollout_config = RolloutConfig(job, bridges, bind, _load_keys(bind, keys))
    if python:
        rollout_config = replace(rollout_config, launcher=ExternalBridgeLauncher(python))

    with lock_output_directory(output_directory, "Another training"):
        if not resume:
            require_no_run(output_directory)
        with cluster(rollout_config) if cluster else nullcontext(rollout_config) as rollout_config:
            reusable_task = built_task if spec == built_task.spec else None
            counters = train_checkpoint(initial, output_directory, rollout_config, reusable_task).counters
    return TrainingResult(
        steps=counters.steps, seconds=counters.seconds, episodes=counters.episodes, out=output_directory
    )


def train_checkpoint(
    initial: Checkpoint, directory: Path, rollout_config: RolloutConfig, task: BaseTask | None = None
) -> Checkpoint:
    """Train from `initial` with its algorithm, and return the checkpoint saved in `directory`.

    Pass `task` if the checkpoint's task is already built.
    """
    if task is None or task.spec.encoding != initial.task.encoding:
        task = build_task(initial.task)  # a resumed run keeps the encoding that it started with
        initial = initial.with_encoding(task.spec.encoding)
    training_loop = resolve_name(get_algorithm(initial.config.algorithm).train_entry_point)
    final: Checkpoint = training_loop(initial, task, directory, rollout_config)
    return final


def _reconcile_config(
    saved: Checkpoint, directory: Path, requested: AgentConfig, preset: Preset | None, options: AgentOptions
) -> Checkpoint:
    """Return `saved` with the requested worker count. Raise if any other explicit option differs from it."""
    config = saved.config
    is_same_algorithm = requested.algorithm == config.algorithm
    if is_same_algorithm and options.workers:  # a run may resume on a machine with another core count
        config = msgspec.structs.replace(config, worker_count=options.workers)
    has_explicit_options = not is_same_algorithm or preset or options.get_overrides().keys() - {"workers"}
    if has_explicit_options and requested != config:
        raise UsageError(
            f"{directory} was trained with other agent options. Remove them to resume with the saved ones."
        )
    return replace(saved, config=config)


def _prepare_resume(
    saved: Checkpoint, directory: Path, task: TaskSpec, seconds: float | None, steps: int | None
) -> Checkpoint:
    """Return `saved` with its budget extended by `seconds` or `steps`, if either is given."""
    if saved.task != task:
        difference = "whose file has since changed" if str(task) == str(saved.task) else f"not {task}"
        raise UsageError(
            f"{directory} was trained on {saved.task}, {difference}. Pass the same task, or start a new run."
        )
    if seconds or steps:
        return replace(saved, budget=_create_budget(saved.counters, seconds, steps))
    if saved.is_finished:
        raise UsageError(f"The run in {directory} has finished. Pass --seconds or --steps to extend it.")
    return saved


def _create_budget(counters: Counters, seconds: float | None, steps: int | None) -> Budget:
    if steps:
        return Budget("steps", counters.steps + steps)
    return Budget("seconds", counters.seconds + (seconds or DEFAULT_SECONDS))


def _load_keys(bind: str | None, directory: Path | None) -> CurveKeys | None:
    if not bind:
        if directory:
            raise UsageError("--keys applies only to the address of --bind. Pass --bind, or remove --keys.")
        return None
    server_key, bridge_key = (load_key_for_address(bind, directory, side) for side in SIDES)
    return CurveKeys(server_key, bridge_key) if server_key and bridge_key else None
