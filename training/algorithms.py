"""The registry of algorithms. To add one, define its config class and add an entry to ALGORITHMS."""

from collections.abc import Callable
from dataclasses import dataclass

from blockstep.agents import presets
from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.config import A3cConfig, AgentConfig, DojoConfig, DqnConfig, TabularConfig
from blockstep.agents.networks.factory import import_torch
from blockstep.agents.options import DEFAULT_AGENT_OPTIONS, AgentOptions, Preset
from blockstep.agents.policies import GreedyPolicy
from blockstep.bridge.turns import Agent
from blockstep.errors import UsageError
from blockstep.tasks.options import format_flag
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import BaseTask

DEFAULT_ALGORITHM = DqnConfig.algorithm


@dataclass(frozen=True, slots=True, kw_only=True)
class Algorithm:
    """How to configure, train and run one type of agent."""

    option_names: tuple[str, ...]  # the fields of AgentOptions that it accepts
    create_config: Callable[[BaseTask, Preset, AgentOptions], AgentConfig]
    # The "module:function" of its training loop, which is imported on use to keep `eval` and `run` fast.
    train_entry_point: str
    # Takes a checkpoint, and the seed to sample actions from, or None for greedy actions.
    create_policy: Callable[[Checkpoint, int | None], Agent]
    select_task: Callable[[BaseTask], TaskSpec] = lambda task: task.spec  # the variant that it trains on
    is_stochastic: bool = False  # whether its policy can be sampled
    has_workers: bool = False  # whether it starts worker processes, which can step envs without bridges


def _create_greedy_policy(checkpoint: Checkpoint, sample_seed: int | None) -> Agent:
    return GreedyPolicy(checkpoint)


def _create_actor_critic_policy(checkpoint: Checkpoint, sample_seed: int | None) -> Agent:
    import_torch()
    from blockstep.agents.a3c.actor import ActorCriticPolicy

    return ActorCriticPolicy(checkpoint, sample_seed)


_COMMON_OPTIONS = ("rate", "discount")
_NETWORK_OPTIONS = (*_COMMON_OPTIONS, "network", "hidden")
_DQN_OPTIONS = (*_NETWORK_OPTIONS, "replay", "double", "dueling", "prioritised")

ALGORITHMS = {
    DqnConfig.algorithm: Algorithm(
        option_names=_DQN_OPTIONS,
        create_config=presets.create_dqn_config,
        train_entry_point="blockstep.training.loops:train_q_learning",
        create_policy=_create_greedy_policy,
    ),
    TabularConfig.algorithm: Algorithm(
        option_names=_COMMON_OPTIONS,
        create_config=presets.create_tabular_config,
        train_entry_point="blockstep.training.loops:train_q_learning",
        create_policy=_create_greedy_policy,
        select_task=lambda task: task.get_tabular_spec(),
    ),
    DojoConfig.algorithm: Algorithm(
        option_names=(*_DQN_OPTIONS, "inputs", "unfreeze", "cointoss", "extra_module", "hold", "skill"),
        create_config=presets.create_dojo_config,
        train_entry_point="blockstep.training.loops:train_dojo_network",
        create_policy=_create_greedy_policy,
    ),
    A3cConfig.algorithm: Algorithm(
        option_names=(*_NETWORK_OPTIONS, "workers", "entropy", "memory"),
        create_config=presets.create_a3c_config,
        train_entry_point="blockstep.training.loops:train_a3c",
        create_policy=_create_actor_critic_policy,
        is_stochastic=True,
        has_workers=True,
    ),
}


def get_algorithm(name: str) -> Algorithm:
    """Return the registry entry for `name`, or raise UsageError."""
    if name not in ALGORITHMS:
        raise UsageError(f"--agent must be one of {', '.join(ALGORITHMS)}, got {name!r}.")
    return ALGORITHMS[name]


def create_config(
    name: str, task: BaseTask, preset: Preset = "default", options: AgentOptions = DEFAULT_AGENT_OPTIONS
) -> AgentConfig:
    """Return the config of algorithm `name` for `task`. Raise UsageError for an option that it lacks."""
    algorithm = get_algorithm(name)
    for option in options.get_overrides():
        if option not in algorithm.option_names:
            alternative = next(other for other, entry in ALGORITHMS.items() if option in entry.option_names)
            flag = format_flag(option)
            raise UsageError(
                f"--agent {name} does not accept {flag}. Remove it, or pass --agent {alternative}."
            )
    return algorithm.create_config(task, preset, options)


def create_policy(checkpoint: Checkpoint, sample_seed: int | None = None) -> Agent:
    """Return the trained agent. It is greedy, unless it is stochastic and has a `sample_seed`."""
    return get_algorithm(checkpoint.config.algorithm).create_policy(checkpoint, sample_seed)
