"""Running episodes with an agent, and optionally recording them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from blockstep.bridge.clients import EMBEDDED
from blockstep.bridge.job import BridgeJob, choose_num_envs
from blockstep.bridge.loop import EpisodeResult
from blockstep.bridge.transport.addresses import load_key_for_address
from blockstep.errors import UsageError
from blockstep.training.external_bridge import find_task_in_interpreter, run_episodes_in_interpreter
from blockstep.training.serving import RANDOM, get_agent_task, open_agent
from blockstep.utils.timeouts import Timeouts


@dataclass(frozen=True, slots=True)
class RunResult:
    """The result of each episode, in the order of their seeds."""

    episodes: tuple[EpisodeResult, ...]

    def to_json(self) -> dict[str, object]:
        """Return the output of `run --json`."""
        return {"episodes": [episode.to_json() for episode in self.episodes]}


def run_agent(
    task: str,
    *,
    task_options: Mapping[str, object] = {},
    agent: str = RANDOM,
    clients: Sequence[str] = (EMBEDDED,),
    episodes: int = 1,
    max_steps: int | None = None,
    seed: int = 0,
    envs: int | None = None,
    record: Path | None = None,
    every: int = 1,
    video: bool = False,
    sample: bool | None = None,
    python: Path | None = None,
    keys: Path | None = None,
    recovery_timeout: float | None = None,
) -> RunResult:
    """Run `episodes` episodes of `task` with `agent`, which may be the address of an agent server.

    The parameters mirror the options of `blockstep run`. `sample=False` is `--greedy`.
    """
    is_remote = "://" in agent
    if video and not record:
        raise UsageError("--video applies only to recordings. Pass --record DIR.")
    if keys and not is_remote:
        raise UsageError(
            "--keys applies only to an agent server. Pass its address as --agent, or remove --keys."
        )
    key = load_key_for_address(agent, keys, "bridge") if is_remote else None
    built_task = find_task_in_interpreter(python, task, task_options, get_agent_task(agent))
    # An episode is held in memory while it is recorded, so recording defaults to one env.
    default_num_envs = 1 if record else choose_num_envs(built_task, episodes)
    job = BridgeJob(
        task=built_task.spec,
        clients=tuple(clients),
        num_envs=envs or default_num_envs,
        episodes=episodes,
        recording_directory=record,
        record_every=every,
        video=video,
        timeouts=Timeouts.from_recovery_timeout(recovery_timeout),
    )
    with open_agent(agent, seed, sample, key, job.timeouts) as policy:
        return RunResult(tuple(run_episodes_in_interpreter(python, job, policy, seed, max_steps)))
