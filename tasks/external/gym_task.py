"""The tasks `gym:ID` and `gym:MODULE:ID`: any installed Gymnasium env with discrete actions.

The env's output is redirected to stderr, since stdout is reserved for a command's results.
"""

import logging
import sys
from contextlib import closing, redirect_stdout
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from blockstep.errors import BlockstepError, UsageError
from blockstep.tasks.external.gym_spaces import BINARY, INTEGER, SpaceAdapter, create_observation_space
from blockstep.tasks.external.minerl import MineRLTask
from blockstep.tasks.external.task import (
    TRUSTED_MODULES_VARIABLE,
    ExternalEnv,
    ExternalTask,
    is_trusted_module,
    parse_gym_name,
    reduce_seed,
)
from blockstep.tasks.spec import EnvInterface, TaskSpec
from blockstep.tasks.task import Array, EnvStep, Info

DEFAULT_MAX_EPISODE_STEPS = 27_000  # for an env without a time limit; the customary 30 minutes of Atari

logger = logging.getLogger(__name__)


def create_gym_task(spec: TaskSpec) -> ExternalTask:
    """Create the task for a `gym:` name. MineRL's envs use the old `gym` API, and have their own class."""
    module, env_id = parse_gym_name(spec.name)
    is_minerl = module in ("", "minerl") and env_id.startswith("MineRL")
    return MineRLTask(spec) if is_minerl else GymTask(spec)


class GymTask(ExternalTask):
    """A Gymnasium env as a task. Its spec stores the spaces, so an agent can be served without the env."""

    evaluation_episodes = 100

    def __init__(self, spec: TaskSpec) -> None:
        self.interface = spec.interface or _inspect_interface(spec.name)
        self.spec = replace(spec, interface=self.interface)
        self.observation_space = create_observation_space(self.interface)
        self.action_space = Discrete(self.interface.action_count)

    def get_tabular_spec(self) -> TaskSpec:
        if self.interface.observation_type in (BINARY, INTEGER):
            return self.spec
        return super().get_tabular_spec()

    def single_env(self) -> "GymEnv":
        return GymEnv(self)


class GymEnv(ExternalEnv):
    """A Gymnasium env with converted spaces, a time limit, and blockstep's `info` keys."""

    def __init__(self, task: GymTask) -> None:
        super().__init__(task)
        name = task.spec.name
        self._env = env = _make_env(name)
        self._adapter = SpaceAdapter(name, env.observation_space, env.action_space)
        if self._adapter.interface != task.interface:
            env.close()
            raise UsageError(
                f"The spaces of {name} have changed since the agent was trained. Train it again."
            )
        self._max_episode_steps = (env.spec and env.spec.max_episode_steps) or DEFAULT_MAX_EPISODE_STEPS
        self._full_action_mask = np.ones(task.interface.action_count, np.bool_)
        self._step_count = 0
        self._score = 0.0

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        with redirect_stdout(sys.stderr):
            observation, info = self._env.reset(seed=reduce_seed(seed))
        self._step_count = 0
        self._score = 0.0
        return self._adapter.convert_observation(observation), self._convert_info(info)

    def step(self, action: int) -> EnvStep:
        env_action = self._adapter.convert_action(self.validate_action(action))
        with redirect_stdout(sys.stderr):
            env_observation, env_reward, terminated, truncated, info = self._env.step(env_action)
        reward = float(env_reward)
        if not np.isfinite(reward):
            raise BlockstepError(f"{self.task.spec} returned a reward of {reward}. Rewards must be finite.")
        self._step_count += 1
        self._score += reward
        truncated = bool(truncated) or self._step_count >= self._max_episode_steps
        observation = self._adapter.convert_observation(env_observation)
        return observation, reward, bool(terminated), truncated, self._convert_info(info)

    def close(self) -> None:
        with redirect_stdout(sys.stderr):
            self._env.close()

    def _convert_info(self, env_info: Info) -> Info:
        info = self.create_info(self._score, bool(env_info.get("is_success", env_info.get("success"))))
        mask = env_info.get("action_mask")
        is_valid_mask = mask is not None and np.shape(mask) == self._full_action_mask.shape and np.any(mask)
        info["action_mask"] = np.array(mask, np.bool_) if is_valid_mask else self._full_action_mask
        return info


def _inspect_interface(name: str) -> EnvInterface:
    with redirect_stdout(sys.stderr), closing(_make_env(name)) as env:
        adapter = SpaceAdapter(name, env.observation_space, env.action_space)
    if adapter.omitted_keys:
        logger.info("The agent does not observe %s of %s.", ", ".join(adapter.omitted_keys), name)
    return adapter.interface


def _make_env(name: str) -> gymnasium.Env[Any, Any]:
    module, env_id = parse_gym_name(name)
    if module and not is_trusted_module(module):
        raise UsageError(
            f"{name} imports {module!r}, which is not a trusted module. "
            f"If you trust it, add --task {name}, or set {TRUSTED_MODULES_VARIABLE}={module}."
        )
    try:
        with redirect_stdout(sys.stderr):
            if module:
                _import_env_module(module)
            return gymnasium.make(env_id)
    except (gymnasium.error.Error, ImportError) as error:
        cause = " ".join(str(error).split()).rstrip(".?")
        raise UsageError(
            f"Cannot make {name}: {cause}. If a package registers it, install that package and pass "
            "gym:MODULE:ID. To use another interpreter, pass --python."
        ) from None


def _import_env_module(module: str) -> None:
    """Import `module`, which may be in the working directory."""
    if not all(part.isidentifier() for part in module.split(".")):
        raise ImportError(f"{module!r} is not a module name")
    working_directory = str(Path.cwd())
    if working_directory not in sys.path:
        sys.path.append(working_directory)  # last, so that it shadows no library
    import_module(module)
