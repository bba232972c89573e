"""The interface between a task and Minecraft, which the engine and every driver implement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from blockstep.errors import BlockstepError
from blockstep.mission_xml.dialects import Dialect
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.model import Mission


class ClientError(BlockstepError):
    """The client rejected a request, violated the protocol, timed out or disconnected."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ClientStep:
    """The result of exactly one step of a client.

    Attributes:
        observation: Malmo 0.37's observation keys, whatever the client. It is empty on a final step that
            the client did not observe.
        rewards: The rewards since the previous step, by dimension, including `ending.rewards`.
        frame: An RGB image, top row first, with a depth channel if the mission requests one. It is None
            if the mission has no VideoProducer.
        ending: How the mission ended, or None while it is running.
        mission_rewards: The mission's rewards by dimension, where `rewards` holds only the sum that the
            agent received. Unlike `rewards`, it reports the first tick's rewards on the first step.
    """

    observation: Mapping[str, Any]
    rewards: Mapping[int, float]
    frame: NDArray[np.uint8] | None = None
    ending: MissionEnded | None = None
    mission_rewards: Mapping[int, float] | None = field(default=None, compare=False)

    def with_rewards(self, rewards: dict[int, float]) -> Self:
        """Return a copy in which `rewards` replace those of the step and of its ending."""
        return replace(self, rewards=rewards, ending=self.ending and replace(self.ending, rewards=rewards))


class Client(Protocol):
    """A game that runs one mission at a time. Every wait has a timeout, and a failure raises ClientError."""

    @property
    def dialect(self) -> Dialect | None:
        """The dialect of mission XML that the client accepts, or None for the engine, which accepts all."""

    def start(self, mission: Mission, seed: int) -> ClientStep:
        """End any running mission, and start `mission` in a clean world."""

    def step(self, commands: Sequence[str], ticks: int = 1) -> ClientStep:
        """Run `commands` in order and at least `ticks` ticks. Return once their effects are observable."""

    def close(self) -> None:
        """End any running mission and disconnect."""


class RenderingClient(Client, Protocol):
    """A client that renders on request, so that its steps do not have to."""

    def render_frame(self, size: tuple[int, int]) -> NDArray[np.uint8] | None:
        """Render the current tick at `size` (width, height). Return None if no mission has started."""


class ClientEndpoint(Protocol):
    """The location of a client that is not connected yet."""

    @property
    def address(self) -> tuple[str, str, int]:
        """The scheme, host and port."""

    def connect(self) -> Client:
        """Connect to the client with blockstep's driver."""
