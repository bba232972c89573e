"""The hyperparameters of each algorithm.

Each field's `name` is its key in a checkpoint, and must not change. Rewards and values are expressed in
the task's reward unit, which is its largest reward, unless `scale_rewards` is false.
"""

import math
from typing import ClassVar, Literal

from msgspec import Struct, field

from blockstep.errors import UsageError

MAX_HIDDEN_LAYERS = 16
MAX_LAYER_SIZE = 8192
MAX_WORKERS = 256

NetworkName = Literal["deep", "linear", "conv"]
SkillInputs = Literal["limited", "unlimited"]

CONFIG_TYPES: dict[str, type["AgentConfig"]] = {}  # by algorithm name; subclasses register themselves


class AgentConfig(Struct, frozen=True, kw_only=True):
    """The hyperparameters that all algorithms share."""

    algorithm: ClassVar[str]  # the value of `--agent`

    num_envs: int = field(default=256, name="num_envs")  # per bridge, on the engine
    rollout_steps: int = field(default=64, name="rollout_steps")
    discount: float = field(default=0.99, name="discount")
    td_lambda: float = field(default=0.97, name="td_lambda")
    learning_rate: float = field(default=2.5e-3, name="learning_rate")
    # The final fraction of the budget, over which the learning rate and the exploration decay to zero.
    anneal_fraction: float = field(default=1, name="anneal_fraction")
    scale_rewards: bool = field(default=True, name="scale_rewards")
    clip_penalties: bool = field(default=True, name="clip_penalties")

    def __init_subclass__(cls) -> None:
        if "algorithm" in vars(cls):
            CONFIG_TYPES[cls.algorithm] = cls

    def __post_init__(self) -> None:
        if not 0 <= self.discount <= 1:
            raise UsageError(f"--discount must be between 0 and 1, got {self.discount}.")
        if not 0 < self.learning_rate <= 1:
            raise UsageError(f"--rate must be greater than 0 and at most 1, got {self.learning_rate}.")

    @property
    def min_reward(self) -> float:
        """The lower bound that rewards are clipped to.

        In the built-in tasks, a larger penalty adds no information and dominates the other rewards.
        """
        return -1.0 if self.scale_rewards and self.clip_penalties else -math.inf


class ReplayConfig(Struct, frozen=True, kw_only=True):
    """The replay buffer and target network of classic DQN."""

    capacity: int = field(default=100_000, name="capacity")  # transitions
    samples_per_step: float = field(default=4, name="samples_per_step")
    target_update_interval: int = field(default=100, name="target_update_interval")  # gradient steps
    double: bool = field(default=False, name="double")
    prioritised: bool = field(default=False, name="prioritised")


class QLearningConfig(AgentConfig, frozen=True, kw_only=True):
    """The hyperparameters that the value-based algorithms share."""

    batch_size: int = field(default=2048, name="batch_size")
    # Advantage learning: the fraction of the action gap that is subtracted from an action's target.
    advantage_coef: float = field(default=0.9, name="advantage_coef")
    # The steps over which the horizon and the temperature grow to their configured values. With a short
    # horizon, the agent learns to reach a goal in fewer steps.
    warmup_steps: int = field(default=10_000_000, name="warmup_steps")
    # Multiplies a negative reward that terminates an episode.
    terminal_penalty_scale: float = field(default=1, name="terminal_penalty_scale")
    temperature: float = field(default=0.07, name="temperature")  # of the softmax over Q-values
    # The intrinsic reward for the first visit to a state.
    exploration_bonus: float = field(default=0, name="exploration_bonus")
    epsilon: float = field(default=0.005, name="epsilon")
    # If nonzero, epsilon starts at 1 and is multiplied by this after each episode, down to `epsilon`.
    epsilon_decay: float = field(default=0, name="epsilon_decay")


class TabularConfig(QLearningConfig, frozen=True, kw_only=True):
    """Tabular Q-learning."""

    algorithm: ClassVar[str] = "tabular"


class DqnConfig(QLearningConfig, frozen=True, kw_only=True):
    """Q-learning with a neural network."""

    algorithm: ClassVar[str] = "dqn"

    network: NetworkName = field(default="deep", name="network")  # frames always use convolutions
    hidden_sizes: tuple[int, ...] = field(default=(64, 32), name="hidden_sizes")
    dueling: bool = field(default=True, name="dueling")
    weight_decay: float = field(default=0, name="weight_decay")
    # One per channel of an agent-centred grid: a cell is scaled by `gain / distance`, or by 0 beyond the
    # radius.
    channel_gains: tuple[float, ...] = field(default=(), name="channel_gains")
    channel_radii: tuple[int, ...] = field(default=(), name="channel_radii")
    masked_channels: tuple[int, ...] = field(default=(), name="masked_channels")
    # If None, each rollout is used once, with lambda-returns as the targets.
    replay: ReplayConfig | None = field(default=None, name="replay")

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate_hidden_sizes(self.hidden_sizes)


class DojoConfig(DqnConfig, frozen=True, kw_only=True):
    """The dojo network. Its meta module and the skills that it trains share the DQN hyperparameters."""

    algorithm: ClassVar[str] = "dojo"

    # If None, "unlimited" with `unfreeze` or `cointoss`, and otherwise "limited".
    skill_inputs: SkillInputs | None = field(default=None, name="skill_inputs")
    unfreeze: bool = field(default=False, name="unfreeze")
    cointoss: bool = field(default=False, name="cointoss")
    extra_module: bool = field(default=False, name="extra_module")
    hold_steps: int = field(default=1, name="hold_steps")
    skill_directories: tuple[str, ...] = field(default=(), name="skill_directories")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hold_steps < 1:
            raise UsageError(f"--hold must be at least 1, got {self.hold_steps}.")


class A3cConfig(AgentConfig, frozen=True, kw_only=True):
    """Asynchronous advantage actor-critic."""

    algorithm: ClassVar[str] = "a3c"

    # "conv" selects the architecture of Muscoi's thesis, which has no dense layer.
    network: Literal["deep", "conv"] = field(default="deep", name="network")
    hidden_sizes: tuple[int, ...] = field(default=(64, 32), name="hidden_sizes")
    lstm_size: int = field(default=64, name="lstm_size")  # 0 disables the LSTM
    worker_count: int | None = field(default=None, name="worker_count")  # None: one per core or per client
    entropy_coefs: tuple[float, ...] = field(default=(0.01,), name="entropy_coefs")  # assigned round-robin
    value_coef: float = field(default=0.5, name="value_coef")
    # Applies to the gradient summed over the steps of a rollout.
    max_grad_norm: float = field(default=16, name="max_grad_norm")
    update_epochs: int = field(default=1, name="update_epochs")  # gradient steps per rollout
    # If nonzero, advantages are centred and divided by their standard deviation plus this value.
    advantage_norm_epsilon: float = field(default=0, name="advantage_norm_epsilon")

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate_hidden_sizes(self.hidden_sizes)
        if self.worker_count is not None and not 1 <= self.worker_count <= MAX_WORKERS:
            raise UsageError(f"--workers must be between 1 and {MAX_WORKERS}, got {self.worker_count}.")
        for coefficient in self.entropy_coefs:
            if not 0 <= coefficient <= 1:
                raise UsageError(f"--entropy must be between 0 and 1, got {coefficient}.")
        if not 0 <= self.lstm_size <= MAX_LAYER_SIZE:
            raise UsageError(f"--memory must be between 0 and {MAX_LAYER_SIZE}, got {self.lstm_size}.")


def _validate_hidden_sizes(sizes: tuple[int, ...]) -> None:
    if not 1 <= len(sizes) <= MAX_HIDDEN_LAYERS:
        raise UsageError(f"--hidden must specify 1 to {MAX_HIDDEN_LAYERS} layers, got {len(sizes)}.")
    for size in sizes:
        if not 1 <= size <= MAX_LAYER_SIZE:
            raise UsageError(f"--hidden must be between 1 and {MAX_LAYER_SIZE}, got {size}.")
