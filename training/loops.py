"""The training loop of each algorithm.

Each takes the initial checkpoint, its task, the run directory and the rollout config. It trains until the
budget is used up or a stop signal arrives, and returns the checkpoint that it saved.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from blockstep.agents.checkpoint import CHECKPOINT_FILE_NAME, Checkpoint, load_checkpoint, save_checkpoint
from blockstep.agents.config import A3cConfig, DojoConfig
from blockstep.agents.dojo.curriculum import attach_skills, merge_skill_encodings, plan_skills
from blockstep.agents.dqn.trainer import QLearningTrainer
from blockstep.agents.networks.factory import import_torch
from blockstep.agents.progress import TrainingProgress
from blockstep.bridge.envs import uses_engine
from blockstep.engine.jit.runtime import is_compiling
from blockstep.tasks.registry import build_task
from blockstep.tasks.task import BaseTask
from blockstep.training.progress_bar import open_progress_bar
from blockstep.training.rollouts import RolloutConfig, open_rollouts
from blockstep.training.run_logger import RunLogger
from blockstep.utils.signals import cancel_when, on_stop_signal

SKILLS_DIRECTORY_NAME = "skills"

logger = logging.getLogger(__name__)


def train_q_learning(
    initial: Checkpoint, task: BaseTask, directory: Path, rollout_config: RolloutConfig
) -> Checkpoint:
    """Train a table, a DQN, or the meta module of a dojo network, in this process."""
    rollout_config = _assign_training_task(rollout_config, initial, task)
    # Opened first, so that the bridges start while the trainer is built.
    with open_rollouts(rollout_config) as collect_rollouts:
        trainer = QLearningTrainer(initial, task)
        with _monitor_training(
            trainer.progress,
            trainer.get_checkpoint,
            directory,
            rollout_config,
            steps_envs=not rollout_config.num_bridges,
        ) as on_poll:
            collect_rollouts(trainer, on_poll)
    return trainer.get_checkpoint()


def train_dojo_network(
    initial: Checkpoint, task: BaseTask, directory: Path, rollout_config: RolloutConfig
) -> Checkpoint:
    """Train each skill in a run directory of its own, then the meta module."""
    if initial.skills:
        return train_q_learning(initial, task, directory, rollout_config)
    config = initial.config
    assert isinstance(config, DojoConfig)
    checkpoint = merge_skill_encodings(initial, config)
    task = build_task(checkpoint.task)
    skills = plan_skills(checkpoint, config, task)
    save_checkpoint(checkpoint, directory)  # so that --resume works while the skills are being trained
    untrained_names = [] if config.cointoss else [name for name, skill in skills.items() if not skill.arrays]
    for name in untrained_names:
        skills[name] = _train_skill(skills[name], directory / SKILLS_DIRECTORY_NAME / name, rollout_config)
        if not skills[name].is_finished:
            return checkpoint
    logger.info("Training the meta module")
    checkpoint = attach_skills(checkpoint, skills, [skills[name].counters for name in untrained_names])
    return train_q_learning(checkpoint, task, directory, rollout_config)


def train_a3c(
    initial: Checkpoint, task: BaseTask, directory: Path, rollout_config: RolloutConfig
) -> Checkpoint:
    """Train an actor-critic in worker processes."""
    import_torch()
    from blockstep.agents.a3c.shared_parameters import A3cCoordinator
    from blockstep.training.a3c_workers import count_workers, run_workers

    assert isinstance(initial.config, A3cConfig)
    rollout_config = _assign_training_task(rollout_config, initial, task)
    coordinator = A3cCoordinator(initial, count_workers(initial.config, task, rollout_config), task)
    with _monitor_training(
        coordinator.progress, coordinator.get_checkpoint, directory, rollout_config, steps_envs=False
    ) as on_poll:
        run_workers(coordinator, rollout_config, on_poll)
    return coordinator.get_checkpoint()


def _train_skill(skill: Checkpoint, directory: Path, rollout_config: RolloutConfig) -> Checkpoint:
    """Train `skill`, or resume the run in `directory` if there is one."""
    if (directory / CHECKPOINT_FILE_NAME).exists():
        skill = load_checkpoint(directory)
    if skill.is_finished:
        return skill
    logger.info("Training the skill %s", directory.name)
    rollout_config = replace(
        rollout_config, job=replace(rollout_config.job, recording_directory=None), bind_address=None
    )
    return train_q_learning(skill, build_task(skill.task), directory, rollout_config)


def _assign_training_task(
    rollout_config: RolloutConfig, initial: Checkpoint, task: BaseTask
) -> RolloutConfig:
    job = replace(
        rollout_config.job, task=task.get_training_spec(), first_iteration=initial.counters.episodes
    )
    return replace(rollout_config, job=job)


@contextmanager
def _monitor_training(
    progress: TrainingProgress,
    get_checkpoint: Callable[[], Checkpoint],
    directory: Path,
    rollout_config: RolloutConfig,
    steps_envs: bool,
) -> Iterator[Callable[[], None]]:
    """Log `progress`, stop at SIGINT or SIGTERM, and save a checkpoint however the block exits.

    Yield a function for the training loop to call periodically. If this process `steps_envs` itself, a step
    that overruns a time budget is cancelled.
    """
    # With real clients, the time during which they are disconnected is not counted; RunLogger handles that.
    has_deadline = progress.budget.unit == "seconds" and uses_engine(rollout_config.job.clients)

    def on_poll() -> None:
        if has_deadline:
            progress.expire_overdue_budget()
        run_logger.update()

    def is_past_deadline() -> bool:
        if not is_compiling():  # compilation time is subtracted only once it has ended
            progress.expire_overdue_budget()
        return progress.is_done

    remaining_seconds = progress.budget.total - progress.counters.seconds
    with (
        on_stop_signal(progress.request_stop),
        cancel_when(is_past_deadline, remaining_seconds) if has_deadline and steps_envs else nullcontext(),
        open_progress_bar(progress.budget) as show_progress,
        closing(RunLogger(directory, progress, get_checkpoint, show_progress)) as run_logger,
    ):
        yield on_poll
    if progress.fraction_used >= 1 and not progress.steps_since_start:
        save_checkpoint(get_checkpoint(), directory)  # RunLogger saves only after a step
        logger.warning("The time budget ended during the first step. Increase --seconds or decrease --envs.")
