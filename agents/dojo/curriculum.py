"""The curriculum of a dojo network: its skills, the task that each is trained on, and their budgets."""

from dataclasses import replace

from blockstep.agents.checkpoint import Budget, Checkpoint, Counters, load_checkpoint
from blockstep.agents.compatibility import require_compatible
from blockstep.agents.config import DojoConfig, DqnConfig
from blockstep.agents.networks.factory import load_q_function
from blockstep.bridge.loop import create_session_spec
from blockstep.errors import UsageError
from blockstep.tasks.grid.room import Room
from blockstep.tasks.grid.room_config import DOJOS
from blockstep.tasks.registry import build_task
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import BaseTask

MAX_SKILLS = 64
EXTRA_MODULE_NAME = "extra"
# Fractions of the total budget. With an extra module, the others are scaled to fit in the remainder.
DOJO_BUDGET_FRACTIONS = {"dojo-diamond": 0.2, "dojo-zombie": 0.08, "dojo-explore": 0.02}
EXTRA_MODULE_BUDGET_FRACTION = 0.7
MIN_META_BUDGET_FRACTION = (1 - EXTRA_MODULE_BUDGET_FRACTION) / 2
UNFROZEN_BUDGET_SCALE = 0.3  # skills that continue to learn need less pretraining


def merge_skill_encodings(checkpoint: Checkpoint, config: DojoConfig) -> Checkpoint:
    """Return `checkpoint` with an encoding that includes the features and actions of each `--skill`."""
    if not checkpoint.task.encoding:
        return checkpoint
    # Imported here so that grid tasks never load the voxel engine.
    from blockstep.tasks.mission.encoding import Encoding, merge_encodings

    specs = [checkpoint.task, *(skill.task for skill in _load_user_skills(config).values())]
    merged = merge_encodings([Encoding.from_json(spec.encoding) for spec in specs if spec.encoding])
    return checkpoint.with_encoding(merged.to_json())


def plan_skills(checkpoint: Checkpoint, config: DojoConfig, task: BaseTask) -> dict[str, Checkpoint]:
    """Return the skills of `checkpoint` by name: the user's trained ones, or an untrained one per dojo."""
    skills = _load_user_skills(config)
    for directory, skill in skills.items():
        _require_usable_skill(directory, skill, task)
    if not skills:
        skills = _plan_dojo_skills(checkpoint, config, task)
    if config.extra_module:
        skills[EXTRA_MODULE_NAME] = _create_skill(
            checkpoint, checkpoint.task, EXTRA_MODULE_BUDGET_FRACTION, 0
        )
    return skills


def attach_skills(
    checkpoint: Checkpoint, skills: dict[str, Checkpoint], pretraining: list[Counters]
) -> Checkpoint:
    """Return `checkpoint` with its `skills`, and with their `pretraining` counted against its budget."""
    counters = Counters(
        steps=sum(counters.steps for counters in pretraining),
        seconds=sum(counters.seconds for counters in pretraining),
        episodes=sum(counters.episodes for counters in pretraining),
    )
    budget = checkpoint.budget
    amount_used = budget.get_amount_used(counters)
    # The skills can overshoot a tiny budget by a batch each, and the meta module must still be trained.
    total = max(budget.total, amount_used + MIN_META_BUDGET_FRACTION * budget.total)
    return replace(
        checkpoint, skills=skills, counters=counters, budget=Budget(budget.unit, total, amount_used)
    )


def _plan_dojo_skills(checkpoint: Checkpoint, config: DojoConfig, task: BaseTask) -> dict[str, Checkpoint]:
    if not isinstance(task, Room) or task.spec.name in DOJOS:
        raise UsageError(
            f"{task.spec.name} has no dojos. Use the task simple or complex, or pass --skill DIR."
        )
    default_inputs = "unlimited" if config.unfreeze or config.cointoss else "limited"
    has_limited_inputs = (config.skill_inputs or default_inputs) == "limited"
    budget_scale = 1 - EXTRA_MODULE_BUDGET_FRACTION if config.extra_module else 1
    if config.unfreeze:
        budget_scale *= UNFROZEN_BUDGET_SCALE
    skills = {}
    for seed_offset, (name, spec) in enumerate(task.get_dojo_specs().items(), 1):
        dojo = Room(spec)
        if dojo.objective.has_zombies and not task.config.zombie_count:
            continue
        masked_channels = tuple(
            channel
            for channel, layer in enumerate(dojo.layers)
            if has_limited_inputs and layer not in dojo.limited_layers
        )
        budget_fraction = budget_scale * DOJO_BUDGET_FRACTIONS[name]
        skills[name] = _create_skill(checkpoint, spec, budget_fraction, seed_offset, masked_channels)
    return skills


def _create_skill(
    checkpoint: Checkpoint,
    task: TaskSpec,
    budget_fraction: float,
    seed_offset: int,
    masked_channels: tuple[int, ...] = (),
) -> Checkpoint:
    """Return an untrained DQN skill with the hyperparameters of `checkpoint`."""
    hyperparameters = {name: getattr(checkpoint.config, name) for name in DqnConfig.__struct_fields__}
    hyperparameters["masked_channels"] = masked_channels
    return Checkpoint(
        task=task,
        config=DqnConfig(**hyperparameters),
        seed=checkpoint.seed + seed_offset,
        budget=Budget(checkpoint.budget.unit, budget_fraction * checkpoint.budget.total),
        max_last_axis_channels=checkpoint.max_last_axis_channels,
    )


def _load_user_skills(config: DojoConfig) -> dict[str, Checkpoint]:
    directories = config.skill_directories
    if len(directories) > MAX_SKILLS:
        raise UsageError(f"--skill can be passed at most {MAX_SKILLS} times, got {len(directories)}.")
    return {directory: load_checkpoint(directory) for directory in directories}


def _require_usable_skill(directory: str, skill: Checkpoint, task: BaseTask) -> None:
    algorithm = skill.config.algorithm
    if algorithm != DqnConfig.algorithm:
        raise UsageError(f"{directory} holds a {algorithm} agent. Train a skill with --agent dqn.")
    if skill.task.encoding and task.spec.encoding:
        task = build_task(replace(task.spec, encoding=skill.task.encoding))
    skill_task = build_task(skill.task)
    load_q_function(skill, skill_task)  # raises if the weights no longer fit the skill's task
    require_compatible(skill_task, create_session_spec(task, 1))
