"""The description of a bridge's work."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from blockstep.bridge.envs import require_distinct_clients, uses_engine
from blockstep.bridge.transport.keys import CurveKey
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import BaseTask
from blockstep.utils.timeouts import DEFAULT_TIMEOUTS, Timeouts

MAX_DEFAULT_ENVS = 256
MAX_DEFAULT_BATCH_ELEMENTS = 2**20  # in one batch of observations


@dataclass(frozen=True, slots=True, kw_only=True)
class BridgeJob:
    """The task, the clients and the recording options of one bridge.

    Parameters
    ----------
    clients:
        The clients' URLs.
    num_envs:
        The number of envs on the engine. With other clients there is one env per client.
    episodes:
        The number of episodes to run, or None to run until the agent stops.
    limits_stalls:
        Truncate episodes in which the policy is stuck: see `BaseTask.with_stall_limit`.
    record_every:
        Record one in this many episodes.
    first_iteration:
        The iteration number from which recordings are named.
    index, bridge_count:
        This job's position among the jobs into which `split_jobs` divided one job.
    video:
        Record video even if the task does not observe frames.
    watch:
        Show the first env's mini-map in a window.
    key:
        The bridge's key, for an agent server that requires one.
    is_restart:
        Whether the job continues that of a process that exited.
    """

    task: TaskSpec
    clients: tuple[str, ...]
    num_envs: int
    episodes: int | None = None
    limits_stalls: bool = False
    recording_directory: Path | None = None
    record_every: int = 1
    first_iteration: int = 0
    index: int = 0
    bridge_count: int = 1
    video: bool = False
    watch: bool = False
    key: CurveKey | None = None
    timeouts: Timeouts = DEFAULT_TIMEOUTS
    is_restart: bool = False

    def __post_init__(self) -> None:
        require_distinct_clients(self.clients)

    def split_jobs(self, count: int) -> list[Self]:
        """Divide the clients among `count` jobs. Their indices stay unique if the jobs are split again."""
        return [
            replace(
                self,
                clients=self.clients if uses_engine(self.clients) else self.clients[offset::count],
                index=self.index + offset * self.bridge_count,
                bridge_count=self.bridge_count * count,
                watch=self.watch and offset == 0,
            )
            for offset in range(count)
        ]

    def to_json(self) -> dict[str, Any]:
        """Return the job as JSON. It contains the secret key, so never put it on a command line."""
        return {
            "task": self.task.to_json(),
            "clients": self.clients,
            "num_envs": self.num_envs,
            "episodes": self.episodes,
            "limits_stalls": self.limits_stalls,
            "recording_directory": self.recording_directory and str(self.recording_directory),
            "record_every": self.record_every,
            "first_iteration": self.first_iteration,
            "index": self.index,
            "bridge_count": self.bridge_count,
            "video": self.video,
            "watch": self.watch,
            "key": self.key and self.key.to_json(),
            "timeouts": self.timeouts.to_json(),
            "is_restart": self.is_restart,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            task=TaskSpec.from_json(data["task"]),
            clients=tuple(data["clients"]),
            num_envs=data["num_envs"],
            episodes=data["episodes"],
            limits_stalls=data["limits_stalls"],
            recording_directory=data["recording_directory"] and Path(data["recording_directory"]),
            record_every=data["record_every"],
            first_iteration=data["first_iteration"],
            index=data["index"],
            bridge_count=data["bridge_count"],
            video=data["video"],
            watch=data["watch"],
            key=data["key"] and CurveKey.from_json(data["key"]),
            timeouts=Timeouts.from_json(data["timeouts"]),
            is_restart=data["is_restart"],
        )


def choose_num_envs(task: BaseTask, episodes: int) -> int:
    """Return the default number of envs: at most one per episode, within the limits on a batch's size."""
    if not task.benefits_from_batching:
        return 1
    max_envs_by_size = MAX_DEFAULT_BATCH_ELEMENTS // task.observation_space.high.size
    return max(1, min(episodes, MAX_DEFAULT_ENVS, max_envs_by_size))
