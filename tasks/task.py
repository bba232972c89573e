"""The base classes of tasks and of their Gymnasium envs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from blockstep.engine.seeds import SEED_LIMIT, SEED_MASK, get_next_seed
from blockstep.errors import UsageError
from blockstep.mission_xml.dialects import Dialect
from blockstep.mission_xml.elements.rewards import RewardHandler
from blockstep.mission_xml.model import Mission
from blockstep.tasks.client import Client, ClientEndpoint, ClientStep, RenderingClient
from blockstep.tasks.spec import TaskSpec

Array = NDArray[Any]
Info = dict[str, Any]
EnvStep = tuple[Array, float, bool, bool, Info]
VectorStep = tuple[Array, Array, Array, Array, Info]
VIDEO_SIZE = (320, 240)  # pixels, for a task whose observations are not frames


class BaseTask(ABC):
    """A problem for an agent, and a factory for its envs. An episode depends only on its seed and actions.

    Derive from `Task` for a Minecraft mission, and from `ExternalTask` for another package's env.

    Attributes:
        evaluation_episodes: The default number of episodes for `eval`.
        is_batched: If False, a bridge runs one env, regardless of `num_envs`.
        arena_state_count: In an unbounded world, `info["state"]` modulo this value is the nearest state
            inside the arena, to which exploration bonuses are limited.
        warnings: Messages to log once per command.
        supports_lazy_rendering: Whether `render_frame` of the engine envs always returns a frame.
    """

    spec: TaskSpec
    observation_space: Box
    action_space: Discrete
    evaluation_episodes = 1000
    is_batched = True
    arena_state_count: int | None = None
    warnings: tuple[str, ...] = ()
    supports_lazy_rendering = False

    @property
    def observes_frames(self) -> bool:
        """Whether the observations are rendered frames, which the engine envs' client steps then include."""
        return False

    @property
    def benefits_from_batching(self) -> bool:
        """Whether evaluation is faster with many envs than with one."""
        return True

    def reward_unit(self) -> float:
        """Return the scale by which learners divide rewards."""
        return 1.0

    def get_training_spec(self) -> TaskSpec:
        """Return the spec with the randomisation that training enables by default."""
        return self.spec

    def get_evaluation_spec(self) -> TaskSpec:
        """Return the spec without the options that apply only to training."""
        return self.spec

    def get_tabular_spec(self) -> TaskSpec:
        """Return the spec of the variant that a tabular agent can learn."""
        return self.spec

    def with_stall_limit(self) -> "BaseTask":
        """Return a variant that truncates the episodes in which a greedy policy is stuck, if it needs one."""
        return self

    def compute_shortest_path_length(self, seed: int) -> int | None:
        """Return the number of steps on the episode's shortest safe path, or None if it is unknown."""
        return None

    def create_invalid_action_error(self, actions: object) -> UsageError:
        return UsageError(f"An action must be an integer from 0 to {self.action_space.n - 1}, got {actions}.")

    def require_installed(self) -> None:  # noqa: B027
        """Raise UsageError, with installation instructions, if this interpreter cannot run the task."""

    def as_minecraft_task(self) -> "Task":
        """Return this task as a `Task`. Raise UsageError if it is not a Minecraft mission."""
        raise create_no_mission_error(self.spec.name)

    @abstractmethod
    def vector_env(self, num_envs: int) -> "TaskVectorEnv":
        """Create a batch of `num_envs` envs that run in this process."""

    def single_env(self) -> "TaskEnv":
        """Create one env that runs in this process."""
        return SingleEnv(self.vector_env(1))

    @abstractmethod
    def connect_env(self, endpoint: ClientEndpoint) -> "TaskEnv":
        """Create an env that runs on the Minecraft client at `endpoint`."""


class Task(BaseTask):
    """A task that is a Minecraft mission. Its episodes are the same on the engine and on a client."""

    ticks_per_step = 1  # for a task with continuous controls

    def reward_unit(self) -> float:
        """Return the mission's largest reward, or else the magnitude of its largest penalty, or else 1."""
        rewards = [0.0, *_iter_rewards(self.mission(0).find_all(RewardHandler))]
        return max(rewards) or -min(rewards) or 1.0

    def as_minecraft_task(self) -> "Task":
        return self

    def connect_env(self, endpoint: ClientEndpoint) -> "TaskEnv":
        return self.client_env(endpoint.connect())

    def get_dialect_mission(self, dialect: Dialect, seed: int) -> Mission:
        """Return the closest approximation of the episode's mission that `dialect` can express."""
        return self.mission(seed)

    @abstractmethod
    def mission(self, seed: int) -> Mission:
        """Return the episode with `seed` as a self-contained mission."""

    @abstractmethod
    def commands(self, action: int) -> tuple[str, ...]:
        """Return the Malmo commands of `action`."""

    @abstractmethod
    def client_env(self, client: Client) -> "TaskEnv":
        """Create an env that runs on `client`, and closes it when it is closed."""


class TaskEnv(gymnasium.Env[Array, int], ABC):
    """A single env of a task. Its `info` has the same keys as that of a `TaskVectorEnv`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012
    task: BaseTask
    episode_seed: int | None = None
    frame_size: tuple[int, int] | None = None  # set it to get video from a task that needs no frames

    def __init__(self, task: BaseTask) -> None:
        self.task = task
        self.observation_space = task.observation_space
        self.action_space = task.action_space  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        if seed is None and self.episode_seed is not None:
            seed = get_next_seed(self.episode_seed)
        self.episode_seed = _resolve_seed(seed, self.np_random)
        return self.start_episode(self.episode_seed)

    def render(self) -> Any:
        return _drop_depth(self.render_frame(VIDEO_SIZE)) if self.render_mode else None

    def enable_rendering(self, open_client: Callable[[], RenderingClient]) -> None:
        """Prepare for `render_frame`, before the first reset. `open_client` returns an engine client."""

    def render_frame(self, size: tuple[int, int]) -> Array | None:
        """Return the latest step's frame: the task's own if it has one, or else one rendered at `size`."""
        return self.get_client_step().frame

    def validate_action(self, action: int) -> int:
        """Return `action` as an int. Raise if it is out of range, or if the env has not been reset."""
        if self.episode_seed is None:
            raise ResetNeeded("Call reset before step.")
        if not self.action_space.contains(action):
            raise self.task.create_invalid_action_error(action)
        return int(action)

    @abstractmethod
    def start_episode(self, seed: int) -> tuple[Array, Info]:
        """Start the episode with `seed`, and return its first observation and `info`."""

    @abstractmethod
    def get_client_step(self) -> ClientStep:
        """Return the latest step as Malmo would report it, with the reward that the agent received."""


class TaskVectorEnv(VectorEnv[Array, Array, Array], ABC):
    """A batch of envs of a task, with Gymnasium's next-step autoreset.

    `reset(seed=s)` starts the episode with seed `s + i` in env `i`. Each later episode's seed is 2**32
    greater than the previous one's. `info` has these keys:

    - `seed`: the episode's seed.
    - `score` and `success`: final when the episode ends. `is_success` is Stable-Baselines3's name for
      `success`.
    - `action_mask`: only if the task masks actions.
    - `state`: an integer for tabular agents, only if the task enumerates its states.
    """

    metadata = TaskEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    seeds: NDArray[np.int64] | None = None  # of the running episodes; a subclass updates it on autoreset

    def __init__(self, task: BaseTask, num_envs: int) -> None:
        self.task = task
        self.num_envs = num_envs
        self.single_observation_space = task.observation_space
        self.single_action_space = task.action_space
        self.observation_space = batch_space(task.observation_space, num_envs)
        self.action_space = batch_space(task.action_space, num_envs)
        self._full_mask = np.ones(num_envs, np.bool_)
        self._full_mask.flags.writeable = False
        self._info_masks: Info = {}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        if "reset_mask" in (options or {}):
            raise UsageError("reset always resets all envs, and each one autoresets. Remove reset_mask.")
        super().reset(seed=seed)
        if seed is None and self.seeds is not None:
            seeds = get_next_seed(self.seeds)
        else:
            seeds = _resolve_seed(seed, self.np_random) + np.arange(self.num_envs)
        self.seeds = seeds & SEED_MASK
        return self.start_episodes(self.seeds)

    def render(self) -> Any:
        if not self.render_mode:
            return None
        return tuple(_drop_depth(self.render_frame(index, VIDEO_SIZE)) for index in range(self.num_envs))

    def enable_rendering(self, open_client: Callable[[], RenderingClient]) -> None:
        """See `TaskEnv.enable_rendering`."""

    def render_frame(self, index: int, size: tuple[int, int]) -> Array | None:
        """Return the frame of env `index`. See `TaskEnv.render_frame`."""
        return self.get_client_step(index).frame

    def validate_actions(self, actions: Array) -> NDArray[np.int64]:
        """Return `actions` as a contiguous int64 array. The kernel checks their range, which is faster."""
        if self.seeds is None:
            raise ResetNeeded("Call reset before step.")
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise UsageError(
                f"actions must be {self.num_envs} integers, got {actions.dtype} of shape {actions.shape}."
            )
        return np.ascontiguousarray(actions, np.int64)

    def create_info(self, **columns: Array) -> Info:
        """Return `columns` as an `info`, with the `_key` mask that Gymnasium expects for each key."""
        columns["is_success"] = columns["success"]
        if not self._info_masks:  # an env reports the same keys on every step
            self._info_masks = {f"_{key}": self._full_mask for key in columns}
        return columns | self._info_masks

    @abstractmethod
    def start_episodes(self, seeds: NDArray[np.int64]) -> tuple[Array, Info]:
        """Start the episodes with `seeds`, which is `self.seeds`. Return the observations and `info`."""

    @abstractmethod
    def get_client_step(self, index: int) -> ClientStep:
        """Return the latest step of env `index`. See `TaskEnv.get_client_step`."""


class SingleEnv(TaskEnv):
    """An adapter from a vector env of size 1 to a plain Gymnasium env."""

    def __init__(self, vector_env: TaskVectorEnv) -> None:
        super().__init__(vector_env.task)
        self._vector_env = vector_env

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        observations, info = self._vector_env.reset(seed=seed)
        return observations[0], _unbatch_info(info)

    def step(self, action: int) -> EnvStep:
        observations, rewards, terminated, truncated, info = self._vector_env.step(np.array([action]))
        return observations[0], rewards.item(), terminated.item(), truncated.item(), _unbatch_info(info)

    def get_client_step(self) -> ClientStep:
        return self._vector_env.get_client_step(0)

    def close(self) -> None:
        self._vector_env.close()


def create_no_mission_error(name: str) -> UsageError:
    """Return the error for an operation that needs a mission, which the external task `name` lacks."""
    return UsageError(
        f"{name} is not a Minecraft mission, so it has no XML, recordings, mini-map or keyboard play. "
        "Use train, eval or run, without --record and --watch."
    )


def build_success_info(success: bool) -> Info:
    """Return the success entries of a single env's `info`. Stable-Baselines3 reads `is_success`."""
    return {"success": success, "is_success": success}


def _iter_rewards(element: object) -> Iterator[float]:
    """Yield the `reward` attribute of `element` and of all its descendants."""
    if isinstance(element, tuple):
        for child in element:
            yield from _iter_rewards(child)
    elif is_dataclass(element):
        yield float(getattr(element, "reward", 0))
        yield from _iter_rewards(tuple(getattr(element, field.name) for field in fields(element)))


def _drop_depth(frame: Array | None) -> Array | None:
    return None if frame is None else frame[..., :3]


def _unbatch_info(info: Info) -> Info:
    row = {key: column[0] for key, column in info.items() if key[0] != "_"}
    return row | build_success_info(bool(row["success"]))  # Gymnasium would batch np.bool_ as objects


def _resolve_seed(seed: int | None, rng: np.random.Generator) -> int:
    return int(rng.integers(SEED_LIMIT // 2)) if seed is None else seed % SEED_LIMIT
