"""The tasks `gym:MineRL...`: the `minerl` package's envs, with treechop's actions and frame stack."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from blockstep.errors import UsageError
from blockstep.tasks.client import ClientEndpoint, ClientError
from blockstep.tasks.external.task import ExternalEnv, ExternalTask, parse_gym_name, reduce_seed
from blockstep.tasks.frames import create_stack_space, stack_frames
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Array, EnvStep, Info
from blockstep.tasks.treechop.actions import ACTION_REPEAT, KEYS, TreechopAction, create_actions

CONNECT_TIMEOUT = 5  # seconds


class MineRLTask(ExternalTask):
    """An env of the `minerl` package as a task."""

    is_batched = False  # each env starts a Minecraft process
    evaluation_episodes = 10

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec
        self.actions = create_actions()
        self.observation_space = create_stack_space()
        self.action_space = Discrete(len(self.actions))

    def require_installed(self) -> None:
        if not find_spec("minerl"):
            raise UsageError(
                f"{self.spec} requires optional dependencies. Run pip install 'blockstep[minerl]', "
                "or set --python to an interpreter that has minerl installed."
            )

    def single_env(self) -> "MineRLEnv":
        return MineRLEnv(self)

    def connect_env(self, endpoint: ClientEndpoint) -> "MineRLEnv":
        scheme, host, port = endpoint.address
        if scheme != "minerl":
            raise UsageError(f"{self.spec} runs only in MineRL. Pass --client minerl://HOST:PORT.")
        try:
            socket.create_connection((host, port), CONNECT_TIMEOUT).close()  # MineRL would retry for minutes
        except OSError as error:
            raise ClientError(f"No client responds at {host}:{port} ({error}). Start one first.") from None
        env = self.single_env()
        env.attach_client(host, port)
        return env


class MineRLEnv(ExternalEnv):
    """An adapter for a MineRL env, which uses the old `gym` API with a single `done` flag."""

    task: MineRLTask

    def __init__(self, task: MineRLTask) -> None:
        super().__init__(task)
        task.require_installed()
        _, env_id = parse_gym_name(task.spec.name)
        with redirect_stdout(sys.stderr):
            import gym
            import minerl  # noqa: F401  # registers the env ids

            try:
                self._env = gym.make(env_id)
            except gym.error.Error as error:
                raise UsageError(f"Cannot make {task.spec}: {error}. Check the id.") from None
        if missing_controls := {*KEYS, "camera"} - set(self._env.action_space.spaces):
            raise UsageError(
                f"{task.spec} has no {', '.join(sorted(missing_controls))}, which the eight actions need. "
                "Pass an env that has these controls, such as gym:MineRLTreechop-v0."
            )
        self._pitch = 0  # tracked here, because few of MineRL's envs report it; all start at 0
        self._score = 0.0

    def attach_client(self, host: str, port: int) -> None:
        """Use the running client at `host` and `port`, instead of one that the package would start."""
        from minerl.env.malmo import InstanceManager, MinecraftInstance

        InstanceManager.managed = False
        InstanceManager.DEFAULT_IP = host
        instance = MinecraftInstance(port=port, existing=True)
        instance.launch()
        self._env.unwrapped.instances.append(instance)

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        with _translate_errors():
            self._env.seed(reduce_seed(seed))
            observation = self._env.reset()
        self._pitch = 0
        self._score = 0.0
        return stack_frames([observation["pov"]]), self.create_info(self._score, success=False)

    def step(self, action: int) -> EnvStep:
        repeated_action = self.task.actions[self.validate_action(action)]
        frames: list[Array] = []
        reward = 0.0
        done = False
        while len(frames) < ACTION_REPEAT and not done:
            tick_action = repeated_action.get_tick_action(self._pitch)
            observation, tick_reward, done, tick_info = self._run_tick(tick_action)
            frames.append(observation["pov"])
            reward += float(tick_reward)
        self._score += reward
        truncated = bool(tick_info.get("TimeLimit.truncated"))
        terminated = bool(done) and not truncated
        info = self.create_info(self._score, success=terminated and reward > 0)
        return stack_frames(frames), reward, terminated, truncated, info

    def close(self) -> None:
        with redirect_stdout(sys.stderr):
            self._env.close()

    def _run_tick(self, action: TreechopAction) -> tuple[Any, float, bool, Info]:
        controls = self._env.action_space.noop() | dict.fromkeys(action.keys, 1)
        controls["camera"] = np.array([action.pitch, action.yaw], np.float32)
        self._pitch += action.pitch
        with _translate_errors():
            observation, reward, done, info = self._env.step(controls)
        if "error" in info:  # MineRL then returns a random observation and `done`
            raise ClientError(f"MineRL's client disconnected: {info['error']} See the client's log.")
        return observation, reward, done, info


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise the package's errors as ClientError, and redirect its output to stderr."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (OSError, EOFError, RuntimeError) as error:
        message_lines = str(error).strip().splitlines()
        cause = message_lines[-1] if message_lines else type(error).__name__
        raise ClientError(f"MineRL has failed: {cause} See its log, or run `blockstep doctor`.") from None
