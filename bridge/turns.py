"""The interface between a bridge and an agent, which is the same in one process and over a socket."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from blockstep.errors import BlockstepError, UsageError
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Array

NO_STATE = -1


class StepBatch(NamedTuple):
    """The result of one step of a vector env. Every array has one row per env.

    The field order is that of the wire protocol: see `create_step_buffer`.
    """

    observations: Array
    rewards: Array  # for the previous action
    first: Array  # the episode has just started, so there was no previous action
    terminated: Array  # if an episode has terminated or was truncated, its next action is ignored
    truncated: Array
    success: Array
    score: Array
    action_mask: Array
    state: Array  # the task's discrete state index, or NO_STATE


class Decision(NamedTuple):
    """An agent's response to a StepBatch. Both arrays have one row per env."""

    actions: Array
    values: Array  # one per action, in units of the task's rewards; NaN if the agent has no action values


@dataclass(frozen=True, slots=True)
class SessionSpec:
    """The task and the batch shape of a session. `actions` is the size of the action space."""

    task: TaskSpec
    num_envs: int
    observation_shape: tuple[int, ...]
    observation_dtype: str
    actions: int


class AgentDisconnectedError(BlockstepError):
    """The session and its per-env state are lost. Join again, and start new episodes."""


class EncodingMismatchError(UsageError):
    """The agent requires its own `encoding` for this mission. Rebuild the task with it, and join again."""

    def __init__(self, message: str, encoding: str) -> None:
        super().__init__(message)
        self.encoding = encoding


class AgentSession(Protocol):
    """An agent's state for one vector env. The caller alternates `act` and `reflect`."""

    def act(self, batch: StepBatch, /) -> Decision | None:
        """Return the actions, or None to stop. Both sides may overwrite their arrays in the next call."""

    def reflect(self) -> None:
        """Do deferred work, such as a gradient update. Behind a server, it runs while the envs step."""


class Agent(Protocol):
    """A policy or a learner. Its sessions may be called from several threads, but never concurrently."""

    def join(self, spec: SessionSpec, /) -> tuple[AgentSession, int | None]:
        """Return a new session and its first seed, or raise UsageError if `spec` is not supported.

        Only a learner returns a seed, which keeps training seeds disjoint from evaluation seeds.
        """


@runtime_checkable
class StochasticAgent(Protocol):
    """An agent that samples its actions, reproducibly for each seed on any client and in any attempt."""

    def create_seeded_session(self, spec: SessionSpec, seed: int, /) -> AgentSession:
        """Return a session for the batch of episodes whose first seed is `seed`."""
