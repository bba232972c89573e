"""The base class of the envs that run on a `Client`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from blockstep.mission_xml.model import Mission
from blockstep.tasks.client import Client, ClientStep
from blockstep.tasks.task import Info, Task, TaskEnv, build_success_info

EMPTY_STEP = ClientStep(observation={}, rewards={})


class ClientEnv(TaskEnv):
    """An env that reads its state from a client, which it owns and closes.

    Attributes:
        raw_step: The latest step, as the client reported it.
        observed_step: The same step, with the previous observation or frame in place of a missing one.
            Minecraft does not observe the step that ends its mission.
    """

    task: Task

    def __init__(self, task: Task, client: Client) -> None:
        super().__init__(task)
        self.client = client
        self.raw_step = self.observed_step = EMPTY_STEP

    def start_mission(self, mission: Mission, seed: int) -> None:
        """Start `mission` on the client, and receive its first step."""
        self.observed_step = EMPTY_STEP
        self.receive_step(self.client.start(mission, seed))

    def send_commands(self, commands: Sequence[str]) -> None:
        """Run `commands` and one tick on the client, and receive the resulting step."""
        self.receive_step(self.client.step(commands))

    def receive_step(self, step: ClientStep) -> None:
        """Update `raw_step` and `observed_step`."""
        self.raw_step = step
        if not step.observation:
            step = replace(step, observation=self.observed_step.observation)
        if step.frame is None and self.observed_step.frame is not None:
            step = replace(step, frame=self.observed_step.frame)
        self.observed_step = step

    def require_running_episode(self, has_ended: bool) -> None:
        """Raise ResetNeeded if `has_ended`. Unlike the engine, a client does not reset automatically."""
        if has_ended:
            raise ResetNeeded("The episode is over. Call reset.")

    def create_info(self, score: float, success: bool, **extra_info: Any) -> Info:
        """Return the `info` of a reset or a step."""
        seed = np.int64(self.episode_seed or 0)
        return {"seed": seed, "score": score, **build_success_info(success), **extra_info}

    def close(self) -> None:
        self.client.close()
