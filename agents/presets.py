"""The presets of each algorithm, and the functions that apply a user's options to them.

The "default" presets are tuned for wall-clock learning speed. The "paper" presets follow the publications.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from blockstep.agents.config import A3cConfig, AgentConfig, DojoConfig, DqnConfig, ReplayConfig, TabularConfig
from blockstep.agents.networks.input_spec import is_frame_space
from blockstep.agents.options import AgentOptions, Preset
from blockstep.errors import UsageError
from blockstep.tasks.catalog import GYM_PREFIX
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import BaseTask

ConfigT = TypeVar("ConfigT", bound=AgentConfig)
PresetTable = Mapping[tuple[str, Preset], ConfigT]  # by task family and preset name

_ONE_STEP_RETURNS: dict[str, Any] = {"td_lambda": 0, "advantage_coef": 0, "temperature": 0, "warmup_steps": 0}
_NO_ANNEALING_OR_SCALING: dict[str, Any] = {"anneal_fraction": 0, "scale_rewards": False}

_TABULAR = TabularConfig(
    **_ONE_STEP_RETURNS, rollout_steps=2, learning_rate=1, anneal_fraction=0.1, epsilon=0.3
)
_TABULAR_PAPER = TabularConfig(**_ONE_STEP_RETURNS, **_NO_ANNEALING_OR_SCALING, rollout_steps=1)
TABULAR_PRESETS: PresetTable[TabularConfig] = {
    ("python", "default"): replace(_TABULAR, num_envs=16),
    ("gym", "default"): replace(_TABULAR, num_envs=16, learning_rate=0.5, anneal_fraction=1),
    ("snake", "paper"): replace(_TABULAR_PAPER, num_envs=32, learning_rate=0.3, epsilon=0.1),
    ("any", "default"): _TABULAR,
    ("any", "paper"): replace(_TABULAR_PAPER, num_envs=1, discount=1, learning_rate=0.1, epsilon=0.01),
}

# Where the observation determines the state, shorter rollouts learn faster than the dungeon's.
_FULLY_OBSERVED = DqnConfig(
    rollout_steps=16, batch_size=1024, learning_rate=3e-3, warmup_steps=0, epsilon=0.02
)
_ROOM = replace(_FULLY_OBSERVED, td_lambda=0.75, advantage_coef=0.8, learning_rate=4e-3)
_MISSION = replace(
    _FULLY_OBSERVED,
    rollout_steps=8,
    batch_size=512,
    discount=0.95,
    td_lambda=0.3,
    advantage_coef=0.3,
    temperature=0.1,
    exploration_bonus=0.3,  # at 1, wandering in a large arena is worth more than a distant goal
)
_CLASSIC_DQN = DqnConfig(**_ONE_STEP_RETURNS, dueling=False, rollout_steps=1)
_REPLAY_DQN = replace(
    _CLASSIC_DQN,
    replay=ReplayConfig(),
    num_envs=64,
    batch_size=256,
    discount=0.9,
    learning_rate=1e-3,
    epsilon=0.02,
    epsilon_decay=0.999,
)
# Reynard's thesis makes one update per step. Here that step is taken by all envs at once.
_REYNARD = replace(_CLASSIC_DQN, **_NO_ANNEALING_OR_SCALING, num_envs=32, epsilon=0.1)
_REYNARD_CNN = replace(_REYNARD, network="conv", hidden_sizes=(256,), learning_rate=0.005)
_REYNARD_HIDDEN_SIZES = {"linear": (128,), "conv": (256,)}
DQN_PRESETS: PresetTable[DqnConfig] = {
    ("simple", "default"): replace(
        _ROOM,
        hidden_sizes=(64, 64),
        channel_gains=(1, 2, 2, 1, 1),  # agent, diamonds, zombies, history, walls
        channel_radii=(1, 4, 4, 4, 3),
        discount=0.95,
        terminal_penalty_scale=2,
        td_lambda=0.85,
        temperature=0.25,
        learning_rate=6e-3,
        weight_decay=0.05,  # without it, a long run overfits the small room and fails in a large one
    ),
    ("simple", "paper"): _REYNARD_CNN,
    ("complex", "default"): replace(
        _ROOM,
        hidden_sizes=(128, 128),
        channel_gains=(1, 2, 2, 1, 1, 1),  # agent, diamonds, zombies, history, lava, walls
        channel_radii=(1, 7, 4, 7, 3, 3),
        discount=0.97,
        terminal_penalty_scale=3,
        temperature=0.04,
    ),
    ("complex", "paper"): _REYNARD_CNN,
    ("snake", "default"): replace(_ROOM, discount=0.98, temperature=0.04),
    ("snake", "paper"): replace(
        _REYNARD, hidden_sizes=(256, 128, 128), learning_rate=0.01, epsilon_decay=0.9999
    ),
    ("mission", "default"): _MISSION,
    # Python tasks step slowly, and a single wide layer is the most sample-efficient.
    ("python", "default"): replace(
        _MISSION,
        num_envs=16,
        rollout_steps=4,
        batch_size=32,
        hidden_sizes=(128,),
        dueling=False,
        learning_rate=0.01,
        exploration_bonus=0,
    ),
    ("frames", "default"): _FULLY_OBSERVED,
    ("gym", "default"): replace(
        _FULLY_OBSERVED,
        hidden_sizes=(64, 64),
        num_envs=32,
        rollout_steps=32,
        batch_size=128,
        discount=0.98,
        td_lambda=0.9,
        advantage_coef=0.8,
        learning_rate=0.01,
        temperature=0.3,
        epsilon=0.1,
    ),
    ("any", "default"): DqnConfig(),
    # The Dungeon Masters paper states no discount or learning rate. With the values in its code, 0.99 and
    # 0.1, the agent does not learn.
    ("any", "paper"): replace(
        _CLASSIC_DQN,
        **_NO_ANNEALING_OR_SCALING,
        hidden_sizes=(182,),
        replay=ReplayConfig(samples_per_step=2, target_update_interval=1),
        num_envs=16,
        batch_size=32,
        discount=0.9,
        learning_rate=0.01,
        epsilon=0.001,
        epsilon_decay=0.999,
    ),
}

_A3C = A3cConfig(
    hidden_sizes=(128,),
    num_envs=64,
    rollout_steps=16,
    td_lambda=0.9,
    learning_rate=2e-3,
    advantage_norm_epsilon=0.1,
)
_A3C_FRAMES = replace(_A3C, num_envs=16, discount=0.95, learning_rate=1e-3)
_MUSCOI = A3cConfig(
    **_NO_ANNEALING_OR_SCALING,
    network="conv",
    lstm_size=512,
    worker_count=6,
    entropy_coefs=(0,),
    max_grad_norm=250,
    num_envs=1,
    rollout_steps=100,
    discount=0.9,
    td_lambda=1,
    learning_rate=1e-4,
)
A3C_PRESETS: PresetTable[A3cConfig] = {
    # With a smaller entropy coefficient, the policy converges to walking in safe circles.
    ("dungeon", "default"): replace(_A3C, entropy_coefs=(0.05,), num_envs=128, learning_rate=1e-3),
    ("mario", "default"): replace(
        _A3C_FRAMES,
        update_epochs=6,
        value_coef=0.1,
        num_envs=8,
        rollout_steps=32,
        discount=0.9,
        td_lambda=0.95,
        learning_rate=5e-4,
    ),
    ("mario", "paper"): replace(_MUSCOI, worker_count=12, value_coef=0.25, rollout_steps=50),
    ("frames", "default"): _A3C_FRAMES,
    ("any", "default"): _A3C,
    ("any", "paper"): _MUSCOI,
}


def create_tabular_config(task: BaseTask, preset: Preset, options: AgentOptions) -> TabularConfig:
    """Return the tabular `preset` for `task`, with `options` applied."""
    return _apply_common_options(_find_preset(TABULAR_PRESETS, task, preset), task, options)


def create_dqn_config(task: BaseTask, preset: Preset, options: AgentOptions) -> DqnConfig:
    """Return the DQN `preset` for `task`, with `options` applied."""
    config = _find_preset(DQN_PRESETS, task, preset)
    if options.replay or options.double or options.dueling or options.prioritised:
        if not config.replay:
            config = replace(_REPLAY_DQN, network=config.network, hidden_sizes=config.hidden_sizes)
        assert config.replay
        replay = replace(config.replay, double=options.double, prioritised=options.prioritised)
        config = replace(config, replay=replay, dueling=options.dueling)
    if preset == "default" and (options.network == "conv" or is_frame_space(task.observation_space)):
        # Convolutions cost about 100 times more per sample, so each update uses fewer samples.
        config = replace(config, num_envs=32, rollout_steps=8, batch_size=128, learning_rate=5e-4)
    config = replace(
        config,
        network=options.network or config.network,
        hidden_sizes=options.hidden or _REYNARD_HIDDEN_SIZES.get(options.network or "", config.hidden_sizes),
    )
    return _apply_common_options(config, task, options)


def create_dojo_config(task: BaseTask, preset: Preset, options: AgentOptions) -> DojoConfig:
    """Return the DQN `preset` for `task` as a dojo network's config, with `options` applied."""
    return DojoConfig(
        **asdict(create_dqn_config(task, preset, options)),
        skill_inputs=options.inputs,
        unfreeze=options.unfreeze,
        cointoss=options.cointoss,
        extra_module=options.extra_module,
        hold_steps=options.hold,
        skill_directories=options.skill,
    )


def create_a3c_config(task: BaseTask, preset: Preset, options: AgentOptions) -> A3cConfig:
    """Return the A3C `preset` for `task`, with `options` applied."""
    config = _find_preset(A3C_PRESETS, task, preset)
    network = options.network or config.network
    if network == "linear":
        raise UsageError("A3C does not support --network linear. Remove it, or pass --agent dqn.")
    if network == "conv" and options.hidden:
        raise UsageError("A3C's conv network has no dense layer. Remove --hidden, or pass --network deep.")
    config = replace(
        config,
        network=network,
        hidden_sizes=options.hidden or _REYNARD_HIDDEN_SIZES.get(options.network or "", config.hidden_sizes),
        worker_count=config.worker_count if options.workers is None else options.workers,
        entropy_coefs=options.entropy or config.entropy_coefs,
        lstm_size=config.lstm_size if options.memory is None else options.memory,
    )
    return _apply_common_options(config, task, options)


def _find_preset(presets: PresetTable[ConfigT], task: BaseTask, preset: Preset) -> ConfigT:
    """Return the entry of the most specific family that `task` belongs to."""
    families = [_get_task_family(task.spec)]
    if is_frame_space(task.observation_space):
        families.append("frames")
    if task.spec.name.startswith(GYM_PREFIX):
        families.append("gym")
    return next(presets[family, preset] for family in (*families, "any") if (family, preset) in presets)


def _get_task_family(spec: TaskSpec) -> str:
    if spec.is_python:
        return "python"
    if spec.xml is not None:
        return "mission"
    return spec.options.to_dict().get("setting", "complex") if spec.name.startswith("dojo-") else spec.name


def _apply_common_options(config: ConfigT, task: BaseTask, options: AgentOptions) -> ConfigT:
    return replace(
        config,
        # A third-party env's reward scale is unknown.
        clip_penalties=not task.spec.name.startswith(GYM_PREFIX),
        learning_rate=config.learning_rate if options.rate is None else options.rate,
        discount=config.discount if options.discount is None else options.discount,
    )
