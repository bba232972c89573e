"""The base class for tasks written in plain Python. docs/extending.md describes how to use it."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike

from blockstep.bridge.embedded import EmbeddedClient
from blockstep.bridge.transport.protocol import OBSERVATION_DTYPES
from blockstep.errors import UsageError
from blockstep.mission_xml.check import require_supported
from blockstep.mission_xml.elements.observations import VideoProducer
from blockstep.mission_xml.ending import BY_DEATH, BY_GOAL, BY_HAZARD, BY_LIMIT, MissionEnded
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.rewards import add_rewards
from blockstep.mission_xml.success import SuccessCriteria, is_successful
from blockstep.tasks.client import Client, ClientStep
from blockstep.tasks.client_env import EMPTY_STEP, ClientEnv
from blockstep.tasks.env_pool import EnvPool
from blockstep.tasks.mission.transforms import prepare_endings, replace_video
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Array, EnvStep, Info, Task, TaskEnv

JUDGED_ENDING = "blockstep_judged"  # the description of an ending that `judge` requested
MISSION_CACHE_SIZE = 256  # parsed missions, for layouts that repeat


class Verdict(NamedTuple):
    """The result of `PythonTask.judge` for one step.

    Attributes:
        reward: The step's reward.
        ends: Whether the step terminates the episode.
        success: Whether the episode succeeded. By default it did if it terminated with a positive reward,
            and not by a death or a hazard.
    """

    reward: float
    ends: bool = False
    success: bool | None = None


class PythonTask(Task):
    """A task whose layouts, observations and rewards are Python code. It runs on the engine and on clients.

    One instance serves every env, so its methods must not keep per-episode state.
    """

    supports_lazy_rendering = True

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec
        self.action_space = Discrete(len(self.actions))
        self._parse_cached_mission = lru_cache(MISSION_CACHE_SIZE)(_parse_task_mission)
        space = getattr(self, "observation_space", None)
        if not (isinstance(space, Box) and space.shape and space.dtype in OBSERVATION_DTYPES):
            raise UsageError(
                f"{spec.name} needs an observation_space. "
                f"Set it to a Box of {' or '.join(OBSERVATION_DTYPES)}."
            )

    @property
    @abstractmethod
    def actions(self) -> Sequence[str | Sequence[str]]:
        """The Malmo command, or the sequence of commands, of each action."""

    @abstractmethod
    def xml(self, seed: int) -> str:
        """Return the episode's mission XML, which must depend only on `seed`."""

    @abstractmethod
    def observe(self, percept: ClientStep) -> ArrayLike:
        """Return the agent's observation of the client's step `percept`."""

    def judge(self, before: ClientStep, after: ClientStep) -> Verdict:
        """Evaluate the transition from `before` to `after`. By default the reward is the mission's."""
        return Verdict(sum(after.rewards.values()))

    @property
    def observes_frames(self) -> bool:
        return bool(self.mission(0).find(VideoProducer))

    def mission(self, seed: int) -> Mission:
        return self._parse_cached_mission(self.xml(self.spec.get_layout_seed(seed)))

    def commands(self, action: int) -> tuple[str, ...]:
        commands = self.actions[action]
        return (commands,) if isinstance(commands, str) else tuple(commands)

    def vector_env(self, num_envs: int) -> EnvPool:
        return EnvPool([self.single_env() for _ in range(num_envs)])

    def single_env(self) -> TaskEnv:
        return self.client_env(EmbeddedClient())

    def client_env(self, client: Client) -> TaskEnv:
        if isinstance(client, EmbeddedClient):
            require_supported(self.mission(0), self.spec.name)
        return _PythonTaskEnv(self, client)


class _PythonTaskEnv(ClientEnv):
    task: PythonTask

    def __init__(self, task: PythonTask, client: Client) -> None:
        super().__init__(task, client)
        self._score = 0.0
        self._pending_rewards: Mapping[int, float] = {}  # from the reset tick; added to the first step
        self._task_step = EMPTY_STEP  # what `observe` and `judge` receive
        self._judged_step = EMPTY_STEP  # with the reward and the ending that `judge` returned

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        self._mission = self.task.mission(seed)
        if self.frame_size and not self._mission.find(VideoProducer):
            self._mission = replace_video(self._mission, self.frame_size)
        self.start_mission(self._mission, self.task.spec.get_layout_seed(seed))
        if self.raw_step.ending:
            raise UsageError(
                f"{self.task.spec.name} ends before its first step with seed {seed}. Check its quit handlers."
            )
        self._score = 0.0
        self._pending_rewards = self.raw_step.rewards
        self._task_step = self.raw_step
        self._judged_step = self.raw_step.with_rewards({})
        return self._compute_observation(), self.create_info(self._score, success=False)

    def step(self, action: int) -> EnvStep:
        commands = self.task.commands(self.validate_action(action))
        self.require_running_episode(has_ended=bool(self._judged_step.ending))
        self.send_commands(commands)

        before = self._task_step
        self._task_step = replace(
            self.observed_step,
            rewards=add_rewards(dict(self.raw_step.rewards), self._pending_rewards),
        )
        self._pending_rewards = {}
        verdict = self._call_judge(before, self._task_step)
        self._score += verdict.reward

        ending = MissionEnded(description=JUDGED_ENDING) if verdict.ends else self.raw_step.ending
        self._judged_step = replace(self.raw_step, ending=ending).with_rewards({0: verdict.reward})
        terminated, truncated, success = self._classify_step(verdict)
        info = self.create_info(self._score, success)
        return self._compute_observation(), verdict.reward, terminated, truncated, info

    def get_client_step(self) -> ClientStep:
        return self._judged_step

    def render_frame(self, size: tuple[int, int]) -> Array | None:
        if self._judged_step.frame is None and isinstance(self.client, EmbeddedClient):
            return self.client.render_frame(size)
        return self._judged_step.frame

    def _call_judge(self, before: ClientStep, after: ClientStep) -> Verdict:
        verdict = self.task.judge(before, after)
        if not (isinstance(verdict, Verdict) and np.isfinite(verdict.reward)):
            raise UsageError(
                f"judge in {self.task.spec.name} returned {verdict!r}. Return a Verdict with a finite reward."
            )
        return Verdict(float(verdict.reward), verdict.ends, verdict.success)

    def _classify_step(self, verdict: Verdict) -> tuple[bool, bool, bool]:
        """Return `terminated`, `truncated` and `success` for the latest step."""
        ending = self.raw_step.ending
        ending_flags = SuccessCriteria(self._mission).classify_ending(ending.description) if ending else 0
        truncated = (ending_flags & ~BY_GOAL) == BY_LIMIT and not verdict.ends
        terminated = bool(verdict.ends or ending) and not truncated
        if verdict.success is not None:
            success = verdict.success
        elif type(self.task).judge is PythonTask.judge:
            success = is_successful(ending_flags)
        else:  # the task's own rewards replace the mission's
            success = terminated and verdict.reward > 0 and not ending_flags & (BY_DEATH | BY_HAZARD)
        return terminated, truncated, bool(success)

    def _compute_observation(self) -> Array:
        space = self.task.observation_space
        observation = np.array(self.task.observe(self._task_step), space.dtype)
        if observation.shape != space.shape:
            raise UsageError(
                f"observe in {self.task.spec.name} returned an array of shape {observation.shape}, but "
                f"observation_space has shape {space.shape}. Make them agree."
            )
        return observation


def _parse_task_mission(xml: str) -> Mission:
    mission = parse_mission(xml)
    if len(mission.agents) > 1:
        raise UsageError(f"The task's mission has {len(mission.agents)} agents. Keep one AgentSection.")
    return prepare_endings(mission)
